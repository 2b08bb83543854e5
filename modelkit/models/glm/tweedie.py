"""The log-likelihood of a Tweedie whose power is over 1 and at most 2, at the dispersion that maximizes it.

With many zeros the mean deviance is far from that dispersion, and an AIC that used it would choose the wrong power.

The log-likelihood is -deviance / (2 × dispersion), plus a term for each positive response that is a smooth function of
one number: its `size` over the dispersion. So one pass spreads the rows over a grid of sizes, and the search for the
dispersion needs only the grid.
"""

import numpy as np
from scipy.special import gammaln, logsumexp

from modelkit.core.arrays import Array
from modelkit.data.rows import Block, Rows

NODES = range(-2, 4)
"""The points of the grid, counted from the one below a row's size, that interpolate its term."""
TERMS = np.arange(-24, 25)[:, None]
"""The terms of the series that are summed, counted from the largest."""


def tweedie_log_likelihood(power: float, rows: Rows, deviance: float, n: float, *, frequencies: bool) -> float:
    """A weight divides its row's dispersion, unless the weights are `frequencies`."""
    from scipy.optimize import minimize_scalar

    if not deviance > 0:
        return np.inf
    spacing = np.sqrt(power - 1) / 25

    def spread(block: Block) -> tuple[Array, Array, Array]:
        positive = block.y > 0
        logs, ones = np.log(block.y[positive]), np.ones(np.count_nonzero(positive))
        weights = ones if block.w is None else block.w[positive]
        repeats, precisions = (weights, ones) if frequencies else (ones, weights)
        below, beyond = np.divmod(((2 - power) * logs + np.log(precisions)) / spacing, 1)
        cells, places = np.unique(below, return_inverse=True)
        masses = [np.bincount(places, repeats * _lagrange(node, beyond)) for node in NODES]
        return np.add.outer(NODES, cells).ravel(), np.concatenate(masses), np.array([np.sum(repeats * logs)])

    points, masses, logs = rows.sum(spread, combine=lambda left, right: tuple(map(np.append, left, right)))
    points, places = np.unique(points, return_inverse=True)
    masses = np.bincount(places, masses)

    def loss(log_dispersion: float) -> float:
        terms = _saturated(power, np.exp(points * spacing - log_dispersion))
        return float(deviance / 2 * np.exp(-log_dispersion) - masses @ terms)

    # Near a power of 1 the density has a peak for each number of amounts, and so may the likelihood.
    step = np.sqrt(power - 1) / 2
    start = min(np.log(deviance / n) + np.arange(-1.5, 1.5, step), key=loss)
    return float(-minimize_scalar(lambda move: loss(start + move), bracket=(0, step / 4), tol=1e-7).fun - logs.sum())


def _lagrange(node: int, at: Array) -> Array:
    """The weight of one of the `NODES` in the polynomial through them all."""
    return np.prod([(at - other) / (node - other) for other in NODES if other != node], axis=0)


def _saturated(power: float, sizes: Array) -> Array:
    """log(y × density) of a response y that equals its mean. Its size is y to the 2 - power, over the dispersion."""
    # At a large size the exact forms lose their digits, and the saddlepoint approximation has more.
    large, result = sizes > 1e6, np.log(sizes / (2 * np.pi)) / 2
    sizes = sizes[~large]
    if power == 2:
        result[~large] = sizes * np.log(sizes) - sizes - gammaln(sizes)
        return result
    # A Poisson number of gamma amounts. A wide, smooth series is summed by every so many terms.
    rate, shape = sizes / (2 - power), (2 - power) / (power - 1)
    stride = np.maximum(np.floor(0.8 * np.sqrt(rate * (power - 1))), 1)
    counts = np.maximum(np.rint(rate), 1 - TERMS[0] * stride) + TERMS * stride
    poisson = counts * np.log(rate) - rate - gammaln(counts + 1)
    gamma = shape * (counts * np.log(shape * rate) - rate) - gammaln(shape * counts)
    result[~large] = logsumexp(poisson + gamma, axis=0) + np.log(stride)
    return result
