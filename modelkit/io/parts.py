"""Reading a large text or Parquet file a part at a time. What one part settles holds for the next."""

import gzip
import io
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from modelkit.core.errors import DataError
from modelkit.io import delimited, stored
from modelkit.io.files import as_utf8, file_format, load, parsing, require_size
from modelkit.io.options import Options
from modelkit.io.reader import read_content, reporting
from modelkit.io.table import Table, from_grid

PART_BYTES = 2**25
PART_CELLS = 2**22


class Part(NamedTuple):
    table: Table
    whole: bool
    """Whether this is all of the file."""
    stored: pa.Table | None = None
    """A part of a Parquet file, in the file's own types."""


def read_parts(path: str, **given: Any) -> Iterator[Part]:
    """Takes the options of `read`. A small file, and any in another format, is one part."""
    options = Options.checked(**given)
    with reporting(path, options):
        try:
            yield from _parts(path, options)
        except (OSError, EOFError, zlib.error) as error:
            raise DataError(f"It is damaged or cut short, or cannot be opened ({error}).") from error


def _parts(path: str, options: Options) -> Iterator[Part]:
    file, piped = Path(path).expanduser(), path == "-" and hasattr(sys.stdin, "buffer") and not sys.stdin.isatty()
    if piped or file.is_file():
        with ExitStack() as stack:
            stream: Any = sys.stdin.buffer if piped else stack.enter_context(file.open("rb"))
            stream = stream if hasattr(stream, "peek") else io.BufferedReader(stream)
            if packed := stream.peek(2).startswith(b"\x1f\x8b"):
                stream = stack.enter_context(gzip.GzipFile(fileobj=stream))
            start = stream.read(PART_BYTES)
            options.require_suited_to(kind := file_format(start))
            if kind == "Parquet" and not piped and not packed:
                yield from _parquet_parts(file, options)
                return
            # UTF-16 has zero bytes, and cannot be cut at the byte of a line end.
            if kind == "text" and len(start) == PART_BYTES and b"\0" not in start[:4096]:
                yield from _text_parts(start, stream, options)
                return
            content = bytearray(start)
            while piped and (block := stream.read(PART_BYTES)):
                content += block
                require_size(len(content))
    yield Part(read_content(bytes(content) if piped else load(path), options, verbatim=True), True)


def _parquet_parts(file: Path, options: Options) -> Iterator[Part]:
    for number, (table, following) in enumerate(pairwise(chain(stored.parquet_tables(file, PART_CELLS), [None]))):
        whole = not number and following is None
        with parsing("Parquet"):
            read = stored.from_arrow(table, "Parquet", options, verbatim=True)
        yield Part(read, whole, None if whole else table)


def _text_parts(start: bytes, stream: Any, options: Options) -> Iterator[Part]:
    """Each part after the first is put under the lines that came before the first row."""
    head, names, encoding, above, passed = b"", None, options.encoding, 0, 0
    while start:
        following = stream.read(PART_BYTES)
        cut = _last_line_end(start) if following else len(start)
        body, start = start[:cut], start[cut:] + following
        if not body.strip():
            continue
        skip = {line if line <= above else line - passed + above for line in options.skip if not above < line <= passed}
        try:
            body, encoding = as_utf8(body, encoding, options.warnings)
            grid = delimited.read_utf8(head + body, replace(options, skip=frozenset(skip)))
            if names not in (None, grid.names):
                raise DataError("Its layout seems to change. Name the line of column names, with header=.")
            ends = tuple(end for end, reached in ((0, names is None), (-1, not start)) if reached)
            table = from_grid(grid._replace(ends=ends), options, verbatim=True)
        except DataError as error:
            where = f" Lines are counted within a part, whose line {above + 1} is line {passed + 1:,} of the file."
            raise DataError(f"{error}{where if passed else ''}") from error.__cause__
        if names is None:
            names, above = grid.names, grid.line_of(0) - 1
            head = b"".join(body.splitlines(keepends=True)[:above])
            options = replace(options, separator=grid.separator, header=options.header if any(names) else 0)
        passed += body.count(b"\n") or body.count(b"\r")
        yield Part(table, False)


def _last_line_end(content: bytes) -> int:
    """The last that is outside quotes; unless a stray quote would put that far back."""
    codes = np.frombuffer(content, dtype=np.uint8)
    ends = np.flatnonzero(codes == ord("\n" if b"\n" in content else "\r"))
    if not len(ends):
        raise DataError(f"It has a line of more than {PART_BYTES:,} bytes. Check its line ends.")
    outside = ends[np.searchsorted(np.flatnonzero(codes == ord('"')), ends) % 2 == 0]
    return int(outside[-1] if len(outside) and 2 * outside[-1] > len(content) else ends[-1]) + 1
