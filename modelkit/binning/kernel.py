"""The dynamic programme over (turns made, bins used, last bin). It knows no statistics."""

import numpy as np
from numba import njit

from modelkit.core.arrays import Array


@njit(cache=True, nogil=True)
def best_partitions(gain: Array, rate: Array, smoothed: Array, most: int, direction: int) -> tuple[Array, Array]:
    """Tabulate the best partitions of a row of cells whose rates first go in `direction`, and may then turn once.

    `gain[i, j]`, `rate[i, j]` and `smoothed[i, j]` describe one bin of cells i to j - 1; a forbidden bin has gain
    -inf. Both rates must move strictly, and the same way. A `direction` of 0 allows any rates.

    `best[t, k, i, j]` is the top total over cells 0 to j - 1 in k + 1 bins with t turns, the last bin starting at
    i. `before` holds 2h + s for the state (s, k - 1, h, i) that it came from. Takes O(most * cells**3) time.
    """
    size = len(gain)
    best = np.full((2, most, size, size), -np.inf)
    before = np.zeros((2, most, size, size), dtype=np.int16)
    best[0, 0, 0] = gain[0]
    for i in range(1, size - 1):
        for h in range(i):
            for k in range(1, min(most, h + 2)):
                straight, turned = best[0, k - 1, h, i], best[1, k - 1, h, i]
                either = max(straight, turned)
                if either == -np.inf:
                    continue
                for j in range(i + 1, size):
                    step = direction * (rate[i, j] - rate[h, i])
                    smoothed_step = direction * (smoothed[i, j] - smoothed[h, i])
                    if direction == 0 or (step > 0 and smoothed_step > 0):
                        if straight + gain[i, j] > best[0, k, i, j]:
                            best[0, k, i, j], before[0, k, i, j] = straight + gain[i, j], 2 * h
                    elif step < 0 and smoothed_step < 0 and either + gain[i, j] > best[1, k, i, j]:
                        best[1, k, i, j], before[1, k, i, j] = either + gain[i, j], 2 * h + (turned > straight)
    return best, before
