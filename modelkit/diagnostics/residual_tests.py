"""Tests on the residuals. Wherever `residuals` are passed, they are the weighted ones of least squares.

Those that need an auxiliary regression reuse the fit's basis. statsmodels' would copy the design
matrix and decompose it again for each.
"""

from typing import NamedTuple

import numpy as np

from modelkit.core.arrays import Array
from modelkit.core.distributions import chi_square_p, f_p
from modelkit.data.rows import Rows
from modelkit.diagnostics.influence import row_precision
from modelkit.diagnostics.score_tests import ScoreTests
from modelkit.models.model import FittedModel
from modelkit.solvers.basis import find_basis

SHAPIRO_UP_TO = 5000


class Statistic(NamedTuple):
    """The result of a test or a measure. The value is NaN where the model or the rows do not allow it."""

    test: str
    value: float = np.nan
    df: float = np.nan
    p_value: float = np.nan


def _score_test(score_tests: ScoreTests, columns: Array) -> tuple[float, int]:
    """The statistic and degrees of freedom for adding some columns, which are the rows of `columns`."""
    tested = score_tests.of(lambda at: columns[:, at][None])
    return float(tested.statistic[0]), int(tested.df[0])


def _powers(model: FittedModel, highest: int) -> Array:
    """The square and higher powers of the linear predictor, which is first centred and scaled for accuracy."""
    linear = model.linear_predictor
    linear = linear - linear.mean() if model.basis.spans_constant else linear
    linear = linear / (np.abs(linear).max() or 1)
    return np.cumprod([linear] * highest, axis=0)[1:]


def breusch_pagan(model: FittedModel, residuals: Array) -> Statistic:
    """Koenker's form: n·R² of the squared residuals on the model's columns, or on its fitted values."""
    name, squares = "Breusch-Pagan", (residuals / model.sigma) ** 2
    deviations = squares - squares.mean()
    if (
        not model.df_model
        or squares.std() < 1e-9
        or (not model.basis.spans_constant and not model.linear_predictor.std())
    ):
        return Statistic(name)
    if model.basis.spans_constant:
        basis, projection = find_basis(Rows(model.frame.matrix, deviations), intercept=model.basis.intercept)
        effects = projection.effects + projection.origin * basis.constant
        r_squared, df = effects @ effects / (deviations @ deviations), basis.rank - 1
    else:
        r_squared, df = np.corrcoef(squares, model.linear_predictor)[0, 1] ** 2, 1
    return Statistic(name, model.n * r_squared, df, float(chi_square_p(model.n * r_squared, df)))


def reset(score_tests: ScoreTests) -> Statistic:
    """Ramsey's F test of the squares and cubes of the fitted values."""
    model = score_tests.model
    reduction, df = _score_test(score_tests, _powers(model, 3))
    if not df or model.df_resid <= df or not model.df_model:
        return Statistic("RESET")
    f = reduction / df / (max(model.rss - reduction, 1e-16 * model.rss) / (model.df_resid - df))
    return Statistic("RESET", f, df, float(f_p(f, df, model.df_resid - df)))


def breusch_godfrey(score_tests: ScoreTests, residuals: Array) -> Statistic:
    """The test of correlation between each residual and the one in the row before."""
    model = score_tests.model
    lagged = np.append(0, residuals[:-1]) / np.sqrt(row_precision(model))
    reduction, df = _score_test(score_tests, lagged[None])
    if not df or model.df_resid < 3:
        return Statistic("Breusch-Godfrey")
    return Statistic(
        "Breusch-Godfrey", model.n * reduction / model.rss, 1, float(chi_square_p(model.n * reduction / model.rss, 1))
    )


def durbin_watson(residuals: Array) -> float:
    return float(np.sum(np.diff(residuals) ** 2) / (residuals @ residuals))


def normality(model: FittedModel, residuals: Array) -> tuple[Statistic, float, float]:
    """Shapiro-Wilk, or Jarque-Bera on many rows; then the skewness and the excess kurtosis."""
    residuals = residuals / model.sigma
    if model.df_resid < 3 or residuals.std() < 1e-9:
        return Statistic("Shapiro-Wilk"), np.nan, np.nan
    scores = (residuals - residuals.mean()) / residuals.std()
    squares = scores**2
    skewness, excess = float(squares @ scores) / len(scores), float(squares @ squares) / len(scores) - 3
    if len(residuals) > SHAPIRO_UP_TO:
        statistic = len(scores) * (skewness**2 / 6 + excess**2 / 24)
        return Statistic("Jarque-Bera", statistic, 2, float(chi_square_p(statistic, 2))), skewness, excess
    from scipy.stats import shapiro

    statistic, p_value = map(float, shapiro(residuals))
    return Statistic("Shapiro-Wilk", statistic, np.nan, p_value), skewness, excess


def link_test(model: FittedModel) -> Statistic:
    """Pregibon's score test of the square of the linear predictor."""
    statistic, df = _score_test(ScoreTests(model), _powers(model, 2))
    return Statistic("Link test", statistic, 1, float(chi_square_p(statistic, 1))) if df else Statistic("Link test")
