"""Cross-validation and the bootstrap of every family, against plain loops of refits."""

import numpy as np
import pytest
from sklearn import metrics

import modelkit as mk
from modelkit.evaluation.resampling.procedure import procedure_of
from tests.evaluation.policies import expanded, policies

ROWS = policies(200)
MODELS = [
    ("claims", {"family": "poisson", "exposure": "years"}),
    ("claims", {"family": "poisson", "exposure": "years", "sampling_weights": "w"}),
    ("claims", {"family": "negative_binomial", "exposure": "years"}),
    ("claims", {"family": "negative_binomial", "weights": "w"}),
    ("cost", {"family": "gamma", "weights": "w"}),
    ("cost", {"family": "inverse_gaussian"}),
    ("cost", {"family": "gaussian", "link": "log", "offset": "o"}),
    ("paid", {"family": "tweedie", "power": 1.5, "exposure": "years"}),
    ("share", {"family": "fractional"}),
    ("dead", {"family": "binomial", "trials": "n", "offset": "o"}),
    ("bad", {"family": "binomial", "link": "cloglog", "offset": "o"}),
    ("bad", {"family": "binomial", "offset": "o"}),
]


def assert_folds_are_refits(model, checked, rtol=1e-6):
    folds, predictions = checked.held_out()["fold"].sort_index(), checked.predictions()
    for fold in folds.unique():
        refit = model.refit(ROWS[folds != fold])
        expected = getattr(refit, "best", refit).predict(ROWS[folds == fold])
        np.testing.assert_allclose(predictions[folds == fold], expected, rtol=rtol)


def assert_resamples_are_refits(fit):
    draws = procedure_of(fit).observations.resamples(3, 0)
    expected = [fit.refit(ROWS.iloc[draw.at]).coefficients for draw in draws]
    np.testing.assert_allclose(mk.bootstrap(fit, n=3).draws(), expected, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize(("response", "options"), MODELS)
def test_resampling_is_a_loop_of_refits(response, options):
    fit = mk.glm(f"{response} ~ x + g", ROWS, **options)
    assert_folds_are_refits(fit, checked := mk.cross_validate(fit, folds=3))
    assert_resamples_are_refits(fit)
    apparent, validated = checked.tidy().set_index("measure")["apparent"], mk.validate(fit).glance().iloc[0]
    assert dict(apparent) == pytest.approx(dict(validated[apparent.index]))
    assert "nan" not in str(checked)


@pytest.mark.parametrize(("response", "options"), MODELS[:3] + MODELS[4:5] + MODELS[9:10])
def test_the_way_without_reweighting_agrees_too(response, options, monkeypatch):
    monkeypatch.setattr("modelkit.evaluation.resampling.reweighting.MOST_STEPS", 0)
    fit = mk.glm(f"{response} ~ x + g", ROWS, **options)
    assert_folds_are_refits(fit, mk.cross_validate(fit, folds=3))
    assert_resamples_are_refits(fit)


def test_least_squares_with_an_offset():
    fit = mk.ols("cost ~ x + g + offset(100 * years)", ROWS)
    assert_folds_are_refits(fit, mk.cross_validate(fit, folds=3))
    assert_resamples_are_refits(fit)


def test_held_out_measures_match_scikit_learn():
    checked = mk.cross_validate(mk.glm("claims ~ x", ROWS, family="poisson", exposure="years"))
    row, means, years = checked.glance().iloc[0], checked.predictions(), ROWS["years"]
    assert row.mean_deviance == pytest.approx(metrics.mean_poisson_deviance(ROWS["claims"], means))
    explained = metrics.d2_tweedie_score(ROWS["claims"] / years, means / years, power=1, sample_weight=years)
    assert row.deviance_explained == pytest.approx(explained)
    checked = mk.cross_validate(mk.logit("dead ~ x", ROWS, trials="n"))
    cases = expanded(ROWS.assign(p=checked.predictions()))
    assert checked.glance()["log_loss"].item() == pytest.approx(metrics.log_loss(cases["dead"], cases["p"]))


def test_a_constant_rate_has_no_gini_in_any_fold():
    checked = mk.cross_validate(mk.glm("claims ~ 1", ROWS, family="poisson", exposure="years"), folds=4)
    assert checked.glance()["gini"].item() == pytest.approx(0, abs=1e-12)


def test_frequencies_are_dealt_case_by_case():
    checked = mk.cross_validate(mk.glm("claims ~ x", ROWS, family="poisson", frequencies="w"), folds=2)
    held = checked.held_out()
    refit = mk.glm(
        "claims ~ x", ROWS.join(held[held["fold"] == 2], how="inner"), family="poisson", frequencies="weight"
    )
    first = ROWS.join(held[held["fold"] == 1], how="inner")
    expected = mk.validate(refit, first).glance()["mean_deviance"].item()
    assert checked.by_fold()["mean_deviance"][0] == pytest.approx(expected)


@pytest.mark.parametrize("family", ["poisson", "negative_binomial"])
def test_a_fold_that_leaves_a_level_only_zeros_fails_with_a_warning(family):
    rows = ROWS.assign(g=ROWS["g"].mask(ROWS.index < 8, "rare"), claims=ROWS["claims"].mask(ROWS.index < 8, 0))
    rows.loc[0, "claims"] = 2
    with pytest.warns(UserWarning, match="could not be fitted in 1 of 10 folds.*rare"):
        checked = mk.cross_validate(mk.glm("claims ~ x + g", rows, family=family))
    assert np.isnan(checked.predictions()[0])
    assert checked.glance()["unscored"].item() == 20


def test_quantile_and_robust_fits_are_refitted():
    for fit in (mk.robust("cost ~ x + g", ROWS), mk.quantile("cost ~ x + z", ROWS, q=0.73)):
        assert_folds_are_refits(fit, checked := mk.cross_validate(fit, folds=3))
        assert_resamples_are_refits(fit)
    loss = metrics.mean_pinball_loss(ROWS["cost"], checked.predictions(), alpha=0.73)
    assert checked.glance()["pinball_loss"].item() == pytest.approx(loss)


@pytest.mark.parametrize(("response", "options"), [MODELS[k] for k in (0, 2, 4, 7, 9, 10)])
def test_selections_are_searched_again(response, options):
    found = mk.select(f"{response} ~ x + z + g", ROWS, progress=False, **options)
    assert_folds_are_refits(found, mk.cross_validate(found, folds=3))
    draws = mk.bootstrap(found, n=2).draws()
    for (_, estimates), draw in zip(draws.iterrows(), procedure_of(found).observations.resamples(2, 0), strict=True):
        expected = found.refit(ROWS.iloc[draw.at]).best.coefficients.reindex(draws.columns, fill_value=0)
        np.testing.assert_allclose(estimates, expected, rtol=1e-6, atol=1e-7)
