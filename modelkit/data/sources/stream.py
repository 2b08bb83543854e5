"""A pass over a source is a sum over its batches, worked out wherever the batches are."""

import os
import pickle
import tempfile
import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from modelkit.core.arrays import Array
from modelkit.core.errors import DataError
from modelkit.core.progress import Progress
from modelkit.core.threads import in_order
from modelkit.data.batches import Batches, add, add_optional, needs_memory

Step = Callable[[Any], Any]
"""A function from a batch to another batch or to a sum. It returns None if no row is left."""
Combine = Callable[[Any, Any], Any]
Subtotal = tuple[int, Any]
"""A number of rows read, and the sum over them."""

CACHED_BYTES = 2**28
"""Rows that take no more than this are kept in memory between the passes of one fit or search."""


def sum_subtotals(subtotals: Iterable[Subtotal], combine: Combine) -> Subtotal:
    count, total = 0, None
    for rows, part in subtotals:
        count, total = count + rows, add_optional(total, part, combine)
    return count, total


class Scan(ABC):
    """How an engine makes a pass over its batches. A pickled result or a Spark task gets a `Detached` instead."""

    title: str
    passes = 0
    length: int | None = None
    is_query = False
    """A query runs again at each pass, and may give other rows, as a random sample does."""
    _checksums: Array | None = None

    @abstractmethod
    def fold(self, work: Step, combine: Combine, progress: Progress) -> Subtotal:
        """Add up `work` over all batches, and count their rows."""

    @abstractmethod
    def stored(self, step: Step, progress: Progress) -> tuple[int, "Scan"]:
        """One pass, which leaves the outcomes of `step` on the engine's scratch disk."""

    def run(self, job: Callable[[Progress], Subtotal]) -> Any:
        """Make a pass, showing its progress, and check that the number of rows has not changed."""
        self.passes += 1
        with Progress(f"Pass {self.passes} over {self.title}", total=self.length) as progress:
            count, outcome = job(progress)
        if self.length not in (None, count):
            raise _changed(f"There were {self.length:,} rows in {self.title}, and now there are {count:,}.")
        self.length = count
        return outcome

    def sum(self, work: Step, combine: Combine) -> Any:
        """One pass. For a query, checksums of the columns show whether its rows have changed since the last."""
        if not self.is_query:
            return self.run(partial(self.fold, work, combine))
        both = self.run(partial(self.fold, partial(_with_checksums, work), partial(_both_combined, combine)))
        checksums, outcome = both or (None, None)
        if checksums is not None and self._checksums is not None:
            # An engine adds in any order, so a calculated column may differ in its last digits.
            (sums, sizes), before = checksums, self._checksums[0]
            if (np.abs(sums - before) > 1e-11 * sizes).any():
                raise _changed(f"The values in {self.title} changed between two passes over it.")
        self._checksums = checksums
        return outcome

    def __reduce__(self) -> tuple[Any, ...]:
        return Detached, (self.title,)


def _changed(change: str) -> DataError:
    return DataError(f"{change} Every pass must see the same rows: save them as a table or as files first.")


def _with_checksums(work: Step, batch: pd.DataFrame) -> tuple[Array, Any]:
    """For each column, the sum and the absolute sum of its numbers, or else of its values' hashes."""
    checksums = np.empty((2, batch.shape[1]))
    for place, (_, column) in enumerate(batch.items()):
        if column.dtype.kind in "iufb":
            numbers = column.to_numpy(dtype=float, na_value=np.nan)
        else:
            counts = column.value_counts(sort=False)
            hashes = pd.util.hash_array(counts.index.astype("str").to_numpy(), categorize=False)
            numbers = hashes * counts.to_numpy(float)
        sizes = np.abs(numbers)
        ordinary = sizes < 1e150  # This leaves out missing values, and what could overflow.
        checksums[:, place] = numbers.sum(where=ordinary), sizes.sum(where=ordinary)
    return checksums, work(batch)


def _both_combined(combine: Combine, first: tuple[Array, Any], second: tuple[Array, Any]) -> tuple[Array, Any]:
    return first[0] + second[0], add_optional(first[1], second[1], combine)


class Detached(Scan):
    """What is left of a scan after pickling."""

    def __init__(self, title: str) -> None:
        self.title = title

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise DataError(f"This needs another pass over {self.title}, which a pickled result cannot reach. Fit again.")

    fold = stored = _refuse


class LocalScan(Scan):
    """Batches that this process works on, with a thread for each core."""

    @abstractmethod
    def pieces(self) -> Iterable[Any]:
        """The units of work, in order."""

    @abstractmethod
    def batches(self, piece: Any) -> Iterator[tuple[int, Any]]:
        """The batches of one piece, each after its number of rows."""

    def fold(self, work: Step, combine: Combine, progress: Progress) -> Subtotal:
        def of_piece(piece: Any) -> Subtotal:
            return sum_subtotals(((rows, work(batch)) for rows, batch in self.batches(piece)), combine)

        def with_progress(subtotals: Iterable[Subtotal]) -> Iterator[Subtotal]:
            done = 0
            for subtotal in subtotals:
                done += subtotal[0]
                progress.update(f"{done:,} rows", done=done)
                yield subtotal

        with closing(in_order(of_piece, self.pieces())) as subtotals:
            return sum_subtotals(with_progress(subtotals), combine)

    def stored(self, step: Step, progress: Progress) -> tuple[int, Scan]:
        spool = Spool(self.title)
        count, places = self.fold(lambda batch: spool.write(step(batch)), add, progress)
        spool.places = places or []
        return count, spool


class Spool(LocalScan):
    """Batches in an anonymous temporary file, which is deleted with this object."""

    def __init__(self, title: str) -> None:
        self.title, self.places, self._lock = title, list[tuple[int, int]](), threading.Lock()
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def write(self, batch: Any) -> list[tuple[int, int]]:
        if batch is None:
            return []
        content = pickle.dumps(batch, pickle.HIGHEST_PROTOCOL)
        try:
            with self._lock:
                place = self._file.seek(0, os.SEEK_END), self._file.write(content)
                self._file.flush()
        except OSError as error:
            raise DataError(
                f"Could not write to {tempfile.gettempdir()}: {error.strerror}. Set TMPDIR to a folder with more room."
            ) from error
        return [place]

    def pieces(self) -> list[tuple[int, int]]:
        return self.places

    def batches(self, piece: tuple[int, int]) -> Iterator[tuple[int, Any]]:
        with self._lock:
            self._file.seek(piece[0])
            content = self._file.read(piece[1])
        batch = pickle.loads(content)
        yield len(batch), batch


@dataclass(eq=False)
class Stream(Batches[Any]):
    """The batches of a scan, each taken through some steps."""

    in_memory = False

    scan: Scan
    steps: tuple[Step, ...] = ()

    def map(self, step: Step, *, known: Any = None) -> "Stream":
        return Stream(self.scan, (*self.steps, step))

    def sum(self, work: Step, *, combine: Combine = add) -> Any:
        return self.scan.sum(partial(_through, (*self.steps, work)), combine)

    def whole(self, what: str = "This") -> NoReturn:
        raise needs_memory(what)

    def cached(self, size: Callable[[Any], int]) -> "Stream":
        # Spark's batches stay with the executors.
        return _CachedStream(self.scan, self.steps, size) if isinstance(self.scan, LocalScan) else self

    def stored(self) -> "Stream":
        return Stream(self.scan.run(partial(self.scan.stored, partial(_through, self.steps))))

    def __reduce__(self) -> tuple[Any, ...]:
        return Stream, (self.scan,)


class _CachedStream(Stream):
    def __init__(self, scan: Scan, steps: tuple[Step, ...], size: Callable[[Any], int]) -> None:
        super().__init__(scan, steps)
        self.size, self.total_bytes, self.batches = size, 0, list[Any]()

    def sum(self, work: Step, *, combine: Combine = add) -> Any:
        if not self.total_bytes:  # The first pass only measures, since least squares needs no second.
            self.total_bytes, total = super().sum(
                lambda batch: (self.size(batch), work(batch)),
                combine=lambda left, right: (left[0] + right[0], combine(left[1], right[1])),
            )
            return total
        if self.total_bytes > CACHED_BYTES:
            return super().sum(work, combine=combine)
        self.batches = self.batches or super().sum(lambda batch: [batch])
        return reduce(combine, in_order(work, self.batches))


def _through(steps: Iterable[Step], batch: Any) -> Any:
    for step in steps:
        if (batch := step(batch)) is None:
            break
    return batch
