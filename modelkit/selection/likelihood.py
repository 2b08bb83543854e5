"""The scorer for any family that is fitted by Newton's method."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from modelkit.core.arrays import Array
from modelkit.data.rows import Rows
from modelkit.models.fit import Fit
from modelkit.models.problem import Encode, Problem
from modelkit.selection.candidates import Candidates, Model
from modelkit.selection.scorer import Moves, Score, Tests, Unfit
from modelkit.selection.spans import Directions, Space, Span
from modelkit.solvers.basis import Basis
from modelkit.solvers.newton import Likelihood, NoConvergence, Point, maximize
from modelkit.solvers.separation import Separation

TOLERANCE = 1e-5
"""On the last step. The deviance is exact to the third power of that."""
REMEMBERED = 20_000
"""How many fits, and how many starts for fits, are held at once."""


class Steps(NamedTuple):
    """Newton's first step from a fit towards each of its neighbours, in the whole space, and its chi-square."""

    start: Array
    dropping: bool
    steps: Array
    statistic: Array
    paths: Directions
    covariance: Array

    def corrections(self, moves: Array, gradients: Array) -> Array:
        """For some of the moves, the Newton step within the neighbour that answers a gradient, one to a column."""
        spread = np.zeros_like(self.steps)
        spread[:, moves] = gradients
        extra = self.paths.combined(np.einsum("ij,ij->j", self.paths.vectors, spread[:, self.paths.owners]))
        return self.covariance @ gradients + (-1 if self.dropping else 1) * extra[:, moves]


class LikelihoodScorer(ABC):
    """A `Scorer` that enters terms on the score test and removes them on Wald's.

    A family supplies `likelihood`, `null` and `fit`; `lift` too, unless it has one parameter for each column.
    With `watch` it names separating terms, and with `least_deviances` it is spared most refits.
    """

    exact = False
    test_name = "Chi-square"

    def __init__(self, candidates: Candidates, y: Array, encode: Encode | None = None) -> None:
        problem = candidates.problem
        self.candidates, self.rows = candidates, problem.rows(y, encode)
        basis, self.projection = problem.basis_for(self.rows)
        self.space = Space(candidates, basis)
        self.n = self.space.basis.total_weight
        self.span = lru_cache(maxsize=64)(self.space.span)
        self.point = lru_cache(maxsize=8)(self._point)
        self.steps = lru_cache(maxsize=8)(self._steps)
        self.per_column = len(self.lift(np.eye(2))) - len(self.lift(np.eye(1)))
        self._fitted: dict[Model, tuple[Score, Array]] = {}
        self._starts: dict[Model, Array] = {}
        self._separating: list[Unfit] = []

    @abstractmethod
    def likelihood(self, rows: Rows, basis: Basis) -> Likelihood:
        """The likelihood of the parameters for the working columns of `basis`."""

    @abstractmethod
    def null(self, basis: Basis) -> Array:
        """The parameters at which no input has an effect."""

    @abstractmethod
    def fit(self, problem: Problem) -> Fit: ...

    def lift(self, mapping: Array) -> Array:
        """A linear map between coefficients of columns, as one between the family's parameters.

        Parameters stand in the order of their columns, and the first column is the intercept.
        """
        return mapping

    def watch(self, rows: Rows, basis: Basis) -> Callable[[Point, Array], None] | None:
        """Something that follows Newton's steps and raises `Separation`."""
        return None

    def least_deviances(self, model: Model, steps: Steps, *, thorough: bool) -> Array:
        """Proven lower bounds on the deviances of a model's neighbours."""
        return np.full(len(steps.statistic), self.score(model).deviance if steps.dropping else 0.0)

    def log_likelihood(self, deviance: Array) -> Array:
        return -deviance / 2

    def score(self, model: Model) -> Score:
        return self._estimate(model)[0]

    def moves(self, model: Model, terms: Sequence[int], *, thorough: bool = False) -> Moves:
        steps = self.steps(model, tuple(terms))
        return Moves(steps.paths.df, self.least_deviances(model, steps, thorough=thorough))

    def tests(self, model: Model, terms: Sequence[int]) -> Tests:
        steps = self.steps(model, tuple(terms))
        return Tests(steps.paths.df, steps.statistic)

    def _estimate(self, model: Model) -> tuple[Score, Array]:
        if (known := self._fitted.get(model)) is None:
            for unfit in self._separating:
                if unfit.terms <= model:
                    raise Unfit(unfit.reason, unfit.terms)
            known = self._maximum(self.span(model), self._starts.pop(model, None))
            _remember(self._fitted, {model: known})
        return known

    def _maximum(self, span: Span, guess: Array | None) -> tuple[Score, Array]:
        """A model's score, and its parameters in the orthonormal coordinates of the whole space."""
        basis = span.basis
        if not basis.rank:
            origin = 0 * self.null(self.space.basis)
            return Score(-2 * self._whole.evaluate(origin).value, 0), origin
        rows = replace(self.rows, columns=self.candidates.matrix_of(span.model), stored=())
        likelihood = self.likelihood(rows, basis)
        start = self.null(basis) if guess is None else self.lift(basis.from_orthonormal @ span.axes.T) @ guess
        try:
            best = maximize(likelihood, likelihood.evaluate(start), tolerance=TOLERANCE, watch=self.watch(rows, basis))
        except Separation as found:
            columns = span.columns[found.columns]
            blamed = frozenset(term for term in span.model if np.isin(self.candidates.columns[term], columns).any())
            self._separating.append(Unfit("separates the outcomes", blamed))
            raise Unfit("separates the outcomes", blamed) from None
        except NoConvergence:
            if guess is not None:
                return self._maximum(span, None)
            raise Unfit("keeps the fit from converging", span.model) from None
        return Score(-2 * best.value, len(best.at)), self.lift(span.axes @ basis.to_orthonormal) @ best.at

    @cached_property
    def _whole(self) -> Likelihood:
        return self.likelihood(self.rows, self.space.basis)

    def _point(self, model: Model) -> Point:
        """The likelihood of all columns at a model's estimate, in orthonormal coordinates."""
        at, to_working = self._estimate(model)[1], self.lift(self.space.basis.from_orthonormal)
        point = self._whole.evaluate(to_working @ at)
        return Point(at, point.value, point.gradient @ to_working, to_working.T @ point.information @ to_working)

    def _steps(self, model: Model, terms: tuple[int, ...]) -> Steps:
        span, (at, _, gradient, information) = self.span(model), self.point(model)
        axes, (vectors, df) = self.lift(span.axes), span.moved(list(terms))
        covariance = axes @ np.linalg.solve(axes.T @ information @ axes, axes.T)
        # `lift` expects the intercept first.
        own = self.lift(np.hstack([np.eye(len(vectors), 1), vectors]))
        own, df = own[:, own.shape[1] - self.per_column * df.sum() :], self.per_column * df
        if dropping := terms[0] in model:
            paths = covariance @ own
            pull, curved = -at @ own, own
        else:
            paths = own - covariance @ (information @ own)
            pull, curved = gradient @ paths, information @ paths
        # Each term's paths are made orthonormal under the information.
        starts, curvature = np.cumsum(df) - df, np.einsum("ij,ij->j", paths, curved)
        for start, count in zip(starts[df > 1], df[df > 1], strict=True):
            run = slice(start, start + count)
            curvature[run], turn = np.linalg.eigh(paths[:, run].T @ curved[:, run])
            paths[:, run], pull[run] = paths[:, run] @ turn, pull[run] @ turn
        scale = 1 / np.sqrt(np.where(curvature > 0, curvature, np.inf))
        unit, amounts = Directions(paths * scale, df), pull * scale
        steps = unit.combined(amounts)
        _remember(self._starts, {model ^ {term}: at + step for term, step in zip(terms, steps.T, strict=True)})
        return Steps(at, dropping, steps, unit.totals(amounts**2), unit, covariance)


def _remember(store: dict[Model, Any], entries: dict[Model, Any]) -> None:
    if len(store) > REMEMBERED:
        store.clear()
    store.update(entries)
