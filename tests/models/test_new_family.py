"""A probit, added as `probit.py` and one line in the registry, works everywhere and agrees with statsmodels."""

import math
import pickle
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import modelkit as mk
from modelkit.models.families.registry import FAMILIES

FORMULA = "y ~ g + x + z"
PROBIT = sm.families.Binomial(sm.families.links.Probit())


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setitem(FAMILIES, "probit", "tests.models.probit")


def make_rows(n, seed):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(rng.normal(size=(n, 4)), columns=["x", "z", "noise", "more_noise"])
    rows = rows.assign(g=rng.choice(list("abc"), n), w=rng.integers(1, 4, n), firm=rng.integers(0, 40, n))
    latent = -0.4 + 0.9 * rows["x"] - 0.4 * rows["z"] + 0.6 * (rows["g"] == "c") + rng.normal(size=n)
    return rows.assign(y=(latent > 0) * 1)


DATA, NEW = make_rows(500, 0), make_rows(300, 1)


def probit(formula=FORMULA, data=DATA, **options):
    return mk.fit(formula, data, model="probit", **options)


def glm(formula=FORMULA, data=DATA, **options):
    return smf.glm(formula, data, family=PROBIT, **options).fit(tol=1e-13, tol_criterion="params")


def assert_not_about_a_logit(text):
    assert not re.findall(r".{0,50}(?:odds|logit|logistic).{0,50}", str(text), re.IGNORECASE)


def test_estimates_errors_and_likelihood():
    fit, expected = probit(), glm()
    table, row = fit.tidy(), fit.glance().iloc[0]
    assert list(table["term"]) == list(expected.params.index)
    assert_allclose(table["estimate"], expected.params, rtol=1e-8)
    assert_allclose(table["std_error"], expected.bse, rtol=1e-7)
    assert_allclose(table[["conf_low", "conf_high"]], expected.conf_int(), rtol=1e-6)
    assert_allclose(
        row[["log_likelihood", "aic", "deviance", "null_deviance"]].astype(float),
        [expected.llf, expected.aic, expected.deviance, expected.null_deviance],
    )
    assert not [column for column in table if "ratio" in column]


def test_on_many_rows_with_frequencies():
    """Enough rows for a warm start, and for several blocks."""
    rows = make_rows(40_000, 2)
    fit, expected = probit(data=rows, frequencies="w"), glm(data=rows, freq_weights=rows["w"])
    assert_allclose(fit.coefficients, expected.params, rtol=1e-7)
    assert_allclose(fit.cov(), expected.cov_params(), rtol=1e-6)


def test_robust_errors_are_the_sandwich_of_its_scores():
    expected = glm()
    scores, bread = expected.model.score_obs(expected.params), expected.cov_params().to_numpy()
    assert_allclose(probit(cov="HC0").cov(), bread @ scores.T @ scores @ bread, rtol=1e-6)


def test_predictions_and_their_intervals():
    expected = glm().get_prediction(NEW).summary_frame()[["mean", "mean_ci_lower", "mean_ci_upper"]]
    assert_allclose(probit().predict(NEW, interval="confidence")[["estimate", "lower", "upper"]], expected, rtol=1e-6)


def test_tests_of_terms():
    fit, full = probit(), glm()
    ratios = [2 * (full.llf - glm(f"{FORMULA} - {term}").llf) for term in fit.terms]
    assert_allclose(fit.anova()["statistic"], ratios, rtol=1e-6)
    walds = full.wald_test_terms(scalar=True).table["statistic"][fit.terms]
    assert_allclose(fit.anova(test="wald")["statistic"], walds, rtol=1e-6)


def test_profile_intervals_end_where_the_deviance_has_risen_enough():
    row = probit().tidy(limits="profile").set_index("term").loc["x"]
    for end in row[["conf_low", "conf_high"]]:
        rise = glm("y ~ g + z", offset=end * DATA["x"]).deviance - glm().deviance
        assert rise == pytest.approx(stats.chi2.ppf(0.95, 1), rel=1e-5)


def test_marginal_effects():
    formula = "y ~ x + z"
    expected = smf.probit(formula, DATA).fit(disp=0)
    # modelkit's errors are from the expected information, as those of a GLM are.
    expected._results.cov_params_default = glm(formula).cov_params().to_numpy()
    expected, table = expected.get_margeff(), probit(formula).marginal_effects()
    assert_allclose(table["estimate"], expected.margeff, rtol=1e-6)
    assert_allclose(table["std_error"], expected.margeff_se, rtol=1e-5)
    change = (glm().predict(DATA.assign(g="c")) - glm().predict(DATA.assign(g="a"))).mean()
    assert probit().marginal_effects().set_index("term")["estimate"]["g[T.c]"] == pytest.approx(change)


def test_as_statsmodels_results():
    results, expected = probit().statsmodels, glm()
    assert_allclose([results.llf, results.deviance, *results.bse], [expected.llf, expected.deviance, *expected.bse])
    assert_allclose(results.predict(NEW), expected.predict(NEW), rtol=1e-7)


def test_refitted_and_pickled():
    fit = pickle.loads(pickle.dumps(probit()))
    assert_allclose(fit.refit(NEW).coefficients, glm(data=NEW).params, rtol=1e-7)


def test_rows_read_in_batches(tmp_path):
    DATA.to_parquet(path := tmp_path / "rows.parquet")
    assert_allclose(probit(data=str(path)).coefficients, glm().params, rtol=1e-8)


def test_separation_is_an_error_that_offers_no_option_that_it_lacks():
    with pytest.raises(mk.FitError, match=r"^x separates the values of y.* Leave the term out\.$"):
        probit("y ~ x + z", DATA.assign(y=DATA["x"] > 0))
    with pytest.raises(mk.FitError, match=r"^g separates.*where it is c.* Merge"):
        probit(data=DATA.assign(y=DATA["y"].where(DATA["g"] != "c", 1)))
    with pytest.raises(mk.ModelkitError, match="probit, which has no option firth="):
        probit(firth=True)


@pytest.mark.parametrize(("x", "y"), [(15, 0), (-15, 1), (80, 0), (80, 1)])
def test_a_row_beyond_the_precision_of_the_link_is_not_ignored(x, y):
    """Its probability rounds to 0 or 1, but it must go on pulling on the estimates if it is misclassified."""
    rows = make_rows(20_000, 3)
    rows.loc[0, ["x", "y"]] = x, y
    signed = np.column_stack([np.ones(len(rows)), rows["x"]]) * (2 * rows[["y"]].to_numpy() - 1)

    def gradient(b):
        return np.exp(stats.norm.logpdf(signed @ b) - special.log_ndtr(signed @ b)) @ signed

    fit, expected = probit("y ~ x", rows), optimize.fsolve(gradient, [0, 0.5], xtol=1e-12)
    assert_allclose(fit.coefficients, expected, rtol=1e-7)
    assert fit.glance()["log_likelihood"].item() == pytest.approx(special.log_ndtr(signed @ expected).sum(), rel=1e-10)


def test_printed():
    text = str(probit())
    assert text.startswith("Probit regression")
    assert f"{glm().conf_int().loc['x', 0]:.3f}"[:-1] in text
    assert_not_about_a_logit(text)


def test_diagnosed():
    checked, expected = mk.diagnose(probit()), glm().get_influence(observed=False)
    assert_allclose(checked.influence["leverage"], expected.hat_matrix_diag, rtol=1e-6)
    assert_allclose(checked.influence["standardized"], expected.resid_studentized, rtol=1e-6)
    assert_allclose(checked.influence["cooks_distance"], expected.cooks_distance[0], rtol=1e-6)
    assert_allclose(checked.influence["residual"], glm().resid_response, atol=1e-8)
    assert_not_about_a_logit(checked)


def test_terms_are_suggested():
    curved = DATA.assign(y=(DATA["x"] ** 2 + DATA["noise"] > 1) * 1)
    ideas = mk.suggest(probit("y ~ x + z", curved))
    best = ideas.tidy().iloc[0]
    assert best["aic_change"] == pytest.approx(
        probit(best["formula"], curved).glance()["aic"].item() - glm("y ~ x + z", curved).aic
    )
    assert "x" in best["term"]
    assert_not_about_a_logit(ideas)


@pytest.mark.parametrize("method", ["forward", "backward", "stepwise", "subsets"])
def test_selected(method):
    terms = ["g", "x", "z", "noise", "more_noise"]
    subsets = [subset for size in range(1, 6) for subset in combinations(terms, size)]
    aic = {subset: smf.probit(f"y ~ {' + '.join(subset)}", DATA).fit(disp=0).aic for subset in subsets}
    search = mk.select(f"y ~ {' + '.join(terms)}", DATA, model="probit", method=method, criterion="aic")
    assert set(search.terms) == set(min(aic, key=aic.get))
    assert search.best.glance()["aic"].item() == pytest.approx(min(aic.values()))
    assert_not_about_a_logit(search)


def test_compared():
    compared = mk.compare(probit("y ~ x"), probit())
    assert compared.tidy()["statistic"].iloc[1] == pytest.approx(2 * (glm().llf - glm("y ~ x").llf))
    assert_not_about_a_logit(compared)


def log_loss(y, p):
    return -np.mean(np.log(np.where(y == 1, p, 1 - p)))


def test_validated():
    checked, p = mk.validate(probit(), NEW), glm().predict(NEW)
    row, events = checked.glance().iloc[0], NEW["y"] == 1
    auc = stats.mannwhitneyu(p[events], p[~events]).statistic / events.sum() / (~events).sum()
    expected = [log_loss(NEW["y"], p), np.mean((NEW["y"] - p) ** 2), auc]
    assert_allclose(row[["log_loss", "brier", "auc"]].astype(float), expected, rtol=1e-6)
    assert_not_about_a_logit(checked)


def test_cross_validated():
    checked = mk.cross_validate(probit(), folds=4)
    held_out = checked.held_out().assign(prediction=checked.predictions())
    for _, fold in held_out.groupby("fold"):
        expected = glm(data=DATA.drop(fold.index)).predict(DATA.loc[fold.index])
        assert_allclose(fold["prediction"], expected, rtol=1e-4)
    estimate = checked.tidy().set_index("measure")["cross_validated"]["log_loss"]
    assert estimate == pytest.approx(log_loss(DATA["y"][held_out.index], held_out["prediction"]), rel=1e-3)
    assert_not_about_a_logit(checked)


def test_bootstrapped():
    resampled, expected = mk.bootstrap(probit(), n=300), glm()
    assert_allclose(resampled.tidy()["std_error"], expected.bse, rtol=0.2)
    assert_allclose(resampled.draws().mean(), expected.params, atol=0.04)
    assert_not_about_a_logit(resampled)


def test_plotted():
    fit = probit("y ~ x")
    (line,) = (line for line in mk.plot(fit, "fit").axes[0].lines if line.get_linestyle() == "-")
    grid, curve = line.get_data()
    assert_allclose(curve, glm("y ~ x").predict(pd.DataFrame({"x": grid})), rtol=1e-6)
    with pytest.raises(mk.ModelkitError):
        mk.plot(fit, "odds_ratios")


def test_reported():
    fit = probit()
    page = mk.report(fit, mk.validate(fit, NEW), mk.cross_validate(fit, folds=3)).html
    assert "Probit regression" in page
    assert page.count("<svg") > 3
    assert_not_about_a_logit(page)


def test_its_file_leaves_sqlglot_to_the_sql_package():
    program = "import sys, tests.models.probit; sys.exit('sqlglot' in sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True, cwd=Path(__file__).parents[2])


def test_exported_to_sql(tmp_path):
    query = mk.export(probit(), tmp_path / "probit.sql", dialect="sqlite", table="applicants").read_text()
    with closing(sqlite3.connect(":memory:")) as database:
        database.create_function("ERFC", 1, math.erfc)
        NEW.to_sql("applicants", database, index=False)
        assert_allclose(pd.read_sql(query, database)["prediction"], glm().predict(NEW), rtol=1e-7)
    assert_not_about_a_logit(query)


def test_saved_and_loaded(tmp_path, monkeypatch):
    fit = probit(frequencies="w", cluster="firm")
    path = mk.save(fit, tmp_path / "probit.json")
    loaded = mk.load(path, data=DATA)
    assert str(loaded) == str(fit)
    assert_allclose(loaded.predict(NEW), glm(freq_weights=DATA["w"]).predict(NEW), rtol=1e-7)
    pd.testing.assert_frame_equal(loaded.marginal_effects(), fit.marginal_effects())
    monkeypatch.delitem(FAMILIES, "probit")
    with pytest.raises(mk.DataError, match="no family 'probit'"):
        mk.load(path)
