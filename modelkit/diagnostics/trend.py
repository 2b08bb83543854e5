"""A smooth trend through points, to guide the eye in residual plots."""

import numpy as np
from scipy.special import ndtri

from modelkit.core.arrays import Array

MOST_POINTS = 300


def normal_quantiles(residuals: Array) -> tuple[Array, Array]:
    """The points of a normal Q-Q plot: the expected quantiles, and the finite residuals in order."""
    ordered = np.sort(residuals[np.isfinite(residuals)])
    return ndtri((np.arange(len(ordered)) + 0.5) / len(ordered)), ordered


def trend(x: Array, y: Array) -> tuple[Array, Array]:
    """LOWESS, through the means of groups of neighbours when there are many points. Empty if there are too few."""
    usable = np.isfinite(y)
    order = np.argsort(x[usable], kind="stable" if len(x) < 10_000 else None)
    starts = np.unique(np.arange(MOST_POINTS) * len(order) // MOST_POINTS)
    if len(order) < 20:
        return np.zeros(0), np.zeros(0)
    sizes = np.diff(np.append(starts, len(order)))
    x, y = (np.add.reduceat(values[usable][order], starts) / sizes for values in (x, y))
    if len(np.unique(np.round((x - x[0]) / (np.ptp(x) or 1), 6))) < 10:
        return np.zeros(0), np.zeros(0)
    return x, local_lines(x, y, 0.6 if len(x) < 100 else 0.4)


def local_lines(x: Array, y: Array, share: float) -> Array:
    """At each x, the line through the nearest `share` of the points, with tricube weights.

    It is statsmodels' `lowess` with `it=0`, whose import would take longer than the rest of a report.
    """
    offsets = x - x[:, None]
    reach = np.sort(np.abs(offsets))[:, [int(share * len(x) + 1e-10) - 1]]
    offsets = np.divide(offsets, reach, out=np.sign(offsets), where=reach > 0)
    weights = np.maximum(1 - np.abs(offsets) ** 3, 0) ** 3
    weights /= weights.sum(axis=1, keepdims=True)
    middle = np.sum(weights * offsets, axis=1, keepdims=True)
    spread = np.maximum(np.sum(weights * (offsets - middle) ** 2, axis=1, keepdims=True), 1e-12)
    return (weights * (1 - middle * (offsets - middle) / spread)) @ y
