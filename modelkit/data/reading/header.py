"""Choosing the row that holds the column names."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from modelkit.core.errors import DataError
from modelkit.core.wording import quoted_listing
from modelkit.data.reading.cells import has_values, kind_of
from modelkit.data.reading.grid import Row
from modelkit.data.reading.request import Request

SAMPLE_ROWS = 200


def find_header(rows: Sequence[Row], request: Request, unit: str) -> Row:
    """The header among the first non-blank `rows`. Without one, a row of empty names on line 0."""
    if not rows:
        raise DataError("It holds no table. Check the export that made it, and any header= or skip=.")
    if request.header == 0:
        return Row(0, [""] * len(rows[0].cells))
    if request.header is not None:
        if rows[0].line != request.header:
            raise DataError(f"header={request.header} names a {unit} that is empty or skipped.")
        return rows[0]
    at = _likeliest(rows)
    header = rows[at]
    if _is_data(header, rows[at + 1 :]):
        raise DataError(
            f"Column names were expected on {unit} {header.line}, but it looks like data: "
            f"{quoted_listing(header.cells, most=4)}. Pass header=0 if the table has no names, "
            f"or header={header.line} if these are the names."
        )
    wide = [row for row in rows[:at] if len(_filled(row)) > max(1, len(_filled(header)) / 2)]
    if wide:
        request.doubts.append(
            f"The column names were taken from {unit} {header.line}, and {unit} {wide[0].line} was left out "
            f"with the rest above them. Pass header={header.line} to confirm that, or name another {unit}."
        )
    return header


def _filled(row: Row) -> set[int]:
    return {i for i, cell in enumerate(row.cells) if cell}


def _likeliest(rows: Sequence[Row]) -> int:
    """The first row that names every column in use, unless the rows around it say otherwise."""
    lower = rows[len(rows) // 2 :]
    uses = Counter(i for row in lower for i in _filled(row))
    used = {i for i, count in uses.items() if 2 * count > len(lower)} or set(uses)
    needed = used - {min(used)} or used  # row labels often go unnamed
    full = [at for at, row in enumerate(rows) if needed <= _filled(row)] or [0]
    first = full[0]
    if has_values(rows[first].cells):
        # Data has begun, so a header with gaps may stand above it.
        enough = max(2, len(used) / 2)
        above = [at for at in range(first) if len(_filled(rows[at])) >= enough]
        worded = [at for at in above if not has_values(rows[at].cells)]
        if worded:
            return worded[-1] if _is_data(rows[first], rows[first + 1 :]) or first == len(rows) - 1 else first
    # A preamble as wide as the table ends at a blank line, with words below it and then values.
    for at, following in pairwise(full[:12]):
        worded_below = all(kind_of(rows[at].cells[i]) == "word" for i in needed)
        if at > first and worded_below and rows[at].line > rows[at - 1].line + 1:
            earlier_table = at > first + 1 and _is_data(rows[at - 1], rows[following:])
            if not earlier_table and has_values([rows[following].cells[i] for i in needed]):
                return at
    return first


def _is_data(row: Row, below: Sequence[Row]) -> bool:
    """Whether `row` has a number or a date wherever the rows below it do."""
    alike = []
    for i, cell in enumerate(row.cells):
        under = [other.cells[i] for other in below[:10] if i < len(other.cells)]
        kinds = set(map(kind_of, under)) - {"missing"}
        if kinds in ({"number"}, {"date"}) and kind_of(cell) != "missing":
            if kind_of(cell) not in kinds or (_is_year(cell) and not any(map(_is_year, under))):
                return False
            alike.append(cell)
    numbered = len(alike) > 1 and alike == [str(i) for i in range(len(alike))]  # pandas' default names
    return bool(alike) and not numbered and row.cells != ["", "0"]


def _is_year(cell: str) -> bool:
    return bool(re.fullmatch(r"(19|20)\d\d", cell))
