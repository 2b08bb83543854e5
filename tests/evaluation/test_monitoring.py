import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import modelkit as mk
from modelkit.evaluation.findings import POINTS_SHIFT_IN_PERIODS
from modelkit.evaluation.monitor import NO_OUTCOMES
from modelkit.metrics.stability import psi_limit, psi_parts
from tests.evaluation.loans import book, built


def psi(old, new):
    expected, actual = old.value_counts(normalize=True), new.value_counts(normalize=True)
    return ((actual - expected) * np.log(actual / expected)).sum(skipna=False)


def test_psi_and_points_by_month_agree_with_the_scored_rows():
    card, train, rows = built(), book(seed=0), book(9000).drop(columns="bad")
    rows["age"] -= 4 * (rows["day"].dt.month - 1) * (rows.index % 2)
    watched = mk.monitor(card.without_rows(), rows, by="day")
    table = watched.tidy().set_index(["period", "variable"])
    edges = [-np.inf, *mk.validate(card).tidy()["lower"][1:], np.inf]
    for month, own in rows.groupby(rows["day"].dt.strftime("%Y-%m")):
        bands = (pd.cut(card.score(each)["score"], edges, right=False) for each in (train, own))
        woe = [card.bins.transform(each) for each in (train, own)]
        expected = [psi(*bands), *(psi(woe[0][name], woe[1][name]) for name in card.variables)]
        moved = card.points(own).mean() - card.points(train).mean()
        np.testing.assert_allclose(table.loc[month, "psi"], expected)
        np.testing.assert_allclose(table.loc[month, "points"], [moved.sum(), *moved])
        assert table.loc[(month, "debt"), "missing"] == own["debt"].isna().sum()
    np.testing.assert_allclose(watched.bins().groupby(["period", "variable"], sort=False)["psi"].sum(), table["psi"])
    assert watched.periods()["auc"].isna().all()


@pytest.mark.parametrize("unseen", ["neutral", "worst", "error"])
@pytest.mark.parametrize(("name", "value"), [("age", np.nan), ("debt", np.nan), ("job", None), ("job", "new")])
def test_psi_is_large_if_half_the_rows_are_missing_or_a_new_level(name, value, unseen):
    rows = book()
    rows[name] = rows[name].mask(rows.index % 2 == 0, value)
    watched = mk.monitor(built(unseen=unseen), rows)
    table = watched.tidy().set_index("variable")
    assert 0.25 < table["psi"][name] < np.inf
    assert table["shift"][name] == "large"
    assert table["n"].eq(3000).all()
    assert table["unseen"]["score"] == table["unseen"][name] == (0 if name == "debt" else 1500)
    assert table["psi"].drop(["score", name]).max() < 0.02
    assert name in [shift[0] for note in watched.findings()["finding"] for shift in note.values.get("shifts", ())]


@pytest.mark.parametrize("decimals", [0, 1, 3, None])
def test_the_training_rows_have_not_moved(decimals):
    table = mk.monitor(built(scaling=mk.Scaling(decimals=decimals)).without_rows(), book(seed=0)).tidy()
    np.testing.assert_allclose(table[["psi", "points"]], 0, atol=1e-8)


def test_chance_passes_its_limit_about_one_time_in_twenty():
    card = mk.scorecard("bad ~ age + debt + job", book(100_000, seed=0))
    table = mk.monitor(card, book(200_000).assign(part=np.arange(200_000) % 400), by="part").tidy()
    assert not (table["psi"] > table["limit"]).any()
    random, shares = np.random.default_rng(0), np.full(5, 0.2)
    for tests in (1, 5):
        pairs = zip(random.multinomial(5000, shares, 2000), random.multinomial(400, shares, 2000), strict=True)
        passed = [psi_parts(old, new).sum() > psi_limit(old, new, tests) for old, new in pairs]
        assert np.mean(passed) == pytest.approx(0.05 / tests, rel=0.5)


def test_many_small_periods_seldom_shift_by_chance_but_a_real_shift_is_found():
    card, books = (
        built(),
        [book(600, seed).assign(part=np.arange(600) % 12).drop(columns="bad") for seed in range(1, 21)],
    )
    assert sum(len(mk.monitor(card, rows, by="part").findings()) > 0 for rows in books) <= 3
    rows = books[0].assign(job=books[0]["job"].mask(books[0]["part"] == 3, "b"))
    notes = POINTS_SHIFT_IN_PERIODS.among(mk.monitor(card, rows, by="part").findings()["finding"])
    assert ("job", (3,)) in [(note.values["shifts"][0][0], note.values["periods"]) for note in notes]


@given(st.lists(st.tuples(st.integers(0, 50), st.integers(0, 5000)), max_size=8))
def test_psi_is_finite_symmetric_and_never_negative(pairs):
    old, new = np.array([(1, 1), *pairs], dtype=float).T
    parts = psi_parts(old, new)
    assert np.isfinite(parts).all()
    assert (parts >= 0).all()
    np.testing.assert_allclose(psi_parts(new, old), parts)


def test_outcomes_are_used_where_they_are_known():
    card, rows = built(), book()
    rows["bad"] = rows["bad"].mask(rows["day"] >= "2024-02-20")
    table = mk.monitor(card, rows, by="day").periods().set_index("period")
    february = rows[rows["day"].dt.month == 2]
    same = ["auc", "auc_low", "ks", "event_rate", "predicted", "jeffreys_p", "auc_drop_p"]
    assert table.loc["2024-02", same].to_dict() == pytest.approx(
        mk.validate(card, february).glance().loc[0, same].to_dict()
    )
    assert table.loc["2024-02", ["n", "n_outcomes"]].tolist() == [len(february), february["bad"].count()]
    assert table.loc["2024-03", same].isna().all()
    assert NO_OUTCOMES.among(mk.monitor(card, rows.assign(bad=None)).notes)


@pytest.mark.parametrize(
    ("values", "every", "periods"),
    [
        (["Apr-2018", "Dec-2017", "Feb-2018"], None, ["Dec-2017", "Feb-2018", "Apr-2018"]),
        (["Apr-2018", "Dec-2017", "Jun-2018"], "quarter", ["2017Q4", "2018Q2"]),
        ([202410, 20249, None], None, [20249, 202410, "Missing"]),
        (["Missing", None, "a"], None, ["Missing", "a", "(missing)"]),
        (pd.Categorical(["late", "early", "late"], ["never", "late", "early"]), None, ["late", "early"]),
        (["2024-05-02", "2024-01-31", None], "quarter", ["2024Q1", "2024Q2", "Missing"]),
        (
            pd.to_datetime(["2024-02-01 00:30", None, "2024-01-05 12:00"]).tz_localize("Asia/Seoul"),
            None,
            ["2024-01", "2024-02", "Missing"],
        ),
        (pd.to_datetime(["2024-02-01", "2023-01-05", "2024-02-09"]).date, None, ["2023-01", "2024-02"]),
        (pd.PeriodIndex(["2024-10", "2024-02", "2024-02"], freq="M"), None, ["2024-02", "2024-10"]),
    ],
)
def test_periods_come_in_their_natural_order(values, every, periods):
    watched = mk.monitor(built(), book(3).assign(when=values), by="when", every=every)
    assert watched.periods()["period"].tolist() == periods
    assert "nan" not in str(watched).split()


def test_an_input_named_score_is_kept_apart():
    rows = book().rename(columns={"age": "score"})
    assert mk.monitor(mk.scorecard("bad ~ score", rows), rows).tidy()["variable"].tolist() == ["score", "score (input)"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda rows: mk.monitor(mk.fit("region ~ age", rows), rows), "takes a scorecard"),
        (lambda rows: mk.monitor(built(), rows[:0]), "no rows"),
        (lambda rows: mk.monitor(built(), rows, every="week"), "by="),
        (lambda rows: mk.monitor(built(), rows, by="region", every="week"), "needs dates"),
        (lambda rows: mk.monitor(built(), rows.assign(on="Mar-2018"), by="on", every="week"), "needs dates"),
        (lambda rows: mk.monitor(built(), rows.assign(bad=2)), "now has 2"),
        (lambda rows: mk.plot(mk.monitor(built(), rows.drop(columns="bad")), kind="performance"), "needs outcomes"),
    ],
)
def test_errors(call, message):
    with pytest.raises(mk.ModelkitError, match=message):
        call(book())


def test_oversampled_rows_are_doubted_or_weighted_back():
    card = built(bad_rate=0.03)
    assert mk.monitor(card, book(seed=0)).findings().empty
    with pytest.warns(mk.ModelkitWarning, match="oversampled=True"):
        mk.monitor(card, book())
    found, expected = (check(card, book(), oversampled=True).glance() for check in (mk.monitor, mk.validate))
    np.testing.assert_allclose(found[["predicted", "psi"]], expected[["predicted", "psi"]])
    with pytest.raises(mk.DataError, match="needs its outcome"):
        mk.monitor(card, book().drop(columns="bad"), oversampled=True)


def test_missing_values_are_counted_in_a_merged_bin():
    bins, rows = built().bins.merge("debt", None, into=1), book()
    table = mk.monitor(mk.scorecard(bins.formula, book(seed=0), bins=bins), rows, by="region").tidy()
    expected = rows["debt"].isna().groupby(rows["region"]).sum()
    assert table.query("variable == 'debt'")["missing"].tolist() == expected.tolist()


def test_a_shift_that_barely_moves_the_score_ranks_lower():
    rows = book().drop(columns="bad")
    rows.loc[rows["region"] == "west", ["age", "job"]] = 18, "a"
    table = mk.monitor(built(), rows, by="region").findings()
    severities = {shift[0]: row.severity for row in table.itertuples() for shift in row.finding.values["shifts"]}
    assert (severities["age"], severities["job"]) == ("high", "medium")
    assert {note.values["periods"] for note in table["finding"]} == {("west",)}
