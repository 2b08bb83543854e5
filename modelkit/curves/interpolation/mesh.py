"""Interpolation between scattered points in the plane. A query is a complex number, x + iy."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy import interpolate, spatial

from modelkit.core.arrays import Array
from modelkit.core.threads import holding_workers, in_order

SURFACES = {
    "nearest": "The value of the nearest point",
    "linear": "Flat triangles between the points",
    "cubic": "Clough–Tocher cubic patches on the triangles",
    "natural": "Sibson's natural neighbour weights",
}
BLOCK = 2**17
STRETCH = 1e-7 * np.exp(1j)
"""A slight stretch in an oblique direction, which makes one diagonal of each cell of a grid the shorter."""


class FlatPoints(ValueError):
    """The points lie on one line."""


class CrowdedPoints(ValueError):
    """A point is too near another to be triangulated. The argument is its position."""


class Mesh:
    """Distinct points and their values. All work is on centred coordinates, without which Qhull loses points."""

    def __init__(
        self, points: Array, values: Array, method: str, rounding: tuple[float, ...], *, rescale: bool, break_ties: bool
    ) -> None:
        extent = np.ptp(points, axis=0)
        if len(points) < 3 or not extent.all():
            raise FlatPoints
        self.centre = points.min(axis=0) + extent / 2
        self.scale = extent if rescale else np.full(2, 2.0 ** np.ceil(np.log2(extent.max())))
        self.points, self.values, self.method = (points - self.centre) / self.scale, values, method
        # How far rounding may have moved a point that was meant to lie on the hull.
        self.slack = 1e-14 + 1e-15 * float(np.max(np.abs(self.centre) / self.scale))
        self.input_slack = float(np.hypot(*(rounding / self.scale)))  # The same, for float32 columns too.
        self.stretch = STRETCH if break_ties and method in ("linear", "cubic") else 0
        self.nudge = self.slack * (10 + 1j) if break_ties else 0  # A tie goes to the higher point.
        builders = {"nearest": self._nearest, "linear": self._linear, "cubic": self._cubic, "natural": self._natural}
        try:
            self.hull = self.points[spatial.ConvexHull(self.points).vertices] @ [1, 1j]
            self.middle = self.hull.mean()
            self._inside = builders[method]()
        except spatial.QhullError:
            raise FlatPoints from None

    def __call__(self, x: Array, y: Array, *, extrapolate: bool) -> Array:
        """Values at queries. Outside the hull they are NaN, or else those of the nearest points."""

        def block(start: int) -> Array:
            at = np.empty(len(x[start : start + BLOCK]), dtype=complex)
            for k, (part, given) in enumerate([(at.real, x), (at.imag, y)]):
                np.divide(given[start : start + BLOCK] - self.centre[k], self.scale[k], out=part)
            inside = (np.abs(at.real - self.middle.real) < self._box.real) & (
                np.abs(at.imag - self.middle.imag) < self._box.imag
            )
            borderline = np.flatnonzero(~inside)
            depth = self._depth(at[borderline])
            if (near := (depth < -self.slack) & (depth >= -self.input_slack)).any():
                # Depth is linear on the way to the middle, so this step ends on the hull.
                beside, half = at[borderline[near]], (self.middle - at[borderline[near]]) / 2
                at[borderline[near]] = beside + half * depth[near] / (depth[near] - self._depth(beside + half))
                depth[near] = 0
            inside[borderline] = depth >= -self.slack
            if self.method in ("linear", "cubic"):  # scipy loses digits in the slivers along a straight hull.
                rim = borderline[np.abs(depth) <= self.slack]
                at[rim] += min(10 * self.slack, 1e-3) * (self.middle - at[rim])
            chosen = _search_order(at, inside)
            values = np.full(len(at), np.nan)
            values[chosen] = self._inside(at[chosen])
            if extrapolate:
                outside = ~inside & (np.abs(at) < 1e150)
                values[outside] = self._nearest()(at[outside])
            return values

        return np.concatenate(list(in_order(block, range(0, max(len(x), 1), BLOCK))))

    def _depth(self, at: Array) -> Array:
        """How far each query is inside the edge of the hull that lies in its direction from the middle."""
        corners = self.hull[np.argsort(np.angle(self.hull - self.middle))]
        edges = np.roll(corners, -1) - corners
        with np.errstate(all="ignore"):
            facing = np.angle(corners - self.middle).searchsorted(np.angle(at - self.middle)) - 1
            depth = ((at - corners[facing]) * (edges.conj() / np.abs(edges))[facing]).imag
        return np.where(np.isfinite(depth), depth, -np.inf)

    @cached_property
    def _box(self) -> complex:
        """Half the size of a rectangle about the middle that is well inside the hull, and quick to test."""
        across, up = np.ptp(self.hull.real) / 2, np.ptp(self.hull.imag) / 2
        shares = np.linspace(0.99, 0, 34)
        corners = np.outer(shares, np.array([1, 1, -1, -1]) * across + np.array([1j, -1j, 1j, -1j]) * up)
        fits = (self._depth(self.middle + corners) > self.slack).all(axis=1)
        return complex(across, up) * shares[fits].max(initial=0)

    @cached_property
    def _tree(self) -> Any:
        return spatial.KDTree(self.points)

    def _stretched(self, at: Array) -> Array:
        """Apply the stretch. It is affine, so a query keeps its relative position within its triangle."""
        return _pairs(at + self.stretch * at.conj())

    def _triangulate(self) -> Any:
        triangulation = spatial.Delaunay(self._stretched(self.points @ [1, 1j]))
        if len(triangulation.coplanar):
            raise CrowdedPoints(int(triangulation.coplanar[0, 0]))
        return triangulation

    def _nearest(self) -> Callable[[Array], Array]:
        tree = self._tree
        return lambda at: self.values[tree.query(_pairs(at + self.nudge))[1]]

    def _linear(self) -> Callable[[Array], Array]:
        return self._up_to_hull(interpolate.LinearNDInterpolator(self._triangulate(), self.values))

    def _cubic(self) -> Callable[[Array], Array]:
        # scipy's tolerance for the slopes is absolute, so the values are scaled to [0, 1].
        low, height = self.values.min(), np.ptp(self.values) or 1
        patches = interpolate.CloughTocher2DInterpolator(self._triangulate(), (self.values - low) / height, tol=1e-8)
        unit = self._up_to_hull(patches)
        return lambda at: low + height * unit(at)

    def _up_to_hull(self, surface: Any) -> Callable[[Array], Array]:
        """scipy may find a query on the hull to be just outside it, so such a query is moved slightly inwards."""
        # Builds scipy's search tables before threads share them. BLAS's own threads would slow each tiny solve.
        with holding_workers():
            surface(self.middle.real, self.middle.imag)

        def evaluate(at: Array) -> Array:
            values = surface(self._stretched(at))
            for step in self.slack * np.array([1e2, 1e4]):
                if (missed := np.isnan(values)).any():
                    values[missed] = surface(self._stretched(at[missed] + min(step, 1e-3) * (self.middle - at[missed])))
            return values

        return evaluate

    def _natural(self) -> Callable[[Array], Array]:
        from modelkit.curves.interpolation.sibson import sibson

        triangulation, points = self._triangulate(), self.points @ [1, 1j]
        sides = np.diff(points[triangulation.simplices[:, [0, 1, 2, 0]]])
        heights = (sides[:, 0].conj() * sides[:, 1]).imag / np.abs(sides).max(axis=1)
        # Points in line along the hull make triangles of no height, which have no circumcircle.
        solid = heights > self.slack
        if not solid.any():
            raise FlatPoints
        renumbered = np.append(np.where(solid, np.cumsum(solid) - 1, -1), -1)
        triangles, across = triangulation.simplices[solid], renumbered[triangulation.neighbors[solid]]
        level = np.median(self.values)
        values = self.values - level
        return lambda at: level + sibson(points, values, triangles, across, at, self.slack)


def _pairs(at: Array) -> Array:
    return at.view(float).reshape(-1, 2)


def _search_order(at: Array, inside: Array) -> Array:
    """An index of the queries inside, in a back-and-forth order that makes each triangle search short."""
    some = at[len(at) // 2 :][:512][inside[len(at) // 2 :][:512]]
    if len(some) > 1 and np.abs(np.diff(some)).mean() < 0.02:  # A grid is in such an order already.
        return inside
    chosen = np.flatnonzero(inside)
    side = min(int(np.sqrt(len(chosen))) + 1, 256)
    column, row = ((_pairs(at[chosen]) + 0.5) * (side - 1)).clip(0).astype(np.uint16).T
    return chosen[np.argsort(row * side + np.where(row & 1, side - 1 - column, column), kind="stable")]
