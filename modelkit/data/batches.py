"""A row source gives its rows in batches, and a table in memory is one batch.

Code that maps and sums over the batches works alike on a DataFrame, Parquet files, DuckDB and Spark.
Code that needs every row at once calls `whole`, which only a table in memory can answer.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeVar

import pandas as pd

from modelkit.core.errors import DataError

Batch = TypeVar("Batch")
Other = TypeVar("Other")


def add(left: Any, right: Any) -> Any:
    """Add two values, or two tuples item by item."""
    return tuple(map(add, left, right)) if isinstance(left, tuple) else left + right


def add_optional(left: Any, right: Any, combine: Callable[[Any, Any], Any] = add) -> Any:
    """Combine two sums, of which either may be None, as that of no rows is."""
    return right if left is None else left if right is None else combine(left, right)


def needs_memory(what: str = "This") -> DataError:
    return DataError(
        f"{what} needs every row in memory, and the rows of Parquet files, DuckDB or Spark are only read in batches. "
        "Load the rows, or a sample of them, into a pandas DataFrame, and use that."
    )


class Batches(ABC, Generic[Batch]):
    """Rows in batches of any type. A function of a batch may return None to say that none of its rows is left.

    Spark pickles such functions, so they must not hold on to anything large.
    """

    in_memory: ClassVar[bool]
    """Whether `whole` succeeds. It is for choosing the cheaper of two methods, or leaving out an optional extra."""

    @abstractmethod
    def map(self, step: Callable[[Batch], Other | None], *, known: Other | None = None) -> "Batches[Other]":
        """The outcome of `step` for each batch. For rows in memory, a `known` outcome spares the work."""

    @abstractmethod
    def sum(self, work: Callable[[Batch], Any], *, combine: Callable[[Any, Any], Any] = add) -> Any:
        """Add up `work` over all batches, in one pass. None if there is no batch."""

    @abstractmethod
    def whole(self, what: str = "This") -> Batch:
        """All the rows as one batch, or else an error that opens with `what`."""

    def stored(self) -> "Batches[Batch]":
        """The same batches, worked out once and kept on scratch disk: for small ones that many passes will read."""
        return self

    def cached(self, size: Callable[[Batch], int]) -> "Batches[Batch]":
        """The same batches, kept in memory from the second pass on if their `size` in bytes allows it."""
        return self


@dataclass(frozen=True, eq=False)
class OneBatch(Batches[Batch]):
    """Rows in memory. Each step runs at once."""

    in_memory = True

    batch: Batch | None

    def map(self, step: Callable[[Batch], Other | None], *, known: Other | None = None) -> Batches[Other]:
        return OneBatch(self.sum(step) if known is None else known)

    def sum(self, work: Callable[[Batch], Any], *, combine: Callable[[Any, Any], Any] = add) -> Any:
        return None if self.batch is None else work(self.batch)

    def whole(self, what: str = "This") -> Batch:
        if self.batch is None:
            raise DataError("The data has no usable row.")
        return self.batch


class RowSource(ABC):
    """The user's data, wherever it is. `data.sources.row_source` makes one."""

    columns: Sequence[str]

    @abstractmethod
    def read(self, names: Sequence[str]) -> Batches[pd.DataFrame]:
        """Batches with at least these columns. Their index is the user's, or else each row's place in the source."""

    def preview(self, names: Sequence[str]) -> pd.DataFrame:
        """What is known of these columns without a pass: a table in memory itself, or else their types and no rows."""
        return self.whole()

    def whole(self, what: str = "This") -> pd.DataFrame:
        """The table in memory, or else an error that opens with `what`."""
        return self.read(self.columns).whole(what)

    def score(self, in_python: Callable[[pd.DataFrame], Any], in_sql: Callable[[Any], Any]) -> Any:
        """Calculate where the rows are: `in_python` on a table in memory, or else `in_sql` on this source."""
        return in_python(self.whole())


class FrameSource(RowSource):
    """A DataFrame. It is never copied, so its batch keeps the columns that were not asked for."""

    def __init__(self, frame: pd.DataFrame) -> None:
        self.frame, self.columns = frame, frame.columns.tolist()

    def read(self, names: Sequence[str]) -> Batches[pd.DataFrame]:
        return OneBatch(self.frame)
