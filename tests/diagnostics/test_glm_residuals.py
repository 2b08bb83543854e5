"""A GLM's residuals and influence, against R and scipy."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import modelkit as mk
from modelkit.diagnostics.quantile_residuals import _tweedie_tails

REFERENCE = Path(__file__).parents[1] / "reference"
FITS = json.loads((REFERENCE / "glm_influence.json").read_text())["fits"]
DATA = pd.read_csv(REFERENCE / "glm.csv")


@pytest.mark.parametrize("case", FITS, ids=lambda case: case["options"]["family"])
def test_influence_and_vif_are_those_of_r(case, tmp_path):
    fit = mk.glm(case["formula"], DATA, **case["options"])
    checked = mk.diagnose(fit)
    for name, expected in case["rows"].items():
        assert_allclose(checked.influence[name][:20], expected, rtol=1e-6, atol=1e-8, err_msg=name)
    assert_allclose(checked.vif["vif"], case["vif"], rtol=1e-6)
    mk.save(fit, tmp_path / "fit.json")
    loaded = mk.diagnose(mk.load(tmp_path / "fit.json"), data=DATA)
    assert_allclose(loaded.influence, checked.influence, rtol=1e-7)
    assert str(loaded) == str(checked)
    assert checked.dfbetas.shape == (len(DATA), 4)


@pytest.mark.parametrize("family", ["poisson", "negative_binomial", "binomial"])
def test_a_counts_residual_lies_within_its_step_and_its_frequencies_are_sums(family):
    name, options = ("events", {"trials": "m"}) if family == "binomial" else ("count", {"exposure": "years"})
    fit = mk.glm(f"{name} ~ x + g", DATA, family=family, **options)
    checked, y, means, alpha = mk.diagnose(fit), DATA[name], fit.predict(DATA), fit.family.alpha
    law = stats.binom(DATA["m"], means) if family == "binomial" else stats.poisson(means)
    law = stats.nbinom(1 / alpha, 1 / (1 + alpha * means)) if alpha else law
    places = (stats.norm.cdf(checked.influence["quantile_residual"]) - law.cdf(y - 1)) / law.pmf(y)
    assert 0 < places.min() < places.max() < 1
    assert stats.kstest(places, "uniform").pvalue > 0.001
    table = checked.frequencies
    assert table["observed"].tolist() == np.bincount(y).tolist()
    assert_allclose(table["expected"], [law.pmf(k).sum() for k in table["count"]], rtol=1e-9)
    assert mk.diagnose(fit).influence.equals(checked.influence)
    assert not mk.diagnose(fit, seed=1).influence.equals(checked.influence)


@pytest.mark.parametrize("link", ["logit", "cloglog"])
def test_an_outcome_is_judged_as_one_trial(link):
    data = DATA.assign(y=(DATA["count"] > 1).astype(int), one=1)
    binary, trial = (
        mk.diagnose(mk.glm("y ~ x + g", data, family="binomial", link=link, trials=trials)).influence
        for trials in (None, "one")
    )
    pd.testing.assert_frame_equal(binary, trial, rtol=1e-6)
    assert ((stats.norm.sf(binary["quantile_residual"]) < binary["fitted"]) == data["y"]).all()


@settings(max_examples=30, derandomize=True)
@given(st.floats(1.05, 1.95), st.floats(-3, 7), st.floats(-3, 5))
def test_tweedie_tails_are_the_whole_series(power, log_rate, distance):
    dispersion = 2 ** (2 - power) / (np.exp(log_rate) * (2 - power))
    y = 2 * np.exp(distance * min(np.sqrt(dispersion * 2 ** (power - 2)), 1))
    k = np.arange(1, 5000)
    amounts = stats.gamma(k * (2 - power) / (power - 1), scale=dispersion * (power - 1) * 2 ** (power - 1))
    chances = stats.poisson(np.exp(log_rate)).pmf
    expected = chances(0) + chances(k) @ amounts.cdf(y) if y <= 2 else chances(k) @ amounts.sf(y)
    (found,) = _tweedie_tails(np.array([y]), np.array([2.0]), np.array([dispersion]), power)
    assert found == pytest.approx(expected, rel=1e-6, abs=1e-250)


def test_a_tweedie_zero_falls_within_its_probability():
    fit = mk.glm("loss ~ x", DATA, family="tweedie", power=1.4)
    rows = mk.diagnose(fit).influence
    chance = np.exp(-(rows["fitted"] ** 0.6) / (0.6 * fit.glance()["dispersion"][0]))
    assert ((stats.norm.cdf(rows["quantile_residual"]) <= chance) == (DATA["loss"] == 0)).all()


def test_a_rate_weighted_by_its_exposure_is_judged_as_its_count():
    counted = mk.diagnose(mk.glm("count ~ x", DATA, family="poisson", exposure="years"))
    rate = mk.diagnose(mk.glm("I(count / years) ~ x", DATA, family="poisson", weights="years"))
    assert_allclose(rate.influence.iloc[:, 2:], counted.influence.iloc[:, 2:], rtol=1e-6)
    assert_allclose(rate.tidy()["p_value"], counted.tidy()["p_value"], rtol=1e-5)


@pytest.mark.parametrize(("name", "family"), [("count", "quasipoisson"), ("share", "fractional"), ("loss", "poisson")])
def test_without_a_distribution_there_are_no_quantile_residuals(name, family):
    checked = mk.diagnose(mk.glm(f"{name} ~ x", DATA, family=family))
    assert "quantile_residual" not in checked.influence
    assert checked.frequencies is None
    assert [note.code for note in checked.notes] == ["no_quantile_residuals"]


def test_an_offset_in_least_squares_is_taken_from_the_response():
    shifted, plain = mk.ols("amount ~ x + g", DATA, offset="years"), mk.ols("I(amount - years) ~ x + g", DATA)
    assert_allclose(*(mk.diagnose(fit).tidy()["statistic"] for fit in (shifted, plain)))
    assert_allclose(*(mk.diagnose(fit).influence.drop(columns="fitted") for fit in (shifted, plain)))
    assert_allclose(*(mk.suggest(fit).tidy()[["statistic", "aic_change"]] for fit in (shifted, plain)))
    assert mk.suggest(shifted).tidy()["formula"].str.endswith("offset(years)").all()


@pytest.mark.parametrize("fitter", [mk.quantile, mk.robust])
@pytest.mark.parametrize("function", [mk.diagnose, mk.suggest])
def test_fits_without_a_likelihood_are_refused_by_name(fitter, function):
    with pytest.raises(mk.ModelkitError, match=f"{function.__name__} needs .* {fitter.__name__} regression"):
        function(fitter("amount ~ x", DATA))
