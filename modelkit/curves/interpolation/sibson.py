"""Sibson's natural neighbour interpolation on a Delaunay triangulation.

Were a query added to the points, its Voronoi cell would take area from its neighbours' cells. Those areas are the
weights. Triangles run anticlockwise, and `across[t, k]` is the one opposite corner k of triangle t, or -1.
"""

import numpy as np

from modelkit.core.arrays import Array
from modelkit.core.compiling import kernel

Point = complex  # Plane vectors, relative to the query.


@kernel(inline="always")
def _cross(a: Point, b: Point) -> float:
    return a.real * b.imag - a.imag * b.real


@kernel(inline="always")
def _square(a: Point) -> float:
    return a.real * a.real + a.imag * a.imag


@kernel(error_model="numpy")
def _circumcentre(a: Point, b: Point) -> Point:
    """The centre of the circle through the origin, a and b."""
    return (a * _square(b) - b * _square(a)) * complex(0, 0.5 / _cross(a, b))


@kernel()
def _locate(points: Array, triangles: Array, across: Array, query: Point, triangle: int) -> int:
    """Walk from a triangle to the one that holds the query."""
    for _ in range(len(triangles)):
        for k in range(3):
            a, b = points[triangles[triangle, k - 2]] - query, points[triangles[triangle, k - 1]] - query
            if _cross(a, b) < 0 and across[triangle, k] >= 0:
                triangle = across[triangle, k]
                break
        else:
            break
    return triangle


@kernel()
def _encircles(points: Array, corners: Array, query: Point) -> bool:
    a, b, c = points[corners[0]] - query, points[corners[1]] - query, points[corners[2]] - query
    return _square(a) * _cross(b, c) + _square(b) * _cross(c, a) + _square(c) * _cross(a, b) > 0


@kernel(error_model="numpy")
def _planar(points: Array, values: Array, corners: Array, query: Point) -> float:
    total = weighted = 0.0
    for k in range(3):
        area = _cross(points[corners[k - 2]] - query, points[corners[k - 1]] - query)
        total, weighted = total + area, weighted + area * values[corners[k]]
    return weighted / total


@kernel(nogil=True, error_model="numpy")
def sibson(points: Array, values: Array, triangles: Array, across: Array, queries: Array, slack: float) -> Array:
    """Interpolate at queries inside the hull. Each takes constant time if it lies near the one before.

    The triangles whose circumcircles hold the query form its cavity. The area taken from a neighbour is a polygon
    of their circumcentres and of those that the query makes with the cavity's rim, so the shoelace formula gives
    it edge by edge. Within `slack` of a point or of the hull, where such a circle degenerates, the limit is linear.
    """
    answers = np.empty(len(queries))
    cavity = np.empty(len(triangles), dtype=np.int64)
    entered_by = np.full(len(triangles), -1)
    home = 0
    for i, query in enumerate(queries):
        home = _locate(points, triangles, across, query, home)
        cavity[0], entered_by[home] = home, i
        size, done, total, weighted, degenerate = 1, 0, 0.0, 0.0, False
        while done < size and not degenerate:
            triangle, done = cavity[done], done + 1
            corners = triangles[triangle]
            first = points[corners[0]]
            centre = _circumcentre(points[corners[1]] - first, points[corners[2]] - first) + (first - query)
            for k in range(3):
                a, b, other = points[corners[k - 2]] - query, points[corners[k - 1]] - query, across[triangle, k]
                if other >= 0 and entered_by[other] != i and _encircles(points, triangles[other], query):
                    cavity[size], entered_by[other] = other, i
                    size += 1
                if other >= 0 and entered_by[other] == i:
                    from_a = _cross((a + b) * 0.5, centre)
                    from_b = -from_a
                elif _cross(a, b) > slack * np.sqrt(_square(b - a)):
                    rim = _circumcentre(a, b)
                    from_a, from_b = _cross(a * 0.5 - centre, rim), _cross(centre - b * 0.5, rim)
                else:
                    degenerate = True
                    break
                total += from_a + from_b
                weighted += from_a * values[corners[k - 2]] + from_b * values[corners[k - 1]]
        answers[i] = _planar(points, values, triangles[home], query) if degenerate else weighted / total
    return answers
