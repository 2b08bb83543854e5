"""Fitting the Chebyshev coefficients of a form, on arrays."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from modelkit.core.arrays import Array
from modelkit.curves.equations import Window
from modelkit.curves.forms import IDENTITY, ResponseTransform
from modelkit.data.matrix import Matrix
from modelkit.data.rows import Index, Rows
from modelkit.solvers.basis import find_basis
from modelkit.solvers.least_squares import least_squares
from modelkit.solvers.nonlinear import Iterate, SumOfSquares

MOST_REFITS = 200
MOST_EVALUATIONS = 200


class RankDeficient(ArithmeticError):
    """There are too few distinct x values, or they are too unevenly spread, for so many coefficients."""


class NoMinimum(ArithmeticError):
    """The search did not converge."""


class Solution(NamedTuple):
    """`root` and `rss` are on the scale on which squares were minimised; root @ root.T is the inverse of J'WJ."""

    series: Array
    root: Array
    rss: float


@dataclass(frozen=True, eq=False)
class Chebyshev:
    """The design columns of a polynomial, a block at a time."""

    x: Array
    window: Window
    width: int

    @property
    def length(self) -> int:
        return len(self.x)

    @property
    def dense_width(self) -> int:
        return self.width

    def take(self, index: Index, shift: Array | None = None) -> Matrix:
        return Matrix(self.window.columns(self.x[index], self.width - 1))

    def typical(self) -> Array:
        return np.zeros(self.width)  # The window has centred the columns, so `take` is never given a real shift.


@dataclass(frozen=True, eq=False)
class SeriesProblem:
    """Least squares for y = link.restore(polynomial). With `linearize`, the errors are those of transformed y."""

    columns: Chebyshev
    y: Array
    weights: Array | None
    link: ResponseTransform
    linearize: bool

    @property
    def linear(self) -> bool:
        return self.linearize or self.link is IDENTITY

    def solve(self) -> Solution:
        straight = self._solve_transformed(self.weights)
        if self.linear:
            return straight
        # The fit to transformed y can lie across a pole, or be dominated by the smallest y, so try two more starts.
        starts, size = [straight.series], np.abs(self.link.slope(self.y))
        with suppress(RankDeficient):
            starts.append(self._solve_transformed((size / size.max()) ** 2 * self._weights()).series)
        if self.y.min() > 0 or self.y.max() < 0:
            starts.append(np.array([self.link.straighten(self.y.mean()), 0]))
        return _solution(self._squares().lowest_minimum(starts, MOST_EVALUATIONS))

    def _weights(self) -> Array:
        return np.ones(len(self.y)) if self.weights is None else self.weights

    def _solve_transformed(self, weights: Array | None) -> Solution:
        rows = Rows(self.columns, self.link.straighten(self.y), weights)
        basis, projection = find_basis(rows, intercept=True)
        if len(basis.aliased):
            raise RankDeficient
        solved = least_squares(rows, basis, projection)
        return Solution(solved.raw, basis.inverse, solved.rss)

    def _refit_from(self, series: Array) -> Solution:
        if not len(self.y):
            raise RankDeficient
        return self.solve() if self.linear else _solution(self._squares().minimum(series, MOST_EVALUATIONS, near=True))

    def _squares(self) -> SumOfSquares:
        """Only straight lines are ever transformed."""

        def mean(x: Mapping[str, Array], series: Array) -> Array:
            return self.link.restore(series[0] + series[1] * x["scaled"])

        def slopes(x: Mapping[str, Array], series: Array) -> Array:
            slope = self.link.slope(mean(x, series))
            return np.array([slope, slope * x["scaled"]])

        return SumOfSquares(mean, slopes, {"scaled": self.columns.window.scaled(self.columns.x)}, self.y, self.weights)

    def left_out_errors(self, solution: Solution, groups: Array) -> Array:
        """Each row's error when the curve is fitted without the rows at its x; infinite if it then cannot be.

        `groups` numbers the distinct x. Replicates are left out together, or one that stayed would hide overfitting.
        The leverages give the errors of a linear problem exactly. For a nonlinear one they give one Gauss–Newton step,
        which is close enough for groups of low leverage in a long table; the other groups are refitted.
        """
        columns, link, weights = self.columns.take(slice(None)).dense, self.link, self._weights()
        straight = solution.series @ columns
        fitted = link.restore(straight)
        slopes = columns if self.linear else columns * link.slope(fitted)
        residuals = link.straighten(self.y) - straight if self.linear else self.y - fitted
        shares = weights * ((solution.root.T @ slopes) ** 2).sum(axis=0)
        leverage = np.bincount(groups, shares)
        moves = (np.bincount(groups, shares * residuals) / (1 - leverage))[groups]
        if self.linear:
            errors, refitted = self.y - link.restore(straight - moves), leverage > 0.999
        else:
            errors, refitted = residuals + moves, (leverage > 1 / MOST_REFITS) | (len(leverage) <= MOST_REFITS)
        for group in np.flatnonzero(refitted):
            kept = groups != group
            rest = replace(self.columns, x=self.columns.x[kept])
            without = replace(self, columns=rest, y=self.y[kept], weights=weights[kept])
            try:
                series = without._refit_from(solution.series).series
                errors[~kept] = self.y[~kept] - link.restore(series @ columns[:, ~kept])
            except (RankDeficient, NoMinimum):
                errors[~kept | np.isnan(errors)] = np.inf
                break  # Their mean is now infinite, and failed searches are the slow ones.
        return errors


def _solution(point: Iterate) -> Solution:
    if not point.converged:
        raise NoMinimum
    return Solution(point.estimates, point.root, point.rss)
