"""What predictions of each kind are judged by."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import expit, log_expit

from modelkit.core.arrays import Array
from modelkit.metrics.losses import class_losses, hits, squared_errors
from modelkit.metrics.scores import ScoreCounts, auc_with_error


class Predicted(NamedTuple):
    """Rows with a prediction (one number, or a row of them) and an outcome."""

    values: Array
    y: Array
    weights: Array | None

    @property
    def varied(self) -> bool:
        return bool(self.y[0] != self.y[-1] or np.ptp(self.y))

    def mean(self, values: Array) -> float:
        return float(values.sum() / len(values) if self.weights is None else values @ self.weights / self.weights.sum())

    def mean_square(self, values: Array) -> float:
        return float(values @ values) / len(values) if self.weights is None else self.mean(values**2)


class Measure(NamedTuple):
    name: str
    label: str
    of: Callable[[Predicted], float]
    """NaN where the rows leave it undefined."""
    within_folds: bool = False
    """A ranking is judged within each fold, because the scores of different folds' models do not compare."""


def _rmse(rows: Predicted) -> float:
    return rows.mean_square(rows.y - rows.values) ** 0.5


def _mae(rows: Predicted) -> float:
    return rows.mean(np.abs(rows.y - rows.values))


def _r_squared(rows: Predicted) -> float:
    return 1 - _rmse(rows) ** 2 / rows.mean_square(rows.y - rows.mean(rows.y)) if rows.varied else np.nan


def _auc(rows: Predicted) -> float:
    return auc_with_error(ScoreCounts.of(*rows))[0] if rows.varied else np.nan


def _log_loss(rows: Predicted) -> float:
    return -rows.mean(log_expit(rows.values * (2 * rows.y - 1)))


def _brier(rows: Predicted) -> float:
    return rows.mean_square(rows.y - expit(rows.values))


def _mean_of(per_row: Callable[[Array, Array], Array], rows: Predicted) -> float:
    return rows.mean(per_row(rows.values, rows.y))


OF_CLASSES = (
    Measure("log_loss", "Log loss", partial(_mean_of, class_losses)),
    Measure("accuracy", "Accuracy", partial(_mean_of, hits)),
    Measure("brier", "Brier score", partial(_mean_of, squared_errors)),
)
OF_NUMBERS = (
    Measure("rmse", "RMSE", _rmse),
    Measure("mae", "Mean absolute error", _mae),
    Measure("r_squared", "R²", _r_squared),
)
OF_LOG_ODDS = (
    Measure("auc", "AUC", _auc, within_folds=True),
    Measure("log_loss", "Log loss", _log_loss),
    Measure("brier", "Brier score", _brier),
)
