"""`monitor` for fits of numbers, against brute force and `validate`."""

import duckdb
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import modelkit as mk
from tests.evaluation.policies import policies

TRAIN = policies()
NEW = policies(900, seed=1).assign(day=pd.date_range("2025-01-01", periods=900, freq="7h"))
NEW["x"] += 0.8
FITS = {
    "poisson": lambda: mk.glm("claims ~ x + g", TRAIN, family="poisson", exposure="years"),
    "frequencies": lambda: mk.glm("claims ~ x + g", TRAIN, family="negative_binomial", frequencies="w"),
    "inverse": lambda: mk.glm("cost ~ z + g", TRAIN, family="gamma", link="inverse", weights="w"),
    "tiny": lambda: mk.glm("I(cost / 1e18) ~ x", TRAIN, family="gamma"),
    "sampling": lambda: mk.glm("share ~ x", TRAIN, family="fractional", sampling_weights="w"),
    "gaussian": lambda: mk.glm("o ~ x + g", TRAIN, family="gaussian"),
    "ols": lambda: mk.ols("cost ~ x", TRAIN, offset="o"),
    "quantile": lambda: mk.quantile("cost ~ x", TRAIN, q=0.8),
}


def codes(notes):
    return [note.code for note in notes]


@pytest.mark.parametrize("name", FITS)
def test_the_shift_is_that_of_the_predicted_rates(name):
    fit = FITS[name]()
    old, new = (fit.predict(rows.assign(years=1)).to_numpy() for rows in (TRAIN, NEW))
    weights = [rows["w"] if name in ("frequencies", "sampling") else None for rows in (TRAIN, NEW)]
    watched = mk.monitor(fit, NEW, bands=5)
    edges = [-np.inf, *watched._baseline.edges, np.inf]
    before, after = (np.histogram(x, edges, weights=w)[0] for x, w in zip((old, new), weights, strict=True))
    before, after = before / before.sum(), after / after.sum()
    row = watched.tidy().iloc[0]
    assert before == pytest.approx(0.2, abs=0.01)
    assert row.psi == pytest.approx((after - before) @ np.log(after / before))
    change = np.average(new, weights=weights[1]) - np.average(old, weights=weights[0])
    assert row.change == pytest.approx(change, rel=1e-6, abs=0)


@pytest.mark.parametrize("name", FITS)
def test_performance_is_that_of_validating_each_period(name):
    fit, rows = FITS[name](), NEW.copy()
    rows.loc[rows["day"] >= "2025-06-15", ["claims", "cost", "share", *(["o"] if name == "gaussian" else [])]] = np.nan
    watched = mk.monitor(fit, rows, by="day", every="quarter")
    periods, alone = watched.periods(), mk.validate(fit, rows[rows["day"].dt.quarter == 2]).glance().iloc[0]
    assert list(periods.loc[1, ["n_outcomes", *alone.index[1:]]]) == pytest.approx(list(alone), abs=0, rel=1e-9)
    assert periods["n_outcomes"][2] == 0
    assert "AUC" not in str(watched)
    unknown = mk.monitor(fit, rows[rows["day"].dt.quarter == 3], by="day")
    assert list(unknown.periods()) == list(periods)
    assert "no_outcomes" in codes(unknown.notes)


def test_a_loaded_fit_and_a_source_agree_with_memory(tmp_path):
    fit = FITS["poisson"]()
    loaded, rows = mk.load(mk.save(fit, tmp_path / "fit.json")), NEW.assign(g=NEW["g"].mask(NEW.index < 9, "new"))
    ours = mk.monitor(loaded, duckdb.from_df(rows), by="w", training=duckdb.from_df(TRAIN))
    assert_frame_equal(ours.tidy(), mk.monitor(fit, rows, by="w").tidy())
    assert codes(ours.notes) == ["some_without_score"]
    assert ours.glance()["unseen"].item() == 9
    assert "baseline_is_not_training" in codes(mk.monitor(loaded, NEW, training=TRAIN[:300]).notes)


def test_rates_that_differ_by_rounding_share_a_band():
    fit = mk.glm("claims ~ g", TRAIN, family="poisson", exposure="years")
    watched = mk.monitor(fit, NEW.drop(columns="claims")).tidy().set_index("variable")
    assert watched["psi"]["rate"] == pytest.approx(watched["psi"]["g"])


@pytest.mark.parametrize("name", ["poisson", "quantile"])
def test_findings_and_report(name, tmp_path):
    rows = policies(3000, 2)
    watched = mk.monitor(FITS[name](), rows.assign(claims=rows["claims"] * (1 + (rows["w"] == 2))), by="w")
    found = {note.code: note for note in watched.findings()["finding"]}
    if name == "poisson":
        assert found.pop("segment_total_gap").values["segments"] == [2]
        assert found.pop("total_gap")
    assert not found
    mk.report(watched).save(tmp_path / "page.html")
    assert "Performance" in (tmp_path / "page.html").read_text(encoding="utf-8")


def test_a_row_whose_trials_are_unknown_counts_once_in_any_batch(tmp_path):
    train, rows = (each.assign(alive=each["n"] - each["dead"]) for each in (TRAIN, NEW))
    fit, rows = mk.logit("cbind(dead, alive) ~ x", train), rows.assign(dead=rows["dead"].mask(rows.index >= 450))
    rows[:600].to_parquet(tmp_path / "0.parquet")
    rows[600:].to_parquet(tmp_path / "1.parquet")
    for data in (rows, str(tmp_path / "*.parquet")):
        watched = mk.monitor(fit, data)
        assert watched.glance()["n"].item() == rows["n"][:450].sum() + 450
        assert "unknown_trials" in codes(watched.notes)


def test_a_fit_to_batches_is_its_own_baseline():
    fit = mk.glm("claims ~ x + g", duckdb.from_df(TRAIN), family="poisson", exposure="years")
    assert_frame_equal(mk.monitor(fit, NEW).tidy(), mk.monitor(FITS["poisson"](), NEW).tidy())
    assert codes(mk.monitor(fit, TRAIN).notes) == ["own_rows"]
