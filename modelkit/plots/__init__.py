"""Charts of results. The only home of matplotlib."""

# Importing a module registers its charts.
from modelkit.plots import (
    curves,
    estimates,
    inputs,
    predictions,
    resampling,
    residuals,
    scorecards,
    surfaces,
    validation,
)  # noqa: F401  # noqa: F401
from modelkit.plots.figure import plot

__all__ = ["plot"]
