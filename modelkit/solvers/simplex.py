"""The exact minimum of the quantile loss, by simplex steps from a nearby start.

At a vertex the fit passes through as many rows as it has coefficients. A step lets go of one of them, and moves as far
as the loss falls. The last vertex proves its own optimality, so no tolerance decides when to stop.
"""

import numpy as np

from modelkit.core.arrays import Array
from modelkit.solvers.newton import NoConvergence

JITTER = 1e-10
"""Ties could make the steps cycle, so the rows are chosen for a response that is moved by this much."""
FLAT = 1e-8
"""A slope of the loss that is rounding error."""
STEPS_PER_COLUMN = 200


def quantile_vertex(x: Array, y: Array, q: float, start: Array) -> tuple[Array, bool]:
    """The coefficients of quantile `q`, and whether no others have the same loss. A step takes O(x.size) time.

    The columns of `x` must be orthogonal with a mean square of 1, and typical residuals near 1 in size.
    """
    n, width = x.shape
    residuals = y - x @ start + JITTER * np.random.default_rng(0).standard_normal(n)
    # Each edge moves the fit at one held row, and at no other. At first no row is held, and the edges are the axes.
    held, edges = np.full(width, -1), np.eye(width)
    signs = q - (residuals < 0)
    pull = signs @ x
    for _ in range(STEPS_PER_COLUMN * width):
        along, free = pull @ edges, held < 0
        slopes = np.array([np.where(free, 0, 1 - q) - along, np.where(free, 0, q) + along])
        if free.any():
            edge = int(free.argmax())
            down = int(slopes[1, edge] < -FLAT)
        elif slopes.min() >= -FLAT:
            return np.linalg.solve(x[held], y[held]), bool(slopes.min() > FLAT)
        else:
            steepness = np.where(slopes < -FLAT, slopes, 0) / np.linalg.norm(edges, axis=0)
            down, edge = divmod(int(steepness.argmin()), width)
        moves = x @ (-edges[:, edge] if down else edges[:, edge])
        crossed = _rows_crossed(residuals, signs, moves, slopes[down, edge])
        if not len(crossed):  # The loss is flat that way, and meets no row. The other way it must.
            moves, down = -moves, 1 - down
            crossed = _rows_crossed(residuals, signs, moves, slopes[down, edge])
        row = crossed[-1]
        residuals -= residuals[row] / moves[row] * moves

        changed, new = crossed, q - (signs[crossed] > 0)
        new[-1] = 0
        if not free[edge]:
            changed, new = np.append(changed, held[edge]), np.append(new, q if down else q - 1)
        pull += (new - signs[changed]) @ x[changed]
        signs[changed], held[edge] = new, row
        at_row = x[row] @ edges
        pivot = edges[:, edge] / at_row[edge]
        edges -= np.outer(pivot, at_row)
        edges[:, edge] = pivot
    raise NoConvergence


def _rows_crossed(residuals: Array, signs: Array, moves: Array, slope: float) -> Array:
    """The rows that the fit meets, in order, up to the one at which the loss stops falling."""
    ahead = np.flatnonzero((signs * moves > 0) & (np.abs(moves) > 1e-10))
    distances, count = residuals[ahead] / moves[ahead], 256
    while True:
        # Near the minimum few rows are crossed, so only the nearest are sorted.
        nearest = np.argpartition(distances, count)[:count] if count < len(ahead) else np.arange(len(ahead))
        rows = ahead[nearest[np.argsort(distances[nearest])]]
        last = np.searchsorted(np.cumsum(np.abs(moves[rows])), -slope - FLAT)
        if last < len(rows) or len(rows) == len(ahead):
            return rows[: last + 1]
        count *= 16
