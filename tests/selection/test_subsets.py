from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import hadamard
from threadpoolctl import threadpool_limits

import modelkit as mk
from modelkit.selection import duality, subsets
from modelkit.selection.notes import SUBSETS_SEPARATE
from tests.selection.problems import FORMULAS, correlated, every_subset, random_data, ranked


def check_against_brute_force(formula, data, *, keep=(), max_terms=None, **options):
    def search(**more):
        return mk.select(formula, data, method="subsets", keep=keep, max_terms=max_terms, **options, **more)

    found = search(n_best=3)
    truth = every_subset(formula, found.candidates, data, keep=keep, most=max_terms, **options)
    listed = found.tidy().dropna(subset="rank").query("size > 0")
    expected = pd.concat(ranked(rows, "deviance").head(3) for size, rows in truth.groupby("size") if size)
    assert list(listed["terms"]) == list(expected["terms"])
    for column in ("deviance", "aic", "bic"):
        assert listed[column].to_numpy() == pytest.approx(expected[column].to_numpy(), rel=1e-9)
    assert tuple(found.terms) == ranked(truth, "aic")["terms"].iloc[0]
    assert found.tidy().query("chosen")["terms"].item() == tuple(found.terms)
    winners = search(criterion="bic", by_size=False, n_best=2).tidy()
    # Without an intercept, the model of no terms has no ordinary fit to compare with.
    fitted = [terms for terms in winners["terms"] if terms or not formula.endswith("- 1")]
    assert fitted == list(ranked(truth, "bic")["terms"][: max(len(fitted), 1)])


@pytest.mark.parametrize("model", ["ols", "logit"])
@pytest.mark.parametrize(("seed", "kind"), list(enumerate(FORMULAS)))
def test_subsets_equal_brute_force(model, seed, kind):
    weights = "w" if (seed + (model == "ols")) % 2 else None
    check_against_brute_force(FORMULAS[kind], random_data(seed, model), weights=weights)


@pytest.mark.parametrize("model", ["ols", "logit"])
@pytest.mark.parametrize(
    ("kind", "keep", "max_terms"),
    [("interactions", ["a:f"], None), ("aliased", ["twice_a", "f"], 5), ("factors", ["e"], 3), ("numbers", [], 2)],
)
def test_kept_terms_and_a_size_limit(model, kind, keep, max_terms):
    check_against_brute_force(FORMULAS[kind], random_data(20, model), keep=keep, max_terms=max_terms)


def test_separating_subsets_are_passed_over():
    data = random_data(3, "logit", n=80)
    data = data.assign(leak=data.y * (data.a > 0), half=data.b + 3 * data.y, other=data.b)
    formula = "y ~ a + leak + half + other + c"
    check_against_brute_force(formula, data)
    notes = SUBSETS_SEPARATE.among(mk.select(formula, data, method="subsets").notes)
    assert {note.values["terms"] for note in notes} == {("leak",), ("half", "other")}


def test_more_candidates_than_rows():
    check_against_brute_force(FORMULAS["numbers"], random_data(1, n=7))


def residual_squares(data, models):
    centred = (data - data.mean()).to_numpy()
    gram, at = centred.T @ centred, np.array(models)
    cross = gram[at, -1]
    solved = np.linalg.solve(gram[at[:, :, None], at[:, None]], cross[..., None])[..., 0]
    return gram[-1, -1] - (cross * solved).sum(axis=1)


def test_a_few_of_very_many_candidates():
    data = correlated(30, 60, signal=3)
    table = mk.select("y ~ .", data, method="subsets", max_terms=3).tidy()
    truth = [residual_squares(data, list(combinations(range(60), size))).min() for size in (1, 2, 3)]
    assert list(table["deviance"]) == pytest.approx(truth)


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.sampled_from([-0.9, 0, 0.5, 0.97]), st.sampled_from([0, 1, 30]), st.integers(1, 4))
def test_the_compiled_search_misses_nothing(seed, rho, signal, n_best):
    data = correlated(40, 13, rho=rho, signal=signal, seed=seed)
    table = mk.select("y ~ .", data, method="subsets", n_best=n_best).tidy()
    for size in range(1, 14):
        truth = np.sort(residual_squares(data, list(combinations(range(13), size))))[:n_best]
        assert table["deviance"][table["size"] == size].to_numpy() == pytest.approx(truth, rel=1e-8)


@pytest.mark.parametrize("seed", range(4))
def test_compiled_and_plain_searches_agree_on_a_larger_tree(seed, monkeypatch):
    data, formula = random_data(seed, n=150), "y ~ (a + b + f + g)**2 + c + d * e + poly(h, 3)"
    compiled = mk.select(formula, data, method="subsets", n_best=2)
    monkeypatch.setattr(subsets, "COMPILED_COLUMNS", 0)
    pd.testing.assert_frame_equal(compiled.tidy(), mk.select(formula, data, method="subsets", n_best=2).tidy())


@pytest.mark.parametrize("signal", [0, 2])
def test_bounded_and_fitted_logit_searches_agree_on_a_larger_tree(signal, monkeypatch):
    data = correlated(400, 11, signal=signal, binary=True).round()
    bounded = mk.select("y ~ . + x0:x1", data, method="subsets", n_best=2)
    monkeypatch.setattr(duality, "MAX_BOUNDER_COLUMNS", 0)
    fitted = mk.select("y ~ . + x0:x1", data, method="subsets", n_best=2)
    pd.testing.assert_frame_equal(bounded.tidy(), fitted.tidy())


@pytest.mark.parametrize("criterion", ["aic", "aicc", "bic", "adj_r2", "cp"])
def test_the_winner_alone_is_the_best_of_the_sizes(criterion):
    data = correlated(45, 25, seed=4)
    table = mk.select("y ~ .", data, method="subsets").tidy()
    best = table["adj_r_squared"].idxmax() if criterion == "adj_r2" else table[criterion].idxmin()
    alone = mk.select("y ~ .", data, method="subsets", criterion=criterion, by_size=False)
    assert list(alone.tidy()["terms"]) == [table["terms"][best]] == [tuple(alone.terms)]


@pytest.mark.parametrize("threads", [1, 2])
def test_ties_break_by_formula_order(threads):
    columns = hadamard(16)[:, 1:].astype(float)
    data = pd.DataFrame(columns[:, :11]).add_prefix("x").assign(y=columns[:, :12].sum(axis=1))
    with threadpool_limits(threads):
        table = mk.select("y ~ .", data, method="subsets", n_best=2).tidy()
    names = list(data)[:-1]
    assert list(table["terms"]) == [terms for size in range(1, 12) for terms in list(combinations(names, size))[:2]]


def test_the_thread_count_changes_nothing():
    data = correlated(200, 36, rho=0.7)
    with threadpool_limits(1):
        alone = mk.select("y ~ .", data, method="subsets", n_best=3).tidy()
    pd.testing.assert_frame_equal(alone, mk.select("y ~ .", data, method="subsets", n_best=3).tidy())


def test_a_winner_that_is_not_the_closest_fit_of_its_size_is_listed():
    random = np.random.default_rng(0)
    data = pd.DataFrame({"x": random.normal(size=120), "many": np.arange(120) % 30})
    data["y"] = 0.35 * data.x + random.normal(size=120)
    found = mk.select("y ~ C(many) + x", data, method="subsets")
    assert list(found.tidy()["terms"]) == [("C(many)",), ("x",), ("C(many)", "x")]
    assert found.tidy()["rank"].isna().tolist() == found.tidy()["chosen"].tolist() == [False, True, False]


def test_an_exact_fit_ends_the_list():
    data = correlated(100, 40).assign(y=lambda d: d.x3 - 2 * d.x17 + d.x30)
    found = mk.select("y ~ .", data, method="subsets")
    assert found.terms == ["x3", "x17", "x30"]
    assert list(found.tidy()["size"]) == [1, 2, 3]


def test_raw_powers_of_a_year():
    year = np.arange(1980.0, 2020)
    data = random_data(2, n=40).assign(t=year, y=lambda d: d.y + ((year - 2000) / 8) ** 3)
    check_against_brute_force("y ~ t + I(t**2) + I(t**3) + a + b + c + d", data)
