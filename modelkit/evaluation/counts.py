"""Rows counted by score, bin and outcome, and what a model must say of itself for its rows to be counted."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from modelkit.core.arrays import Array
from modelkit.core.notes import Note
from modelkit.core.threads import in_order
from modelkit.data.batches import add
from modelkit.data.columns import Coded, Values
from modelkit.data.sample import DroppedRows
from modelkit.formulas.expressions import Expression
from modelkit.metrics.scores import ScoreCounts
from modelkit.models.responses import Outcomes

NON_EVENT, EVENT, UNKNOWN = range(3)
Grid = Callable[[Array], Array]
"""From scores to the cells in which they are counted: small integers in the same order, with one more for NaN."""
BLOCK_ROWS = 2**16
OVERALL = "\0overall"
"""The key of all the rows among the counts of their groups. No group has such a name."""


@dataclass(frozen=True, eq=False)
class Counts:
    """The total weight of some rows. Each table has a column for non-events, events and unknown outcomes."""

    scores: Array
    """The distinct scores, rising. NaN comes last, if the model cannot score some rows."""
    by_score: Array
    by_bin: tuple[Array, ...] = ()
    """A table for each input."""
    missing: Array | None = None
    """A row for each input: its missing values, if they share a bin with other values."""
    unseen: float = 0.0
    """The rows with a value that training never had."""
    sums: Array = field(default_factory=lambda: np.zeros(0))
    """The weighted sums of `BlockScores.summed`."""
    n_rows: int = 0
    n_scored: int = 0
    """The number of rows, and of those that have a score, whatever their weights."""
    correction: float = 0.0
    """What to add to these rows' log-odds to reach the portfolio's, if their events were oversampled."""

    def __add__(self, other: "Counts") -> "Counts":
        scores, places = np.unique(np.append(self.scores, other.scores), return_inverse=True)
        stacked = np.vstack([self.by_score, other.by_score])
        return Counts(
            scores,
            np.column_stack([np.bincount(places, column) for column in stacked.T]),
            add(self.by_bin, other.by_bin),
            add(self.missing, other.missing),
            self.unseen + other.unseen,
            self.sums + other.sums,
            self.n_rows + other.n_rows,
            self.n_scored + other.n_scored,
        )

    def on_grid(self, cell_of: Grid) -> "Counts":
        """With the scores in each cell of a grid merged into their mean."""
        cells, weights = cell_of(self.scores), self.by_score.sum(axis=1)
        starts = np.flatnonzero(np.append(True, cells[1:] != cells[:-1]))
        means = np.add.reduceat(self.scores * weights, starts) / np.add.reduceat(weights, starts)
        return replace(self, scores=means, by_score=np.add.reduceat(self.by_score, starts))

    def with_mean_weight_one(self) -> "Counts":
        """For sampling weights, whose scale means nothing."""
        factor = self.n_scored / self.by_score[~np.isnan(self.scores)].sum() if self.n_scored else 1.0
        scaled = {name: getattr(self, name) * factor for name in ("by_score", "missing", "unseen", "sums")}
        return replace(self, by_bin=tuple(table * factor for table in self.by_bin), **scaled)

    @cached_property
    def portfolio(self) -> Array:
        """A weight for each outcome that undoes the oversampling, and keeps the number of rows."""
        if not self.correction:
            return np.ones(3)
        weights, totals = np.array([1, np.exp(self.correction), 1]), self.by_score.sum(axis=0)
        return weights * (totals.sum() / (totals @ weights))

    @cached_property
    def known(self) -> ScoreCounts:
        """The rows that have both a score and an outcome."""
        rows = self.by_score[:, NON_EVENT] + self.by_score[:, EVENT]
        kept = (rows > 0) & ~np.isnan(self.scores)
        at = slice(None) if kept.all() else kept
        return ScoreCounts(self.scores[at], rows[at], self.by_score[at, EVENT])


class CountedSample(NamedTuple):
    """The counts of one table, overall and for each group of `by=`."""

    overall: Counts
    groups: Mapping[Any, Counts]
    notes: tuple[Note, ...] = ()
    weighted: bool = False
    left_out: float = 0.0
    """The share of the rows that lack an outcome or a weight."""
    is_training: bool = False
    """Whether these are the rows that the model was fitted to."""

    def map(self, change: Callable[[Counts], Counts]) -> "CountedSample":
        groups = {name: change(counts) for name, counts in self.groups.items()}
        return self._replace(overall=change(self.overall), groups=groups)

    @property
    def unit(self) -> str:
        """What the counts are of."""
        return "weighted row" if self.weighted else "row"

    @property
    def heading(self) -> str:
        """For a column of counts."""
        return f"{self.unit.capitalize()}s"


class BinnedInput(NamedTuple):
    """The bins in which an input is compared with the training rows."""

    name: str
    labels: Sequence[str]
    missing_bin: int
    unseen_bins: Sequence[int] = ()
    """The bins that were empty in training."""
    missing_is_merged: bool = False
    """Whether the bin of missing values holds other values too."""


class Vocabulary(NamedTuple):
    """What tables and sentences call things, for one kind of model."""

    model: str
    event: str
    score: str
    score_name: str
    """The score's name in tables: its `variable` beside the inputs, and the end of `mean_score`."""
    change_name: str
    """The column for a change in the mean."""


class BlockScores(NamedTuple):
    """What a model makes of a block of rows."""

    ticks: Array
    """Each score as an integer within ±2**61, in the same order, so that scores can be sorted with their outcomes."""
    places: Sequence[Array] = ()
    """For each of the adapter's `inputs`, each row's bin. These arrays are overwritten."""
    summed: Sequence[Array] = ()
    """Other values of each row, whose weighted sums the adapter needs later."""


class ModelAdapter(ABC):
    """All that evaluation knows about a model that scores the risk of an event. It holds no rows."""

    model: Any
    """A `Scorecard` or a `FittedModel`."""
    formula: str
    words: Vocabulary
    response: Expression
    outcomes: Outcomes
    weights: str | None
    input_names: Sequence[str]
    high_is_risky: bool

    # Counting rows

    no_score: int
    """The tick of a row that the model cannot score, above all others."""
    tie_ticks = 0
    """Scores that are no more ticks apart than this count as one."""
    few_scores = False
    """Whether scores often repeat. Ticks must then lie within ±2**50."""
    grid: Grid | None = None
    """For scores that may all differ. It is used when the rows come in batches."""
    inputs: Sequence[BinnedInput] = ()

    @abstractmethod
    def observed(self, frame: pd.DataFrame) -> Array:
        """1.0 for the event, 0.0 for the other outcome, and NaN where it is missing."""

    @abstractmethod
    def read(self, frame: pd.DataFrame) -> dict[str, Values]:
        """The columns that `score` takes."""

    @abstractmethod
    def score(self, values: Mapping[str, Values], y: Array) -> BlockScores: ...

    @abstractmethod
    def scores_at(self, ticks: Array) -> Array: ...

    @abstractmethod
    def irregular_rows(self, frame: pd.DataFrame, used: Array, rows: "RowValues", counts: Counts) -> Any:
        """What `row_notes` needs to know of the `used` rows of a batch. Those of batches must add up."""

    @abstractmethod
    def row_notes(self, dropped: DroppedRows, irregular: Any, weights: str | None, *, validating: bool) -> list[Note]:
        """Notes on the rows that were left out or are unusual."""

    @abstractmethod
    def concluded(self, sample: CountedSample) -> CountedSample:
        """The sample, recognized if it is the training rows, and with its weights as the model means them."""

    # Reading the counts

    training_auc = np.nan

    @abstractmethod
    def probabilities(self, scores: Array, correction: float = 0.0) -> Array:
        """The probability of the event at each score, among rows that were oversampled by `correction`."""

    @abstractmethod
    def score_at(self, probability: float) -> float: ...

    @abstractmethod
    def total_losses(self, counts: Counts) -> Sequence[float]:
        """The sums of `metrics.losses.binary_losses`."""

    @abstractmethod
    def require_score(self, option: str, value: object) -> None:
        """Raise unless `value` is a score that the model can give."""

    @abstractmethod
    def score_text(self, score: float) -> str: ...

    def by_risk(self, counts: Counts) -> ScoreCounts:
        """The rows at each probability of the event, rising."""
        known, order = counts.known, slice(None, None, 1 if self.high_is_risky else -1)
        columns = self.probabilities(known.scores, counts.correction), known.rows, known.events
        return ScoreCounts(*(np.ascontiguousarray(column[order]) for column in columns))


class RowValues(NamedTuple):
    """Rows that are ready to be counted: the columns of `ModelAdapter.read`, the outcomes and the weights."""

    values: Mapping[str, Values]
    y: Array
    weights: Array | None

    def at(self, rows: Array | slice) -> "RowValues":
        values = {name: column[rows] for name, column in self.values.items()}
        return RowValues(values, self.y[rows], None if self.weights is None else self.weights[rows])


def count_rows(adapter: ModelAdapter, rows: RowValues, groups: Coded | None, grid: Grid | None) -> dict[Any, Counts]:
    """The counts of all the rows, as `OVERALL`, and of each group that has some."""
    n_groups = 1 if groups is None else len(groups.levels)

    def of_block(start: int) -> tuple[_Cells, _GroupTotals]:
        span = slice(start, start + BLOCK_ROWS)
        return _count_block(adapter, rows.at(span), None if groups is None else groups.codes[span], n_groups)

    blocks, block_totals = zip(*in_order(of_block, range(0, len(rows.y), BLOCK_ROWS)), strict=True)
    cells, weights, owners = (
        None if parts[0] is None else np.concatenate(parts) for parts in zip(*blocks, strict=True)
    )
    totals = [np.sum(parts, axis=0) for parts in zip(*block_totals, strict=True)]
    assert cells is not None

    def counts_of(chosen: Array | slice, group: slice) -> Counts:
        selected = adapter, cells[chosen], None if weights is None else weights[chosen]
        scores, by_score = _by_score(*selected) if grid is None else _on_grid(*selected, grid)
        *by_bin, missing, unseen, sums, n_rows, n_scored = (total[group].sum(axis=0) for total in totals)
        return Counts(scores, by_score, tuple(by_bin), missing, unseen, sums, int(n_rows), int(n_scored))

    counts = {OVERALL: counts_of(slice(None), slice(None))}
    if groups is not None and owners is not None:
        members = np.split(np.argsort(owners, kind="stable"), np.cumsum(np.bincount(owners))[:-1])
        counts |= {groups.levels[i]: counts_of(at, slice(i, i + 1)) for i, at in enumerate(members) if len(at)}
    return counts


_Cells = tuple[Array, Array | None, Array | None]
"""Cells, with their weights and groups. A cell is one integer: a score's tick, and then two bits for the outcome."""
_GroupTotals = list[Array]
"""With a row for each group: the tables of `Counts.by_bin`, and then the fields that follow it."""


def _count_block(
    adapter: ModelAdapter, block: RowValues, groups: Array | None, n_groups: int
) -> tuple[_Cells, _GroupTotals]:
    ticks, places, summed = adapter.score(block.values, block.y)
    outcomes, weights = np.fmin(block.y, UNKNOWN).astype(np.int64), block.weights
    keys, width = outcomes if groups is None else outcomes + 3 * groups.astype(np.int64), 3 * n_groups

    def by_key(values: Array) -> Array:
        return np.bincount(keys, values if weights is None else values * weights, width).reshape(n_groups, 3)

    def by_group(values: Array, weights: Array | None) -> Array:
        values = values if weights is None else values * weights
        return np.array([values.sum()]) if groups is None else np.bincount(groups, values, n_groups)

    by_bin, missing, unseen = [], np.zeros((n_groups, len(places), 3)), np.zeros(len(keys), dtype=bool)
    for i, (binned, bins) in enumerate(zip(adapter.inputs, places, strict=True)):
        if binned.missing_is_merged:
            column = block.values[binned.name]
            missing[:, i] = by_key(column.codes < 0 if isinstance(column, Coded) else np.isnan(column))
        bins *= width
        bins += keys
        table = np.bincount(bins, weights, len(binned.labels) * width).reshape(-1, n_groups, 3)
        by_bin.append(table.swapaxes(0, 1).astype(float))
        for place in binned.unseen_bins:
            if table[place].any():
                unseen |= bins == place * width + keys
    sums = np.array([by_group(values, weights) for values in summed]).reshape(-1, n_groups).T
    n_unseen = by_group(unseen, weights) if unseen.any() else np.zeros(n_groups)
    n_rows = np.array([len(keys)]) if groups is None else np.bincount(groups, minlength=n_groups)
    unscored = ticks == adapter.no_score
    totals = [*by_bin, missing, n_unseen, sums, n_rows, n_rows - by_group(unscored, None) if unscored.any() else n_rows]

    cells = (ticks << 2) + outcomes
    if adapter.few_scores:
        # Merging equal cells now leaves little to sort.
        at, distinct = pd.factorize(cells if groups is None else cells * n_groups + groups)
        weights = np.bincount(at, weights).astype(float)
        cells, groups = (distinct, None) if groups is None else np.divmod(distinct, n_groups)
    return (cells, weights, None if groups is None else groups.astype(np.int16)), totals


def _by_score(adapter: ModelAdapter, cells: Array, weights: Array | None) -> tuple[Array, Array]:
    if weights is None:
        cells = np.sort(cells)
    else:
        order = np.argsort(cells)
        cells, weights = cells[order], weights[order]
    ticks = cells >> 2
    is_first = np.append(True, np.diff(ticks) > adapter.tie_ticks)
    places, ticks = np.cumsum(is_first) - 1, ticks[is_first]
    places += (cells & 3) * len(ticks)
    by_score = np.bincount(places, weights, 3 * len(ticks)).reshape(3, -1).T.astype(float, copy=False)
    return _scores_at(adapter, ticks), by_score


def _on_grid(adapter: ModelAdapter, cells: Array, weights: Array | None, grid: Grid) -> tuple[Array, Array]:
    """What `Counts.on_grid` would make of `_by_score`, without sorting."""
    scores = _scores_at(adapter, cells >> 2)
    places = grid(scores)
    places -= places.min()
    size = places.max() + 1
    by_score = np.bincount((cells & 3) * size + places, weights, 3 * size).reshape(3, -1)
    sums, totals = np.bincount(places, scores if weights is None else scores * weights), by_score.sum(axis=0)
    filled = np.flatnonzero(totals)
    return sums[filled] / totals[filled], by_score[:, filled].T.astype(float)


def _scores_at(adapter: ModelAdapter, ticks: Array) -> Array:
    return np.where(ticks == adapter.no_score, np.nan, adapter.scores_at(ticks))
