"""Least squares, refined with extra-precise residuals wherever that can change a printed digit."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from modelkit.core.arrays import Array
from modelkit.data.rows import Block, Rows
from modelkit.solvers.basis import Basis, Projection

SMALL_CELLS = 2**16
LEADING_BITS = 17
"""Products of two such numbers, summed over a block of up to 2**18 rows, are exact in a float."""


class LeastSquares(NamedTuple):
    working: Array
    shifted: Array
    raw: Array
    rss: float


def least_squares(rows: Rows, basis: Basis, projection: Projection) -> LeastSquares:
    """Solve, given the response's projection on the basis."""
    effects = projection.effects + projection.origin * basis.constant
    working = basis.from_orthonormal @ projection.effects
    shifted = basis.to_shifted(working)
    shifted[0] += projection.origin
    rss = projection.squares - float(projection.effects @ projection.effects)
    correction = np.zeros_like(shifted)
    nearly_exact = rss < 1e-4 * projection.squares
    if nearly_exact or basis.inflation > 1e4 or len(rows) * len(shifted) < SMALL_CELLS:
        shifted_rows = basis.shifted_rows(rows).for_many_passes()
        for _ in range(1 if basis.well_conditioned else 3):
            shifted += correction
            high, low, squares = shifted_rows.sum(partial(_gradient, shifted), combine=_add_precisely)
            missed = basis.inverse.T @ (high + low)[basis.kept]
            correction[basis.kept] = basis.inverse @ missed
            rss = max(squares - float(missed @ missed), 0.0)
    raw = shifted + correction
    if basis.intercept:
        # The intercept can be a small difference of large products.
        products = _halves(basis.shift)[:, None] * _halves(shifted)
        raw[0] = math.fsum([shifted[0], *(-products).ravel().tolist()]) + (correction[0] - basis.shift @ correction)
    return LeastSquares(basis.from_orthonormal @ effects, shifted + correction, raw, rss)


def centred_squares(rows: Rows, basis: Basis, projection: Projection) -> float:
    """The response's sum of squares about its mean: by subtraction, or by a pass if that would lose digits."""
    excess = projection.total / basis.total_weight
    if excess * projection.total <= 0.9 * projection.squares:
        return projection.squares - excess * projection.total
    mean = projection.origin + excess
    return float(rows.sum(lambda block: block.weighted(block.y - mean) @ (block.y - mean)))


def _halves(values: Array) -> Array:
    """Two parts of 26 bits that add up to each value, so that their products are exact (Veltkamp's split)."""
    scaled = values * (2.0**27 + 1)
    high = scaled - (scaled - values)
    return np.array([high, values - high])


def _grid(values: Array, axis: int | None = None) -> Array:
    """A power of two at or above the largest of `values`."""
    return np.ldexp(1.0, np.frexp(np.abs(values).max(axis=axis, keepdims=True, initial=0))[1])


def _leading(values: Array, grid: Array) -> Array:
    """`values` rounded to the top bits below `grid`, by adding and removing a large constant."""
    large = grid * (3 * 2.0 ** (51 - LEADING_BITS))
    return (values + large) - large


def _gradient(coefficients: Array, block: Block) -> tuple[Array, Array, float]:
    """Z'W(y - Zb) as an exact leading part and a small rest, and the residual sum of squares.

    With the leading bits split off, BLAS multiplies them without error, and rounding touches only the rest.
    """
    grids = _grid(block.x.largest()[:, None], axis=1)[:, 0]
    top, rest = block.x.split(lambda columns: _leading(columns, _grid(columns, axis=1)))

    lead = _leading(coefficients, _grid(coefficients * grids) / grids)
    residuals = (block.y - top.times(lead)) - (top.times(coefficients - lead) + rest.times(coefficients))
    weighted = block.weighted(residuals)
    lead = _leading(weighted, _grid(weighted))
    low = top.summed_with(weighted - lead) + rest.summed_with(weighted)
    return top.summed_with(lead), low, float(weighted @ residuals)


def _add_precisely(left: tuple[Array, Array, float], right: tuple[Array, Array, float]) -> tuple[Array, Array, float]:
    high = left[0] + right[0]
    taken = high - left[0]
    lost = (left[0] - (high - taken)) + (right[0] - taken)
    return high, left[1] + right[1] + lost, left[2] + right[2]
