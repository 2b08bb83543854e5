"""Summaries as plain text."""

import re
import textwrap

from rich.cells import cell_len

from modelkit.core.formatting import aligned
from modelkit.core.summary import Bullets, Facts, Part, Summary, Table
from modelkit.core.wording import printable

WIDTH = 88
WIDEST_TABLE = 100
GAP = "  "


def as_text(summary: Summary) -> str:
    """Set a summary for a terminal. Columns line up with double-width scripts too."""
    heading = f"{summary.title}: {summary.formula}" if summary.formula else summary.title
    blocks = [_wrapped(heading, hang="    "), *map(_part, summary.all_parts())]
    return "\n\n".join(block for block in blocks if block)


def _part(part: Part) -> str:
    match part:
        case Table():
            return _table(part)
        case Facts():
            return _facts(part)
        case Bullets():
            items = [_wrapped(f"- {sentence}", hang="  ") for sentence in part.sentences]
            return "\n".join(filter(None, [part.caption, *items]))
        case _:
            return _wrapped(part)


class _Wrapper(textwrap.TextWrapper):
    """Also breaks after the plus signs of a formula that is written without spaces."""

    wordsep_simple_re = re.compile(r"( +|(?<=\S\+)(?![\d ]))")


def _wrapped(text: str, hang: str = "") -> str:
    return _Wrapper(WIDTH, subsequent_indent=hang, break_on_hyphens=False).fill(printable(text))


def _padded(cells: list[str], *, right: bool) -> list[str]:
    width = max(map(cell_len, cells))
    gaps = [" " * (width - cell_len(cell)) for cell in cells]
    return [gap + cell if right else cell + gap for cell, gap in zip(cells, gaps, strict=True)]


def _table(table: Table) -> str:
    bodies = [[printable(cell) for cell in column.cells()] for column in table.columns]
    roles = table.row_roles(len(bodies[0]))
    bodies[0] = [GAP + cell if role == "member" else cell for role, cell in zip(roles, bodies[0], strict=True)]
    columns = [
        _padded([printable(column.label), *(aligned(body) if column.on_points else body)], right=bool(column.style))
        for column, body in zip(table.columns, bodies, strict=True)
    ]
    figures = sum(cell_len(GAP + column[0]) for column in columns[1:])
    room = max(WIDEST_TABLE - figures, cell_len(columns[0][0].rstrip()), 16)
    if len(columns) > 1 and cell_len(columns[0][0]) > room:
        # A label that would push the figures off the screen gets a line of its own.
        labels = [label.rstrip() for label in columns[0]]
        columns[0] = [
            label + (" " * (room - cell_len(label)) if cell_len(label) <= room else "\n" + " " * room)
            for label in labels
        ]
    header, *rows = (GAP.join(cells) for cells in zip(*columns, strict=True))
    lines = [_wrapped(table.caption), header, "-" * cell_len(header), *rows, _wrapped(table.footnote)]
    return "\n".join(line.rstrip() for line in lines if line)


def _facts(facts: Facts) -> str:
    lines = [""]
    for label, value in facts.items:
        item = printable(f"{label}: {value}")
        if lines[-1] and cell_len(lines[-1] + item) > WIDTH:
            lines.append("")
        lines[-1] += item + GAP * 2
    return "\n".join(line.rstrip() for line in lines)
