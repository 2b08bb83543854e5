"""The first pass over a row source: it counts the rows that are dropped, and keeps some that represent the others.

Of rows that are read in batches it keeps a seeded sample, then a row for every level and every extreme. So whatever is
learned from levels and extremes alone comes out exactly as it would from all the rows.
"""

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from modelkit.core.arrays import Array
from modelkit.core.errors import DataError
from modelkit.core.wording import quoted
from modelkit.data.batches import Batches
from modelkit.data.columns import Coded, Values
from modelkit.data.sample import DroppedRows, FirstPass, RowRules, Sample, complete_cases, take_sample

SAMPLE_ROWS = 20_000
SAMPLE_CELLS = 2**19
MAX_LEVELS = 10_000
Calculated = Callable[[Mapping[str, Values]], Iterable[tuple[str, Values]]]
"""From the columns to other named values whose levels and extremes must be kept too."""


class _Summary(NamedTuple):
    """The summary of some batches. Two add up field by field."""

    dropped: DroppedRows
    sums: Array
    random: list[pd.DataFrame]
    extremes: list[pd.DataFrame]


def first_pass(
    frames: Batches[pd.DataFrame],
    names: Sequence[str],
    weights: str | None,
    calculated: Calculated,
    *,
    random: bool,
    rules: RowRules | None = None,
) -> Sample:
    """The rows that are complete in the named columns, among which are the weights; or those that represent them."""
    if frames.in_memory:
        return take_sample(frames.whole(), names, weights=weights, rules=rules)
    size = min(SAMPLE_ROWS, max(SAMPLE_CELLS // len(names), 2000)) if random else 0
    extremes_of = partial(_extreme_rows, calculated)

    def of_batch(frame: pd.DataFrame) -> _Summary:
        sample, dropped = complete_cases(frame, names, weights=weights, rules=rules)
        if sample is None:
            return _Summary(dropped, np.zeros(3), [], [])
        sums = np.array([sample.n_used, sample.total_weight, sample.log_weights])
        chosen = sample.positions[seeded_choice(sample.labels, size)]
        return _Summary(dropped, sums, [frame.take(chosen)], [extremes_of(sample)])

    def compact(summary: _Summary) -> _Summary:
        rows = pd.concat(summary.random)
        extremes = extremes_of(take_sample(pd.concat(summary.extremes), names, weights=weights, rules=rules))
        return summary._replace(random=[rows.take(seeded_choice(rows.index, size))], extremes=[extremes])

    def combine(left: _Summary, right: _Summary) -> _Summary:
        both = _Summary(*map(operator.add, left, right))
        return compact(both) if sum(map(len, both.random + both.extremes)) > size + 1000 else both

    summary = frames.sum(of_batch, combine=combine)
    notes = (DroppedRows() if summary is None else summary.dropped).notes(weights)
    dropped, (count, weight, log_weights), (rows,), (extremes,) = compact(summary)
    kept = pd.concat([rows.sort_index(), extremes[~extremes.index.isin(rows.index)]])
    totals = FirstPass(frames, int(count), float(weight), float(log_weights), len(rows))
    return replace(
        take_sample(kept, names, weights=weights, rules=rules), notes=notes, dropped=dropped, first_pass=totals
    )


def seeded_choice(labels: pd.Index, size: int) -> Array:
    """The rows whose places in the source hash lowest, which is the same choice however they fall into batches."""
    if len(labels) <= size or not size:
        return np.arange(min(len(labels), size))
    return np.sort(np.argpartition(pd.util.hash_array(labels.to_numpy()), size)[:size])


def _extreme_rows(calculated: Calculated, sample: Sample) -> pd.DataFrame:
    # The extremes of the weights' fractional parts show whether every weight is whole.
    fractions = [] if sample.weights is None else [("", sample.weights % 1)]
    picks = [_extreme_places(*each) for each in (*sample.values.items(), *calculated(sample.values), *fractions)]
    return sample.frame.take(sample.positions[np.unique(np.concatenate(picks))])


def _extreme_places(name: str, values: Values) -> Array:
    """Where the lowest and the highest number stand, or one row of each level."""
    if not isinstance(values, Coded):
        return np.array([values.argmin(), values.argmax()])
    if len(values.levels) > MAX_LEVELS:
        raise too_many_levels(name, MAX_LEVELS)
    rows = np.full(len(values.levels) + 1, -1)
    rows[values.codes] = np.arange(len(values))
    return rows[rows >= 0]


def too_many_levels(name: str, most: int) -> DataError:
    return DataError(
        f"{quoted(name)} has more than {most:,} levels, the limit for data that is read in batches. "
        "If it labels rows, leave it out of the formula; otherwise merge some levels, or convert it to numbers."
    )
