import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from scipy.stats import mannwhitneyu

import modelkit as mk
from modelkit.evaluation.resampling import reweighting
from modelkit.evaluation.resampling.procedure import procedure_of


def sample(seed=0, n=200):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(n, 3)), columns=list("abc"))
    data = data.assign(g=rng.choice(list("pqr"), n), w=rng.integers(1, 5, n), firm=np.arange(n) // 5)
    signal = data.a + 0.15 * data.b + (data.g == "p")
    return data.assign(y=signal + rng.normal(size=n), z=(rng.random(n) < expit(signal - 1)).astype(int))


def folds_of(model, count, seed=0):
    return list(procedure_of(model).observations.folds(count, seed))


def resamples_of(model, count, seed=0):
    return list(procedure_of(model).observations.resamples(count, seed))


def test_leaving_one_out_gives_press():
    data = sample(n=40)
    expected = smf.ols("y ~ a + g", data).fit()
    checked = mk.cross_validate(mk.ols("y ~ a + g", data), folds=40)
    np.testing.assert_allclose(data.y - checked.predictions(), expected.get_influence().resid_press)
    assert checked.glance()["rmse"].item() == pytest.approx((expected.get_influence().ess_press / 40) ** 0.5)
    assert checked.glance()["apparent_r_squared"].item() == pytest.approx(expected.rsquared)


@pytest.mark.parametrize("formula", ["y ~ a + g + lone", "z ~ a + g"])
@pytest.mark.parametrize("options", [{}, {"weights": "w"}, {"weights": "w", "cluster": "firm"}])
def test_the_short_cuts_for_large_data_give_what_new_fits_do(formula, options, monkeypatch):
    if formula.startswith("z") and "cluster" in options:
        options = {"sampling_weights": "w", "cluster": "firm"}
    fit = mk.fit(formula, sample().assign(lone=np.arange(200) == 7), **options)
    monkeypatch.setattr(reweighting, "FEW_PRODUCTS", 0)
    monkeypatch.setattr("modelkit.data.rows.STORED_CELLS", 0)
    predictions, draws = mk.cross_validate(fit).predictions(), mk.bootstrap(fit, n=5).draws()
    monkeypatch.setattr(reweighting, "MOST_STEPS", 0)
    np.testing.assert_allclose(predictions, mk.cross_validate(fit).predictions(), atol=1e-7)
    np.testing.assert_allclose(draws, mk.bootstrap(fit, n=5).draws(), atol=1e-7)


def test_a_bootstrap_of_many_candidates_prints_only_the_leaders():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 80))).add_prefix("x")
    resampled = mk.bootstrap(mk.select("x0 ~ .", data.assign(x0=data.x0 + 2 * data.x79), max_terms=2), n=3)
    assert len(resampled.tidy()) == 80
    assert "x79" in str(resampled)
    assert "40 rows of rarer terms" in " ".join(str(resampled).split())


def test_weighted_folds_learn_their_own_knots():
    data, formula = sample(), "y ~ cr(a, df=3, constraints='center') + b"
    fit, expected = mk.ols(formula, data, weights="w"), np.empty(200)
    for training, held in folds_of(fit, 5):
        train = data.iloc[training.at]
        expected[held.at] = smf.wls(formula, train, weights=train.w).fit().predict(data.iloc[held.at])
    checked = mk.cross_validate(fit, folds=5)
    np.testing.assert_allclose(checked.predictions(), expected)
    assert checked.held_out().query("fold == 5")["weight"].to_dict() == data.w[held.at].to_dict()
    assert checked.glance()["mae"].item() == pytest.approx(np.average(abs(data.y - expected), weights=data.w))


def test_a_logit_equals_statsmodels_by_hand():
    data = sample()
    fit, p, aucs = (
        mk.logit("said ~ a + g", data.assign(said=data.z.map({1: "no", 0: "yes"})), event="no"),
        np.empty(200),
        [],
    )
    for training, held in folds_of(fit, 5):
        own = p[held.at] = smf.logit("z ~ a + g", data.iloc[training.at]).fit(disp=0).predict(data.iloc[held.at])
        events = data.z[held.at] == 1
        aucs.append(mannwhitneyu(own[events], own[~events]).statistic / (events.sum() * (~events).sum()))
    row = mk.cross_validate(fit, folds=5).glance().iloc[0]
    assert row.auc == pytest.approx(np.mean(aucs))
    assert row.brier == pytest.approx(np.mean((data.z - p) ** 2))
    assert row.log_loss == pytest.approx(-np.log(np.where(data.z, p, 1 - p)).mean())
    assert row.apparent_auc == pytest.approx(mk.validate(fit).glance()["auc"].item())


def test_a_model_that_knows_nothing_has_an_auc_of_a_half():
    assert mk.cross_validate(mk.logit("z ~ 1", sample())).glance()["auc"].item() == pytest.approx(0.5)
    three_events = sample().assign(z=np.arange(200) < 3)
    assert mk.cross_validate(mk.logit("z ~ 1", three_events)).glance()["auc"].item() == pytest.approx(0.5)


def test_one_fold_with_both_outcomes_does_not_settle_the_auc():
    data = sample(n=60)
    checked = mk.cross_validate(mk.logit("z ~ a", data), folds=59)
    assert checked.by_fold()["auc"].count() == 1
    held = checked.predictions()
    events, others = held[data.z == 1], held[data.z == 0]
    assert checked.glance()["auc"].item() == pytest.approx(mannwhitneyu(events, others)[0] / len(events) / len(others))


@given(st.integers(0, 99), st.integers(2, 12), st.sampled_from([None, "w"]))
def test_folds_hold_every_case_once_and_keep_the_event_rate(seed, count, weights):
    data = sample(seed, 60)
    cases = data.w.to_numpy() if weights else np.ones(60)
    held = []
    for parts in folds_of(mk.logit("z ~ a", data, weights=weights), count, seed):
        training, own = (np.bincount(part.at, part.weights, 60) for part in parts)
        np.testing.assert_array_equal(training + own, cases)
        held.append(own)
    np.testing.assert_array_equal(np.sum(held, axis=0), cases)
    assert np.ptp(np.sum(held, axis=1)) <= 1
    assert np.ptp(held @ data.z.to_numpy()) <= 1


def test_a_frequency_table_behaves_as_its_cases():
    rng = np.random.default_rng(0)
    cases = pd.DataFrame({"g": rng.integers(12, size=600), "z": rng.integers(2, size=600)})
    fits = mk.logit("z ~ C(g)", cases), mk.logit("z ~ C(g)", cases.value_counts().reset_index(), weights="count")
    long, short = (pd.concat(mk.cross_validate(fit, seed=seed).glance() for seed in range(12)).mean() for fit in fits)
    assert short.n == 600
    assert short.log_loss - short.apparent_log_loss == pytest.approx(long.log_loss - long.apparent_log_loss, rel=0.2)
    table = mk.bootstrap(fits[1], n=400).tidy()
    np.testing.assert_allclose(table["std_error"], fits[0].tidy()["std_error"], rtol=0.17)


def test_sampling_weights_stay_with_their_rows():
    data = sample()
    small, large = (mk.logit("z ~ a", data.assign(w=data.w * k), sampling_weights="w") for k in (1, 100))
    pd.testing.assert_frame_equal(mk.cross_validate(small).tidy(), mk.cross_validate(large).tidy())
    table = mk.bootstrap(large, n=400).tidy()
    np.testing.assert_allclose(table["std_error"], table["model_std_error"], rtol=0.15)


def test_clusters_stay_together():
    data = sample(n=60).assign(row=range(60))
    once, copied = mk.ols("y ~ a + b", data), mk.ols("y ~ a + b", pd.concat([data] * 4), cluster="row")
    for resample, column in [(mk.cross_validate, "cross_validated"), (mk.bootstrap, "std_error")]:
        np.testing.assert_allclose(resample(copied).tidy()[column], resample(once).tidy()[column])
    with pytest.raises(mk.DataError, match="60 clusters"):
        mk.cross_validate(copied, folds=61)


@pytest.mark.parametrize("right", ["a + g", "bs(a, df=5) + g"])
@pytest.mark.parametrize("level", ["first", "zzz"])
def test_a_rare_level_in_a_held_out_fold_is_counted(right, level):
    data = sample()
    data.loc[7, "g"], data.loc[9, "a"] = level, 4.5
    for model in mk.ols(f"y ~ {right}", data), mk.select(f"y ~ {right}", data):
        checked = mk.cross_validate(model)
        assert checked.predictions().isna().tolist() == [row == 7 for row in range(200)]
        assert checked.glance().loc[0, ["n", "unscored"]].tolist() == [199, 1]
        assert checked.notes[0].values == {"count": 1, "total": 200, "unit": "row"}
        residuals = (data.y - model.predict()).drop(7)
        assert checked.glance()["apparent_mae"].item() == pytest.approx(residuals.abs().mean())


def test_robust_errors_do_not_stop_a_refit():
    data = sample()
    data.loc[[7, 8], "g"] = "rare"
    assert mk.cross_validate(mk.ols("y ~ g", data, cov="HC3"), folds=200).glance()["unscored"].item() == 0


def test_a_refit_that_separates_is_reported_and_the_rest_go_on():
    data = sample()
    data.loc[:11, ["g", "z"]] = "rare", 0
    data.loc[0, "z"] = 1
    fit = mk.logit("z ~ a + g", data)
    with pytest.warns(mk.ModelkitWarning, match="1 of 10 folds.*g separates"):
        assert mk.cross_validate(fit).glance()["unscored"].item() == 20
    with pytest.warns(mk.ModelkitWarning, match="of 60 resamples.*g separates"):
        resampled = mk.bootstrap(fit, n=60)
    assert resampled.glance()["failed"].item() == sum(0 not in draw.at for draw in resamples_of(fit, 60))
    with pytest.raises(mk.FitError, match=r"2 of 2 folds.*degree of freedom"):
        mk.cross_validate(mk.ols("y ~ a + b + c", data[:8]), folds=2)


def test_the_search_is_repeated_in_each_fold():
    data = sample()
    found = mk.select("y ~ a + b + c + g", data, criterion="bic", keep=["c"])
    checked, expected = mk.cross_validate(found, folds=4), np.empty(200)
    for (training, held), terms in zip(folds_of(found, 4), checked.by_fold()["terms"], strict=True):
        own = mk.select("y ~ a + b + c + g", data.iloc[training.at], criterion="bic", keep=["c"])
        expected[held.at] = own.predict(data.iloc[held.at])
        assert list(terms) == own.terms
    np.testing.assert_allclose(checked.predictions(), expected)


def test_selection_from_noise_is_exposed():
    noise = pd.DataFrame(np.random.default_rng(1).normal(size=(80, 41))).add_prefix("x")
    found = mk.select("x0 ~ .", noise)
    honest, flattered = mk.cross_validate(found), mk.cross_validate(found.best)
    assert honest.glance()["r_squared"].item() < 0 < flattered.glance()["r_squared"].item()
    assert flattered.notes[0].code == "terms_already_chosen"
    assert not honest.notes


@pytest.mark.parametrize("family", ["ols", "logit"])
def test_each_bootstrap_draw_equals_statsmodels_on_its_rows(family):
    data, formula = sample(), f"{'y' if family == 'ols' else 'z'} ~ g + center(a)"
    fit = getattr(mk, family)(formula, data, weights="w")
    resampled, x = mk.bootstrap(fit, n=5, seed=3), fit.statsmodels.model.exog
    for draw, estimates in zip(resamples_of(fit, 5, 3), resampled.draws().to_numpy(), strict=True):
        if family == "ols":
            model = sm.WLS(data.y[draw.at], x[draw.at], draw.weights)
        else:
            model = sm.GLM(data.z[draw.at], x[draw.at], sm.families.Binomial(), freq_weights=draw.weights)
        np.testing.assert_allclose(estimates, model.fit().params, rtol=1e-6)
    limits = resampled.tidy(level=0.5)[["conf_low", "conf_high"]]
    np.testing.assert_allclose(limits.T, np.quantile(resampled.draws(), [0.25, 0.75], axis=0))


def test_inclusion_rates_and_zeros_equal_the_searches_by_hand():
    data = sample()
    found = mk.select("y ~ a + b + c + g", data)
    searches = [mk.select("y ~ a + b + c + g", data.iloc[draw.at]) for draw in resamples_of(found, 30)]
    resampled = mk.bootstrap(found, n=30)
    rates = resampled.inclusion().set_index("term")["inclusion"]
    assert rates.to_dict() == pytest.approx({term: np.mean([term in s.terms for s in searches]) for term in "abcg"})
    assert 0 < rates["c"] < rates["a"] == 1
    expected = pd.DataFrame([search.best.coefficients for search in searches]).fillna(0)
    np.testing.assert_allclose(resampled.draws(), expected[resampled.draws().columns])
    assert resampled.glance()["same_model"].item() == pytest.approx(np.mean([s.terms == found.terms for s in searches]))


def test_a_draw_without_the_reference_level_gives_no_contrast_against_another():
    data = sample().assign(twice=lambda d: 2 * d.a)
    data.loc[7, "g"] = "first"
    fit = mk.ols("y ~ a + twice + g", data)
    resampled, absent = mk.bootstrap(fit, n=30), [7 not in draw.at for draw in resamples_of(fit, 30)]
    missing = resampled.draws().isna()
    for name in ("Intercept", "g[T.p]", "g[T.r]"):
        assert missing[name].tolist() == absent
    assert (missing["a"].any(), missing["twice"].all()) == (False, True)
    assert ("g[T.p]", sum(absent)) in resampled.notes[0].values["coefficients"]


def test_incomplete_rows_and_repeated_labels_keep_their_places():
    data = sample().set_axis(np.arange(200) // 2)
    gappy = data.assign(b=data.b.mask(np.arange(200) < 6))
    checked = mk.cross_validate(mk.ols("y ~ a + b", gappy))
    pd.testing.assert_series_equal(
        checked.predictions(), mk.cross_validate(mk.ols("y ~ a + b", data[6:])).predictions()
    )


@pytest.mark.parametrize("resample", [mk.cross_validate, lambda model, **options: mk.bootstrap(model, n=20, **options)])
def test_results_are_seeded_picklable_and_shown(resample, open_report):
    data = sample().rename(columns={"a": "<b>$x$"})
    results = []
    for model in mk.select("z ~ . - y - firm", data), mk.ols("y ~ `<b>$x$` + g", data), mk.ols("y ~ 1", data):
        result = pickle.loads(pickle.dumps(resample(model, seed=1)))
        assert result.tidy().equals(resample(model, seed=1).tidy())
        assert not result.tidy().equals(resample(model, seed=2).tidy())
        assert model.formula in str(result)
        assert mk.plot(result).axes
        results.append(result)
    page = open_report(mk.report(*results))
    assert "<b>$x$" in page.inner_text("body")
    assert not page.complaints


@pytest.mark.parametrize("call", [mk.cross_validate, mk.bootstrap, mk.suggest])
def test_a_fit_without_rows_takes_its_own_as_data(call):
    fit = mk.logit("z ~ a + g", sample(), weights="w")
    bare = replace(fit, _model=fit._model.without_rows())
    pd.testing.assert_frame_equal(call(bare, data=sample()).tidy(), call(fit).tidy())
    with pytest.raises(mk.DataError, match="data="):
        call(bare)
    with pytest.raises(mk.DataError, match="another fit"):
        call(bare, data=sample(1))


def test_the_bars_are_the_inclusion_rates():
    resampled = mk.bootstrap(mk.select("y ~ a + b + c", sample()), n=20)
    ax = mk.plot(resampled, kind="inclusion").axes[0]
    drawn = {label.get_text(): bar.get_width() for label, bar in zip(ax.get_yticklabels(), ax.patches, strict=True)}
    assert drawn == resampled.inclusion().set_index("term")["inclusion"].to_dict()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: mk.cross_validate(fit, folds=1), "folds= must be"),
        (lambda fit: mk.cross_validate(fit, folds=201), "more than the 200 rows"),
        (lambda fit: mk.cross_validate(fit, seed=None), "seed= must be"),
        (lambda fit: mk.cross_validate("y ~ a"), "not the type str"),
        (lambda fit: mk.bootstrap(fit, n=1), "n= must be"),
        (lambda fit: mk.plot(mk.cross_validate(fit), kind="inclusion"), "resample a selection"),
        (lambda fit: mk.cross_validate(mk.ols("y ~ C(firm)", sample(), cluster="firm")), "No held-out row"),
        (lambda fit: mk.bootstrap(mk.logit("z ~ a", sample().assign(w=10**7), weights="w")), "sampling weights"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(mk.ModelkitError, match=message):
        call(mk.ols("y ~ a", sample()))


def test_the_spread_of_a_main_effect_does_not_depend_on_the_origin_of_an_unchosen_partner():
    data = sample(1)
    near, far = (mk.select("y ~ a * b * g", data.assign(a=data.a + shift)) for shift in (0, 100))
    assert not any(":" in term for term in near.terms)
    near, far = (mk.bootstrap(found, n=30) for found in (near, far))
    assert near.draws()["a:g[T.q]"].any()
    pd.testing.assert_frame_equal(near.draws().iloc[:, 1:], far.draws().iloc[:, 1:], atol=1e-7)
    assert near.notes[-1].code == "resample_adds_interaction"


def test_frequencies_are_counted_as_cases():
    found = mk.select("z ~ a + b", sample(), weights="w")
    for result in (found, found.best, mk.cross_validate(found, folds=3), mk.suggest(found)):
        assert "Cases" in str(result)
        assert "Rows" not in str(result)
    assert "Cases" not in str(mk.select("y ~ a + b", sample(), weights="w"))


def test_a_selection_of_nothing_says_so_and_its_report_is_named_for_the_model():
    found = mk.select("y ~ c", sample(), criterion="p", p_enter=1e-9)
    checked = mk.cross_validate(found, folds=3)
    assert "No fold chose any term." in str(checked)
    assert mk.report(found, checked).title == "Linear regression of y"
