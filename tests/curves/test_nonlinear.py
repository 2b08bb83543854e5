import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import curve_fit

import modelkit as mk
from modelkit.curves.model import read_model
from modelkit.data.frames import ColumnNames
from modelkit.formulas.elementwise import ELEMENTWISE
from tests.curves.test_curve import assert_equation_holds, noisy
from tests.support import published

NIST = """Bennett5 BoxBOD Chwirut1 Chwirut2 DanWood ENSO Eckerle4 Gauss1 Gauss2 Gauss3 Hahn1 Kirby2 Lanczos1 Lanczos2
Lanczos3 MGH09 MGH10 MGH17 Misra1a Misra1b Misra1c Misra1d Nelson Rat42 Rat43 Roszman1 Thurber"""
START = {"a": 1, "b": 0.1}


@pytest.mark.parametrize("start", ["start1", "start2"])
@pytest.mark.parametrize("name", NIST.split())
def test_nist(reference_data, name, start):
    case = published(reference_data, "nist_nonlinear")["datasets"][name]
    data = pd.read_csv(reference_data / case["file"])
    fit = mk.nls(case["formula"], data, start=dict(zip(case["parameters"], case[start], strict=True)))
    assert_allclose(fit.coefficients, case["estimate"], rtol=1e-6)
    # Lanczos1's residuals are about 1e-13, so its RSS and errors are mostly rounding.
    assert fit.quality.rss == pytest.approx(case["rss"], rel=1e-6, abs=1e-26)
    assert_allclose(fit.tidy()["std_error"], case["std_error"], rtol=1e-2 if name == "Lanczos1" else 1e-6)


OPERANDS = {"clip": ["a*x", "a/3", "0.7*a"], "arccosh": ["1 + a*x"], "round": ["a*x", "1"], "psigamma": ["a*x", "1"]}
CALLS = [
    f"{name}({', '.join(OPERANDS.get(name, ['a*x', 'a - x/2', 'a/2 + x/9'][: len(entry.slopes)]))})"
    for name, entry in ELEMENTWISE.items()
]
OPERATIONS = [f"(a + x) {symbol} (a*x)" for symbol in ("+", "-", "*", "/", "**", "%", "//", "<")]


@pytest.mark.parametrize(
    "text", [*CALLS, *OPERATIONS, "-I(a*x)", "ifelse(x > a, a*log(x - a), a^2)", "np.log(a*x)", "pnorm(x, sd=a)"]
)
def test_derivatives_are_exact(text):
    model = read_model(f"y ~ {text}", ColumnNames("xy"), ("a",), {})
    values = {"x": np.array([0.23, 0.55, 0.9])}
    up, down = (model.mean(values, np.array([0.7 + step])) for step in (1e-6, -1e-6))
    assert model.differentiable
    assert_allclose(model.slopes(values, np.array([0.7]))[0], (up - down) / 2e-6, rtol=1e-7, equal_nan=False)


@pytest.mark.parametrize("formula", ["y ~ a*exp(b*x)", "y ~ a*grow(b*x)", "y ~ where(x > 0, a*exp(b*x), 0)"])
def test_agrees_with_the_built_in_form(formula):
    data = noisy("exponential")
    fit = mk.nls(formula, data, start=START, weights="w", functions={"grow": np.exp})
    expected = mk.curve("y ~ x", data, form="exponential", weights="w")
    assert_allclose(fit.tidy().iloc[:, 1:5], expected.tidy().iloc[:, 1:5], rtol=1e-6)
    pd.testing.assert_frame_equal(fit.predict(interval="prediction"), expected.predict(interval="prediction"))
    assert pickle.loads(pickle.dumps(fit)).predict(2) == fit.predict(2)


def test_a_power_of_zero_has_a_derivative():
    x = np.arange(6.0)
    assert_allclose(mk.nls("y ~ a*x^b", {"x": x, "y": 2 * x**0.5}, start=START).coefficients, [2, 0.5])


@pytest.mark.parametrize("functions", [None, {"exp": np.exp}])
def test_a_narrow_peak_far_from_zero(functions):
    x = np.linspace(-4, 4, 40)
    y = np.exp(-(x**2)) + np.random.default_rng(0).normal(0, 0.02, 40)
    near, far = (
        mk.nls("y ~ a*exp(-(x - b)^2)", {"x": x + at, "y": y}, start={"a": 2, "b": at + 0.5}, functions=functions)
        for at in (0, 1e7)
    )
    assert_allclose(far.coefficients.to_numpy() - [0, 1e7], near.coefficients, atol=1e-6)
    assert_allclose(far.tidy()["std_error"], near.tidy()["std_error"], rtol=1e-5)


def test_bounds():
    data = noisy("exponential")
    held = mk.nls("y ~ a*exp(b*x)", data, start=START, bounds={"b": (None, 0.3)})
    fixed = mk.nls("y ~ a*exp(0.3*x)", data, start={"a": 1})
    assert held.coefficients["b"] == 0.3
    assert (held.notes[0].code, held.notes[0].values) == ("parameter_at_bound", {"parameter": "b", "bound": 0.3})
    assert_allclose(held.tidy()["std_error"], [*fixed.tidy()["std_error"], np.nan])
    pd.testing.assert_frame_equal(held.predict(interval="confidence"), fixed.predict(interval="confidence"))
    loose = mk.nls("y ~ a*exp(b*x)", data, start=START, bounds={"b": (0.1, 5)})
    assert_allclose(loose.coefficients, curve_fit(lambda x, a, b: a * np.exp(b * x), data.x, data.y)[0], rtol=1e-5)
    cornered = mk.nls("y ~ a*exp(b*x)", data, start=START, bounds={"a": (0, 1), "b": (0, 0.2)})
    assert cornered.coefficients.tolist() == [1, 0.2]


def test_equation_keeps_signs():
    x = np.linspace(1, 3, 9)
    fit = mk.nls("y ~ a^2*x-b/x", {"x": x, "y": 4 * x + 3 / x}, start={"a": -1, "b": 1})
    assert fit.equation == "y = (-2)**2*x - (-3)/x"
    assert_equation_holds(mk.nls("y ~ a*exp(-b*x)", noisy("exponential"), start=START), x)


def test_groups_gaps_and_a_calculated_response():
    data = noisy("exponential").assign(g=list("uvw") * 5)
    data.loc[3, "g"] = None
    fit = mk.nls("log(y) ~ a + b*center(x) + c*(g == 'u')", data, start={**START, "c": 0})
    ols = mk.ols("log(y) ~ center(x) + I(g == 'u')", data)
    pd.testing.assert_frame_equal(fit.augment(data), ols.augment(data))
    assert fit.predict(2, "u") == pytest.approx(ols.predict({"x": 2, "g": "u"})[0])


@pytest.mark.parametrize(
    ("formula", "options", "error", "message"),
    [
        ("y ~ a*b*x", {}, mk.FitError, "cannot tell a and b apart"),
        ("y ~ a*(1 - exp(-b*x))", {"bounds": {"b": (0, None)}}, mk.FitError, "did not converge"),
        ("y ~ a*log(-x) + b", {}, mk.FitError, "At the starting values.*15 rows"),
        ("y ~ a*x + b + k", {}, mk.FormulaError, "give it a value in start="),
        ("y ~ a*x", {}, mk.FormulaError, "which the formula does not use"),
        ("y ~ a*center(b*x)", {}, mk.FormulaError, "cannot hold a parameter"),
        ("y ~ a*(x - mean(x)) + b", {}, mk.FormulaError, "batch"),
        ("y ~ a*b*open('f') + x", {}, mk.FormulaError, "no function 'open'"),
        ("y - a ~ b*x", {}, mk.FormulaError, "uses a parameter"),
        ("y ~ w*x", {"start": {"w": 1}}, mk.FormulaError, "both in start= and a column"),
        ("y ~ a*x", {"start": None}, mk.ModelkitError, "needs a starting value"),
        ("y ~ a*x + b", {"bounds": {"a": (2, 3)}}, mk.ModelkitError, "outside its bounds"),
        ("y ~ a*x + b", {"bounds": {"c": (2, 3)}}, mk.ModelkitError, "not in start="),
    ],
)
def test_refusals(formula, options, error, message):
    with pytest.raises(error, match=message):
        mk.nls(formula, noisy("exponential10"), **{"start": START, **options})


def test_a_long_table_is_settled_on_all_its_rows():
    data = noisy("exponential", 70_000)
    expected, _ = curve_fit(lambda x, a, b: a * np.exp(b * x), data.x, data.y, sigma=data.w**-0.5, ftol=1e-14)
    assert_allclose(mk.nls("y ~ a*exp(b*x)", data, start=START, weights="w").coefficients, expected, rtol=1e-7)
    assert_allclose(mk.curve("y ~ x", data, form="exponential", weights="w").coefficients, expected, rtol=1e-7)


def test_a_narrow_peak_in_a_long_table_is_not_lost_to_sampling():
    def peak(x, c, a, m, s):
        return c + a * np.exp(-(((x - m) / s) ** 2))

    x, start = np.arange(200_000.0), {"c": 1, "a": 2, "m": 70_002, "s": 15}
    y = peak(x, 1, 2, 70_000, 15) + np.random.default_rng(7).normal(size=len(x))
    expected, _ = curve_fit(peak, x, y, list(start.values()), ftol=1e-15, xtol=1e-15)
    fit = mk.nls("y ~ c + a*exp(-((x - m)/s)**2)", {"x": x, "y": y}, start=start)
    assert_allclose(fit.coefficients, expected, rtol=1e-4)


def test_a_break_point_in_a_long_sorted_table():
    x = np.linspace(0, 10, 100_000)
    fit = mk.nls("y ~ a*maximum(x - k, 0)", {"x": x, "y": 2 * np.maximum(x - 6.123456, 0)}, start={"a": 1, "k": 5})
    assert_allclose(fit.coefficients, [2, 6.123456], rtol=1e-8)


def test_advice_on_idle_parameters_and_matlab_operators():
    data = {"x": [4, 7, 10, 15, 20, 25], "y": [2, 10, 24, 40, 58, 85]}
    with pytest.raises(mk.FitError, match=r"do not determine b\..*square to keep it positive"):
        mk.nls("y ~ a^2*x + b^2", data, start={"a": -1, "b": 1})
    with pytest.raises(mk.FormulaError, match="without MATLAB's dot"):
        mk.nls("y ~ a.*x./(b + x)", data, start=START)


@pytest.mark.parametrize("term", ["center(x)^2", "scale(x + 1)", "standardize(center(x), ddof=1)"])
def test_the_equation_is_plain_arithmetic(term):
    data = noisy("exponential")
    fit = mk.nls(f"y ~ a + b*{term}", data, start=START)
    assert_allclose(eval(fit.equation.partition("=")[2], {"x": data["x"]}), fit.predict(), rtol=1e-4)
