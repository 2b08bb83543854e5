"""The design columns of one block of rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from modelkit.core.arrays import Array

FEW_COLUMNS, MANY_ROWS = 14, 8192
"""For so skinny a block, BLAS finds the cross-products sooner a column at a time."""


@dataclass(frozen=True, eq=False)
class Matrix:
    """A block X of design columns. `dense` is stored transposed: `dense[j]` is column j."""

    dense: Array

    @property
    def coded_at(self) -> Array:
        """The positions of the columns that are held as codes."""
        return np.zeros(0, dtype=np.intp)

    def times(self, coefficients: Array) -> Array:
        """X b."""
        return self.mapped(coefficients)

    def summed_with(self, values: Array) -> Array:
        """X' v."""
        return self.dense @ values

    def gram(self, weights: Array | None = None) -> Array:
        """X' W X. No weight may be negative."""
        width, count = self.dense.shape
        if width <= FEW_COLUMNS and count >= MANY_ROWS:
            gram = np.empty((width, width))
            for j, column in enumerate(self.dense):
                gram[j, j:] = gram[j:, j] = self.dense[j:] @ (column if weights is None else column * weights)
            return gram
        scaled = self.dense if weights is None else self.dense * np.sqrt(weights)
        return scaled @ scaled.T

    def mapped(self, transform: Array) -> Array:
        """X T, transposed."""
        return transform.T @ self.dense

    def transformed(self, transform: Array) -> "Matrix":
        """X T for a square T, in a form that keeps any codes."""
        return Matrix(self.mapped(transform))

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

    def totals(self, values: Array, starts: Array) -> Any:
        """The sum of x v over each run of rows that begins at one of `starts`: a row for each, and perhaps sparse."""
        return np.add.reduceat(self.dense * values, starts, axis=1).T

    def absolute(self) -> "Matrix":
        """The size of each entry."""
        return Matrix(np.abs(self.dense))

    def largest(self) -> Array:
        """For each column, a size that none of its entries exceeds."""
        return np.abs(self.dense).max(axis=1, initial=0)

    def split(self, leading: Callable[[Array], Array]) -> tuple["Matrix", "Matrix"]:
        """Two matrices that add up to X. `leading` gives the first one's part of some columns of numbers."""
        top = leading(self.dense)
        return Matrix(top), Matrix(self.dense - top)
