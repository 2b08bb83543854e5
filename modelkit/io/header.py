"""Choosing the row that holds the column names."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import chain, compress, count

from modelkit.core.errors import DataError
from modelkit.core.wording import quoted_listing
from modelkit.data.dates import DATE, DURATION
from modelkit.io.grid import MISSING_WORDS, Row
from modelkit.io.numbers import NUMBER
from modelkit.io.options import ReadSettings

SAMPLE_ROWS = 200
_date, _number = re.compile(f"{DATE}|{DURATION}").fullmatch, re.compile(NUMBER).fullmatch


def kind_of(cell: str) -> str:
    """One of "missing", "date" (or duration), "number" and "word"."""
    if not cell or cell.lower() in MISSING_WORDS:
        return "missing"
    if len(cell) > 60:
        return "word"
    return "date" if _date(cell) else "number" if _number(cell) else "word"


def has_values(cells: list[str]) -> bool:
    return any(kind_of(cell) in ("number", "date") for cell in cells)


def find_header(rows: Sequence[Row], options: ReadSettings, unit: str) -> Row:
    """The header among the first non-blank `rows`. Without one, a row of empty names on line 0."""
    if not rows:
        raise DataError("It holds no table. Check the export that made it, and any header= or skip=.")
    if options.header == 0:
        return Row(0, [""] * len(rows[0].cells))
    if options.header is not None:
        if rows[0].line != options.header:
            raise DataError(f"header={options.header} names a {unit} that is empty or skipped.")
        return rows[0]
    at = _likeliest(rows)
    header = rows[at]
    if _is_data(header, rows[at + 1 :]):
        raise DataError(
            f"Column names were expected on {unit} {header.line}, but it looks like data: "
            f"{quoted_listing(header.cells, most=4)}. Pass header=0 if the table has no names, "
            f"or header={header.line} if these are the names."
        )
    if wide := _possible_headers(rows[:at], header):
        options.warnings.append(
            f"The column names were taken from {unit} {header.line}, and {unit} {wide[0].line} was left out "
            f"with the rest above them. Pass header={header.line} to confirm that, or name another {unit}."
        )
    return header


def _filled(row: Row) -> set[int]:
    return set(compress(count(), row.cells))


def _possible_headers(above: Sequence[Row], header: Row) -> list[Row]:
    """The rows above the header that are wide enough to be the real header, and so deserve a warning."""
    width = len(_filled(header))
    wide = [row for row in above if len(_filled(row)) > max(1, width / 2) and not row.cells[0].startswith("#")]
    if len(wide) <= 4 and above and header.line > above[-1].line + 1:  # set apart by a blank line
        return [row for row in wide if _filled(row) == _filled(header) and not has_values(row.cells)]
    return wide


def _likeliest(rows: Sequence[Row]) -> int:
    """The position of the header: as a rule, the first row that names every column in use."""
    lower = rows[len(rows) // 2 :]
    uses = Counter(chain.from_iterable(map(_filled, lower)))
    used = {i for i, times in uses.items() if 2 * times > len(lower)}
    if len(used) < 2:
        used = {i for row in rows[1:] or rows for i in _filled(row)}
    needed = used - {min(used)} or used  # row labels often go unnamed
    full = [at for at, row in enumerate(rows) if needed <= _filled(row)] or [0]
    first = full[0]
    # If data has begun, a header with unnamed columns may stand above it.
    partial = [at for at in range(first) if len(_filled(rows[at])) >= max(2, len(used) / 2)]
    worded = [at for at in partial if not has_values(rows[at].cells)]
    if worded and _is_data(rows[first], rows[first + 1 :] or [rows[first]]):
        return worded[-1]
    # A preamble can be as wide as the table. It ends where words stand above values.
    for at in full[1:12]:
        previous = rows[at - 1]
        apart = rows[at].line > previous.line + 1 or previous.cells[0].startswith("#")
        if (apart or any(previous.cells[len(rows[-1].cells) :])) and heads_values(rows[at], rows[at + 1 : at + 11]):
            begun = any(_is_data(rows[k - 1], rows[k + 1 : k + 11]) for k in full[1:12] if first + 1 < k <= at)
            return first if begun else at
    return first


def _kinds(rows: Sequence[Row], column: int) -> set[str]:
    return {kind_of(row.cells[column]) for row in rows if column < len(row.cells)} - {"missing"}


def heads_values(row: Row, below: Sequence[Row]) -> bool:
    """Whether `row` is all words, and one of them stands above numbers or dates."""
    worded = all(kind_of(cell) == "word" for cell in row.cells if cell)
    return worded and any(_kinds(below, i) in ({"number"}, {"date"}) for i in _filled(row))


def _is_data(row: Row, below: Sequence[Row]) -> bool:
    """Whether `row` has a number or a date wherever the rows below it do."""
    alike = 0
    for i, cell in enumerate(row.cells):
        kinds = _kinds(below[:10], i)
        if kinds in ({"number"}, {"date"}) and kind_of(cell) != "missing":
            years = (_is_year(other.cells[i]) for other in below[:10] if i < len(other.cells))
            if kind_of(cell) not in kinds or (_is_year(cell) and not any(years)):
                return False
            alike += 1
    names = [cell for cell in row.cells if cell]
    numbered = len(row.cells) > 1 and names == [str(i) for i in range(len(names))]  # pandas' default names
    return alike > 0 and not numbered


def _is_year(cell: str) -> bool:
    return bool(re.fullmatch(r"(19|20)\d\d", cell))
