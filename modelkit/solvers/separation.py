"""Proving that some columns separate events from non-events, so that no finite estimate exists.

With each row's columns signed by its outcome as A, there is separation exactly when some b has
A b >= 0 and A b != 0. A linear program finds such a b, and sees only the rows that have refuted a guess.
"""

from collections.abc import Sequence

import numpy as np

from modelkit.core.arrays import Array
from modelkit.data.rows import Block, Rows
from modelkit.solvers.basis import Basis
from modelkit.solvers.newton import Point

FLAT = 1e-6
"""A step is suspect if the rows that it moves have a variance p(1 - p) below this."""
MAX_ROUNDS = 200


class Separation(ArithmeticError):
    """Some columns separate the outcomes."""

    def __init__(self, columns: Array) -> None:
        super().__init__(columns)
        self.columns = columns


class SeparationWatch:
    """Follows Newton's steps, and raises `Separation` once they head for infinity and that is proved."""

    def __init__(self, rows: Rows, basis: Basis) -> None:
        self.rows, self.basis, self.cleared = basis.shifted_rows(rows), basis, False

    def __call__(self, point: Point, step: Array) -> None:
        moved = self.basis.to_orthonormal @ step
        if self.cleared or step @ point.information @ step >= FLAT * (moved @ moved):
            return
        sizes = np.abs(self.basis.to_shifted(step)) * self.basis.lengths
        self.check(np.flatnonzero(sizes > 1e-3 * sizes.max()))

    def check(self, suspects: Array) -> None:
        """Try the suspects, which makes a much smaller program, and then all columns."""
        if self.cleared:
            return
        for columns in (suspects, self.basis.kept):
            if (found := separating(self.rows, columns, intercept=self.basis.intercept)) is not None:
                raise found
        self.cleared = True


def fewest_groups(rows: Rows, basis: Basis, found: Separation, groups: Sequence[range]) -> Separation:
    """Separation by fewer groups of columns, such as terms, for as long as one of them can be spared."""
    rows = basis.shifted_rows(rows)
    involved = [group for group in groups if np.isin(found.columns, group).any()]
    for group in reversed(involved) if 1 < len(involved) <= 20 else ():
        others = np.setdiff1d(found.columns, group)
        if 0 < len(others) < len(found.columns):
            found = separating(rows, others, intercept=basis.intercept) or found
    return found


def separating(rows: Rows, columns: Array, *, intercept: bool) -> Separation | None:
    """Separation by some of `columns`, with the intercept's help, or None if there is none."""
    from scipy.optimize import linprog

    columns = np.union1d(columns, [0]) if intercept else columns
    # Typical sizes, and rows of unit size, keep one wild value from hiding the rest below the tolerance.
    some = np.abs(rows.thinned(min(len(rows), 500)).collect(lambda block: block.x.columns()[columns], dense=True))
    scales = np.array([np.median(column[column > 0]) if column.any() else 1 for column in some])

    def signed(block: Block) -> Array:
        scaled = block.x.columns()[columns] / scales[:, None]
        return scaled * ((2 * block.y - 1) / np.maximum(np.abs(scaled).max(axis=0), 1e-300))

    mean = rows.sum(lambda block: signed(block).sum(axis=1), dense=True) / len(rows)
    costs = np.where((columns == 0) & intercept, 1e-3, 1)
    known = np.zeros((0, len(columns)))
    for _ in range(MAX_ROUNDS):
        # The smallest b in the L1 norm, as positive and negative parts, tends to name few columns.
        bounds = np.vstack([known, mean])
        program = linprog(
            np.tile(costs, 2),
            A_ub=np.hstack([-bounds, bounds]),
            b_ub=np.append(np.zeros(len(known)), -1),
            options={"primal_feasibility_tolerance": 1e-10},
        )
        if not program.success:
            return None
        direction = program.x[: len(columns)] - program.x[len(columns) :]
        margins = rows.collect(lambda block, b=direction: b @ signed(block), dense=True)  # type: ignore[misc]
        slack = 1e-9 * np.abs(direction).max()
        refuting = np.flatnonzero(margins < -slack)
        if not len(refuting):
            used = (np.abs(direction) > slack) & ~((columns == 0) & intercept)
            return Separation(columns[used])
        worst = refuting[np.argsort(margins[refuting])]
        # The worst rows are often alike, so some are taken from all along the list.
        chosen = np.union1d(worst[: len(columns) + 20], worst[:: len(worst) // (len(columns) + 20) + 1])
        known = np.vstack([known, rows.at(chosen).collect(signed, dense=True).T])
    return None
