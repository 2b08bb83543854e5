"""A logit on columns that are functions of each variable's bin, under a ridge penalty and bounds on the signs.

The bounds are on the coefficients of these very columns, so the fit cannot move to a `Basis` as others do.
"""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from modelkit.core.arrays import Array
from modelkit.core.errors import FitError
from modelkit.data.rows import Rows
from modelkit.scorecards.coded import CodedRows
from modelkit.solvers.kernel import THINNING, Ridge
from modelkit.solvers.logistic import LOGISTIC
from modelkit.solvers.newton import Likelihood, NewtonState, NoConvergence, maximize

WARM_START_ROWS = 100_000
"""With more rows, a fit to a few of them comes first."""


class BinCoding(NamedTuple):
    """A variable's effect in each bin is `parameters @ columns`. A `bounded` parameter may not be negative."""

    columns: Array
    penalty: Array
    bounded: Array


class PenalizedLogit:
    """The penalized likelihood of some variables. Its parameters are the intercept, and then each variable's."""

    def __init__(self, rows: CodedRows, codings: Mapping[str, BinCoding]) -> None:
        self.codings, in_order = codings, codings.values()
        self.rows = rows.with_columns({name: coding.columns for name, coding in codings.items()}).for_many_passes()
        self.penalty = np.concatenate([[0], *(coding.penalty for coding in in_order)])
        self.bounded = np.concatenate([[False], *(coding.bounded for coding in in_order)])
        self.metric = np.diag(np.concatenate([[1], *(np.linalg.norm(coding.columns, axis=1) for coding in in_order)]))
        self.starts = np.cumsum([0, 1, *(len(coding.columns) for coding in in_order)])[:-1]
        self.null = np.append(LOGISTIC.null_predictors(rows.counts), np.zeros(len(self.penalty) - 1))

    def by_variable(self, parameters: Array) -> dict[str, Array]:
        return dict(zip(self.codings, np.split(parameters, self.starts[1:])[1:], strict=True))

    def maximum(self, start: Array | None = None, *, bounded: bool, tolerance: float = 1e-4) -> NewtonState:
        """If `bounded`, no effect runs against the WOE."""
        if start is None:
            start, rows = self.null, self.rows
            few = rows.thinned(len(rows) // THINNING) if len(rows) > WARM_START_ROWS else None
            if few is not None and 0 < few.sum(lambda block: block.y.sum()) < len(few):
                start = self._maximize(few.for_many_passes(), start, bounded, 0.01).at
        return self._maximize(self.rows, start, bounded, tolerance)

    def _maximize(self, rows: Rows, start: Array, bounded: bool, tolerance: float) -> NewtonState:
        evaluate = partial(LOGISTIC.evaluate, rows, Ridge(np.diag(self.penalty)))
        first = evaluate(np.where(self.bounded & bounded, start.clip(0), start))
        nonnegative = self.bounded if bounded else None
        try:
            return maximize(Likelihood(evaluate, self.metric), first, nonnegative=nonnegative, tolerance=tolerance)
        except NoConvergence:
            raise FitError("The fit of the card did not converge. Use fewer variables.") from None
