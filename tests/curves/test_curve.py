import ast
import pickle
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.optimize import curve_fit

import modelkit as mk
from tests.interpolation.test_lines import OCTAVE
from tests.support import as_printed, published

FORMS = {
    "exponential": lambda x, a, m: a * np.exp(m * x),
    "exponential10": lambda x, a, m: a * 10 ** (m * x),
    "logarithmic": lambda x, m, b: m * np.log(x) + b,
    "logarithmic10": lambda x, m, b: m * np.log10(x) + b,
    "reciprocal": lambda x, m, b: 1 / (m * x + b),
    "power": lambda x, a, m: a * x**m,
}


def noisy(form, count=15):
    rng, x = np.random.default_rng(0), np.linspace(1, 4, count)
    return pd.DataFrame({"x": x, "y": FORMS[form](x, 2, 0.4) * rng.uniform(0.9, 1.1, count), "w": 1 / x})


def assert_equation_holds(fit, x):
    exact = fit.predict(x)
    typed = eval(fit.equation.partition(" = ")[2], {**vars(np), "x": x})
    assert_allclose(typed, exact, rtol=0, atol=2e-6 * np.ptp(exact))


def test_syllabus_parabola():
    fit = mk.curve("y ~ x", {"x": range(-3, 4), "y": [0, 0, 1, 1, 0, 0, -1]}, degree=2)
    assert fit.coefficients.tolist() == list(map(as_printed, [0.7143, -0.1429, -0.1429]))
    assert fit.equation == "y = -0.1428571*x**2 - 0.1428571*x + 0.7142857"


def test_syllabus_toll_gate():
    fit = mk.curve("C ~ hour", mk.datasets.load("toll_gates"), degree=6)
    assert fit.r_squared == as_printed(0.55029)
    assert fit.predict([8, 12, 17]).tolist() == list(map(as_printed, [80.4297, 4.7524, 138.4581]))


@pytest.mark.parametrize("seed", range(20))
def test_syllabus_noisy_reciprocal(seed):
    x = np.linspace(0, 2, 10)
    data = {"x": x, "y": 1 / (5 * x + 1) + np.random.default_rng(seed).uniform(0, 0.2, 10)}
    textbook, true = (mk.curve("y ~ x", data, form="reciprocal", linearize=flag) for flag in (True, False))
    assert_allclose(textbook.coefficients, np.polyfit(x, 1 / data["y"], 1))
    assert_allclose(true.coefficients, curve_fit(FORMS["reciprocal"], x, data["y"], [5, 1])[0], rtol=1e-3)
    assert textbook.r_squared < true.r_squared


@pytest.mark.parametrize("degree", [1, 3, 6])
def test_agrees_with_octave(degree):
    (x, y, at), stored = OCTAVE["line"].values(), OCTAVE["polyfit"][f"degree{degree}"]
    fit = mk.curve("y ~ x", {"x": x, "y": y}, degree=degree)
    band = fit.predict(at, interval="prediction")
    assert_allclose(fit.coefficients.to_numpy()[::-1], stored["p"], rtol=1e-9)
    assert_allclose(band["estimate"], stored["value"], rtol=1e-9)
    assert_allclose((band["upper"] - band["estimate"]) / stats.t.ppf(0.975, 13 - degree), stored["delta"], rtol=1e-8)
    assert band["extrapolation"].sum() == 2


@pytest.mark.parametrize("name", ["Norris", "Pontius", "Filip", *(f"Wampler{k}" for k in range(1, 6))])
def test_nist_polynomials(reference_data, name):
    case = published(reference_data, "nist_linear")["datasets"][name]
    fit = mk.curve("y ~ x", pd.read_csv(reference_data / case["file"]), degree=len(case["estimate"]) - 1)
    assert_allclose(fit.coefficients, case["estimate"], rtol=1e-7)
    assert_allclose(fit.tidy()["std_error"], case["std_error"], rtol=1e-7, atol=0 if any(case["std_error"]) else 1e-8)


def test_weighted_polynomial_matches_ols():
    data = noisy("power")
    fit, ols = mk.curve("y ~ x", data, degree=2, weights="w"), mk.ols("y ~ x + I(x**2)", data, weights="w")
    columns, shared = fit.tidy().columns[1:], fit.glance().columns.intersection(ols.glance().columns)
    assert_allclose(fit.tidy()[columns], ols.tidy()[columns])
    assert_allclose(fit.glance()[shared], ols.glance()[shared])
    pd.testing.assert_frame_equal(fit.predict(interval="prediction"), ols.predict(interval="prediction"))
    with pytest.raises(mk.DataError, match="each new row's weight"):
        fit.predict(2, interval="prediction")


@pytest.mark.parametrize("form", FORMS)
def test_forms_match_scipy(form):
    data = noisy(form)
    fit = mk.curve("y ~ x", data, form=form, weights="w")
    estimates, covariance = curve_fit(FORMS[form], data.x, data.y, [2, 0.4], sigma=data.w**-0.5, ftol=1e-14, xtol=1e-14)
    assert_allclose(fit.coefficients, estimates, rtol=1e-6)
    assert_allclose(fit.cov(), covariance, rtol=1e-4)
    assert_equation_holds(fit, np.linspace(1, 4, 77))


@pytest.mark.parametrize(
    ("form", "straight", "back"),
    [
        ("exponential", "log(y) ~ x", np.exp),
        ("exponential10", "log10(y) ~ x", lambda v: 10**v),
        ("power", "log(y) ~ log(x)", np.exp),
        ("reciprocal", "I(1/y) ~ x", np.reciprocal),
    ],
)
def test_linearized_fits_are_transformed_lines(form, straight, back):
    data = noisy(form)
    fit, line = mk.curve("y ~ x", data, form=form, linearize=True), mk.ols(straight, data)
    bands = [made.predict(interval="prediction").iloc[:, :3].to_numpy() for made in (fit, line)]
    assert_allclose(np.sort(bands[0]), np.sort(back(bands[1])))
    limits = line.tidy()[["estimate", "conf_low", "conf_high"]].to_numpy()
    expected = limits[::-1] if form == "reciprocal" else [back(limits[0]), limits[1]]
    assert_allclose(fit.tidy()[["estimate", "conf_low", "conf_high"]], expected)
    residuals = data.y - back(line.predict())
    assert_allclose(fit.residuals, residuals)
    assert fit.r_squared == pytest.approx(1 - (residuals**2).mean() / data.y.var(ddof=0))


@pytest.mark.parametrize(
    ("low", "high", "degree"), [(0, 8400, 6), (2000, 2010, 5), (1.7e15, 1.7e15 + 1e9, 4), (0, 1e-9, 8), (-1, 3, 60)]
)
def test_polynomials_are_stable_and_their_equations_hold(low, high, degree):
    t, y = (1 - np.cos(np.linspace(0, np.pi, 90))) / 2, np.random.default_rng(1).normal(size=90)
    x = low + (high - low) * t
    fit = mk.curve("y ~ x", {"x": x, "y": y}, degree=degree)
    assert_allclose(fit.predict(x), np.polynomial.Chebyshev.fit(x - low, y, degree)(x - low), atol=1e-10)
    assert_equation_holds(fit, np.linspace(low, high, 333))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("unit", [1e-20, 1, 1e20])
def test_forms_survive_far_x_and_any_units(form, unit):
    data = noisy("exponential")
    fit = mk.curve("y ~ x", {"x": data.x + 1e5, "y": data.y * unit}, form=form)
    assert fit.r_squared > 0.88
    assert_equation_holds(fit, data.x.to_numpy() + 1e5)
    assert fit.equation.split()[2] in repr(fit)


@pytest.mark.parametrize("options", [{"degree": 4}, {"form": "power"}, {"form": "reciprocal", "linearize": True}])
@pytest.mark.parametrize("count", [12, 1000])
def test_left_out_errors_match_refitting(options, count):
    data, rows = noisy("power", count), [0, 5, count // 2, count - 1]
    refitted = [mk.curve("y ~ x", data.drop(row), weights="w", **options).predict(data.x[row]) for row in rows]
    found = mk.curve("y ~ x", data, weights="w", **options)._left_out_errors()
    assert_allclose(found[rows], data.y[rows] - refitted, rtol=1e-7 if count == 12 else 1e-4)


def test_a_curve_needs_no_rows():
    data = noisy("power")
    fit = mk.curve("y ~ x", data, form="power")
    data.loc[:, "y"] = 0.0
    bare = pickle.loads(pickle.dumps(replace(fit, _points=None)))
    assert repr(bare) == repr(fit)
    assert fit.residuals.abs().max() < 1
    pd.testing.assert_frame_equal(
        bare.predict([2, 9], interval="confidence"), fit.predict([2, 9], interval="confidence")
    )
    assert np.isnan(bare.predict([-1, np.nan])).all()


@pytest.mark.parametrize(
    ("x", "y", "options", "message"),
    [
        ([1, 2, 3, 4], [1, 0, -1, 2], {"form": "exponential"}, r"y to be positive.*2 rows \(index 1 and 2\)"),
        ([0, 2, 3, 4], [1, 2, 3, 4], {"form": "logarithmic"}, r"x to be positive.*index 0"),
        ([1, 2, 3, 4], [1, 2, 3, 0], {"form": "reciprocal"}, r"other than zero.*index 3"),
        ([1, 2, 3], [1, 3, 2], {"degree": 2}, "no residual degree.*interpolate"),
        ([1, 1, 2, 2], [1, 3, 2, 5], {"degree": 2}, "2 distinct values"),
        ([1, 1, 1], [1, 3, 2], {"form": "power"}, "1 distinct value"),
        ([1, 2, 3], [1e-170, 3e-170, 2e-170], {}, "Rescale"),
        ([1, 2, 3], [5, 5, 5], {}, "nothing to explain"),
        ([1, 2, 3], [1, 3, 2], {"degree": 1.5}, "whole number"),
        ([1, 2, 3], [1, 3, 2], {"form": "power", "degree": 2}, "for polynomials"),
    ],
)
def test_refusals(x, y, options, message):
    with pytest.raises(mk.ModelkitError, match=message):
        mk.curve("y ~ x", {"x": x, "y": y}, **options)


@pytest.mark.parametrize(("form", "origin"), [("exponential", 0), ("exponential10", 2000), ("power", 0)])
def test_the_advice_for_a_response_below_zero_fits(form, origin):
    data = {"x": origin + np.arange(1, 9), "y": [9.8, 5.1, 2.4, 1.3, 0.5, 0.4, -0.1, 0.1]}
    with pytest.raises(mk.DataError, match="index 6") as caught:
        mk.curve("y ~ x", data, form=form)
    formula, start = re.search(r"mk\.nls\('(.*)', data, start=(.*)\)", str(caught.value)).groups()
    fit = mk.nls(formula, data, start=(start := ast.literal_eval(start)))
    assert fit.r_squared > 0.95
    assert_allclose(list(start.values()), fit.coefficients, rtol=0.2)


@pytest.mark.parametrize("linearize", [False, True])
def test_a_rising_power_is_zero_at_zero(linearize):
    fit = mk.curve("y ~ x", {"x": [1, 2, 3, 4], "y": [1, 4.1, 8.8, 16]}, form="power", linearize=linearize)
    assert fit.predict(0, interval="confidence").iloc[0, :3].tolist() == [0, 0, 0]


@pytest.mark.parametrize("options", [{"degree": 3}, {"form": "power"}, {"form": "power", "linearize": True}])
def test_replicates_are_left_out_together(options):
    data = noisy("power", 24).assign(x=lambda rows: np.tile(rows.x[::4], 4))
    found = mk.curve("y ~ x", data, weights="w", **options)._left_out_errors()
    for x, rows in data.groupby("x"):
        without = mk.curve("y ~ x", data[data.x != x], weights="w", **options)
        assert_allclose(found[rows.index], rows.y - without.predict(x), rtol=1e-5)


def test_a_swinging_polynomial_does_not_win_on_replicated_doses():
    dose = np.repeat(12.5 / 2.0 ** np.arange(8), 2)
    data = {"x": dose, "y": 2.3 * dose / (4.4 + dose) + np.random.default_rng(0).normal(0, 0.01, 16)}
    compared = mk.compare_curves("y ~ x", data, at=[11, 20])
    assert compared.best.predict(11) == pytest.approx(2.3 * 11 / 15.4, rel=0.15)
    assert [note.values["at"] for note in compared.notes if note.code == "at_outside_data"] == [[20]]
    assert "does not reach x = 20. " in " ".join(compared.notes)


def test_waves_are_noted_where_the_form_is_wrong_and_seldom_otherwise():
    def noted(seed, bend, spread=1.0):
        x = np.linspace(-1, 1, 40)
        y = x + bend * x**2 + np.random.default_rng(seed).normal(0, 0.05, 40) * spread
        return any(note.code == "residual_waves" for note in mk.curve("y ~ x", {"x": x, "y": y}).notes)

    assert all(noted(seed, 0.5) for seed in range(20))
    assert sum(noted(seed, 0, np.geomspace(1, 50, 40) if seed % 2 else 1) for seed in range(200)) <= 4


def test_a_forecast_is_drawn_and_a_pole_ahead_is_noted():
    x = np.arange(10.0)
    fit = mk.curve("y ~ x", {"x": x, "y": 1 / (12 - x) + 1e-4 * (-1) ** x}, form="reciprocal")
    assert fit.notes[-1].code == "pole_beyond_data"
    slope, intercept = fit.tidy()["estimate"]
    assert fit.notes[-1].values["pole"] == pytest.approx(-intercept / slope, rel=1e-12)
    assert fit.notes[-1].values["pole"] == pytest.approx(12, abs=0.01)
    assert f"x = {-intercept / slope:.5g}, so" in fit.notes[-1]
    days = {"x": pd.date_range("2020-01-01", periods=10), "y": 1 / (12.5 - x)}
    assert "infinite at x = 2020-01-13" in mk.curve("y ~ x", days, form="reciprocal").notes[-1]
    assert mk.plot(fit, at=11).axes[0].lines[0].get_xdata().max() == 11
    with pytest.raises(mk.ModelkitError, match="use compare_curves"):
        mk.compare(fit, fit)
