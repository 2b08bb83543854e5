"""The sums of `coded_loops` in plain numpy, for tables too small to repay the loading of compiled code."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from modelkit.core.arrays import Array


class Group(NamedTuple):
    """One group of a `CodedMatrix`."""

    codes: Array
    scale: Array | None
    table: Any
    """A sparse row for each of its cells, with a column for each of `columns`."""
    transposed: Any
    columns: Array

    @property
    def size(self) -> int:
        return self.table.shape[0]

    def scaled(self, values: Array) -> Array:
        return values if self.scale is None else values * self.scale

    def paired(self, other: "Group") -> Array:
        """Each row's cell in the cross-table of two groups."""
        cells = np.multiply(self.codes, other.size, dtype=np.min_scalar_type(self.size * other.size))
        return np.add(cells, other.codes, out=cells, casting="unsafe").astype(np.intp)


def _adder(cells: Array, size: int, weights: Array) -> Any:
    """A sparse matrix whose product with a line is its weighted sum in each cell. `np.bincount` takes longer."""
    from scipy.sparse import csc_array

    ends = np.arange(len(cells) + 1, dtype=np.int32)
    return csc_array((weights, cells.astype(np.int32, copy=False), ends), shape=(size, len(cells)))


def cell_sums(groups: Sequence[Group], lines: Array, weights: Array) -> Array:
    """The weighted sum of each of `lines` in each cell."""
    adders = (_adder(group.codes, group.size, group.scaled(weights)) for group in groups)
    return np.hstack([np.reshape([adder @ line for line in lines], (-1, adder.shape[0])) for adder in adders])


def add_pairs(groups: Sequence[Group], weights: Array, gram: Array) -> None:
    """Add the weighted cross-products of the coded columns to `gram`."""
    for f, left in enumerate(groups):
        scaled, own = left.scaled(weights), None
        for right in groups[f + 1 :]:
            crossed = np.zeros((left.size, right.size))
            np.add.at(crossed.ravel(), left.paired(right), right.scaled(scaled))
            if own is None and left.scale is None and right.scale is None:
                own = crossed.sum(axis=1)
            cross = right.transposed @ (left.transposed @ crossed).T
            gram[np.ix_(right.columns, left.columns)] += cross
            gram[np.ix_(left.columns, right.columns)] += cross.T
        own = np.bincount(left.codes, left.scaled(scaled), left.size) if own is None else own
        if np.diff(left.table.indptr).max() <= 1:
            entries = left.table.data**2 * own.repeat(np.diff(left.table.indptr))
            gram[left.columns, left.columns] += np.bincount(left.table.indices, entries, len(left.columns))
        else:
            gram[np.ix_(left.columns, left.columns)] += left.transposed @ (left.table.toarray() * own[:, None])


def add_forms(groups: Sequence[Group], matrix: Array, forms: Array) -> None:
    """Add x' `matrix` x to `forms`, where x is each row's coded columns."""
    for f, left in enumerate(groups):
        own = left.table.multiply(left.table @ matrix[np.ix_(left.columns, left.columns)]).sum(axis=1)
        forms += left.scaled(left.scaled(own.take(left.codes)))
        for right in groups[f + 1 :]:
            both = matrix[np.ix_(right.columns, left.columns)] + matrix[np.ix_(left.columns, right.columns)].T
            by_pair = left.table @ (right.table @ both).T
            forms += left.scaled(right.scaled(by_pair.take(left.paired(right))))
