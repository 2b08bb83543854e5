"""Printing, charts, the report section and the command."""

import io
import json

import numpy as np
import pandas as pd
import pytest

import modelkit as mk
from modelkit.reporting.sections.selection import KEEPS_NONE
from tests.selection.problems import correlated, random_data


def test_the_log_shows_each_step_and_why_the_search_stopped(housing):
    found = mk.select("MEDV ~ .", housing)
    lines = [line.split() for line in repr(found).splitlines()]
    step = found.tidy().iloc[1]
    row = next(words for words in lines if words[:3] == ["1", "+", step.term])
    assert row[-4:] == [f"{step.aic:,.2f}", "+", step.runner_up, f"{step.runner_up_value:,.2f}"]
    left_out = [name for name in found.candidates if name not in found.terms]
    aic, name = min((found.fit_of([*found.terms, name]).glance()["aic"].item(), name) for name in left_out)
    assert found.stop.code == "best_entry_declined"
    assert (found.stop.values["term"], found.stop.values["value"]) == (name, pytest.approx(aic))
    assert f"{aic:,.2f}" in found.stop


def test_long_subsets_are_printed_as_changes_that_add_up(housing):
    found, held = mk.select("MEDV ~ .", housing, method="subsets"), set()
    lines = [line.replace("*", "").split() for line in repr(found).splitlines() if line[:1].isdigit()]
    for words, terms in zip(lines, found.tidy()["terms"], strict=True):
        held ^= {word.lstrip("+−") for word in words[5:]}
        assert held == set(terms)


def test_the_path_and_cp_charts_draw_the_table(housing):
    found = mk.select("MEDV ~ .", housing, criterion="bic")
    ax = mk.plot(found).axes[0]
    assert list(ax.lines[0].get_xdata()) == list(found.tidy()["bic"])
    assert ax.get_yticklabels()[1].get_text() == f"+ {found.tidy()['term'][1]}"
    subsets = mk.select("MEDV ~ .", housing, method="subsets")
    drawn = mk.plot(subsets, kind="cp").axes[0].lines[0].get_xydata()
    np.testing.assert_array_equal(drawn, subsets.tidy()[["parameters", "cp"]])


def test_the_grid_fills_the_terms_of_each_subset(housing):
    found = mk.select("MEDV ~ .", housing, method="subsets", n_best=2)
    ax = mk.plot(found).axes[0]
    names = np.array([label.get_text() for label in ax.get_yticklabels()])
    cells = np.asarray(ax.collections[0].get_array()).T
    assert [set(names[column > 0]) for column in cells] == [set(terms) for terms in found.tidy()["terms"]]
    assert set(names[(cells == 2).any(axis=0)]) == set(found.terms)


def test_cp_is_refused_for_a_logit():
    with pytest.raises(mk.ModelkitError, match="least-squares"):
        mk.plot(mk.select("y ~ a + b", random_data(0, "logit"), method="subsets"), kind="cp")


def test_a_report_of_every_kind_of_search_keeps_names_as_text(open_report):
    names = {"x0": "<b>x", "x1": "$5 to $9"}
    linear, binary = (correlated(200, 6, signal=3, binary=binary).rename(columns=names) for binary in (False, True))
    searches = [
        mk.select("y ~ .", linear, method="subsets", n_best=2),
        mk.select("y ~ .", linear, method="subsets", n_best=4, by_size=False),
        mk.select("y ~ .", binary, criterion="p"),
        mk.select("y ~ .", binary.assign(leak=binary.y), method="backward"),
        mk.select("y ~ .", correlated(200, 3, signal=0), criterion="bic"),
    ]
    page = open_report(mk.report(*searches), width=390)
    text = page.inner_text("body")
    nothing_kept = KEEPS_NONE(search="Stepwise selection by BIC", response="y")
    assert all(phrase in text for phrase in (*names.values(), nothing_kept, "enter at 0.05, stay at 0.1"))
    assert not page.locator("b", has_text="x").count()
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert not page.complaints


def test_the_command(command, tmp_path, housing):
    housing.to_csv(tmp_path / "housing.csv", index=False)
    line = ["select", "housing.csv", "MEDV ~ .", "--criterion", "bic", "--keep", "AGE"]
    found = mk.select("MEDV ~ .", housing, criterion="bic", keep=["AGE"])
    assert command(*line, "--report", "out.html").stdout == f"{found}\n\n{found.best}\n"
    assert "Stepwise selection by BIC" in (tmp_path / "out.html").read_text(encoding="utf-8")
    log = pd.read_csv(io.StringIO(command(*line, "--format", "csv").stdout))
    assert list(log["bic"]) == pytest.approx(list(found.tidy()["bic"]))
    listed = json.loads(command(*line, "--method", "subsets", "--no-by-size", "--format", "json").stdout)["tidy"]
    exact = mk.select("MEDV ~ .", housing, criterion="bic", keep=["AGE"], method="subsets")
    assert [row["terms"] for row in listed] == [exact.terms]
    refused = command(*line, "--no-by-size")
    assert (refused.returncode, "--method 'subsets'" in refused.stderr) == (1, True)
