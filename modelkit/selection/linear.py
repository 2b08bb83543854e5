"""The scorer for least squares. After one pass for the cross-products it needs no rows."""

from collections.abc import Sequence
from functools import cached_property, lru_cache, partial

import numpy as np
from scipy.linalg import lapack

from modelkit.core.arrays import Array
from modelkit.models.families.ols import FAMILY
from modelkit.models.fit import Fit, fit_frame
from modelkit.models.frame import ModelFrame
from modelkit.models.normal_theory import normal_log_likelihood
from modelkit.models.responses import constant_response, numeric_response
from modelkit.selection.candidates import Candidates, Model
from modelkit.selection.scorer import Moves, Score, Tests
from modelkit.selection.spans import Space, orthonormal
from modelkit.selection.sweep import Sweep
from modelkit.solvers.least_squares import least_squares

EXACT = 1e-22
"""Below this share of the total, an RSS is rounding error, and all such fits are equally good."""


class LinearScorer:
    """A `Scorer` whose tests are partial F tests."""

    exact = True
    per_column = 1
    test_name = "F"

    def __init__(self, candidates: Candidates) -> None:
        problem = candidates.problem
        response = problem.design.formula.response.name
        y = numeric_response(response, problem.response)
        rows = problem.rows(y, partial(numeric_response, response))
        basis, projection = problem.basis_for(rows)
        if projection.squares <= (1e-15 * projection.origin) ** 2 * basis.total_weight:
            raise constant_response(response, projection.origin)
        self._log_weights = problem.log_weights
        self.candidates, self.n, self.space = candidates, float(len(rows)), Space(candidates, basis)
        self.effects = projection.effects
        rss = projection.squares - float(self.effects @ self.effects)
        if basis.rank >= self.n:
            rss = 0.0
        elif rss < 1e-4 * basis.inflation * projection.squares:
            rss = least_squares(rows, basis, projection).rss
        self.full = Score(rss, basis.rank)
        explained = self.effects[basis.intercept :]
        self.total = self.full.deviance + float(explained @ explained)
        """The RSS of the model without terms."""
        self.floor = EXACT * self.total
        self.span = lru_cache(maxsize=4)(self.space.span)
        self._moves = lru_cache(maxsize=2)(self._neighbours)

    def score(self, model: Model) -> Score:
        basis, columns = self.space.basis, self.candidates.columns_of(model)
        if len(basis.aliased):
            left, rank = self.span(model).beyond(self.effects), self.span(model).basis.rank
        elif self.candidates.giant in model and basis.well_conditioned:
            # The few duals of the absent columns span all that the model leaves.
            duals = np.delete(basis.inverse, columns, axis=0).T
            left, rank = self.effects @ orthonormal(duals, np.zeros(duals.shape[1]))[0], len(columns)
        else:
            upper, rank = lapack.dgeqrf(np.column_stack([basis.root[:, columns], self.effects]))[0], len(columns)
            left = upper[rank : rank + 1, rank]
        return Score(max(self.full.deviance + float(left @ left), self.floor), rank)

    def moves(self, model: Model, terms: Sequence[int], *, thorough: bool = False) -> Moves:
        return self._moves(model, tuple(terms))

    @cached_property
    def _sweep(self) -> Sweep:
        return Sweep(self.space, self.effects, self.full.deviance)

    def _neighbours(self, model: Model, terms: tuple[int, ...]) -> Moves:
        self._sweep.go_to(model)
        own, df, after = np.array(terms), np.empty(len(terms), np.intp), np.empty(len(terms))
        if not (usual := own != self.candidates.giant).all():
            after[~usual], parameters = self.score(model ^ set(own[~usual].tolist()))
            df[~usual] = abs(parameters - self._sweep.rank)
        if usual.any():
            df[usual], unexplained = self._sweep.unexplained_after(own[usual])
            after[usual] = np.maximum(self.full.deviance + unexplained, self.floor)
        return Moves(df, after)

    def tests(self, model: Model, terms: Sequence[int]) -> Tests:
        df, after = self.moves(model, terms)
        self._sweep.go_to(model)
        rss, rank = max(self.full.deviance + self._sweep.rest, self.floor), self._sweep.rank
        spare = self.n - rank - df * (terms[0] not in model)
        with np.errstate(divide="ignore", invalid="ignore"):
            f = np.abs(rss - after) / df / (np.minimum(rss, after) / spare)
        return Tests(df, f, spare)

    def log_likelihood(self, deviance: Array) -> Array:
        return normal_log_likelihood(deviance, self.n, self._log_weights)

    def fit(self, problem: ModelFrame) -> Fit:
        return fit_frame(FAMILY, problem, FAMILY.read_response(problem))
