"""The rows that bins are counted on. Unlike a regression's, they keep their missing values."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from modelkit.binning.table import Binning, spans
from modelkit.binning.woe import is_pure
from modelkit.core.arrays import Array
from modelkit.core.errors import DataError
from modelkit.core.threads import in_order
from modelkit.data.batches import add
from modelkit.data.columns import Cleaned, Coded, Values, as_coded
from modelkit.data.frames import ColumnNames
from modelkit.data.variables import TIMES, Variable

Total = TypeVar("Total")


class RawBlock(NamedTuple):
    """Some rows: each variable as numbers or coded levels, 1.0 for a bad, and the weights."""

    values: Mapping[str, Values]
    y: Array
    w: Array | None


@dataclass(frozen=True, eq=False)
class RawRows:
    """Rows in memory. Binning reads them only through `sum`."""

    streamed: ClassVar[bool] = False

    frame: pd.DataFrame
    """A private snapshot of the rows used, with the response and the weights."""
    values: Mapping[str, Values]
    y: Array
    w: Array | None
    notes: tuple[str, ...] = ()
    """On the rows that were left out."""

    def __len__(self) -> int:
        return len(self.y)

    def dtype_of(self, name: str) -> Any:
        return self.frame[name].dtype

    def sum(self, work: Callable[[RawBlock], Total], *, combine: Callable[[Total, Total], Total] = add) -> Total:
        """Add up `work` over all blocks."""
        return reduce(combine, in_order(lambda span: work(self._block(span)), spans(len(self))))

    def at(self, picks: Array, weights: Array | None) -> "RawRows":
        """The rows at some positions, with new weights."""
        values = {name: column[picks] for name, column in self.values.items()}
        return RawRows(self.frame.iloc[picks], values, self.y[picks], weights)

    def _block(self, span: slice) -> RawBlock:
        values = {name: column[span] for name, column in self.values.items()}
        return RawBlock(values, self.y[span], None if self.w is None else self.w[span])


def raw_values(column: Cleaned, *, categorical: bool) -> Values:
    """A column as `Binning.locate` takes it."""
    values = column.values
    if isinstance(values, Coded):
        return values
    if categorical:
        coded = as_coded(values)
        return coded if column.missing is None else Coded(np.where(column.missing, -1, coded.codes), coded.levels)
    if column.missing is not None and not np.isnan(values[column.missing.argmax()]):
        return np.where(column.missing, np.nan, values)
    return np.ascontiguousarray(values, dtype=float)


def read_values(binnings: Iterable[Binning], frame: pd.DataFrame) -> dict[str, Values]:
    """The columns of new data that some bins need, each of the kind that it was in training."""
    return read_columns([each.variable for each in binnings], frame)


def read_columns(variables: Iterable[Variable], frame: pd.DataFrame) -> dict[str, Values]:
    columns = ColumnNames(frame.columns)
    return {each.name: read_column(each, frame[columns.find(each.name, user="The model")]) for each in variables}


def read_column(variable: Variable, series: pd.Series) -> Values:
    values = raw_values(variable.conform(series), categorical=variable.categorical)
    return variable.as_levels(np.asarray(values)) if variable.kind in TIMES else values


def tally(places: Array, size: int, block: RawBlock) -> Array:
    """The weight of all rows, and of the bads, at each of `size` places."""
    pairs = places.astype(np.intp)
    pairs += pairs + (block.y > 0)
    goods, bads = np.bincount(pairs, block.w, minlength=2 * size).reshape(size, 2).T
    return np.array([goods + bads, bads], dtype=float)


def count_bins(binnings: Sequence[Binning], block: RawBlock) -> tuple[Array, ...]:
    """A block's rows and bads in every bin of every variable."""
    return tuple(tally(each.rules.locate(block.values[each.name]), len(each.bins), block) for each in binnings)


def recounted(binnings: Sequence[Binning], rows: Any, smoothing: float) -> list[Binning]:
    """The same rules with the counts of `rows`, in one pass."""
    counts = rows.sum(partial(count_bins, binnings))
    if counts and is_pure(*counts[0].sum(axis=1)):
        raise DataError("Bins need both goods and bads, but these rows all have the same outcome.")
    return [each.counted(own[0], own[1], smoothing) for each, own in zip(binnings, counts, strict=True)]
