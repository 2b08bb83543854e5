"""The checks that `diagnose` makes: which apply to a family, when each is flagged, and what it then says."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from modelkit.core.arrays import Array
from modelkit.core.distributions import two_sided_p
from modelkit.core.notes import Note, Template
from modelkit.diagnostics import residual_tests as tests
from modelkit.diagnostics.influence import FULL_LEVERAGE, weighted_residuals
from modelkit.diagnostics.residual_tests import Statistic
from modelkit.diagnostics.score_tests import ScoreTests
from modelkit.formulas.expressions import Name
from modelkit.metrics.calibration import HosmerLemeshow
from modelkit.models.model import FittedModel

ALPHA = 0.05
HIGH_VIF = 10
HIGH_COOKS = 0.5
ROWS_PER_COEFFICIENT = 10
MANY_ROWS = 100
_CURVATURE_REMEDY = "Try a square, a log, a spline such as bs(x, df=4), or an interaction."

NOT_POSSIBLE = Template("check_not_possible", "This model and these rows do not allow the check.")


class Check(NamedTuple):
    """A row of `Diagnostics.tidy()`. Only a flagged check has a remedy."""

    check: str
    test: str
    statistic: float
    df: float
    p_value: float
    flagged: bool
    finding: Note
    remedy: str


def _check(name: str, result: Statistic, finding: Note, *, flagged: bool, remedy: str) -> Check:
    if np.isnan(result.value):
        return Check(name, *result, False, NOT_POSSIBLE(), "")
    return Check(name, *result, bool(flagged), finding, remedy if flagged else "")


def _test(name: str, result: Statistic, rejected: Template, passed: Template, remedy: str, **values: Any) -> Check:
    """A check that is flagged by its p-value."""
    flagged = result.p_value < ALPHA
    finding = (rejected if flagged else passed)(test=result.test, p_value=float(result.p_value), **values)
    return _check(name, result, finding, flagged=flagged, remedy=remedy)


def _largest_first(labels: pd.Index, values: Array, chosen: Array) -> list[Any]:
    """The chosen labels, in falling order of their values."""
    return labels[chosen][np.argsort(-values[chosen], kind="stable")].tolist()


# Checks of every family

COLLINEAR = Template(
    "collinear_terms",
    "{terms:and.5} are highly correlated with other terms (VIF up to {vif:number.3}), so their separate effects are "
    "imprecise.",
    one="{terms:and} is highly correlated with other terms (VIF {vif:number.3}), so its separate effect is imprecise.",
)
NOT_COLLINEAR = Template(
    "no_collinearity", "No term is highly correlated with the others (the largest VIF is {vif:number.3})."
)
INFLUENTIAL = Template(
    "influential_rows",
    "{count:count(row)} strongly influence the estimates, with Cook's distance up to {cooks_distance:number.3}: "
    "{named_by} {rows:and.5}.",
    one="1 row strongly influences the estimates, with Cook's distance of {cooks_distance:number.3}: "
    "{named_by} {rows:and}.",
)
ISOLATED = Template(
    "full_leverage_rows",
    "{count:count(row)} have a leverage of 1: {named_by} {rows:and.5}.",
    one="1 row has a leverage of 1: {named_by} {rows:and}.",
)
INFLUENTIAL_AND_ISOLATED = Template(
    "influential_and_full_leverage_rows",
    "The estimates are strongly influenced by {count:count(row)}, with Cook's distance up to "
    "{cooks_distance:number.3}: {named_by} {rows:and.5}. The leverage is 1 in {other_count:count(other row)}: "
    "{named_by} {other_rows:and.5}.",
)
NOT_INFLUENTIAL = Template(
    "no_influential_row", "No single row drives the fit (the largest Cook's distance is {cooks_distance:number.2})."
)


def collinearity(vif: pd.DataFrame) -> Check:
    values = vif["vif_per_df"].to_numpy(float)
    largest, terms = float(vif["vif_per_df"].max()), _largest_first(pd.Index(vif["term"]), values, values > HIGH_VIF)
    return _check(
        "Collinearity",
        Statistic("Largest VIF", largest),
        COLLINEAR(terms=terms, vif=largest) if terms else NOT_COLLINEAR(vif=largest),
        flagged=bool(terms),
        remedy="Predictions are unharmed, and it is usual with powers and interactions. Otherwise drop or combine "
        "inputs.",
    )


def influence(table: pd.DataFrame) -> Check:
    """`table` is the influence table, on an index from `name_rows`."""
    cooks, named_by = table["cooks_distance"], table.index.name
    rows = _largest_first(table.index, cooks.to_numpy(), cooks.to_numpy() > HIGH_COOKS)
    isolated = table.index[table["leverage"] >= FULL_LEVERAGE].tolist()
    result = Statistic("Largest Cook's distance", float(cooks.max()))
    values = {"count": len(rows), "rows": rows, "named_by": named_by, "cooks_distance": result.value}
    refit = "Look for errors in any influential row, and refit without it to see whether the conclusions hold."
    merge = (
        "A row of leverage 1 sets a coefficient by itself, and has no residual to plot. Merge rare levels with "
        "lump(g, 20)."
    )
    if rows and isolated:
        finding = INFLUENTIAL_AND_ISOLATED(**values, other_count=len(isolated), other_rows=isolated)
        remedy = f"{refit} {merge}"
    elif rows:
        finding, remedy = INFLUENTIAL(**values), refit
    elif isolated:
        finding, remedy = ISOLATED(count=len(isolated), rows=isolated, named_by=named_by), merge
        result = Statistic("Largest leverage", 1.0)
    else:
        finding, remedy = NOT_INFLUENTIAL(cooks_distance=result.value), ""
    return _check("Influence", result, finding, flagged=bool(remedy), remedy=remedy)


# Checks of a model with one linear predictor

CURVED = Template("missed_curvature", "The model misses some curvature ({test} {p_value:p}).")
NOT_CURVED = Template("no_missed_curvature", "There is no sign of missed curvature ({test} {p_value:p}).")


def misspecification(result: Statistic) -> Check:
    return _test("Misspecification", result, CURVED, NOT_CURVED, _CURVATURE_REMEDY)


# Checks of least squares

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
    "{named_by} {rows:and.5}.",
    one="1 row lies further from the fit than chance explains (Bonferroni {p_value:p}): {named_by} {rows:and}.",
)
NO_OUTLIERS = Template("no_outliers", "No row lies further from the fit than chance explains.")


def least_squares_checks(model: FittedModel, influence_table: pd.DataFrame) -> list[Check]:
    score_tests = ScoreTests(model)
    curvature = misspecification(tests.reset(score_tests))
    residuals = weighted_residuals(model)
    return [
        curvature,
        _variance(model, residuals),
        _normality(model, residuals),
        _autocorrelation(score_tests, residuals),
        _outliers(model, influence_table),
    ]


def _log_advice(model: FittedModel) -> list[str]:
    response = model.design.formula.response
    return [f"Or model log({response.code})."] if isinstance(response.node, Name) and model.y.min() > 0 else []


def _variance(model: FittedModel, residuals: Array) -> Check:
    if model.covariance.robust:
        remedy = "The robust standard errors allow for that; prediction intervals do not."
    else:
        remedy = " ".join(['Use cov="HC3" for standard errors that allow for it.', *_log_advice(model)])
    return _test("Unequal variance", tests.breusch_pagan(model, residuals), UNEQUAL_VARIANCE, EQUAL_VARIANCE, remedy)


def _normality(model: FittedModel, residuals: Array) -> Check:
    result, skewness, kurtosis = tests.normality(model, residuals)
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
        remedies += _log_advice(model)
    values = {"skewness": skewness, "excess_kurtosis": kurtosis}
    return _test("Non-normality", result, shape, NORMAL, " ".join(remedies), **values)


def _autocorrelation(score_tests: ScoreTests, residuals: Array) -> Check:
    if score_tests.model.covariance.kind == "cluster":
        remedy = "The clustered standard errors allow for that within each cluster."
    else:
        remedy = "If the order reflects time, place or groups, the standard errors are wrong: use cluster=."
    result, watson = tests.breusch_godfrey(score_tests, residuals), tests.durbin_watson(residuals)
    correlated = POSITIVE_AUTOCORRELATION if watson < 2 else NEGATIVE_AUTOCORRELATION
    return _test("Autocorrelation", result, correlated, NO_AUTOCORRELATION, remedy, durbin_watson=watson)


def _outliers(model: FittedModel, table: pd.DataFrame) -> Check:
    sizes, df = table["studentized"].abs(), model.df_resid - 1
    p_value = min(float(two_sided_p(sizes.max(), df)) * model.n, 1)
    # Only large residuals can be outliers, and the tail area is slow on a million rows.
    large = np.flatnonzero(sizes.to_numpy() > 2)
    values = sizes.to_numpy()[large]
    rows = _largest_first(table.index[large], values, two_sided_p(values, df) * model.n < ALPHA)
    return _check(
        "Outliers",
        Statistic("Largest studentized residual", sizes.max(), df, p_value),
        OUTLIERS(count=len(rows), rows=rows, named_by=table.index.name, p_value=p_value) if rows else NO_OUTLIERS(),
        flagged=bool(rows),
        remedy="Look for errors in the data, or for an input that the model lacks.",
    )


# Checks of a binary response

MISCALIBRATED = Template(
    "fitted_rates_differ", "The predicted probabilities differ from the observed rates ({test} {p_value:p})."
)
CALIBRATED = Template(
    "fitted_rates_agree", "The predicted probabilities agree with the observed rates ({test} {p_value:p})."
)
FEW_EVENTS = Template(
    "few_events_per_coefficient",
    "The rarer outcome has {rows_each:number.2} rows for each coefficient, so the estimates are unstable and tend to "
    "be too large.",
)
FEW_EVENTS_PENALIZED = Template(
    "few_events_despite_penalty",
    "The rarer outcome has {rows_each:number.2} rows for each coefficient, so the estimates are unstable.",
)
ENOUGH_EVENTS = Template(
    "enough_events", "The rarer outcome has {rows_each:number.2} rows for each coefficient, which is enough."
)


def calibration(test: HosmerLemeshow) -> Check:
    result = Statistic("Hosmer-Lemeshow", test.statistic, test.df, test.p_value)
    remedy = f"See where in the calibration plot. {_CURVATURE_REMEDY}"
    return _test("Calibration", result, MISCALIBRATED, CALIBRATED, remedy)


def event_count(model: FittedModel) -> Check:
    rows_each = float(model.counts.min() / model.df_model) if model.df_model else np.nan
    few = rows_each < ROWS_PER_COEFFICIENT
    template, remedy = FEW_EVENTS, 'Use fewer terms, and tidy(limits="profile").'
    if model.firth:
        template = FEW_EVENTS_PENALIZED
    elif "firth" in model.family.options:
        remedy = 'Use fewer terms or firth=True, and tidy(limits="profile").'
    finding = (template if few else ENOUGH_EVENTS)(rows_each=rows_each)
    return _check("Few events", Statistic("Events per coefficient", rows_each), finding, flagged=few, remedy=remedy)


# Checks of many classes

SMALL_CLASS = Template(
    "few_rows_in_class",
    "The rarest class, {level}, has {rows_each:number.2} rows for each coefficient, so the estimates are unstable and "
    "tend to be too large.",
)
LARGE_CLASSES = Template(
    "enough_rows_in_class",
    "The rarest class, {level}, has {rows_each:number.2} rows for each coefficient, which is enough.",
)
SMALL_SPLIT = Template(
    "few_rows_in_split",
    "The smaller side of the most even split of the classes has {rows_each:number.2} rows for each coefficient, so the "
    "estimates are unstable and tend to be too large.",
)
LARGE_SPLIT = Template(
    "enough_rows_in_split",
    "The smaller side of the most even split of the classes has {rows_each:number.2} rows for each coefficient, which "
    "is enough.",
)
TERMS_NOT_PROPORTIONAL = Template(
    "terms_not_proportional",
    "The effects of {terms:and.5} differ from one threshold to another ({test} {p_value:p}).",
    one="The effect of {terms:and} differs from one threshold to another ({test} {p_value:p}).",
)
NOT_PROPORTIONAL = Template(
    "odds_not_proportional", "The effects of the inputs differ from one threshold to another ({test} {p_value:p})."
)
PROPORTIONAL = Template("odds_proportional", "One set of odds ratios suits every threshold ({test} {p_value:p}).")


def class_sizes(model: FittedModel) -> Check:
    """Each unordered class has coefficients of its own. Ordered classes share theirs, so the best split counts."""
    counts = model.counts
    if model.family.ordered:
        below = np.cumsum(counts)
        rows, too_few, enough, values = np.minimum(below, model.n - below).max(), SMALL_SPLIT, LARGE_SPLIT, {}
    else:
        rows, too_few, enough = counts.min(), SMALL_CLASS, LARGE_CLASSES
        values = {"level": model.response.levels[counts.argmin()]}
    rows_each = float(rows * model.kernel.per_column / model.df_model) if model.df_model else np.nan
    few = rows_each < ROWS_PER_COEFFICIENT
    return _check(
        "Few rows",
        Statistic("Rows per coefficient", rows_each),
        (too_few if few else enough)(rows_each=rows_each, **values),
        flagged=few,
        remedy='Use fewer terms or classes, and tidy(limits="profile").',
    )


def proportional_odds(table: pd.DataFrame) -> Check:
    overall, by_term = table.iloc[0], table[1:]
    terms = by_term[by_term["p_value"] < ALPHA].sort_values("p_value", kind="stable")["term"].tolist()
    return _test(
        "Proportional odds",
        Statistic("Score test", overall.statistic, overall.df, overall.p_value),
        TERMS_NOT_PROPORTIONAL if terms else NOT_PROPORTIONAL,
        PROPORTIONAL,
        "Each odds ratio is then an average over the thresholds. Compare the model with a multinomial one.",
        terms=terms,
    )
