"""The linear predictor on new rows. Answers keep the rows' positions, whatever their index."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from modelkit.core.arrays import Array
from modelkit.core.errors import warn
from modelkit.core.wording import listing
from modelkit.data.columns import Values, naming_rows
from modelkit.data.rows import Block, Rows
from modelkit.formulas.design import Design
from modelkit.formulas.design_matrix import DesignMatrix
from modelkit.solvers.basis import Basis
from modelkit.solvers.kernel import Kernel


class Linear(NamedTuple):
    """x·b for each row, NaN where there is none, with its variance if that was asked for.

    With several linear predictors, each row has a value for each of them, and their covariance matrix.
    """

    values: Array
    variances: Array
    extrapolation: Array


@dataclass(frozen=True, eq=False)
class Predictor:
    """All that prediction needs of a fit. It holds no rows."""

    design: Design
    basis: Basis
    shifted: Array
    """A column of coefficients for each linear predictor, if there are several."""
    covariance: Array
    """Of the working parameters."""
    kernel: Kernel

    def on_matrix(self, matrix: DesignMatrix) -> Array:
        return self.basis.shifted_rows(_without_response(matrix)).collect(lambda block: block.x.mapped(self.shifted)).T

    def on_values(
        self, values: Mapping[str, Values], labels: pd.Index, *, strict: bool, errors: bool, unseen: str | None = None
    ) -> Linear:
        """Predict complete rows. If `strict`, a row that cannot be scored is an error or a warning."""
        matrix, unusable = self.design.encode(values, labels, strict=strict, unseen=unseen)
        inestimable = self._inestimable(matrix) & ~unusable
        if strict and inestimable.any():
            names = [self.design.column_names[column] for column in self.basis.aliased]
            warn(
                f"The prediction is NaN in {naming_rows(labels, inestimable)}: it would need a coefficient that the "
                f"fitted rows could not estimate ({listing(names, most=3, last='or')})."
            )
        linear = np.where(unusable | inestimable, np.nan, self.on_matrix(matrix).T).T
        if not errors:
            return Linear(linear, np.zeros(0), np.zeros(0, dtype=bool))
        variances = self.kernel.linear_variances(self.basis.working_rows(_without_response(matrix)), self.covariance)
        return Linear(linear, variances, self.design.outside_range(values, len(labels)))

    def on_frame(
        self, frame: pd.DataFrame, *, strict: bool = True, errors: bool = False, unseen: str | None = None
    ) -> Linear:
        """`on_values` for the complete rows of a table, spread back over all its rows."""
        rows = self.design.read(frame, self.design.formula.inputs)
        linear = self.on_values(rows.values, rows.labels, strict=strict, errors=errors, unseen=unseen)
        if len(rows.positions) == len(frame):
            return linear
        return Linear(*(spread_over(values, rows.positions, len(frame)) for values in linear))

    def _inestimable(self, matrix: DesignMatrix) -> Array:
        """Rows that break a relation between columns that held in all the fitted rows."""
        if not len(self.basis.aliased):
            return np.zeros(matrix.length, dtype=bool)
        sizes = np.abs(aliases := self.basis.aliases())
        typical = self.basis.lengths / np.sqrt(self.basis.total_weight) + 1e-7 * np.abs(self.basis.shift)

        def broken(block: Block) -> Array:
            # Sparse columns are indicators, which are never negative.
            size = replace(block.x, dense=np.abs(block.x.dense)).mapped(sizes) + (typical @ sizes)[:, None]
            return (np.abs(block.x.mapped(aliases)) > 1e-6 * size).any(axis=0)

        return self.basis.shifted_rows(_without_response(matrix)).collect(broken, dense=True)


def _without_response(matrix: DesignMatrix) -> Rows:
    return Rows(matrix, np.broadcast_to(0.0, matrix.length))


def spread_over(values: Array, positions: Array, length: int) -> Array:
    """The values at their positions among `length` rows, with NaN or False in the rest."""
    spread = np.full((length, *values.shape[1:]), False if values.dtype == bool else np.nan)
    spread[positions[: len(values)]] = values
    return spread
