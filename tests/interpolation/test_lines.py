import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import modelkit as mk
from tests.support import as_printed

OCTAVE = json.loads((Path(__file__).parents[1] / "reference" / "curves.json").read_text())
METHODS = ["nearest", "linear", "quadratic", "spline", "pchip", "makima", "lagrange"]


def line(x, y, method="linear", **options):
    return mk.interpolate("y ~ x", {"x": x, "y": y}, method=method, **options)


@pytest.mark.parametrize("method", OCTAVE["interp1"])
@pytest.mark.parametrize("stored", ["interp1", "extrap"])
def test_agrees_with_octave(method, stored):
    x, y, at = OCTAVE["line"].values()
    found = line(x, y, method, extrapolate=stored == "extrap").predict(at)
    assert_allclose(found, np.array(OCTAVE[stored][method], dtype=float), rtol=1e-11)


def test_syllabus_lagrange():
    made = line([0, 1, 2, 3], [-5, -6, -1, 16], "lagrange", extrapolate=True)
    assert made.equation == "y = x**3 - 2*x - 5"
    assert_allclose(made.polynomial.coef, [-5, -2, 0, 1], atol=1e-13)
    assert made.predict(1e5) == pytest.approx(1e15 - 2e5 - 5, rel=1e-13)


def test_syllabus_overshoot():
    spline = line(range(-2, 3), [0.1429, 0.3333, 1, 1, 0.3333], "spline")
    assert spline.predict(0.5) == as_printed(1.101197)
    assert spline.using("pchip").predict(0.5) == pytest.approx(1)
    assert spline.overshoot() > 0.1011
    assert spline.using("pchip").overshoot() == 0
    assert "overshoots" in repr(spline)


@pytest.mark.parametrize(
    ("method", "answers"), [("spline", [0.795206, 1.108644, -4.219644]), ("pchip", [0.075502, "0.884900", -3.328672])]
)
def test_syllabus_three_methods(method, answers):
    made = line(range(6), [1, -0.6240, -1.4704, 3.2402, -0.7363, -6.3715], method)
    assert made.predict([0.5, 2.5, 4.5]).tolist() == list(map(as_printed, answers))


def test_falling_x_and_the_default_method():
    assert mk.interpolate("y ~ x", {"x": [3, 2, 1], "y": [30, 20, 10]}).predict(1.5) == 15


def test_repeated_x():
    with pytest.raises(mk.DataError, match=r'x = 0 is repeated in 2 rows \(index 0 and 1\).*duplicates="mean"'):
        line([0, 0, 1], [0, 0.5, 1])
    assert line([0, 0, 1], [0, 0.5, 1], duplicates="mean").predict(0) == 0.25
    assert line([0, 0, 0, 1], [0.1, 0.1, 0.1, 1]).predict(0) == 0.1


@pytest.mark.parametrize("method", METHODS)
@given(count=st.integers(2, 9), seed=st.integers(0, 999), offset=st.sampled_from([0, 1e9]))
def test_passes_through_points_and_stops_there(method, count, seed, offset):
    rng = np.random.default_rng(seed)
    x, y = rng.permutation(np.cumsum(rng.uniform(0.5, 2, count))) + offset, rng.normal(size=count)
    made = line(x, y, method)
    assert_allclose(made.predict(x), y, atol=1e-6 if offset else 1e-12)
    assert np.isnan(made.predict([x.min() - 2e-15 * x.max(), x.max() + 1e-5, np.nan, np.inf, -np.inf])).all()
    beyond = line(x, y, method, extrapolate=True).predict([x.min() - 1, x.max() + 1, np.nan])
    assert np.isnan(beyond).tolist() == [False, False, True]


@pytest.mark.parametrize(("method", "degree"), [("makima", 1), ("quadratic", 2), ("spline", 3), ("lagrange", 5)])
def test_reproduces_polynomials(method, degree):
    x, at = np.array([0, 0.5, 2, 2.5, 4, 7]), np.linspace(-1, 8, 40)
    assert_allclose(line(x, x**degree, method, extrapolate=True).predict(at), at**degree, atol=1e-8)


def test_makima_slopes_follow_their_definition():
    y = np.array([0, 1, 5, 4, 4.5, 9, 2])
    d = np.diff(y)[1:5]
    right, left = (abs(b - a) + abs(a + b) / 2 for a, b in (d[2:], d[:2]))
    slope = np.diff(line(range(7), y, "makima").predict([3 - 1e-7, 3 + 1e-7])) / 2e-7
    assert slope[0] == pytest.approx((right * d[1] + left * d[2]) / (left + right), rel=1e-5)


def test_answers_come_in_kind():
    made = line([0, 10], [0, 100])
    assert type(made.predict(1)) is float
    assert_array_equal(made.predict([[1, 2], [3, 4]]), [[10, 20], [30, 40]])
    assert_array_equal(made.predict(np.ma.array([1, 2], mask=[0, 1])), [10, np.nan])
    new = pd.DataFrame({"X": pd.array([1, None, 3], dtype="Int64")}, index=[7, 7, 2])
    expected = pd.Series([10, np.nan, 30], index=new.index, name="prediction")
    pd.testing.assert_series_equal(made.predict(new), expected)
    pd.testing.assert_series_equal(made.predict(new["X"]), expected)
    assert made.augment({"x": [1], "y": [12]})["residual"].tolist() == [2]
    many = np.linspace(0, 10, 200_001)
    assert_allclose(made.predict(many), 10 * many)


def test_dates():
    made = line(pd.to_datetime(["2024-01-01", "2024-01-11"]), [0, 10])
    assert made.predict(pd.Timestamp("2024-01-04")) == made.predict("2024-01-04") == 3
    assert "2024-01-01 to 2024-01-11" in repr(made)


@pytest.mark.parametrize("method", METHODS)
def test_is_frozen_and_picklable(method):
    x, y = np.arange(4.0), np.array([1.0, 3, 2, 5])
    made = line(x, y, method)
    before = made.predict(1.3)
    x[:] = y[:] = 0
    assert pickle.loads(pickle.dumps(made)).predict(1.3) == made.predict(1.3) == before


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: line([1], [1]), "two or more distinct"),
        (lambda: line([1, 2], [1, 2], "natural"), "'pchip'"),
        (lambda: line(["a", "b"], [1, 2]), "needs numbers"),
        (lambda: line(range(70), range(70), "lagrange"), "ruined by rounding"),
        (lambda: line([1, 2], [1, 2]).polynomial, "made of pieces"),
        (lambda: line([1, 2], [1, 2]).predict("abc"), "held numbers"),
        (lambda: line([1, 2], [1, 2]).predict(1, 2), "1 argument"),
        (lambda: mk.interpolate("y ~ log(x)", {"x": [1, 2], "y": [1, 2]}), "plain columns"),
        (lambda: mk.interpolate("y ~ .", dict.fromkeys("yabc", (1, 2))), "3 inputs"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(mk.ModelkitError, match=message):
        call()


@pytest.mark.parametrize("method", METHODS)
def test_rounding_does_not_lose_the_ends(method):
    assert line(np.arange(4) * 0.7, [1, 2, 4, 3], method).predict(2.1) == pytest.approx(3)
    single = line(np.float32([0.1, 0.3, 0.5, 0.7]), [1, 2, 4, 3], method)
    assert_allclose(single.predict([0.1, 0.7, 0.70001]), [1, 3, np.nan])
    assert "0.1 to 0.7" in str(single)


def test_options_that_matlab_users_try():
    with pytest.raises(mk.ModelkitError, match=r'"spline".*"pchip"'):
        line([0, 1], [0, 1], "cubic")
    for value in (0.0, 1):
        with pytest.raises(mk.ModelkitError, match="False or True"):
            line([0, 1], [0, 1], extrapolate=value)
