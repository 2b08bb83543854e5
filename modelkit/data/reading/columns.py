"""Choosing the type of one column of text."""

import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NoReturn

import pyarrow as pa
import pyarrow.compute as pc

from modelkit.core.errors import DataError
from modelkit.core.wording import counted, quoted
from modelkit.data.reading import dates, numbers
from modelkit.data.reading.cells import MISSING_WORDS
from modelkit.data.reading.numbers import matches
from modelkit.data.reading.request import Request

Readings = dict[str, pa.Array]
"""A column's values under each decimal mark or date order that fits. The key is "" if none matters."""

_PADDING = " \t\r\n\0\u00a0\u200b\u3000\ufeff"
_ZERO_LED = r"0\d+"
# More digits than an int64 holds, or a telephone number.
_LONG_CODE = r"\d{19,}|\+\d{9,}"
_FULL_WIDTH = "[０-９]"


@dataclass(frozen=True)
class Column:
    """The texts of a column, with what is needed to word a message about them."""

    name: str
    texts: pa.ChunkedArray
    asked: str | None
    decimal: str | None
    request: Request
    place: Callable[[int], str]
    doubts: list[str] = field(default_factory=list)

    def setting(self, kind: str) -> str:
        return f"types={{{quoted(self.name)}: '{kind}'}}"

    def row_of(self, values: pa.Array) -> int:
        """The first row that holds one of these tidied values."""
        return pc.index(pc.is_in(_tidied(self.texts.combine_chunks()), values), True).as_py()


def readings(column: Column) -> Readings:
    """The ways in which the column can be read; at least one."""
    if column.asked in (None, "number") and (plain := _plain_numbers(column)):
        return plain
    # From here on each distinct text is judged once.
    coded = column.texts.combine_chunks().dictionary_encode()
    texts = _tidied(coded.dictionary)
    texts = pc.if_else(pc.is_in(texts, pa.array(["", *column.request.missing])), None, texts)
    present = pc.and_(texts.is_valid(), pc.invert(pc.is_in(pc.ascii_lower(texts), pa.array(MISSING_WORDS))))
    values = texts.filter(present)
    if column.asked == "text" or (not len(values) and not column.asked and _has_category(texts)):
        return {"": texts.take(coded.indices)}
    places = pc.if_else(present, pc.subtract(pc.cumulative_sum(present.cast(pa.int32())), 1), None)
    rows = places.take(coded.indices)
    found = _typed(column, values, rows)
    if found is None:
        return {"": texts.take(coded.indices)}
    return {way: typed.take(rows) for way, typed in found.items()}


def _has_category(texts: pa.Array) -> bool:
    return bool(matches(texts, "(?i:none|missing)").true_count)


def _tidied(texts: pa.Array) -> pa.Array:
    texts = pc.utf8_trim(texts, _PADDING)
    # macOS stores accents and Hangul in pieces, which would make two levels of one word.
    if pc.match_substring_regex(texts, "[\u0300-\u036f\u1100-\u11ff]").true_count:
        texts = pa.array([text and unicodedata.normalize("NFC", text) for text in texts.to_pylist()])
    return texts


def _plain_numbers(column: Column) -> Readings | None:
    """The quick way through a column of numbers as programs write them."""
    texts = column.texts
    if not len(texts) or texts.null_count == len(texts) or column.decimal == ",":
        return None
    values = None if column.request.missing else _cast(texts)
    if values is None:
        absent = pa.array(["", "NA", ".", *column.request.missing])
        if _cast(pc.if_else(pc.is_in(texts[:50], absent), None, texts[:50])) is None:
            return None
        texts = pc.if_else(pc.is_in(texts, absent), None, texts)
        if texts.null_count == len(texts) or (values := _cast(texts)) is None:
            return None
    if pa.types.is_integer(values.type):
        zero_led = pc.and_(pc.starts_with(texts, "0"), pc.greater(pc.binary_length(texts), 1))
        return None if pc.any(zero_led).as_py() else {"": values}
    if not _has_fraction(values) and pc.any(matches(texts, f"{_ZERO_LED}|{_LONG_CODE}|\\+\\d+")).as_py():
        return None
    return None if not column.decimal and numbers.could_be_thousands(texts) else {".": values}


def _cast(texts: pa.ChunkedArray) -> pa.ChunkedArray | None:
    for kind in (pa.int64(), pa.float64()):
        try:
            texts[:50].cast(kind)  # a failing cast is slow, so fail early
            return texts.cast(kind)
        except pa.ArrowInvalid:
            continue
    return None


def _has_fraction(values: pa.ChunkedArray) -> bool:
    return any(pc.any(pc.greater(part, pc.floor(part))).as_py() for part in (values[:50], values))


def _typed(column: Column, values: pa.Array, rows: pa.Array) -> Readings | None:
    """The readings of the distinct `values`, to which `rows` point; None if they are text."""
    asked = column.asked
    if not len(values):
        empty = {"date": pa.timestamp("us"), "boolean": pa.bool_()}.get(asked or "", pa.float64())
        return {"": pa.array([], empty)}
    truths = matches(values, "(?i:true|false|[01](?:\\.0)?|yes|no|[tfyn])" if asked else "(?i:true|false)")
    if asked == "boolean" or (not asked and not truths.false_count):
        if truths.false_count:
            _refuse(column, "true or false", values.filter(pc.invert(truths)))
        return {"": matches(values, "(?i:[t1y].*)")}
    if asked == "date":
        spelled = dates.completed(values)
        return _dates(column, values, spelled, matches(spelled, dates.DATE), rows)
    if not asked and (dated := matches(values, dates.DATE)).true_count > dated.false_count:
        return _dates(column, values, values, dated, rows)
    return _numbers(column, values, rows)


def _dates(
    column: Column, values: pa.Array, spelled: pa.Array, dated: pa.Array, rows: pa.Array
) -> Readings | None:
    found = dates.readings(pc.if_else(dated, spelled, "2000-01-01"))
    if (order := column.request.date_order) in found:
        found = {order: found[order]}
    found = {way: pc.if_else(dated, stamps, None) for way, stamps in found.items()}
    return _fitting(column, "dates", values, found, rows)


def _numbers(column: Column, values: pa.Array, rows: pa.Array) -> Readings | None:
    spelled = values
    if pc.match_substring_regex(values, _FULL_WIDTH).true_count:
        spelled = pc.utf8_normalize(values, "NFKC")
    numeric = matches(spelled, numbers.NUMBER)
    if not numeric.true_count and (bare := numbers.without_unit(spelled)) is not None:
        if not column.asked:
            return _measured(column, values, bare)
        spelled, numeric = bare, matches(bare, numbers.NUMBER)
    if not column.asked and (not numeric.true_count or _is_code(column, values, rows)):
        return None
    spelled = pc.if_else(numeric, spelled, None)
    found = numbers.respelled(spelled)
    if not column.asked and all(plain.null_count == len(plain) for plain in found.values()):
        return None  # such as 10.0.0.1
    if column.decimal:
        found = {column.decimal: found[column.decimal]}
    fitting = _fitting(column, "numbers", values, found, rows)
    if fitting is None:
        return None
    _require_one_symbol(column, values, spelled)
    if len(fitting) == 2 and fitting["."].equals(fitting[","]):
        fitting = {"": fitting["."]}
    return {mark: numbers.from_plain(plain) for mark, plain in fitting.items()}


def _measured(column: Column, values: pa.Array, bare: pa.Array) -> None:
    """A few whole values such as "36 months" are categories; others are probably measurements."""
    if len(values) > 12 or pc.match_substring_regex(bare, "[.,]").true_count:
        column.doubts.append(
            f"Column {quoted(column.name)} was read as text, because its numbers have a unit, as in "
            f"{quoted(values[0].as_py())}. Pass {column.setting('number')} to drop the unit, or "
            f"{column.setting('text')}."
        )


def _is_code(column: Column, values: pa.Array, rows: pa.Array) -> bool:
    """Whether a number would lose a leading zero or a digit."""
    if matches(values, r".*\d[.,]\d.*").true_count:
        return False
    long = values.filter(matches(values, _LONG_CODE))
    if len(long) and (long[0].as_py().startswith("+") or numbers.from_plain(long).type != pa.int64()):
        return True
    zero_led = matches(values, _ZERO_LED)
    if not zero_led.true_count:
        return False
    digits = values.filter(matches(values, r"\d+"))
    uneven = len(pc.binary_length(digits).unique()) > 1
    if (
        uneven
        and len(digits) == len(values)
        and 2 * zero_led.take(rows).true_count < len(rows) - rows.null_count
    ):
        padded = values.filter(zero_led)
        column.doubts.append(
            f"Column {quoted(column.name)} was read as text, to keep the leading zero of "
            f"{quoted(padded[0].as_py())} on {column.place(column.row_of(padded))}. "
            f"Pass {column.setting('number')} or {column.setting('text')} to choose."
        )
    return True


def _require_one_symbol(column: Column, values: pa.Array, spelled: pa.Array) -> None:
    """5% beside 0.05, or $5 beside €5, are not on one scale."""
    signs = numbers.symbols(spelled)
    if pc.any(pc.equal(signs, "%")).as_py():
        signs = pc.if_else(matches(spelled, "[0.,]+"), signs, signs.fill_null(""))
    kinds = signs.drop_null().unique()
    if len(kinds) > 1 and not column.asked:
        one, other = (values.filter(pc.equal(signs, kind))[:1] for kind in kinds[:2])
        raise DataError(
            f"Column {quoted(column.name)} mixes units: it has {quoted(one[0].as_py())}, but "
            f"{quoted(other[0].as_py())} on {column.place(column.row_of(other))}. Correct it, or pass "
            f"{column.setting('number')} to drop the signs, or {column.setting('text')}."
        )


def _fitting(column: Column, what: str, values: pa.Array, found: Readings, rows: pa.Array) -> Readings | None:
    """The readings that fit every value. If none does, the column is text or has a fault."""
    if whole := {way: typed for way, typed in found.items() if not typed.null_count}:
        return whole
    unfit = min(found.values(), key=lambda typed: typed.null_count).is_null()
    strays, by_row = values.filter(unfit), unfit.take(rows)
    bad, good = by_row.true_count, by_row.false_count
    settled = column.request.date_order if what == "dates" else column.request.decimal
    by_option = settled and len(strays) == matches(strays, f"{dates.DATE}|{numbers.NUMBER}").true_count
    if column.asked or by_option or good >= 9 * bad or (bad == 1 and good > 1):
        _refuse(column, what, strays)
    if good >= bad or unfit.false_count > 2 * unfit.true_count:
        column.doubts.append(
            f"Column {quoted(column.name)} was read as text: it has {what}, but also "
            f"{_found(column, strays)}. {_remedies(column, strays)}"
        )
    return None


def _refuse(column: Column, what: str, strays: pa.Array) -> NoReturn:
    raise DataError(
        f"Column {quoted(column.name)} should hold {what}, but has {_found(column, strays)}. "
        f"{_remedies(column, strays)}"
    )


def _found(column: Column, strays: pa.Array) -> str:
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
