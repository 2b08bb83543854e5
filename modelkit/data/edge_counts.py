"""The compiled loop that puts numbers in ranges."""

import numpy as np

from modelkit.core.arrays import Array
from modelkit.core.compiling import kernel


@kernel(nogil=True)
def count_edges(values: Array, edges: Array, counts: Array) -> None:
    """Set `counts` to the number of edges at or below each value. Runs of values stay in the fastest cache."""
    run, padded = np.empty(512, dtype=np.int64), np.full(len(edges) + 3, np.nan)
    for k in range(len(edges)):
        padded[k] = edges[k]
    for first in range(0, len(values), len(run)):
        some, out = values[first : first + len(run)], counts[first:]
        run[:] = 0
        for k in range(0, len(edges), 4):
            a, b, c, d = padded[k], padded[k + 1], padded[k + 2], padded[k + 3]
            for i in range(len(some)):
                run[i] += (some[i] >= a) + (some[i] >= b) + (some[i] >= c) + (some[i] >= d)
        for i in range(len(some)):
            out[i] = run[i]
