"""How far some rows have shifted from the training rows: in the score, and in each input."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from modelkit.core.arrays import Array
from modelkit.core.formatting import Style
from modelkit.core.notes import Note
from modelkit.evaluation.counts import Counts, ModelAdapter
from modelkit.metrics.scores import ScoreCounts
from modelkit.metrics.stability import psi_limit, psi_parts, shift_word


class ScoreBands(NamedTuple):
    """Bands of the training scores. The last label, after those of the ranges, is for rows without a score."""

    edges: Array
    labels: Sequence[str]


class BaselineAdapter(ModelAdapter):
    """The adapter of a model whose training rows are known, as counts in the bins of its `inputs`."""

    training: Counts
    bands: ScoreBands
    baseline_notes: list[Note]
    """What to know when comparing other rows with the training rows."""
    negligible_change = 0.0
    """For a model whose inputs give points: a change in their mean that hardly moves the score."""
    score_style: Style
    """For a column of mean scores, or of changes in them."""

    @abstractmethod
    def means(self, counts: Counts) -> Array:
        """The mean of the score, and then a mean for each input, whose change is reported."""


def band_edges(scores: Array, weights: Array, n_bands: int) -> Array:
    """The lower edge of each band of about equal weight but the first, from rising, distinct scores."""
    return scores[ScoreCounts(scores, weights, weights).band_starts(n_bands)[1:]]


def mean_of(values: Array, weights: Array) -> float:
    """The weighted mean of the values that are not NaN."""
    if (absent := np.isnan(values)).any():
        values, weights = values[~absent], weights[~absent]
    return float(values @ weights / weights.sum()) if weights.any() else np.nan


class Shift(NamedTuple):
    """The rows in each bin of an input, or in each band of the score: in training, and now."""

    variable: str
    labels: Sequence[str]
    expected: Array
    actual: Array
    change: float
    """In the mean."""
    missing: float
    unseen: float

    def bins(self) -> pd.DataFrame:
        shares = {"expected": self.expected / self.expected.sum(), "actual": self.actual / self.actual.sum()}
        columns = {"variable": self.variable, "bin": self.labels, "count": self.actual, **shares}
        return pd.DataFrame(columns | {"psi": psi_parts(self.expected, self.actual)})


class Baseline:
    """The training rows, weighted to the portfolio, against which shifts are measured."""

    def __init__(self, adapter: BaselineAdapter) -> None:
        self.adapter, training = adapter, adapter.training
        self.by_band, self.means = self._by_band(training), adapter.means(training)
        self.by_bin = [table @ training.portfolio for table in training.by_bin]

    def _by_band(self, counts: Counts) -> Array:
        starts = np.searchsorted(counts.scores, [*self.adapter.bands.edges, np.nan])
        return np.array([band.sum() for band in np.split(counts.by_score @ counts.portfolio, starts)])

    def shifts(self, counts: Counts) -> list[Shift]:
        """The score first, then each input."""
        adapter, weights, by_band = self.adapter, counts.portfolio, self._by_band(counts)
        score, (change, *changes) = adapter.words.score_name, adapter.means(counts) - self.means
        shown = slice(None if by_band[-1] or self.by_band[-1] else -1)
        bands = adapter.bands.labels[shown], self.by_band[shown], by_band[shown]
        shifts = [Shift(score, *bands, change, np.nan, counts.unseen)]
        for i, binned in enumerate(adapter.inputs):
            expected, actual = self.by_bin[i], counts.by_bin[i] @ weights
            missing = actual[binned.missing_bin]
            if binned.missing_is_merged:
                missing = np.nan if counts.missing is None else counts.missing[i] @ weights
            name = f"{score} (input)" if binned.name == score else binned.name
            shifts.append(
                Shift(name, binned.labels, expected, actual, changes[i], missing, actual[expected == 0].sum())
            )
        return shifts

    def rows(self, shifts: Sequence[Shift], n_periods: int = 1) -> list[dict[str, Any]]:
        """A row for each shift, whose limit of chance allows for all the shifts of all periods."""
        rows = []
        for shift in shifts:
            psi = psi_parts(shift.expected, shift.actual).sum()
            limit = psi_limit(shift.expected, shift.actual, n_periods * len(shifts))
            verdict = {"psi": psi, "limit": limit, "shift": shift_word(psi, limit)}
            sizes = {"n": shift.actual.sum(), "missing": shift.missing, "unseen": shift.unseen}
            rows.append({"variable": shift.variable, **verdict, self.adapter.words.change_name: shift.change, **sizes})
        return rows
