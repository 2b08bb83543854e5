"""One pass over the rows, which counts them by group, outcome and score or bin. Nothing later needs the rows."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from modelkit.binning.rows import RawBatch, RawBlock
from modelkit.core.arrays import Array
from modelkit.data.batches import add
from modelkit.data.columns import Coded
from modelkit.metrics.scores import ScoreCounts
from modelkit.scorecards.card import Scorecard
from modelkit.scorecards.points import locate_bins, total_points

GOOD, BAD, UNKNOWN = range(3)
GROUP_BIT, SCORE_BIT, NO_SCORE = 2, 12, 2**50
"""A cell is one integer, which sorts by score: 2 bits for the outcome, 10 for the group, and the rest for the score."""
GROUP = "\0group"
"""The key of the groups among a block's values, which no column has."""


@dataclass(frozen=True, eq=False)
class Tally:
    """Some rows, counted. Each table of counts has a column for goods, for bads and for unknown outcomes."""

    scores: Array
    """The distinct scores, rising; last comes NaN, if the card refuses some rows."""
    by_score: Array
    by_bin: tuple[Array, ...]
    """A table for each variable."""
    unseen: float
    """The weight of the rows with a value that training never had."""
    correction: float = 0.0
    """What to add to these rows' log-odds of a bad to reach the portfolio's, if their bads were oversampled."""
    missing: Array | None = None
    """A row of counts for each variable: its missing values, where they share a bin with other values."""

    def __add__(self, other: "Tally") -> "Tally":
        scores, places = np.unique(np.append(self.scores, other.scores), return_inverse=True)
        by_score = np.column_stack([np.bincount(places, own) for own in np.vstack([self.by_score, other.by_score]).T])
        missing = None if self.missing is None or other.missing is None else self.missing + other.missing
        by_bin = add(self.by_bin, other.by_bin)
        return Tally(scores, by_score, by_bin, self.unseen + other.unseen, self.correction, missing)

    @cached_property
    def portfolio(self) -> Array:
        """What a good, a bad and an unknown outcome each stand for in the portfolio, keeping the number of rows."""
        weights, totals = np.array([1, np.exp(self.correction), 1]), self.by_score.sum(axis=0)
        return weights * (totals.sum() / (totals @ weights))

    @cached_property
    def known(self) -> ScoreCounts:
        """The rows that have both a score and an outcome."""
        rows = self.by_score[:, GOOD] + self.by_score[:, BAD]
        kept = (rows > 0) & ~np.isnan(self.scores)
        at = slice(None) if kept.all() else kept
        return ScoreCounts(self.scores[at], rows[at], self.by_score[at, BAD])


class _Sums(NamedTuple):
    cells: list[tuple[Array, Array | None]]
    """For each block, its cells and any weights. A cell is a score, a group and an outcome."""
    by_bin: list[Array]
    unseen: Array
    missing: Array

    def plus(self, other: "_Sums") -> "_Sums":
        by_bin = [one + two for one, two in zip(self.by_bin, other.by_bin, strict=True)]
        return _Sums(self.cells + other.cells, by_bin, self.unseen + other.unseen, self.missing + other.missing)


def tallied(card: Scorecard, rows: RawBatch, groups: Coded | None = None) -> tuple[Tally, dict[Any, Tally]]:
    """The counts of all `rows`, whose outcomes may be NaN, and of each group that has some."""
    levels = () if groups is None else groups.levels
    rows = rows if groups is None else replace(rows, values={**rows.values, GROUP: groups.codes})
    sums = rows.sum(partial(_count, card, max(len(levels), 1)), combine=_Sums.plus)
    (cells, weights), scale = _sorted(sums.cells), _ticks_per_point(card)

    def merged(chosen: Array | slice, group: slice) -> Tally:
        own = cells[chosen]
        ticks = own >> SCORE_BIT
        first = np.append(True, ticks[1:] != ticks[:-1])
        places, ticks = np.cumsum(first) - 1, ticks[first]
        by_score = np.bincount((own & 3) * len(ticks) + places, weights[chosen], 3 * len(ticks)).reshape(3, -1).T
        by_bin = tuple(table[:, group].sum(axis=1) for table in sums.by_bin)
        scores = np.where(ticks == NO_SCORE, np.nan, ticks / scale)
        return Tally(
            scores, by_score, by_bin, float(sums.unseen[group].sum()), missing=sums.missing[:, group].sum(axis=1)
        )

    parts = {}
    if levels:
        owners = (cells & (2**SCORE_BIT - 1)).astype(np.int16) >> GROUP_BIT
        members = np.split(np.argsort(owners, kind="stable"), np.cumsum(np.bincount(owners))[:-1])
        parts = {levels[i]: merged(own, slice(i, i + 1)) for i, own in enumerate(members) if len(own)}
    return merged(slice(None), slice(None)), parts


def _sorted(blocks: list[tuple[Array, Array | None]]) -> tuple[Array, Array]:
    cells, weights = np.concatenate([own for own, _ in blocks]), [own for _, own in blocks if own is not None]
    if not weights:
        cells.sort()
        return cells, np.broadcast_to(1.0, len(cells))
    order = np.argsort(cells)
    return cells[order], np.concatenate(weights)[order]


def _ticks_per_point(card: Scorecard) -> float:
    """Scores are counted as whole ticks, so sums of unrounded points that differ by rounding alone tie."""
    reach = sum(max(map(abs, each.span)) for each in card._characteristics) + 1
    decimals = 9 if card.scaling.decimals is None else card.scaling.decimals
    return 10.0 ** min(decimals, int(np.log10(NO_SCORE / reach)))


def _count(card: Scorecard, n_groups: int, block: RawBlock) -> _Sums:
    table, width = card._characteristics, n_groups << GROUP_BIT
    places = locate_bins(table, [block.values[each.name] for each in table])
    groups = np.asarray(block.values.get(GROUP, 0), dtype=np.int64)
    keys = (groups << GROUP_BIT) + np.fmin(block.y, UNKNOWN).astype(np.int64)
    ticks = np.fmin(np.rint(total_points(table, places, card.scaling) * _ticks_per_point(card)), NO_SCORE)
    cells, weights = (ticks.astype(np.int64) << SCORE_BIT) + keys, block.w
    # Unrounded scores seldom repeat, so merging them here would save nothing.
    if card.scaling.decimals is not None:
        at, cells = pd.factorize(cells)
        weights = np.bincount(at, weights).astype(float)
    by_bin, unseen = [], np.zeros(len(keys), dtype=bool)
    missing = np.zeros((len(table), n_groups, 4))
    for each, own, lacking in zip(table, places, missing, strict=True):
        if each.binning.bins[each.binning.missing_bin].role != "missing":
            values = block.values[each.name]
            absent = values.codes < 0 if isinstance(values, Coded) else np.isnan(values)
            lacking.flat[:] = np.bincount(keys, absent if block.w is None else absent * block.w, width)
        own *= width
        own += keys
        counts = np.bincount(own, block.w, len(each.points) * width).reshape(-1, n_groups, 4)
        by_bin.append(counts[..., :3].astype(float))
        for place in np.flatnonzero((each.binning.count == 0) & counts.any(axis=(1, 2))):
            unseen |= own == place * width + keys
    return _Sums(
        [(cells, weights)],
        by_bin,
        np.bincount(keys[unseen] >> GROUP_BIT, None if block.w is None else block.w[unseen], n_groups),
        missing[..., :3],
    )


def development(card: Scorecard) -> Tally:
    """The training rows, from the counts that the card keeps."""

    def table(rows: Array, bads: Array) -> Array:
        return np.column_stack([rows - bads, bads, np.zeros(len(rows))])

    scores = card._distribution
    by_bin = tuple(table(each.count, each.events) for each in card._table.binnings)
    return Tally(scores.scores, table(scores.rows, scores.events), by_bin, 0.0, card._options.correction)
