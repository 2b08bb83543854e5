"""The criteria by which models are compared."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import gammaln

from modelkit.core.arrays import Array
from modelkit.core.errors import FitError, ModelkitError
from modelkit.core.notes import Note
from modelkit.core.wording import counted
from modelkit.models.normal_theory import normal_log_likelihood

COLUMNS = {"aic": "aic", "aicc": "aicc", "bic": "bic", "adj_r2": "adj_r_squared", "cp": "cp", "p": "p_value"}
TIE = 1e-11
"""Deviances that differ by less than this share are tied."""

Measure = Callable[[Any, Any], Any]
"""A function of the deviance and the number of parameters, of one model or of arrays of them."""


@dataclass(frozen=True)
class Criteria:
    """For a likelihood on `n` rows."""

    n: float
    extra: int = field(default=0, kw_only=True)
    """The parameters that every model has besides its coefficients: a dispersion or an alpha."""
    notes: tuple[Note, ...] = field(default=(), kw_only=True)
    """What the result has to say of these criteria."""

    rows_per_parameter = 20
    """With fewer, a model may fit noise. An outcome holds far less information than a number."""

    def measures(self) -> dict[str, Measure]:
        """By their names in `tidy()`."""
        return {"aic": self.aic, "bic": self.bic, "aicc": self.aicc}

    def loss(self, criterion: str) -> Measure:
        """What a search minimizes. It rises with both the deviance and the number of parameters."""
        if criterion not in self.measures():
            raise ModelkitError(
                f"criterion={criterion!r} is defined for least squares only. Use 'aic', which plays the same "
                "part for a likelihood, or 'aicc', 'bic' or 'p'."
            )
        return self.measures()[criterion]

    def as_lines(self, criterion: str, parameters: Array) -> tuple[Array, Array]:
        """For each count of parameters, such that `on_lines(deviance) * scale + offset` ranks as the loss does."""
        return np.ones(len(parameters)), np.minimum(self.loss(criterion)(1.0, parameters) - self.on_lines(1.0), 1e300)

    def on_lines(self, deviance: Any) -> Any:
        """The rising function of the deviance in which the criteria are linear."""
        return -2 * self.log_likelihood(deviance)

    def unit(self, deviance: float) -> float:
        """About how much deviance is worth 1 of the criteria, near this deviance: the dispersion."""
        return 1.0

    def log_likelihood(self, deviance: Any) -> Array:
        return -deviance / 2

    def aic(self, deviance: Array, parameters: Array) -> Array:
        return 2 * (parameters + self.extra) - 2 * self.log_likelihood(deviance)

    def bic(self, deviance: Array, parameters: Array) -> Array:
        return np.log(self.n) * (parameters + self.extra) - 2 * self.log_likelihood(deviance)

    def aicc(self, deviance: Array, parameters: Array) -> Array:
        return self.aic(deviance, parameters) + self._small_sample_penalty(parameters + self.extra)

    def _small_sample_penalty(self, k: Array) -> Array:
        return _per_df(2 * k * (k + 1), self.n - k - 1)


@dataclass(frozen=True)
class FixedDispersionCriteria(Criteria):
    """For a GLM whose dispersion is the same in every model. A perfect fit has the log-likelihood `constant`."""

    dispersion: float = 1.0
    constant: float = 0.0

    def log_likelihood(self, deviance: Any) -> Array:
        return self.constant - deviance / (2 * self.dispersion)

    def unit(self, deviance: float) -> float:
        return self.dispersion


@dataclass(frozen=True)
class OwnDispersionCriteria(Criteria):
    """For a normal, inverse Gaussian or `gamma` response. As in R, the dispersion is the deviance over the rows."""

    gamma: bool
    floor: float
    """All fits with less deviance are equally good."""
    constant: float = 0.0

    def log_likelihood(self, deviance: Any) -> Array:
        precision = self.n / np.maximum(deviance, self.floor)
        each = np.log(precision / (2 * np.pi)) / 2
        if self.gamma:
            # Stirling's series takes over where the exact form is a small difference of large terms.
            shape = np.minimum(precision, 1e3)
            each = np.where(precision < 1e3, shape * (np.log(shape) - 1) - gammaln(shape), each - 1 / (12 * precision))
        return self.constant + self.n * each

    def unit(self, deviance: float) -> float:
        return deviance / self.n


@dataclass(frozen=True)
class LeastSquaresCriteria(Criteria):
    """The deviance is the RSS, which is `total` without terms. `error_variance` is that of the full model, or NaN."""

    total: float
    intercept: bool
    error_variance: float
    log_weights: float

    rows_per_parameter = 2

    def measures(self) -> dict[str, Measure]:
        return {
            "aic": self.aic,
            "bic": self.bic,
            "r_squared": lambda rss, _: np.maximum(1 - rss / self.total, 0),
            "adj_r_squared": lambda rss, parameters: 1 - self._unexplained(rss, parameters),
            "cp": lambda rss, parameters: rss / self.error_variance - self.n + 2 * parameters,
            "aicc": self.aicc,
        }

    def loss(self, criterion: str) -> Measure:
        if criterion == "cp" and np.isnan(self.error_variance):
            raise FitError(
                f"Cp takes its error variance from the model with every term, which fits all "
                f"{counted(self.n, 'row')} exactly. Use criterion='aicc' or 'bic', or fewer terms."
            )
        return self._unexplained if criterion == "adj_r2" else super().loss(criterion)

    def as_lines(self, criterion: str, parameters: Array) -> tuple[Array, Array]:
        loss, ones = self.loss(criterion), np.ones(len(parameters))
        if criterion == "cp":
            return ones, 2 * parameters * self.error_variance
        if criterion == "adj_r2":
            return np.minimum(_per_df(ones, self.n - parameters), 1e100), 0 * ones
        penalty = loss(1.0, parameters) + 2 * self.log_likelihood(1.0)
        return np.exp(np.minimum(penalty / self.n, 200)), 0 * ones

    def on_lines(self, deviance: Any) -> Any:
        return deviance

    def log_likelihood(self, deviance: Any) -> Array:
        return normal_log_likelihood(deviance, self.n, self.log_weights)

    def _small_sample_penalty(self, k: Array) -> Array:
        return super()._small_sample_penalty(k + 1)  # The error variance is a parameter too.

    def _unexplained(self, rss: Array, parameters: Array) -> Array:
        """One less adjusted R², which keeps its digits near a perfect fit."""
        return _per_df(rss / self.total * (self.n - self.intercept), self.n - parameters)


def _per_df(total: Array, df: Array) -> Array:
    """Infinite where no degree of freedom is left."""
    return np.where(df > 0, total / np.where(df > 0, df, 1), np.inf)


def decimals_of(criterion: str) -> int:
    return 4 if criterion == "adj_r2" else 2
