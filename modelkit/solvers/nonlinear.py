"""Nonlinear least squares that calls a point `converged` only after checking it.

A search passes through overflows and undefined values, so callers switch off numpy's warnings.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import least_squares, nnls

from modelkit.core.arrays import Array
from modelkit.core.threads import in_order
from modelkit.data.batches import add
from modelkit.solvers.basis import MAX_INFLATION

MOST_OFFSET = 1e-6
"""At a minimum, a Gauss–Newton step could remove at most this share of the residuals' length."""
SINGULAR = 1e-10
ROUNDING = 1e-14
CORNER_STEPS = 60
SAMPLE_ROWS = 5000
BLOCK_ROWS = 2**15
MOST_ROW_SHARE = 0.02
"""A sample can guide the search only while no row has more than this share of the information on a parameter."""


class Iterate(NamedTuple):
    """A point of a search, with the Gauss–Newton approximation there."""

    estimates: Array
    rss: float
    free: Array
    """False where a bound holds the parameter back, or where it only locates a jump."""
    root: Array
    """root @ root.T is the inverse of J'J over the free parameters, and zero for the others."""
    step: Array
    offset: float
    """The length that `step` would remove from the residuals, as a multiple of the convergence tolerance."""
    unidentified: Array
    """Marks the parameters that the data does not determine here."""
    corner_rows: int = 0
    """How many rows lie on a corner of the curve. `root` then rests on the others."""

    @property
    def converged(self) -> bool:
        return self.offset <= 1


@dataclass(frozen=True)
class SumOfSquares:
    """The sum of squares of `y - mean(x, b)`. `slopes(x, b)` has a row of derivatives for each parameter.

    Both may raise where a search tries values that a comparison or a user's function refuses.
    """

    mean: Callable[[Mapping[str, Any], Array], Array]
    slopes: Callable[[Mapping[str, Any], Array], Array]
    x: Mapping[str, Any]
    """The columns of the inputs."""
    y: Array
    weights: Array | None = None
    low: Array | float = -np.inf
    high: Array | float = np.inf
    exact_slopes: bool = True
    """False if some are finite differences."""
    has_corners: bool = False
    """Whether the slopes may jump as the parameters vary."""
    jump_parameters: Array | bool = False
    """Marks parameters that only locate a jump, and so have no slope."""
    full_budget_rows: float = np.inf
    """On more rows than this, `minimum` gets only a share of its evaluations."""

    def at(self, rows: Array | slice) -> "SumOfSquares":
        x = {name: column[rows] for name, column in self.x.items()}
        return replace(self, x=x, y=self.y[rows], weights=None if self.weights is None else self.weights[rows])

    def residuals(self, estimates: Array) -> Array:
        try:
            return self.weighted(self.y - self.mean(self.x, estimates))
        except (ArithmeticError, ValueError):
            return np.full(len(self.y), np.nan)

    def jacobian(self, estimates: Array) -> Array:
        """The weighted slopes."""
        try:
            return self.weighted(self.slopes(self.x, estimates))
        except (ArithmeticError, ValueError):
            return np.full((len(estimates), len(self.y)), np.nan)

    def weighted(self, values: Array) -> Array:
        return values if self.weights is None else values * np.sqrt(self.weights)

    @cached_property
    def rounding(self) -> float:
        """A sum of squares that is as good as zero."""
        return float(np.linalg.norm(100 * ROUNDING * self.weighted(self.y)) ** 2)

    def lowest_minimum(self, starts: Sequence[Array], evaluations: int) -> Iterate:
        """The best minimum from some starts, or else the first failure. A long table is first searched on a sample."""
        sample, seen_rss, points = None, list[float](), list[Iterate]()
        if len(self.y) > 4 * SAMPLE_ROWS:
            sample = self.at(np.random.default_rng(0).choice(len(self.y), SAMPLE_ROWS, replace=False))
        for start in starts:
            if sample and sample._rests_on_many_rows(start) and (guide := sample.minimum(start, evaluations)).converged:
                if np.isclose(seen_rss, guide.rss, rtol=1e-10, atol=0).any():
                    continue
                if sample._rests_on_many_rows(guide.estimates):
                    point = self.minimum(guide.estimates, evaluations, near=True)
                    if point.converged:
                        points.append(point)
                        seen_rss.append(guide.rss)
                        continue
            points.append(self.minimum(start, evaluations))
        return min((point for point in points if point.converged), key=lambda point: point.rss, default=points[0])

    def minimum(self, start: Array, evaluations: int, *, near: bool = False) -> Iterate:
        """Search from `start`, with another scaling of the parameters after each failure, or give the lowest failure.

        If the start is `near` the minimum, plain Gauss–Newton is tried first.
        """
        if near and (point := self._polished(start)).converged:
            return point
        failures, share = [], np.clip(self.full_budget_rows / len(self.y), 1 / 40, 1)
        scales: list[Array | float | str] = ["jac", np.where(start == 0, 1, np.abs(start)), 1.0]
        for scale in scales if share >= 0.1 else scales[:1]:
            if (point := self.descend(start, scale, math.ceil(evaluations * share))).converged:
                return point
            failures.append(point)
        return min(failures, key=lambda point: point.rss)

    def descend(self, start: Array, scale: Array | float | str, evaluations: int) -> Iterate:
        """One search, which may or may not converge."""
        point = self._polished(self._search(start, scale, evaluations))
        stalled = self.has_corners and not point.converged and np.isfinite(point.offset)
        return self._follow_corner(point) if stalled else point

    def _rests_on_many_rows(self, estimates: Array) -> bool:
        """Whether every parameter is determined by many rows. The position of a narrow peak is not."""
        squares = self.jacobian(estimates) ** 2
        return bool((squares.max(axis=1) < MOST_ROW_SHARE * squares.sum(axis=1)).all())

    def _search(self, start: Array, scale: Array | float | str, evaluations: int) -> Array:
        # scipy's tests are partly absolute, so the residuals are scaled to the size of the response.
        unit = np.linalg.norm(self.weighted(self.y)) or 1.0
        bounded = np.isfinite(self.low).any() or np.isfinite(self.high).any()
        try:
            result = least_squares(
                # fmin turns NaN into the limit too.
                lambda b: np.maximum(np.fmin(self.residuals(b) / -unit, 1e100), -1e100),
                start,
                lambda b: self.jacobian(b).T / unit,
                bounds=(self.low, self.high),
                method="lm" if isinstance(scale, str) and not bounded else "trf",
                x_scale=scale,
                **{"ftol": 1e-14, "xtol": 1e-14, "gtol": 1e-15, "max_nfev": evaluations},
            )
        except (ValueError, np.linalg.LinAlgError):  # The derivatives overflowed on the way.
            return start
        return result.x

    def _polished(self, estimates: Array) -> Iterate:
        """The sum of squares is flat to rounding near its minimum, so the last digits come from Gauss–Newton."""
        point = self.linearize_at(estimates)
        for _ in range(50):
            moved = self.linearize_at(np.clip(point.estimates + point.step, self.low, self.high))
            reached_bound = moved.free.sum() < point.free.sum()
            no_worse = moved.rss <= point.rss * (1 + 1e-9) or moved.offset <= 1 >= point.offset
            if not (no_worse and (moved.offset < point.offset or reached_bound)):
                break
            point = moved
            if point.offset < 1e-3:
                break
        return point

    def _follow_corner(self, point: Iterate) -> Iterate:
        """Go on by gradient sampling, which does not assume smoothness.

        Each side of a corner has a gradient. The shortest average of those found within a small radius points
        along the corner, and is zero at a minimum. The radius shrinks whenever that direction leads no lower.
        """
        radius, checked = 1e-3, None
        for attempt in range(CORNER_STEPS):
            if radius < 1e-11 or not (np.isfinite(point.offset) and point.root.any()):
                break
            step, slope, on_corner = self._sample_gradients(point, radius)
            if not (attempt or on_corner.any()):  # No corner stopped the search.
                return point
            if slope > MOST_OFFSET and (lower := self._lower_along(point, step)) is not None:
                point = self.linearize_at(lower)
                continue
            if not on_corner.any():
                break
            if slope <= MOST_OFFSET and radius <= MOST_OFFSET:
                checked = on_corner, point
            radius /= 32
        return self._polished(point.estimates) if checked is None else self._ignoring_corner_rows(*checked)

    def _sample_gradients(self, point: Iterate, radius: float) -> tuple[Array, float, Array]:
        """A step, the share of the residuals' length that it would remove, and the rows whose slopes jump nearby."""
        axes = point.root.T[point.root.any(axis=0)] * np.sqrt(point.rss)
        residuals, centre_slopes = self.residuals(point.estimates), self.jacobian(point.estimates)
        descents, on_corner = [centre_slopes @ residuals], np.zeros(len(residuals), dtype=bool)
        for side in np.clip(point.estimates + radius * np.vstack([axes, -axes]), self.low, self.high):
            if np.isfinite(slopes := self.jacobian(side)).all():
                descents.append(slopes @ residuals)
                on_corner |= (
                    np.abs(slopes - centre_slopes) > 0.01 * np.abs(centre_slopes).max(axis=1, keepdims=True)
                ).any(axis=0)
        shortest = _shortest_average(np.array(descents) @ axes.T / point.rss)
        return shortest @ axes, float(np.linalg.norm(shortest)), on_corner

    def _lower_along(self, point: Iterate, step: Array) -> Array | None:
        for share in 0.5 ** np.arange(40):
            moved = np.clip(point.estimates + share * step, self.low, self.high)
            residuals = self.residuals(moved)
            if residuals @ residuals < point.rss * (1 - ROUNDING):
                return moved
        return None

    def _ignoring_corner_rows(self, on_corner: Array, point: Iterate) -> Iterate:
        """Accept a minimum on a corner. Its standard errors ignore the rows there, and so are conservative."""
        weights = ~on_corner * (1.0 if self.weights is None else self.weights)
        held = replace(self, weights=weights, low=-np.inf, high=np.inf, jump_parameters=~point.free)
        rest = held.linearize_at(point.estimates)
        offset = np.inf if rest.unidentified.any() else 0.0
        return point._replace(
            root=rest.root, offset=offset, unidentified=rest.unidentified, corner_rows=int(on_corner.sum())
        )

    def _products(self, estimates: Array) -> tuple[float, float, Array, Array]:
        """y'y, r'r, J'r and J'J. Many rows are taken in blocks that stay in the cache."""
        # Finite differences are not: where a block is flat, its step would grow until it met a corner.
        if self.exact_slopes and len(self.y) > 2 * BLOCK_ROWS:
            blocks = [self.at(slice(k, k + BLOCK_ROWS)) for k in range(0, len(self.y), BLOCK_ROWS)]
            return reduce(add, in_order(lambda block: block._products(estimates), blocks))
        y, residuals, slopes = self.weighted(self.y), self.residuals(estimates), self.jacobian(estimates)
        return float(y @ y), float(residuals @ residuals), slopes @ residuals, slopes @ slopes.T

    def linearize_at(self, estimates: Array) -> Iterate:
        count, (size, rss, descent, gram) = len(estimates), self._products(estimates)
        lengths = np.sqrt(gram.diagonal())
        root, unidentified = np.zeros((count, count)), np.zeros(count, dtype=bool)
        if not np.isfinite([rss, *lengths]).all():
            return Iterate(estimates, np.inf, np.ones(count, dtype=bool), root, np.zeros(count), np.inf, unidentified)
        noise = ROUNDING * (np.sqrt(size) + np.abs(estimates) @ lengths)
        allowed = MOST_OFFSET * np.sqrt(rss) + noise + 1e-300
        # scipy stops just short of a bound. Move onto any bound that lies a tiny step downhill.
        bound = np.where(descent > 0, self.high, self.low)
        free = ~(np.abs(bound - estimates) * lengths <= allowed) | (lengths == 0)
        if (estimates != bound)[~free].any():
            return self.linearize_at(np.where(free, estimates, bound))
        free &= np.logical_not(self.jump_parameters)
        units = np.where(lengths > 0, lengths, 1)[free, None]
        _, squares, right = np.linalg.svd(gram[np.ix_(free, free)] / units / units.T)
        sizes, left = np.sqrt(squares), None
        if (squares < 1 / MAX_INFLATION).any():  # Cross-products would lose too many digits.
            left, sizes, right = np.linalg.svd((self.jacobian(estimates)[free] / units).T, full_matrices=False)
        if (sizes < SINGULAR).any():
            unidentified[free] = np.abs(right[sizes < SINGULAR]).max(axis=0) > 1e-3
            return Iterate(estimates, rss, free, root, np.zeros(count), np.inf, unidentified)
        root[free, : len(sizes)] = right.T / sizes / units
        removable = descent @ root[:, : len(sizes)] if left is None else self.residuals(estimates) @ left
        step = root[:, : len(sizes)] @ removable
        return Iterate(estimates, rss, free, root, step, float(np.linalg.norm(removable) / allowed), unidentified)


def _shortest_average(vectors: Array) -> Array:
    """The point of their convex hull that is nearest to zero."""
    size = np.abs(vectors).max() or 1
    shares, _ = nnls(np.vstack([vectors.T / size, np.ones(len(vectors))]), np.eye(vectors.shape[1] + 1)[-1])
    return shares @ vectors / shares.sum()
