"""What binary, multinomial and ordinal logits share."""

from abc import abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import xlogy

from modelkit.core.arrays import Array
from modelkit.core.options import require_choice
from modelkit.models.coefficients import glance_columns, tidy_columns
from modelkit.models.fit import Fit
from modelkit.models.frame import ModelFrame
from modelkit.models.hypotheses import beyond_constant
from modelkit.models.likelihood_tests import chi_square_outcome, directions_test, profile_limits, term_tests
from modelkit.models.weights import with_scaled_weights
from modelkit.solvers.newton import Likelihood


@dataclass(frozen=True, eq=False, repr=False)
class LikelihoodFit(Fit):
    """A model of the probabilities of classes, fitted by maximum likelihood."""

    intervals = ("confidence",)

    frequencies: bool | None = field(default=None, kw_only=True)
    """False for sampling weights. Older files lack it, and in them robust errors meant sampling weights."""

    @property
    @abstractmethod
    def class_counts(self) -> Array:
        """The weight of the fitted rows in each class, by its code."""

    @abstractmethod
    def likelihood(self) -> Likelihood:
        """The function that the estimates maximize."""

    @abstractmethod
    def null_coefficients(self) -> Array:
        """The working parameters at which no input has an effect."""

    @abstractmethod
    def row_log_likelihoods(self, linear: Array, y: Array) -> Array: ...

    @abstractmethod
    def odds_of(self, row: int | None = None) -> str:
        """What a row of `tidy()`, or the model as a whole, gives the odds of."""

    @property
    def null_log_likelihood(self) -> float:
        counts = self.class_counts
        return float(xlogy(counts, counts / self.n if self.basis.spans_constant else 1 / len(counts)).sum())

    @property
    def weight_kind(self) -> str | None:
        if self.weights is None:
            return None
        frequencies = not self.covariance.robust if self.frequencies is None else self.frequencies
        return "frequency" if frequencies else "sampling"

    @property
    def df_inference(self) -> float:
        return np.inf

    def test_directions(self, directions: Array) -> dict[str, Any]:
        return directions_test(self, directions)

    def tidy(self, *, level: float = 0.95, limits: str = "wald") -> pd.DataFrame:
        """One row per coefficient, with its Wald test and odds ratio.

        Args:
            level: The confidence level of the limits.
            limits: "wald", or "profile" for limits from the likelihood, which are better on few events.

        Returns:
            `term, estimate, std_error, statistic, p_value, conf_low, conf_high, std_estimate`, and `odds_ratio` with
            its limits.
        """
        return pd.DataFrame(self._odds_columns(level, limits))

    def _odds_columns(self, level: float, limits: str) -> dict[str, Any]:
        require_choice("limits", limits, ("wald", "profile"))
        columns = tidy_columns(self, level)
        if limits == "profile":
            columns["conf_low"], columns["conf_high"] = profile_limits(self, level)
        with np.errstate(over="ignore"):
            columns["odds_ratio"] = np.exp(columns["estimate"])
            columns["odds_ratio_low"] = np.exp(columns["conf_low"])
            columns["odds_ratio_high"] = np.exp(columns["conf_high"])
        return columns

    def glance(self) -> pd.DataFrame:
        """One row, with the deviances, McFadden's pseudo-R² and two others, and the test of the whole model."""
        value, null = self.log_likelihood, self.null_log_likelihood
        cox_snell = -np.expm1(2 * (null - value) / self.n)
        columns = {
            **glance_columns(self),
            "deviance": -2 * value,
            "null_deviance": -2 * null,
            "pseudo_r_squared": 1 - value / null,
            "cox_snell_r_squared": cox_snell,
            "nagelkerke_r_squared": cox_snell / -np.expm1(2 * null / self.n),
            **self._response_columns(),
            **chi_square_outcome(self._model_statistic() if self.df_model else np.nan, self.df_model),
        }
        return pd.DataFrame([columns])

    def anova(self, *, type: int = 2, test: str | None = None) -> pd.DataFrame:
        """A chi-square test of each term.

        Args:
            type: 2 tests each term after all others that do not contain it, and 1 after the earlier ones.
            test: "lr" for the likelihood ratio, or "wald". The default is "lr" unless errors are robust.

        Returns:
            A row for each term: `term, df, statistic, p_value`.
        """
        require_choice("type", type, (1, 2))
        require_choice("test", test, (None, "lr", "wald"))
        return term_tests(self, type, test or ("wald" if self.covariance.robust else "lr"))

    @abstractmethod
    def _response_columns(self) -> dict[str, float]:
        """What `glance()` says of the response."""

    def _model_statistic(self) -> float:
        """The test of all terms together."""
        if self.covariance.robust:
            return self.test_directions(beyond_constant(self.basis))["statistic"]
        return max(2 * (self.log_likelihood - self.null_log_likelihood), 0.0)

    def _frame_for_design(self, data: Any) -> ModelFrame:
        return with_scaled_weights(replace(super()._frame_for_design(data), frequencies=self.weight_kind != "sampling"))

    def reproduces_likelihood(self) -> bool:
        mean = np.average(self.row_log_likelihoods(self.linear_predictor, self.y), weights=self.problem.sample.weights)
        return bool(np.isclose(mean * self.n, self.log_likelihood, rtol=1e-8))

    def standardizing(self) -> float:
        return self.n - 1


def whole(total: Any) -> float:
    """A sum of weights, as an integer if it is one but for rounding."""
    return round(total) if abs(total - round(total)) < 1e-12 * total else float(total)
