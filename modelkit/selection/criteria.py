"""The criteria by which models are compared."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from modelkit.core.arrays import Array
from modelkit.core.errors import FitError, ModelkitError
from modelkit.core.wording import counted
from modelkit.selection.linear import LinearScorer
from modelkit.selection.scorer import ModelScorer

COLUMNS = {"aic": "aic", "aicc": "aicc", "bic": "bic", "adj_r2": "adj_r_squared", "cp": "cp", "p": "p_value"}
TIE = 1e-11
"""Deviances that differ by less than this share are tied."""


def measures(scorer: ModelScorer, deviance: Array, parameters: Array) -> dict[str, Array]:
    """Every measure of some models that applies to their family, by its name in `tidy()`."""
    of_least_squares = ["r_squared", "adj_r_squared", "cp"] if isinstance(scorer, LinearScorer) else []
    names = ["aic", "bic", *of_least_squares, "aicc"]
    return {name: _MEASURES[name](scorer, deviance, parameters) for name in names}


def _aic(scorer: ModelScorer, deviance: Array, parameters: Array) -> Array:
    return 2 * parameters - 2 * scorer.log_likelihood(deviance)


def _bic(scorer: ModelScorer, deviance: Array, parameters: Array) -> Array:
    return np.log(scorer.n) * parameters - 2 * scorer.log_likelihood(deviance)


def _aicc(scorer: ModelScorer, deviance: Array, parameters: Array) -> Array:
    # Least squares also estimates the error variance.
    k = parameters + 1 if isinstance(scorer, LinearScorer) else parameters
    return _aic(scorer, deviance, parameters) + _per_df(2 * k * (k + 1), scorer.n - k - 1)


def _r_squared(scorer: LinearScorer, deviance: Array, parameters: Array) -> Array:
    return np.maximum(1 - deviance / scorer.total, 0)


def _adj_r_squared(scorer: LinearScorer, deviance: Array, parameters: Array) -> Array:
    return 1 - _unexplained(scorer, deviance, parameters)


def _unexplained(scorer: Any, deviance: Array, parameters: Array) -> Array:
    """One less adjusted R², which keeps its digits near a perfect fit."""
    return _per_df(deviance / scorer.total * (scorer.n - scorer.candidates.intercept), scorer.n - parameters)


def _cp(scorer: LinearScorer, deviance: Array, parameters: Array) -> Array:
    return deviance / _error_variance(scorer) - scorer.n + 2 * parameters


def _error_variance(scorer: LinearScorer) -> float:
    df = scorer.n - scorer.full.parameters
    return max(scorer.full.deviance, scorer.floor) / df if df > 0 else np.nan


def _per_df(total: Array, df: Array) -> Array:
    """Infinite where no degree of freedom is left."""
    return np.where(df > 0, total / np.where(df > 0, df, 1), np.inf)


_MEASURES: dict[str, Callable[[Any, Any, Any], Array]] = {
    "aic": _aic,
    "bic": _bic,
    "aicc": _aicc,
    "r_squared": _r_squared,
    "adj_r_squared": _adj_r_squared,
    "cp": _cp,
}


@dataclass(frozen=True)
class Criterion:
    """A loss that rises with both the deviance and the number of parameters."""

    scorer: ModelScorer
    name: str

    def __post_init__(self) -> None:
        scorer = self.scorer
        if not isinstance(scorer, LinearScorer):
            if self.name in ("adj_r2", "cp"):
                raise ModelkitError(
                    f"criterion={self.name!r} is defined for least squares only. Use 'aic', which plays the same "
                    "part for a likelihood, or 'aicc', 'bic' or 'p'."
                )
        elif self.name == "cp" and scorer.full.parameters >= scorer.n:
            raise FitError(
                f"Cp takes its error variance from the model with every term, which fits all "
                f"{counted(scorer.n, 'row')} exactly. Use criterion='aicc' or 'bic', or fewer terms."
            )

    def value(self, deviance: Any, parameters: Any) -> Any:
        """The criterion as it is reported."""
        return _MEASURES[COLUMNS[self.name]](self.scorer, deviance, parameters)

    def loss(self, deviance: Any, parameters: Any) -> Any:
        """The criterion, turned if need be so that lower is better."""
        if self.name == "adj_r2":
            return _unexplained(self.scorer, deviance, parameters)
        return self.value(deviance, parameters)

    def as_lines(self, parameters: Array) -> tuple[Array, Array]:
        """A scale and an offset for each count of parameters: `deviance * scale + offset` ranks as the loss does."""
        scorer, ones = self.scorer, np.ones(len(parameters))
        if not isinstance(scorer, LinearScorer):
            return ones, np.minimum(self.loss(0.0, parameters), 1e300)
        if self.name == "cp":
            return ones, 2 * parameters * _error_variance(scorer)
        if self.name == "adj_r2":
            return np.minimum(_per_df(ones, scorer.n - parameters), 1e100), 0 * ones
        penalty = self.loss(1.0, parameters) + 2 * scorer.log_likelihood(np.ones(1))
        return np.exp(np.minimum(penalty / scorer.n, 200)), 0 * ones

    def beats(self, deviance: Any, parameters: Any, loss: float) -> Any:
        """Whether a model's loss is below `loss` by more than a tie."""
        return self.loss(deviance * (1 + TIE), parameters) < loss


def decimals_of(criterion: str) -> int:
    return 4 if criterion == "adj_r2" else 2
