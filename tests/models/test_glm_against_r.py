"""GLMs against stored output of R's glm, glm.nb, statmod, sandwich and car: see tests/reference/glm.R."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import modelkit as mk

REFERENCE = Path(__file__).parent.parent / "reference"
DATA = pd.read_csv(REFERENCE / "glm.csv")
FITS = json.loads((REFERENCE / "glm.json").read_text())["fits"]

each_fit = pytest.mark.parametrize(
    "r", FITS, ids=[f"{r['family']}, {r['link']}, {r['formula']}, weights {r['weights']}" for r in FITS]
)


def fitted(r, **options):
    # R's sandwich takes the weights of a two-valued response as sampling weights.
    sampled = r["formula"].startswith("bad") and options
    options = {"cov": "classical", "sampling_weights" if sampled else "weights": r["weights"]} | options
    power = 1.4 if r["family"] == "tweedie" else None
    return mk.glm(r["formula"], DATA, family=r["family"], link=r["link"], power=power, **options)


def agree(found, expected):
    assert_allclose(found, expected, rtol=1e-6, atol=1e-9)


@each_fit
def test_estimates_and_statistics(r):
    fit = fitted(r)
    tidy, glance = fit.tidy(), fit.glance().iloc[0]
    for name in ("estimate", "std_error", "p_value"):
        agree(tidy[name], r[name])
    for name in ("deviance", "null_deviance", "dispersion"):
        agree(glance[name], r[name])
    if r["family"] != "tweedie":  # statmod has no Tweedie likelihood.
        agree(glance.aic, np.nan if r["aic"] is None else r["aic"])
    if fit.weight_kind != "frequency":
        assert glance.df_resid == r["df_resid"]


@each_fit
def test_tests_of_terms(r):
    fit = fitted(r)
    agree(fit.anova(test="lr")["statistic"], r["lr"])
    agree(fit.anova(test="wald")["statistic"], r["wald"])
    agree(fit.anova(type=1, test="lr")["statistic"], r["sequential"])
    if r["f_p_value"]:
        agree(fit.anova()["p_value"], r["f_p_value"])


@each_fit
def test_robust_errors(r):
    for kind, expected in r["robust"].items():
        agree(fitted(r, cov=kind).tidy()["std_error"], expected)
    agree(fitted(r, cov="cluster", cluster="firm").tidy()["std_error"], r["clustered"])


@each_fit
def test_intervals(r):
    fit = fitted(r)
    profile = fit.tidy(limits="profile").loc[1, ["conf_low", "conf_high"]].astype(float)
    agree(profile, r["profile"])
    assert_allclose(profile, r["confint"], atol=2e-3 * r["std_error"][1])  # confint() interpolates.

    predicted = fit.predict(DATA[:3], interval="confidence")
    agree(predicted["estimate"], r["mean"])
    critical = stats.t.ppf(0.975, r["df_resid"]) if r["f_p_value"] else stats.norm.ppf(0.975)
    ends = np.sort(fit.family.link.apply(predicted[["lower", "upper"]].to_numpy()))
    agree(ends, np.array(r["linear"])[:, None] + np.outer(r["linear_error"], [-critical, critical]))
