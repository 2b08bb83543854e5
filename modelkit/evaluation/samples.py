"""From the user's data to its counts, in one pass over a table or any other row source."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from modelkit.core.arrays import Array
from modelkit.core.errors import DataError, FormulaError
from modelkit.core.notes import Note, Template
from modelkit.core.wording import quoted
from modelkit.data.batches import Batches
from modelkit.data.columns import Coded, clean
from modelkit.data.frames import ColumnNames, Data
from modelkit.data.sample import DroppedRows, check_weights
from modelkit.data.sources import row_source
from modelkit.evaluation.counts import CountedSample, Counts, ModelAdapter, RowValues, count_rows
from modelkit.evaluation.groups import GroupOrder, groups_of

MOST_SCORES = 100_000
GRID_STEPS = 1024
"""Predictions from batches are counted in this many cells to a unit of log-odds, or to a standard deviation."""

OWN_ROWS = Template(
    "own_rows", "These are the rows that the model was fitted to, so expect it to do worse on new ones."
)
NO_WEIGHTS = Template(
    "weights_column_absent",
    "The model is weighted by {weights}, but this data has no such column, so every row counts once.",
)
ON_GRID = Template(
    "counted_on_grid",
    "The rows were read in batches. Bands and ranks count predictions in steps of 1/{steps} of {unit}.",
)


def read_batches(data: Data, names: Iterable[str], weights: str | None) -> tuple[Batches[pd.DataFrame], str | None]:
    """The batches of a model's columns, and the name of the weights in them, if the data has those."""
    source = row_source(data)
    columns = ColumnNames(source.columns)
    needed = [columns.find(name, user="The model") for name in names]
    if weights is None or not columns.matches(weights):
        return source.read(list(dict.fromkeys(needed))), None
    weights = columns.find(weights, user="The model")
    return source.read(list(dict.fromkeys([*needed, weights]))), weights


def usable_rows(
    frame: pd.DataFrame, y: Array | None, response: str, weights_name: str | None
) -> tuple[Array, Array | None, DroppedRows]:
    """Which rows have a positive weight and, if `y` is given, a response; the weights; and the counts of the others."""
    weights, missing = None, {} if y is None else {response: np.isnan(y)}
    if weights_name is not None:
        weights = check_weights(weights_name, clean(frame[weights_name]), frame.index)
        missing[weights_name] = np.isnan(weights)
    complete = ~np.logical_or.reduce(list(missing.values())) if missing else np.ones(len(frame), dtype=bool)
    used = complete if weights is None else complete & (weights > 0)
    n_complete, n_used = int(np.count_nonzero(complete)), int(np.count_nonzero(used))
    n_missing = {name: int(np.count_nonzero(mask)) for name, mask in missing.items()}
    return used, weights, DroppedRows(len(frame), n_missing, len(frame) - n_complete, n_complete - n_used)


@dataclass(frozen=True, eq=False)
class BatchCounts:
    """The counts of some batches. Without a usable row, only `dropped` is known."""

    dropped: DroppedRows
    overall: Counts | None = None
    groups: Mapping[Any, Counts] = field(default_factory=dict)
    order: GroupOrder | None = None
    irregular: Any = None

    def plus(self, other: "BatchCounts", bounded: Callable[[Counts], Counts]) -> "BatchCounts":
        def add_counts(left: Counts | None, right: Counts | None) -> Any:
            return bounded(left + right) if left and right else left or right

        def add(left: Any, right: Any) -> Any:
            return right if left is None else left if right is None else left + right

        return BatchCounts(
            self.dropped + other.dropped,
            add_counts(self.overall, other.overall),
            {key: add_counts(self.groups.get(key), other.groups.get(key)) for key in {*self.groups, *other.groups}},
            add(self.order, other.order),
            add(self.irregular, other.irregular),
        )


def sum_counts(adapter: ModelAdapter, batches: Batches[Any], count: Callable[[Any], BatchCounts]) -> BatchCounts:
    """Add up the counts of all batches. Unless the rows are in memory, the number of scores is kept bounded."""
    grid = None if batches.in_memory else adapter.grid

    def bounded(counts: Counts) -> Counts:
        if grid is not None:
            return counts.on_grid(grid)
        if len(counts.scores) > MOST_SCORES:
            raise DataError(
                f"The card gives more than {MOST_SCORES:,} different scores, the limit for data that is read in "
                "batches. Round its points, with mk.Scaling(decimals=...)."
            )
        return counts

    def of_batch(batch: Any) -> BatchCounts:
        total = count(batch)
        if grid is None or total.overall is None:
            return total
        groups = {key: bounded(counts) for key, counts in total.groups.items()}
        return BatchCounts(total.dropped, bounded(total.overall), groups, total.order, total.irregular)

    return batches.sum(of_batch, combine=lambda left, right: left.plus(right, bounded)) or BatchCounts(DroppedRows())


def count_frame(
    adapter: ModelAdapter,
    frame: pd.DataFrame,
    y: Array,
    weights_name: str | None,
    groups: pd.Series | None = None,
    every: str | None = None,
    *,
    validating: bool,
) -> BatchCounts:
    """Count one batch. When `validating`, a row needs an outcome."""
    used, weights, dropped = usable_rows(frame, y if validating else None, adapter.outcomes.name, weights_name)
    if not used.any():
        return BatchCounts(dropped)
    rows = RowValues(adapter.read(frame), y, weights)
    coded, order = grouped(groups, every)
    if not used.all():
        rows, coded = rows.at(used), None if coded is None else coded[used]
    overall, by_group = count_rows(adapter, rows, coded)
    return BatchCounts(dropped, overall, by_group, order, adapter.irregular_rows(frame, used, rows, overall))


def grouped(series: pd.Series | None, every: str | None = None) -> tuple[Coded | None, GroupOrder | None]:
    if series is None:
        return None, None
    groups = groups_of(series, every)
    return groups, GroupOrder.of(series, groups, every)


def training_column(frame: pd.DataFrame, by: str | None) -> pd.Series | None:
    """The column `by` of the rows that a model holds, which are only those that it was built from."""
    if by is None:
        return None
    columns = ColumnNames(frame.columns)
    if isinstance(by, str) and not columns.matches(by):
        raise DataError(f"The model's own rows have no column {quoted(by)}. To use by=, pass the data.")
    return frame[columns.find(by, user="by=")]


def as_sample(
    adapter: ModelAdapter,
    total: BatchCounts,
    notes: list[Note],
    *,
    weighted: bool = False,
    in_memory: bool = True,
    is_training: bool = False,
) -> CountedSample:
    """The counts of all batches, with their groups named and in order."""
    assert total.overall is not None
    names = {} if total.order is None else total.order.names()
    groups = {name: total.groups[key] for key, name in names.items() if key in total.groups}
    if adapter.grid is not None and not in_memory:
        notes = [*notes, ON_GRID(steps=GRID_STEPS, unit="a unit of log-odds")]
    dropped = total.dropped
    left_out = (dropped.incomplete + dropped.zero_weight) / max(dropped.rows, 1)
    return adapter.concluded(CountedSample(total.overall, groups, tuple(notes), weighted, left_out, is_training))


def count_sample(
    adapter: ModelAdapter, data: Data, *, by: str | None = None, every: str | None = None, validating: bool = True
) -> CountedSample:
    """Count the rows of `data`. When `validating`, rows without an outcome are left out, and both must occur."""
    source = row_source(data)
    columns = ColumnNames(source.columns)
    try:
        response = adapter.response_columns(columns)
    except (DataError, FormulaError):
        if validating:
            raise
        response = ()
    by = None if by is None else columns.find(by, user="by=")
    names = [*response, *adapter.input_names]
    batches, weights = read_batches(source, names if by is None else [*names, by], adapter.weights)

    def count(frame: pd.DataFrame) -> BatchCounts:
        y = adapter.observed(frame) if response else np.full(len(frame), np.nan)
        return count_frame(adapter, frame, y, weights, None if by is None else frame[by], every, validating=validating)

    total = sum_counts(adapter, batches, count)
    notes = adapter.row_notes(total.dropped, total.irregular, weights, validating=validating)
    if adapter.weights is not None and weights is None:
        notes.insert(0, NO_WEIGHTS(weights=adapter.weights))
    if validating and total.overall is not None:
        _require_both_outcomes(adapter, total.overall)
    return as_sample(adapter, total, notes, weighted=weights is not None, in_memory=batches.in_memory)


def _require_both_outcomes(adapter: ModelAdapter, counts: Counts) -> None:
    known, outcomes = counts.known, adapter.outcomes
    if not (known.events.any() and known.others.any()):
        only = outcomes.event if known.events.any() else outcomes.other
        raise DataError(f"This needs both outcomes, but {quoted(outcomes.name)} is {quoted(only)} in every row.")


def labelled(note: Note, sample: str) -> Note:
    """A note that opens with the name of the sample that it is about."""
    return Note(f"{sample}: {note}", note.code, {**note.values, "sample": sample})
