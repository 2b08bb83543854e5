"""Deciding whether some columns separate the classes of a response, so that no finite estimate exists.

With each row's columns signed by its outcome as A, there is separation exactly when some b has
A b >= 0 and A b != 0. With more classes, a row gives A a line for each of its class's `gains`. A count or
share that is not on the edge of its range gives two opposite lines, since its mean must stay where it is.

Newton's method decides most cases itself. If a step raises no line's margin by 1, the residuals that it predicts are
positive weights under which the lines add up to zero, which rules out such a b (Stiemke's lemma). Otherwise the
estimates run off along a b, which one pass over the rows confirms. A linear program, with a limit on its work, finds
a b with few columns to name.
"""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import numpy as np

from modelkit.core.arrays import Array
from modelkit.data.rows import Block, Rows
from modelkit.solvers.basis import Basis
from modelkit.solvers.kernel import Kernel
from modelkit.solvers.newton import Likelihood, NewtonState, NoConvergence
from modelkit.solvers.triangular import cholesky, solve_factored

FLAT = 1e-6
"""A step is suspect if the rows that it moves have a variance p(1 - p) below this."""
STILL_CLIMBING = 1e-4
"""While steps gain this share of the log-likelihood, it is too early to tell where they lead."""
SLACK = 1e-9
"""The rounding error allowed in a margin, as a share of the direction's largest entry."""
CERTAIN = 700
"""Past this margin a row's residual underflows, so the row has no part in a step."""
SINGULAR = 1e12
"""If the information inflates a variance this much, a step may be rounding error."""
MOST_UNKNOWNS = 100
MOST_ROUNDS = 100
MOST_WORK = 2e9
"""The limits of a linear program. Its work is its simplex iterations times the cells of its constraints."""
LEADING_COLUMNS = 20


class Separation(ArithmeticError):
    """Some columns separate the outcomes."""

    def __init__(self, columns: Array) -> None:
        super().__init__(columns)
        self.columns = columns


class Undecided(ArithmeticError):
    """A linear program would take more work than it is allowed."""


class SeparationWatch:
    """Follows Newton's steps, and raises `Separation` once they head for infinity and that is proved.

    A `hasty` watch names all columns as the cause once every row is classified. That saves a search, which does not
    need the cause, many linear programs.
    """

    def __init__(
        self, rows: Rows, basis: Basis, likelihood: Likelihood, kernel: Kernel, *, hasty: bool = False
    ) -> None:
        self.rows, self.basis, self.likelihood, self.kernel = basis.shifted_rows(rows), basis, likelihood, kernel
        self.hasty, self.lightest = hasty, 1.0 if rows.excerpt_w is None else float(rows.excerpt_w.min())
        self.tried_program = self.ruled_out = False
        # Only if every row gains in some direction can all be fitted perfectly.
        gaining = kernel.gains().sum(axis=1).any(axis=1)
        first_then_all = (gaining[kernel.codes(y)].all() for y in (rows.excerpt_y[:1000], rows.excerpt_y))
        self.classes = bool(gaining.all()) or all(first_then_all)

    def follow(self, state: NewtonState, step: Array) -> None:
        # A likelihood this high gives each row's class a probability over one half, which only an offset can do
        # without separation.
        classified = self.classes and self.rows.excerpt_offset is None and state.value > np.log(0.5) * self.lightest
        gain = state.gradient @ step
        if self.hasty and classified:
            raise Separation(self.basis.kept)
        if self.ruled_out or (self.hasty and gain > 1e-3 * self.lightest):
            return
        if step @ state.information @ step >= FLAT * self.likelihood.row_information * self._squared_length(step):
            return
        if not self.tried_program and len(self.kernel.owners(len(suspects := self._ranked(step)))) <= MOST_UNKNOWNS:
            self._run_program(suspects)
        if classified:
            raise self._narrowed(self.basis.kept[int(self.basis.intercept) :], state.at)
        if not self.ruled_out and gain <= STILL_CLIMBING * -state.value:
            self._try_direction(step, state.at + 30 * step)

    def confirms(self, state: NewtonState, step: Array) -> bool:
        """Whether a last step proves that the maximum is finite."""
        # No leverage exceeds 1, so the step's length bounds what it does to any row, and no pass is needed.
        if self.ruled_out or self._squared_length(step) < self.lightest / 16:
            return True
        at, ahead = self._shifted(state.at), self._shifted(step)

        def rise(block: Block) -> float:
            counted = _margins(self.kernel, at, block) < CERTAIN
            return float(_margins(self.kernel, ahead, block).max(where=counted, initial=0))

        return self.rows.sum(rise, combine=max) < 0.5

    def explain(self, state: NewtonState) -> None:
        """Raise `Separation` if that is why Newton's method can go no further than `state`."""
        if not self.ruled_out:
            self._run_program(self.basis.kept)
        if not self.ruled_out:
            self._try_direction(state.at, 2 * state.at)

    def require_sound(self, state: NewtonState, covariance: Array) -> None:
        """Raise unless the steps that led to `state` can be trusted, or separation is ruled out without them."""
        if (state.information.diagonal() * covariance.diagonal()).max() > SINGULAR:
            self.explain(state)
            if not self.ruled_out:
                raise NoConvergence

    def _squared_length(self, step: Array) -> float:
        moved = self.basis.to_orthonormal @ self.kernel.as_matrix(step)
        return float(np.vdot(moved, moved))

    def _shifted(self, working: Array) -> Array:
        return self.basis.to_shifted(self.kernel.as_matrix(working))

    def _ranked(self, direction: Array) -> Array:
        """The columns that take part in a direction, from the largest part down."""
        sizes = np.abs(self._shifted(direction)).max(axis=1) * self.basis.lengths
        return np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes > 1e-3 * sizes.max())]

    def _run_program(self, suspects: Array) -> None:
        """Try the suspects, which makes a much smaller program, and then all columns."""
        self.tried_program, kept = True, self.basis.kept
        with suppress(Undecided):
            for columns in (suspects, kept) if len(suspects) < len(kept) else (kept,):
                if (
                    separation := find_separation(self.rows, columns, self.kernel, intercept=self.basis.intercept)
                ) is not None:
                    raise separation
            self.ruled_out = True

    def _try_direction(self, guess: Array, far: Array) -> None:
        """Raise `Separation` if a direction made from `guess` separates the classes.

        `far` is a point well along `guess`, where any separated rows are predicted with certainty. A separating
        direction leaves the other rows' predictions alone, so the part of `guess` that changes those is removed first.
        """
        squares = np.square(self.basis.to_orthonormal).sum(axis=0)
        ridge = 1e-11 * self.likelihood.row_information * squares[self.kernel.owners(self.basis.rank)]
        try:
            factor = cholesky(self.likelihood.evaluate(far).information + np.diag(ridge))
        except np.linalg.LinAlgError:
            return
        # Inverse iteration leaves the part that lies in the null space of the information.
        direction = guess
        for _ in range(4):
            direction = solve_factored(factor, ridge * direction)
        if ridge @ direction**2 > 1e-6 * (ridge @ guess**2) and len(used := self._separating_part(direction)):
            raise self._narrowed(used, direction)

    def _separating_part(self, direction: Array) -> Array:
        """The columns of a direction if it separates, and otherwise none."""
        shifted, scales = self._shifted(direction), _typical_sizes(self.rows)
        sizes = np.abs(shifted).max(axis=1) * scales
        slack = SLACK * sizes.max()
        used = sizes > slack
        used[0] |= self.basis.intercept

        def extremes(block: Block) -> Array:
            margins = _margins(self.kernel, shifted * used[:, None], block) / _row_sizes(used / scales, block)
            return np.array([-margins.min(initial=0), margins.max(initial=0)])

        fall, rise = self.rows.sum(extremes, combine=lambda left, right: np.maximum(left, right))
        if fall > min(slack, 1e-6 * rise):
            return np.zeros(0, dtype=np.intp)
        return np.flatnonzero(used)[int(self.basis.intercept) :]

    def _narrowed(self, columns: Array, direction: Array) -> Separation:
        """Separation by the leading columns of a direction if they are enough, and otherwise by all `columns`."""
        leading = self._ranked(direction)[: max(LEADING_COLUMNS // self.kernel.per_column, 2)]
        with suppress(Undecided):
            return find_separation(self.rows, leading, self.kernel, intercept=self.basis.intercept) or Separation(
                columns
            )
        return Separation(columns)


def fewest_groups(
    rows: Rows, basis: Basis, separation: Separation, groups: Sequence[range], kernel: Kernel
) -> Separation:
    """Drop groups of columns, such as terms, from a separation for as long as the rest still separate."""
    rows = basis.shifted_rows(rows)
    involved = [group for group in groups if np.isin(separation.columns, group).any()]
    for group in reversed(involved) if 1 < len(involved) <= 20 else ():
        others = np.setdiff1d(separation.columns, group)
        if 0 < len(others) < len(separation.columns):
            with suppress(Undecided):
                separation = find_separation(rows, others, kernel, intercept=basis.intercept) or separation
    return separation


def find_separation(rows: Rows, columns: Array, kernel: Kernel, *, intercept: bool) -> Separation | None:
    """Separation by some of `columns`, with the intercept's help, or None if there is none. May raise `Undecided`.

    The linear program starts with no rows, and is given those that each solution puts on the wrong side.
    """
    from scipy.optimize import linprog

    columns = np.union1d(columns, [0]) if intercept else np.sort(columns)
    gains, owners = kernel.gains(), columns[kernel.owners(len(columns))]
    if len(owners) - intercept * kernel.count > MOST_UNKNOWNS:
        raise Undecided
    # Typical sizes, and rows of unit size, keep one wild value from hiding the rest below the tolerance.
    scaling = np.zeros(rows.columns.width)
    scaling[columns] = 1 / _typical_sizes(rows)[columns]

    def worst(margins: Array, lines: Array) -> tuple[Array, Array]:
        order, count = np.argsort(margins), len(owners) + 20
        # The worst rows are often alike, so some are taken from all along the list.
        chosen = np.union1d(order[:count], order[:: len(order) // count + 1])
        return margins[chosen], lines[chosen]

    def refuting(direction: Array, slack: float, block: Block) -> tuple[Array, Array]:
        """Some rows that lie on the wrong side: their margins, and their lines of A."""
        shifted, sizes = np.zeros((len(scaling), kernel.count)), _row_sizes(scaling, block)
        shifted[columns] = kernel.as_matrix(direction) * scaling[columns, None]
        margins = _margins(kernel, shifted, block) / sizes
        least = margins.min(axis=0)
        wrong = np.flatnonzero(least < -slack)
        least, chosen = worst(least[wrong], wrong)
        if not len(chosen):
            return least, np.zeros((0, len(owners)))
        slopes = gains[kernel.codes(block.y[chosen]), margins[:, chosen].argmin(axis=0)]
        scaled = block.x.at(chosen).columns()[columns] * scaling[columns, None] / sizes[chosen]
        return least, kernel.spread(scaled, slopes.T).T

    def both(left: tuple[Array, Array], right: tuple[Array, Array]) -> tuple[Array, Array]:
        return worst(np.append(left[0], right[0]), np.vstack([left[1], right[1]]))

    def summed(block: Block) -> Array:
        return block.x.summed_with(gains.sum(axis=1)[kernel.codes(block.y)] / _row_sizes(scaling, block)[:, None])

    mean = kernel.fold((rows.sum(summed) * scaling[:, None])[columns]) / len(rows)
    costs = np.where((owners == 0) & intercept, 1e-3, 1)
    known, work = np.zeros((0, len(owners))), 0
    for _ in range(MOST_ROUNDS):
        # The smallest b in the L1 norm, as positive and negative parts, tends to name few columns.
        bounds = np.vstack([known, mean])
        program = linprog(
            np.tile(costs, 2),
            A_ub=np.hstack([-bounds, bounds]),
            b_ub=np.append(np.zeros(len(known)), -1),
            method="highs-ds",
            options={"primal_feasibility_tolerance": 1e-10, "maxiter": int(max(MOST_WORK - work, 0) / bounds.size)},
        )
        if program.status == 2:  # Infeasible.
            return None
        if not program.success:
            break
        work += program.nit * bounds.size
        direction = program.x[: len(owners)] - program.x[len(owners) :]
        slack = SLACK * np.abs(direction).max()
        _, lines = rows.sum(partial(refuting, direction, slack), combine=both)
        if not len(lines):
            used = (np.abs(direction) > slack) & ~((owners == 0) & intercept)
            return Separation(np.unique(owners[used]))
        known = np.vstack([known, lines])
    raise Undecided


def _margins(kernel: Kernel, shifted: Array, block: Block) -> Array:
    """A b for a block, with a column for each row. `shifted` is b, by design column and predictor."""
    linear, codes, gains = block.x.mapped(shifted), kernel.codes(block.y), kernel.gains()
    margins = np.empty((gains.shape[1], len(codes)))
    for code, combinations in enumerate(gains):
        margins[:, codes == code] = combinations @ linear[:, codes == code]
    return margins


def _typical_sizes(rows: Rows) -> Array:
    some = np.abs(rows.thinned(min(len(rows), 500)).collect(lambda block: block.x.columns(), dense=True))
    return np.array([np.median(column[column > 0]) if column.any() else 1 for column in some])


def _row_sizes(scaling: Array, block: Block) -> Array:
    """Each row's sum of absolute values, once the columns are scaled."""
    return np.maximum(block.x.absolute().times(scaling), 1e-300)
