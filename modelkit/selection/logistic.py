"""The scorer for a logit, with bounds on the deviance that spare it most fits.

Take any probabilities q whose residuals y - q are orthogonal to a model's columns. By duality, twice the entropy of
q is no more than that model's deviance. If Newton's step from probabilities p to the model moves the log-odds by u,
then p + p(1 - p)u is such a q, as long as it lies between 0 and 1; and the bound is nearly the deviance itself.

While |u| <= 1, the entropy of q is at least a polynomial in u, which is quicker to sum, because
(1 + t) log(1 + t) - t never exceeds t²/2 - t³/6 + t⁴/3.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from modelkit.core.arrays import Array
from modelkit.data.rows import Block, Rows
from modelkit.selection.candidates import Candidates, Model
from modelkit.selection.likelihood import SLACK, LikelihoodScorer, NewtonSteps
from modelkit.solvers.basis import MAX_INFLATION
from modelkit.solvers.logistic import logistic_parts
from modelkit.solvers.triangular import invert_definite

MAX_BOUNDER_CELLS, MAX_BOUNDER_COLUMNS = 2**23, 300
"""The bounder holds every column in full. With more columns, most are indicators, which are better left sparse."""
MAX_SHARE = 0.75
"""How much of the way to 0 or 1 a step may take a probability before it is clipped."""
NEAR = 0.2
"""A guess is good enough once Newton's step moves no row's log-odds by more than this."""
MAX_STEPS = 6


class LogisticScorer(LikelihoodScorer):
    """For the logistic kernel only."""

    @cached_property
    def bounder(self) -> "DevianceBounder":
        return DevianceBounder(self.candidates, self.space.basis.shifted_rows(self.rows))

    def guess_for_bounds(self, model: Model) -> Array | None:
        """A fitted model's coefficients for the `bounder`, if it can take that model and so all within it."""
        width = self.candidates.width
        small = self.rows.in_memory and width <= MAX_BOUNDER_COLUMNS and len(self.rows) * width <= MAX_BOUNDER_CELLS
        return self.coefficients(model) if small and not len(self.span(model).basis.aliased) else None

    def reaches(self, steps: NewtonSteps) -> Array:
        """The most that each step moves any row's log-odds; or, without groups, a bound on that which takes no pass."""
        if not self.grouped:
            return self._longest_row * np.linalg.norm(steps.steps, axis=0)
        return steps.region.largest_predictor(steps.steps)

    def least_deviances(self, model: Model, steps: NewtonSteps, thorough: bool, max_cost: float) -> Array:
        deviance, reach, lengths = self.score(model).deviance, self.reaches(steps), np.linalg.norm(steps.steps, axis=0)
        least = self._within_reach(deviance, steps, reach)
        # A tight bound takes passes, so it is found only where the simple bound is loose and the move may be made.
        if steps.dropping:
            contenders = least < deviance + max_cost * steps.paths.df
        elif self.grouped:
            contenders = reach > 0.5
        else:
            contenders = deviance - least >= np.sort(steps.statistic)[-2:][0]
        moves = np.flatnonzero((reach > 0.05) & (thorough | contenders))
        if len(moves) and reach[moves].max() <= 1:
            change = steps.statistic[moves] * (1 if steps.dropping else -1) + self._beyond_quadratic(steps, moves)
            least[moves] = np.fmax(least[moves], deviance + change)
        elif len(moves):
            fractions = np.minimum(0.5 * np.sqrt(self.n) / lengths[moves], 1) if steps.dropping else 1
            least[moves] = np.fmax(least[moves], self._entropies(steps, moves, steps.steps[:, moves] * fractions))
        return least

    def _beyond_quadratic(self, steps: NewtonSteps, moves: Array) -> Array:
        """For each move, the part of the polynomial that its chi-square leaves out."""
        known = steps.region.span.basis.from_orthonormal @ np.column_stack([steps.start, steps.steps[:, moves]])

        def higher_orders(block: Block) -> Array:
            mapped = block.x.mapped(known)
            _, residuals, variances = logistic_parts(mapped[0], block.y)
            return _higher_orders(mapped[1:], *_multiples(block.y - residuals, variances, block.weighted(variances)))

        return steps.region.working.sum(higher_orders, dense=True)

    def _entropies(self, steps: NewtonSteps, moves: Array, ahead: Array) -> Array:
        """Twice the entropy of q for each move, or NaN.

        Clipping q spoils the orthogonality, so a first pass finds the correction that restores it.
        """
        working, to_working = steps.region.working, steps.region.span.basis.from_orthonormal
        count, known = len(moves), to_working @ np.column_stack([steps.start, ahead])

        def stepped(block: Block, mapped: Array) -> tuple[Array, Array]:
            """For each step, q of the outcome that was not observed, clipped; and its slope in u."""
            _, residuals, variances = logistic_parts(mapped[0], block.y)
            p, slopes, q = np.abs(residuals) + 1e-300, variances * (1 - 2 * block.y), mapped[1 : count + 1]
            q *= slopes
            q += p
            np.maximum(q, (1 - MAX_SHARE) * p, out=q)
            return np.minimum(q, p + MAX_SHARE * (1 - p), out=q), slopes

        def gradients(block: Block) -> Array:
            q, _ = stepped(block, block.x.mapped(known))
            q *= block.weighted(2 * block.y - 1)
            return block.x.summed_with(q.T)

        def entropy(block: Block) -> Array:
            mapped = block.x.mapped(corrected)
            (q, slopes), other = stepped(block, mapped), mapped[count + 1 :]
            other *= slopes
            q += other
            weights = block.weighted(np.full(len(slopes), -2.0))
            with np.errstate(invalid="ignore", divide="ignore"):
                total = np.multiply(np.log(q, out=other), q, out=other) @ weights
                np.subtract(1, q, out=q)
                return total + np.multiply(np.log(q, out=other), q, out=other) @ weights

        back = steps.corrections(moves, to_working.T @ working.sum(gradients, dense=True))
        corrected = np.hstack([known, to_working @ back])
        return working.sum(entropy, dense=True)

    @cached_property
    def _longest_row(self) -> float:
        """The greatest length of a row of the full model, in orthonormal coordinates."""
        mapping = self.space.basis.from_orthonormal

        def longest(block: Block) -> float:
            columns = block.x.mapped(mapping)
            return float(np.einsum("ij,ij->j", columns, columns).max())

        return self.region(self.candidates.everything).working.sum(longest, combine=max, dense=True) ** 0.5


class DevianceBounds(NamedTuple):
    """A bound on a model's deviance. For dropping each of some terms: Wald's statistic, a bound, and a guess."""

    deviance: float
    costs: Array
    least: Array
    guesses: Array


class DevianceBounder:
    """Bounds the deviance of a model, and of those within it, without fitting any. It holds the distinct rows.

    It uses the polynomial. The coefficients behind p need not be the estimate: a poor guess only gives a poor bound.
    A guess has a coefficient for every column of the full model.
    """

    def __init__(self, candidates: Candidates, rows: Rows) -> None:
        self.candidates = candidates
        table = rows.collect(lambda block: np.vstack([block.x.columns(), block.y]), dense=True)
        # Equal rows have equal projections, and so become neighbours.
        order = np.argsort(np.random.default_rng(0).random(len(table)) @ table)
        table = table[:, order]
        firsts = np.flatnonzero(np.append(True, (table[:, 1:] != table[:, :-1]).any(axis=0)))
        table = np.ascontiguousarray(table[:, firsts])
        self.x, self.y = table[:-1], table[-1]
        self.weights = np.add.reduceat(np.ones(len(order)) if rows.excerpt_w is None else rows.excerpt_w[order], firsts)

    def bounds(
        self, model: Model, guess: Array, terms: Sequence[int], promising: Callable[[float], bool]
    ) -> DevianceBounds | None:
        """None if only a fit can be trusted. The terms get bounds only if the model's bound is `promising`."""
        columns = self.candidates.columns_of(model)
        x, at = self.x[columns], guess[columns]
        for _ in range(MAX_STEPS):
            values, residuals, variances = logistic_parts(at @ x, self.y)
            spread = variances * self.weights
            information, gradient = (x * spread) @ x.T, x @ (residuals * self.weights)
            try:
                covariance = invert_definite(information)
            except np.linalg.LinAlgError:
                return None
            if not (covariance.diagonal() * information.diagonal()).max() <= MAX_INFLATION:
                return None
            step = covariance @ gradient
            shift = step @ x
            if (reach := np.abs(shift).max()) <= 1:
                multiples = _multiples(self.y - residuals, variances, spread)
                quadratic = -2 * (values @ self.weights) - gradient @ step
                deviance = (quadratic + _higher_orders(shift, *multiples)) * (1 - SLACK)
                if not (terms and promising(deviance)):
                    return DevianceBounds(deviance, *np.empty((3, 0)))
                if reach <= NEAR:
                    break
            at = at + step * min(1, 3 / reach)
        else:
            return None

        at = at + step
        multipliers = self._multipliers(columns, terms, covariance, at)
        costs, removals = multipliers @ at, multipliers @ covariance
        moved = removals @ x
        # Any part of a step keeps the residuals orthogonal, so take as much as keeps |u| within 1.
        fractions = np.minimum((1 - reach) / (np.maximum(moved.max(axis=1), -moved.min(axis=1)) + 1e-300), 1)
        moved *= -fractions[:, None]
        moved += shift
        least = (quadratic + costs * fractions * (2 - fractions) + _higher_orders(moved, *multiples)) * (1 - SLACK)
        guesses = np.zeros((len(terms), len(guess)))
        guesses[:, columns] = at - removals
        return DevianceBounds(deviance, costs, np.maximum(least, deviance), guesses)

    def _multipliers(self, columns: Array, terms: Sequence[int], covariance: Array, at: Array) -> Array:
        """For each term, the Lagrange multipliers that hold its coefficients at zero."""
        firsts = np.searchsorted(columns, self.candidates.firsts[terms])
        multipliers, widths = np.zeros((len(terms), len(at))), self.candidates.widths[terms]
        single = np.flatnonzero(widths == 1)
        multipliers[single, firsts[single]] = (at / covariance.diagonal())[firsts[single]]
        for row in np.flatnonzero(widths > 1):
            run = slice(firsts[row], firsts[row] + widths[row])
            multipliers[row, run] = np.linalg.solve(covariance[run, run], at[run])
        return multipliers


def _multiples(p: Array, variances: Array, weighted_variances: Array) -> tuple[Array, Array]:
    """What multiplies u³ and u⁴ in each row's polynomial."""
    return weighted_variances * (1 - 2 * p) / 3, weighted_variances * (2 * variances - 2 / 3)


def _higher_orders(moved: Array, third: Array, fourth: Array) -> Array:
    """The sum over the rows of the cubic and quartic parts of the polynomial. `moved` is u."""
    squares = moved * moved
    return (squares * moved) @ third + np.square(squares, out=squares) @ fourth
