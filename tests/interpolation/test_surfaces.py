import json
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.interpolate import griddata

import modelkit as mk
from tests.interpolation.test_lines import OCTAVE
from tests.persistence.forgeries import forged

METHODS = ["nearest", "linear", "cubic", "natural"]
GRID = np.mgrid[0:1:6j, 0:1:6j].reshape(2, -1).T


def surface(points, z, method, **options):
    return mk.interpolate("z ~ x + y", {"x": points[:, 0], "y": points[:, 1], "z": z}, method=method, **options)


def nearer_part(polygon, own, other):
    """The part of a convex polygon that is nearer to `own` than to `other`."""
    sides, kept = (polygon - (own + other) / 2) @ (own - other), []
    for a, b, side_a, side_b in zip(polygon, np.roll(polygon, -1, 0), sides, np.roll(sides, -1), strict=True):
        kept += [a] * int(side_a >= 0) + ([a + (b - a) * side_a / (side_a - side_b)] if side_a * side_b < 0 else [])
    return np.reshape(kept, (-1, 2))


def voronoi_cell(polygon, own, others):
    for other in others:
        polygon = nearer_part(polygon, own, other)
    return polygon


def sibson_by_clipping(points, z, query):
    cell = voronoi_cell(1e3 * np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]), query, points)
    parts = [voronoi_cell(cell, point, np.delete(points, k, 0)).T for k, point in enumerate(points)]
    return np.average(z, weights=[x @ np.roll(y, -1) - y @ np.roll(x, -1) for x, y in parts])


@pytest.mark.parametrize("layout", ["scattered", "grid", "circle"])
def test_natural_matches_voronoi_areas(layout):
    rng, angles = np.random.default_rng(0), np.arange(12) * np.pi / 6
    points = {
        "scattered": np.vstack([rng.random((25, 2)), [[0, 0], [0, 1], [1, 0], [1, 1]]]),
        "grid": GRID,
        "circle": 0.5 + 0.8 * np.column_stack([np.cos(angles), np.sin(angles)]),
    }[layout]
    z = rng.normal(size=len(points))
    # On the grid, the last five are a cell's centre, on its edge, on its diagonal, and in border cells.
    special = [[0.5, 0.5], [0.4, 0.5], [0.45, 0.45], [0.03, 0.5], [0.95, 0.97]]
    queries = np.vstack([rng.uniform(0.03, 0.97, (12, 2)), special])
    expected = [sibson_by_clipping(points, z, query) for query in queries]
    assert_allclose(surface(points, z, "natural", rescale=False).predict(*queries.T), expected, atol=1e-10)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("turn", "offset"), [(0, 0), (0.3, 0), (0, 1e6), (0.7, 1e6), (1.1, 30)])
def test_grids_are_right_at_points_and_on_the_hull(method, turn, offset):
    rng, rotation = np.random.default_rng(1), np.array([[np.cos(turn), np.sin(turn)], [-np.sin(turn), np.cos(turn)]])

    def placed(points):
        return points @ rotation + offset

    z = rng.normal(size=len(GRID))
    assert_allclose(surface(placed(GRID), z, method).predict(*placed(GRID).T), z, atol=1e-6 if offset else 1e-11)
    along = rng.random(200)
    edges = [np.column_stack([along, np.full(200, at)])[:, ::way] for at in (0, 1e-13, 1e-9, 1) for way in (1, -1)]
    queries = np.vstack([*edges, rng.random((2000, 2)), GRID * (1 - 1e-12)])
    plane = surface(placed(GRID), GRID @ [2, -3] + 1, method)
    tolerance = {"nearest": 0.51, "cubic": 1e-6}.get(method, 1e-6 if offset else 1e-10)
    assert_allclose(plane.predict(*placed(queries).T), queries @ [2, -3] + 1, atol=tolerance)
    assert np.isnan(plane.predict(*placed(np.array([[-1e-6, 0.5], [0.5, 1.001], [2, 2]])).T)).all()


@pytest.mark.parametrize("turn", [0, 0.3, 0.7])
def test_natural_is_linear_along_the_hull(turn):
    z, along = np.random.default_rng(2).normal(size=len(GRID)), np.linspace(0, 1, 41)
    turned = (GRID @ [1, 1j]) * np.exp(1j * turn)
    made = surface(np.column_stack([turned.real, turned.imag]), z, "natural")
    at = 1j * along * np.exp(1j * turn)
    assert_allclose(made.predict(at.real, at.imag), np.interp(along, GRID[:6, 1], z[:6]), atol=1e-11)


@pytest.mark.parametrize("method", OCTAVE["griddata"])
def test_agrees_with_octave(method):
    x, y, z, at_x, at_y = OCTAVE["surface"].values()
    made = surface(np.column_stack([x, y]), z, method, extrapolate=method == "nearest", rescale=False)
    assert_allclose(made.predict(at_x, at_y), np.array(OCTAVE["griddata"][method], dtype=float), atol=1e-12)


def test_cubic_agrees_with_scipy_in_any_units():
    points, queries = np.random.default_rng(3).random((2, 80, 2))
    z = np.sin(5 * points).sum(axis=1)
    found = surface(points, z * 1e-12, "cubic", rescale=False).predict(*queries.T) * 1e12
    assert_allclose(found, griddata(points, z, queries, method="cubic"), atol=1e-6)


@pytest.mark.parametrize("method", METHODS)
def test_offset_order_units_and_pickling_change_nothing(method):
    points, queries = np.random.default_rng(4).random((2, 200, 2))
    z = np.sin(5 * points).sum(axis=1)
    made = surface(points, z, method)
    expected = made.predict(*queries.T)
    assert_allclose(surface(points + 1e6, z, method).predict(*(queries + 1e6).T), expected, atol=1e-7)
    assert_array_equal(surface(points[::-1], z[::-1], method).predict(*queries.T), expected)
    assert_array_equal(pickle.loads(pickle.dumps(made)).predict(*queries.T), expected)
    assert_allclose([made.predict(*query) for query in queries[:20]], expected[:20], atol=1e-13)
    stretched = surface(points * [1e9, 1e-9], z, method).predict(*(queries * [1e9, 1e-9]).T)
    assert_allclose(stretched, expected, atol=1e-9)


@pytest.mark.parametrize("method", METHODS)
@settings(max_examples=15)
@given(st.floats(1e-3, 1e3), st.floats(-100, 100), st.sampled_from([(11, 11), (4, 7)]))
def test_units_change_nothing_on_a_grid_where_ties_abound(method, unit, origin, shape):
    def nodes(across, up):
        return np.mgrid[0 : 1 : across * 1j, 0 : 1 : up * 1j].reshape(2, -1).T

    def converted(points):
        return (points + np.array([origin, 0])) * [unit, 1]

    points, queries = nodes(*shape), nodes(*(4 * count - 3 for count in shape))
    z = np.random.default_rng(5).normal(size=len(points))
    found = surface(converted(points), z, method).predict(*converted(queries).T)
    assert_allclose(found, surface(points, z, method).predict(*queries.T), atol=1e-6, equal_nan=False)


@pytest.mark.parametrize("method", METHODS)
def test_a_wide_input_does_not_smear_a_narrow_one(method):
    points = np.mgrid[0:50:11j, 0:1:11j].reshape(2, -1).T
    z = points[:, 1] ** 2
    # Even in a square cell, Sibson's weights give the rows above and below a little: 0.2511.
    expected = sibson_by_clipping(points / [50, 1], z, np.array([0.45, 0.5])) if method == "natural" else 0.25
    assert expected == pytest.approx(0.25, abs=0.002)
    assert surface(points, z, method).predict(22.5, 0.5) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("method", METHODS)
def test_extrapolation_takes_the_nearest_point(method):
    made = surface(GRID, GRID @ [1, 10], method, extrapolate=True)
    assert_allclose(made.predict([5, np.nan, np.inf], 5), [11, np.nan, np.nan])


def test_grid():
    made = surface(GRID, GRID @ [1, 10], "natural")
    table = made.grid([0, 0.5, 1], 2)
    assert (table.columns.name, table.index.name) == ("x", "y")
    assert_allclose(table, [[0, 0.5, 1], [10, 10.5, 11]], atol=1e-13)
    with pytest.raises(mk.ModelkitError, match="nodes"):
        made.grid(100_000)


@pytest.mark.parametrize("method", METHODS)
def test_points_on_a_line_are_refused(method):
    with pytest.raises(mk.DataError, match="lie on one line"):
        surface(np.outer(range(5), [1, 2]), range(5), method)


def test_no_point_is_lost_silently():
    with pytest.raises(mk.DataError, match=r"x = 0\.4, y = 0\.4 is too close"):
        surface(np.vstack([GRID, [0.4 + 2e-16, 0.4]]), range(37), "linear")
    with pytest.raises(mk.DataError, match="x = 0, y = 0 is repeated"):
        surface(np.vstack([GRID, [0, 0]]), range(37), "linear")


def test_unlike_ranges_are_rescaled_unless_refused():
    points = np.random.default_rng(0).random((200, 2))
    z, units = np.sin(3 * points).sum(axis=1), [2.5, 4e5]
    made = surface(points * units, z, "linear")
    assert made.predict(1.25, 2e5) == pytest.approx(
        griddata((points - points.min(0)) / np.ptp(points, axis=0), z, (0.5 - points.min(0)) / np.ptp(points, axis=0))[
            0
        ]
    )
    assert made.notes[0].code == "inputs_rescaled"
    assert not surface(points * units, z, "nearest", rescale=False).notes
    assert not surface(points, z, "linear").notes


@pytest.mark.parametrize("method", METHODS)
def test_single_precision_does_not_lose_the_hull(method):
    points = 0.1 + 0.6 * GRID
    made = surface(points.astype(np.float32), points.sum(axis=1), method)
    assert_allclose(made.predict(*points.T), points.sum(axis=1), atol=1e-6)
    assert np.isnan(made.predict(0.4, 0.70001))


def test_a_saved_surface_that_spans_no_area_is_refused_on_loading(tmp_path):
    path = tmp_path / "surface.json"
    mk.save(mk.interpolate("z ~ x + y", {"x": [0, 1, 2], "y": [0, 0.5, 2], "z": [1, 2, 3]}), path)
    content = json.loads(path.read_bytes())
    content["model"]["points"] = json.loads(json.dumps(content["model"]["points"]).replace("0.5", "1.0"))
    with pytest.raises(mk.DataError, match=r"not a valid saved model.*lie on one line"):
        mk.load(forged(content, path))
