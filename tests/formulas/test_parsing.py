import numpy as np
import pandas as pd
import pytest

import modelkit as mk

rng = np.random.default_rng(0)
DATA = pd.DataFrame({name: rng.uniform(1, 5, 40) for name in ["y", "x", "z", "Net Income"]}).assign(g=list("abcd") * 10)


@pytest.mark.parametrize(
    ("formula", "terms"),
    [
        ("y ~ .", ["x", "z", "Net Income", "g"]),
        ("log(y / z) ~ . - g", ["x", "Net Income"]),
        ("y ~ (. - g - `Net Income`)^2", ["x", "z", "x:z"]),
        ("y ~ g + x", ["g", "x"]),
        ("y ~ x:g + z + g + x", ["x", "g", "x:g", "z"]),
        ("Y ~ X + log(`net income `)", ["x", "log(Net Income)"]),
        ('y ~ Q("Net Income")', ["Net Income"]),
        ("y ~ I(x^2) + z - I(x ** 2)", ["z"]),
        ("\n  y ~ x +\n      z\n", ["x", "z"]),
        ("y ~ 1", []),
        ("y ~ (.) - g", ["x", "z", "Net Income"]),
    ],
)
def test_terms(formula, terms):
    fit = mk.ols(formula, DATA)
    assert fit.terms == terms
    assert mk.ols(fit._model.design.formula.expanded, DATA).terms == terms


def test_a_dot_leaves_out_weights_and_clusters_and_a_removed_column_costs_no_rows():
    fit = mk.ols("y ~ . - ID", DATA.assign(ID=np.nan), weights="z", cluster="g")
    assert (fit.terms, fit.n) == (["x", "Net Income"], 40)


def test_an_exact_name_wins_and_an_unclear_one_is_refused():
    data = DATA.assign(Age=DATA["x"], AGE=DATA["z"])
    assert mk.ols("y ~ AGE", data).terms == ["AGE"]
    with pytest.raises(mk.FormulaError, match="could mean 'Age' or 'AGE'"):
        mk.ols("y ~ age", data)
    with pytest.raises(mk.DataError, match="2 columns of that name"):
        mk.ols("y ~ .", pd.concat([DATA, DATA[["x"]]], axis=1))


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("I(-x^2 + 2^-1)", lambda x, z: 0.5 - x**2),
        ("log(x, 2)", lambda x, z: np.log2(x)),
        ("I(1 * (x > 2 & z < 4 | x > 4.5))", lambda x, z: ((x > 2) & (z < 4)) | (x > 4.5)),
        ("I(1 * (!(x > 2)))", lambda x, z: x <= 2),
        ("ifelse(g in c('a', 'b'), x, -z)", lambda x, z: np.where(DATA["g"] < "c", x, -z)),
        ("I(x * (g %in% c('a', 'b')))", lambda x, z: x * (DATA["g"] < "c")),
        ("pmax(x - 3, 0)", lambda x, z: np.maximum(x - 3, 0)),
        ("abs(sin(pi * x))", lambda x, z: np.abs(np.sin(np.pi * x))),
        ("half(x, by=4)", lambda x, z: x / 4),
    ],
)
def test_values(term, expected):
    data = DATA.assign(y=expected(DATA["x"], DATA["z"]) * 3.0)
    fit = mk.ols(f"y ~ {term}", data, functions={"half": lambda x, by=2: x / by})
    np.testing.assert_allclose(fit.coefficients, [0, 3], atol=1e-12)


@pytest.mark.parametrize(
    ("formula", "message", "fault"),
    [
        ("y ~ x + Net_Incme", "Did you mean 'Net Income'", "Net_Incme"),
        ("y ~ x - zz", "Did you mean 'z'", "zz"),
        ("y ~ Net Income", "backticks: `Net Income`", "Net Income"),
        ("y ~ z + x**2", r"I\(x\*\*2\)", "x**2"),
        ("y ~ log(x)^2", r"I\(log\(x\)\*\*2\)", "log(x)^2"),
        ("y ~ LOG(x)", "Did you mean 'log'", "LOG"),
        ("y ~ log(x", "not closed", "("),
        ("y ~ x)", "closes nothing", ")"),
        ("y ~ `x", "quote is not closed", "`"),
        ("y ~ x + 2", "number cannot be a term", "2"),
        ("y ~ x *", "missing", "*"),
        ("y + z ~ x", r"I\(y \+ z\)", "y + z"),
        ("y = x", "needs a response", "y = x"),
        ("y ~ x + y", "also among the inputs", "x + y"),
        ("y ~ x + (1 | g)", "Random effects", "(1 | g)"),
        ("y ~ x:offset(z)", "cannot be used here", "offset"),
        ("y ~ C(g, contr.sum)", "as Sum", "contr.sum"),
        ("y ~ x − z", "cannot use '−'", "−"),
    ],
)
def test_a_mistake_is_pointed_at(formula, message, fault):
    with pytest.raises(mk.FormulaError, match=message) as caught:
        mk.ols(formula, DATA)
    shown, carets = str(caught.value).split("\n")[1:3]
    assert shown[carets.index("^") : len(carets)].strip("()") == fault.strip("()")


@pytest.mark.parametrize(
    "term",
    [
        "__import__('os').mkdir('ran')",
        "I(open('ran', 'w'))",
        "np.save('ran', x)",
        "I(x.__class__)",
        "I([v for v in x])",
        "I((lambda: x)())",
        "I(x[0])",
        "I(f'{x}')",
        "I((v := x))",
        "np.log(x, out=z)",
        "np.sqrt(x, z)",
        "I(x + [0] * 10**10)",
        "I(x * 9**9**9)",
        "9**9**9",
        "poly(x, 10**9)",
        "bs(x, df=10**9)",
        "cr(x, df=10**9)",
        "I(" + " + ".join(["x"] * 5000) + ")",
        "(" * 1000 + "x" + ")" * 1000,
        "secret",
    ],
    ids=lambda term: term[:30],
)
def test_nothing_runs_and_nothing_explodes(term, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    secret, before = DATA["z"], DATA.copy()  # noqa: F841
    with pytest.raises(mk.FormulaError):
        mk.ols(f"y ~ {term}", DATA)
    assert not list(tmp_path.iterdir())
    pd.testing.assert_frame_equal(DATA, before)


def wide(count, rows):
    return pd.DataFrame(rng.normal(size=(rows, count + 1)), columns=["y", *(f"x{i}" for i in range(count))])


@pytest.mark.parametrize("right", ["*".join(f"x{i}" for i in range(30)), ".**30", ".:.:.:."])
def test_an_explosion_of_terms_is_refused(right):
    with pytest.raises(mk.FormulaError, match="expands to"):
        mk.ols(f"y ~ {right}", wide(30, 5))


def test_an_explosion_of_columns_is_refused():
    data = pd.DataFrame({name: rng.integers(0, 200, 1000) for name in "yabc"})
    with pytest.raises(mk.FormulaError, match="the limit is 10,000"):
        mk.ols("y ~ C(a) * C(b) * C(c)", data)


def test_two_thousand_terms():
    data = wide(2000, 2300)
    fit = mk.ols("y ~ " + " + ".join(data.columns[1:]), data)
    residuals = data["y"] - fit.predict(data)
    np.testing.assert_allclose(residuals @ data.iloc[:, 1:], 0, atol=1e-8)


def test_swapped_arguments():
    with pytest.raises(mk.FormulaError, match="The data comes second"):
        mk.ols(DATA, "y ~ x")
