"""How far a distribution over bins has moved."""

import numpy as np
from scipy.special import chdtri, xlogy

from modelkit.core.arrays import Array

MODERATE, LARGE = 0.10, 0.25
"""The customary thresholds of PSI."""
SHIFTED = ("moderate", "large")


def psi_parts(expected: Array, actual: Array) -> Array:
    """Each bin's part of the population stability index, from two sets of counts.

    An empty bin would make it infinite, so it counts as half a row, or as the other side's share if that is less.
    """
    old, new = expected / expected.sum(), actual / actual.sum()
    old, new = (
        np.where(old > 0, old, np.minimum(0.5 / expected.sum(), new)),
        np.where(new > 0, new, np.minimum(0.5 / actual.sum(), old)),
    )
    return (new - old) * np.log(np.divide(new, old, out=np.ones(len(old)), where=old > 0))


def psi_limit(expected: Array, actual: Array, tests: int = 1) -> float:
    """The PSI that samples of these sizes from one population exceed, in any of so many `tests`, one time in twenty.

    The deviance follows chi-square better than the PSI, which nearly empty bins inflate. The limit allows for that.
    """
    if not (df := np.count_nonzero(expected + actual) - 1):
        return 0.0
    counts = np.array([expected, actual])[:, expected + actual > 0]
    deviance = 2 * xlogy(counts, counts * counts.sum() / np.outer(counts.sum(axis=1), counts.sum(axis=0))).sum()
    inflated = psi_parts(expected, actual).sum() / deviance if deviance > 1e-6 else 0.0
    return float(chdtri(df, 0.05 / tests) * max(1 / expected.sum() + 1 / actual.sum(), inflated))


def shift_word(psi: float, limit: float) -> str:
    """A shift is "moderate" or "large" only if it passes both the customary threshold and the limit of chance."""
    return "small" if psi < MODERATE else "chance" if psi <= limit else "moderate" if psi < LARGE else "large"
