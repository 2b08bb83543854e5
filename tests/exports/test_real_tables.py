"""One model gives one answer, however a table stores its values."""

import os
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import sqlglot

import modelkit as mk
from modelkit.sql import DIALECTS
from tests.exports.cards import assert_same_scores, no_data_card, padded_card, padded_rows, scored, trials
from tests.exports.tables import FLAGS, card_of_dump, dumped, fit_of_dump, original
from tests.support import require_program


@pytest.fixture
def table(database):
    """The original table, in each database's own types."""
    data, flag, term = original(), "BOOLEAN", "ENUM('60', '36', '12')"
    if database.dialect == "postgres":
        database.cursor.execute(f"DROP TYPE IF EXISTS term CASCADE; CREATE TYPE term AS {term}")
    if database.dialect == "sqlite":
        data = data.astype({"fee": float, "branch": float})
    types = {
        "ratio": "REAL",
        "fee": "DECIMAL(6, 2)",
        "branch": "DECIMAL(9, 2)",
        "grade": "CHAR(4)",
        "term": {"postgres": "term", "sqlite": "TEXT"}.get(database.dialect, term),
        "income": "REAL" if database.dialect == "sqlite" else "VARCHAR(10)",
        **dict.fromkeys(FLAGS, "BIT(1)" if database.dialect == "mysql" else flag),
    }
    database.load(data, types)
    return database


def test_a_card_built_from_a_dump_scores_the_original_table_alike(table):
    card = card_of_dump()
    expected = card.score(dumped(), reasons=4)
    assert all(len(set(each.points)) > 2 for each in card._characteristics)
    assert 0.7 in card.bins["ratio"].edges
    assert not expected["unseen"].any()
    assert_same_scores(table.run(card, reasons=4), expected)
    fetched = table.fetch("SELECT * FROM applications")
    assert_same_scores(card.score(fetched, reasons=4), expected)
    one_by_one = [card.score_one(row, reasons=4) for row in fetched[:25].to_dict("records")]
    assert_same_scores(pd.DataFrame(one_by_one), expected[:25])


def test_a_regression_fitted_on_a_dump_predicts_the_original_table_alike(table):
    fit = fit_of_dump()
    expected = fit.predict(dumped())
    assert expected.notna().sum() > 100
    np.testing.assert_allclose(table.run(fit)["prediction"].astype(float), expected, rtol=1e-10)
    np.testing.assert_allclose(fit.predict(table.fetch("SELECT * FROM applications")), expected, rtol=1e-10)


def test_parquet_files_are_scored_alike(tmp_path):
    original().astype({"ratio": "float32"}).to_parquet(tmp_path / "table.parquet")
    found = card_of_dump().score(tmp_path / "table.parquet", reasons=4).df()
    assert_same_scores(found, card_of_dump().score(dumped(), reasons=4))


@pytest.mark.parametrize("database", ["mysql"], indirect=True)
def test_mysql_keeps_levels_and_wording_under_a_client_that_is_not_utf8(table, mysql_socket):
    client = [require_program("mysql", "mariadb"), "--no-defaults", f"--socket={mysql_socket}", "--user=root", "tests"]
    query = table.query(card_of_dump(), reasons=4)
    script = f"CREATE OR REPLACE VIEW deployed AS {query}; DROP TABLE IF EXISTS kept; CREATE TABLE kept AS {query}"
    line = [*client, "--default-character-set=latin1"]
    subprocess.run(line, input=script.encode(), env=os.environ | {"LC_ALL": "C"}, check=True)
    for name in ("deployed", "kept"):
        assert_same_scores(table.fetch(f"SELECT * FROM {name}"), card_of_dump().score(dumped(), reasons=4))


@pytest.mark.parametrize("database", ["mysql"], indirect=True)
def test_mysql_reads_a_column_in_another_character_set(database):
    rows = dumped()[dumped()["city"] == "Köln"][:5]
    found = database.score(card_of_dump(), rows, {"city": "CHAR(8) CHARACTER SET latin1"}, reasons=4)
    assert_same_scores(found, card_of_dump().score(rows, reasons=4))


def test_a_padded_or_empty_level_that_training_had_keeps_its_points(database):
    card, (inputs, levels) = padded_card(), padded_rows()
    points = card._characteristics[0]
    expected = scored(card, inputs)
    assert expected["score"].tolist() == [points.points[points.binning.rules.listed[level]] for level in levels]
    assert expected["score"].nunique() == len(set(levels))
    assert_same_scores(database.score(card, inputs, reasons=4), expected)


def test_a_stored_number_is_the_level_that_spells_it_but_a_text_is_as_it_stands(database):
    levels = ["7", "7.00", "2.50", "00501", "x"]
    data = pd.DataFrame({"g": levels * 2, "y": np.arange(10.0) % 5})
    fit = mk.ols("y ~ g", data)
    numbers, texts = pd.DataFrame({"g": [7, 2.5, 501, 8]}), pd.DataFrame({"g": ["7", "7.00", "2.5", "501"]})
    for rows, kind, expected in (
        (numbers, "DECIMAL(8, 2)", [0, 2, 3, np.nan]),
        (texts, "TEXT", [0, 1, np.nan, np.nan]),
    ):
        np.testing.assert_allclose(fit.predict(rows, unseen="missing"), expected, atol=1e-12)
        found = database.score(fit, rows, {"g": kind})["prediction"]
        np.testing.assert_allclose(found.astype(float), expected, atol=1e-12)


@pytest.mark.parametrize("kind", ["DATE", "TIMESTAMP"])
def test_a_day_is_the_same_level_as_a_date_or_a_timestamp(database, kind):
    fit = mk.ols("y ~ day", {"day": ["2023-06-06", "2023-06-07"] * 2, "y": [1, 2] * 2})
    rows = pd.DataFrame({"day": ["2023-06-06 00:00:00", "2023-06-07 00:00:00"]})
    np.testing.assert_allclose(database.score(fit, rows, {"day": kind})["prediction"], [1, 2])
    np.testing.assert_allclose(fit.predict(database.fetch("SELECT * FROM applications")), [1, 2])


def test_a_category_of_float32_is_the_same_widened_or_not(database):
    narrow = pd.DataFrame({"k": np.float32([0.1, 0.7, 2] * 2), "y": [1.0, 2, 3] * 2})
    forms = [narrow, narrow.astype(float), narrow.astype(str).astype(float)]
    for fit in (mk.ols("y ~ C(k)", data) for data in forms):
        for data in forms:
            np.testing.assert_allclose(fit.predict(data), narrow["y"])
            np.testing.assert_allclose(database.score(fit, data)["prediction"], narrow["y"])


@pytest.mark.parametrize("special", [False, True])
def test_the_largest_double_as_a_code(database, special):
    inputs, expected = trials(no_data_card(special), extremes=False, mixed=1)
    assert inputs["x"].max() == sys.float_info.max
    assert_same_scores(database.score(no_data_card(special), inputs, reasons=4), expected)


def exported(model, dialect, folder, **options):
    text = mk.export(model, folder / "model.sql", dialect=dialect, **options).read_text(encoding="utf-8")
    return " ".join(text.split())


@pytest.mark.parametrize("dialect", DIALECTS)
def test_every_dialect_parses_with_every_kind_of_input(dialect, tmp_path):
    for card in (card_of_dump(), padded_card()):
        text = mk.export(card, tmp_path / "card.sql", dialect=dialect).read_text(encoding="utf-8")
        assert sqlglot.parse_one(text, dialect=dialect).named_selects == ["*", "score", "probability", "unseen"]


def test_what_sql_server_is_given(tmp_path):
    """It keeps the padding of a CHAR, casts '' to the number 0, and prints a float with six digits."""
    query = exported(card_of_dump(), "tsql", tmp_path)
    assert "NCHAR(65279)) FROM (CAST(t.[grade] AS NVARCHAR(4000)) COLLATE Latin1_General_BIN2)) AS [" in query
    assert "CASE WHEN LEN(t.[income]) > 0 THEN TRY_CAST(t.[income] AS FLOAT) END AS [" in query
    stored = re.search(r"<> '00' THEN TRY_CAST\(t.\[branch] AS FLOAT\) END AS (\S+?])", query)[1]
    assert f"inputs.{stored} = 1234567 " in query


def test_what_oracle_is_given(tmp_path):
    """It keeps the padding of a CHAR, has no empty text, and mixes no two character sets."""
    query = exported(card_of_dump(), "oracle", tmp_path)
    trimmed = r"""LTRIM\(RTRIM\(TO_NCHAR\(t."grade"\), UNISTR\(' [^)]*\)\), UNISTR\(' [^)]*\)\)"""
    assert re.search(f"{trimmed} = N'A'", query)
    assert re.search(f"{trimmed} IS NULL", query)
    assert r"UNISTR('K\00f6ln')" in query
    assert "N''" not in query
    assert "= 1.7976931348623157e+308d" in exported(no_data_card(True), "oracle", tmp_path)
    chosen = exported(mk.ols("BAD ~ ifelse(fee > 0.5, 'high', grade)", dumped()), "oracle", tmp_path)
    assert not re.search(r"""(THEN|ELSE) (N'|t\.")""", chosen)
