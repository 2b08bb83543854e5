"""`Scorecard.test_cases`."""

import io

import numpy as np
import pandas as pd
import pytest

import modelkit as mk
from tests.exports.cards import LEVELS, TEXT, VARIANTS, awkward, scored


def test_every_bin_edge_and_level_is_tried():
    card = awkward()
    cases, table = card.test_cases(), card.tidy()
    with pytest.warns(mk.ModelkitWarning):
        points = card.points(cases)
    for name, own in table[(table["variable"] != "나이") | (table["role"] != "unseen")].groupby("variable"):
        assert set(points[name]) == set(own["points"])
    for name, edge in table.loc[np.isfinite(table["lower"]), ["variable", "lower"]].to_numpy():
        assert set(np.sign(cases[name][(cases[name] - edge).abs() < 1e-9] - edge)) == {-1, 0, 1}
    assert set(cases[TEXT]) > set(LEVELS)
    assert set(cases["order"]) > {-9999, -8888}
    assert cases[card.variables].isna().any().all()
    assert (
        cases["expected_score"].agg(["min", "max"]).tolist()
        == card.glance()[["min_score", "max_score"]].iloc[0].tolist()
    )


def test_expectations_are_the_cards_and_survive_fifteen_digits():
    card = awkward()
    cases = card.test_cases(reasons=2)
    expected = scored(card, cases, 2).add_prefix("expected_")
    pd.testing.assert_frame_equal(cases[expected.columns], expected)
    passed_on = pd.read_csv(io.StringIO(cases[["case", "rate"]].to_csv(float_format="%.15g")))
    assert scored(card, cases.assign(rate=passed_on["rate"]))["score"].equals(cases["expected_score"].rename("score"))


def test_extremes_add_the_next_doubles_and_infinities():
    assert set(awkward().test_cases(extremes=True)["rate"]) > {np.inf, -np.inf, *np.nextafter(0.012, [0, 1])}


def test_a_refused_row_expects_nothing():
    cases = VARIANTS["refusing"]().test_cases(reasons=1)
    assert cases["expected_unseen"].any()
    assert cases["expected_score"].isna().equals(cases["expected_unseen"].rename("expected_score"))
    assert cases["expected_reason_1"][cases["expected_unseen"]].isna().all()


def test_an_input_keeps_its_name():
    card = mk.scorecard("BAD ~ .", {"Case": [0, 1] * 100, "BAD": [1, 0] * 70 + [0, 1] * 30})
    assert list(card.test_cases())[:3] == ["case_", "tests", "Case"]
