"""A family that selection knows nothing of, against statsmodels' fit of every model."""

from functools import cache
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import modelkit as mk
from modelkit.models.families.registry import FAMILIES
from tests.selection.problems import random_data

TERMS = ("a", "b", "c", "d", "f", "g")
FORMULA = f"y ~ {' + '.join(TERMS)}"
# Heavy tails make a probit differ from a logit.
DATA = random_data(11, "logit", n=400).assign(a=lambda data: data.a**3 / 10)


@pytest.fixture(autouse=True)
def probit(monkeypatch):
    monkeypatch.setitem(FAMILIES, "probit", "tests.models.probit")


def columns_of(terms):
    return pd.get_dummies(DATA[sorted(terms)].assign(one=1.0), drop_first=True, dtype=float)


@cache
def peer(terms):
    family = sm.families.Binomial(sm.families.links.Probit())
    return sm.GLM(DATA["y"], columns_of(terms), family, freq_weights=DATA["w"]).fit(tol=1e-12)


def search(**options):
    return mk.select(FORMULA, DATA, model="probit", weights="w", **options)


@pytest.mark.parametrize("method", ["forward", "backward", "stepwise"])
def test_each_step_and_runner_up_is_the_best_of_all_refits(method):
    def ranked_moves(model):
        movable = {"forward": set(TERMS) - model, "backward": model, "stepwise": TERMS}[method]
        return sorted((peer(model ^ {term}).aic, term) for term in movable)

    selection, model = search(method=method), frozenset(TERMS if method == "backward" else ())
    assert len(selection.tidy()) > 2
    for step in selection.tidy()[1:].itertuples():
        best, runner_up, *_ = ranked_moves(model)
        assert (pytest.approx(step.aic, rel=1e-9), step.term) == best
        assert (pytest.approx(step.runner_up_value, rel=1e-9), step.runner_up) == runner_up
        model ^= {step.term}
    assert set(selection.terms) == model
    assert ranked_moves(model)[0][0] > peer(model).aic
    assert selection.best.family.name == "probit"


def test_subsets_equal_brute_force():
    selection = search(method="subsets", n_best=2)
    by_size = [list(combinations(TERMS, size)) for size in range(1, len(TERMS) + 1)]
    closest = [terms for models in by_size for terms in sorted(models, key=lambda m: -peer(frozenset(m)).llf)[:2]]
    listed = selection.tidy().dropna(subset="rank")
    assert list(listed["terms"]) == closest
    assert list(listed["aic"]) == pytest.approx([peer(frozenset(terms)).aic for terms in closest], rel=1e-9)
    every = [terms for models in by_size for terms in models]
    assert tuple(selection.terms) == min(every, key=lambda terms: peer(frozenset(terms)).aic)


def test_entry_is_on_the_score_test_with_the_expected_information():
    log, model = search(method="forward", criterion="p", p_enter=1).tidy(), frozenset()
    assert len(log) == len(TERMS) + 1
    for step in log[1:].itertuples():
        added = columns_of({step.term}).drop(columns="one").to_numpy()
        fit = peer(model)
        x, slopes = np.column_stack([fit.model.exog, added]), 1 / fit.family.link.deriv(fit.mu)
        weights = DATA["w"].to_numpy() * slopes / (fit.mu * (1 - fit.mu))
        score, information = x.T @ (weights * (DATA["y"] - fit.mu)), (x.T * weights * slopes) @ x
        assert step.statistic == pytest.approx(score @ np.linalg.solve(information, score), rel=1e-5)
        model |= {step.term}


def test_removal_is_on_walds_test():
    log, model = search(method="backward", criterion="p", max_terms=1).tidy(), frozenset(TERMS)
    assert len(log) >= len(TERMS)
    for step in log[1:].itertuples():
        names = columns_of({step.term}).columns.drop("one")
        estimates, covariance = peer(model).params[names], peer(model).cov_params().loc[names, names]
        assert step.statistic == pytest.approx(estimates @ np.linalg.solve(covariance, estimates), rel=1e-5)
        model -= {step.term}


@pytest.mark.parametrize("method", ["stepwise", "backward", "subsets"])
def test_a_separating_term_is_passed_over(method):
    data = DATA.assign(leak=DATA["y"] * (DATA["b"] > 0))
    selection = mk.select(f"{FORMULA} + leak", data, model="probit", weights="w", method=method)
    assert selection.terms == search(method=method).terms
    assert [note.values["terms"] for note in selection.notes if "separate" in note.code] == [("leak",)]
