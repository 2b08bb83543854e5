"""The public `read`, which hands each kind of file to its reader."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from modelkit.core.errors import DataError, warn
from modelkit.core.wording import printable
from modelkit.io.files import as_utf8, file_format, load
from modelkit.io.options import Options

if TYPE_CHECKING:
    import pandas as pd

    from modelkit.io.table import Table

MOST_WARNINGS = 20


def read(
    path: str | os.PathLike[str],
    *,
    sheet: str | int | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    header: int | None = None,
    names: Sequence[str] | None = None,
    skip: int | Sequence[int] | None = None,
    fill: bool = False,
    decimal: str | None = None,
    date_order: str | None = None,
    year_cutoff: int | None = None,
    percent: str | None = None,
    missing: str | Sequence[str] | None = None,
    types: Mapping[str, str] | None = None,
) -> "pd.DataFrame":
    """Read delimited text, Excel, Parquet, SAS, SPSS or Stata into a DataFrame.

    The layout and the column types are found from the content. Where the content allows two readings,
    a message names the option that settles it. Lines, rows and sheets count from 1.

    Args:
        path: A file, which may be gzipped, or "-" for standard input.
        sheet: The name or number of a workbook's sheet.
        encoding: The encoding of the text, such as "cp949".
        separator: The character between values; " " stands for any run of spaces.
        header: The line that holds the column names, or 0 if none does.
        names: Column names to use in place of the file's.
        skip: Lines to leave out. 0 keeps rows that look like totals.
        fill: Whether a line with too few values ends in missing ones.
        decimal: The decimal mark, "." or ",".
        date_order: "dmy", "mdy" or "ymd", for dates such as 03/04/2024.
        year_cutoff: The first of the hundred years in which a two-digit year lies, such as 1930.
        percent: "fraction", the default, reads 85% as 0.85; "points" reads it as 85.
        missing: More values that mean "missing", in every column.
        types: "number", "text", "date", "duration" or "boolean", by column name.

    Returns:
        The table, with a column of numbers, dates, durations, booleans or text for each of the file's.

    Raises:
        DataError: If the file is damaged, is no table, or is ambiguous.
    """
    given = {name: value for name, value in locals().items() if name != "path"}
    options = Options.checked(**given)
    with reporting(path, options):
        return read_content(load(path), options).values


@contextmanager
def reporting(path: str | os.PathLike[str], options: Options) -> Iterator[None]:
    """Put the file's name before any error, or else before each warning."""
    if not isinstance(path, str | os.PathLike):
        raise DataError(f"read takes the path of a file, but got a {type(path).__name__}.")
    name = "standard input" if path == "-" else os.fsdecode(path)
    try:
        yield
    except DataError as error:
        raise DataError(printable(f"Could not read {name}. {error}")) from error.__cause__
    except MemoryError:
        raise DataError(printable(f"Could not read {name}. It does not fit in memory. Read it in parts.")) from None
    warnings = list(dict.fromkeys(options.warnings))
    if len(warnings) > MOST_WARNINGS:
        warnings[MOST_WARNINGS:] = [f"{len(warnings) - MOST_WARNINGS:,} more warnings are not shown."]
    for warning in warnings:
        warn(printable(f"Reading {name}: {warning}"))


def read_content(content: bytes, options: Options, *, verbatim: bool = False) -> "Table":
    """The table in a file of any kind; with its `original` columns too if `verbatim`."""
    from modelkit.io import delimited, stored, table, workbooks

    kind = file_format(content)
    options.require_suited_to(kind)
    if kind == "text":
        content, _ = as_utf8(content, options.encoding, options.warnings)
        return table.from_grid(delimited.read_utf8(content, options), options, verbatim)
    if kind == "Excel":
        return table.from_grid(workbooks.read_sheet(content, options, verbatim), options, verbatim)
    return stored.read_stored(content, kind, options, verbatim)
