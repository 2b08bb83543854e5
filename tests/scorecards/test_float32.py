"""A float32 is binned and scored as the decimal that it stands for."""

from bisect import bisect_right
from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import modelkit as mk
from modelkit.binning.table import Binning, ranges


@cache
def ratios(n=8000):
    random = np.random.default_rng(0)
    data = pd.DataFrame({"few": random.integers(60, 80, n) / 100, "many": random.integers(0, 10**6, n) / 100})
    risk = (data["few"] >= 0.7) + 8 * data["few"] + data["many"] / 5000 - 8
    data.loc[::20, "few"] = -999.9
    return data.assign(BAD=(random.logistic(size=n) < risk).astype(int))


def card_of(data):
    return mk.scorecard("BAD ~ .", data, bins=mk.woe_bins("BAD ~ .", data, special={"few": [-999.9]}))


@pytest.mark.parametrize("form", ["float32", "widened", "parquet"])
def test_the_card_and_its_scores_are_those_of_the_decimals(form, tmp_path):
    narrow = ratios().astype({"few": "float32", "many": "float32"})
    narrow.to_parquet(tmp_path / "ratios.parquet")
    data = {"float32": narrow, "widened": narrow.astype(float), "parquet": str(tmp_path / "ratios.parquet")}[form]
    card = card_of(ratios())
    assert 0.7 in card.tidy()["lower"].tolist()
    pd.testing.assert_frame_equal(card_of(data).tidy(), card.tidy())
    expected = card.score(ratios())["score"].tolist()
    if form == "parquet":
        assert card.score(data).df()["score"].tolist() == expected
    else:
        assert card.score(data)["score"].tolist() == expected
        assert card.bins.transform(data)[card.variables].equals(card.bins.transform(ratios())[card.variables])
        rows = ({name: data[name].iloc[i] for name in card.variables} for i in range(200))
        assert [card.score_one(row)["score"] for row in rows] == expected[:200]


@given(st.lists(st.floats(-1e6, 1e6) | st.integers(-999, 999).map(lambda k: k / 100), min_size=1, unique=True))
def test_every_float32_about_an_edge_goes_where_its_text_does(edges):
    edges = sorted(edges)
    nearest = np.float32(edges)
    narrow = np.concatenate([nearest, *(np.nextafter(nearest, np.float32(end)) for end in (-np.inf, np.inf))])
    expected = [bisect_right(edges, float(each) if float(each) in edges else float(str(each))) for each in narrow]
    assert Binning.of("x", "number", ranges(edges)).rules.locate(narrow.astype(float)).tolist() == expected


@pytest.mark.parametrize(
    ("value", "edge"),
    [
        (np.nextafter(0.7, 0), 0.7),
        (0.69999999, 0.7),
        (99_999_997_952, 1e11),
        (2**24, 2**24 + 1),
        (2097152.75, 2097152.8),
    ],
)
def test_a_true_double_or_a_large_amount_stays_below_the_edge(value, edge):
    assert Binning.of("x", "number", ranges([edge])).rules.locate(np.array([value, edge], dtype=float)).tolist() == [
        0,
        1,
    ]


def test_the_test_cases_try_the_float32_of_an_edge_and_of_a_code():
    cases = card_of(ratios()).test_cases().set_index("tests")
    for mark, decimal in (("the edge 0.7", 0.7), ("the special code -999.9", -999.9)):
        narrow = cases.loc[f"few: the float32 nearest {mark}"]
        assert narrow["few"] == float(np.float32(decimal))
        assert narrow["expected_score"] == cases.loc[f"few: on {mark}", "expected_score"]
