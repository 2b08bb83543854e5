"""Exported GLMs, with offsets, executed by real databases."""

from functools import cache

import duckdb
import numpy as np
import pandas as pd
import pytest
import sqlglot
from statsmodels.genmod.families import links

import modelkit as mk
from modelkit.sql import DIALECTS

pytestmark = pytest.mark.filterwarnings("ignore:The prediction is NaN.*gives no mean")

SIGMOID = ["logit", "probit", "cloglog", "loglog", "cauchy"]
MODELS = {
    "poisson": ("count ~ x + g", {"family": "poisson", "exposure": "years"}),
    "two offsets": ("count ~ x + offset(log(years / 2)) + offset(o / 9)", {"family": "negative_binomial"}),
    "intercept alone": ("count ~ 1", {"family": "poisson"}),
    "offset alone": ("count ~ offset(log(years))", {"family": "poisson"}),
    **{link: ("event ~ x + g", {"family": "binomial", "link": link, "offset": "o"}) for link in SIGMOID},
    "hazard": ("event ~ x + g", {"family": "binomial", "link": "cloglog", "exposure": "years"}),
    "trials": ("cbind(hits, 9 - hits) ~ x + offset(log(years))", {"family": "binomial", "link": "probit"}),
    **{
        f"share, {link}": ("cbind(hits, 9 - hits) ~ x", {"family": "binomial", "link": link})
        for link in ("log", "logc", "identity", "sqrt")
    },
    **{
        f"gamma, {link}": ("cost ~ x + g", {"family": "gamma", "link": link})
        for link in ("log", "identity", "inverse", "inverse_squared", "sqrt")
    },
    **{f"power {power}": ("cost ~ x", {"family": "gamma", "link": links.Power(power)}) for power in (0.25, 2, -0.01)},
    "gaussian, inverse": ("cost ~ x", {"family": "gaussian", "link": "inverse"}),
}


@cache
def rows(n=400):
    random = np.random.default_rng(0)
    x, years = random.uniform(-1, 1, n), random.uniform(0.2, 2, n)
    columns = {"x": x, "years": years, "o": random.normal(0, 0.2, n), "g": random.choice(["a", "b", "c"], n)}
    columns |= {"count": random.poisson(years * np.exp(x) * random.gamma(2, 1, n)), "cost": random.gamma(9, 2 + x / 2)}
    return pd.DataFrame(columns | {"event": random.binomial(1, 0.5 + x / 3), "hits": random.binomial(9, 0.4 + x / 9)})


@cache
def fitted(name):
    formula, options = MODELS[name]
    return mk.glm(formula, rows(), **options)


@cache
def new_rows():
    """From the middle of every link to far beyond where it overflows."""
    sizes = np.concatenate([np.linspace(0, 45, 91), [1e-200, 99, 300, 3e3, 1e6, 1e100]])
    data = rows()[["x", "g", "years", "o"]][: 2 * len(sizes)].assign(x=np.concatenate([sizes, -sizes]))
    data.loc[1:2, "years"], data.loc[3, "o"], data.loc[4, "g"] = [0, np.nan], np.nan, None
    return data


def assert_pythons(found, fit, data):
    """SQL has NULL for an overflow. A tail magnifies the linear predictor's rounding error by its logarithm."""
    expected = fit.predict(data).replace(np.inf, np.nan).to_numpy()
    found = np.asarray(found, dtype=float)
    usual = (np.abs(expected) > 1e-9) & (np.abs(expected) < 1e9)
    np.testing.assert_allclose(found[usual], expected[usual], rtol=1e-12)
    np.testing.assert_allclose(found, expected, rtol=1e-11, atol=1e-298)


@pytest.mark.parametrize("name", MODELS)
def test_every_link_is_pythons(database, name):
    fit = fitted(name)
    data = new_rows() if "trials" not in name else new_rows().query("years != 0")
    assert_pythons(database.score(fit, data)["prediction"], fit, data)


@pytest.mark.parametrize("function", [mk.ols, mk.quantile, mk.robust])
def test_linear_fits_add_their_offset(database, function):
    fit = function("cost ~ x + g + offset(3 * o - years)", rows())
    assert_pythons(database.score(fit, new_rows())["prediction"], fit, new_rows())


def test_no_exposure_is_zero_and_a_negative_one_is_null(database):
    data = pd.DataFrame({"x": 0.0, "g": ["a", "a", "new"], "years": [0.0, -1.0, 0.0]})
    found = database.score(fitted("poisson"), data.rename(columns={"years": "term"}), columns={"years": "term"})
    np.testing.assert_array_equal(found["prediction"].astype(float), [0, np.nan, np.nan])


@pytest.mark.parametrize("name", MODELS)
def test_an_engine_predicts_in_place(name):
    fit, data = fitted(name), new_rows() if "trials" not in name else new_rows().query("years != 0")
    with duckdb.connect() as duck:
        assert_pythons(fit.predict(duck.from_df(data)).df()["prediction"], fit, data)


def test_an_engine_without_the_exposure_is_told_how_to_get_rates():
    with duckdb.connect() as duck, pytest.raises(mk.DataError, match="per unit of exposure, set it to 1"):
        fitted("poisson").predict(duck.from_df(rows().drop(columns="years")))


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("name", ["poisson", "probit", "hazard", "loglog", "cauchy", "power 0.25"])
def test_every_dialect_reads_its_own_query(tmp_path, dialect, name):
    query = mk.export(fitted(name), tmp_path / "fit.sql", dialect=dialect).read_text()
    assert sqlglot.parse_one(query, dialect=dialect).selects[-1].alias == "prediction"


def test_an_offset_that_sql_cannot_calculate_is_refused(tmp_path):
    fit = mk.ols("cost ~ x + offset(own(o))", rows(), functions={"own": np.sin})
    with pytest.raises(mk.ModelkitError, match=r"offset own\(o\) cannot be written in SQL"):
        mk.export(fit, tmp_path / "fit.sql", dialect="duckdb")
