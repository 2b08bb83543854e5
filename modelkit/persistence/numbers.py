"""Numbers and arrays as JSON, to the last bit."""

import base64
import math
import reprlib
import sys
from typing import Any

import numpy as np

from modelkit.core.arrays import Array, Positions

MOST_SPELLED = 1000
"""A larger array is packed: nobody reads one, and its digits would take most of the time and space."""
PACKED_BYTES = 8 * 4 / 3
"""What each of its numbers then takes."""
EXACT_BELOW = 2**53
"""Most tools hold a JSON number as a double, and round a larger integer."""
_NOT_FINITE = {"NaN": math.nan, "Infinity": math.inf, "-Infinity": -math.inf}


def plainest(number: float) -> float:
    """The one form of all the spellings of a JSON number: 1.0 is 1, and 100000000000000000000 is 1e20."""
    if -EXACT_BELOW < number < EXACT_BELOW:
        return whole if (whole := int(number)) == number else number
    return float(str(number))


def write_number(value: Any) -> Any:
    """JSON has no NaN or infinity, so those are text."""
    if math.isfinite(value):
        return value.item() if isinstance(value, np.generic | np.ndarray) else value
    return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"


def read_number(value: Any) -> float:
    if type(value) in (float, int) and abs(value) <= sys.float_info.max:
        return float(value)
    if type(value) is str and value in _NOT_FINITE:
        return _NOT_FINITE[value]
    raise ValueError(f"{reprlib.repr(value)} is not a number")


def write_array(values: Array) -> Any:
    values = np.asarray(values)
    if values.size > MOST_SPELLED and values.dtype.kind == "f":
        packed = base64.b64encode(np.ascontiguousarray(values, dtype="<f8").data)
        return {"shape": list(values.shape), "doubles": packed.decode()}
    if np.isfinite(values).all():
        return values.tolist()
    return [write_array(row) for row in values] if values.ndim else write_number(values)


def read_array(value: Any) -> Array:
    if type(value) is dict and value.keys() == {"shape", "doubles"}:
        return np.frombuffer(base64.b64decode(value["doubles"], validate=True), "<f8").reshape(value["shape"]).copy()
    if type(value) is not list:
        raise ValueError(f"{reprlib.repr(value)} is not a list of numbers")
    cells = np.array(value, dtype=object)
    return np.array(list(map(read_number, cells.flat)), dtype=float).reshape(cells.shape)


def read_positions(value: Any) -> Positions:
    numbers = read_array(value)
    if not np.array_equal(positions := numbers.astype(np.intp), numbers):
        raise ValueError(f"{reprlib.repr(value)} is not a list of whole numbers")
    return positions
