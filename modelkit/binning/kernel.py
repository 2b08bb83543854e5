"""The dynamic programme over (turns made, bins used, last bin). It knows no statistics."""

import numpy as np

from modelkit.core.arrays import Array
from modelkit.core.compiling import kernel


@kernel(nogil=True)
def best_partitions(gain: Array, rate: Array, smoothed: Array, most: int, direction: int) -> tuple[Array, Array]:
    """Tabulate the best partitions of a row of pre-bins whose rates first go in `direction`, and may then turn once.

    `gain[i, j]`, `rate[i, j]` and `smoothed[i, j]` describe one bin of pre-bins i to j - 1; a forbidden bin has gain
    -inf. Both rates must move strictly, and the same way. A `direction` of 0 allows any rates.

    `best[t, k, i, j]` is the top total over pre-bins 0 to j - 1 in k + 1 bins with t turns, the last bin starting at
    i. `before` holds 2h + s for the state (s, k - 1, h, i) that it came from. Takes O(most * n**3) time for n pre-bins.
    """
    size = len(gain)
    best = np.full((2, most, size, size), -np.inf)
    before = np.zeros((2, most, size, size), dtype=np.int16)
    best[0, 0, 0] = gain[0]
    # For the bins that end at i: their best totals by the number of bins, without a turn and with or without one.
    straight, either = np.empty((size, most)), np.empty((size, most))
    top, source = np.empty((2, most)), np.zeros((2, most), dtype=np.int64)
    for i in range(1, size - 1):
        for h in range(i):
            for k in range(most):
                straight[h, k], either[h, k] = best[0, k, h, i], max(best[0, k, h, i], best[1, k, h, i])
        for j in range(i + 1, size):
            if direction != 0 or j == i + 1:
                top[:] = -np.inf
                for h in range(i):
                    step = direction * (rate[i, j] - rate[h, i])
                    smoothed_step = direction * (smoothed[i, j] - smoothed[h, i])
                    if direction == 0 or (step > 0 and smoothed_step > 0):
                        for k in range(most - 1):
                            if straight[h, k] > top[0, k]:
                                top[0, k], source[0, k] = straight[h, k], h
                    elif step < 0 and smoothed_step < 0:
                        for k in range(most - 1):
                            if either[h, k] > top[1, k]:
                                top[1, k], source[1, k] = either[h, k], h
            for t in range(2):
                for k in range(most - 1):
                    h = source[t, k]
                    best[t, k + 1, i, j] = top[t, k] + gain[i, j]
                    before[t, k + 1, i, j] = 2 * h + (t == 1 and either[h, k] > straight[h, k])
    return best, before
