"""Marker values are planted in columns that no model uses, and every output is searched for them."""

import re
import zipfile

import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text

import modelkit as mk
from tests.persistence.saved_models import STORE

MARKERS = re.compile(r"ZQX|(?<![\d.])7,?7,?5,?3,?1[\d,]{2,}")
ROWS = 4000
UNUSED = ["customer", "referrer", "account_no", "shop", "rare", "colour", "amount", "typed", "alarm"]


def marked(*parts):
    return MARKERS.findall(" ".join(map(str, parts)))


def drawn_text(figure):
    figure.draw_without_rendering()
    return [text.get_text() for text in figure.findobj(Text)]


@pytest.fixture(scope="module")
def loans():
    rng = np.random.default_rng(0)
    x, job = rng.normal(size=ROWS), rng.choice(["clerk", "cook", "nurse"], ROWS)
    bad = (rng.random(ROWS) < 1 / (1 + np.exp(1.5 - 1.5 * x - (job == "cook")))).astype(int)

    def texts(count):
        return np.array([f"ZQX{number:05}" for number in rng.integers(0, count, ROWS)])

    columns = {
        "customer": texts(6000),
        "referrer": np.where(rng.random(ROWS) < 0.9, "none", texts(10**5)),
        "account_no": 775310000 + rng.integers(0, 6000, ROWS),
        "shop": texts(24),
        "rare": texts(300),
        "colour": texts(3),
        "amount": 775310000 + rng.random(ROWS) * 9000,
        "typed": np.where(rng.random(ROWS) < 0.01, "ZQX", rng.integers(0, 99, ROWS).astype(str)),
        "alarm": np.where((np.cumsum(bad) <= 60) & (bad == 1), "ZQX-on", "ZQX-off"),
    }
    return pd.DataFrame({"bad": bad, "x": x, "job": job, **columns}, index=texts(10**5))


@pytest.fixture(scope="module")
def card(loans):
    bins = mk.woe_bins("bad ~ .", loans, special={"amount": [-7753199]})
    bins = bins.group("colour", [["ZQX00000", "ZQX00001"]], why="ZQX00000 is alike").cut("amount", [775314000])
    card = mk.scorecard("bad ~ .", loans, bins=bins, keep=["x", "job"], max_terms=2)
    assert card.variables == ["x", "job"]
    return card


def test_identifiers_that_sometimes_repeat_are_recognised_alike_by_bins_and_profile(loans):
    flags = mk.woe_bins("bad ~ .", loans).screening().set_index("variable")["flag"]
    expected = {"customer", "referrer", "account_no"}
    assert set(flags.index[flags == "identifier"]) == expected
    assert {each.name for each in mk.profile("bad ~ .", loans)._inputs if each.identifier} == expected
    assert (flags["shop"], flags["rare"], flags["typed"]) == ("noise", "rare levels", "text")


@pytest.mark.parametrize("name", ["CUSTNO", "customerid", "cust_num", "client_ref", "iban", "Kundennummer", "고객번호"])
@pytest.mark.parametrize("kind", ["str", "int64"])
def test_a_customer_number_with_five_loans_each_is_an_identifier(name, kind):
    rng = np.random.default_rng(0)
    numbers = pd.Series(rng.choice(rng.integers(10**7, 10**8, 200), 1000)).astype(kind)
    (found,) = mk.profile("y ~ .", {"y": rng.normal(size=1000), name: numbers})._inputs
    assert found.identifier


def test_honest_columns_are_no_identifiers():
    rng = np.random.default_rng(0)
    data = {
        "y": rng.normal(size=150),
        "year": np.arange(1871, 2021),
        "price_index": rng.integers(50, 400, 150),
        "income": rng.integers(10_000, 99_000, 150),
        "account_balance": rng.integers(0, 99_000, 150),
        "branch_id": rng.integers(0, 30, 150).astype(str),
    }
    assert not any(each.identifier for each in mk.profile("y ~ .", data)._inputs)


def test_a_saved_card_keeps_the_figures_of_unused_columns_and_none_of_their_values(card, loans, tmp_path):
    path = mk.save(card, tmp_path / "card.json")
    assert not marked(path.read_text())
    loaded = mk.load(path)
    assert repr(loaded) == repr(card)
    pd.testing.assert_frame_equal(loaded.left_out(), card.left_out())
    pd.testing.assert_frame_equal(loaded.score(loans), card.score(loans))
    saved, live = (each.bins.screening().set_index("variable") for each in (loaded, card))
    assert "in ZQX-on are bad" in live.loc["alarm", "reason"]
    pd.testing.assert_frame_equal(saved, live.replace({"reason": {"ZQX-on": "1 of its bins"}}, regex=True))
    assert loaded.bins._fingerprint == card.bins._fingerprint
    assert mk.save(loaded, tmp_path / "again.json").read_bytes() == path.read_bytes()


def test_no_other_output_of_a_card_holds_a_value_of_an_unused_column(card, loans, tmp_path):
    checks = mk.validate(card, loans[:1500]), mk.cutoffs(card), mk.monitor(card, loans)
    assert not marked(card, card._repr_html_(), *checks, card.test_cases().to_csv())
    assert not marked(mk.report(card, *checks).html, mk.report(card, card.bins).html)
    assert not marked(mk.export(card, tmp_path / "card.sql", dialect="sqlite").read_text())
    assert not marked(mk.export(card, tmp_path / "card.pmml").read_text())
    with zipfile.ZipFile(mk.export(card, tmp_path / "card.xlsx")) as book:
        assert not marked(*map(book.read, book.namelist()))


def test_a_loaded_card_builds_again_from_the_bins_that_it_has(card, loans, tmp_path):
    loaded = mk.load(mk.save(card, tmp_path / "card.json"))
    again = mk.scorecard("bad ~ .", loans, bins=loaded.bins)
    pd.testing.assert_frame_equal(again.tidy(), card.tidy())
    assert "were not saved" in again.left_out().set_index("variable").loc["alarm", "reason"]
    with pytest.raises(mk.DataError, match="were not saved"):
        mk.scorecard("bad ~ .", loans, bins=loaded.bins, keep=["alarm"])


@pytest.mark.parametrize("others", ["x + job + ", ""])
def test_bins_neither_show_nor_save_identifiers_or_idle_levels(loans, others, tmp_path):
    bins = mk.woe_bins(f"bad ~ {others}customer + referrer + account_no + shop + rare + typed", loans)
    path = mk.save(bins, tmp_path / "bins.json")
    assert not marked(path.read_text(), bins, mk.report(bins).html)
    loaded = mk.load(path)
    assert repr(loaded) == repr(bins)
    pd.testing.assert_frame_equal(loaded.screening(), bins.screening())
    assert loaded.variables == (["x", "job"] if others else [])


@pytest.mark.parametrize(("name", "variables"), [("card", ["x", "colour"]), ("bins", ["x", "referrer", "account_no"])])
def test_an_older_file_that_has_the_values_opens_whole_and_is_clean_when_saved_again(name, variables, tmp_path):
    """0.2.0 wrote these. It saved unused columns, quoted values in reasons, and did not flag these identifiers."""
    old = STORE / "edge_cases" / f"unredacted_{name}.json"
    loaded = mk.load(old)
    bins = loaded.bins if name == "card" else loaded
    assert bins.variables == variables
    assert marked(bins.tidy().to_csv())
    assert not marked(mk.save(loaded, tmp_path / "new.json").read_text())


def test_a_profile_shows_no_value_of_an_identifier(loans):
    mixed = loans["customer"].astype(object).mask(loans["x"] > 2, 775310001)
    profile = mk.profile("bad ~ x + customer + referrer + account_no + mixed", loans.assign(mixed=mixed))
    assert not marked(profile, profile.tidy().to_csv(), mk.report(profile).html, drawn_text(mk.plot(profile)))
    assert profile.tidy()["distinct"][1] == loans["customer"].nunique()


@pytest.mark.parametrize(
    "make",
    [
        lambda data: mk.ols(f"x ~ . - {' - '.join(UNUSED)}", data, cluster="customer"),
        lambda data: mk.logit("bad ~ x + job", data, cluster="account_no"),
        lambda data: mk.select("bad ~ x + job + colour + amount + rare", data, criterion="bic", method="forward").best,
    ],
)
def test_a_regression_gives_away_no_index_cluster_or_unused_column(loans, make, tmp_path):
    data = loans.assign(x=loans["x"].mask(np.arange(ROWS) == 7, 9))
    fit = make(data)
    assert not marked(mk.save(fit, tmp_path / "fit.json").read_text(), fit, mk.diagnose(fit), mk.report(fit).html)
    assert not marked(mk.export(fit, tmp_path / "fit.sql", dialect="duckdb").read_text())
    assert not marked(drawn_text(mk.plot(fit, "influence")))


@pytest.mark.parametrize(
    "make",
    [
        lambda data: mk.select("bad ~ x + job + amount + colour", data, criterion="bic").best,
        lambda data: mk.scorecard("bad ~ x + job + amount + colour", data, keep=["x", "job"], max_terms=2),
    ],
)
def test_saved_notes_hold_no_value_of_an_unused_column(loans, make, tmp_path):
    """A fit that used these columns would have notes on the likely missing-value code and on the similar levels."""
    rows = np.arange(ROWS)
    data = loans.assign(
        amount=np.where(rows % 20 == 0, -99999, rows % 37), colour=loans["colour"].mask(rows % 7 == 0, "ZQX00000 ")
    )
    assert "-99999" in " ".join(mk.logit("bad ~ amount + colour", data).notes)
    text = mk.save(make(data), tmp_path / "model.json").read_text()
    assert not marked(text)
    assert "-99999" not in text


def test_a_row_is_named_by_its_position_in_the_data_unless_the_index_is_asked_for(loans):
    data = loans[:200].assign(y=lambda own: own["x"] + np.sin(np.arange(200)))
    data.iloc[:5, data.columns.get_loc("y")] = np.nan
    data.iloc[17, data.columns.get_loc("y")] = 60
    fit, label = mk.ols("y ~ x", data), data.index[17]
    usual, asked = mk.diagnose(fit), mk.diagnose(fit, row_names="index")
    assert "position 17." in " ".join(usual.findings)
    assert "17" in drawn_text(mk.plot(fit, "influence", panel="leverage"))
    assert usual.influence["cooks_distance"].idxmax() == label
    assert f"index {label}." in mk.report(fit, asked).html
    assert label in drawn_text(mk.plot(asked, "influence"))


def test_an_error_that_becomes_a_note_names_no_row(loans):
    data = loans[:60].assign(y=np.arange(60.0) ** 2 - 1, x=np.arange(60.0))
    notes = mk.compare_curves("y ~ x", data, linearize=True).notes
    assert "Left out" in " ".join(notes)
    assert not marked(notes)


def test_the_command_line_shows_no_value_of_an_unused_column(loans, command, tmp_path):
    loans.drop(columns=["alarm", "typed"]).to_csv(tmp_path / "loans.csv", index=False)
    outputs = ["--format", "json", "--save", "card.json", "--report", "card.html", "--max-terms", 2]
    done = command("scorecard", "loans.csv", "bad ~ .", *outputs)
    assert done.returncode == 0, done.stderr
    assert not marked(done.stdout, done.stderr, *(path.read_text() for path in tmp_path.glob("card.*")))
