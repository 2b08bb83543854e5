"""One sheet of a workbook as a grid."""

import io
import re
import zipfile
from datetime import datetime
from typing import Any

from modelkit.core.errors import DataError
from modelkit.core.wording import quoted, quoted_listing, suggestion
from modelkit.data.reading.grid import Grid, Row, transposed
from modelkit.data.reading.header import SAMPLE_ROWS, find_header
from modelkit.data.reading.request import Request
from modelkit.data.reading.source import parsing, require_cells, require_size

MOST_SHEET_CELLS = 200_000_000
# A formula whose value is empty text has t="str".
_UNCALCULATED = re.compile(rb'<c r="([A-Z]+)(\d+)"(?![^>]*t="str")[^>]*><f[^<]*(?:</f>)?(?:<v ?/>|<v></v>)?</c>')


def read_sheet(content: bytes, request: Request) -> Grid:
    """The table on the sheet asked for, or else on the first sheet that holds one."""
    from python_calamine import CalamineWorkbook

    with parsing("Excel or zip", "Unpack a zip archive first; save a workbook again, with no password."):
        if content.startswith(b"PK"):
            _require_modest(content)
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        sheet = _first_table(book, request) if request.sheet is None else _named(book, request.sheet)
        require_cells(sheet.total_height, sheet.total_width, MOST_SHEET_CELLS)
        values = sheet.to_python(skip_empty_area=False, preserve_errors=True)
        if content.startswith(b"PK"):
            _doubt_formulas(content, values, request)
    rows = [
        Row(number, texts)
        for number, cells in enumerate(values, 1)
        if number not in request.skip and number >= (request.header or 0) and any(texts := [*map(_text, cells)])
    ]
    header = find_header(rows[:SAMPLE_ROWS], request, "row")
    columns, lines = transposed((row for row in rows if row.line > header.line), len(header.cells))
    exact = {i for i in range(len(columns)) if any(_is_fraction(values[line - 1][i]) for line in lines)}
    return Grid(header.cells, columns, lines.__getitem__, unit="row", exact=frozenset(exact))


def _require_modest(content: bytes) -> None:
    """calamine makes room for every cell between a sheet's corners, however few are filled."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        require_size(sum(part.file_size for part in archive.infolist()), packed=len(content))
        for name in archive.namelist():
            with archive.open(name) as part:
                corner = re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', part.read(4096))
            if corner:
                require_cells(int(corner[2]), _column_number(corner[1]), MOST_SHEET_CELLS)


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**i for i, letter in enumerate(reversed(letters)))


def _doubt_formulas(content: bytes, values: list[list[Any]], request: Request) -> None:
    """calamine gives a formula that was never calculated as an empty cell. The top of each sheet is searched."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        for name in (name for name in archive.namelist() if name.startswith("xl/worksheets/")):
            with archive.open(name) as part:
                found = _UNCALCULATED.search(part.read(2**20))
            if not found:
                continue
            row, column = int(found[2]), _column_number(found[1])
            if row <= len(values) and values[row - 1][column - 1 : column] in ([], [""]):
                request.doubts.append(
                    f"Formulas such as that in cell {found[1].decode()}{row} have no stored value, and were read as "
                    "missing. Open the workbook in a spreadsheet program and save it, which calculates them."
                )
                return


def _named(book: Any, sheet: str | int) -> Any:
    names = book.sheet_names
    alike = [name for name in names if isinstance(sheet, str) and name.strip().lower() == sheet.strip().lower()]
    if not alike and str(sheet).isdecimal() and 1 <= int(sheet) <= len(names):
        alike = [names[int(sheet) - 1]]
    if not alike:
        raise DataError(f"sheet={quoted(sheet)} is not in it. {suggestion(sheet, names, otherwise='It has')}")
    return book.get_sheet_by_name(sheet if sheet in names else alike[0], load_merged_cells=False)


def _first_table(book: Any, request: Request) -> Any:
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    sheets = [
        book.get_sheet_by_name(about.name, load_merged_cells=False)
        for about in book.sheets_metadata
        if about.typ == SheetTypeEnum.WorkSheet and about.visible == SheetVisibleEnum.Visible
    ]
    filled = [sheet for sheet in sheets if sheet.height]
    if not filled:
        raise DataError("Its visible sheets are empty. Name a hidden one with sheet=.")
    # A sheet of notes is one column wide.
    chosen = next((sheet for sheet in filled if sheet.width > 1 and sheet.height > 1), filled[0])
    if others := [sheet.name for sheet in filled if sheet is not chosen]:
        request.doubts.append(
            f"Sheet {quoted(chosen.name)} was read, and not {quoted_listing(others, last='or')}. Pass sheet= to choose."
        )
    return chosen


def _is_fraction(cell: Any) -> bool:
    return isinstance(cell, float) and not cell.is_integer()


def _text(cell: Any) -> str:
    """A cell as a clean CSV file would have it."""
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0") if not cell.is_integer() or abs(cell) > 1e18 else str(int(cell))
    if isinstance(cell, datetime):
        return cell.isoformat(" ")
    return str(getattr(cell, "value", cell)).strip()  # an error such as #DIV/0! is its `value`
