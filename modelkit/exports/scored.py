"""A scored table as a file."""

import io

import pandas as pd


def with_plain_numbers(text: pd.DataFrame) -> pd.DataFrame:
    """Columns of text as numbers, where every value would print as it was typed. So 007 and long IDs stay text."""
    table = text.copy()
    for i, (_, values) in enumerate(text.items()):
        plain = values.dropna().str.fullmatch(r"(?:0|-?[1-9]\d*)(?:\.\d+)?|-0\.\d+")
        if len(plain) and plain.all() and values.str.count(r"\d").max() <= 15:
            table.isetitem(i, values.astype(float if values.str.contains(".", regex=False).any() else "Int64"))
    return table


def as_csv(table: pd.DataFrame) -> bytes:
    return table.to_csv(index=False, lineterminator="\n").encode()


def as_parquet(table: pd.DataFrame) -> bytes:
    table.set_axis([name or f"column_{i}" for i, name in enumerate(table, 1)], axis=1).to_parquet(
        content := io.BytesIO(), index=False
    )
    return content.getvalue()


def as_sheet(table: pd.DataFrame) -> bytes:
    from modelkit.exports.sheets import Book

    book = Book()
    book.table(sheet := book.sheet("Scores"), 0, table)
    sheet.freeze_panes(1, 0)
    return book.content()
