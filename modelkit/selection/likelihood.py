"""The scorer for any family that is fitted by Newton's method."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from modelkit.core.arrays import Array
from modelkit.core.distributions import log_chi_square_p
from modelkit.data.rows import Rows
from modelkit.models.fit import Fit
from modelkit.models.problem import Problem
from modelkit.selection.candidates import Candidates, Model
from modelkit.selection.scorer import Moves, Score, Tests, Unfit
from modelkit.selection.spans import Space, Span
from modelkit.solvers.basis import Basis
from modelkit.solvers.newton import Likelihood, NoConvergence, Point, maximize
from modelkit.solvers.separation import Separation

TOLERANCE = 1e-5
"""On the last step. The deviance is exact to the third power of that."""


class Steps(NamedTuple):
    """Newton's first step from a fit towards each of its neighbours, in the whole space, and its chi-square."""

    df: Array
    statistic: Array
    steps: Array


class LikelihoodScorer(ABC):
    """A `Scorer` that enters terms on the score test and removes them on Wald's.

    A family supplies `likelihood`, `null` and `fit`; `lift` too, unless it has one parameter for each column.
    With `watch` it names separating terms, and with `least_deviances` it is spared most refits.
    """

    exact = False
    test_name = "Chi-square"

    def __init__(self, candidates: Candidates, y: Array) -> None:
        problem = candidates.problem
        self.candidates, self.rows = candidates, Rows(problem.matrix, y, problem.sample.weights)
        self.space = Space(candidates, problem.basis_for(self.rows)[0])
        self.n = self.space.basis.total_weight
        self.span = lru_cache(maxsize=64)(self.space.span)
        self.point = lru_cache(maxsize=2)(self._point)
        self._fitted: dict[Model, tuple[Score, Array]] = {}

    @abstractmethod
    def likelihood(self, rows: Rows, basis: Basis) -> Likelihood:
        """The likelihood of the parameters for the working columns of `basis`."""

    @abstractmethod
    def null(self, basis: Basis) -> Array:
        """The parameters at which no input has an effect."""

    @abstractmethod
    def fit(self, problem: Problem) -> Fit: ...

    def lift(self, mapping: Array) -> Array:
        """A linear map between coefficients of columns, as one between the family's parameters."""
        return mapping

    def watch(self, rows: Rows, basis: Basis) -> Callable[[Point, Array], None] | None:
        """Something that follows Newton's steps and raises `Separation`."""
        return None

    def least_deviances(self, model: Model, steps: Steps, *, dropping: bool) -> Array:
        """Proven lower bounds on the deviances of a model's neighbours."""
        return np.full(len(steps.df), self.score(model).deviance if dropping else 0.0)

    def log_likelihood(self, deviance: Array) -> Array:
        return -deviance / 2

    def score(self, model: Model, near: Model | None = None) -> Score:
        if model not in self._fitted:
            self._fitted[model] = self._maximum(self.span(model), near)
        return self._fitted[model][0]

    def moves(self, model: Model, terms: Sequence[int]) -> Moves:
        steps = self._steps(model, terms)
        return Moves(steps.df, self.least_deviances(model, steps, dropping=terms[0] in model))

    def tests(self, model: Model, terms: Sequence[int]) -> Tests:
        df, statistic, _ = self._steps(model, terms)
        return Tests(df, statistic, log_chi_square_p(statistic, df))

    def _maximum(self, span: Span, near: Model | None) -> tuple[Score, Array]:
        """A model's score, and its parameters in the orthonormal coordinates of the whole space."""
        basis = span.basis
        if not basis.rank:
            origin = 0 * self.null(self.space.basis)
            return Score(-2 * self._whole.evaluate(origin).value, 0), origin
        rows = replace(self.rows, columns=self.candidates.matrix_of(span.model), stored=())
        likelihood = self.likelihood(rows, basis)
        start = self.null(basis)
        if near in self._fitted:
            start = self.lift(basis.from_orthonormal @ span.axes.T) @ self._fitted[near][1]
        try:
            best = maximize(likelihood, likelihood.evaluate(start), tolerance=TOLERANCE, watch=self.watch(rows, basis))
        except Separation as found:
            columns = span.columns[found.columns]
            blamed = frozenset(term for term in span.model if np.isin(self.candidates.columns[term], columns).any())
            raise Unfit("separates the outcomes", blamed) from None
        except NoConvergence:
            raise Unfit("keeps the fit from converging", span.model) from None
        return Score(-2 * best.value, len(best.at)), self.lift(span.axes @ basis.to_orthonormal) @ best.at

    @cached_property
    def _whole(self) -> Likelihood:
        return self.likelihood(self.rows, self.space.basis)

    def _point(self, model: Model) -> Point:
        """The likelihood of all columns at a model's estimate, in orthonormal coordinates."""
        self.score(model)
        at, to_working = self._fitted[model][1], self.lift(self.space.basis.from_orthonormal)
        point = self._whole.evaluate(to_working @ at)
        return Point(at, point.value, point.gradient @ to_working, to_working.T @ point.information @ to_working)

    def _steps(self, model: Model, terms: Sequence[int]) -> Steps:
        span, point = self.span(model), self.point(model)
        directions, axes = span.moved(terms), self.lift(span.axes)
        covariance = axes @ np.linalg.solve(axes.T @ point.information @ axes, axes.T)
        runs = np.split(directions.vectors, np.cumsum(directions.df)[:-1], axis=1)
        df, statistics, steps = [], [], []
        for run in runs:
            own = self.lift(np.hstack([span.axes, run]))[:, axes.shape[1] :] if terms[0] not in model else None
            own = self.lift(run) if own is None else own
            if terms[0] in model:
                paths, pull = covariance @ own, -own.T @ point.at
                curvature = own.T @ paths
            else:
                paths = own - covariance @ (point.information @ own)
                pull, curvature = paths.T @ point.gradient, paths.T @ point.information @ paths
            amounts = np.linalg.lstsq(curvature, pull)[0] if len(pull) else pull
            df.append(len(pull))
            statistics.append(pull @ amounts)
            steps.append(paths @ amounts)
        return Steps(np.array(df), np.array(statistics), np.array(steps).T)
