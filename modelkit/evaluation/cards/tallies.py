"""One pass over the rows, which counts them by group, outcome and score or bin. Nothing later needs the rows."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from modelkit.binning.rows import RawBlock, RawRows
from modelkit.core.arrays import Array
from modelkit.data.columns import Coded
from modelkit.metrics.scores import ScoreCounts
from modelkit.scorecards.card import Scorecard
from modelkit.scorecards.points import places_of, total_points

GOOD, BAD, UNKNOWN = range(3)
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

    @property
    def portfolio(self) -> Array:
        """What a good, a bad and an unknown outcome each stand for in the portfolio, keeping the number of rows."""
        weights, totals = np.array([1, np.exp(self.correction), 1]), self.by_score.sum(axis=0)
        return weights * (totals.sum() / (totals @ weights))

    @cached_property
    def known(self) -> ScoreCounts:
        """The rows that have both a score and an outcome."""
        rows = self.by_score[:, GOOD] + self.by_score[:, BAD]
        kept = (rows > 0) & ~np.isnan(self.scores)
        return ScoreCounts(self.scores[kept], rows[kept], self.by_score[kept, BAD])


class _Sums(NamedTuple):
    cells: list[tuple[Array, Array, Array]]
    """For each block, the weight at each pair of score and key that it has. A key is a group and an outcome."""
    by_bin: list[Array]
    unseen: Array

    def plus(self, other: "_Sums") -> "_Sums":
        by_bin = [one + two for one, two in zip(self.by_bin, other.by_bin, strict=True)]
        return _Sums(self.cells + other.cells, by_bin, self.unseen + other.unseen)


def tallied(card: Scorecard, rows: RawRows, groups: Coded | None = None) -> tuple[Tally, dict[Any, Tally]]:
    """The counts of all `rows`, whose outcomes may be NaN, and of each group that has some."""
    levels = () if groups is None else groups.levels
    rows = rows if groups is None else replace(rows, values={**rows.values, GROUP: groups.codes})
    sums = rows.sum(partial(_count, card, max(len(levels), 1)), combine=_Sums.plus)
    scores, keys, weights = map(np.concatenate, zip(*sums.cells, strict=True))

    def merged(cells: Array | slice, group: slice) -> Tally:
        distinct, places = np.unique(scores[cells], return_inverse=True)
        by_score = np.bincount(places * 3 + keys[cells] % 3, weights[cells], 3 * len(distinct)).reshape(-1, 3)
        by_bin = tuple(own[:, group].sum(axis=1) for own in sums.by_bin)
        return Tally(distinct, by_score, by_bin, float(sums.unseen[group].sum()))

    owners = keys // 3
    members = np.split(np.argsort(owners.astype(np.int16), kind="stable"), np.cumsum(np.bincount(owners)))
    parts = {levels[i]: merged(own, slice(i, i + 1)) for i, own in enumerate(members[: len(levels)]) if len(own)}
    return merged(slice(None), slice(None)), parts


def _count(card: Scorecard, n_groups: int, block: RawBlock) -> _Sums:
    table, width = card.characteristics, 3 * n_groups
    places = places_of(table, [block.values[each.name] for each in table])
    groups = np.asarray(block.values.get(GROUP, 0), dtype=np.intp)
    keys = 3 * groups + np.fmin(block.y, UNKNOWN).astype(np.intp)
    # Sums of unrounded points that differ by rounding alone must tie.
    at, scores = pd.factorize(total_points(table, places, card.scaling).round(9), use_na_sentinel=False)
    at, cells = pd.factorize(at * width + keys)
    by_bin, unseen = [], np.zeros(len(keys), dtype=bool)
    for each, own in zip(table, places, strict=True):
        counts = np.bincount(own * width + keys, block.w, len(each.points) * width).reshape(-1, n_groups, 3)
        by_bin.append(counts.astype(float))
        for place in np.flatnonzero((each.binning.count == 0) & counts.any(axis=(1, 2))):
            unseen |= own == place
    return _Sums(
        [(scores[cells // width], cells % width, np.bincount(at, block.w).astype(float))],
        by_bin,
        np.bincount(keys[unseen] // 3, None if block.w is None else block.w[unseen], n_groups),
    )


def development(card: Scorecard) -> Tally:
    """The training rows, from the counts that the card keeps."""

    def table(rows: Array, bads: Array) -> Array:
        return np.column_stack([rows - bads, bads, np.zeros(len(rows))])

    scores = card.distribution
    by_bin = tuple(table(each.count, each.events) for each in card.scorer.binnings)
    return Tally(scores.scores, table(scores.rows, scores.events), by_bin, 0.0, card.recipe.correction)
