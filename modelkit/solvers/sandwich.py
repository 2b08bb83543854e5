"""Robust covariances as sums over blocks, so that they need no copy of the design matrix."""

from collections.abc import Callable

import numpy as np

from modelkit.core.arrays import Array
from modelkit.data.matrix import Matrix
from modelkit.data.rows import Block, Rows

Scores = Callable[[Block], tuple[Array, Array]]
"""Gives each row's weighted score, which is its residual under a canonical link, and its weight in the information.

A model with several linear predictors gives each row's score for every parameter, a line for each.
"""


class FullLeverage(ArithmeticError):
    """The model fits some row exactly, whatever its response."""


def row_meat(rows: Rows, scores: Scores, bread: Array, *, leverage_power: int, dense: bool, frequencies: bool) -> Array:
    """The sum of squared scores, each over (1 - leverage) to a power: 0, 1 and 2 give HC0, HC2 and HC3.

    With `frequencies`, each repeat of a row has a score and a leverage of its own.
    """

    def meat(block: Block) -> Array:
        residuals, weights = scores(block)
        repeats = block.w if frequencies and block.w is not None else 1
        residuals = residuals / np.sqrt(repeats)
        if residuals.ndim == 2:
            return residuals @ residuals.T
        if not leverage_power:
            return block.x.gram(residuals**2)
        spare = 1 - weights / repeats * block.x.quadratic(bread)
        if spare.min() < 1e-9:
            raise FullLeverage
        return block.x.gram(residuals**2 / spare**leverage_power)

    return rows.sum(meat, dense=dense)


def cluster_meat(rows: Rows, scores: Scores, clusters: Array, *, dense: bool) -> Array:
    """The sum of squared cluster totals of the scores."""

    def meat(block: Block) -> tuple[Array, list[tuple[int, Array]]]:
        ids = clusters[block.at]
        starts = np.flatnonzero(np.append(True, ids[1:] != ids[:-1]))
        residuals = scores(block)[0]
        x, values = (Matrix(residuals), np.ones(len(ids))) if residuals.ndim == 2 else (block.x, residuals)
        totals, runs = x.totals(values, starts), np.arange(len(starts))
        # The first and last cluster may go on in other blocks.
        ends = [(ids[starts[k]], (1.0 * (runs == k)) @ totals) for k in {0, runs[-1]}]
        inner = totals[1:-1]
        return np.zeros((totals.shape[1],) * 2) + inner.T @ inner, ends

    in_order = (clusters[1:] >= clusters[:-1]).all()
    rows = rows if in_order else rows.at(np.argsort(clusters, kind="stable"))
    # Transformed totals are dense, so those of many small clusters need short blocks.
    crowded = rows.transform is not None and clusters.max() > len(clusters) // 100
    inner, ends = rows.sum(meat, dense=dense or bool(crowded))
    joined: dict[int, Array] = {}
    for cluster, total in ends:
        joined[cluster] = joined.get(cluster, 0) + total
    totals = np.array(list(joined.values()))
    return inner + totals.T @ totals
