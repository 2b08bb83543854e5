"""The arrays on which the compiled search for subsets works. They are apart from it so that numba can load late."""

from typing import NamedTuple

import numpy as np

from modelkit.core.arrays import Array

GONE, FIXED, FREE = 0, 1, 2
"""The state of a term in a task, which stands for all the models with its fixed terms and any of its free ones."""
MODELS_PER_TURN = 1000


class Root(NamedTuple):
    """A well-conditioned model. Free term t has `widths[t]` columns, and `needs[t, u]` if it contains term u."""

    inverse: Array
    coefficients: Array
    widths: Array
    needs: Array
    rss: float
    size: int
    parameters: int


class RssLimits(NamedTuple):
    """A model is wanted if its RSS is within `by_size[terms]` or `by_parameters[parameters]`.

    A negative limit closes a size. The criterion ranks models as `rss * scale[parameters] + offset[parameters]`
    does. The best `per_size` of each size and `overall` of all tighten the limits in place, leaving a `margin`
    for rounding error, as a share of the RSS beyond `base`.
    """

    by_size: Array
    by_parameters: Array
    scale: Array
    offset: Array
    per_size: int
    overall: int
    margin: float
    base: float


class Stack(NamedTuple):
    """The nodes from the root to the one in hand, a row for each."""

    inverse: Array
    coefficient: Array
    term: Array
    start: Array
    """Where each free term's columns begin."""
    cost: Array
    share: Array
    cheapest: Array
    """The sum of the d smallest shares."""
    room: Array
    """How far the RSS may rise if d more terms leave; negative where that is known to be impossible."""
    rss: Array
    free: Array
    size: Array
    parameters: Array
    unseen: Array
    """How many children are still to be visited."""
    fewest: Array
    most: Array
    """With `fewest`, the range of how many more terms may leave in a wanted model."""


class NodeScratch(NamedTuple):
    """The node in hand, on its parent's columns: its C is the parent's less the outer product of each of `rows`."""

    rows: Array
    b: Array
    diagonal: Array
    line: Array
    cost: Array
    ranked: Array
    order: Array
    """The parent's positions of the free terms."""
    source: Array
    gone_at: Array
    """The level below which each term is out of the model."""
    leaders: Array


class TurnResult(NamedTuple):
    """The tasks that remain; the wanted models, as rows of the same kind, and their RSS and parameters."""

    remaining: Array
    models: Array
    scores: Array
    nodes: int


def workspace(root: Root, limits: RssLimits, tasks: int) -> tuple[Stack, NodeScratch, TurnResult]:
    """Room for one turn that leaves at most so many `tasks`, with the root at level 0 of the stack."""
    terms, width = len(root.widths), len(root.coefficients)
    levels, longest = terms + 2, max(width, terms)
    stack = Stack._make(
        [
            np.empty((levels, width, width)),
            np.empty((levels, width)),
            *np.zeros((2, levels, terms + 1), np.intp),
            *np.zeros((4, levels, terms + 1)),
            np.empty(levels),
            *np.zeros((6, levels), np.intp),
        ]
    )
    stack.inverse[0], stack.coefficient[0] = root.inverse, root.coefficients
    stack.term[0], stack.start[0, 1:] = np.arange(terms + 1), root.widths.cumsum()
    stack.rss[0], stack.free[0], stack.size[0], stack.parameters[0] = root.rss, terms, root.size, root.parameters
    leaders = np.full((len(limits.by_size) + 1, max(limits.per_size, limits.overall)), np.inf)
    scratch = NodeScratch._make(
        [np.empty((width, width)), *np.empty((5, longest)), *np.empty((3, longest), np.intp), leaders]
    )
    remaining, models = np.empty((tasks, terms), np.int8), np.empty((MODELS_PER_TURN, terms), np.int8)
    return stack, scratch, TurnResult(remaining, models, np.empty((MODELS_PER_TURN, 2)), 0)
