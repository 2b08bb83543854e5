"""Rows with both a prediction and an outcome."""

from typing import NamedTuple

import numpy as np

from modelkit.core.arrays import Array


class Scored(NamedTuple):
    linear: Array
    """The prediction, or a logit's log-odds; for many classes, a column for each linear predictor."""
    y: Array
    weights: Array | None
    fitted_rows: bool
    notes: tuple[str, ...]

    def mean(self, values: Array) -> float:
        return float(np.average(values, weights=self.weights))

    @property
    def title(self) -> str:
        return "Accuracy on the fitted rows" if self.fitted_rows else "Validation"
