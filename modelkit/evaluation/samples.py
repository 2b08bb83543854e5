"""From the user's data to its counts, in one pass over a table or any other row source."""

import operator
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from modelkit.core.arrays import Array
from modelkit.core.errors import DataError, FormulaError
from modelkit.core.notes import Note, Template
from modelkit.core.wording import quoted
from modelkit.data.batches import Batch, Batches
from modelkit.data.columns import clean
from modelkit.data.frames import ColumnNames, Data
from modelkit.data.sample import DroppedRows, check_weights
from modelkit.data.sources import row_source
from modelkit.evaluation.counts import OVERALL, CountedSample, Counts, Grid, ModelAdapter, RowValues, count_rows
from modelkit.evaluation.groups import GroupOrder, grouped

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


def add_optional(left: Any, right: Any, combine: Callable[[Any, Any], Any] = operator.add) -> Any:
    """The sum of two values, of which None stands for a batch that had nothing to add."""
    return right if left is None else left if right is None else combine(left, right)


class BatchCounts(NamedTuple):
    """The counts of some batches, as `count_rows` gives them. There are none if no row is usable."""

    dropped: DroppedRows
    counts: Mapping[Any, Counts]
    order: GroupOrder | None = None
    irregular: Any = None


def count_frame(
    adapter: ModelAdapter,
    frame: pd.DataFrame,
    y: Array,
    weights_name: str | None,
    by: pd.Series | None = None,
    every: str | None = None,
    *,
    grid: Grid | None = None,
    validating: bool = True,
) -> BatchCounts:
    """Count one batch. When `validating`, a row needs an outcome."""
    used, weights, dropped = usable_rows(frame, y if validating else None, adapter.outcomes.name, weights_name)
    if not used.any():
        return BatchCounts(dropped, {})
    rows, (groups, order) = RowValues(adapter.read(frame), y, weights), grouped(by, every)
    if not used.all():
        rows, groups = rows.at(used), None if groups is None else groups[used]
    counts = count_rows(adapter, rows, groups, grid)
    return BatchCounts(dropped, counts, order, adapter.irregular_rows(frame, used, rows, counts[OVERALL]))


def sum_counts(
    adapter: ModelAdapter, batches: Batches[Any], count: Callable[[Any, Grid | None], BatchCounts]
) -> BatchCounts:
    """Add up the counts of all batches. Unless the rows are in memory, the number of scores is kept bounded."""
    grid = None if batches.in_memory else adapter.grid

    def add_counts(left: Counts, right: Counts) -> Counts:
        counts = left + right
        if grid is None and len(counts.scores) > MOST_SCORES:
            raise DataError(
                f"The card gives more than {MOST_SCORES:,} different scores, the limit for data that is read in "
                "batches. Round its points, with mk.Scaling(decimals=...)."
            )
        return counts if grid is None else counts.on_grid(grid)

    def plus(left: BatchCounts, right: BatchCounts) -> BatchCounts:
        keys = {*left.counts, *right.counts}
        counts = {key: add_optional(left.counts.get(key), right.counts.get(key), add_counts) for key in keys}
        order, irregular = add_optional(left.order, right.order), add_optional(left.irregular, right.irregular)
        return BatchCounts(left.dropped + right.dropped, counts, order, irregular)

    return batches.sum(lambda batch: count(batch, grid), combine=plus) or BatchCounts(DroppedRows(), {})


def _as_sample(adapter: ModelAdapter, total: BatchCounts, notes: list[Note], in_memory: bool) -> CountedSample:
    """With the groups named and in order."""
    names, dropped = {} if total.order is None else total.order.names(), total.dropped
    groups = {name: total.counts[key] for key, name in names.items() if key in total.counts}
    if adapter.grid is not None and not in_memory:
        notes = [*notes, ON_GRID(steps=GRID_STEPS, unit="a unit of log-odds")]
    left_out = (dropped.incomplete + dropped.zero_weight) / max(dropped.rows, 1)
    return CountedSample(total.counts[OVERALL], groups, tuple(notes), adapter.weights is not None, left_out)


def count_training(
    adapter: ModelAdapter,
    batches: Batches[Batch],
    rows_of: Callable[[Batch], RowValues],
    table_of: Callable[[Batch], pd.DataFrame],
    by: str | None,
) -> CountedSample:
    """Count the rows that a model holds. Their table has only the columns that it was built from."""

    def column_of(table: pd.DataFrame, by: str) -> pd.Series:
        columns = ColumnNames(table.columns)
        if isinstance(by, str) and not columns.matches(by):
            raise DataError(f"The model's own rows have no column {quoted(by)}. To use by=, pass the data.")
        return table[columns.find(by, user="by=")]

    def count(batch: Batch, grid: Grid | None) -> BatchCounts:
        groups, order = grouped(None if by is None else column_of(table_of(batch), by))
        return BatchCounts(DroppedRows(), count_rows(adapter, rows_of(batch), groups, grid), order)

    sample = _as_sample(adapter, sum_counts(adapter, batches, count), [], batches.in_memory)
    return adapter.concluded(sample._replace(is_training=True))


def count_sample(
    adapter: ModelAdapter, data: Data, *, by: str | None = None, every: str | None = None, validating: bool = True
) -> CountedSample:
    """Count the rows of `data`. When `validating`, rows without an outcome are left out, and both must occur."""
    source = row_source(data)
    columns = ColumnNames(source.columns)
    try:
        response = adapter.response.matched(columns).columns
    except (DataError, FormulaError):
        if validating:
            raise
        response = ()
    by = None if by is None else columns.find(by, user="by=")
    names = [*response, *adapter.input_names]
    batches, weights = read_batches(source, names if by is None else [*names, by], adapter.weights)

    def count(frame: pd.DataFrame, grid: Grid | None) -> BatchCounts:
        y = adapter.observed(frame) if response else np.full(len(frame), np.nan)
        groups = None if by is None else frame[by]
        return count_frame(adapter, frame, y, weights, groups, every, grid=grid, validating=validating)

    total = sum_counts(adapter, batches, count)
    notes = adapter.row_notes(total.dropped, total.irregular, weights, validating=validating)
    if adapter.weights is not None and weights is None:
        notes.insert(0, NO_WEIGHTS(weights=adapter.weights))
    if validating:
        _require_both_outcomes(adapter, total.counts[OVERALL])
    sample = _as_sample(adapter, total, notes, batches.in_memory)
    return adapter.concluded(sample._replace(weighted=weights is not None))


def _require_both_outcomes(adapter: ModelAdapter, counts: Counts) -> None:
    known, outcomes = counts.known, adapter.outcomes
    if not (known.events.any() and known.others.any()):
        only = outcomes.event if known.events.any() else outcomes.other
        raise DataError(f"This needs both outcomes, but {quoted(outcomes.name)} is {quoted(only)} in every row.")


def labelled(note: Note, sample: str) -> Note:
    """A note that opens with the name of the sample that it is about."""
    return Note(f"{sample}: {note}", note.code, {**note.values, "sample": sample})
