"""The design matrix, built a block at a time from the factors' values."""

from collections.abc import Iterable, Mapping
from copy import copy

import numpy as np

from modelkit.core.arrays import Array
from modelkit.data.matrix import Matrix, MixedMatrix
from modelkit.data.rows import Index
from modelkit.formulas.coding import CodedTerm, Piece, Product, product_width, suffixes
from modelkit.formulas.factors import Factor

SPARSE_FROM = 40
"""Indicators are held sparse from this many columns up."""


def _are_indicators(pieces: Product) -> bool:
    return all(coding is not None and coding.column_of_level is not None for _, coding in pieces)


class DesignMatrix:
    """The columns of some terms, on rows whose factors are already numbers or codes."""

    def __init__(self, terms: Iterable[CodedTerm], values: Mapping[Factor, Array], length: int) -> None:
        self.values, self.length = values, length
        self._dense: list[tuple[Product, range]] = []
        self._sparse: list[tuple[Product, range]] = []
        self.width = 0
        for pieces in (pieces for term in terms for pieces in term.products):
            columns = range(self.width, self.width + product_width(pieces))
            if columns:
                sparse = len(columns) >= SPARSE_FROM and _are_indicators(pieces)
                (self._sparse if sparse else self._dense).append((pieces, columns))
            self.width = columns.stop
        self._dense_at, self._sparse_at = (
            np.array([column for _, columns in products for column in columns], dtype=np.intp)
            for products in (self._dense, self._sparse)
        )
        self.dense_width = len(self._dense_at)

    def on(self, values: Mapping[Factor, Array], length: int) -> "DesignMatrix":
        """The same columns, on other rows."""
        other = copy(self)
        other.values, other.length = values, length
        return other

    def typical(self) -> Array:
        """A value near each column's median. It is one of the column's values, so subtracting it is often exact."""
        some = self._dense_columns(slice(0, self.length, -(-self.length // 101)), None)
        shift = np.zeros(self.width)
        shift[self._dense_at] = np.sort(some, axis=1)[:, some.shape[1] // 2]
        for pieces, columns in self._dense:
            if _are_indicators(pieces):
                shift[columns] = 0
        return shift

    def take(self, index: Index, shift: Array | None = None) -> Matrix:
        dense = self._dense_columns(index, shift)
        if not self._sparse:
            return Matrix(dense)
        return MixedMatrix(dense, self._sparse_columns(index, dense.shape[1]), self._dense_at, self._sparse_at)

    def _dense_columns(self, index: Index, shift: Array | None) -> Array:
        count = len(range(self.length)[index]) if isinstance(index, slice) else len(index)
        block, start = np.empty((self.dense_width, count)), 0
        for pieces, columns in self._dense:
            out = block[start : start + len(columns)]
            start += len(columns)
            if len(pieces) == 1 and len(columns) == 1 and pieces[0][1] is None:
                offset = 0.0 if shift is None else shift[columns.start]
                np.subtract(self.values[pieces[0][0]][index].T, offset, out=out, dtype=float)
                continue
            self._write_product(pieces, index, out)
            if shift is not None and not _are_indicators(pieces):
                out -= shift[columns, None]
        return block

    def _write_product(self, pieces: Product, index: Index, out: Array) -> None:
        if len(pieces) == 1:
            self._write_piece(pieces[0], index, out)
            return
        columns = np.ones((1, out.shape[1]))
        for piece in pieces:
            block = np.empty((len(suffixes(*piece)), out.shape[1]))
            self._write_piece(piece, index, block)
            with np.errstate(over="ignore", invalid="ignore"):  # The fit reports an overflow by name.
                columns = (block[:, None] * columns).reshape(len(block) * len(columns), out.shape[1])
        out[:] = columns

    def _write_piece(self, piece: Piece, index: Index, out: Array) -> None:
        factor, coding = piece
        if coding is None:
            out[:] = self.values[factor][index].T
        else:
            coding.write(self.values[factor][index], out)

    def _sparse_columns(self, index: Index, count: int) -> object:
        from scipy.sparse import csr_array

        columns = np.zeros((count, len(self._sparse)), dtype=np.int32)
        present = np.ones(columns.shape, dtype=bool)
        start = 0
        for k, (pieces, span) in enumerate(self._sparse):
            columns[:, k], stride = start, 1
            for factor, coding in pieces:
                assert coding is not None
                assert coding.column_of_level is not None
                column = coding.column_of_level.take(self.values[factor][index])
                present[:, k] &= column >= 0
                columns[:, k] += stride * column
                stride *= len(coding.suffixes)
            start += len(span)
        ends = np.concatenate([[0], np.cumsum(present.sum(axis=1))])
        return csr_array((np.ones(ends[-1]), columns[present], ends), shape=(count, start))
