"""The compiled inner loop of the search for least-squares subsets.

A node is a model, some of whose terms are free to leave. It holds the inverse cross-products C and the coefficients
b of those terms, so that dropping the columns D raises the RSS by b[D]' inv(C[D, D]) b[D]. The free terms stand in
order of falling cost; child i drops term i and fixes those before it.

Two bounds cut a child. Dropping several terms costs at least as much as dropping any one of them. It also costs at
least 2u'b - u'Cu for any u on their columns. Give u the signs of b, and only those entries of C that agree with the
signs can hurt; moving them onto the diagonal leaves a sum with one `share` for each term, whatever leaves with it.

The helpers are inlined and the arrays made by the caller, which spares reference counting and compile time.
"""

from typing import Any

import numpy as np
from numba.extending import register_jitable

from modelkit.core.arrays import Array
from modelkit.core.compiling import kernel
from modelkit.selection.workspace import FIXED, FREE, GONE, NodeScratch, Root, RssLimits, Stack, TurnResult, workspace

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz"}, "_nrt": False}
inlined = register_jitable(forceinline=True, **_OPTIONS)


def explore(root: Root, limits: RssLimits, tasks: Array, budget: int, *, descend: bool = True) -> TurnResult:
    """Search below each task, a row of GONE, FIXED and FREE, for about `budget` nodes.

    Without `descend`, what remains is the children of the tasks.
    """
    terms = len(root.widths)
    stack, scratch, out = workspace(root, limits, len(tasks) + terms * (terms if descend else len(tasks)))
    left, wanted, nodes = _explore(root, limits, stack, scratch, tasks, out, budget, descend, root.needs.any())
    return TurnResult(out.remaining[:left].copy(), out.models[:wanted], out.scores[:wanted], nodes)


@kernel(nogil=True, **_OPTIONS)
def _explore(
    root: Root,
    limits: RssLimits,
    stack: Stack,
    node: NodeScratch,
    tasks: Array,
    out: TurnResult,
    budget: int,
    descend: bool,
    nested: bool,
) -> tuple[int, int, int]:
    terms = len(root.widths)
    nodes = level = taken = left = wanted = 0
    while level or taken < len(tasks):
        parent, first, free = level, 0, 0
        if parent:
            first = _next_child(stack, parent)
            if first < 0:
                level -= 1
                continue
            free = _mark_child(root, stack, node, parent, first, nested)
        else:
            for t in range(terms):
                node.gone_at[t], node.order[free] = 0 if tasks[taken, t] == GONE else terms + 1, t
                free += tasks[taken, t] == FREE
            taken += 1
        if nodes >= budget or wanted == len(out.models) or (parent and not descend):
            _write_task(stack, node, parent, free, out.remaining[left])
            left += 1
            continue
        nodes += 1
        child, last = parent + 1, stack.free[parent] if nested or not parent else first + 1
        dropped = _eliminate(stack, node, parent, first, last)
        if stack.rss[child] <= _rss_limit(limits, stack.size[child], stack.parameters[child]):
            _write_task(stack, node, parent, 0, out.models[wanted])
            out.scores[wanted, 0], out.scores[wanted, 1] = stack.rss[child], stack.parameters[child]
            wanted += 1
            _tighten(limits, node.leaders, stack.rss[child], stack.size[child], stack.parameters[child])
        free = _rank(root, limits, stack, node, parent, free, dropped, nested)
        if free:
            _push(stack, node, parent, first, free, dropped)
            _find_shares(stack, node, child)
            level = child
    return left, wanted, nodes


@inlined
def _rss_limit(limits: RssLimits, size: int, parameters: int) -> float:
    return max(limits.by_size[size], limits.by_parameters[parameters]) if limits.by_size[size] >= 0 else -1.0


@inlined
def _next_child(stack: Stack, parent: int) -> int:
    """The cheapest child yet unseen that may hold a wanted model, or -1."""
    for j in range(stack.unseen[parent] - 1, -1, -1):
        for d in range(stack.fewest[parent], min(stack.most[parent], stack.free[parent] - j) + 1):
            least_rise = max(stack.cost[parent, j], stack.share[parent, j] + stack.cheapest[parent, d - 1])
            if least_rise <= stack.room[parent, d]:
                stack.unseen[parent] = j
                return j
    return -1


@inlined
def _mark_child(root: Root, stack: Stack, node: NodeScratch, parent: int, first: int, nested: bool) -> int:
    """Mark a term and those that contain it as gone, and list the later ones as free."""
    terms, leaving, free = len(root.widths), stack.term[parent, first], 0
    for t in range(terms):
        node.gone_at[t] = terms + 1 if node.gone_at[t] >= parent else node.gone_at[t]
    node.gone_at[leaving] = parent
    for j in range(first + 1, stack.free[parent]):
        if nested and root.needs[stack.term[parent, j], leaving]:
            node.gone_at[stack.term[parent, j]] = parent
        else:
            node.order[free] = j
            free += 1
    return free


@inlined
def _write_task(stack: Stack, node: NodeScratch, parent: int, free: int, row: Array) -> None:
    for t in range(len(row)):
        row[t] = GONE if node.gone_at[t] <= parent else FIXED
    for k in range(free):
        row[stack.term[parent, node.order[k]]] = FREE


@inlined
def _eliminate(stack: Stack, node: NodeScratch, parent: int, first: int, last: int) -> int:
    """Take the terms just marked out of the parent's fit, and give the number of their columns."""
    low, high, rows = np.uintp(stack.start[parent, first]), np.uintp(stack.start[parent, stack.free[parent]]), node.rows
    rss, size, dropped = stack.rss[parent], stack.size[parent], 0
    for c in range(low, high):
        node.b[c], node.diagonal[c] = stack.coefficient[parent, c], stack.inverse[parent, c, c]
    for j in range(first, last):
        if node.gone_at[stack.term[parent, j]] != parent:
            continue
        size -= 1
        for pivot in range(stack.start[parent, j], stack.start[parent, j + 1]):
            factor = 1 / np.sqrt(node.diagonal[pivot])
            effect = node.b[pivot] * factor
            _load_row(stack, node, parent, pivot, dropped, low, high)
            for c in range(low, high):
                rows[dropped, c] = value = node.line[c] * factor
                node.b[c] -= effect * value
                node.diagonal[c] -= value * value
            rss += effect * effect
            dropped += 1
    stack.rss[parent + 1], stack.size[parent + 1] = rss, size
    stack.parameters[parent + 1] = stack.parameters[parent] - dropped
    return dropped


@inlined
def _load_row(stack: Stack, node: NodeScratch, parent: int, row: int, dropped: int, low: Any, high: Any) -> None:
    """Put a row of the node's C in `line`."""
    for c in range(low, high):
        node.line[c] = stack.inverse[parent, row, c]
    for r in range(dropped):
        weight = node.rows[r, row]
        for c in range(low, high):
            node.line[c] -= weight * node.rows[r, c]


@inlined
def _cost(stack: Stack, node: NodeScratch, parent: int, j: int, dropped: int) -> float:
    """A lower bound on how much the RSS rises if a term is dropped, found without inverting its block of C.

    With the term's coefficients b, the rise is b' inv(C) b, which is at least (b'b)² / b'Cb. The two are equal for a
    term of one column, and close if its columns are orthonormal.
    """
    begin, end = stack.start[parent, j], stack.start[parent, j + 1]
    length = spread = 0.0
    for c in range(begin, end):
        _load_row(stack, node, parent, c, dropped, np.uintp(begin), np.uintp(end))
        length += node.b[c] ** 2
        for other in range(begin, end):
            spread += node.b[c] * node.line[other] * node.b[other]
    return length**2 / spread if spread > 0 else 0.0


@inlined
def _rank(
    root: Root, limits: RssLimits, stack: Stack, node: NodeScratch, parent: int, free: int, dropped: int, nested: bool
) -> int:
    """Sort the free terms by cost, find the room for each number of drops, and fix those that fit in none."""
    order, cost, child, extra, widest = node.order, node.cost, parent + 1, 0, 1
    for k in range(free):
        j = order[k]
        begin, width = stack.start[parent, j], stack.start[parent, j + 1] - stack.start[parent, j]
        if width == 1:
            cost[k] = node.b[begin] ** 2 / node.diagonal[begin]
        else:
            cost[k] = _cost(stack, node, parent, j, dropped)
            extra, widest = extra + max(width - 1, 0), max(widest, width)
    # A term costs as much as any that contains it, and the sort is stable, so it stays ahead of those.
    for k in range(free if nested else 0):
        for later in range(k + 1, free):
            if root.needs[stack.term[parent, order[later]], stack.term[parent, order[k]]]:
                cost[k] = max(cost[k], cost[later])
    for k in range(1, free):
        j, value, at = order[k], cost[k], k
        while at and cost[at - 1] < value:
            order[at], cost[at] = order[at - 1], cost[at - 1]
            at -= 1
        order[at], cost[at] = j, value

    fewest, most, largest, left = free + 1, 0, -1.0, stack.size[parent] - stack.size[child]
    for d in range(1, (min(free, stack.most[parent] - left) if parent else free) + 1):
        parameters = max(stack.parameters[child] - min(d * widest, d + extra), 0)
        room = _rss_limit(limits, stack.size[child] - d, parameters) - stack.rss[child]
        if room < cost[free - d] or (parent and stack.room[parent, d + left] < 0):
            room = -1.0
        else:
            fewest, most, largest = min(fewest, d), d, max(largest, room)
        stack.room[child, d] = room
    stack.fewest[child], stack.most[child], kept = fewest, most, 0
    for k in range(free):
        order[kept], stack.cost[child, kept] = order[k], cost[k]
        kept += cost[k] <= largest
    return kept


@inlined
def _push(stack: Stack, node: NodeScratch, parent: int, first: int, free: int, dropped: int) -> None:
    """Write the node's C and b, with the terms in their new order."""
    child, columns = parent + 1, 0
    for k in range(free):
        j = node.order[k]
        for c in range(stack.start[parent, j], stack.start[parent, j + 1]):
            node.source[columns], stack.coefficient[child, columns] = c, node.b[c]
            columns += 1
        stack.term[child, k], stack.start[child, k + 1] = stack.term[parent, j], columns
    stack.free[child] = free
    low, high = np.uintp(stack.start[parent, first]), np.uintp(stack.start[parent, stack.free[parent]])
    for i in range(columns):
        _load_row(stack, node, parent, node.source[i], dropped, low, high)
        for c in range(columns):
            stack.inverse[child, i, c] = node.line[np.uintp(node.source[c])]


@inlined
def _find_shares(stack: Stack, node: NodeScratch, child: int) -> None:
    """Find each term's share, and close the numbers of drops whose smallest shares overrun their room."""
    free, u, ranked = stack.free[child], node.line, node.ranked
    columns = stack.start[child, free]
    for c in range(columns):
        u[c] = stack.coefficient[child, c] / stack.inverse[child, c, c]
    for k in range(free):
        share = 0.0
        for i in range(stack.start[child, k], stack.start[child, k + 1]):
            spread, weight = 0.0, u[i]
            for c in range(columns):
                spread += max(weight * stack.inverse[child, i, c] * u[c], 0.0)
            share += (stack.coefficient[child, i] * weight) ** 2 / spread if spread > 0 else 0.0
        stack.share[child, k], at = share, k
        while at and ranked[at - 1] < share:
            ranked[at] = ranked[at - 1]
            at -= 1
        ranked[at] = share
    fewest, most = free + 1, 0
    for d in range(1, stack.most[child] + 1):
        stack.cheapest[child, d] = stack.cheapest[child, d - 1] + ranked[free - d]
        if stack.cheapest[child, d] > stack.room[child, d]:
            stack.room[child, d] = -1.0
        else:
            fewest, most = min(fewest, d), d
    stack.fewest[child], stack.most[child], stack.unseen[child] = fewest, most, free + 1 - fewest


@inlined
def _tighten(limits: RssLimits, leaders: Array, rss: float, size: int, parameters: int) -> None:
    """Enter a model among the `leaders` of its size, and in their last row, which is for all sizes."""
    rss += limits.margin * (rss - limits.base)
    if limits.per_size:
        limits.by_size[size] = min(limits.by_size[size], _insert(leaders[size], limits.per_size, rss))
    loss = _insert(leaders[-1], limits.overall, rss * limits.scale[parameters] + limits.offset[parameters])
    for k in range(len(limits.scale) if loss < np.inf else 0):
        limits.by_parameters[k] = min(limits.by_parameters[k], (loss - limits.offset[k]) / limits.scale[k])


@inlined
def _insert(ascending: Array, count: int, value: float) -> float:
    """Keep the `count` smallest values, and return the largest of those."""
    for at in range(count):
        if value < ascending[at]:
            ascending[at], value = value, ascending[at]
    return ascending[count - 1]
