"""The criteria by which models are compared."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from modelkit.core import formatting as fmt
from modelkit.core.arrays import Array
from modelkit.core.errors import FitError, ModelkitError
from modelkit.core.wording import counted
from modelkit.selection.linear import LinearScorer
from modelkit.selection.scorer import Scorer

LABELS = {"aic": "AIC", "aicc": "AICc", "bic": "BIC", "adj_r2": "adjusted R²", "cp": "Cp", "p": "p-value"}
COLUMNS = {"aic": "aic", "aicc": "aicc", "bic": "bic", "adj_r2": "adj_r_squared", "cp": "cp", "p": "p_value"}
TIE = 1e-11
"""Deviances that differ by less than this share are tied."""


def measures(scorer: Scorer, deviance: Array, parameters: Array) -> dict[str, Array]:
    """Every measure of some models that applies to their family, by its name in `tidy()`."""
    names = ["aic", "bic", *(["r_squared", "adj_r_squared", "cp"] if isinstance(scorer, LinearScorer) else []), "aicc"]
    return {name: _MEASURES[name](scorer, deviance, parameters) for name in names}


def _aic(scorer: Scorer, deviance: Array, parameters: Array) -> Array:
    return 2 * parameters - 2 * scorer.log_likelihood(deviance)


def _bic(scorer: Scorer, deviance: Array, parameters: Array) -> Array:
    return np.log(scorer.n) * parameters - 2 * scorer.log_likelihood(deviance)


def _aicc(scorer: Scorer, deviance: Array, parameters: Array) -> Array:
    counted = parameters + isinstance(scorer, LinearScorer)
    return _aic(scorer, deviance, parameters) + _share(2 * counted * (counted + 1), scorer.n - counted - 1)


def _r_squared(scorer: LinearScorer, deviance: Array, parameters: Array) -> Array:
    return np.maximum(1 - deviance / scorer.total, 0)


def _adj_r_squared(scorer: LinearScorer, deviance: Array, parameters: Array) -> Array:
    return 1 - _unexplained(scorer, deviance, parameters)


def _unexplained(scorer: Any, deviance: Array, parameters: Array) -> Array:
    """One less adjusted R², which keeps its digits near a perfect fit."""
    return _share(deviance / scorer.total * (scorer.n - scorer.candidates.intercept), scorer.n - parameters)


def _cp(scorer: LinearScorer, deviance: Array, parameters: Array) -> Array:
    return deviance / _error_variance(scorer) - scorer.n + 2 * parameters


def _error_variance(scorer: LinearScorer) -> float:
    spare = scorer.n - scorer.full.parameters
    return max(scorer.full.deviance, scorer.floor) / spare if spare > 0 else np.nan


def _share(total: Array, spare: Array) -> Array:
    return np.where(spare > 0, total / np.where(spare > 0, spare, 1), np.inf)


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

    scorer: Scorer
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
            return np.minimum(_share(ones, scorer.n - parameters), 1e100), 0 * ones
        penalty = self.loss(1.0, parameters) + 2 * scorer.log_likelihood(np.ones(1))
        return np.exp(np.minimum(penalty / scorer.n, 200)), 0 * ones

    def beats(self, deviance: Any, parameters: Any, loss: float) -> Any:
        """Whether a model's loss is below `loss` by more than a tie."""
        return self.loss(deviance * (1 + TIE), parameters) < loss


def style_of(criterion: str) -> fmt.Style:
    """How a criterion's values are printed."""
    return fmt.p_values if criterion == "p" else fmt.decimals(4 if criterion == "adj_r2" else 2)


def written(criterion: str, value: float) -> str:
    return style_of(criterion)([value])[0]
