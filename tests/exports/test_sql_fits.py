"""Exported regressions, executed by real databases."""

import sqlite3
from dataclasses import replace
from functools import cache

import duckdb
import numpy as np
import pandas as pd
import pytest
import sqlglot

import modelkit as mk
from modelkit.sql import DIALECTS
from tests.exports.cards import LEVELS

FORMULAS = [
    "1",
    "x + z + job + flag",
    "0 + g + x",
    "x * g * flag + C(k) + z:C(k)",
    "C(g, Sum) * C(k, Helmert) + relevel(job, ref='fixed')",
    "log(z) + log(z + 1, base=3):x + log2(z + 2) + np.log10(z + 3) + log1p(abs(x)) + sqrt(z) + exp(x) + expm1(-z)",
    "I(x**2) + I(x^3) + I(1 / z) + I(z**-0.3) + I(z**x) + I(2**x) + I(k / 2 - (x - z)) + I(-x * -z) + square(z)",
    "cbrt(x) + sign(x) + floor(x) + ceil(z) + sin(x) + cos(x) + tan(x / 9) + tanh(x) + arctan(z) + arcsinh(x)",
    "arcsin(x / 9) + pmin(x, z) + maximum(x, 0) + clip(z, 1, 2) + round(k / 2) + round(x, 1) + round(year, digits=-1)",
    "acos(x / 9) + atan2(x, k - 2) + atan2(k - 2, round(x)) + hypot(x, z) + sinh(x) + cosh(x) + acosh(z + 1) + ln(z)",
    "atanh(x / 4) + plogis(x) + plogis(900 * x, scale=z) + qlogis(z / 4, 1, 2) + dnorm(x, sd=z) + dnorm(99 * x)",
    "trunc(x) + ceiling(z) + clip(x, 0, Inf) + rcs(x, 4) + rcs(year, [2002, 2005, 2008]):flag",
    "cut(x, [-Inf, -1, 0.5, Inf]) + cut(k, [1, 2, 4], include_lowest=True):z + cut(z, [0, 1, 2, 3], labels=False)",
    "C(cut(year, [2000, 2003, 2007, 2010], ['end', 'mid', 'end'], True, right=False), ref='mid')",
    "I(year // 4) + I(x % 2) + C(round(x / 3))",
    "I(x > 0) + I((z <= 1) & !flag | (k == 2)):x + I(job == 'fixed')",
    "I(g not in ['a', 'b']) + I(k in [1, 3]) + I(flag * z)",
    "where(x > 0, log(x), 0) + ifelse(z > 1, 'high', g) + I((x > 1) + (z > 2))",
    "center(x) * standardize(z) + scale(log(z))",
    "poly(x, 3) * g + poly(z, 2, raw=True):poly(year, 2)",
    "bs(x, df=5) + ns(z, df=3):flag + bs(year, df=2, degree=1)",
    "year + I(year**2) + I(year**3) + micros",
]


@cache
def rows(seed, n=600):
    random = np.random.default_rng(seed)
    data = {"x": random.normal(0, 1, n).clip(-3, 3), "z": random.uniform(0.2, 3, n), "k": random.integers(1, 5, n)}
    data |= {"year": random.integers(2000, 2011, n), "micros": 1.7e15 + random.integers(0, 10**6, n)}
    data |= {
        "job": random.choice(LEVELS, n),
        "g": random.choice(["a", "A", "b", "c"], n),
        "flag": random.random(n) < 0.5,
    }
    data = pd.DataFrame(data).assign(y=lambda d: d.x + d.z + d.k + random.normal(size=n))
    data["flag"] = data["flag"].astype("boolean")
    for i, name in enumerate(["x", "z", "job", "flag", "g"]):
        data.loc[i::50, name] = None
    return data.assign(bad=(data["y"] > 4).astype(int))


def predicted(database, fit, data):
    return database.score(replace(fit, _model=fit._model.without_rows()), data)["prediction"].astype(float).to_numpy()


@pytest.mark.parametrize("terms", FORMULAS)
def test_linear_predictions_are_pythons(database, terms):
    fit = mk.ols(f"y ~ {terms}", rows(0))
    expected = fit.predict(rows(1))
    assert expected.notna().mean() > 0.8
    np.testing.assert_allclose(predicted(database, fit, rows(1)), expected, rtol=1e-9, atol=1e-9)


def test_probabilities_are_pythons_even_at_extreme_odds(database):
    fit, data = mk.logit("bad ~ x + log(z) + g * flag", rows(0)), rows(1).copy()
    data.loc[10:13, "x"] = [1e6, -1e6, 100, -100]
    np.testing.assert_allclose(predicted(database, fit, data), fit.predict(data), rtol=1e-11, atol=1e-300)


def test_a_row_that_python_refuses_is_null(database):
    fit = mk.ols("y ~ x + log(z) + g + I(1 / k) + sqrt(year - 2000)", rows(0))
    sound = rows(1).dropna().iloc[0].to_dict()
    faults = [{"x": np.inf}, {"z": 0.0}, {"z": -1.0}, {"g": "B"}, {"k": 0}, {"year": 1999}]
    data = pd.DataFrame([sound | fault for fault in [{}, *faults]]).loc[database.can_hold]
    for i in range(1, len(data)):
        with pytest.raises(mk.DataError):
            fit.predict(data[i : i + 1])
    assert np.isnan(predicted(database, fit, data)).tolist() == [False] + [True] * (len(data) - 1)


@pytest.mark.parametrize(
    "condition",
    [
        "x > 0.1",
        "x >= 0.7",
        "0.7 <= abs(x)",
        "x <= -0.7",
        "x < 7 / 10",
        "x == 0.7",
        "x in [0.1, -0.7]",
        "cut(x, [-1, 0.1, 1])",
    ],
)
def test_a_float32_meets_a_condition_as_its_decimal_does(database, condition):
    decimals = pd.DataFrame({"x": [0.1, 0.7, -0.7, 0.05, 0.9, -0.9], "y": [1, 2, 4, 8, 16, 32]})
    fit, narrow = mk.ols(f"y ~ I({condition})", decimals), decimals.astype({"x": "float32"})
    expected = fit.predict(decimals)
    for data in (narrow, narrow.astype(float)):
        np.testing.assert_allclose(mk.ols(f"y ~ I({condition})", data).predict(data), expected, rtol=1e-12)
    np.testing.assert_allclose(database.score(fit, narrow, {"x": "REAL"})["prediction"], expected, rtol=1e-12)


@pytest.mark.parametrize("database", ["duckdb", "sqlite", "postgres"], indirect=True)
def test_a_stored_nan_is_missing(database):
    data = pd.DataFrame({"x": pd.Series([1.0, np.nan], dtype=object), "z": pd.Series([np.nan, 1.0], dtype=object)})
    fit = mk.ols("y ~ I(x > 0) + pmin(z, 2)", rows(0))
    assert database.score(fit, data, dict.fromkeys(data, "DOUBLE PRECISION"))["prediction"].tolist() == [None, None]


def test_what_the_fit_could_not_estimate_is_null(database):
    train = rows(0).query("not (g == 'a' and k == 2)").assign(twice=lambda d: 2 * d.x + 5)
    fit = mk.ols("y ~ x + twice + g * C(k)", train)
    data = rows(1).assign(twice=lambda d: 2 * d.x + 5 + (d.year == 2003))
    with pytest.warns(mk.ModelkitWarning, match="could not estimate"):
        expected = fit.predict(data)
    assert 0.7 < expected.notna().mean() < 0.9
    np.testing.assert_allclose(predicted(database, fit, data), expected, rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_every_dialect_parses(dialect, tmp_path):
    for fit in [mk.logit("bad ~ x + job", rows(0)), *(mk.ols(f"y ~ {terms}", rows(0)) for terms in FORMULAS[5:13])]:
        text = mk.export(fit, tmp_path / "fit.sql", dialect=dialect).read_text(encoding="utf-8")
        assert sqlglot.parse_one(text, dialect=dialect).named_selects == ["*", "prediction"]


@pytest.mark.parametrize(
    "term", ["half(z)", "log(half(z))", "cr(z, df=3)", "I(g < 'b')", "I(z % 0.1)", "day", "C(day)"]
)
def test_the_error_names_a_term_that_sql_lacks(term, tmp_path):
    data = rows(0).assign(day=lambda d: pd.to_datetime(d["k"], unit="D"))
    fit = mk.ols(f"y ~ x + {term}", data, functions={"half": lambda z: z / 2})
    with pytest.raises(mk.ModelkitError, match="cannot be written in SQL") as caught:
        mk.export(fit, tmp_path / "fit.sql", dialect="duckdb")
    assert f"The term {term} " in str(caught.value)


def test_the_sign_of_zero_does_not_rest_on_oracles_sign_bit(tmp_path):
    """Oracle's SIGN of a double is never 0, so DuckDB runs the query with such a function in its place."""
    fit, data = mk.ols("y ~ sign(x)", rows(0)), pd.DataFrame({"x": [-2.0, 0.0, 3.0]})
    query = mk.export(fit, tmp_path / "fit.sql", dialect="oracle").read_text(encoding="utf-8")
    with duckdb.connect() as database:
        database.execute("CREATE MACRO TO_BINARY_DOUBLE(x) AS x::DOUBLE; CREATE MACRO SIGN_BIT(x) AS if(x < 0, -1, 1)")
        database.register("applications", data)
        query = query.replace("SIGN(", "SIGN_BIT(").replace("BINARY_DOUBLE_NAN", "'NaN'").replace("FROM DUAL", "")
        database.execute("CREATE MACRO TO_NCHAR(x) AS x::TEXT; CREATE MACRO UNISTR(x) AS x")
        query = query.replace('TRIM(t."x")', 't."x"')
        found = database.sql(query).df()["prediction"]
    np.testing.assert_allclose(found, fit.predict(data), rtol=1e-12)


@cache
def many_levels():
    random = np.random.default_rng(0)
    data = pd.DataFrame({"g": [f"level {i}" for i in range(1100)] * 2, "y": random.normal(size=2200)})
    return mk.ols("y ~ g", data), data[::10]


def test_over_a_thousand_levels(database):
    fit, data = many_levels()
    np.testing.assert_allclose(predicted(database, fit, data), fit.predict(data), atol=1e-10)


def test_oracle_gets_no_list_of_over_a_thousand(tmp_path):
    query = mk.export(many_levels()[0], tmp_path / "fit.sql", dialect="oracle").read_text(encoding="utf-8")
    lists = sqlglot.parse_one(query, dialect="oracle").find_all(sqlglot.exp.In)
    assert sorted(len(each.expressions) for each in lists) == [100, 1000]


def test_what_the_database_would_not_run_is_refused(tmp_path, monkeypatch):
    nested = mk.ols(f"y ~ {'ifelse(x > 0, z, ' * 11}x{')' * 11}", rows(0))
    with pytest.raises(mk.ModelkitError, match=r"nests CASE 12 deep, and SQL Server allows 10"):
        mk.export(nested, tmp_path / "fit.sql", dialect="tsql")
    monkeypatch.setitem(DIALECTS, "postgres", DIALECTS["postgres"]._replace(most_columns=2))
    with pytest.raises(mk.ModelkitError, match="at least 3 columns, and PostgreSQL allows 2"):
        mk.export(nested, tmp_path / "fit.sql", dialect="postgres")
    monkeypatch.setitem(DIALECTS, "bigquery", DIALECTS["bigquery"]._replace(longest_query=100))
    with pytest.raises(mk.ModelkitError, match="characters, and BigQuery allows 100"):
        mk.export(nested, tmp_path / "fit.sql", dialect="bigquery")


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
def test_a_term_too_deep_for_an_older_sqlite_runs_or_is_refused(database):
    fit = mk.ols("y ~ tanh(arcsinh(round(x, 1)))", rows(0))
    if sqlite3.sqlite_version_info < (3, 46):
        with pytest.raises(mk.ModelkitError, match="nests too many functions for SQLite"):
            predicted(database, fit, rows(1))
    else:
        np.testing.assert_allclose(predicted(database, fit, rows(1)), fit.predict(rows(1)), rtol=1e-9)
