"""What a search returns."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import pandas as pd

from modelkit.core.result import Result
from modelkit.core.summary import Summary
from modelkit.data.frames import Data
from modelkit.models.fit import Fit
from modelkit.models.frame import ModelFrame
from modelkit.selection.options import Options


@dataclass(frozen=True, eq=False, repr=False)
class Selection(Result):
    """The model that a search chose, and how it got there."""

    best: Fit
    """An ordinary fit of the chosen terms, on the rows that are complete for all candidates."""
    problem: ModelFrame
    """The full formula on those rows."""
    options: Options
    kept: tuple[str, ...]
    """The terms that were forced in, with those that they contain."""
    _table: dict[str, Any]
    finished: bool
    """False if the time limit cut the search short."""
    stop: str
    """A sentence on how the search ended."""
    notes: tuple[str, ...]

    @property
    def terms(self) -> list[str]:
        """The names of the chosen terms, without the intercept."""
        return self.best.terms

    @property
    def candidates(self) -> list[str]:
        """The names of all terms of the formula."""
        return [term.name for term in self.problem.design.terms]

    @property
    def formula(self) -> str:
        """The full formula, as it was given."""
        return self.problem.design.formula.text

    @property
    def method(self) -> str:
        return self.options.method

    @property
    def criterion(self) -> str:
        return self.options.criterion

    def tidy(self) -> pd.DataFrame:
        """One row per step, or per subset."""
        return pd.DataFrame(self._table)

    def glance(self) -> pd.DataFrame:
        """One row: the chosen model's statistics, and how it was found."""
        return self.best.glance().assign(
            method=self.method,
            criterion=self.criterion,
            n_candidates=len(self.candidates),
            n_terms=len(self.terms),
            finished=self.finished,
        )

    def fit_of(self, terms: Iterable[str]) -> Fit:
        """An ordinary fit of other terms on the same rows, such as a runner-up from `tidy()`.

        Args:
            terms: Names from `candidates`. An interaction brings the terms that it contains.

        Returns:
            The fit, of the same family and with the same weights.
        """
        from modelkit.selection.search import fit_named

        return fit_named(self, terms)

    def predict(self, data: Data = None, **options: Any) -> Any:
        """The chosen model's predictions.

        Args:
            data: New rows; by default, those of the search.
            **options: Those of `best.predict`, such as `interval=`.

        Returns:
            What `best.predict` does.
        """
        return self.best.predict(data, **options)

    def augment(self, data: Data = None, *, unseen: str = "error") -> pd.DataFrame:
        """The data with the chosen model's predictions and residuals.

        Args:
            data: New rows; by default, those of the search.
            unseen: For a level that the fit never saw, an "error", or a "missing" prediction in just those rows.

        Returns:
            A copy of the table with the added columns.
        """
        return self.best.augment(data, unseen=unseen)

    def refit(self, data: Data) -> "Selection":
        """The whole search again, with the same options, on other rows. It shows no progress.

        Args:
            data: A table with the columns of the full formula.

        Returns:
            A new selection, which may have other terms.
        """
        from modelkit.selection.search import search_again

        return search_again(self, data)


@dataclass(frozen=True, eq=False, repr=False)
class PathSelection(Selection):
    """The result of a forward, backward or stepwise search. `tidy()` is its log."""

    test: str
    """The name of the statistic in the log."""

    def _summary(self) -> Summary:
        from modelkit.selection.summaries import path_summary

        return path_summary(self)


@dataclass(frozen=True, eq=False, repr=False)
class SubsetSelection(Selection):
    """The result of a search over all subsets. `tidy()` lists the best."""

    def _summary(self) -> Summary:
        from modelkit.selection.summaries import subsets_summary

        return subsets_summary(self)
