"""Score tests of columns that a fit lacks, for many candidates in one pass and with no refit."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from modelkit.core.arrays import Array
from modelkit.data.columns import as_coded
from modelkit.data.rows import Block, Index
from modelkit.models.families.ols import LinearFit
from modelkit.models.fit import Fit

Extra = Callable[[Index], Array]
"""The candidates' columns at some of the fitted rows, shaped (candidates, columns of each, rows)."""

NEW = 1e-9
"""A direction is new if the model leaves more than this share of its sum of squares."""
OWN_FIT = 0.3
"""A candidate fits a row nearly by itself if it takes its leverage this far towards 1, as in a cell of three."""


class Tested(NamedTuple):
    """One entry per candidate. For OLS, `statistic` is the fall in the residual sum of squares."""

    statistic: Array
    df: Array
    robust: Array
    """The chi-square statistic under the fit's robust or clustered errors, where that was asked for."""


class ScoreTests:
    """What the tests of one fit share."""

    def __init__(self, fit: Fit) -> None:
        residuals, variances = fit.residual_parts(fit.linear_predictor, fit.y)
        weights = fit.problem.sample.weights
        self.fit, self.rows = fit, fit.rows.for_many_passes()
        self.weights = np.ones(len(residuals)) if weights is None else weights
        self.residuals, self.information = residuals * self.weights, variances * self.weights
        # Zero at a maximum of the likelihood, but not at Firth's estimate.
        self.gradient = self.rows.sum(lambda block: block.x.summed_with(self.residuals[block.at]))
        self.inverse = fit.covariance.unscaled
        if not isinstance(fit, LinearFit):
            # The fit's own is from before its last step, by which an aliased column would seem to add something.
            self.inverse = np.linalg.inv(self.rows.sum(lambda block: block.x.gram(self.information[block.at])))

    def _directions(self, extra: Extra) -> tuple[Array, Array, Array, Array]:
        """The candidates' slopes on the model's columns; what makes the rest orthonormal; its scores; which are new."""

        def sums(block: Block) -> tuple[Array, ...]:
            own = extra(block.at)
            flat, weighted = own.reshape(-1, own.shape[2]), own * self.information[block.at]
            cross = block.x.summed_with(weighted.reshape(flat.shape).T)
            return cross.T, _squares(weighted, own), flat @ self.residuals[block.at]

        cross, squares, score = self.rows.sum(sums)
        slopes, shape = cross @ self.inverse, (*squares.shape[:2], -1)
        left = squares - _squares(slopes.reshape(shape), cross.reshape(shape))
        score = (score - slopes @ self.gradient).reshape(shape)

        lengths = np.sqrt(squares.diagonal(axis1=1, axis2=2))[:, :, None]
        lengths = np.where(lengths > 0, lengths, 1)
        sizes, directions = np.linalg.eigh(left / lengths / lengths.mT)
        new = sizes > NEW
        whiten = (directions / lengths / np.sqrt(np.where(new, sizes, np.inf))[:, None]).mT
        return slopes, whiten, whiten @ score, new

    @cached_property
    def _spare(self) -> Array:
        """One minus each row's leverage."""
        return 1 - self.rows.collect(lambda block: block.x.quadratic(self.inverse)) * self.information

    def share_left(self, extra: Extra) -> float:
        """The share of one candidate's gain in OLS that is left without the rows that it fits nearly one by one."""
        slopes, (whiten,), (score,), new = self._directions(extra)

        def added(block: Block) -> Array:
            return whiten @ (extra(block.at)[0] - block.x.mapped(slopes.T)) * np.sqrt(self.weights[block.at])

        rise = self.rows.collect(lambda block: np.square(added(block)).sum(axis=0))
        # On few rows every leverage is high.
        least = max(OWN_FIT, 5 * new.sum() / self.fit.df_resid)
        if not len(at := np.flatnonzero(rise > least * np.maximum(self._spare, 1e-6))) or not score.any():
            return 1.0
        # Leaving rows out is the same as giving each an indicator.
        rows, roots = self.fit.rows.at(at), np.sqrt(self.weights[at])
        own, x = rows.collect(added), rows.collect(lambda block: block.x.columns(), dense=True) * roots
        slopes = own @ _inverse(np.eye(len(at)) - x.T @ self.inverse @ x)
        left = score.ravel() - slopes @ (self.residuals[at] / roots)
        return float(left @ _inverse(np.eye(len(left)) - slopes @ own.T) @ left / np.sum(score**2))

    def of(self, extra: Extra, *, robust: bool = False) -> Tested:
        slopes, whiten, score, new = self._directions(extra)
        statistic = np.sum(score**2, axis=(1, 2))
        if not robust:
            return Tested(statistic, new.sum(axis=1), np.full(len(score), np.nan))

        def unexplained(block: Block) -> Array:
            own = extra(block.at)
            return own - block.x.mapped(slopes.T).reshape(own.shape)

        statistics = [
            (score.mT @ np.linalg.pinv(whiten @ spread @ whiten.mT, 1e-10, hermitian=True) @ score).ravel()
            for spread in self._spreads(unexplained)
        ]
        return Tested(statistic, new.sum(axis=1), np.min(statistics, axis=0))

    def _spreads(self, unexplained: Callable[[Block], Array]) -> list[Array]:
        """Estimates of the scores' covariance, of which the most cautious is to be used."""
        problem, linear, spreads = self.fit.problem, isinstance(self.fit, LinearFit), []
        if problem.cluster is not None:
            clusters = as_coded(problem.sample.values[problem.cluster]).codes
            order = np.argsort(clusters, kind="stable")
            scores = self.fit.rows.at(order).collect(lambda block: unexplained(block) * self.residuals[block.at])
            totals = np.add.reduceat(scores, np.unique(clusters[order], return_index=True)[1], axis=2)
            spreads.append(_squares(totals, totals))
        if problem.cluster is None or not linear:
            # A probability fixes its own variance. Squared residuals would put that of a group with no event near 0.
            variances = self.residuals**2 if linear else self.information * (1 if problem.frequencies else self.weights)

            def squares(block: Block) -> Array:
                own = unexplained(block)
                return _squares(own * variances[block.at], own)

            spreads.append(self.rows.sum(squares))
        return spreads


def _inverse(matrix: Array) -> Array:
    """Of a symmetric matrix whose eigenvalues run from 0 to 1, in the directions where they are not 0."""
    sizes, directions = np.linalg.eigh(matrix)
    return directions / np.where(sizes > 1e-7, sizes, np.inf) @ directions.T


def _squares(left: Array, right: Array) -> Array:
    return left @ right.mT
