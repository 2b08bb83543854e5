"""A table of cells under a header, before it has types: what delimited files and sheets have in common."""

import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, NoReturn

import pyarrow as pa
import pyarrow.compute as pc

from modelkit.core.errors import DataError
from modelkit.core.wording import counted, quoted
from modelkit.data.levels import PADDING
from modelkit.io.options import ReadSettings

# These mean a missing value, except in a text column. A dash is not listed: accountants write it for zero.
MISSING_WORDS = ("na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat", "null", "none", "missing", ".", "?", r"\n")
NO_SEPARATOR = "\x1f"
_PADDING = PADDING + "\0"

Readings = dict[str, pa.Array]
"""A column's values under each convention (decimal mark or date order) that fits, or under "" if none matters."""


class Row(NamedTuple):
    """The trimmed cells of one line."""

    line: int
    cells: list[str]


class CellGrid(NamedTuple):
    """Columns of text, or of a sheet's numbers, with no blank rows. A name is "" where the header has none."""

    names: list[str]
    columns: list[pa.ChunkedArray]
    line_of: Callable[[int], int]
    separator: str | None = None
    """It is None for a sheet."""
    exact: frozenset[int] = frozenset()
    """Columns whose numbers were stored as numbers, so that their decimal mark is known."""
    ends: tuple[int, ...] = (0, -1)
    """0 if its first row is the file's first, and -1 if its last is the file's last. A part may have neither."""

    def place(self, row: int) -> str:
        return f"{'line' if self.separator else 'row'} {self.line_of(row)}"


@dataclass
class RawColumn:
    """The cells of a column, with what is needed to word a message about them."""

    name: str
    cells: pa.ChunkedArray
    asked: str | None
    """The type that `types=` gives it."""
    decimal: str | None
    options: ReadSettings
    place: Callable[[int], str]
    warnings: list[str] = field(default_factory=list)
    distinct: pa.Array | None = None
    """Its different texts, if they have been listed."""

    @cached_property
    def start(self) -> list[str]:
        """A few of the first texts that are not missing."""
        return [text for text in self.cells[:12].to_pylist() if text] or self.cells.drop_null()[:12].to_pylist()

    def setting(self, kind: str) -> str:
        """The option that gives this column a type, as the user would write it."""
        return f"types={{{quoted(self.name)}: '{kind}'}}"

    def error(self, predicate: str) -> DataError:
        return DataError(f"Column {quoted(self.name)} {predicate}")

    def warn(self, predicate: str) -> None:
        self.warnings.append(f"Column {quoted(self.name)} {predicate}")

    def first_of(self, values: pa.Array) -> str:
        """The first of these tidied values and its place: "'x' on line 7"."""
        more = f", and {counted(len(values) - 1, 'other such value')}" if len(values) > 1 else ""
        return f"{quoted(values[0].as_py())} on {self.place(self._row_of(values[0]))}{more}"

    def complete_readings(
        self, what: str, values: pa.Array, readings: Readings, rows: pa.Array, strict: bool
    ) -> Readings | None:
        """The readings that parse all the distinct `values`. Without one, None for a text column, or an error."""
        if complete := {convention: typed for convention, typed in readings.items() if not typed.null_count}:
            return complete
        unfit = min(readings.values(), key=lambda typed: typed.null_count).is_null()
        unparsed, by_row = values.filter(unfit), unfit.take(rows)
        bad, good = by_row.true_count, by_row.false_count
        # A few words among many different numbers are marks such as "n.d.", however often they occur.
        marks = len(unparsed) <= 5 and unfit.false_count > 12
        if self.asked or strict or marks or good >= 9 * bad or (bad == 1 and good > 1):
            self.refuse(what, unparsed)
        if good >= bad or unfit.false_count > 2 * unfit.true_count:
            self.warn(f"was read as text: it has {what}, but also {self._with_remedies(unparsed)}")
        return None

    def refuse(self, what: str, unparsed: pa.Array) -> NoReturn:
        raise self.error(f"should hold {what}, but has {self._with_remedies(unparsed)}")

    def _row_of(self, value: pa.Scalar) -> int:
        return pc.index(tidied(self.cells.combine_chunks()), value).as_py()

    def _with_remedies(self, unparsed: pa.Array) -> str:
        row = self._row_of(unparsed[0])
        unit, line = self.place(row).split()
        remedies = [f"missing={quoted(unparsed[:5].to_pylist())} to read it as missing"]
        if unit != "record":
            remedies.append(f"skip=[{line}] if that {unit} is not data")
            if row == 0:
                remedies.append(f"header={line} if it holds the names")
        remedies.append(f"or {self.setting('text')} to keep it as text")
        return f"{self.first_of(unparsed)}. Correct it, or pass {', '.join(remedies)}."


def tidied(texts: pa.Array) -> pa.Array:
    """Texts without padding, and in one Unicode spelling."""
    texts = pc.utf8_trim(texts, _PADDING)
    # macOS stores accents and Hangul in pieces, which would make two levels of one word.
    pieces = "[\u0300-\u036f\u1100-\u11ff]"
    if pc.string_is_ascii(texts).false_count and pc.match_substring_regex(texts, pieces).true_count:
        return pa.array([text and unicodedata.normalize("NFC", text) for text in texts.to_pylist()], texts.type)
    return texts
