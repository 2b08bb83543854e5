"""Noticing totals and notes below a table."""

import re

import numpy as np
import pandas as pd

from modelkit.core.errors import DataError
from modelkit.core.wording import quoted
from modelkit.data.reading.grid import Grid
from modelkit.data.reading.request import Request

_TOTAL = re.compile(
    r"((grand|sub)[ -]?)?(totals?|totale|totaal|sum|summe|suma|somme)( g[eé]n[eé]ral)?"
    r"|gesamt(summe|ergebnis)?|insgesamt|(총 ?)?합 ?계|[총소누] ?계|총합|계|合計|合计",
    re.IGNORECASE,
)


def check_labels(grid: Grid, request: Request) -> None:
    """Refuse a last row that is labelled as a total, and doubt one that reads like a note."""
    count = len(grid.columns[0])
    if count < 3 or 0 in request.skip:
        return
    # Enough rows to tell a label from a category that recurs.
    tails = [[(cell or "").strip() for cell in column[-200:].to_pylist()] for column in grid.columns[:3]]
    for back in (1, 2):
        for cells in tails:
            if _TOTAL.fullmatch(cells[-back].strip("*: ")) and cells.count(cells[-back]) == 1:
                _refuse(grid, count - back, f"is labelled {quoted(cells[-back])}")
    alone = len(tails) > 1 and all(tails[1][:-1]) and not any(cells[-1].as_py() for cells in grid.columns[1:])
    if alone and re.search("[ :]", tails[0][-1]):
        request.doubts.append(
            f"The last row holds only {quoted(tails[0][-1])}, and was kept. If it is a note, pass "
            f"skip=[{grid.line_of(count - 1)}]; if it is data, pass skip=0."
        )


def check_sums(frame: pd.DataFrame, grid: Grid, request: Request) -> None:
    """Refuse an unlabelled last row whose numbers are the sums of their columns."""
    if len(frame) < 4 or 0 in request.skip or (grid.columns[0][-1].as_py() or "").strip():
        return
    numbers = frame.select_dtypes("number").astype(float)
    numbers = numbers.loc[:, np.isfinite(numbers.iloc[-1]) & (numbers.iloc[-1] != 0)]
    above = numbers.iloc[:-1]
    with np.errstate(all="ignore"):
        sums = np.isclose(above.sum(), numbers.iloc[-1], rtol=1e-6, atol=0) & ((above.abs() > 0).sum() > 2)
    if 2 * sums.sum() > len(sums):
        _refuse(grid, len(frame) - 1, "holds the sums of the rows above it")


def _refuse(grid: Grid, row: int, evidence: str) -> None:
    line = grid.line_of(row)
    raise DataError(
        f"{grid.unit.capitalize()} {line} looks like a row of totals: it {evidence}. "
        f"Pass skip=[{line}] to leave it out, or skip=0 to keep it."
    )
