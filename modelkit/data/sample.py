"""The rows that a model is fitted on: complete, finite and of positive weight."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from modelkit.core.arrays import Array
from modelkit.core.errors import DataError
from modelkit.core.wording import agreeing, counted, listing, quoted
from modelkit.data.columns import Cleaned, Coded, Values, clean, naming_rows
from modelkit.data.frames import ColumnNames
from modelkit.data.variables import Variable


@dataclass(frozen=True, eq=False)
class Sample:
    """A private snapshot of some columns, and their usable rows as arrays."""

    frame: pd.DataFrame
    """All rows. Holding it makes pandas copy before the user writes to the arrays that `values` shares."""
    used: Array | slice
    values: Mapping[str, Values]
    variables: Mapping[str, Variable]
    weights: Array | None
    notes: tuple[str, ...]

    @property
    def labels(self) -> pd.Index:
        """The index of the rows used."""
        return self.frame.index[self.used]

    def __len__(self) -> int:
        return len(self.frame) if isinstance(self.used, slice) else len(self.used)

    def used_rows(self) -> pd.DataFrame:
        return self.frame.iloc[self.used]


def take_sample(frame: pd.DataFrame, names: Iterable[str], *, weights: str | None = None) -> Sample:
    """Keep the rows that have a value in every named column, and say what was left out."""
    names = list(dict.fromkeys([*names, *([] if weights is None else [weights])]))
    frame = frame[names]
    if not len(frame):
        raise DataError("The data has no rows.")
    columns = {name: clean(series) for name, series in frame.items()}
    gaps = {name: column.missing for name, column in columns.items() if column.missing is not None}
    dropped = any_of(gaps.values(), len(frame))
    notes = [_gaps_note(gaps, dropped)] if gaps else []
    if dropped.all():
        raise DataError(f"No row is complete. {notes[0]} Leave out the emptiest columns, or fill them in.")
    if weights is not None:
        weightless = (check_weights(weights, columns[weights], frame.index) == 0) & ~dropped
        dropped |= weightless
        if dropped.all():
            raise DataError(f"Every complete row has a weight of 0 in {quoted(weights)}.")
        if count := int(weightless.sum()):
            notes.append(f"{counted(count, 'row')} with a weight of 0 {agreeing(count, 'was', 'were')} left out.")
    used = np.flatnonzero(~dropped) if dropped.any() else slice(None)
    values, variables = {}, {}
    for name, column in columns.items():
        values[name], variables[name] = _described(name, column, used, frame.index)
    weight = None if weights is None else np.asarray(values[weights], dtype=float)
    return Sample(frame, used, values, variables, weight, tuple(notes))


def any_of(masks: Iterable[Array | None], length: int) -> Array:
    """The rows that at least one mask marks."""
    marked = np.zeros(length, dtype=bool)
    for mask in masks:
        if mask is not None:
            marked |= mask
    return marked


def check_weights(name: str, column: Cleaned, labels: pd.Index) -> Array:
    """A column of weights as floats, NaN where one is missing. None may be negative or infinite."""
    if isinstance(column.values, Coded) or column.kind != "number":
        raise DataError(f"The weights in {quoted(name)} must be numbers.")
    if (faulty := (column.values < 0) | np.isinf(column.values)).any():
        raise DataError(f"The weights in {quoted(name)} are negative or infinite in {naming_rows(labels, faulty)}.")
    return np.where(any_of([column.missing], len(labels)), np.nan, column.values).astype(float)


def inverse_weights(name: str, frame: pd.DataFrame) -> Array:
    """How the variance of each new row compares with that of a row of weight 1."""
    columns = ColumnNames(frame.columns)
    if not columns.matches(name):
        raise DataError(
            f"The fit is weighted by {quoted(name)}, so a prediction interval depends on each new row's weight. "
            "Add that column to the data."
        )
    with np.errstate(divide="ignore"):
        return 1 / check_weights(name, clean(frame[columns.find(name, user="The model")]), frame.index)


def _gaps_note(gaps: Mapping[str, Array], dropped: Array) -> str:
    counts = sorted(((int(mask.sum()), name) for name, mask in gaps.items()), key=lambda pair: -pair[0])
    causes = listing(f"{name} in {count:,}" for count, name in counts)
    total = int(dropped.sum())
    return (
        f"{total:,} of {counted(len(dropped), 'row')} {agreeing(total, 'was', 'were')} left out for missing "
        f"values: {causes}."
    )


def _described(name: str, column: Cleaned, used: Array | slice, labels: pd.Index) -> tuple[Values, Variable]:
    values = column.values[used]
    if isinstance(values, Coded):
        values = values.without_unused()
        return values, Variable(name, column.kind, levels=values.levels)
    low, high = float(values.min()), float(values.max())
    if np.isinf(low) or np.isinf(high):
        raise DataError(
            f"Column {quoted(name)} is infinite in {naming_rows(labels[used], np.isinf(values))}. "
            "Correct those values, or make them missing."
        )
    return values, Variable(name, column.kind, low=low, high=high)
