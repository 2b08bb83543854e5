"""A grid of formulas against the stored output of tests/reference/regression.R."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, ndtri

import modelkit as mk

FOLDER = Path(__file__).parent.parent / "reference"
R = json.loads((FOLDER / "regression.json").read_text())
DATA = pd.read_csv(FOLDER / "regression.csv")


def cases(family):
    return pytest.mark.parametrize("r", R[family], ids=lambda r: f"{r['formula']} {r['weights'] or ''}".strip())


def agree(ours, theirs, tolerance):
    np.testing.assert_allclose(np.array(ours, dtype=float), np.array(theirs, dtype=float), rtol=tolerance, atol=1e-13)


def fit_with(function, r, **options):
    # R's sandwich takes a logit's weights as sampling weights.
    sampling = function is mk.logit and options.keys() & {"cov", "cluster"}
    return function(r["formula"], DATA, **{"sampling_weights" if sampling else "weights": r["weights"]}, **options)


def check_estimates(fit, r, tolerance):
    table = fit.tidy()
    agree(table["estimate"], r["estimate"], tolerance)
    agree(table["std_error"], r["std_error"], tolerance)
    agree(table["p_value"].dropna(), r["p_value"], tolerance)
    agree(fit.glance()["log_likelihood"], [r["log_likelihood"]], tolerance)


def check_robust_errors(function, r, tolerance):
    for kind, errors in r["robust"].items():
        agree(fit_with(function, r, cov=kind).tidy()["std_error"].dropna(), errors, tolerance)
    agree(fit_with(function, r, cluster="firm").tidy()["std_error"].dropna(), r["cluster"], tolerance)


@cases("linear")
def test_linear_estimates_and_fit(r):
    fit = fit_with(mk.ols, r)
    check_estimates(fit, r, 1e-8)
    agree(fit.tidy()[["conf_low", "conf_high"]].T, list(r["limits"].values()), 1e-8)
    row = fit.glance().iloc[0]
    ours = [row.sigma, row.r_squared, row.adj_r_squared, row.statistic, row.aic + 2]
    agree(ours, [r[name] for name in ("sigma", "r_squared", "adj_r_squared", "f", "aic")], 1e-8)
    for kind in ("confidence", "prediction"):
        agree(fit.predict(DATA[:3], interval=kind)[["estimate", "lower", "upper"]].T, list(r[kind].values()), 1e-8)


@cases("linear")
def test_linear_robust_errors(r):
    check_robust_errors(mk.ols, r, 1e-8)
    if r["robust_type2"]:
        agree(fit_with(mk.ols, r, cov="HC3").anova()["statistic"][:-1], r["robust_type2"], 1e-8)


@cases("linear")
def test_linear_anova(r):
    fit = fit_with(mk.ols, r)
    for kind in (1, 2):
        ours, theirs = fit.anova(type=kind).query("df > 0"), pd.DataFrame(r[f"type{kind}"]).query("Df > 0")
        agree(ours[["df", "sum_sq", "statistic", "p_value"]], theirs[["Df", "Sum Sq", "F value", "Pr(>F)"]], 1e-8)


@cases("linear")
def test_linear_diagnostics(r):
    checked = mk.diagnose(fit_with(mk.ols, r))
    for name, values in r["influence"].items():
        agree(checked.influence[name][:6], values, 1e-8)
    agree(checked.influence["dffits"][:6], r["dffits"], 1e-8)
    agree(checked.dfbetas.iloc[1], r["dfbetas"], 1e-8)
    if r["vif"] and checked._fit._model.basis.intercept:
        agree(checked.vif["vif"], r["vif"], 1e-8)
    if r["checks"]:
        agree(checked.glance()["durbin_watson"], [r["durbin_watson"]], 1e-8)
        tests = checked.tidy().set_index("test")
        for name, outcome in r["checks"].items():
            # Shapiro-Wilk's weights and p-value are approximations, which scipy and R evaluate differently.
            tolerance = 1e-6 if name == "Shapiro-Wilk" else 1e-8
            agree(tests.loc[name, ["statistic", "p_value"]], outcome or [np.nan] * 2, tolerance)


@cases("logistic")
def test_logistic_estimates_and_fit(r):
    fit = fit_with(mk.logit, r)
    check_estimates(fit, r, 1e-6)
    names = ["deviance", "null_deviance", "aic"]
    agree(fit.glance().loc[0, names], [r[name] for name in names], 1e-6)
    agree(fit.tidy(limits="profile")[["conf_low", "conf_high"]].dropna().T, list(r["profile"].values()), 1e-6)
    link, reach = np.array(r["link"]), ndtri(0.975) * np.array(r["link_error"])
    predicted = fit.predict(DATA[:3], interval="confidence")[["estimate", "lower", "upper"]]
    agree(predicted.T, expit([link, link - reach, link + reach]), 1e-6)


@cases("logistic")
def test_logistic_robust_errors(r):
    check_robust_errors(mk.logit, r, 1e-6)


@cases("logistic")
def test_likelihood_ratio_tests(r):
    fit = fit_with(mk.logit, r)
    for kind, statistic in [(1, "Deviance"), (2, "LR Chisq")]:
        ours, theirs = fit.anova(type=kind).query("df > 0"), pd.DataFrame(r[f"type{kind}"]).query("Df > 0")
        agree(ours[["df", "statistic"]], theirs[["Df", statistic]], 1e-6)


@cases("logistic")
def test_logistic_diagnostics_and_auc(r):
    fit = fit_with(mk.logit, r)
    row, checked = mk.validate(fit).glance().iloc[0], mk.diagnose(fit)
    agree([row.auc_low, row.auc, row.auc_high, row.ks], [*r["auc"], r["ks"]], 1e-6)
    if r["vif"] and fit._model.basis.intercept:
        agree(checked.vif["vif"], r["vif"], 1e-6)
    # R deletes a weighted row with all its repeats, and modelkit one repeat.
    if r["weights"] is None:
        for name, values in r["influence"].items():
            agree(checked.influence[name][:6], values, 1e-6)


@cases("firth")
def test_firth(r):
    fit = fit_with(mk.logit, r, firth=True)
    table = fit.tidy(limits="profile")
    for ours, theirs in [("estimate",) * 2, ("std_error",) * 2, ("conf_low", "low"), ("conf_high", "high")]:
        agree(table[ours], r[theirs], 1e-6)
    agree(fit.anova()["p_value"], r["p_value"][1:], 1e-6)
    agree(fit._shown_coefficients[["p_value", "conf_low"]].T, [r["p_value"], r["low"]], 1e-6)
    agree(fit.glance()["statistic"], [r["statistic"]], 1e-6)


@pytest.mark.parametrize(
    ("function", "response", "theirs", "tolerance"),
    [
        (mk.ols, "y", [R["nested"]["linear"][name][0] for name in ("Df", "F", "Pr(>F)")], 1e-8),
        (mk.logit, "event", [R["nested"]["logistic"][name][0] for name in ("Df", "Deviance", "Pr(>Chi)")], 1e-6),
    ],
)
def test_nested_models(function, response, theirs, tolerance):
    fits = [function(f"{response} ~ {terms}", DATA) for terms in ("x1 + x3", "x1 + poly(x3, 3) + g")]
    agree(mk.compare(*fits).tidy().loc[1, ["df", "statistic", "p_value"]], theirs, tolerance)
