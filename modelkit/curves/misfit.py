"""Noticing that a curve has the wrong shape."""

import numpy as np

from modelkit.core.arrays import Array
from modelkit.curves.interpolation.points import Points

WAVES = (
    "The residuals run in waves (p < 0.01): the curve misses some of the shape, or neighbouring errors are related. "
    "Either way its limits are too narrow."
)
MOST_ROWS = 20_000
STRETCHES = 200
ONE_PERCENT = 2.326
"""Of the normal distribution lies above this."""


def runs_in_waves(points: Points, fitted: Array) -> bool:
    """Whether the mean residuals of neighbouring stretches of the one input are alike beyond chance."""
    if len(points.inputs) > 1 or (known := points.sample.variables[points.inputs[0]]).categorical:
        return False
    rows = slice(None, None, len(fitted) // MOST_ROWS + 1)
    stretch = ((points.column()[rows] - known.low) / (known.high - known.low or 1) * STRETCHES).round().astype(int)
    residuals = points.y[rows] - fitted[rows]
    weights = None if points.sample.weights is None else points.sample.weights[rows]
    totals = np.bincount(stretch, residuals if weights is None else residuals * weights)
    sizes = np.bincount(stretch, weights)
    scaled = totals[sizes > 0] / np.sqrt(sizes[sizes > 0])
    # The sum of products is judged by its own spread, so that an uneven variance does not pass for a wave.
    products = scaled[1:] * scaled[:-1] / (scaled @ scaled or 1)
    return bool(products.sum() > ONE_PERCENT * np.sqrt(products @ products))
