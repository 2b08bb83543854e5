"""The histogram of values, and the candidate edges and levels made from it."""

from functools import reduce
from operator import add

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import modelkit as mk
from modelkit.binning import table
from modelkit.binning.histogram import NumberHistogram
from modelkit.binning.prebins import candidate_edges, shortest_between
from tests.support_bins import from_counts, loans

rng = np.random.default_rng(0)
COLUMNS = {
    "normal": rng.normal(size=30_000),
    "offset": 1e9 + rng.random(30_000),
    "tiny": rng.lognormal(-30, 1, 30_000),
    "whole": rng.integers(1000, 900_000, 30_000) * 1.0,
    "wild": np.append(rng.random(29_997), [1e300, -1e300, np.inf]),
}


@pytest.mark.parametrize("name", COLUMNS)
def test_census_does_not_depend_on_blocks(name):
    values = COLUMNS[name]
    whole = NumberHistogram.of(values, None, ())
    parts = np.split(np.random.default_rng(1).permutation(values), [0, 10, 5000, 5001, 22_000])
    merged = reduce(add, (NumberHistogram.of(part, np.ones(len(part)), ()) for part in parts))
    for field in ("low", "high", "weight", "shift", "rows", "whole"):
        np.testing.assert_array_equal(getattr(merged, field), getattr(whole, field))


@pytest.mark.parametrize("name", COLUMNS)
def test_edges_lie_near_the_quantiles(name):
    values = COLUMNS[name]
    edges = np.array(candidate_edges(NumberHistogram.of(values, None, ()), 50))
    np.testing.assert_allclose((values < edges[:, None]).mean(axis=1), np.arange(1, 50) / 50, atol=0.01)


def test_edges_are_short_and_whole_for_whole_columns():
    for edge in candidate_edges(NumberHistogram.of(COLUMNS["whole"], None, ()), 50):
        assert edge % 5000 == 0
    for edge in candidate_edges(NumberHistogram.of(COLUMNS["normal"], None, ()), 50):
        assert edge == round(edge, 2)
    assert candidate_edges(NumberHistogram.of(np.array([-1.0, -0.0, 0, 1, 2, 7]), None, ()), 50) == [0, 1, 2, 7]


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=2, max_size=2, unique=True))
def test_an_edge_always_parts_its_neighbours(pair):
    low, high = sorted(pair)
    assert low < shortest_between(low, high, high) <= high


@given(st.integers(-(10**9), 10**9), st.integers(1, 10**4))
def test_an_edge_between_whole_numbers_is_whole(low, gap):
    assert shortest_between(low, low + gap, low + gap).is_integer()


def test_end_bins_can_be_as_small_as_the_limit():
    x = COLUMNS["normal"]
    data = pd.DataFrame({"x": x, "y": np.random.default_rng(0).random(len(x)) < 0.1 + 0.5 * (np.abs(x) > 2)})
    shares = mk.woe_bins("y ~ x", data, min_share=0.05).tidy().query("role == 'values'")["share"]
    assert shares.iloc[[0, -1]].between(0.05, 0.0516).all()


def test_a_common_value_gets_a_cell_of_its_own():
    values = np.append(np.zeros(5000), np.random.default_rng(0).uniform(-9, 9, 1000).round(1) + 0.05)
    cells = np.searchsorted(candidate_edges(NumberHistogram.of(values, None, ()), 50), values, "right")
    assert (cells == cells[0]).sum() == 5000


def test_small_blocks_give_the_same_bins(monkeypatch):
    data = loans(9000)
    expected = mk.woe_bins("y ~ .", data, special=[-999]).tidy()
    monkeypatch.setattr(table, "BLOCK_ROWS", 700)
    pd.testing.assert_frame_equal(mk.woe_bins("y ~ .", data, special=[-999]).tidy(), expected)


def test_rare_levels_are_pooled_whatever_their_rates():
    data = from_counts(("a", 450, 50), ("b", 300, 200), ("safe", 12, 0), ("risky", 0, 12))
    places = mk.woe_bins("y ~ x", data, min_share=0)._binning("x").rules.listed
    assert places["safe"] == places["risky"]


def test_a_small_share_is_not_rare_if_it_has_many_rows():
    data = from_counts(("a", 450, 50), ("b", 300, 200), ("safe", 12, 1), ("risky", 1, 12)).assign(w=100)
    places = mk.woe_bins("y ~ x", data, weights="w")._binning("x").rules.listed
    assert places["safe"] != places["risky"]


def test_an_ordered_categorical_keeps_its_order():
    data = from_counts(("low", 50, 50), ("mid", 90, 10), ("high", 52, 48))
    ordered = data.assign(x=pd.Categorical(data["x"], ["none", "low", "mid", "high"], ordered=True))
    assert [each.levels for each in mk.woe_bins("y ~ x", ordered)._binning("x").ordinary] == [
        ("low",),
        ("mid",),
        ("high",),
    ]
    assert mk.woe_bins("y ~ x", ordered, trend="falling")._binning("x").ordinary[1].levels == ("mid", "high")
    assert mk.woe_bins("y ~ x", data, max_bins=2)._binning("x").ordinary[1].levels == ("high", "low")


@pytest.mark.parametrize("name", [*COLUMNS, "tenths"])
def test_the_iv_objective_finds_a_step_between_the_candidates(name):
    x = COLUMNS.get(name, (COLUMNS["normal"] * 10).round(1))
    step = np.quantile(x, 0.33)
    data = pd.DataFrame({"x": x, "y": np.random.default_rng(0).random(len(x)) < 0.1 + 0.6 * (x >= step)})
    rough, fine = (mk.woe_bins("y ~ x", data, max_bins=2, objective=each)["x"] for each in ("likelihood", "iv"))
    assert fine.iv > rough.iv
    assert fine.tidy()["count"][0] == (x < fine.edges[0]).sum() == pytest.approx((x < step).sum(), abs=0.002 * len(x))
    if name in ("normal", "whole", "tenths"):
        assert fine.edges[0] == round(fine.edges[0], {"normal": 3, "whole": -2, "tenths": 1}[name])
