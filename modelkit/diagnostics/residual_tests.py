"""The checks of a least-squares fit. Wherever `residuals` are passed, they are the weighted ones.

Those that need an auxiliary regression reuse the fit's basis. statsmodels' would copy the design
matrix and decompose it again for each.
"""

import numpy as np
import pandas as pd

from modelkit.core.arrays import Array
from modelkit.core.distributions import f_p, two_sided_p
from modelkit.core.notes import Template
from modelkit.data.rows import Rows
from modelkit.diagnostics.checks import (
    ALPHA,
    CURVATURE_REMEDY,
    CURVED,
    NOT_CURVED,
    Check,
    largest_first,
    named_rows,
    scaled_predictor,
)
from modelkit.diagnostics.score_tests import ScoreTests
from modelkit.formulas.expressions import Name
from modelkit.models.family_advice import are_whole, family_advice, glm_call
from modelkit.models.model import FittedModel
from modelkit.solvers.basis import find_basis

SHAPIRO_UP_TO = 5000
MANY_ROWS = 100

UNEQUAL_VARIANCE = Template(
    "unequal_variance", "The variance of the residuals changes with the inputs ({test} {p_value:p})."
)
EQUAL_VARIANCE = Template("equal_variance", "The variance of the residuals looks constant ({test} {p_value:p}).")
RIGHT_SKEW = Template("right_skewed_residuals", "The residuals are skewed to the right ({test} {p_value:p}).")
LEFT_SKEW = Template("left_skewed_residuals", "The residuals are skewed to the left ({test} {p_value:p}).")
HEAVY_TAILS = Template("heavy_tailed_residuals", "The residuals have heavy tails ({test} {p_value:p}).")
LIGHT_TAILS = Template("light_tailed_residuals", "The residuals have light tails ({test} {p_value:p}).")
NOT_NORMAL = Template("non_normal_residuals", "The residuals are not normally distributed ({test} {p_value:p}).")
NORMAL = Template("normal_residuals", "The residuals are consistent with a normal distribution ({test} {p_value:p}).")
POSITIVE_AUTOCORRELATION = Template(
    "positive_autocorrelation",
    "The residuals of neighbouring rows are positively correlated, with a Durbin-Watson statistic of "
    "{durbin_watson:fixed} ({test} {p_value:p}).",
)
NEGATIVE_AUTOCORRELATION = Template(
    "negative_autocorrelation",
    "The residuals of neighbouring rows are negatively correlated, with a Durbin-Watson statistic of "
    "{durbin_watson:fixed} ({test} {p_value:p}).",
)
NO_AUTOCORRELATION = Template(
    "no_autocorrelation", "The residuals of neighbouring rows show no correlation ({test} {p_value:p})."
)
OUTLIERS = Template(
    "outliers",
    "{count:count(row)} lie further from the fit than chance explains (Bonferroni {p_value:p} for the furthest): "
    "{noun} {rows:and.5}.",
    one="1 row lies further from the fit than chance explains (Bonferroni {p_value:p}): {noun} {rows:and}.",
)
NO_OUTLIERS = Template("no_outliers", "No row lies further from the fit than chance explains.")


def least_squares_checks(model: FittedModel, influence: pd.DataFrame) -> list[Check]:
    """`influence` is the influence table, on an index from `name_rows`."""
    score_tests, advice = ScoreTests(model), family_advice(model)
    curvature, residuals = _reset(score_tests), weighted_residuals(model)
    log_advice = [] if advice else _log_advice(model)
    return [
        *([Check("Family", "Smallest response", float(model.y.min())).judged(*advice)] if advice else []),
        curvature,
        _breusch_pagan(model, residuals, log_advice),
        _normality(model, residuals, log_advice),
        _breusch_godfrey(score_tests, residuals),
        _outliers(model, influence),
    ]


def weighted_residuals(model: FittedModel) -> Array:
    """The residuals, each scaled to the variance of a row of weight 1."""
    residuals, weights = model.y - model.linear_predictor, model.frame.sample.weights
    return residuals if weights is None else residuals * np.sqrt(weights)


def durbin_watson(residuals: Array) -> float:
    return float(np.sum(np.diff(residuals) ** 2) / (residuals @ residuals))


def _log_advice(model: FittedModel) -> list[str]:
    """A log suits neither a share nor a count, and an offset is in the units of the response."""
    response, y = model.design.formula.response, model.y
    if not isinstance(response.node, Name) or y.min() <= 0 or y.max() <= 1 or model.frame.offsets is not None:
        return []
    if are_whole(y):
        return [
            f"If {response.name} is a count, use {glm_call('negative_binomial')}; if not, model log({response.code})."
        ]
    return [f"Or model log({response.code}). To predict the mean of {response.name} itself, use {glm_call('gamma')}."]


def _reset(score_tests: ScoreTests) -> Check:
    """Ramsey's F test of the squares and cubes of the fitted values."""
    model, check = score_tests.model, Check("Misspecification", "RESET")
    fitted = scaled_predictor(model)
    reduction, df = score_tests.of_columns(fitted**2, fitted**2 * fitted)
    if not df or model.df_resid <= df or not model.df_model:
        return check
    f = reduction / df / (max(model.rss - reduction, 1e-16 * model.rss) / (model.df_resid - df))
    check = check._replace(statistic=f, df=df, p_value=f_p(f, df, model.df_resid - df))
    return check.tested(CURVED, NOT_CURVED, CURVATURE_REMEDY)


def _breusch_pagan(model: FittedModel, residuals: Array, log_advice: list[str]) -> Check:
    """Koenker's form: n·R² of the squared residuals on the model's columns, or on its fitted values."""
    check, squares = Check("Unequal variance", "Breusch-Pagan"), (residuals / model.sigma) ** 2
    if not model.df_model or squares.std() < 1e-9:
        return check
    if model.basis.spans_constant:
        deviations = squares - squares.mean()
        basis, projection = find_basis(Rows(model.frame.matrix, deviations), intercept=model.basis.intercept)
        effects = projection.effects + projection.origin * basis.constant
        r_squared, df = effects @ effects / (deviations @ deviations), basis.rank - 1
    elif model.linear_predictor.std():
        r_squared, df = np.corrcoef(squares, model.linear_predictor)[0, 1] ** 2, 1
    else:
        return check
    if model.covariance.robust:
        remedy = "The robust standard errors allow for that; prediction intervals do not."
    else:
        remedy = " ".join(['Use cov="HC3" for standard errors that allow for it.', *log_advice])
    return check.with_chi_square(model.n * r_squared, df).tested(UNEQUAL_VARIANCE, EQUAL_VARIANCE, remedy)


def _normality(model: FittedModel, residuals: Array, log_advice: list[str]) -> Check:
    """Shapiro-Wilk, or Jarque-Bera on many rows."""
    check, residuals = Check("Non-normality", "Shapiro-Wilk"), residuals / model.sigma
    if model.df_resid < 3 or residuals.std() < 1e-9:
        return check
    n, scores = len(residuals), (residuals - residuals.mean()) / residuals.std()
    squares = scores**2
    skewness, kurtosis = float(squares @ scores) / n, float(squares @ squares) / n - 3
    if n > SHAPIRO_UP_TO:
        check = check._replace(test="Jarque-Bera").with_chi_square(n * (skewness**2 / 6 + kurtosis**2 / 24), 2)
    else:
        from scipy.stats import shapiro

        statistic, p_value = shapiro(residuals)
        check = check._replace(statistic=statistic, p_value=p_value)
    if abs(skewness) > 0.5:
        shape = RIGHT_SKEW if skewness > 0 else LEFT_SKEW
    elif abs(kurtosis) > 1:
        shape = HEAVY_TAILS if kurtosis > 0 else LIGHT_TAILS
    else:
        shape = NOT_NORMAL
    remedies = ["Look at the outliers."]
    if model.df_resid >= MANY_ROWS:
        remedies.insert(0, "With this many rows the tests hold up, but prediction intervals do not.")
    if shape is RIGHT_SKEW:
        remedies += log_advice
    return check.tested(shape, NORMAL, " ".join(remedies), skewness=skewness, excess_kurtosis=kurtosis)


def _breusch_godfrey(score_tests: ScoreTests, residuals: Array) -> Check:
    """The test of correlation between each residual and the one in the row before."""
    model, check = score_tests.model, Check("Autocorrelation", "Breusch-Godfrey")
    reduction, df = score_tests.of_columns(np.append(0, residuals[:-1]) / np.sqrt(score_tests.weights))
    if not df or model.df_resid < 3:
        return check
    if model.covariance.kind == "cluster":
        remedy = "The clustered standard errors allow for that within each cluster."
    else:
        remedy = "If the order reflects time, place or groups, the standard errors are wrong: use cluster=."
    check, watson = check.with_chi_square(model.n * reduction / model.rss, 1), durbin_watson(residuals)
    correlated = POSITIVE_AUTOCORRELATION if watson < 2 else NEGATIVE_AUTOCORRELATION
    return check.tested(correlated, NO_AUTOCORRELATION, remedy, durbin_watson=watson)


def _outliers(model: FittedModel, table: pd.DataFrame) -> Check:
    sizes, df = table["studentized"].abs(), model.df_resid - 1
    p_value = min(float(two_sided_p(sizes.max(), df)) * model.n, 1)
    check = Check("Outliers", "Largest studentized residual", sizes.max(), df, p_value)
    # Only large residuals can be outliers, and the tail area is slow on a million rows.
    large = sizes[sizes > 2]
    if not (rows := largest_first(large[two_sided_p(large.to_numpy(), df) * model.n < ALPHA])):
        return check.judged(NO_OUTLIERS())
    finding = OUTLIERS(**named_rows(rows, table.index.name), p_value=p_value)
    return check.judged(finding, "Look for errors in the data, or for an input that the model lacks.")
