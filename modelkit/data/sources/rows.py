"""`Rows` whose blocks come from a source."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any, NoReturn

import numpy as np

from modelkit.data.rows import Block, Rows, Total, add
from modelkit.data.sources.stream import Stream, needs_memory


@dataclass(frozen=True, eq=False)
class StreamedRows(Rows):
    """`columns`, `y` and `w` hold a stand-in, which gives typical values and starts. Sums are over all the rows."""

    batches: Stream = field(kw_only=True)
    """Each is the `Rows` of a batch, with the columns of every term."""
    count: int = field(kw_only=True)
    sampled: int = field(kw_only=True)

    def __len__(self) -> int:
        return self.count

    def sum(
        self,
        work: Callable[[Block], Total],
        *,
        combine: Callable[[Total, Total], Total] = add,
        dense: bool = False,
    ) -> Total:
        layout: Any = self.columns
        layout, view = layout.on({}, 0), (self.shift, self.kept, self.transform)

        def of_batch(batch: Any) -> Total:
            columns = layout.on(batch.columns.values, len(batch))
            return Rows(columns, batch.y, batch.w, *view).sum(work, combine=combine, dense=dense)

        return self.batches.sum(of_batch, combine=combine)

    def thinned(self, count: int) -> Rows:
        """Up to `count` rows of the seeded sample."""
        sample = Rows(*(getattr(self, each.name) for each in fields(Rows))).at(np.arange(self.sampled))
        return sample.thinned(count) if count < self.sampled else sample

    def for_many_passes(self) -> Rows:
        return self

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise needs_memory()

    collect = at = _refuse
