"""From a grid of text to a DataFrame."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from modelkit.core.errors import DataError
from modelkit.core.wording import counted, listing, quoted
from modelkit.data.reading import totals
from modelkit.data.reading.column import Column
from modelkit.data.reading.conventions import settled
from modelkit.data.reading.grid import Grid
from modelkit.data.reading.inference import readings
from modelkit.data.reading.request import Request


def assemble(grid: Grid, request: Request) -> pd.DataFrame:
    """The grid with its columns named and typed."""
    kept = [i for i, name in enumerate(grid.names) if name or not _is_empty(grid.columns[i])]
    decimals = ["." if i in grid.exact else request.decimal for i in kept]
    grid = replace(grid, names=[grid.names[i] for i in kept], columns=[grid.columns[i] for i in kept])
    if not kept or not len(grid.columns[0]):
        raise DataError(
            f"It has no rows of data below the names {quoted(grid.names)}. "
            "Check the export that made it, or pass header=0 if those are the data."
        )
    names = column_names(grid.names, request)
    totals.check_labels(grid, request)
    columns = [
        Column(name, texts, asked, decimal, request, grid.place)
        for name, texts, asked, decimal in zip(names, grid.columns, request.types_for(names), decimals, strict=True)
    ]
    frame = pd.DataFrame(dict(zip(names, typed(columns, grid.separator), strict=True)), copy=False)
    totals.check_sums(frame, grid, request)
    # R and pandas write their row labels as an unnamed first column; they are no variable.
    labels = frame[names[0]]
    unnamed = not grid.names[0] and all(grid.names[1:]) and len(names) > 1 and not request.names
    if unnamed and not labels.hasnans and labels.dtype.kind != "f":
        return frame.set_index(names[0]).rename_axis(None) if labels.is_unique else frame
    return frame


def typed(columns: Sequence[Column], separator: str | None) -> list[pd.Series]:
    """Each column in its own type."""
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        run = pool.map if len(columns[0].texts) > 20_000 else map
        series = list(run(as_series, settled(columns, list(run(readings, columns)), separator)))
    columns[0].request.doubts.extend(doubt for column in columns for doubt in column.doubts)
    return series


def as_series(values: pa.Array | pa.ChunkedArray) -> pd.Series:
    """Values in numpy's types, unless missing ones would then cost a digit or the type."""
    if pa.types.is_boolean(values.type) and values.null_count:
        return values.to_pandas(types_mapper={values.type: pd.BooleanDtype()}.get)
    gapped = pa.types.is_int64(values.type) and values.null_count
    if gapped and any(abs(end or 0) > 2**53 for end in pc.min_max(values).as_py().values()):
        return values.to_pandas(types_mapper={values.type: pd.Int64Dtype()}.get)
    if pa.types.is_string(values.type) or pa.types.is_large_string(values.type):
        return pd.Series(values, dtype="str")
    if pa.types.is_dictionary(values.type) or pa.types.is_timestamp(values.type):
        return values.to_pandas().copy()
    array = values.to_numpy(zero_copy_only=False)
    return pd.Series(array, copy=not array.flags.writeable)


def _is_empty(texts: pa.ChunkedArray) -> bool:
    return not any(pc.any(pc.not_equal(pc.utf8_trim_whitespace(part), "")).as_py() for part in (texts[:9], texts))


def column_names(found: Sequence[str], request: Request) -> list[str]:
    """The user's names or else the file's, tidied. A column without one is named for its place."""
    if request.names and len(request.names) != len(found):
        raise DataError(
            f"names= has {counted(len(request.names), 'name')}, but the table has "
            f"{counted(len(found), 'column')}. Give one name for each."
        )
    tidied = [" ".join(unicodedata.normalize("NFC", name).strip("\ufeff\u200b").splitlines()) for name in found]
    names = [name.strip() or f"column_{i}" for i, name in enumerate(request.names or tidied, 1)]
    for name, count in Counter(names).items():
        if count > 1:
            places = listing(i for i, other in enumerate(names, 1) if other == name)
            raise DataError(
                f"Columns {places} share the name {quoted(name)}. Rename them, or pass names= with all "
                f"{len(names)} names, or header= if the names are further down."
            )
    return names
