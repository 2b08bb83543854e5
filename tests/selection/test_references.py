"""Stored answers from R, and answers published for SAS, R and Octave."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import modelkit as mk
from tests.support import as_printed, published

REFERENCE = Path(__file__).parents[1] / "reference"
STORED = json.loads((REFERENCE / "selection.json").read_text(encoding="utf-8"))
DATA = pd.read_csv(REFERENCE / "selection.csv")


def moves(found):
    return [f"{'+' if step.action == 'add' else '-'} {step.term}" for step in found.tidy()[1:].itertuples()]


@pytest.mark.parametrize("case", STORED["paths"], ids=lambda c: f"{c['formula'][:5]}-{c['method']}-{c['criterion']}")
def test_the_path_is_that_of_r_step(case):
    found = mk.select(case["formula"], DATA, **{key: case[key] for key in ("method", "criterion", "keep", "weights")})
    log = found.tidy()
    # R writes an interaction's factors in the order in which they entered.
    assert [(m[0], set(m[2:].split(":"))) for m in moves(found)] == [
        (m[0], set(m[2:].split(":"))) for m in case["moves"]
    ]
    assert list(log["df"][1:]) == case["df"]
    assert list(log["deviance"]) == pytest.approx(case["deviance"], rel=1e-9)
    assert np.diff(log[case["criterion"]]) == pytest.approx(np.diff(case["value"]), abs=1e-7)


def test_the_stored_paths_include_removals_after_entries():
    assert any(move[0] == "-" for case in STORED["paths"] if case["method"] == "stepwise" for move in case["moves"])


@pytest.mark.parametrize("case", STORED["subsets"])
def test_the_subsets_are_those_of_leaps(case):
    found = mk.select(case["formula"], DATA, method="subsets", n_best=3, keep=case["keep"], weights=case["weights"])
    table = found.tidy().query(f"size > {len(case['keep'])}")
    assert [set(terms) for terms in table["terms"]] == [set(terms) for terms in case["terms"]]
    assert list(table["deviance"]) == pytest.approx(case["rss"], rel=1e-9)
    for column in ("cp", "r_squared", "adj_r_squared"):
        assert list(table[column]) == pytest.approx(case[column], rel=1e-8)


def test_hald_cement(reference_data):
    data, answers = pd.read_csv(reference_data / "hald_cement.csv"), published(reference_data, "hald_cement")
    found = mk.select("y ~ .", data, criterion="p", p_enter=answers["stepwise"]["p_enter"])
    log = found.tidy()[1:]
    assert moves(found) == ["+ x4", "+ x1", "+ x2", "- x4"]
    assert list(log["statistic"]) == [as_printed(step["f"]) for step in answers["stepwise"]["steps"]]
    assert list(log["p_value"]) == [as_printed(step["p"]) for step in answers["stepwise"]["steps"]]
    assert list(log["cp"]) == [as_printed(cp) for cp in (138.731, 5.496, 3.018, 2.678)]
    assert list(log["aic"]) == [as_printed(aic) for aic in ("95.7440", 65.6341, 61.8663, 62.3124)]
    assert dict(found.best.coefficients) == {k: as_printed(v) for k, v in answers["stepwise"]["estimate"].items()}
    assert mk.select("y ~ .", data, criterion="p").terms == answers["default_entry_level"]["selected"]
    assert moves(mk.select("y ~ .", data)) == ["+ x4", "+ x1", "+ x2"]


def test_hitters(reference_data):
    data, answers = pd.read_csv(reference_data / "hitters.csv"), published(reference_data, "hitters")

    def search(**options):
        return mk.select("Salary ~ . - Player", data, **options)

    found = search(method="subsets")
    table = found.tidy()
    assert list(table["r_squared"]) == [as_printed(value) for value in answers["best_subset_r_squared"]]
    assert list(table["terms"][:8]) == [
        tuple(n.replace("DivisionW", "Division") for n in names) for names in answers["best_subsets"]
    ]
    for criterion, name in [("adj_r2", "adj_r_squared"), ("cp", "cp"), ("bic", "bic")]:
        assert len(search(method="subsets", criterion=criterion, by_size=False).terms) == answers["best_size"][name]
    fits = {
        "best_6": search(method="subsets", criterion="bic").best,
        "best_7": found.fit_of(table["terms"][6]),
        "forward_7": search(method="forward", max_terms=7).best,
        "backward_7": search(method="backward", max_terms=7).best,
    }
    for name, fit in fits.items():
        ours = fit.coefficients.rename({"Division[T.W]": "DivisionW"})
        assert dict(ours) == {term: as_printed(value) for term, value in answers["coefficients"][name].items()}


def test_boston(reference_data):
    data, answers = pd.read_csv(reference_data / "boston.csv"), published(reference_data, "boston")["selected_model"]
    found = mk.select("MEDV ~ .", data)
    assert moves(found) == [f"+ {term}" for term in answers["aic_entry_order"]]
    assert dict(found.best.coefficients) == {k: as_printed(v["estimate"]) for k, v in answers["parameters"].items()}
    assert mk.select("MEDV ~ .", data, method="backward", criterion="bic").terms == found.terms


def test_mtcars_as_in_glmselect(reference_data):
    data = pd.read_csv(reference_data / "mtcars.csv").drop(columns="model")
    offered = {
        "AIC": "aic",
        "AICC": "aicc",
        "SBC": "bic",
        "C(p)": "cp",
        "Adj R-Sq": "adj_r2",
        "Significance Level": "p",
    }
    runs = [
        run
        for run in published(reference_data, "mtcars_sas_selection")["glmselect"]["runs"]
        if run["criterion"] in offered
    ]
    assert len(runs) == 17
    for run in runs:
        criterion = offered[run["criterion"]]
        thresholds = {"p_enter": 0.15, "p_stay": 0.15} if criterion == "p" else {}
        found = mk.select("mpg ~ .", data, method=run["method"], criterion=criterion, **thresholds)
        steps = [dict(zip(run["step_columns"], step, strict=False)) for step in run["steps"][1:]]
        assert moves(found) == [
            f"+ {s['EffectEntered']}" if s.get("EffectEntered") else f"- {s['EffectRemoved']}" for s in steps
        ]
        assert found.terms == run["selected"]
        log = found.tidy()
        if criterion == "p":
            assert list(log["statistic"][1:]) == [as_printed(step["F Value"]) for step in steps]
            continue
        theirs = np.array([step[-1] for step in run["steps"]])
        ours = log["adj_r_squared" if criterion == "adj_r2" else criterion].to_numpy()
        # SAS's information criteria differ from these by a constant.
        constant = ours[0] - theirs[0] if criterion in ("aic", "aicc", "bic") else 0
        assert ours - constant == pytest.approx(theirs, abs=1.001e-4)


def test_remission(reference_data):
    data, answers = pd.read_csv(reference_data / "remission.csv"), published(reference_data, "remission")
    found = mk.select("remiss ~ .", data, criterion="p", p_enter=0.3, p_stay=0.35)
    assert moves(found) == ["+ li", "+ temp", "+ cell"]
    assert dict(found.best.coefficients) == pytest.approx(answers["cell_li_temp_model"]["estimate"], rel=1e-6)


def test_the_sas_listing_for_mistyped_remission(reference_data):
    data = pd.read_csv(reference_data / "remission_garbled.csv")
    steps = published(reference_data, "remission_garbled_sas_logistic")["steps"]
    log = mk.select("remiss ~ .", data, criterion="p", p_enter=0.3, p_stay=0.35).tidy()
    assert list(log["term"][1:]) == [step["entered"] for step in steps[1:]]
    assert list(log["deviance"]) == [as_printed(step["minus2logl"]) for step in steps]
    for before, row in zip(steps, log[1:].itertuples(), strict=False):
        scores = before["entry_score"]
        assert row.statistic == as_printed(scores[row.term]["chi2"])
        assert row.runner_up == sorted(scores, key=lambda term: scores[term]["p"])[1]
        assert row.runner_up_value == as_printed(scores[row.runner_up]["p"])
