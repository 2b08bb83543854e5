import numpy as np
import pandas as pd
import pytest
from scipy import stats

import modelkit as mk
from tests.selection.problems import FORMULAS, contains, correlated, fit_terms, random_data

METHODS = ["forward", "backward", "stepwise", "subsets"]


def passed_over(found):
    notes = [note for note in found.notes if note.code.startswith("term_")]
    return {note.code: (note.values["terms"], note.values["others"]) for note in notes}


def refit_every_move(formula, names, data, terms, criterion, **options):
    """The neighbours of a model that differ from it in rank, best first."""
    own, values = fit_terms(formula, terms, data, **options), {}
    for term in names:
        after = [name for name in names if (name in terms) != (name == term)]
        if any(contains(held, name) and name not in after for held in after for name in names):
            continue
        if (fit := fit_terms(formula, after, data, **options)) and (not own or fit["rank"] != own["rank"]):
            values[term] = fit[criterion]
    return pd.Series(values).sort_values(kind="stable")


@pytest.mark.parametrize("model", ["ols", "logit"])
@pytest.mark.parametrize(("seed", "kind"), list(enumerate(FORMULAS)))
def test_each_step_and_runner_up_is_the_best_of_all_refits(model, seed, kind):
    data, formula = random_data(seed + 30, model, n=400), FORMULAS[kind]
    found, terms = mk.select(formula, data, weights="w"), set()
    for step in found.tidy()[1:].itertuples():
        truth = refit_every_move(
            formula, found.candidates, data, [t for t in found.candidates if t in terms], "aic", weights="w"
        )
        assert [step.aic, step.runner_up_value] == pytest.approx(list(truth[:2]), rel=1e-9)
        assert truth[step.term] == pytest.approx(step.aic, rel=1e-9)
        terms ^= {step.term}
    assert set(found.terms) == terms
    final = found.best.glance()["aic"].item()
    assert final == pytest.approx(found.tidy()["aic"].iloc[-1], rel=1e-9)
    assert refit_every_move(formula, found.candidates, data, found.terms, "aic", weights="w").iloc[0] > final - 1e-7


@pytest.mark.parametrize(("model", "test"), [("ols", {}), ("logit", {"test": "wald"})])
def test_removal_by_p_value_follows_the_tests_of_the_fit(model, test):
    data = random_data(5, model)
    found = mk.select(FORMULAS["factors"], data, method="backward", criterion="p", p_stay=0)
    terms = found.candidates
    for step in found.tidy()[1:].itertuples():
        weakest = found.fit_of(terms).anova(**test).dropna().sort_values("p_value").iloc[-1]
        assert (step.term, step.df) == (weakest.term, weakest.df)
        assert (step.statistic, step.p_value) == pytest.approx((weakest.statistic, weakest.p_value), rel=1e-6)
        terms.remove(step.term)
    assert not terms


def test_the_score_test_of_a_first_factor_is_pearsons_chi_square():
    data = random_data(1, "logit")
    step = mk.select("y ~ f", data, criterion="p", p_enter=1, p_stay=1).tidy().iloc[1]
    pearson = stats.chi2_contingency(pd.crosstab(data.f, data.y))
    assert (step.df, step.statistic, step.p_value) == pytest.approx((3, pearson.statistic, pearson.pvalue))


def test_all_candidates_use_the_same_rows():
    data = pd.DataFrame(
        {"y": [1, 2, 3, 4, 5, 6, 30, -20], "a": [1, 2, 3, 4, 5, 6.5, 7, 8], "b": [1, 0, 1, 1, 0, 1, np.nan, np.nan]}
    )
    found = mk.select("y ~ a + b", data, method="forward", criterion="p")
    assert found.tidy()["term"][1] == "a"
    assert (found.terms, found.best.n) == (["a"], 6)
    assert "2 of 8 rows were left out for missing values: b in 2." in found.notes


@pytest.mark.parametrize("method", METHODS)
def test_pure_noise_leaves_the_intercept_or_the_kept_terms(method):
    data = correlated(300, 5, signal=0)
    alone = mk.select("y ~ .", data, method=method, criterion="bic")
    assert alone.terms == []
    assert alone.predict(data).to_numpy() == pytest.approx(data.y.mean())
    assert mk.select("y ~ .", data, method=method, criterion="bic", keep=["x3", "x1"]).terms == ["x1", "x3"]


@pytest.mark.parametrize("binary", [False, True])
def test_the_stronger_term_enters_first_where_both_p_values_underflow(binary):
    data = correlated(20_000, 3, rho=0).rename(columns={"x0": "a", "x1": "b"})
    y = data.a + 2 * data.b + 0.5 * data.x2
    data["y"] = y > 0 if binary else y
    first = mk.select("y ~ a + b", data, criterion="p").tidy().iloc[1]
    assert (first.term, first.p_value, first.runner_up, first.runner_up_value) == ("b", 0, "a", 0)


def test_a_factor_moves_whole_and_an_interaction_waits_for_its_parents():
    data = random_data(0, n=200).assign(x=lambda d: d.a, y=lambda d: 0.1 * d.y + d.a * (d.g == "v"))
    log = mk.select("y ~ x * g", data, criterion="p", p_enter=1, p_stay=1).tidy()
    assert dict(zip(log["term"][1:], log["df"][1:], strict=True)) == {"x": 1, "g": 2, "x:g": 2}
    assert log["term"].iloc[-1] == "x:g"
    assert mk.select("y ~ x * g", data, method="backward").terms == ["x", "g", "x:g"]


def test_with_an_empty_cell_df_is_the_change_in_rank():
    data = random_data(0, n=200).query("not (f == 'q' and g == 'w')")
    last = mk.select("y ~ f * g", data, method="forward", criterion="p", p_enter=1).tidy().iloc[-1]
    assert (last.term, last.df, last.parameters, last.cp) == ("f:g", 5, 11, pytest.approx(11))
    assert mk.select("y ~ f * g", data, method="subsets").tidy()["cp"].iloc[-1] == pytest.approx(11)


@pytest.mark.parametrize("model", ["ols", "logit"])
def test_p_enter_above_p_stay_ends(model):
    found = mk.select(FORMULAS["numbers"], random_data(2, model), criterion="p", p_enter=0.99, p_stay=0.01)
    assert list(found.tidy()["action"][-2:]) == ["add", "drop"]
    assert found.stop.code == "search_would_cycle"


def test_resampling_a_search_goes_on_past_a_rare_level_and_a_spline_range():
    data = random_data(0, n=120).assign(y=lambda d: d.y + 2 * d.b + 3 * (d.f == "q"))
    data.loc[7, "f"] = "rare"
    checked = mk.cross_validate(mk.select("y ~ f + bs(b, df=4) + c", data), folds=5)
    assert any("could not be scored" in note for note in checked.notes)


@pytest.mark.parametrize("criterion", ["aic", "p"])
@pytest.mark.parametrize("method", METHODS[:3])
def test_of_two_aliased_terms_the_earlier_is_used(method, criterion):
    data = random_data(0).assign(y=lambda d: d.y + 3 * d.a)
    found = mk.select("y ~ twice_a + constant + a", data, method=method, criterion=criterion)
    assert found.terms == ["twice_a"]
    assert passed_over(found) == {"term_aliased": (("constant", "a"), ())}


@pytest.mark.parametrize("criterion", ["aic", "p"])
@pytest.mark.parametrize("method", METHODS[:3])
def test_a_separating_term_is_passed_over(method, criterion):
    data = random_data(4, "logit").assign(leak=lambda d: d.y * (d.a > 0))
    found = mk.select("y ~ a + leak + b + c + d", data, method=method, criterion=criterion)
    assert found.terms == mk.select("y ~ a + b + c + d", data, method=method, criterion=criterion).terms
    assert passed_over(found) == {"term_separates": (("leak",), ())}
    if method == "backward":
        assert found.tidy()["note"][1] == found.notes[-1]


@pytest.mark.parametrize("method", ["stepwise", "backward"])
def test_a_term_that_separates_only_with_another_names_it(method):
    data = random_data(4, "logit")
    data = data.assign(rented=data.a + 2 * data.y, spare=(data.y == 0) & (data.index % 10 == 0))
    data["owned"] = 9 - data.rented + data.spare
    found = mk.select("y ~ rented + owned + b + c", data, method=method)
    lost, kept = ("owned", "rented") if "rented" in found.terms else ("rented", "owned")
    assert passed_over(found) == {"term_separates_jointly": ((lost,), (kept,))}
    assert found.terms == mk.select(f"y ~ {kept} + b + c", data, method=method).terms


@pytest.mark.parametrize("binary", [False, True])
def test_more_candidates_than_rows(binary):
    data = correlated(60, 100, rho=0, signal=0)
    y = 2 * data.x70 - 2 * data.x5 + data.y
    data["y"] = y > 0 if binary else y
    found = mk.select("y ~ .", data)
    assert set(found.tidy()["term"][1:3]) == {"x5", "x70"}
    assert found.best._model.df_resid >= 1
    assert mk.select("y ~ .", data, max_terms=2).terms == ["x5", "x70"]
    with pytest.raises(mk.FitError, match="101 coefficients, which is too many for 60 usable rows"):
        mk.select("y ~ .", data, method="backward")


@pytest.mark.parametrize("criterion", ["aic", "bic", "aicc", "adj_r2", "cp", "p"])
@pytest.mark.parametrize("method", METHODS[:3])
def test_an_exact_fit_takes_no_noise_terms(method, criterion):
    data = correlated(50, 8).assign(y=lambda d: 3 + d.x1 - 2 * d.x6)
    assert mk.select("y ~ .", data, method=method, criterion=criterion).terms == ["x1", "x6"]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("model", ["ols", "logit"])
def test_units_and_origins_change_nothing(model, method):
    data = random_data(6, model)
    moved = data.assign(a=data.a * 1e12, b=data.b * 1e-9, c=data.c + 1e6)
    one, other = (mk.select(FORMULAS["numbers"], d, method=method) for d in (data, moved))
    assert one.terms == other.terms
    assert list(one.tidy()["aic"]) == pytest.approx(list(other.tidy()["aic"]), rel=1e-8)


@pytest.mark.parametrize("method", METHODS)
def test_logit_weights_are_repeated_rows(method):
    data = random_data(7, "logit").assign(w=lambda d: d.w - 1)
    weighted = mk.select(FORMULAS["factors"], data, weights="w", method=method, criterion="bic")
    repeated = mk.select(FORMULAS["factors"], data.loc[data.index.repeat(data.w)], method=method, criterion="bic")
    pd.testing.assert_frame_equal(weighted.tidy(), repeated.tidy())
