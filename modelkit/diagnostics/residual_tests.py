"""Tests on the residuals.

Those that need an auxiliary regression reuse the fit's own basis. statsmodels' would copy the design
matrix and decompose it again for each.
"""

from typing import NamedTuple

import numpy as np

from modelkit.core.arrays import Array
from modelkit.core.distributions import chi_square_p, f_p
from modelkit.data.rows import Rows
from modelkit.diagnostics.additions import ScoreTests
from modelkit.diagnostics.influence import row_precision
from modelkit.models.families.ols import LinearFit
from modelkit.models.fit import Fit
from modelkit.solvers.basis import find_basis

SHAPIRO_UP_TO = 5000


class Outcome(NamedTuple):
    test: str
    statistic: float = np.nan
    df: float = np.nan
    p_value: float = np.nan


def score_for(fit: Fit, extra: Array) -> tuple[float, int]:
    """The score statistic for adding columns, one to a row of `extra`, and how many of them are new.

    For OLS it is the fall in the residual sum of squares.
    """
    tested = ScoreTests(fit).of(lambda at: extra[:, at][None])
    return float(tested.statistic[0]), int(tested.df[0])


def weighted_residuals(fit: LinearFit) -> Array:
    return (fit.y - fit.linear_predictor) * np.sqrt(row_precision(fit))


def _powers(fit: Fit, highest: int) -> Array:
    linear = fit.linear_predictor
    linear = linear - linear.mean() if fit.basis.spans_constant else linear
    linear = linear / (np.abs(linear).max() or 1)
    return np.cumprod([linear] * highest, axis=0)[1:]


def breusch_pagan(fit: LinearFit) -> Outcome:
    """Koenker's form: n·R² of the squared residuals on the model's columns, or on its fitted values."""
    name, squares = "Breusch-Pagan", (weighted_residuals(fit) / fit.sigma) ** 2
    deviations = squares - squares.mean()
    if not fit.df_model or squares.std() < 1e-9 or (not fit.basis.spans_constant and not fit.linear_predictor.std()):
        return Outcome(name)
    if fit.basis.spans_constant:
        basis, projection = find_basis(Rows(fit.problem.matrix, deviations), intercept=fit.basis.intercept)
        effects = projection.effects + projection.origin * basis.constant
        r_squared, df = effects @ effects / (deviations @ deviations), basis.rank - 1
    else:
        r_squared, df = np.corrcoef(squares, fit.linear_predictor)[0, 1] ** 2, 1
    return Outcome(name, fit.n * r_squared, df, float(chi_square_p(fit.n * r_squared, df)))


def reset(fit: LinearFit) -> Outcome:
    """Ramsey's F test of the squares and cubes of the fitted values."""
    fall, df = score_for(fit, _powers(fit, 3))
    if not df or fit.df_resid <= df or not fit.df_model:
        return Outcome("RESET")
    f = fall / df / (max(fit.rss - fall, 1e-16 * fit.rss) / (fit.df_resid - df))
    return Outcome("RESET", f, df, float(f_p(f, df, fit.df_resid - df)))


def breusch_godfrey(fit: LinearFit) -> Outcome:
    """Whether each residual follows the one in the row before."""
    lagged = np.append(0, weighted_residuals(fit)[:-1]) / np.sqrt(row_precision(fit))
    fall, df = score_for(fit, lagged[None])
    if not df or fit.df_resid < 3:
        return Outcome("Breusch-Godfrey")
    return Outcome("Breusch-Godfrey", fit.n * fall / fit.rss, 1, float(chi_square_p(fit.n * fall / fit.rss, 1)))


def durbin_watson(fit: LinearFit) -> float:
    residuals = weighted_residuals(fit)
    return float(np.sum(np.diff(residuals) ** 2) / (residuals @ residuals))


def normality(fit: LinearFit) -> tuple[Outcome, float, float]:
    """Shapiro-Wilk, or Jarque-Bera on many rows; then the skewness and the excess kurtosis."""
    residuals = weighted_residuals(fit) / fit.sigma
    if fit.df_resid < 3 or residuals.std() < 1e-9:
        return Outcome("Shapiro-Wilk"), np.nan, np.nan
    scores = (residuals - residuals.mean()) / residuals.std()
    squares = scores**2
    skewness, excess = float(squares @ scores) / len(scores), float(squares @ squares) / len(scores) - 3
    if len(residuals) > SHAPIRO_UP_TO:
        statistic = len(scores) * (skewness**2 / 6 + excess**2 / 24)
        return Outcome("Jarque-Bera", statistic, 2, float(chi_square_p(statistic, 2))), skewness, excess
    from scipy.stats import shapiro

    statistic, p_value = map(float, shapiro(residuals))
    return Outcome("Shapiro-Wilk", statistic, np.nan, p_value), skewness, excess


def link_test(fit: Fit) -> Outcome:
    """Pregibon's score test of the squared log-odds."""
    statistic, df = score_for(fit, _powers(fit, 2))
    return Outcome("Link test", statistic, 1, float(chi_square_p(statistic, 1))) if df else Outcome("Link test")
