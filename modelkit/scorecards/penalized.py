"""A logit on columns that are functions of each variable's bin, under a ridge penalty and bounds on the signs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import logit

from modelkit.binning.bins import Bins
from modelkit.binning.rows import BinningRows
from modelkit.binning.table import Binning
from modelkit.core.arrays import Array
from modelkit.core.errors import FitError
from modelkit.data.matrix import Matrix
from modelkit.data.rows import Index, Rows
from modelkit.solvers.kernel import THINNING
from modelkit.solvers.logistic import LOGISTIC
from modelkit.solvers.newton import Likelihood, NewtonState, NoConvergence, maximize


class Coding(NamedTuple):
    """A variable's effect in each bin is `parameters @ columns`. A `bounded` parameter may not be negative."""

    columns: Array
    penalty: Array
    bounded: Array


@dataclass(frozen=True, eq=False)
class CodedBins:
    """The design columns, an intercept first, built a block at a time from each row's bins."""

    codings: Sequence[Coding]
    values: Sequence[Array]
    """The bin of each row, for each variable."""

    @property
    def length(self) -> int:
        return len(self.values[0])

    @property
    def width(self) -> int:
        return 1 + sum(len(coding.columns) for coding in self.codings)

    dense_width = width

    def on(self, values: Sequence[Array], length: int) -> "CodedBins":
        return CodedBins(self.codings, values)

    def typical(self) -> Array:
        return np.zeros(self.width)

    def take(self, index: Index, shift: Array | None = None) -> Matrix:
        block, start = np.ones((self.width, len(self.values[0][index]))), 1
        for coding, places in zip(self.codings, self.values, strict=True):
            coding.columns.take(places[index], axis=1, out=block[start : start + len(coding.columns)], mode="clip")
            start += len(coding.columns)
        return Matrix(block)


def _coded_rows(training: BinningRows, binnings: Sequence[Binning], codings: Sequence[Coding]) -> Rows:
    batches = training.coded(binnings).map(
        lambda batch: Rows(CodedBins(codings, list(batch.codes)), batch.y.astype(float), batch.w)
    )
    none = CodedBins(codings, [np.zeros(0, dtype=np.uint8)] * len(codings))
    return Rows(none, np.zeros(0)).over(batches, n_rows=len(training))


class PenalizedLogit:
    """The penalized likelihood of some variables. Its parameters are the intercept, and then each variable's."""

    def __init__(self, bins: Bins, binnings: Sequence[Binning], codings: Mapping[str, Coding]) -> None:
        self.codings = {each.name: codings[each.name] for each in binnings}
        own = list(self.codings.values())
        self.rows = _coded_rows(bins._training_rows(), binnings, own).for_many_passes()
        self.penalty = np.concatenate([[0], *(coding.penalty for coding in own)])
        self.bounded = np.concatenate([[False], *(coding.bounded for coding in own)])
        self.metric = np.diag(np.concatenate([[1], *(np.linalg.norm(coding.columns, axis=1) for coding in own)]))
        self.starts = np.cumsum([0, 1, *(len(coding.columns) for coding in own)])[:-1]
        self.log_odds = logit(bins._totals.events / bins._totals.n)

    def parted(self, at: Array) -> dict[str, Array]:
        return dict(zip(self.codings, np.split(at, self.starts[1:])[1:], strict=True))

    def climb(self, start: Array | None = None, *, bounded: bool, tolerance: float = 1e-4) -> NewtonState:
        """The maximum. If `bounded`, no effect runs against the WOE."""
        if start is None:
            start, rows = np.append(self.log_odds, 0 * self.penalty[1:]), self.rows
            few = rows.thinned(len(rows) // THINNING) if len(rows) > 100_000 else None
            if few is not None and 0 < few.sum(lambda block: block.y.sum()) < len(few):
                start = self._maximum(few.for_many_passes(), start, bounded, 0.01).at
        return self._maximum(self.rows, start, bounded, tolerance)

    def _maximum(self, rows: Rows, start: Array, bounded: bool, tolerance: float) -> NewtonState:
        penalty, nonnegative = self.penalty, self.bounded if bounded else None

        def evaluate(at: Array) -> NewtonState:
            _, value, gradient, information = LOGISTIC.state(rows, at)
            return NewtonState(at, value - penalty @ at**2 / 2, gradient - penalty * at, information + np.diag(penalty))

        first = evaluate(np.where(self.bounded & bounded, start.clip(0), start))
        try:
            return maximize(Likelihood(evaluate, self.metric), first, nonnegative=nonnegative, tolerance=tolerance)
        except NoConvergence:
            raise FitError("The fit of the card did not converge. Use fewer variables.") from None
