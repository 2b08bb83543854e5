"""Every engine must give what the table in memory gives."""

import pandas as pd

import modelkit as mk

INPUTS = 'age + `debt.ratio` + `fee "%"` + `owns home` + select + noise'


def same(found, expected, rtol=1e-8):
    pd.testing.assert_frame_equal(found, expected, rtol=rtol, atol=1e-12, check_dtype=False)


def same_fit(found, expected):
    same(found.tidy(), expected.tidy())
    same(found.glance(), expected.glance())
    assert found.notes == expected.notes


def test_ols(data, frame):
    formula = f"loss ~ {INPUTS} + C(grade):age + I(age > 60) + opened + ns(noise, knots=[1e6])"
    found, expected = (mk.ols(formula, own, weights="w", cov="HC3") for own in (data, frame))
    same_fit(found, expected)
    same(found.anova(), expected.anova())
    assert "select[T.Office]" in found.coefficients
    assert repr(found.design.variables) == repr(expected.design.variables)


def test_logit(data, frame):
    found, expected = (mk.logit(f"BAD ~ {INPUTS}", own, weights="w") for own in (data, frame))
    same_fit(found, expected)
    assert str(found) == str(expected)


def test_select_by_ols(data, frame):
    found, expected = (mk.select(f"loss ~ {INPUTS} + C(grade)", own) for own in (data, frame))
    same(found.tidy(), expected.tidy())
    same_fit(found.best, expected.best)
    assert 0 < len(found.terms) < len(found.candidates)


def test_select_by_logit(data, frame):
    found, expected = (mk.select("BAD ~ age + select + noise", own, method="backward") for own in (data, frame))
    same(found.tidy(), expected.tidy(), rtol=1e-6)
    same_fit(found.best, expected.best)
    assert found.terms == ["age", "select"]
