"""`RawRows` that stay in a source."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from modelkit.binning.rows import RawBlock, RawRows, Total, read_columns
from modelkit.binning.table import Binning
from modelkit.core.arrays import Array
from modelkit.data.batches import add
from modelkit.data.frames import ColumnNames
from modelkit.data.sample import Sample, complete_cases
from modelkit.data.sources.source import Source
from modelkit.data.sources.stream import Stream, needs_memory
from modelkit.data.variables import Variable
from modelkit.formulas.evaluation import Evaluator
from modelkit.formulas.expressions import Expression
from modelkit.models.responses import Outcomes, response_values


class StreamedRaw(RawRows):
    """Only `sum` reaches these rows. Asking for any of their columns is an error."""

    streamed = True

    def __init__(
        self,
        source: Source,
        sample: Sample,
        response: Expression,
        outcomes: Outcomes,
        weights: str | None,
        variables: Sequence[Variable],
    ) -> None:
        inputs = [ColumnNames(source.columns).find(each.name, user="The model") for each in variables]
        names = list(dict.fromkeys([*sample.frame.columns, *inputs]))
        self.batches = source.read(names).map(partial(_batch, response, outcomes, weights, variables))
        self.count, self.weighted, self._dtypes = sample.n_used, weights is not None, source.preview(names).dtypes
        object.__setattr__(self, "notes", sample.notes)

    def __getattr__(self, name: str) -> Any:
        raise needs_memory() if name in ("frame", "values", "y", "w") else AttributeError(name)

    def __repr__(self) -> str:
        return f"<{self.count:,} rows of {self.batches.scan.title}>"

    def __len__(self) -> int:
        return self.count

    def dtype_of(self, name: str) -> Any:
        return self._dtypes[name]

    def sum(self, work: Callable[[RawBlock], Total], *, combine: Callable[[Total, Total], Total] = add) -> Total:
        return self.batches.sum(lambda batch: batch.sum(work, combine=combine), combine=combine)

    def placed(self, binnings: Sequence[Binning]) -> Stream:
        """One pass, after which later ones read a byte for each row and variable."""
        return self.batches.map(partial(Placed.of, binnings)).stored()


def _batch(
    response: Expression, outcomes: Outcomes, weights: str | None, variables: Sequence[Variable], frame: pd.DataFrame
) -> RawRows | None:
    sample, _ = complete_cases(frame, response.columns, weights=weights, described=False)
    if sample is None:
        return None
    y = outcomes.indicate(response_values(response, Evaluator({}).apply(response, sample.values), sample.labels))
    frame = frame.iloc[sample.used]
    return RawRows(frame, read_columns(variables, frame), y, sample.weights)


@dataclass(frozen=True, eq=False)
class Placed:
    """A batch as the bins of its rows."""

    places: dict[str, Array]
    y: Array
    w: Array | None
    start: int

    @classmethod
    def of(cls, binnings: Sequence[Binning], rows: RawRows) -> "Placed":
        places = {each.name: each.codes(rows.values[each.name]) for each in binnings}
        return cls(places, rows.y.astype(np.int8), rows.w, int(rows.frame.index[0]))

    def __len__(self) -> int:
        return len(self.y)
