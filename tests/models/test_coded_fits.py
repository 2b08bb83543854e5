"""Fits whose factors stay as codes, on designs that are aliased or ill conditioned, against the columns spelled out."""

import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from threadpoolctl import threadpool_limits

import modelkit as mk
from modelkit.data import rows
from modelkit.data.coded_matrix import CodedMatrix
from modelkit.formulas import design_matrix
from modelkit.models import new_rows
from modelkit.solvers import basis, triangular

rng = np.random.default_rng(8)
N = 6000
TOWN, KIND = rng.integers(0, 120, N), rng.integers(0, 4, N)
DATA = pd.DataFrame(
    {
        "town": pd.Categorical(TOWN),
        "region": pd.Categorical(TOWN // 20),
        "kind": pd.Categorical(np.where((TOWN < 20) & (KIND == 3), 2, KIND)),
        "size": np.sqrt(TOWN + 1.0),
        "year": rng.integers(1995, 2025, N),
        "x": rng.normal(size=N),
        "w": rng.integers(1, 4, N),
        "firm": rng.integers(0, 900, N),
    }
)
SIGNAL = 0.4 * DATA["x"] + 0.2 * np.sin(DATA["year"] / 5) + 0.1 * KIND
DATA = DATA.assign(y=SIGNAL + rng.normal(size=N), bad=rng.logistic(size=N) < SIGNAL, n=rng.poisson(np.exp(SIGNAL)))
CUBIC = "year + I(year**2) + I(year**3)"


@pytest.fixture(params=[np.inf, 0], ids=["numpy", "compiled"])
def both_sums(request, monkeypatch):
    monkeypatch.setattr(design_matrix, "COMPILED_FROM_CODES", request.param)


@pytest.mark.parametrize(
    "right",
    [
        "x + town + kind",
        "x + region + town",
        "town + size + region + x",
        "region * kind + x",
        f"{CUBIC} + town + kind",
        f"size + {CUBIC} + town + region + I(2 * year)",
        f"0 + kind + {CUBIC} + x:region",
    ],
)
@pytest.mark.parametrize(
    ("fit", "response", "options"),
    [
        (mk.ols, "y", {"weights": "w", "cov": "HC3"}),
        (mk.logit, "bad", {"cluster": "firm"}),
        (mk.glm, "n", {"family": "poisson"}),
    ],
)
@pytest.mark.usefixtures("both_sums")
def test_codes_are_never_spelled_out_and_change_no_answer(fit, response, options, right, monkeypatch):
    def answers():
        return fit(f"{response} ~ {right}", DATA, **options).tidy()

    monkeypatch.setattr(rows, "BLOCK_CELLS", 1)
    with monkeypatch.context() as plain:
        plain.setattr(design_matrix, "CODED_FROM_WORK", np.inf)
        plain.setattr(triangular, "LONG_DIAGONAL", np.inf)
        expected = answers()
    monkeypatch.setattr(design_matrix, "CODED_FROM_WORK", 0)
    monkeypatch.delattr(basis, "_blocked_qr")
    found = answers()
    assert found["estimate"].isna().equals(expected["estimate"].isna())
    assert ((found["estimate"] - expected["estimate"]).abs() / expected["std_error"]).max() < 1e-6
    assert_allclose(found["std_error"], expected["std_error"], rtol=1e-6)


def test_coded_columns_that_are_nearly_collinear_themselves_are_spelled_out(monkeypatch):
    formula = f"y ~ region * ({CUBIC})"
    monkeypatch.setattr(design_matrix, "CODED_FROM_WORK", np.inf)
    expected = mk.ols(formula, DATA).tidy()
    monkeypatch.setattr(design_matrix, "CODED_FROM_WORK", 0)
    fit = mk.ols(formula, DATA)
    assert not fit._model.rows.keeps_codes
    assert_allclose(fit.tidy()["std_error"], expected["std_error"], rtol=1e-6)
    assert ((fit.tidy()["estimate"] - expected["estimate"]).abs() / expected["std_error"]).max() < 1e-6


@pytest.mark.usefixtures("both_sums")
def test_the_thread_count_changes_no_bit(monkeypatch):
    monkeypatch.setattr(rows, "BLOCK_CELLS", 1)
    monkeypatch.setattr(design_matrix, "CODED_FROM_WORK", 0)
    fits = []
    for threads in (1, 2):
        with threadpool_limits(threads):
            fits.append(mk.logit("bad ~ x * kind + town", DATA))
    assert isinstance(fits[0]._model.frame.matrix.take(slice(1)), CodedMatrix)
    assert fits[0].coefficients.equals(fits[1].coefficients)


@pytest.mark.usefixtures("both_sums")
@pytest.mark.parametrize("count", [127, 128, 129, 255, 256, 257])
def test_new_rows_at_the_limits_of_a_code_s_type(count, monkeypatch):
    """Rows with an unseen or missing level get NaN, and leave the others as they are."""
    long = [f"k{k}" for k in np.random.default_rng(count).permutation(N) % count]
    data = DATA.assign(long=long, other=[f"k{k % 257}" for k in range(N)])
    new = data.assign(long=["unseen", None, *long[2:]]).drop(columns="y")
    answers = []
    for work in (np.inf, 0):
        monkeypatch.setattr(design_matrix, "CODED_FROM_WORK", work)
        fit = mk.ols("y ~ long + other + x:kind", data, cov="HC3")
        answers.append(fit.predict(new[1:], interval="confidence")[["estimate", "lower", "upper"]].to_numpy())
        linear = new_rows.linear_on(fit._model, new, strict=False)
        assert np.isnan(linear[:2]).all()
        assert_allclose(linear[1:], answers[0][:, 0], atol=1e-9)
    assert_allclose(*answers, atol=1e-9)


def test_a_middling_table_keeps_its_codes_without_the_compiled_loops(monkeypatch):
    monkeypatch.setitem(sys.modules, "modelkit.data.coded_loops", None)
    fit = mk.logit("bad ~ x * kind + town", DATA, cov="HC3")
    assert isinstance(fit._model.frame.matrix.take(slice(1)), CodedMatrix)
    assert fit.predict(DATA, interval="confidence").notna().all(axis=None)


@pytest.mark.parametrize("seed", range(12))
def test_eliminating_a_diagonal_block_solves_and_inverts(seed):
    rng = np.random.default_rng(seed)
    # So few rows leave the neighbouring factors with levels that share no row with a given level of the long one.
    before, long, after = (np.eye(count)[rng.permutation(900) % count] for count in (15, 150, 20))
    x = np.hstack([rng.normal(size=(900, seed % 3)), before[:, 1:], long, after[:, 1:]])
    matrix, right = x.T * rng.random(900) @ x, rng.normal(size=(x.shape[1], 2))
    assert len(triangular._eliminate_diagonal(matrix)[0]) >= 140
    assert_allclose(triangular.solver(matrix)(right), np.linalg.solve(matrix, right), atol=1e-9)
    assert_allclose(triangular.solver(matrix)(right[:, 0]), np.linalg.solve(matrix, right[:, 0]), atol=1e-9)
    assert_allclose(triangular.invert_definite(matrix), np.linalg.inv(matrix), atol=1e-9)
    for at in (0, 100):
        faulty = matrix.copy()
        faulty[at, at] = 0
        with pytest.raises(np.linalg.LinAlgError):
            triangular.solver(faulty)
