"""Proportional-odds logistic regression for a response whose classes are ordered."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from modelkit.core.arrays import Array
from modelkit.data.frames import Data, as_frame
from modelkit.formulas.evaluation import Functions
from modelkit.models.class_fit import ClassFit
from modelkit.models.classes import ordered_classes
from modelkit.models.family import CLASS_LINK, LIKELIHOOD_OPTIONS, ODDS_RATIO, Family
from modelkit.models.frame import model_frame
from modelkit.models.weights import weight_options

FAMILY = Family(
    name="ordinal",
    title="Ordinal logistic regression",
    kind="classes",
    link=CLASS_LINK,
    ordered=True,
    canonical=False,
    scale="log-odds",
    ratio=ODDS_RATIO,
    streams=False,
    options=(*LIKELIHOOD_OPTIONS, "order"),
)


def ordinal(
    formula: str,
    data: Data,
    *,
    order: Sequence[Any] | None = None,
    weights: str | None = None,
    frequencies: str | None = None,
    sampling_weights: str | None = None,
    cov: str | None = None,
    cluster: str | None = None,
    functions: Functions | None = None,
) -> "OrdinalFit":
    """Fit logit P(Y ≤ k) = threshold k - x·b, so that a positive estimate favours higher classes.

    Rows with a missing value are left out, with a note.

    Args:
        formula: Such as "Sat ~ Infl + Type".
        data: A pandas or polars DataFrame, an Arrow table or a dict of columns.
        order: The values of the response, lowest first. Needed for text, unless it is an ordered Categorical.
        weights: A column of frequencies. With `cov=` or `cluster=`, use one of the next two in its place.
        frequencies: A column of frequencies: a weight of 3 stands for three such rows, under any kind of errors.
        sampling_weights: A column of sampling weights, whose scale does not matter. They imply robust errors.
        cov: "classical", or the robust "HC0" or "HC1". By default "classical"; with sampling weights, "HC1".
        cluster: A column whose groups may be correlated within; gives clustered errors.
        functions: The user's own functions for the formula, by name.

    Returns:
        The fit, with one coefficient for each column and a threshold between each two classes.
    """
    options, kind = weight_options(weights, frequencies, sampling_weights, cov, cluster)
    problem = model_frame(formula, as_frame(data), functions=functions, **options).with_classes()
    return OrdinalFit.of(problem, ordered_classes(problem, order), kind)


@dataclass(frozen=True, eq=False, repr=False)
class OrdinalFit(ClassFit):
    """The result of `ordinal`. In its tables the thresholds, such as "Low|Medium", stand in place of the intercept."""

    family = FAMILY

    @property
    def thresholds(self) -> pd.Series:
        """The thresholds between neighbouring classes, lowest first."""
        return self.coefficients.iloc[: self.logits.count]

    @staticmethod
    def _tabulated(by_column: Array) -> Array:
        return np.concatenate([-by_column[0], by_column[1:, 0]])

    def name_coefficients(self, by_column: list[str]) -> list[str]:
        return [*(f"{low}|{high}" for low, high in pairwise(self.classes)), *by_column[1:]]

    def odds_of(self, row: int | None = None) -> str:
        return f"a higher {self.response}"

    def tidy(self, *, level: float = 0.95, limits: str = "wald") -> pd.DataFrame:
        """One row per threshold and coefficient, told apart by `kind`. An odds ratio is that of a higher class.

        Args:
            level: The confidence level of the limits.
            limits: "wald", or "profile" for limits from the likelihood, which are better on few rows.

        Returns:
            `term, estimate, std_error, statistic, p_value, conf_low, conf_high, std_estimate`, and `odds_ratio` with
            its limits, and `kind`.
        """
        columns, thresholds = self._odds_columns(level, limits), self.coefficient_columns == 0
        for name in ("odds_ratio", "odds_ratio_low", "odds_ratio_high"):
            columns[name][thresholds] = np.nan
        return pd.DataFrame({**columns, "kind": np.where(thresholds, "threshold", "coefficient")})

    def refit(self, data: Data) -> "OrdinalFit":
        return ordinal(self.design.formula.expanded, data, order=self.classes, **self._options())
