"""The design columns of one block of rows."""

from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from modelkit.core.arrays import Array


@dataclass(frozen=True, eq=False)
class Matrix:
    """A block X of design columns. `dense` is stored transposed: `dense[j]` is column j."""

    dense: Array

    def times(self, coefficients: Array) -> Array:
        """X b."""
        return self.mapped(coefficients)

    def summed_with(self, values: Array) -> Array:
        """X' v."""
        return self.dense @ values

    def gram(self, weights: Array | None = None) -> Array:
        """X' W X."""
        scaled = self.dense if weights is None else self.dense * np.sqrt(weights)
        return scaled @ scaled.T

    def mapped(self, transform: Array) -> Array:
        """X T, transposed."""
        return transform.T @ self.dense

    def columns(self) -> Array:
        """X, transposed."""
        return self.dense

    def at(self, rows: Array) -> "Matrix":
        """Some of the rows."""
        return Matrix(self.dense[:, rows])

    def narrowed(self, kept: Array) -> "Matrix":
        """Some of the columns, whose positions must be in rising order."""
        return Matrix(self.dense[kept])

    def quadratic(self, matrix: Array) -> Array:
        """x' M x for each row."""
        return np.einsum("ij,ij->j", matrix.T @ self.dense, self.dense)

    def totals(self, values: Array, starts: Array) -> "Matrix":
        """The sum of x v over each run of rows that begins at one of `starts`."""
        return Matrix(np.add.reduceat(self.dense * values, starts, axis=1))


@dataclass(frozen=True, eq=False)
class MixedMatrix(Matrix):
    """A `Matrix` that keeps the indicators of many-level factors sparse, so that they cost one entry a row."""

    sparse: Any
    dense_at: Array
    sparse_at: Array

    def summed_with(self, values: Array) -> Array:
        return self._merged(self.dense @ values, self.sparse.T @ values)

    def gram(self, weights: Array | None = None) -> Array:
        weighted = self.sparse.T if weights is None else self.sparse.T.multiply(weights).tocsc()
        cross = weighted @ self.dense.T
        product = np.zeros((len(self.dense_at) + len(self.sparse_at),) * 2)
        product[np.ix_(self.dense_at, self.dense_at)] = super().gram(weights)
        product[np.ix_(self.sparse_at, self.dense_at)] = cross
        product[np.ix_(self.dense_at, self.sparse_at)] = cross.T
        pairs = (weighted @ self.sparse).tocoo()
        product[self.sparse_at[pairs.row], self.sparse_at[pairs.col]] = pairs.data
        return product

    def mapped(self, transform: Array) -> Array:
        return transform[self.dense_at].T @ self.dense + (self.sparse @ transform[self.sparse_at]).T

    def columns(self) -> Array:
        return self._merged(self.dense, self.sparse.T.toarray())

    def at(self, rows: Array) -> Matrix:
        return replace(self, dense=self.dense[:, rows], sparse=self.sparse[rows])

    def narrowed(self, kept: Array) -> Matrix:
        dense, sparse = np.isin(self.dense_at, kept), np.isin(self.sparse_at, kept)
        dense_at, sparse_at = np.searchsorted(kept, self.dense_at[dense]), np.searchsorted(kept, self.sparse_at[sparse])
        return MixedMatrix(self.dense[dense], self.sparse[:, sparse], dense_at, sparse_at)

    def quadratic(self, matrix: Array) -> Array:
        dense_at, sparse_at = self.dense_at, self.sparse_at
        cross = matrix[np.ix_(sparse_at, dense_at)] + matrix[np.ix_(dense_at, sparse_at)].T
        forms = super().quadratic(matrix[np.ix_(dense_at, dense_at)])
        forms += np.einsum("ji,ij->j", self.sparse @ cross, self.dense)
        # A row has an entry for each factor at most, so its pairs of entries are few.
        firsts, counts = self.sparse.indptr[:-1], np.diff(self.sparse.indptr)
        columns, values = sparse_at[self.sparse.indices], self.sparse.data
        for j, k in product(range(counts.max(initial=0)), repeat=2):
            rows = np.flatnonzero(counts > max(j, k))
            left, right = firsts[rows] + j, firsts[rows] + k
            forms[rows] += matrix[columns[left], columns[right]] * values[left] * values[right]
        return forms

    def totals(self, values: Array, starts: Array) -> Matrix:
        runs = type(self.sparse)((values, np.arange(len(values)), np.append(starts, len(values))))
        return replace(self, dense=super().totals(values, starts).dense, sparse=runs @ self.sparse)

    def _merged(self, from_dense: Array, from_sparse: Array) -> Array:
        merged = np.empty((len(self.dense_at) + len(self.sparse_at), *from_dense.shape[1:]))
        merged[self.dense_at], merged[self.sparse_at] = from_dense, from_sparse
        return merged
