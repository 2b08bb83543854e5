"""What a single cell looks like, for choosing the separator and the header."""

import re

from modelkit.data.reading.dates import DATE
from modelkit.data.reading.numbers import NUMBER

# Missing among numbers, dates and booleans; in a text column they are categories.
# A dash is not listed, since accountants write it for zero.
MISSING_WORDS = (
    "na",
    "n/a",
    "n.a.",
    "#n/a",
    "<na>",
    "nan",
    "nat",
    "null",
    "none",
    "missing",
    ".",
    "?",
    r"\n",
)

# Stands for R's unquoted NA, which is missing even in a text column.
BARE_NA = "\ufdd0"

_date, _number = re.compile(DATE).fullmatch, re.compile(NUMBER).fullmatch


def kind_of(cell: str) -> str:
    """One of "missing", "date", "number" and "word"."""
    if not cell or cell == BARE_NA or cell.lower() in MISSING_WORDS:
        return "missing"
    if len(cell) > 60:
        return "word"
    return "date" if _date(cell) else "number" if _number(cell) else "word"


def has_values(cells: list[str]) -> bool:
    """Whether any cell is a number or a date."""
    return any(kind_of(cell) in ("number", "date") for cell in cells)
