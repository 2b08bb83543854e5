"""Values that do not fit the rest of their column."""

from typing import NoReturn

import pyarrow as pa

from modelkit.core.errors import DataError
from modelkit.core.wording import counted, quoted
from modelkit.data.reading import dates, numbers
from modelkit.data.reading.column import Column, Readings
from modelkit.data.reading.numbers import matches


def fitting(column: Column, what: str, values: pa.Array, found: Readings, rows: pa.Array) -> Readings | None:
    """The readings that fit every value. If none does, the column is text or has a fault."""
    if whole := {way: typed for way, typed in found.items() if not typed.null_count}:
        return whole
    unfit = min(found.values(), key=lambda typed: typed.null_count).is_null()
    strays, by_row = values.filter(unfit), unfit.take(rows)
    bad, good = by_row.true_count, by_row.false_count
    settled = column.request.date_order if what == "dates" else column.request.decimal
    by_option = settled and len(strays) == matches(strays, f"{dates.DATE}|{numbers.NUMBER}").true_count
    if column.asked or by_option or good >= 9 * bad or (bad == 1 and good > 1):
        refuse(column, what, strays)
    if good >= bad or unfit.false_count > 2 * unfit.true_count:
        column.doubts.append(
            f"Column {quoted(column.name)} was read as text: it has {what}, but also "
            f"{first_of(column, strays)}. {_remedies(column, strays)}"
        )
    return None


def refuse(column: Column, what: str, strays: pa.Array) -> NoReturn:
    """Raise that the column should hold `what`, but has `strays`."""
    raise DataError(
        f"Column {quoted(column.name)} should hold {what}, but has {first_of(column, strays)}. "
        f"{_remedies(column, strays)}"
    )


def first_of(column: Column, strays: pa.Array) -> str:
    """The first of these values and its place: "'x' on line 7"."""
    more = f", and {counted(len(strays) - 1, 'other such value')}" if len(strays) > 1 else ""
    return f"{quoted(strays[0].as_py())} on {column.place(column.row_of(strays[:1]))}{more}"


def _remedies(column: Column, strays: pa.Array) -> str:
    row = column.row_of(strays[:1])
    unit, line = column.place(row).split()
    remedies = [f"missing={quoted(strays[:5].to_pylist())} to read it as missing"]
    if unit != "record":
        remedies.append(f"skip=[{line}] if that {unit} is not data")
        if row == 0:
            remedies.append(f"header={line} if it holds the names")
    return f"Correct it, or pass {', '.join(remedies)}, or {column.setting('text')} to keep it as text."
