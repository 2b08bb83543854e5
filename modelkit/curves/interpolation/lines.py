"""Interpolation along one input. Each method takes rising x, and is NaN beyond it unless told to extrapolate."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.polynomial import chebyshev
from scipy import interpolate

from modelkit.core.arrays import Array
from modelkit.core.threads import in_order
from modelkit.curves.equations import Window

Evaluate = Callable[[Array], Array]
MOST_LAGRANGE_POINTS = 100


def _nearest(x: Array, y: Array, extrapolate: bool) -> Evaluate:
    """A tie goes to the higher x. A NaN sorts last, and so gets the NaN that ends `values`."""
    first, last = (-np.inf, np.nan) if extrapolate else (x[0], np.nextafter(x[-1], np.inf))
    # Between neighbouring floats, the midpoint could round down onto a point.
    middles = np.maximum((x[:-1] + x[1:]) / 2, np.nextafter(x[:-1], np.inf))
    edges, values = np.r_[first, middles, last], np.r_[np.nan, y, np.nan]
    return lambda at: values[edges.searchsorted(at, side="right")]


def _linear(x: Array, y: Array, extrapolate: bool) -> Evaluate:
    if extrapolate:
        return interpolate.make_interp_spline(x, y, k=1)
    return lambda at: np.interp(at, x, y, left=np.nan, right=np.nan)


def _quadratic(x: Array, y: Array, extrapolate: bool) -> Evaluate:
    spline = interpolate.make_interp_spline(x, y, k=min(2, len(x) - 1))
    return interpolate.PPoly.from_spline(spline, extrapolate=extrapolate)


def lagrange_series(x: Array, y: Array) -> tuple[Window, Array]:
    """The polynomial through all the points, as a Chebyshev series."""
    window = Window.around(x)
    return window, np.linalg.solve(window.columns(x, len(x) - 1).T, y)


def lagrange_is_stable(x: Array) -> bool:
    """Whether the polynomial through these x keeps about six correct digits after rounding."""
    return len(x) <= MOST_LAGRANGE_POINTS and np.linalg.cond(Window.around(x).columns(x, len(x) - 1)) < 1e10


def _lagrange(x: Array, y: Array, extrapolate: bool) -> Evaluate:
    barycentric = interpolate.BarycentricInterpolator(x, y, rng=0)
    window, series = lagrange_series(x, y)

    def evaluate(at: Array) -> Array:
        values, inside = np.full(len(at), np.nan), (at >= x[0]) & (at <= x[-1])
        values[inside] = barycentric(at[inside])
        if extrapolate:  # The barycentric formula loses its digits outside the points.
            values[~inside] = chebyshev.chebval(window.scaled(at[~inside]), series)
        return values

    # The formula takes memory for each pair of a query and a point.
    return lambda at: np.concatenate(list(in_order(evaluate, np.array_split(at, len(at) // 2**15 + 1))))


LINES: dict[str, tuple[str, Callable[..., Evaluate]]] = {
    "nearest": ("The value of the nearest point", _nearest),
    "linear": ("Straight lines between neighbouring points", _linear),
    "quadratic": ("A quadratic spline", _quadratic),
    "spline": ("A cubic spline with not-a-knot ends", interpolate.CubicSpline),
    "pchip": ("Cubic pieces that never overshoot the points", interpolate.PchipInterpolator),
    "makima": ("Modified Akima cubic pieces", partial(interpolate.Akima1DInterpolator, method="makima")),
    "lagrange": ("One polynomial through all the points", _lagrange),
}
"""For each method, its description and a function of `(x, y, extrapolate=)` that builds it."""
