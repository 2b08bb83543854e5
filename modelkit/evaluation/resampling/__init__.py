"""Repeating a whole procedure on other rows. A kind of model joins by registering with `procedure.procedure_of`."""

# Importing a module registers its procedures.
from modelkit.evaluation.resampling import regressions, scorecards, selections  # noqa: F401
