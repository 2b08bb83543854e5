"""Generalized variance inflation factors (Fox and Monette), one for each term."""

import numpy as np
import pandas as pd

from modelkit.core.arrays import Array
from modelkit.models.model import FittedModel
from modelkit.solvers.triangular import invert_upper, qr_triangle


def vif_table(model: FittedModel) -> pd.DataFrame:
    """`vif` is for the whole term; `vif_per_df` is its df-th root, which compares with an ordinary VIF."""
    basis = model.basis
    # The basis has the VIFs of the design itself. They are those of least squares, and serve for many classes too,
    # where each linear predictor would weight the rows in another way.
    information, covariance = basis.triangle, basis.inverse.T
    if model.kernel.count == 1 and not model.family.least_squares:
        upper = np.linalg.cholesky(model.covariance.unscaled[::-1, ::-1])[::-1, ::-1]
        upper = upper if basis.well_conditioned else basis.inverse @ upper
        information, covariance = invert_upper(upper), upper.T
    # Both are triangular, so without their first row and column they describe the centred columns.
    information, covariance = information[int(basis.intercept) :], covariance[int(basis.intercept) :]
    rows = []
    for term in model.design.terms:
        columns = np.arange(*np.searchsorted(basis.kept, [term.columns.start, term.columns.stop]))
        df = len(columns)
        if 2 * df > len(information):  # A term and the rest of the model inflate each other alike.
            columns = np.setdiff1d(np.arange(int(basis.intercept), basis.rank), columns)
        log_vif = _log_volume(information[:, columns]) + _log_volume(covariance[:, columns]) if df else np.nan
        rows.append((term.name, df, np.exp(np.minimum(log_vif, 700)), np.exp(log_vif / max(df, 1))))
    return pd.DataFrame(rows, columns=["term", "df", "vif", "vif_per_df"])


def _log_volume(columns: Array) -> float:
    """log det(A'A)."""
    return 2 * float(np.log(np.abs(qr_triangle(columns).diagonal())).sum())
