"""How far a distribution over bins has moved."""

import numpy as np
from scipy.special import chdtri

from modelkit.core.arrays import Array

MODERATE, LARGE = 0.10, 0.25
"""The customary limits of PSI."""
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


def psi_limit(expected: Array, actual: Array) -> float:
    """The PSI that two samples of these sizes from one population exceed one time in twenty."""
    df = np.count_nonzero(expected + actual) - 1
    return float(chdtri(df, 0.05) * (1 / expected.sum() + 1 / actual.sum())) if df else 0.0


def shift_word(psi: float, limit: float) -> str:
    """A shift is "moderate" or "large" only if it passes both the customary limit and that of chance."""
    return "small" if psi < MODERATE else "chance" if psi <= limit else "moderate" if psi < LARGE else "large"
