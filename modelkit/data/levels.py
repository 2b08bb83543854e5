"""How a level appears in a system whose columns have their own types, such as a database."""

from collections.abc import Iterable
from typing import Any

import numpy as np

_TRUTH = {True: ("true", "True", "TRUE", "1", "1.0"), False: ("false", "False", "FALSE", "0", "0.0")}


def are_numbers(levels: Iterable[Any]) -> bool:
    """Whether levels are to be matched as doubles. Booleans, and codes too long for a double, are matched as text."""
    levels = list(levels)
    return bool(levels) and all(type(level) is float or (type(level) is int and abs(level) < 2**53) for level in levels)


def spellings(level: Any, *, numeric: bool) -> tuple[Any, ...]:
    """The doubles, or else the texts, that stand for a level."""
    if not numeric:
        return _TRUTH[level] if isinstance(level, bool) else (str(level),)
    # A float32 0.1 is the level 0.1, though it widens to another double.
    narrow = np.float32(level if abs(level) < 1e38 else 0)
    return tuple(dict.fromkeys([float(level), *[float(narrow)] * (float(str(narrow)) == level)]))
