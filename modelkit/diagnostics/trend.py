"""A smooth trend through points, to guide the eye in residual plots."""

import numpy as np

from modelkit.core.arrays import Array

MOST_POINTS = 300


def trend(x: Array, y: Array) -> tuple[Array, Array]:
    """LOWESS, through the means of groups of neighbours when there are many points. Empty if there are too few."""
    from statsmodels.nonparametric.smoothers_lowess import lowess

    usable = np.isfinite(y)
    order = np.argsort(x[usable], kind="stable" if len(x) < 10_000 else None)
    starts = np.unique(np.arange(MOST_POINTS) * len(order) // MOST_POINTS)
    if len(order) < 20:
        return np.zeros(0), np.zeros(0)
    sizes = np.diff(np.append(starts, len(order)))
    x, y = (np.add.reduceat(values[usable][order], starts) / sizes for values in (x, y))
    if len(np.unique(np.round((x - x[0]) / (np.ptp(x) or 1), 6))) < 10:
        return np.zeros(0), np.zeros(0)
    with np.errstate(all="ignore"):
        return x, lowess(y, x, frac=0.6 if len(x) < 100 else 0.4, it=0, is_sorted=True, return_sorted=False)
