"""Searches of generalized linear models, against R and against fitting every subset."""

import json
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st

import modelkit as mk
from modelkit.data.rows import Rows
from modelkit.formulas import design_matrix
from modelkit.selection import likelihood
from modelkit.selection.candidates import candidates_of
from modelkit.selection.families import scorer_for
from tests.selection.problems import GLMS, glm_data

REFERENCE = Path(__file__).parents[1] / "reference"
DATA = pd.read_csv(REFERENCE / "selection_glm.csv")
CASES = json.loads((REFERENCE / "selection_glm.json").read_text())["cases"]
METHODS = ["forward", "backward", "stepwise", "subsets"]


def note_of(selection, code):
    (note,) = [note for note in selection.notes if note.code == code]
    return note


def unordered(move):
    return move[0], frozenset(move[2:].split(":"))


@pytest.mark.parametrize("name", CASES)
def test_paths_are_those_of_r(name):
    case = CASES[name]
    for path in case["paths"]:
        found = mk.select(case["formula"], DATA, method=path["method"], criterion=path["criterion"], **case["options"])
        log = found.tidy()
        moves = [f"{'+' if step.action == 'add' else '-'} {step.term}" for step in log[1:].itertuples()]
        assert list(map(unordered, moves)) == list(map(unordered, path["moves"]))
        assert list(log["deviance"]) == pytest.approx(path["deviance"], rel=1e-7)
        # R's step does not charge BIC's penalty for a dispersion, nor any for a fixed alpha.
        differences = log[path["criterion"]] - path["value"]
        assert list(differences) == pytest.approx([differences[0]] * len(log), abs=1e-5)
        if path["criterion"] == "aic" and name != "ols_offset":
            assert differences[0] == pytest.approx(2 if case["alpha"] else 0, abs=1e-5)
    if case["kind"] == "quasi":
        (note,) = [note for note in found.notes if note.code.startswith("criteria_quasi")]
        assert note.values["dispersion"] == pytest.approx(case["dispersion"], rel=1e-6)
        assert note.endswith("in the model with all terms.")
    if case["alpha"]:
        assert note_of(found, "criteria_alpha_held").values["alpha"] == pytest.approx(case["alpha"], rel=1e-6)


@pytest.mark.parametrize("name", [name for name in CASES if name not in ("ols_offset", "fractional")])
def test_tests_are_scaled_as_in_r(name):
    case = CASES[name]
    formula, options = case["formula"].split("~")[0] + "~ x1 + g", {**case["options"], "keep": "x1", "criterion": "p"}
    if case["alpha"]:
        options["family"] = sm.families.NegativeBinomial(alpha=case["alpha"])
    entered = mk.select(formula, DATA, method="forward", p_enter=1, **options)
    left = mk.select(formula, DATA, method="backward", max_terms=1, **options)
    per_df = 2 if entered.best.family.estimates_dispersion else 1
    assert entered.tidy()["statistic"][1] * per_df == pytest.approx(case["score"], rel=1e-5)
    assert left.tidy()["statistic"][1] * per_df == pytest.approx(case["wald"], rel=1e-5)


@pytest.mark.parametrize("name", CASES)
def test_neighbours_have_the_deviances_of_add1_and_drop1(name):
    case = CASES[name]
    search = mk.select(case["formula"], DATA, max_terms=0, **case["options"])._search
    candidates = candidates_of(search.frame, ())
    scorer = scorer_for(search.family, search.frame, candidates, {})
    place = {frozenset(term.split(":")): at for at, term in enumerate(candidates.names)}
    for model, deviances in ((frozenset({0}), case["add1"]), (candidates.everything, case["drop1"])):
        terms = [place[frozenset(term.split(":"))] for term in deviances]
        assert [scorer.score(model ^ {term}).deviance for term in terms] == pytest.approx(list(deviances.values()))
        assert (scorer.moves(model, terms).least <= np.array(list(deviances.values())) * (1 + 1e-10)).all()


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("method", METHODS)
def test_the_best_model_is_the_direct_fit(name, method):
    case = CASES[name]
    found = mk.select(case["formula"], DATA, method=method, criterion="bic", **case["options"])
    direct = mk.fit(f"{case['formula'].split('~')[0]}~ {' + '.join(found.terms)}", DATA, **case["options"])
    assert type(found.best) is type(direct)
    pd.testing.assert_frame_equal(found.best.tidy(), direct.tidy())
    pd.testing.assert_frame_equal(found.best.glance(), direct.glance())
    pd.testing.assert_series_equal(found.predict(DATA[:5]), direct.predict(DATA[:5]))
    table = found.tidy()
    row = table[table["chosen"]].iloc[0] if method == "subsets" else table.iloc[-1]
    if case["alpha"]:
        assert 0 <= row["bic"] - direct.glance()["bic"].item() < 1
    elif case["kind"] == "likelihood":
        assert [row["aic"], row["bic"]] == pytest.approx(list(direct.glance().iloc[0][["aic", "bic"]]), rel=1e-9)
    assert ("QBIC" in str(found)) == (case["kind"] == "quasi")
    if method == "stepwise":
        pd.testing.assert_frame_equal(found.refit(DATA).tidy(), table)


@settings(max_examples=30)
@given(st.integers(0, 10**6), st.sampled_from(list(GLMS)), st.sampled_from(["aic", "bic"]), st.booleans())
def test_searches_equal_brute_force(seed, name, criterion, by_size):
    data, options, names = glm_data(seed, name), GLMS[name], ("a", "f", "b", "c")
    formula = f"y ~ {' + '.join(names)}"
    full = mk.fit(formula, data, **options)
    held = {"family": sm.families.NegativeBinomial(alpha=full.family.alpha)} if full.family.alpha else {}
    penalty, values = 2 if criterion == "aic" else np.log(len(data)), {}
    for terms in (terms for size in range(5) for terms in combinations(names, size)):
        fit = mk.fit(f"y ~ {' + '.join(terms) or 1}", data, **options | held).glance().iloc[0]
        values[frozenset(terms)] = fit[criterion] + penalty * bool(held)
        if name in ("quasipoisson", "tweedie", "fractional"):
            values[frozenset(terms)] = fit["deviance"] / full._model.dispersion + penalty * (fit["df_model"] + 1)

    found = mk.select(formula, data, method="subsets", criterion=criterion, by_size=by_size, n_best=2, **options)
    assert frozenset(found.terms) == min(values, key=values.get)
    listed = found.tidy()
    assert list(listed[criterion]) == pytest.approx([values[frozenset(terms)] for terms in listed["terms"]], rel=1e-7)
    if not by_size:
        assert list(listed[criterion]) == pytest.approx(sorted(values.values())[:2], rel=1e-7)

    path, model = mk.select(formula, data, criterion=criterion, **options), frozenset()
    for step in path.tidy()[1:].itertuples():
        assert [step.term, step.runner_up] == sorted(names, key=lambda term: values[model ^ {term}])[:2]
        model ^= {step.term}
    assert min(values[model ^ {term}] for term in names) > values[model]


def test_a_fractional_search_tests_with_the_sandwich():
    found = mk.select("share ~ x1 + g + x5", DATA, family="fractional", method="backward", criterion="p", max_terms=0)
    x = pd.get_dummies(DATA[["x1", "g", "x5"]].assign(one=1.0), drop_first=True, dtype=float)
    for step in found.tidy()[1:].itertuples():
        columns = [column for column in x if column.startswith(step.term)]
        peer = sm.GLM(DATA["share"], x, sm.families.Binomial()).fit(cov_type="HC0", tol=1e-12)
        estimates, covariance = peer.params[columns], peer.cov_params().loc[columns, columns]
        assert step.statistic * step.df == pytest.approx(estimates @ np.linalg.solve(covariance, estimates), rel=1e-6)
        x = x.drop(columns=columns)
    assert "robust errors" in str(found)

    # With only an intercept, the robust score test is that of the products of two sets of residuals.
    entered = mk.select("share ~ x1", DATA, family="fractional", criterion="p", p_enter=1, method="forward")
    products = (DATA["share"] - DATA["share"].mean()) * (DATA["x1"] - DATA["x1"].mean())
    assert entered.tidy()["statistic"][1] == pytest.approx(products.sum() ** 2 / (products**2).sum(), rel=1e-8)


@pytest.mark.parametrize(
    ("response", "options", "advised"),
    [
        ("count", {"family": "poisson", "exposure": "years"}, None),
        ("spread", {"family": "poisson", "exposure": "years"}, "quasipoisson"),
        ("dead", {"trials": "n"}, None),
        ("count", {"trials": "many"}, "quasibinomial"),
    ],
)
def test_overdispersion_is_named_with_a_family_that_allows_for_it(response, options, advised):
    formula, data = f"{response} ~ x1 + x4 + x2 * g", DATA.assign(many=40)
    found = mk.select(formula, data, **options)
    remarks = [note for note in found.notes if note.code == "selection_overdispersed"]
    assert [note.values["family"] for note in remarks] == ([advised] if advised else [])
    if advised:
        quasi = mk.select(formula, data, keep=found.terms, max_terms=len(found.terms), **options | {"family": advised})
        assert remarks[0].values["ratio"] == pytest.approx(quasi.best.glance()["dispersion"].item())
        assert "selection_overdispersed" not in [note.code for note in quasi.notes]


def test_the_weights_of_a_share_are_its_trials():
    shares = mk.select("part ~ x1 + x5 + g", DATA.assign(part=DATA["dead"] / DATA["n"]), family="binomial", weights="n")
    pd.testing.assert_frame_equal(shares.tidy(), mk.select("dead ~ x1 + x5 + g", DATA, trials="n").tidy())


@pytest.mark.parametrize("name", ["poisson", "tweedie", "fractional", "logit_trials"])
@pytest.mark.parametrize("options", [{}, {"criterion": "p"}, {"method": "subsets"}])
def test_factors_held_as_codes_give_the_same_search(name, options, monkeypatch):
    formula, options = CASES[name]["formula"].split("~")[0] + "~ g * h + x2 * g + x1", options | CASES[name]["options"]
    plain = mk.select(formula, DATA, **options).tidy()
    monkeypatch.setattr(design_matrix, "CODED_FROM_WORK", 0)
    monkeypatch.setattr(design_matrix, "CODED_FROM_COLUMNS", 0)
    monkeypatch.setattr(likelihood, "UNGROUPED_COLUMNS", 0)
    pd.testing.assert_frame_equal(mk.select(formula, DATA, **options).tidy(), plain)


@pytest.mark.parametrize("family", ["poisson", "quasipoisson", "negative_binomial"])
@pytest.mark.parametrize("method", METHODS)
def test_a_term_with_a_level_of_only_zeros_is_passed_over(family, method):
    data = DATA.assign(zone=np.where((DATA["spread"] == 0) & (DATA.index % 2 == 0), "quiet", DATA["h"]))
    found = mk.select("spread ~ x1 + zone + x4 + x5", data, family=family, method=method)
    plain = mk.select("spread ~ x1 + x4 + x5", data, family=family, method=method)
    pd.testing.assert_frame_equal(found.best.tidy(), plain.best.tidy())
    assert [note.values["terms"] for note in found.notes if "zeros" in note.code] == [("zone",)]
    assert ("all terms but zone" in " ".join(found.notes)) == (family != "poisson")
    with pytest.raises(mk.FitError, match="zone, in keep=, singles out rows where the response is always zero"):
        mk.select("spread ~ x1 + zone", data, family=family, method=method, keep="zone")


def test_a_wide_factor_with_a_level_of_only_zeros_is_passed_over():
    random = np.random.default_rng(0)
    data = pd.DataFrame({"f": np.arange(3000) % 150, "x": random.normal(size=3000)})
    data["y"] = random.poisson(np.exp(1 + data.x / 3 + data.f % 2)) * (data.f != 7)
    found = mk.select("y ~ C(f) + x", data, family="poisson")
    assert found.terms == ["x"]
    assert note_of(found, "term_isolates_zeros").values["terms"] == ("C(f)",)


@pytest.mark.parametrize("family", ["quasipoisson", "negative_binomial"])
def test_with_more_columns_than_rows_the_dispersion_comes_from_a_small_model(family):
    random = np.random.default_rng(3)
    data = pd.DataFrame(random.normal(size=(80, 90))).add_prefix("x")
    data["y"] = random.negative_binomial(8, 8 / (8 + np.exp(2.5 + 0.5 * data.x3 - 0.5 * data.x40)))
    found = mk.select("y ~ .", data, family=family, criterion="bic", max_terms=4)
    small = mk.glm("y ~ x3 + x40", data, family=family)
    (note,) = [note for note in found.notes if note.code.startswith("criteria")]
    assert "the model with x3 and x40" in note
    held = note.values.get("alpha") or note.values["dispersion"]
    assert held == pytest.approx(small.family.alpha or small._model.dispersion, rel=1e-6)
    assert {"x3", "x40"} <= set(found.terms)


@pytest.mark.parametrize("method", METHODS)
def test_a_table_of_counts_may_be_fitted_exactly(method):
    table = pd.DataFrame({"a": list("ppqq"), "b": list("uvuv"), "n": [90, 10, 20, 150]})
    found = mk.select("n ~ a * b", table, family="poisson", method=method)
    assert found.terms == ["a", "b", "a:b"]
    assert found.tidy()["aic"].iloc[-1] == pytest.approx(found.best.glance()["aic"].item())
    assert "selection_fits_noise" not in [note.code for note in found.notes]


@pytest.mark.parametrize(("family", "weights"), [("gamma", None), ("gamma", "w"), ("inverse_gaussian", "w")])
def test_the_units_of_the_response_and_weights_do_not_sway_the_choice(family, weights):
    formula, rescaled = CASES["gamma"]["formula"], DATA.assign(cost=DATA["cost"] * 1e6, w=DATA["w"] * 100)
    logs = [mk.select(formula, data, family=family, weights=weights).tidy() for data in (DATA, rescaled)]
    assert list(logs[0]["term"][1:]) == list(logs[1]["term"][1:])
    assert list(logs[0]["aic"].diff()[1:]) == pytest.approx(list(logs[1]["aic"].diff()[1:]), abs=1e-6)


@pytest.mark.parametrize("criterion", ["aic", "p"])
@pytest.mark.parametrize("family", ["gamma", "gaussian", "quasipoisson", "fractional"])
def test_nothing_is_added_to_an_exact_fit(family, criterion):
    data = DATA.assign(y=np.exp(DATA["x1"] / 10 - 1))
    assert mk.select("y ~ x3 + g + x1 + x5", data, family=family, link="log", criterion=criterion).terms == ["x1"]


def test_a_search_cannot_start_from_a_mean_out_of_range():
    options = {"family": "gamma", "link": "inverse"}
    with pytest.raises(mk.FitError, match="Leave the intercept in, or keep= a factor"):
        mk.select("cost ~ g + x5 - 1", DATA, **options)
    assert "g" in mk.select("cost ~ g + x5 - 1", DATA, keep="g", **options).terms


def test_a_link_that_can_leave_the_range_passes_over_what_has_no_fit():
    data = DATA.assign(y=np.where(DATA["x1"] < 0, 0, DATA["count"] + 1))
    found = mk.select("y ~ x1 + h", data, family="poisson", link="identity")
    assert note_of(found, "term_diverges").values["terms"] == ("x1",)


@pytest.mark.parametrize("name", ["poisson", "ols_offset", "logit_trials", "gamma", "negative_binomial", "fractional"])
def test_rows_in_batches_give_the_same_search(name, tmp_path):
    case = CASES[name]
    DATA.to_parquet(tmp_path / "rows.parquet")
    formula = case["formula"].split("~")[0] + "~ x1 + x5 + g"
    whole, streamed = (mk.select(formula, data, **case["options"]) for data in (DATA, tmp_path / "rows.parquet"))
    pd.testing.assert_frame_equal(streamed.tidy(), whole.tidy(), rtol=1e-6)


@pytest.mark.parametrize("name", ["quasipoisson", "fractional", "logit_offset"])
def test_the_work_on_a_block_can_be_sent_to_spark(name, monkeypatch):
    cloudpickle = pytest.importorskip("pyspark.cloudpickle")
    sizes, add_up = {}, Rows.sum

    def checked(rows, work, **options):
        if work.__module__.startswith("modelkit.selection"):
            sizes[work.__name__] = len(cloudpickle.dumps(work))
        return add_up(rows, work, **options)

    monkeypatch.setattr(Rows, "sum", checked)
    mk.select(CASES[name]["formula"], DATA, **CASES[name]["options"])
    assert sizes
    assert max(sizes.values()) < DATA.memory_usage().sum() / 4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "quantile"}, "quantile regression.* has neither"),
        ({"model": "robust"}, "robust regression.* has neither"),
        ({"family": "poisson", "criterion": "cp"}, "least squares only"),
        ({"family": "gamma"}, "response above 0"),
        ({"family": "poisson", "model": "ols"}, "model="),
        ({"link": "log"}, "family="),
        ({"exposure": "years"}, "family="),
        ({"family": "poisson", "trials": "n"}, "trials"),
    ],
)
def test_what_does_not_apply_is_refused(options, message):
    with pytest.raises(mk.ModelkitError, match=message):
        mk.select("count ~ x1 + x2", DATA.assign(n=100), **options)


def test_one_claim_on_a_short_exposure_is_not_overdispersion():
    random = np.random.default_rng(0)
    data = pd.DataFrame({"x": random.normal(size=3000), "years": random.uniform(0.2, 1, 3000)})
    data["y"] = random.poisson(0.08 * data["years"] * np.exp(0.4 * data["x"]))
    data.loc[0] = [0, 1 / 365, 1]
    assert mk.glm("y ~ x", data, family="quasipoisson", exposure="years").glance()["dispersion"].item() > 2
    found = mk.select("y ~ x", data, family="poisson", exposure="years")
    assert "selection_overdispersed" not in [note.code for note in found.notes]


@pytest.mark.parametrize("family", ["binomial", "quasibinomial"])
def test_a_share_that_rounds_to_one_changes_nothing(family):
    random = np.random.default_rng(0)
    data = pd.DataFrame({"x": np.append(random.normal(size=99), 60), "z": random.normal(size=100), "n": 20})
    data["y"] = random.binomial(20, 1 / (1 + np.exp(-data["x"])))
    found, without = (mk.select("y ~ x + z", rows, family=family, trials="n") for rows in (data, data[:99]))
    assert found.terms == without.terms == ["x"]
    assert [note.code for note in found.notes] == [note.code for note in without.notes]


@pytest.mark.parametrize("family", ["quasipoisson", "negative_binomial"])
def test_if_interactions_fill_a_table_the_dispersion_comes_from_the_main_effects(family):
    random = np.random.default_rng(0)
    data = pd.DataFrame([(a, b) for a in range(5) for b in range(4)], columns=["a", "b"])
    data["y"] = random.negative_binomial(20, 20 / (20 + np.exp(3 + data["a"] % 2 + data["b"] % 2)))
    found, mains = mk.select("y ~ C(a) * C(b)", data, family=family), mk.glm("y ~ C(a) + C(b)", data, family=family)
    (note,) = [note for note in found.notes if note.code.startswith("criteria")]
    assert "all terms but C(a):C(b)" in note
    held = note.values.get("alpha") or note.values["dispersion"]
    assert held == pytest.approx(mains.family.alpha or mains._model.dispersion, rel=1e-6)
    assert found.terms[:2] == ["C(a)", "C(b)"]


@pytest.mark.parametrize("seed", range(4, 10))
def test_among_several_minima_a_search_finds_that_of_the_fit(seed):
    random, options = np.random.default_rng(seed), {"family": "inverse_gaussian", "link": "log"}
    data = pd.DataFrame(random.normal(size=(25, 3)), columns=list("abc"))
    data["y"] = random.exponential(np.exp(data["a"]))
    listed = mk.select("y ~ a + b + c", data, method="subsets", n_best=3, **options).tidy()
    fits = [mk.glm(f"y ~ {' + '.join(terms) or 1}", data, **options) for terms in listed["terms"]]
    assert list(listed["deviance"]) == pytest.approx([fit.glance()["deviance"].item() for fit in fits])
