"""Products with factors as codes, against those of the columns spelled out."""

from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from modelkit.data.coded_matrix import CodedMatrix
from modelkit.data.edge_counts import count_edges
from modelkit.formulas import design_matrix
from modelkit.models.frame import model_frame
from modelkit.scorecards import coded

TERMS = [
    *["x", "z", "b", "c", "d", "a:b", "b:c", "a:b:c", "x:a", "d:z", "x:z:c", "a:x:b", "poly(z, 2):c"],
    *["C(b, Sum)", "C(c, Helmert)", "C(c, Poly):x", "C(b, Diff):a", "C(c, Treatment(1))", "bs(x, df=50)"],
]


def both_forms(terms, intercept, seed, shifted):
    rng = np.random.default_rng(seed)
    count = int(rng.integers(200, 700))
    data = pd.DataFrame(rng.normal(size=(count, 3)), columns=["y", "x", "z"])
    for name, most in {"a": 6, "b": 4, "c": 9, "d": 150}.items():
        data[name] = pd.Categorical(rng.integers(0, rng.integers(2, most + 1), count))
    formula = f"y ~ {int(intercept)} + a + {' + '.join(terms)}"
    with patch.object(design_matrix, "CODED_FROM_WORK", np.inf):
        dense = model_frame(formula, data).matrix
    shift = dense.typical()
    if shifted:
        shift[-1] += 0.5
    index = rng.integers(0, count, 300) if seed % 2 else slice(3, None)
    with patch.multiple(design_matrix, CODED_FROM_WORK=0, CODED_FROM_COLUMNS=0):
        coded = model_frame(formula, data).matrix
    assert isinstance(coded.take(index), CodedMatrix)
    return coded.take(index, shift), dense.take(index).dense - shift[:, None], rng


@pytest.mark.parametrize("compiled", [False, True])
@settings(deadline=None, max_examples=60, derandomize=True)
@given(
    st.lists(st.sampled_from(TERMS), min_size=1, max_size=6, unique=True),
    st.booleans(),
    st.integers(0, 10_000),
    st.booleans(),
    st.booleans(),
)
def test_every_product_equals_that_of_the_columns(compiled, terms, intercept, seed, shifted, narrowed):
    matrix, x, rng = both_forms(terms, intercept, seed, shifted)
    matrix = replace(matrix, compiled=compiled) if isinstance(matrix, CodedMatrix) else matrix
    if narrowed:
        kept, rows = np.flatnonzero(rng.random(len(x)) < 0.7), rng.permutation(x.shape[1])[: rng.choice([1, 150])]
        matrix, x = matrix.narrowed(kept).at(rows), x[kept][:, rows]
    width, count = x.shape
    w, v, square = rng.random(count), rng.normal(size=(count, 3)), rng.normal(size=(width, width))
    top, rest = matrix.split(np.round)
    for found, expected in [
        (matrix.columns(), x),
        (matrix.gram(), x @ x.T),
        (matrix.gram(w), x * w @ x.T),
        (matrix.summed_with(w), x @ w),
        (matrix.summed_with(v), x @ v),
        (matrix.times(square.sum(axis=1)), square.sum(axis=1) @ x),
        (matrix.mapped(square[:, :2]), square[:, :2].T @ x),
        (matrix.quadratic(square), np.einsum("ji,jk,ki->i", x, square, x, optimize=True)),
        (matrix.absolute().columns(), np.abs(x)),
        (top.columns() + rest.columns(), x),
    ]:
        assert found.shape == expected.shape
        assert_allclose(found, expected, rtol=1e-10, atol=1e-9)
    assert (matrix.largest() >= np.abs(x).max(axis=1) * (1 - 1e-12)).all()
    for step in (1, 40):
        starts = np.arange(0, count, step)
        expected = np.add.reduceat(x * w, starts, axis=1).T
        assert_allclose(np.zeros(expected.shape) + matrix.totals(w, starts), expected, atol=1e-10)


@settings(deadline=None, max_examples=20, derandomize=True)
@given(st.lists(st.tuples(st.integers(1, 3), st.integers(1, 14)), max_size=7), st.integers(0, 10_000))
def test_bins_as_codes_give_the_products_of_their_columns(shapes, seed):
    rng, count = np.random.default_rng(seed), coded.CODED_FROM_ROWS
    tables = {str(k): rng.normal(size=shape) for k, shape in enumerate(shapes)}
    bins = {name: rng.integers(0, table.shape[1], count, dtype=np.uint8) for name, table in tables.items()}
    matrix = coded.BinColumns(tables, bins, count).take(slice(None))
    x = np.vstack([np.ones(count), *(table[:, bins[name]] for name, table in tables.items())])
    w, square = rng.random(count), rng.normal(size=(len(x), len(x)))
    assert_allclose(matrix.gram(w), x * w @ x.T, atol=1e-8)
    assert_allclose(matrix.summed_with(w), x @ w, atol=1e-8)
    assert_allclose(matrix.times(square[0]), square[0] @ x, atol=1e-10)
    assert_allclose(matrix.quadratic(square), (square @ x * x).sum(axis=0), atol=1e-9)


@settings(deadline=None, max_examples=20, derandomize=True)
@given(st.integers(0, 70), st.integers(0, 1500))
def test_counting_edges_equals_a_binary_search(n_edges, count):
    rng = np.random.default_rng(count)
    edges, values = np.sort(rng.choice(100, n_edges, replace=False)) * 1.0, rng.integers(-2, 102, count) * 1.0
    values, counts = np.append(values, [-np.inf, np.inf, np.nan]), np.empty(count + 3, dtype=np.uint8)
    count_edges(values, edges, counts)
    assert counts.tolist() == [*np.searchsorted(edges, values[:-1], side="right"), 0]
