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
        return np.add(cells, other.codes, out=cells, casting="unsafe")


def _sums_by(cells: Array, lines: Sequence[Array] | Array, size: int) -> Array:
    """`np.bincount` of each line, which takes half as long again."""
    sums, cells = np.zeros((len(lines), size)), cells.astype(np.intp)
    for total, line in zip(sums, lines, strict=True):
        np.add.at(total, cells, line)
    return sums


def cell_sums(groups: Sequence[Group], lines: Array) -> Array:
    """The sum of each of `lines` in each cell."""
    return np.hstack([_sums_by(group.codes, group.scaled(lines), group.size) for group in groups])


def write_pairs(groups: Sequence[Group], weights: Array, gram: Array) -> None:
    """Write the weighted cross-products of the coded columns into zeros. No two groups share a column."""
    for f, left in enumerate(groups):
        scaled, own = left.scaled(weights), None
        for right in groups[f + 1 :]:
            crossed = _sums_by(left.paired(right), [right.scaled(scaled)], left.size * right.size)
            crossed = crossed.reshape(left.size, right.size)
            if own is None and left.scale is None and right.scale is None:
                own = crossed.sum(axis=1)
            cross = right.transposed @ (left.transposed @ crossed).T
            gram[right.columns[:, None], left.columns] = gram[left.columns, right.columns[:, None]] = cross
        own = _sums_by(left.codes, [left.scaled(scaled)], left.size)[0] if own is None else own
        if (counts := np.diff(left.table.indptr)).max() <= 1:  # The block is diagonal, and may be very wide.
            squares = left.table.data**2 * own.repeat(counts)
            gram[left.columns, left.columns] = np.bincount(left.table.indices, squares, len(left.columns))
        else:
            gram[left.columns[:, None], left.columns] = left.transposed @ (left.table.toarray() * own[:, None])


def add_forms(groups: Sequence[Group], matrix: Array, forms: Array) -> None:
    """Add x' `matrix` x to `forms`, where x is each row's coded columns."""
    for f, left in enumerate(groups):
        own = left.table.multiply(left.table @ matrix[np.ix_(left.columns, left.columns)]).sum(axis=1)
        forms += left.scaled(left.scaled(own.take(left.codes)))
        for right in groups[f + 1 :]:
            both = matrix[np.ix_(right.columns, left.columns)] + matrix[np.ix_(left.columns, right.columns)].T
            by_pair = left.table @ (right.table @ both).T
            forms += left.scaled(right.scaled(by_pair.take(left.paired(right))))
