"""A float32 stands for the decimal that it prints as, even once it is widened: 0.699999988079071 is 0.7."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from modelkit.core.arrays import Array

AMOUNTS = 2.0**21, 2.0**64
"""In this range every float32 is a multiple of a quarter, and may well be an exact amount, so it is left as it is."""


def as_decimals(values: Array) -> Array:
    """Doubles, with each that is exactly a float32 replaced by its decimal."""
    values = np.array(values, dtype=float)
    with np.errstate(over="ignore", under="ignore"):
        narrow = values.astype(np.float32)
    size = np.abs(values)
    inexact = ((size < AMOUNTS[0]) & (values != np.floor(values))) | (size > AMOUNTS[1])
    if (chosen := (narrow == values) & inexact).any():
        # Arrow prints the same shortest decimals as numpy, several times faster.
        values[chosen] = pa.array(narrow[chosen]).cast(pa.string()).cast(pa.float64()).to_numpy()
    return values


def float32_near(marks: Iterable[float]) -> dict[float, float]:
    """The float32 nearest each mark, with the decimal that it stands for, where the two differ.

    No other float32 can fall on a different side of a mark than its decimal does. So an export, which cannot turn a
    float32 into its decimal, needs to treat only these specially.
    """
    exact = np.array(list(marks), dtype=float)
    with np.errstate(over="ignore", under="ignore"):
        nearest = exact.astype(np.float32).astype(float)
    marked = set(exact.tolist())
    pairs = zip(nearest.tolist(), as_decimals(nearest).tolist(), strict=True)
    return {narrow: decimal for narrow, decimal in pairs if narrow != decimal and narrow not in marked}


def with_float32(codes: Iterable[float]) -> list[float]:
    """The codes, and each float32 that stands for one of them."""
    codes = list(codes)
    return codes + [narrow for narrow, decimal in float32_near(codes).items() if decimal in codes]
