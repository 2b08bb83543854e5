"""`interpolate`: from a table to its distinct points, and a curve or surface through them."""

import numpy as np

from modelkit.core.arrays import Array
from modelkit.core.errors import DataError
from modelkit.core.options import require_choice
from modelkit.core.wording import listing
from modelkit.curves.interpolation.interpolants import Line, Surface, shown_place
from modelkit.curves.interpolation.points import Points, read_points
from modelkit.data.columns import naming_rows
from modelkit.data.frames import Data

UNLIKE_RANGES = 1.25
"""Rescaling visibly distorts a map whose sides differ by more than this factor."""


def interpolate(
    formula: str,
    data: Data,
    *,
    method: str = "linear",
    extrapolate: bool = False,
    duplicates: str = "error",
    rescale: bool | None = None,
) -> Line | Surface:
    """A curve or surface through every point. The rows may be in any order.

    Args:
        formula: "y ~ x" for a curve, or "z ~ x + y" for a surface over scattered points.
        data: The points.
        method: For a curve, "nearest", "linear", "quadratic", "spline", "pchip", "makima" or "lagrange".
            For a surface, "nearest", "linear", "cubic" or "natural".
        extrapolate: Answer outside the data too, where the default is NaN. A curve continues its end pieces,
            and a surface takes the value of the nearest point.
        duplicates: Rows with the same inputs but different responses are an "error", or give their "mean".
        rescale: By default each input of a surface is measured by its own range, so that its unit does not matter.
            Pass False where both inputs share a unit, as on a map, to use true distances.

    Returns:
        A `Line` for one input, and a `Surface` for two.
    """
    points = read_points("interpolate", formula, data, most_inputs=2)
    return through(points, method, extrapolate=extrapolate, duplicates=duplicates, rescale=rescale)


def through(points: Points, method: str, *, extrapolate: bool, duplicates: str, rescale: bool | None) -> Line | Surface:
    """`interpolate` on points that are already read."""
    require_choice("duplicates", duplicates, ("error", "mean"))
    require_choice("extrapolate", extrapolate, (False, True))
    require_choice("rescale", rescale, (None, False, True))
    places, values = _distinct(points, duplicates)
    places.flags.writeable = values.flags.writeable = False
    notes = points.notes()
    if len(values) < len(points.y):
        notes.append(f"Rows with the same {listing(points.inputs)} were averaged, which leaves {len(values):,} points.")
    ranges, slack = np.ptp(places, axis=0), tuple(map(points.slack, range(len(points.inputs))))
    if rescale is None and 0 < UNLIKE_RANGES * ranges.min() < ranges.max():
        notes.append(
            f"Each of {listing(points.inputs)} is measured by its own range. If they share a unit, as on a map, "
            "use rescale=False."
        )
    shared = points.formula, points.response, points.inputs, dict(points.sample.variables), tuple(notes)
    if len(points.inputs) == 1:
        return Line(*shared, method, extrapolate, places, values, slack).checked()
    rescale = rescale is None or bool(rescale)
    return Surface(*shared, method, extrapolate, places, values, slack, rescale, break_ties=rescale).checked()


def _distinct(points: Points, duplicates: str) -> tuple[Array, Array]:
    """The distinct places, sorted so that the order of the rows cannot matter, and the response at each."""
    columns = [points.column(k) for k in range(len(points.inputs))]
    order = np.lexsort(columns[::-1]) if len(columns) > 1 else np.argsort(columns[0])
    places, y = np.column_stack([column[order] for column in columns]), points.y[order]
    repeated = (places[1:] == places[:-1]).all(axis=1)
    if not repeated.any():
        return places, y
    clashes = np.flatnonzero(repeated & (y[1:] != y[:-1]))
    if len(clashes) and duplicates == "error":
        place = places[clashes[0]]
        rows = naming_rows(points.sample.labels, (np.column_stack(columns) == place).all(axis=1))
        shown = shown_place(points.sample.variables, points.inputs, place)
        raise DataError(
            f"An interpolant has one value at each place, but {shown} "
            f'is repeated in {rows} with different values of {points.response}. Average them with duplicates="mean", '
            "or fit a curve."
        )
    starts = np.flatnonzero(np.append(True, ~repeated))
    counts = np.diff(starts, append=len(y))
    return places[starts], y[starts] + np.add.reduceat(y - y[starts].repeat(counts), starts) / counts
