"""What a check of `diagnose` is, and the checks that do not need a least-squares fit."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from modelkit.core.arrays import Array
from modelkit.core.distributions import chi_square_p, f_p
from modelkit.core.notes import Note, Template
from modelkit.diagnostics.influence import FULL_LEVERAGE
from modelkit.diagnostics.score_tests import ScoreTests, pearson_dispersion
from modelkit.metrics.calibration import HosmerLemeshow
from modelkit.models.model import FittedModel

ALPHA = 0.05
HIGH_VIF = 10
HIGH_COOKS = 0.5
ROWS_PER_COEFFICIENT = 10
CURVATURE_REMEDY = "Try a square, a log, a spline such as bs(x, df=4), or an interaction."
_UNSTABLE = "The estimates are therefore unstable, and tend to be too large."

NOT_POSSIBLE = Template("check_not_possible", "This model and these rows do not allow the check.")
INCONCLUSIVE = Template(
    "check_inconclusive", "These rows give the {figure} only to within {margin:number.2} either way."
)


class Check(NamedTuple):
    """A row of `Diagnostics.tidy()`. Without a statistic, the check is not possible."""

    check: str
    test: str
    statistic: float = np.nan
    df: float = np.nan
    p_value: float = np.nan
    flagged: bool = False
    finding: Note = NOT_POSSIBLE()
    remedy: str = ""

    @property
    def verdict(self) -> str:
        if self.flagged:
            return "Attention"
        if np.isnan(self.statistic):
            return "Not possible"
        return "Inconclusive" if self.finding.code == INCONCLUSIVE.code else "Passed"

    def with_chi_square(self, statistic: float, df: float) -> "Check":
        return self._replace(statistic=statistic, df=df, p_value=chi_square_p(statistic, df))

    def judged(self, finding: Note, remedy: str = "") -> "Check":
        """The check with its finding. It is flagged if it has a remedy."""
        return self if np.isnan(self.statistic) else self._replace(flagged=bool(remedy), finding=finding, remedy=remedy)

    def tested(self, rejected: Template, passed: Template, remedy: str, **values: Any) -> "Check":
        """The check, judged by its p-value."""
        values |= {"test": self.test, "p_value": float(self.p_value)}
        return self.judged(rejected(**values), remedy) if self.p_value < ALPHA else self.judged(passed(**values))


def largest_first(values: pd.Series) -> list[Any]:
    """The labels, in falling order of their values."""
    return values.index[np.argsort(-values.to_numpy(), kind="stable")].tolist()


def named_rows(rows: list[Any], named_by: str) -> dict[str, Any]:
    """The values of a finding that lists rows by their "position" or their "index"."""
    noun = named_by if len(rows) == 1 else {"position": "positions", "index": "indices"}[named_by]
    return {"count": len(rows), "rows": rows, "named_by": named_by, "noun": noun}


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
    "{noun} {rows:and.5}.",
    one="1 row strongly influences the estimates, with Cook's distance of {cooks_distance:number.3}: "
    "{noun} {rows:and}.",
)
INFLUENTIAL_AND_ISOLATED = Template(
    "influential_and_full_leverage_rows",
    "{count:count(row)} strongly influence the estimates, with Cook's distance up to {cooks_distance:number.3}: "
    "{noun} {rows:and.5}. The leverage is 1 at {full_leverage_noun} {full_leverage_rows:and.5}.",
    one="1 row strongly influences the estimates, with Cook's distance of {cooks_distance:number.3}: "
    "{noun} {rows:and}. The leverage is 1 at {full_leverage_noun} {full_leverage_rows:and.5}.",
)
ISOLATED = Template(
    "full_leverage_rows",
    "{count:count(row)} have a leverage of 1: {noun} {rows:and.5}.",
    one="1 row has a leverage of 1: {noun} {rows:and}.",
)
NOT_INFLUENTIAL = Template(
    "no_influential_row", "No single row drives the fit (the largest Cook's distance is {cooks_distance:number.2})."
)


def collinearity(vif: pd.DataFrame) -> Check:
    values = pd.Series(vif["vif_per_df"].to_numpy(float), vif["term"])
    check = Check("Collinearity", "Largest VIF", float(values.max()))
    if not (terms := largest_first(values[values > HIGH_VIF])):
        return check.judged(NOT_COLLINEAR(vif=check.statistic))
    remedy = "Predictions are unharmed, and it is usual with powers and interactions. Otherwise drop or combine inputs."
    return check.judged(COLLINEAR(terms=terms, vif=check.statistic), remedy)


def high_cooks(model: FittedModel) -> float:
    """Cook's distances grow with an overdispersion that the family ignores, and which robust errors allow for."""
    if model.family.is_glm and model.covariance.robust and not model.family.estimates_dispersion:
        return HIGH_COOKS * max(pearson_dispersion(model), 1)
    return HIGH_COOKS


def influence(table: pd.DataFrame, high: float) -> Check:
    """`table` is the influence table, on an index from `name_rows`. A Cook's distance above `high` is flagged."""
    cooks, named_by = table["cooks_distance"], table.index.name
    check = Check("Influence", "Largest Cook's distance", float(cooks.max()))
    alone = table.index[table["leverage"] >= FULL_LEVERAGE].tolist()
    isolated = named_rows(alone, named_by)
    merge = (
        "A row of leverage 1 sets a coefficient by itself, and has no residual to plot. Merge rare levels with "
        "lump(g, 20)."
    )
    if rows := largest_first(cooks[cooks > high]):
        values = named_rows(rows, named_by) | {"cooks_distance": check.statistic}
        refit = "Look for errors in any influential row, and refit without it to see whether the conclusions hold."
        if not alone:
            return check.judged(INFLUENTIAL(**values), refit)
        both = INFLUENTIAL_AND_ISOLATED(**values, full_leverage_rows=alone, full_leverage_noun=isolated["noun"])
        return check.judged(both, f"{refit} {merge}")
    if alone:
        return Check("Influence", "Largest leverage", 1.0).judged(ISOLATED(**isolated), merge)
    return check.judged(NOT_INFLUENTIAL(cooks_distance=check.statistic))


# Checks of a model with one linear predictor

CURVED = Template("missed_curvature", "The model misses some curvature ({test} {p_value:p}).")
NOT_CURVED = Template("no_missed_curvature", "There is no sign of missed curvature ({test} {p_value:p}).")


def scaled_predictor(model: FittedModel) -> Array:
    """The linear predictor without its offset, centred and scaled so that its powers keep their digits."""
    linear, offsets = model.linear_predictor, model.frame.offsets
    linear = linear if offsets is None else model.rows.collect(lambda block: block.x.times(model.working))
    linear = linear - linear.mean() if model.basis.spans_constant else linear
    return linear / (np.abs(linear).max() or 1)


def link_test(model: FittedModel, *, robust: bool = False) -> Check:
    """Pregibon's score test of the square of the linear predictor. If `robust`, it holds under any variance."""
    check, squares = Check("Misspecification", "Link test"), scaled_predictor(model) ** 2
    (statistic,), (df,), (sandwich,) = ScoreTests(model).of(lambda at: squares[at][None, None], robust=robust)
    if not df or (model.family.is_glm and model.df_resid <= 1):
        return check
    check = check.with_chi_square(float(sandwich if robust else statistic / model.dispersion), 1)
    if model.family.estimates_dispersion:
        check = check._replace(p_value=f_p(check.statistic, 1, model.df_inference))
    ranking = " mk.suggest(fit) ranks them." if model.family.is_glm else ""
    return check.tested(CURVED, NOT_CURVED, CURVATURE_REMEDY + ranking)


# Checks of a binary response, and of many classes

MISCALIBRATED = Template(
    "fitted_rates_differ", "The predicted probabilities differ from the observed rates ({test} {p_value:p})."
)
CALIBRATED = Template(
    "fitted_rates_agree", "The predicted probabilities agree with the observed rates ({test} {p_value:p})."
)
RARER_OUTCOME = Template(
    "events_per_coefficient", "The rarer outcome has {rows_each:number.2} rows for each coefficient."
)
RAREST_CLASS = Template(
    "rows_in_rarest_class", "The rarest class, {level}, has {rows_each:number.2} rows for each coefficient."
)
EVEN_SPLIT = Template(
    "rows_in_even_split",
    "The smaller side of the most even split of the classes has {rows_each:number.2} rows for each coefficient.",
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


def calibration(test: HosmerLemeshow) -> Check:
    check = Check("Calibration", "Hosmer-Lemeshow", test.statistic, test.df, test.p_value)
    return check.tested(MISCALIBRATED, CALIBRATED, f"See where in the calibration plot. {CURVATURE_REMEDY}")


def event_count(model: FittedModel) -> Check:
    counts = model.counts
    if model.weight_kind == "trials":
        counts = np.array([model.y, 1 - model.y]) @ model.frame.sample.weights
    rows_each = float(counts.min() / (model.df_model or np.nan))
    remedy = f'{_UNSTABLE} Use fewer terms, and tidy(limits="profile").'
    if model.firth:
        remedy = 'The estimates are therefore unstable. Use fewer terms, and tidy(limits="profile").'
    elif "firth" in model.family.options:
        remedy = f'{_UNSTABLE} Use fewer terms or firth=True, and tidy(limits="profile").'
    check = Check("Few events", "Events per coefficient", rows_each)
    return check.judged(RARER_OUTCOME(rows_each=rows_each), remedy if rows_each < ROWS_PER_COEFFICIENT else "")


def class_sizes(model: FittedModel) -> Check:
    """Each unordered class has coefficients of its own. Ordered classes share theirs, so the best split counts."""
    counts, below = model.counts, np.cumsum(model.counts)
    rows = np.minimum(below, model.n - below).max() if model.family.ordered else counts.min()
    rows_each = float(rows * model.kernel.per_column / (model.df_model or np.nan))
    if model.family.ordered:
        finding = EVEN_SPLIT(rows_each=rows_each)
    else:
        finding = RAREST_CLASS(level=model.response.levels[counts.argmin()], rows_each=rows_each)
    remedy = f'{_UNSTABLE} Use fewer terms or classes, and tidy(limits="profile").'
    check = Check("Few rows", "Rows per coefficient", rows_each)
    return check.judged(finding, remedy if rows_each < ROWS_PER_COEFFICIENT else "")


def proportional_odds(table: pd.DataFrame) -> Check:
    overall, by_term = table.iloc[0], table[1:]
    terms = by_term[by_term["p_value"] < ALPHA].sort_values("p_value", kind="stable")["term"].tolist()
    check = Check("Proportional odds", "Score test", overall.statistic, overall.df, overall.p_value)
    remedy = "Each odds ratio is then an average over the thresholds. Compare the model with a multinomial one."
    return check.tested(TERMS_NOT_PROPORTIONAL if terms else NOT_PROPORTIONAL, PROPORTIONAL, remedy, terms=terms)
