"""Logistic regression for a response whose classes have no order."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from modelkit.core.arrays import Array
from modelkit.data.frames import Data, as_frame
from modelkit.formulas.evaluation import Functions
from modelkit.models.class_fit import ClassFit
from modelkit.models.classes import unordered_classes
from modelkit.models.family import CLASS_LINK, LIKELIHOOD_OPTIONS, ODDS_RATIO, Family
from modelkit.models.frame import model_frame
from modelkit.models.weights import weight_options

FAMILY = Family(
    name="multinomial",
    title="Multinomial logistic regression",
    kind="classes",
    link=CLASS_LINK,
    canonical=True,
    scale="log-odds",
    ratio=ODDS_RATIO,
    streams=False,
    options=(*LIKELIHOOD_OPTIONS, "reference"),
)


def multinomial(
    formula: str,
    data: Data,
    *,
    reference: Any = None,
    weights: str | None = None,
    frequencies: str | None = None,
    sampling_weights: str | None = None,
    cov: str | None = None,
    cluster: str | None = None,
    functions: Functions | None = None,
) -> "MultinomialFit":
    """Fit the log-odds of each class against a reference class. Rows with a missing value are left out, with a note.

    Args:
        formula: Such as "prog ~ ses + write".
        data: A pandas or polars DataFrame, an Arrow table or a dict of columns.
        reference: The class that the others are compared with. By default the first category, or in sorted order.
        weights: A column of frequencies. With `cov=` or `cluster=`, use one of the next two in its place.
        frequencies: A column of frequencies: a weight of 3 stands for three such rows, under any kind of errors.
        sampling_weights: A column of sampling weights, whose scale does not matter. They imply robust errors.
        cov: "classical", or the robust "HC0" or "HC1". By default "classical"; with sampling weights, "HC1".
        cluster: A column whose groups may be correlated within; gives clustered errors.
        functions: The user's own functions for the formula, by name.

    Returns:
        The fit, with coefficients for each class but the reference.
    """
    options, kind = weight_options(weights, frequencies, sampling_weights, cov, cluster)
    problem = model_frame(formula, as_frame(data), functions=functions, **options).with_classes()
    return MultinomialFit.of(problem, unordered_classes(problem, reference), kind)


@dataclass(frozen=True, eq=False, repr=False)
class MultinomialFit(ClassFit):
    """The result of `multinomial`. Its tables list every term for one outcome, and then for the next."""

    family = FAMILY

    @property
    def reference(self) -> Any:
        """The class that the others are compared with."""
        return self.classes[self.logits.reference]

    @property
    def compared(self) -> list[Any]:
        """The classes that have coefficients: all but the reference."""
        return [level for code, level in enumerate(self.classes) if code != self.logits.reference]

    @staticmethod
    def _tabulated(by_column: Array) -> Array:
        return by_column.swapaxes(0, 1).reshape(-1, *by_column.shape[2:])

    def columns_behind(self, width: int) -> Array:
        return np.tile(np.arange(width), self.logits.count)

    @property
    def coefficient_index(self) -> pd.Index:
        return pd.MultiIndex.from_product([self.compared, self.design.column_names], names=["outcome", "term"])

    def name_coefficients(self, by_column: list[str]) -> list[str]:
        return [f"{outcome}: {name}" for outcome in self.compared for name in by_column]

    def odds_of(self, row: int | None = None) -> str:
        outcome = "each class" if row is None else f"{self.response} = {self.compared[row // len(self.shifted)]}"
        return f"{outcome} against {self.reference}"

    def tidy(self, *, level: float = 0.95, limits: str = "wald") -> pd.DataFrame:
        """One row per `outcome` and coefficient, with its Wald test and its odds ratio against the reference class.

        Args:
            level: The confidence level of the limits.
            limits: "wald", or "profile" for limits from the likelihood, which are better on few rows.

        Returns:
            `term, estimate, std_error, statistic, p_value, conf_low, conf_high, std_estimate`, and `odds_ratio` with
            its limits, and `outcome`.
        """
        outcomes = [outcome for outcome in self.compared for _ in self.design.column_names]
        return pd.DataFrame({**self._odds_columns(level, limits), "outcome": outcomes})

    def term_column(self) -> list[str]:
        return list(self.design.column_names) * self.logits.count

    def refit(self, data: Data) -> "MultinomialFit":
        return multinomial(self.design.formula.expanded, data, reference=self.reference, **self._options())
