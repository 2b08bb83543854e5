"""A fit's estimates on a draw, by Newton steps from those on all the rows. A draw only changes the rows' weights."""

from functools import partial

import numpy as np

from modelkit.core.arrays import Array
from modelkit.data.rows import Block
from modelkit.evaluation.resampling.observations import Draw
from modelkit.models.class_fit import ClassFit
from modelkit.models.fit import Fit
from modelkit.models.logistic import LogisticFit
from modelkit.solvers.triangular import invert_definite

MOST_STEPS = 10
MOST_INFLATION = 1e4
"""A draw that inflates the variances more than this may alias a column or separate the outcomes."""
TOLERANCE = 1e-4
"""The last step, in standard errors of a logit. What remains after it is of the order of its square."""


class Reweighting:
    """The short way to refit a design that does not change."""

    def __init__(self, fit: Fit) -> None:
        self.fit, self.rows = fit, fit.rows.for_many_passes()
        self.information = invert_definite(fit.covariance.unscaled)

    def solve(self, draw: Draw) -> Array | None:
        """The working coefficients, or None if the draw needs the full care of a new fit."""
        fit, at = self.fit, self.fit.working
        binary, weights = isinstance(fit, LogisticFit), np.bincount(draw.at, draw.weights, len(fit.y))
        if getattr(fit, "firth", False) or isinstance(fit, ClassFit) or len(draw.at) <= len(at):
            return None
        for _ in range(MOST_STEPS):
            gradient, information = self.rows.sum(partial(self._sums, at, weights))
            try:
                inverse = invert_definite(information)
            except np.linalg.LinAlgError:
                return None
            if not np.vdot(inverse, self.information) < MOST_INFLATION + 10 * len(at):
                return None
            step = inverse @ gradient
            at = at + step
            if not binary or step @ self.information @ step < TOLERANCE**2 * min(fit.n / len(fit.y), 1):
                return at
        return None

    def _sums(self, at: Array, weights: Array, block: Block) -> tuple[Array, Array]:
        residuals, variances = self.fit.residual_parts(block.x.times(at), block.y)
        own = weights[block.at]
        return block.x.summed_with(residuals * own), block.x.gram(variances * own)

    def linear_predictor(self, working: Array, at: Array) -> Array:
        rows = self.rows if self.rows.stored else self.rows.at(at)
        values = rows.collect(lambda block: block.x.times(working))
        return values[at] if self.rows.stored else values
