"""The term algebra, coding and names are patsy's, so patsy itself must give the same columns."""

import numpy as np
import pandas as pd
import patsy
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from modelkit.data.frames import ColumnNames
from modelkit.formulas.parsing import parse
from modelkit.models.frame import model_frame

rng = np.random.default_rng(0)
DATA = pd.DataFrame({name: rng.uniform(1, 5, 60) for name in "xyz"})
DATA = DATA.assign(a=list("pqr") * 20, b=list("uv") * 30, k=rng.integers(1, 4, 60), flag=rng.random(60) < 0.5)


def assert_same_columns(right):
    problem, theirs = model_frame(f"y ~ {right}", DATA), patsy.dmatrix(right, DATA, return_type="dataframe")
    ours = pd.DataFrame(problem.matrix.take(slice(None)).columns().T, columns=problem.design.column_names)
    pd.testing.assert_frame_equal(ours, theirs, check_like=True, atol=1e-10)


@pytest.mark.parametrize(
    "right",
    [
        *("x", "a - 1", "0 + a:b", "a:b", "a + a:b", "x:a", "a * b * x", "(a + b + x)**2", "a / x", "(a + b) / x"),
        *("flag * x", "C(k)", "C(a, Treatment('q'))", 'C(a, Treatment(reference="r"))', "C(a, Treatment(1))"),
        *("C(a, Sum) * b", "C(a, Helmert) - 1", "C(k, Poly)", "C(a, Diff):x", "C(a, Sum(omit='p'))"),
        *("C(a, levels=['r', 'p', 'q'])", "C(a, [[1, 2], [3, 5], [0, 1]])", "I(x > 3)", "I(a == 'p')"),
        *("np.log(x) + np.sqrt(z+1)", "I(x**2) + I(-x/z)", "center(x)", "standardize(x, ddof=1)", "np.clip(x, 2, 3)"),
        *("bs(x, df=6)", "bs(x, knots=[2, 3], degree=2, include_intercept=True)", "bs(center(x), df=4):a"),
        *("bs(x, df=4, lower_bound=0, upper_bound=9)", "cr(x, df=4)", "cc(x, df=4)", "cr(x, knots=[2, 3])"),
        *("te(cr(x, df=3), cc(z, df=3), constraints='center')", "np.where(x > 2, x, 0)", "-1 + x", "x - 1 + 1"),
    ],
)
def test_listed_formulas(right):
    assert_same_columns(right)


def combined(parts):
    return st.one_of(
        st.tuples(parts, st.sampled_from("+-:*/"), parts).map(lambda pieces: f"({' '.join(pieces)})"),
        st.tuples(parts, parts).map(lambda pair: f"({pair[0]} + {pair[1]})**2"),
    )


@settings(max_examples=150)
@given(st.recursive(st.sampled_from(["x", "z", "a", "b", "flag"]), combined, max_leaves=6), st.booleans())
def test_random_formulas(right, intercept):
    # Empty sums make patsy interact with the intercept.
    assume(patsy.ModelDesc.from_formula(f"0 + {right}").rhs_termlist and not ("-" in right and "/" in right))
    assert_same_columns(right + " - 1" * (not intercept))


@settings(max_examples=150)
@given(st.lists(st.tuples(st.sampled_from("+-:*/"), st.sampled_from([*"xzab", "flag", "(x + a + k)**2"])), max_size=6))
def test_operators_bind_as_in_patsy(steps):
    right = "k" + "".join(f" {operator} {operand}" for operator, operand in steps)
    ours = parse(f"y ~ {right}", ColumnNames(DATA.columns)).terms
    theirs = patsy.ModelDesc.from_formula(right).rhs_termlist[1:]
    assert {frozenset(term.columns) for term in ours} == {frozenset(f.code for f in term.factors) for term in theirs}
