"""Generalized variance inflation factors (Fox and Monette), one for each term."""

import numpy as np
import pandas as pd

from modelkit.core.arrays import Array
from modelkit.models.fit import Fit
from modelkit.solvers.triangular import qr_triangle


def vif_table(fit: Fit) -> pd.DataFrame:
    """`vif` is for the whole term; `vif_per_df` is its df-th root, which compares with an ordinary VIF."""
    basis = fit.basis
    # Several linear predictors weight the rows in several ways, so their VIFs are those of the design itself.
    inverse_root = np.eye(basis.rank)
    if fit.logits.count == 1:
        inverse_root = basis.to_orthonormal @ np.linalg.cholesky(fit.covariance.unscaled[::-1, ::-1])[::-1, ::-1]
    # Both are upper triangular, so without their first row and column they describe the centred columns.
    first = int(basis.intercept)
    information = np.linalg.solve(inverse_root, basis.root[:, basis.kept])[first:]
    covariance = (basis.inverse @ inverse_root).T[first:]
    rows = []
    for term in fit.design.terms:
        own = slice(*np.searchsorted(basis.kept, [term.columns.start, term.columns.stop]))
        df = int(own.stop - own.start)
        log_vif = _log_volume(information[:, own]) + _log_volume(covariance[:, own]) if df else np.nan
        rows.append((term.name, df, np.exp(np.minimum(log_vif, 700)), np.exp(log_vif / max(df, 1))))
    return pd.DataFrame(rows, columns=["term", "df", "vif", "vif_per_df"])


def _log_volume(columns: Array) -> float:
    """log det(A'A)."""
    return 2 * float(np.log(np.abs(qr_triangle(columns).diagonal())).sum())
