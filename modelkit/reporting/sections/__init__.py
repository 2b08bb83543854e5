"""The section of each kind of result."""

# Importing a module registers its sections.
from modelkit.reporting.sections import checks, evaluation, fits, resampling  # noqa: F401
