"""Each check's verdict, in a sentence, with what to do about it."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from modelkit.core import formatting as fmt
from modelkit.core.distributions import two_sided_p
from modelkit.core.wording import agreeing, counted, listing
from modelkit.diagnostics import residual_tests as tests
from modelkit.diagnostics.influence import FULL_LEVERAGE
from modelkit.diagnostics.residual_tests import Outcome
from modelkit.formulas.expressions import Name
from modelkit.formulas.learned import lump_advice
from modelkit.metrics.calibration import HosmerLemeshow
from modelkit.models.class_fit import ClassFit
from modelkit.models.families.logit import LogisticFit
from modelkit.models.families.ols import LinearFit

ALPHA = 0.05
HIGH_VIF = 10
HIGH_COOKS = 0.5
EVENTS_PER_COEFFICIENT = 10
MANY_ROWS = 100
_CURVATURE = "Try a square, a log, a spline such as bs(x, df=4), or an interaction."


class Check(NamedTuple):
    """A row of `Diagnostics.tidy()`. Only a flagged check has a remedy."""

    check: str
    test: str
    statistic: float
    df: float
    p_value: float
    flagged: bool
    finding: str
    remedy: str


def _verdict(name: str, outcome: Outcome, flagged: bool, found: str, clear: str, remedy: str) -> Check:
    if np.isnan(outcome.statistic):
        return Check(name, *outcome, False, "This model and these rows do not allow the check.", "")
    return Check(name, *outcome, bool(flagged), found if flagged else clear, remedy if flagged else "")


def _tested(name: str, outcome: Outcome, found: str, clear: str, remedy: str) -> Check:
    evidence = f" ({outcome.test} {fmt.p_phrase(outcome.p_value)})."
    return _verdict(name, outcome, outcome.p_value < ALPHA, found + evidence, clear + evidence, remedy)


def _named(rows: pd.Index) -> str:
    """Rows after the word for what names them: "position 4 and 17"."""
    return f"{rows.name} {listing(rows, most=5)}"


def _largest(values: pd.Series, chosen: pd.Series) -> str:
    """The chosen rows, the most extreme first."""
    return _named(values[chosen.to_numpy()].sort_values(ascending=False, kind="stable").index)


def collinearity(vif: pd.DataFrame) -> Check:
    largest = vif["vif_per_df"].max()
    high = vif[vif["vif_per_df"] > HIGH_VIF].sort_values("vif_per_df", ascending=False, kind="stable")["term"]
    return _verdict(
        "Collinearity",
        Outcome("Largest VIF", largest),
        len(high) > 0,
        f"{listing(high, most=5)} {agreeing(len(high), 'overlaps', 'overlap')} heavily with other terms "
        f"(VIF up to {fmt.number(largest, 3)}), so separate effects are imprecise.",
        f"No term overlaps heavily with the others (the largest VIF is {fmt.number(largest, 3)}).",
        "Predictions are unharmed, and it is usual with powers and interactions. Otherwise drop or combine inputs.",
    )


def influence(table: pd.DataFrame) -> Check:
    cooks, alone = table["cooks_distance"], table["leverage"] >= FULL_LEVERAGE
    high, largest = cooks > HIGH_COOKS, cooks.max()
    found, remedies = [], []
    if count := int(high.sum()):
        found.append(
            f"{counted(count, 'row')} {agreeing(count, 'pulls', 'pull')} hard on the estimates, with Cook's distance "
            f"{agreeing(count, 'of', 'up to')} {fmt.number(largest, 3)}: {_largest(cooks, high)}."
        )
        which = agreeing(count, "the row that pulls", "the rows that pull")
        remedies.append(
            f"Check {which if alone.any() else agreeing(count, 'it', 'them')} for errors, and refit without to see "
            "whether the conclusions hold."
        )
    if count := int(alone.sum()):
        found.append(
            f"{counted(count, 'other row' if high.any() else 'row')} {agreeing(count, 'has', 'have')} a leverage of 1: "
            f"{_named(table.index[alone])}."
        )
        remedies.append(
            f"A row of leverage 1 sets a coefficient by itself, and has no residual to plot. Merge {lump_advice()}."
        )
    only_alone = alone.any() and not high.any()
    return _verdict(
        "Influence",
        Outcome("Largest leverage", 1.0) if only_alone else Outcome("Largest Cook's distance", largest),
        bool(found),
        " ".join(found),
        f"No single row drives the fit (the largest Cook's distance is {fmt.number(largest, 2)}).",
        " ".join(remedies),
    )


def outliers(fit: LinearFit, table: pd.DataFrame) -> Check:
    sizes = table["studentized"].abs()
    p_value = min(float(two_sided_p(sizes.max(), fit.df_resid - 1)) * fit.n, 1)
    # Only large residuals can be outliers, and the tail area is slow on a million rows.
    large = sizes[sizes > 2]
    far = two_sided_p(large, fit.df_resid - 1) * fit.n < ALPHA
    count = int(far.sum())
    return _verdict(
        "Outliers",
        Outcome("Largest studentized residual", sizes.max(), fit.df_resid - 1, p_value),
        count > 0,
        f"{counted(count, 'row')} {agreeing(count, 'lies', 'lie')} further from the fit than chance explains "
        f"(Bonferroni {fmt.p_phrase(p_value)}{' for the furthest' * (count > 1)}): {_largest(large, far)}.",
        "No row lies further from the fit than chance explains.",
        "Look for errors in the data, or for an input that the model lacks.",
    )


def _log_advice(fit: LinearFit) -> str:
    response = fit.design.formula.response
    return f", or model log({response.code})" if isinstance(response.node, Name) and fit.y.min() > 0 else ""


def linear_checks(fit: LinearFit) -> list[Check]:
    shape, skewness, kurtosis = tests.normality(fit)
    if abs(skewness) > 0.5:
        looks = f"are skewed to the {'right' if skewness > 0 else 'left'}"
    else:
        looks = (
            f"have {'heavy' if kurtosis > 0 else 'light'} tails" if abs(kurtosis) > 1 else "depart from a normal shape"
        )
    harmed = "With this many rows the tests hold up, but prediction intervals do not." * (fit.df_resid >= MANY_ROWS)
    robust, clustered = fit.covariance.robust, fit.covariance.kind == "cluster"
    watson = tests.durbin_watson(fit)
    return [
        _tested(
            "Misspecification",
            tests.reset(fit),
            "The model misses some curvature",
            "There is no sign of missed curvature",
            _CURVATURE,
        ),
        _tested(
            "Unequal variance",
            tests.breusch_pagan(fit),
            "The spread of the residuals changes with the inputs",
            "The spread of the residuals looks even",
            "The robust standard errors allow for that; prediction intervals do not."
            if robust
            else f'Use cov="HC3" for standard errors that allow for it{_log_advice(fit)}.',
        ),
        _tested(
            "Non-normality",
            shape,
            f"The residuals {looks}",
            "The residuals are consistent with a normal shape",
            f"{harmed} Look at the outliers{_log_advice(fit) if skewness > 0.5 else ''}.".lstrip(),
        ),
        _tested(
            "Autocorrelation",
            tests.breusch_godfrey(fit),
            f"Neighbouring rows have {'similar' if watson < 2 else 'opposite'} residuals, with a Durbin-Watson "
            f"statistic of {fmt.fixed(watson)}",
            "Neighbouring rows have unrelated residuals",
            "The clustered standard errors allow for that within each cluster."
            if clustered
            else "If the order reflects time, place or groups, the standard errors are off: use cluster=.",
        ),
    ]


def proportional_odds(table: pd.DataFrame) -> Check:
    overall, terms = table.iloc[0], table[1:]
    unequal = terms[terms["p_value"] < ALPHA].sort_values("p_value", kind="stable")["term"]
    return _tested(
        "Proportional odds",
        Outcome("Score test", overall.statistic, overall.df, overall.p_value),
        f"The {f'effect of {listing(unequal, most=5)}' if len(unequal) else 'effect of the inputs'} differs from one "
        "threshold to another",
        "One set of odds ratios suits every threshold",
        "Each odds ratio is then an average over the thresholds. Compare the model with a multinomial one.",
    )


def class_sizes(fit: ClassFit) -> Check:
    """A multinomial logit estimates each class's coefficients from that class; an ordinal one, from its best split."""
    if fit.outcomes.reference is None:
        below = np.cumsum(fit.counts)
        rows, source = np.minimum(below, fit.n - below).max(), "The smaller side of the most even split of the classes"
    else:
        rows, source = fit.counts.min(), f"The rarest class, {fit.classes[fit.counts.argmin()]},"
    each = rows * fit.logits.per_column / fit.df_model if fit.df_model else np.nan
    supply = f"{source} has {fmt.number(each, 2)} rows for each coefficient"
    return _verdict(
        "Few rows",
        Outcome("Rows per coefficient", each),
        each < EVENTS_PER_COEFFICIENT,
        f"{supply}, so the estimates are unstable and tend to be too large.",
        f"{supply}, which is enough.",
        'Use fewer terms or classes, and tidy(limits="profile").',
    )


def logistic_checks(fit: LogisticFit, grouped: HosmerLemeshow) -> list[Check]:
    rarer = min(fit.events, fit.n - fit.events)
    each = rarer / fit.df_model if fit.df_model else np.nan
    supply = f"The rarer outcome has {fmt.number(each, 2)} rows for each coefficient"
    return [
        _tested(
            "Calibration",
            Outcome("Hosmer-Lemeshow", grouped.statistic, grouped.df, grouped.p_value),
            "The predicted probabilities stray from the observed rates",
            "The predicted probabilities agree with the observed rates",
            f"See where in the calibration plot. {_CURVATURE}",
        ),
        _tested(
            "Misspecification",
            tests.link_test(fit),
            "The log-odds bend away from the model",
            "There is no sign of missed curvature",
            _CURVATURE,
        ),
        _verdict(
            "Few events",
            Outcome("Events per coefficient", each),
            each < EVENTS_PER_COEFFICIENT,
            f"{supply}, so the estimates are unstable{'' if fit.firth else ' and tend to be too large'}.",
            f"{supply}, which is enough.",
            f'Use fewer terms{"" if fit.firth else " or firth=True"}, and tidy(limits="profile").',
        ),
    ]
