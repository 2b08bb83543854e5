"""The criteria by which models are compared."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from modelkit.core.arrays import Array
from modelkit.core.errors import FitError, ModelkitError
from modelkit.core.wording import counted
from modelkit.selection.linear import LinearScorer
from modelkit.selection.scorer import Scorer

LABELS = {"aic": "AIC", "aicc": "AICc", "bic": "BIC", "adj_r2": "adjusted R²", "cp": "Cp", "p": "p-value"}
COLUMNS = {"aic": "aic", "aicc": "aicc", "bic": "bic", "adj_r2": "adj_r_squared", "cp": "cp", "p": "p_value"}
TIE = 1e-10
"""Deviances that differ by less than this share are tied."""


def measures(scorer: Scorer, deviance: Array, parameters: Array) -> dict[str, Array]:
    """Every measure of some models that applies to their family, by its name in `tidy()`."""
    names = ["aic", "bic", "aicc", *(["r_squared", "adj_r_squared", "cp"] if isinstance(scorer, LinearScorer) else [])]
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
    return 1 - _share(deviance / scorer.total * (scorer.n - scorer.candidates.intercept), scorer.n - parameters)


def _cp(scorer: LinearScorer, deviance: Array, parameters: Array) -> Array:
    spare = scorer.n - scorer.full.parameters
    variance = max(scorer.full.deviance, scorer.floor) / spare if spare > 0 else np.nan
    return deviance / variance - scorer.n + 2 * parameters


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
        return -self.value(deviance, parameters) if self.name == "adj_r2" else self.value(deviance, parameters)

    def beats(self, deviance: Any, parameters: Any, loss: float) -> Any:
        """Whether a model's loss is below `loss` by more than a tie."""
        return self.loss(deviance * (1 + TIE), parameters) < loss
