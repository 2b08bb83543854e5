"""Delimited text as a grid. Arrow splits it; this module chooses the separator and where the table starts."""

import io
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import cache
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from modelkit.core.errors import DataError
from modelkit.core.wording import counted, listing, quoted
from modelkit.io.files import require_cells
from modelkit.io.grid import NO_SEPARATOR, CellGrid, Row
from modelkit.io.header import SAMPLE_ROWS, find_header, has_values, heads_values, kind_of
from modelkit.io.options import ReadSettings

MAX_COLUMNS = 50_000
MAX_CHARACTERS = 131_072
SPACES, WIDE_SPACES = " ", "  "
# In order of preference: commas and spaces also occur inside values.
_CANDIDATES = ("\t", ";", "|", ",", SPACES, WIDE_SPACES)
_COMMENT = re.compile(r"\s*[#%]+")
_BLANK = "\r\n"  # A lone \n could merge with a \r that ends the line before.

Records = tuple[np.ndarray, pa.Table]
"""The records that have one number of values, and where each starts among the lines that are not empty."""


def read_utf8(content: bytes, options: ReadSettings) -> CellGrid:
    """The table in a text file."""
    content = content.removesuffix(b"\x1a")  # the DOS end mark
    declared = re.match(rb'"?sep=([ -~\t])"?[\r\n]', content)  # Excel's hint
    separator = options.separator or (declared[1].decode() if declared else None)
    above = max((options.header or 0) - 1, bool(declared))
    content = _rewritten(content, dict.fromkeys(options.skip, _BLANK), above)
    content = _rewritten(content, _uncommented(content, separator, options))
    start = _first_lines(_lines(content))
    first_line = next(filter(str.strip, start), "")
    if re.search("[\0-\x08]", first_line):
        raise DataError("It is not a table in a known format. If it is text, name its encoding=.")
    separator, sample = _find_separator(start, separator)
    content, delimiter = _normalized(content, separator)
    if long := [row.line for row in sample if max(map(len, row.cells)) > MAX_CHARACTERS]:
        raise _unclosed_quote(long[0])
    if checked := any(re.search("[\r\n]", "".join(row.cells)) for row in sample):
        _require_closed_quotes(content, delimiter)
    header, from_r = _header(sample, first_line, separator, options)
    names, below = header.cells, [row for row in sample if row.line > header.line]
    if not below:
        return CellGrid(names, [pa.chunked_array([], pa.string())] * len(names), int, separator)
    before = list(islice(_lines(content), below[0].line - 1))
    # Trailing separators can make the values to a line more or fewer than the names.
    width, bare_na = max(_named_width(names), len(below[0].cells)), from_r and b"NA" in content
    blocks, multiline = _split(content, delimiter, width, len("".join(before).encode()), bare_na)
    if multiline and not checked:
        _require_closed_quotes(content, delimiter)
    numbers = cache(lambda: _line_numbers(islice(_lines(content), len(before), None), below[0].line))
    places, table = _even_rows(blocks, names, separator, options.fill, bare_na, lambda place: numbers()[place])
    return CellGrid(names[: table.num_columns], table.columns, lambda row: numbers()[places[row]], separator)


def _lines(content: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(content), encoding="utf-8", newline="")


def _line_numbers(lines: Iterator[str], first: int = 1) -> list[int]:
    """The numbers of the lines that are not empty."""
    return [number for number, line in enumerate(lines, first) if line[0] not in "\r\n"]


def _first_lines(lines: Iterator[str]) -> list[str]:
    """The first lines: enough to pass any titles, and fewer if they are long."""
    start, filled, size = [], 0, 0
    for line in lines:
        start.append(line)
        filled, size = filled + bool(line.strip()), size + (len(line) if len(line) > 100 else 0)
        if filled == SAMPLE_ROWS or (size > 2**13 and filled >= 40):
            break
    return start


def _rewritten(content: bytes, changes: dict[int, str], above: int = 0) -> bytes:
    """The content with some lines changed, and the first `above` made blank."""
    if not (lines := list(islice(_lines(content), max([above, *changes])))):
        return content
    changed = (_BLANK if number <= above else changes.get(number, line) for number, line in enumerate(lines, 1))
    return "".join(changed).encode() + memoryview(content)[len("".join(lines).encode()) :]


def _normalized(content: bytes, separator: str) -> tuple[bytes, str]:
    """Text as Arrow can split it, with one byte between values and no space before a quote; and that byte."""
    mark = re.escape(separator.encode())
    if separator.isascii() and not separator.startswith(SPACES):
        if b'"' not in content or not re.search(rb' "(?<![^%s\r\n ] ")' % mark, content):
            return content, separator
        delimiter, margin = separator, rb"(?<![^\r\n]) +"
    else:
        delimiter, margin = NO_SEPARATOR, rb"[ \t](?<![^\r\n][ \t])[ \t]*|[ \t](?<![ \t][ \t])[ \t]*+(?![^\r\n])"
    between = {SPACES: rb"[ \t]+", WIDE_SPACES: rb"[ \t]{2,}|\t"}.get(separator, mark + b" *")
    # Quoted values must stay as they are, so \xff, which UTF-8 never uses, stands in for them meanwhile.
    pieces = re.split(rb'("(?<![^%s\s]")[^"]*+(?:""[^"]*+)*+"(?![^%s\s]))' % (mark, mark), content)
    bare = re.sub(between, delimiter.encode().replace(b"\\", rb"\\"), re.sub(margin, b"", b"\xff".join(pieces[::2])))
    pieces[::2] = bare.split(b"\xff")
    return b"".join(pieces), delimiter


def _split(
    content: bytes, delimiter: str, width: int, offset: int = 0, bare_na: bool = False
) -> tuple[list[Records], bool]:
    """The records from `offset` on, of which most have `width` values; and whether any value spans lines."""
    uneven: dict[int, list[csv.InvalidRow]] = defaultdict(list)
    quotes = content.find(b'"', offset) >= 0

    def parse(text: bytes | pa.Buffer, count: int, handler: Callable | None = None) -> pa.Table:
        if count > MAX_COLUMNS:
            raise DataError(f"It has more than the limit of {MAX_COLUMNS:,} columns. Check its line ends.")
        names = list(map(str, range(count)))
        return csv.read_csv(
            pa.BufferReader(text),
            # On threads, Arrow does not number the uneven records.
            csv.ReadOptions(column_names=names, block_size=2**22, use_threads=not handler and len(text) > 2**20),
            csv.ParseOptions(delimiter=delimiter, newlines_in_values=quotes, invalid_row_handler=handler),
            csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                check_utf8=False,
                null_values=["NA" if bare_na else ""],
                strings_can_be_null=True,
                quoted_strings_can_be_null=False,
            ),
        )

    def set_aside(row: csv.InvalidRow) -> str:
        uneven[row.actual_columns].append(row)
        return "skip"

    try:
        try:
            table = parse(body := pa.py_buffer(content).slice(offset), width)
        except pa.ArrowInvalid:
            table = parse(body, width, set_aside)
        extra_lines = np.zeros(len(table) + sum(map(len, uneven.values())), dtype=int)
        blocks = [
            (
                np.array([row.number - 1 for row in rows]),
                parse("".join(f"{row.text}\n" for row in rows).encode(), count),
            )
            for count, rows in uneven.items()
        ]
    except pa.ArrowInvalid as error:
        _require_closed_quotes(content, delimiter)
        raise DataError("It has a line of more than 4 MiB. Check its line ends.") from error
    others = [record for records, _ in blocks for record in records]
    blocks.insert(0, (np.delete(np.arange(len(extra_lines)), others), table))
    for records, table in blocks if quotes else ():
        for column in filter(_spans_lines, table.columns):
            extra_lines[records] += pc.count_substring_regex(column, "[\r\n]+").fill_null(0).to_numpy()
    if multiline := bool(extra_lines.any()):
        passed = extra_lines.cumsum() - extra_lines
        blocks = [(records + passed[records], table) for records, table in blocks]
    return blocks, multiline


def _spans_lines(column: pa.ChunkedArray) -> bool:
    texts = (chunk.buffers()[2].to_pybytes() for chunk in column.chunks if len(chunk))
    return any(b"\n" in text or b"\r" in text for text in texts)


def _require_closed_quotes(content: bytes, delimiter: str) -> None:
    """Refuse a quote that is not closed, which Arrow would let swallow the lines after it."""
    edge = re.escape(delimiter).encode() + rb"\r\n"
    for value in re.finditer(rb'"(?<![^%s]")[^"]*+(?:""[^"]*+)*+(" *(?![^%s]))?' % (edge, edge), content):
        unclosed = not value[1] and (b"\n" in value[0] or b"\r" in value[0])
        if unclosed or (len(value[0]) > MAX_CHARACTERS and len(value[0].decode()) > MAX_CHARACTERS + 2):
            raise _unclosed_quote(len((content[: value.start()] + b".").splitlines()))


def _unclosed_quote(line: int) -> DataError:
    return DataError(
        f"Line {line} has a quote that is not closed, or a value of over {MAX_CHARACTERS:,} characters. "
        f"Correct it, or leave it out with skip=[{line}]."
    )


def _rows(lines: list[str], separator: str) -> list[Row]:
    """The rows of a few lines, without the blank ones."""
    content, delimiter = _normalized("".join(lines).encode(), separator)
    if not content.strip():
        return []
    numbers, rows = _line_numbers(_lines(content)), []
    likely_width = content.rstrip(b"\r\n").splitlines()[-1].count(delimiter.encode()) + 1
    for places, table in _split(content, delimiter, likely_width)[0]:
        cells = [cell.strip() if cell else "" for column in table.columns for cell in column.to_pylist()]
        rows += [Row(numbers[place], cells[i :: len(table)]) for i, place in enumerate(places)]
    return sorted(row for row in rows if any(row.cells))


def _even_rows(
    blocks: list[Records], names: list[str], separator: str, fill: bool, bare_na: bool, line_at: Callable[[int], int]
) -> Records:
    """One block of the rows that are not blank. Those with too many values or too few are refused."""
    kept, uneven = [], []
    for places, table in blocks:
        filled = ~_blank(table.columns, len(table), bare_na)
        short = table.num_columns < _named_width(names) and not fill
        wrong = np.flatnonzero(filled if short else ~_blank(table.columns[len(names) :], len(table), bare_na))
        uneven += [(places[row], table.slice(row, 1)) for row in wrong[:21]]
        table = table.select(range(min(len(names), table.num_columns)))
        kept.append((places, table) if filled.all() else (places[filled], table.filter(filled)))
    if uneven:
        uneven.sort(key=lambda pair: pair[0])
        cells = [(cell or "").strip() for cell in uneven[0][1].to_pylist()[0].values()]
        raise _uneven_error([line_at(place) for place, _ in uneven[:21]], cells, _named_width(names), separator)
    if not any(len(places) for places, _ in kept[1:]):
        return kept[0]
    places = np.concatenate([places for places, _ in kept])
    require_cells(len(places), len(names))
    order = places.argsort()
    return places[order], pa.concat_tables([table for _, table in kept], promote_options="default").take(order)


def _blank(columns: list[pa.ChunkedArray], count: int, bare_na: bool) -> np.ndarray:
    """Which rows have nothing in any of these columns."""
    blank = np.ones(count, dtype=bool)
    for column in sorted(columns, key=lambda column: column.null_count):
        blank &= pc.or_(pc.utf8_is_space(column), pc.equal(column, "")).fill_null(not bare_na).to_numpy()
        if not blank.any():
            break
    return blank


def _uneven_error(lines: list[int], cells: list[str], width: int, separator: str) -> DataError:
    by = "" if separator == NO_SEPARATOR else f" separated by {quoted(separator)}"
    others = f" Other uneven lines include {listing(lines[1:6])}." if lines[1:] else ""
    remedies = [f"skip={lines} to leave such lines out"] if len(lines) <= 20 else []
    if len(cells) < width:
        remedies.append("fill=True if the last values are missing")
    remedies.append("separator= or header= if the layout is mistaken")
    return DataError(
        f"The table has {counted(width, 'column')}{by}, but line {lines[0]} has {counted(len(cells), 'value')}: "
        f"{quoted(separator.join(cells))}.{others} Correct the file, or pass {', or '.join(remedies)}."
    )


def _named_width(cells: list[str]) -> int:
    """The number of cells, without empty ones at the end."""
    return max((i + 1 for i, cell in enumerate(cells) if cell), default=len(cells))


def _find_separator(lines: list[str], separator: str | None) -> tuple[str, list[Row]]:
    """The separator, and the rows that it gives. If none is named, it is that which gives most rows one width."""
    text, best, top = "".join(lines), None, 0.0
    for candidate in () if separator else _CANDIDATES:
        if top < 1 and candidate in text:
            rows = _rows(lines, candidate)
            if (score := _separator_score(lines, [row.cells for row in rows[:100]], candidate)) > top:
                best, top = (candidate, rows), score
    return best or (separator or NO_SEPARATOR, _rows(lines, separator or NO_SEPARATOR))


def _separator_score(lines: list[str], rows: list[list[str]], separator: str) -> float:
    """The share of rows that have the commonest width, or 0 if the separator probably lies inside values."""
    if not (widths := Counter(len(cells) for cells in rows if len(cells) > 1)):
        return 0
    width, count = widths.most_common(1)[0]
    lower = rows[len(rows) // 2 :]
    if len(rows[0]) == 1:
        # It may occur only inside the values under one name: as in "1,5", or in a few of the texts.
        below = [line.strip() for line in lines if line.strip()][1:]
        in_values = separator in (",", SPACES) and all(kind_of(line) != "word" for line in below)
        if in_values or 2 * sum(len(cells) == 1 for cells in lower) > len(lower):
            return 0
    if separator.startswith(SPACES):
        follows_separator = any(cell.endswith((",", ";", "|")) for cell in lower[0])
        if follows_separator or 2 * widths.total() <= len(rows):
            return 0
    if separator == SPACES:
        named = len(rows[0]) > 1 or not has_values(next(cells for cells in rows if len(cells) == width))
        if not named or not any(map(has_values, rows[1:])):
            return 0
    return count / len(rows)


def _header(sample: list[Row], first_line: str, separator: str, options: ReadSettings) -> tuple[Row, bool]:
    """The header, and whether R wrote it. R quotes names and text, so its bare NA is missing anywhere."""
    quoted_names = bool(re.fullmatch(r'("[^"]*"[,;\t ]?)+', first_line.strip()))
    indented = separator.startswith(SPACES) and first_line.startswith(" ")
    if len(sample) > 1 and (quoted_names or indented) and options.header != 0:
        # R's write.table and printed frames leave the row names out of the header.
        names, *below = (row.cells for row in sample)
        one_more = all(len(cells) == len(names) + 1 for cells in below) and any(cells[-1] for cells in below)
        no_title = has_values(below[0]) or (quoted_names and len(names) > 1)
        if one_more and no_title and len({cells[0] for cells in below}) == len(below):
            return Row(sample[0].line, ["", *names]), quoted_names
    header = find_header(sample, options, "line")
    return header, quoted_names and header.line == sample[0].line


def _uncommented(content: bytes, separator: str | None, options: ReadSettings) -> dict[int, str]:
    """What to read in place of each leading line that begins with # or %: nothing, or the names that the last holds."""
    lines, comments, table = _lines(content), {}, []
    for number, line in enumerate(lines, 1):
        if _COMMENT.match(line):
            comments[number] = line
        elif line.strip():
            table = [line, *_first_lines(lines)] if comments else []
            break
    if not table:
        return {}
    separator, rows = _find_separator(table, separator)
    if not rows:
        return {}
    spaced, width = separator.startswith(SPACES), len(rows[0].cells)

    def cells(line: str) -> list[str]:
        return next((row.cells for row in _rows([line], separator)), [])

    # A value or a name may begin with the mark too: "#1042", "% change", "# of loans".
    marked = (cells(line) for line in comments.values() if re.match(r"[#%]\w", line))
    if any(len(row) == width and has_values(row) for row in marked):
        return {}
    blanked, (number, last) = dict.fromkeys(comments, _BLANK), comments.popitem()
    if options.header == 0 or (options.header != number and heads_values(rows[0], rows[1:11])):
        return blanked
    bare = _COMMENT.sub("", last, count=1).lstrip(" ")
    if len(cells(bare)) == width and (spaced or re.match(r"# (?!of )\w", last)):
        return blanked | {number: bare}
    named = not spaced and (len(cells(last)) > 1 or width == 1)
    return blanked | {number: last} if named or options.header == number else blanked
