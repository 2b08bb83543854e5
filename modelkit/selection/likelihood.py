"""The scorer for any family that is fitted by Newton's method.

Newton's first step towards a neighbour gives its test, and by duality a bound on its deviance. Let the step change no
row's curvature by more than a factor exp(`reach`). With a reach of up to 1, an entry gains at most 1 + reach times
its statistic; and a removal, of whose step any part may be taken, costs at least 1 - reach times its own.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from modelkit.core.arrays import Array
from modelkit.data.rows import Rows
from modelkit.models.fit import Fit
from modelkit.models.frame import Encode, ModelFrame
from modelkit.selection.candidates import Candidates, Model
from modelkit.selection.scorer import Moves, Score, Tests, Unfit
from modelkit.selection.spans import Directions, Space, Span
from modelkit.solvers.basis import Basis
from modelkit.solvers.newton import Likelihood, NewtonState, NoConvergence, Watch, maximize
from modelkit.solvers.separation import Separation

TOLERANCE = 1e-5
"""On the last step. The deviance is exact to the third power of that."""
SLACK = 1e-9
"""The share by which a bound is lowered, for rounding error."""
REMEMBERED = 4_000_000
"""How many numbers are held at once for fits, and as many for the starts of fits."""
WHOLE_COLUMNS, GROUP_COLUMNS = 100, 32
"""With more columns than the first, candidates are taken in groups, so that a step does not cost their square."""


@dataclass(frozen=True, eq=False)
class Region:
    """The columns of a model and of some of its neighbours, on the rows."""

    span: Span
    rows: Rows
    likelihood: Likelihood

    @cached_property
    def working(self) -> Rows:
        return self.span.basis.working_rows(self.rows).for_many_passes()

    def farthest(self, coefficients: Array) -> Array:
        """For each column of orthonormal coefficients, the largest absolute value that it gives any row."""
        mapping = self.span.basis.from_orthonormal @ coefficients
        return self.working.sum(lambda block: np.abs(block.x.mapped(mapping)).max(axis=1), combine=np.maximum)


class Steps(NamedTuple):
    """Newton's first step from a fit towards each neighbour, in a region's coordinates, and its chi-square."""

    region: Region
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
    With `watch` it names separating terms, and with `reaches` it is spared most refits.
    """

    exact = False
    test_name = "Chi-square"

    def __init__(self, candidates: Candidates, y: Array, encode: Encode | None = None) -> None:
        problem = candidates.problem
        self.candidates, self.rows = candidates, problem.rows(y, encode)
        basis, self.projection = problem.basis_for(self.rows)
        self.space = Space(candidates, basis)
        self.n = self.space.basis.total_weight
        self.span = lru_cache(maxsize=4 if problem.matrix.width > WHOLE_COLUMNS else 64)(self.space.span)
        self.region = lru_cache(maxsize=2)(self._region)
        self.point = lru_cache(maxsize=4)(self._point)
        self.steps = lru_cache(maxsize=2)(self._steps)
        # A source is read once for all groups, since a pass costs it more than the arithmetic.
        self.grouped = problem.matrix.width > WHOLE_COLUMNS and problem.in_memory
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
    def fit(self, problem: ModelFrame) -> Fit: ...

    def lift(self, mapping: Array) -> Array:
        """A linear map between coefficients of columns, as one between the family's parameters.

        Parameters stand in the order of their columns, and the first column is the intercept.
        """
        return mapping

    def start(self, rows: Rows, basis: Basis, likelihood: Likelihood) -> Array:
        """Where a fit begins if no neighbour has been fitted."""
        return self.null(basis)

    def watch(self, rows: Rows, basis: Basis, likelihood: Likelihood, *, hasty: bool) -> Watch | None:
        """Something that follows Newton's steps and raises `Separation`."""
        return None

    def reaches(self, steps: Steps) -> Array:
        """For each step, a bound on how much it changes the logarithm of any row's curvature."""
        return np.full(len(steps.statistic), 1e100)

    def least_deviances(self, model: Model, steps: Steps, *, thorough: bool) -> Array:
        """Proven lower bounds on the deviances of a model's neighbours."""
        return self._within_reach(self.score(model).deviance, steps, self.reaches(steps))

    @staticmethod
    def _within_reach(deviance: float, steps: Steps, reach: Array) -> Array:
        if not steps.dropping:
            return np.where(reach <= 1, deviance - steps.statistic * (1 + reach), 0)
        part = 1 / (1 + 1.5 * reach)
        return deviance + steps.statistic * part * (2 - part * (1 + part * reach))

    def log_likelihood(self, deviance: Array) -> Array:
        return -deviance / 2

    def score(self, model: Model) -> Score:
        return self._estimate(model)[0]

    def moves(self, model: Model, terms: Sequence[int], *, thorough: bool = False) -> Moves:
        parts = []
        for group in self._groups(model, terms):
            if self.grouped and group == (self.candidates.giant,) and not len(self.space.basis.aliased):
                parts.append(self._giant_move(model))
            else:
                steps = self.steps(model, group)
                parts.append((steps.paths.df, self.least_deviances(model, steps, thorough=thorough) * (1 - SLACK)))
        return Moves(*map(np.concatenate, zip(*parts, strict=True)))

    def tests(self, model: Model, terms: Sequence[int]) -> Tests:
        each = (self.steps(model, group) for group in self._groups(model, terms))
        return Tests(*map(np.concatenate, zip(*((steps.paths.df, steps.statistic) for steps in each), strict=True)))

    def _groups(self, model: Model, terms: Sequence[int]) -> Iterator[tuple[int, ...]]:
        """The terms in order, in runs about as wide as the model. A giant term is a run of its own."""
        if not self.grouped:
            yield tuple(terms)
            return
        widths, giant = self.candidates.widths, self.candidates.giant
        room = np.inf if terms[0] in model else max(GROUP_COLUMNS, widths[list(model)].sum())
        runs = np.cumsum(widths[list(terms)]) // room
        for _, run in groupby(zip(terms, runs, strict=True), lambda pair: (pair[1], pair[0] == giant)):
            yield tuple(term for term, _ in run)

    def _giant_move(self, model: Model) -> tuple[Array, Array]:
        """A loose bound, since a close one would cost more than a fit: no model beats one that contains it."""
        giant = self.candidates.giant
        if giant in model:
            least = self.score(model).deviance
        else:
            least = self._full_deviance
            self._remember(self._starts, {model | {giant}: self._estimate(model)[1]})
        return self.per_column * self.candidates.widths[[giant]], np.array([least * (1 - SLACK)])

    @cached_property
    def _full_deviance(self) -> float:
        try:
            return self.score(self.candidates.everything).deviance
        except Unfit:
            return 0.0

    def _estimate(self, model: Model) -> tuple[Score, Array]:
        if (known := self._fitted.get(model)) is None:
            for unfit in self._separating:
                if unfit.terms <= model:
                    raise Unfit(unfit.reason, unfit.terms)
            known = self._maximum(self.span(model), self._starts.pop(model, None))
            self._remember(self._fitted, {model: known})
        return known

    def _maximum(self, span: Span, guess: Array | None) -> tuple[Score, Array]:
        """A model's score, and its parameters in the orthonormal coordinates of the whole space."""
        basis = span.basis
        if not basis.rank:
            origin = 0 * self.null(self.space.basis)
            return Score(-2 * self.region(self.candidates.everything).likelihood.evaluate(origin).value, 0), origin
        rows = self._rows_of(span.model)
        likelihood = self.likelihood(rows, basis)
        # On few rows thousands of candidates may complete a separation, too many for a linear program each.
        hasty = guess is not None and self.grouped and 20 * basis.rank > len(rows)
        watch = self.watch(rows, basis, likelihood, hasty=hasty)
        if guess is None:
            start = self.start(rows, basis, likelihood)
        else:
            start = self.lift(basis.from_orthonormal) @ self._within(span, guess)
        try:
            best = maximize(likelihood, likelihood.evaluate(start), tolerance=TOLERANCE, watch=watch)
        except Separation as found:
            columns = span.columns[found.columns]
            blamed = frozenset(term for term in span.model if np.isin(self.candidates.columns[term], columns).any())
            self._separating.append(Unfit("separates the outcomes", blamed))
            raise Unfit("separates the outcomes", blamed) from None
        except NoConvergence:
            if guess is not None:
                return self._maximum(span, None)
            raise Unfit("keeps the fit from converging", span.model) from None
        return Score(-2 * best.value, len(best.at)), self.lift(span.axes) @ (self.lift(basis.to_orthonormal) @ best.at)

    def _rows_of(self, model: Model) -> Rows:
        return replace(self.rows, columns=self.candidates.matrix_of(model), stored=())

    def _within(self, span: Span, parameters: Array) -> Array:
        """Parameters in the coordinates of the whole space, as those in a span's own."""
        return self.lift(span.axes.T) @ parameters

    def _region(self, around: Model) -> Region:
        span = self.span(around)
        rows = self.rows if around == self.candidates.everything else self._rows_of(around)
        return Region(span, rows, self.likelihood(rows, span.basis))

    def _point(self, model: Model, around: Model) -> NewtonState:
        """The likelihood of a region's columns at a model's estimate, in the region's orthonormal coordinates."""
        region = self.region(around)
        at, to_working = (
            self._within(region.span, self._estimate(model)[1]),
            self.lift(region.span.basis.from_orthonormal),
        )
        point = region.likelihood.evaluate(to_working @ at)
        return NewtonState(at, point.value, point.gradient @ to_working, to_working.T @ point.information @ to_working)

    def _steps(self, model: Model, terms: tuple[int, ...]) -> Steps:
        span, around = self.span(model), model.union(terms)
        vectors, df = span.moved(list(terms))
        if not (self.grouped and span.basis.rank + df.sum()):
            around = self.candidates.everything
        region, (at, _, gradient, information) = self.region(around), self.point(model, around)
        axes, vectors = self.lift(region.span.axes.T @ span.axes), region.span.axes.T @ vectors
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
        firsts, curvature = np.cumsum(df) - df, np.einsum("ij,ij->j", paths, curved)
        for start, count in zip(firsts[df > 1], df[df > 1], strict=True):
            run = slice(start, start + count)
            curvature[run], turn = np.linalg.eigh(paths[:, run].T @ curved[:, run])
            paths[:, run], pull[run] = paths[:, run] @ turn, pull[run] @ turn
        scale = 1 / np.sqrt(np.where(curvature > 0, curvature, np.inf))
        unit, amounts = Directions(paths * scale, df), pull * scale
        steps = unit.combined(amounts)
        starts = self.lift(region.span.axes) @ (at[:, None] + steps)
        self._remember(self._starts, {model ^ {term}: start for term, start in zip(terms, starts.T, strict=True)})
        return Steps(region, at, dropping, steps, unit.totals(amounts**2), unit, covariance)

    def _remember(self, store: dict[Model, Any], entries: dict[Model, Any]) -> None:
        if len(store) * (self.space.basis.rank * self.per_column + 200) > REMEMBERED:
            store.clear()
        store.update(entries)
