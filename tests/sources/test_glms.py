"""Offsets and trials in every engine must give what the table in memory gives."""

import numpy as np
import pytest

import modelkit as mk
from tests.sources.test_contract import in_memory, same, same_fit

COUNT = "I(floor(exp(loss + 2))) ~ age + select + offset(log(grade))"

# A pass over Spark takes about a second, so it has one test, of the sums that it must pickle.
local_engines = pytest.mark.parametrize("data", ["pandas", "parquet", "duckdb"], indirect=True)


@local_engines
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        (COUNT, {"family": "poisson", "cov": "HC1"}),
        (COUNT, {"family": "negative_binomial"}),
        (COUNT, {"family": "tweedie", "power": 1.5, "weights": "w"}),
        ("exp(loss) ~ age + select", {"family": "gamma", "exposure": "grade"}),
        ("BAD ~ age + select", {"family": "binomial", "link": "cloglog", "exposure": "grade"}),
        ("cbind(BAD * (grade - 1), ceil(w)) ~ age + select + offset(w)", {"family": "binomial"}),
        ("BAD ~ age", {"family": "quasibinomial", "link": "probit", "trials": "grade"}),
    ],
)
def test_a_glm(data, frame, formula, options):
    found, expected = (mk.glm(formula, own, **options) for own in (data, frame))
    same(found.tidy()[["term", "estimate", "std_error"]], expected.tidy()[["term", "estimate", "std_error"]])
    same(found.glance(), expected.glance())
    assert str(found) == str(expected)
    if not hasattr(data, "iloc"):
        scored = in_memory(found.predict(data))["prediction"]
        np.testing.assert_allclose(scored, found.predict(frame.sort_values("loss")), rtol=1e-12)


@pytest.mark.slow
@pytest.mark.xdist_group("spark")
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("I(floor(exp(loss + 2))) ~ age", {"family": "negative_binomial", "exposure": "grade"}),
        ("I(floor(exp(loss + 2))) ~ age", {"family": "tweedie", "power": 1.5, "weights": "w", "cov": "HC1"}),
        ("BAD ~ age", {"family": "binomial", "link": "cauchit", "trials": "grade"}),
    ],
)
def test_a_glm_on_spark(spark, files, frame, formula, options):
    data = spark.read.parquet(str(files)).coalesce(1)
    found, expected = (mk.glm(formula, own, **options) for own in (data, frame))
    same(found.tidy(), expected.tidy())
    same(found.glance(), expected.glance())


@local_engines
def test_least_squares_with_an_offset(data, frame):
    found, expected = (mk.ols("loss ~ age + select", own, offset="w", cov="HC3") for own in (data, frame))
    same_fit(found, expected)
    same(found.anova(), expected.anova())


@local_engines
def test_term_tests_keep_the_offset(data, frame):
    found, expected = (mk.glm(COUNT, own, family="quasipoisson") for own in (data, frame))
    same(found.anova(), expected.anova(), rtol=1e-6)


@local_engines
@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("grade ~ noise", {"family": "poisson", "exposure": "age"}, "exposure 'age' is missing in .*index"),
        ("grade ~ noise", {"family": "poisson", "exposure": "w"}, "is 0 in .*index"),
        ("grade ~ noise", {"family": "poisson", "exposure": "loss"}, "is negative in .*index"),
        ("I(loss - LOW) ~ noise", {"family": "gamma"}, "is negative in .*index"),
        ("cbind(grade, loss - LOW) ~ noise", {"family": "binomial"}, "more than the trials .*index"),
    ],
)
def test_bad_rows_are_found_outside_the_sample(data, frame, formula, options, message):
    second_lowest = frame["loss"].nsmallest(2).max()
    with pytest.raises(mk.DataError, match=message):
        mk.glm(formula.replace("LOW", f"({second_lowest})"), data, **options)
