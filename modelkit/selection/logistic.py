"""The scorer for logits, with bounds that spare it most refits.

Take any probabilities q whose residuals y - q are orthogonal to a model's columns. By duality, twice the entropy of
q is no more than that model's deviance. Newton's step u from a fit p to a neighbour gives such a q, p + p(1 - p)u,
as long as that lies between 0 and 1; and the bound is nearly the deviance itself.
"""

from functools import cached_property
from typing import Any

import numpy as np

from modelkit.core.arrays import Array
from modelkit.data.rows import Block, Rows
from modelkit.models.families.logit import FAMILY
from modelkit.models.fit import Fit, fit_frame
from modelkit.models.frame import ModelFrame
from modelkit.models.responses import binary_response
from modelkit.selection.candidates import Candidates, Model
from modelkit.selection.likelihood import LikelihoodScorer, Steps
from modelkit.selection.sketches import Sketcher
from modelkit.solvers.basis import Basis
from modelkit.solvers.logistic import LOGISTIC, logistic_parts
from modelkit.solvers.newton import Likelihood
from modelkit.solvers.separation import SeparationWatch

SKETCHED_CELLS = 2**23
SKETCHED_COLUMNS = 300
"""Past this, most columns are sparse indicators, which a sketch would spell out."""
REACH = 0.75
"""How much of the way to 0 or 1 a probability may go before it is corrected."""


class LogisticScorer(LikelihoodScorer):
    def __init__(self, candidates: Candidates, event: Any) -> None:
        problem = candidates.problem
        self.outcomes, y = binary_response(problem.design.formula.response.name, problem.response, event)
        super().__init__(candidates, y, self.outcomes.encode)
        self.event_rate = self.projection.origin + self.projection.total / self.n

    def likelihood(self, rows: Rows, basis: Basis) -> Likelihood:
        return LOGISTIC.likelihood(rows, basis)

    def null(self, basis: Basis) -> Array:
        return LOGISTIC.null(basis, np.array([1 - self.event_rate, self.event_rate]))

    def start(self, rows: Rows, basis: Basis, likelihood: Likelihood) -> Array:
        return LOGISTIC.start(rows, basis, np.array([1 - self.event_rate, self.event_rate]), likelihood)

    def watch(self, rows: Rows, basis: Basis, likelihood: Likelihood, *, hasty: bool) -> SeparationWatch:
        return SeparationWatch(rows, basis, likelihood, LOGISTIC, hasty=hasty)

    def fit(self, problem: ModelFrame) -> Fit:
        return fit_frame(FAMILY, problem, self.outcomes)

    @cached_property
    def sketcher(self) -> Sketcher:
        return Sketcher(self.candidates, self.space.basis.shifted_rows(self.rows))

    def guess_within(self, model: Model) -> Array | None:
        """A fitted model's coefficients for the `sketcher`, if it can take that model and so all within it."""
        problem, span = self.candidates.problem, self.span(model)
        width = problem.matrix.width
        if not problem.in_memory or width > SKETCHED_COLUMNS or len(self.rows) * width > SKETCHED_CELLS:
            return None
        if len(span.basis.aliased):
            return None
        guess = np.zeros(width)
        guess[span.columns] = span.basis.inverse @ (self._estimate(model)[1] @ span.axes)
        return guess

    def reaches(self, steps: Steps) -> Array:
        """The most that each step moves any row's log-odds. On the whole space, a bound on that which takes no pass."""
        if not self.grouped:
            return self._longest_row * np.linalg.norm(steps.steps, axis=0)
        return steps.region.farthest(steps.steps)

    def least_deviances(self, model: Model, steps: Steps, *, thorough: bool) -> Array:
        deviance, most, lengths = self.score(model).deviance, self.reaches(steps), np.linalg.norm(steps.steps, axis=0)
        least = self._within_reach(deviance, steps, most)
        if steps.dropping:
            contending = least < deviance + 10 * steps.paths.df
        elif self.grouped:
            contending = most > 0.5
        else:
            contending = deviance - least >= np.sort(steps.statistic)[-2:][0]
        moves = np.flatnonzero((most > 0.05) & (thorough | contending))
        if len(moves):
            parts = np.minimum(0.5 * np.sqrt(self.n) / lengths[moves], 1) if steps.dropping else 1
            least[moves] = np.fmax(least[moves], self._entropies(steps, moves, steps.steps[:, moves] * parts))
        return least

    def _entropies(self, steps: Steps, moves: Array, ahead: Array) -> Array:
        """The bounds themselves, or NaN. One pass finds what holding q inside its range does to the orthogonality."""
        working, to_working = steps.region.working, steps.region.span.basis.from_orthonormal
        count, known = len(moves), to_working @ np.column_stack([steps.start, ahead])

        def stepped(block: Block, mapped: Array) -> tuple[Array, Array]:
            """The chance that each step gives to the outcome that was not seen, and its slope in u."""
            _, residuals, variances = logistic_parts(mapped[0], block.y)
            missed, slopes, chances = np.abs(residuals) + 1e-300, variances * (1 - 2 * block.y), mapped[1 : count + 1]
            chances *= slopes
            chances += missed
            np.maximum(chances, (1 - REACH) * missed, out=chances)
            return np.minimum(chances, missed + REACH * (1 - missed), out=chances), slopes

        def gradients(block: Block) -> Array:
            chances, _ = stepped(block, block.x.mapped(known))
            chances *= block.weighted(2 * block.y - 1)
            return block.x.summed_with(chances.T)

        def entropy(block: Block) -> Array:
            mapped = block.x.mapped(corrected)
            (chances, slopes), other = stepped(block, mapped), mapped[count + 1 :]
            other *= slopes
            chances += other
            weights = block.weighted(np.full(len(slopes), -2.0))
            with np.errstate(invalid="ignore", divide="ignore"):
                total = np.multiply(np.log(chances, out=other), chances, out=other) @ weights
                np.subtract(1, chances, out=chances)
                return total + np.multiply(np.log(chances, out=other), chances, out=other) @ weights

        back = steps.corrections(moves, to_working.T @ working.sum(gradients, dense=True))
        corrected = np.hstack([known, to_working @ back])
        return working.sum(entropy, dense=True)

    @cached_property
    def _longest_row(self) -> float:
        """In orthonormal coordinates."""
        mapping = self.space.basis.from_orthonormal

        def longest(block: Block) -> float:
            columns = block.x.mapped(mapping)
            return float(np.einsum("ij,ij->j", columns, columns).max())

        return self.region(self.candidates.everything).working.sum(longest, combine=max, dense=True) ** 0.5
