"""Which checks a GLM of counts, amounts or shares gets, and that of its variance function.

What the fit already allows for is not checked: robust errors and quasi families ask only that the mean be right.
"""

import numpy as np
import pandas as pd

from modelkit.core.arrays import Array
from modelkit.core.distributions import chi_square_p
from modelkit.core.notes import Template
from modelkit.core.wording import quoted
from modelkit.diagnostics import count_tests
from modelkit.diagnostics.checks import Check, link_test
from modelkit.diagnostics.counts import counts_of
from modelkit.diagnostics.influence import FULL_LEVERAGE
from modelkit.diagnostics.quantile_residuals import precisions
from modelkit.models.family_advice import glm_call
from modelkit.models.model import FittedModel

LEAST_ROWS = 20
"""Fewer residual degrees of freedom say nothing of how the variance changes."""

VARIANCE_GROWS_FASTER = Template(
    "variance_grows_faster",
    "The variance of {response} grows faster with its mean than the family assumes: about as the power "
    "{power:fixed.1}, not {assumed:g} ({p_value:p}). The standard errors may be wrong.",
)
VARIANCE_GROWS_SLOWER = Template(
    "variance_grows_slower",
    "The variance of {response} grows more slowly with its mean than the family assumes: about as the power "
    "{power:fixed.1}, not {assumed:g} ({p_value:p}). The standard errors may be wrong.",
)
VARIANCE_DIFFERS = Template(
    "variance_function_differs",
    "The variance of {response} changes with its mean in a way that the family does not allow for ({p_value:p}). "
    "The standard errors may be wrong.",
)
VARIANCE_FITS = Template(
    "variance_function_fits", "There is no sign that the family's variance function is wrong ({p_value:p})."
)


def glm_checks(model: FittedModel, influence: pd.DataFrame) -> list[Check]:
    family, leverage, found = model.family, influence["leverage"].to_numpy(), list[Check]()
    if model.covariance.robust:
        return [link_test(model, robust=True)]
    if (counts := counts_of(model)) is not None:
        overdispersed = False
        # An estimated alpha takes up any excess of variance, but cannot go below 0.
        if not (family.at_alpha and family.alpha):
            found.append(spread := count_tests.dispersion(model, counts, leverage))
            overdispersed = spread.finding.code == count_tests.OVERDISPERSED.code
        if counts.trials is None or counts.trials.max() > 1:
            found.append(count_tests.excess_zeros(model, counts, leverage, overdispersed=overdispersed))
    elif family.estimates_dispersion and family.support not in ("count", "share"):
        found.append(variance_function(model, influence))
    # A wrong variance would pass for curvature.
    return [link_test(model, robust=any(check.flagged for check in found)), *found]


def weights_repeat_counts(model: FittedModel) -> bool:
    """Whether prior weights shrink the classical errors of whole counts, which each vary as one count does."""
    if model.weight_kind != "precision" or model.covariance.robust or (counts := counts_of(model)) is None:
        return False
    return bool((counts.weights != 1).any())


def variance_function(model: FittedModel, influence: pd.DataFrame) -> Check:
    """The score test of a trend in the squared Pearson residuals with the log of the mean, as in Park's test."""
    check, assumed = Check("Variance function", "Score test"), getattr(model.family.glm, "power", None)
    usable = influence["leverage"].to_numpy() < FULL_LEVERAGE
    means, residuals, leverage = (influence[name].to_numpy()[usable] for name in ("fitted", "residual", "leverage"))
    if assumed is None or model.df_resid < LEAST_ROWS or np.ptp(means) <= 1e-9 * np.abs(means).max():
        return check
    weights = np.ones(len(usable)) if model.frame.sample.weights is None else model.frame.sample.weights
    precision = np.broadcast_to(precisions(model, weights), usable.shape)[usable]
    repeats, positive = weights[usable] / precision, means.min() > 0 and model.y.min() >= 0
    squares = precision * residuals**2 / (means**assumed * model.dispersion)
    trend = np.log(means) if positive else means / np.abs(means).max()
    trend = trend - np.average(trend, weights=repeats * (1 - leverage))
    # Without the part that follows the residual itself, errors in the means have no effect on these terms.
    terms = squares - (1 - leverage) - (assumed * residuals / means if assumed else 0)
    # Squares have heavy tails, so the larger of a pooled and a robust variance is used.
    pooled = (repeats @ trend**2) * np.average(terms**2, weights=repeats)
    score, variance = repeats @ (trend * terms), max(pooled, repeats @ (trend * terms) ** 2)
    statistic = float(score**2 / variance)
    check = check._replace(statistic=statistic, df=1, p_value=chi_square_p(statistic, 1))
    robust, values = 'cov="HC1" for standard errors that hold under any variance', {"response": model.response.name}
    power = assumed + _slope(trend, repeats * squares) if positive else np.nan
    if not (power - assumed) * np.sign(score) >= 0.05:
        return check.tested(VARIANCE_DIFFERS, VARIANCE_FITS, f"Refit with {robust}.", **values)
    call = _family_with_power(model, power, assumed)
    remedy = f"Use {call}, or refit with {robust}." if call else f"Refit with {robust}."
    if (exposure := model.design.formula.exposure) and power < assumed and model.weights is None:
        # The variance of a total grows only in proportion to its exposure, whatever the family's power.
        rate = f"I({model.design.formula.response.code} / {exposure})"
        remedy += f" If the response is a total, first try {rate} with weights={quoted(exposure)} and no exposure."
    finding = VARIANCE_GROWS_FASTER if score > 0 else VARIANCE_GROWS_SLOWER
    return check.tested(finding, VARIANCE_FITS, remedy, power=power, assumed=assumed, **values)


def _slope(x: Array, squares: Array) -> float:
    """The slope of a gamma regression of the squares on a centred x, by Newton's method with short steps."""
    slope = 0.0
    for _ in range(50):
        tilted = squares * np.exp(-slope * x - np.abs(slope * x).max())
        centre = np.average(x, weights=tilted)
        step = float(np.clip(centre / max(np.average((x - centre) ** 2, weights=tilted), 1e-300), -0.5, 0.5))
        slope += step
        if abs(step) < 1e-6:
            return slope
    return np.nan


def _family_with_power(model: FittedModel, power: float, assumed: float) -> str:
    """The call for the nearest family that can fit this response, or "" if that is the present one."""
    named = {0.0: "gaussian", 2.0: "gamma", 3.0: "inverse_gaussian"}
    nearest = min(named, key=lambda each: abs(each - power))
    if power < 0.5:
        power = 0.0
    elif model.y.min() == 0:
        power = float(np.clip(round(power, 1), 1.1, 1.9))
    else:
        power = nearest if abs(nearest - power) <= 0.25 or power > 3 else max(round(power, 1), 1.1)
    if power == assumed:
        return ""
    # Only the log link is sure to keep the means above 0, as a family of amounts needs.
    link = model.family.link if power == 0 else None
    return glm_call(named[power], link) if power in named else glm_call("tweedie", power=power)
