"""What a result contributes to a report."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import singledispatch

from modelkit.core.notes import Note
from modelkit.core.result import Result, summary_of
from modelkit.core.summary import Part
from modelkit.plots.charts import Chart
from modelkit.reporting.overlay import Equation, Overlay


@dataclass(frozen=True)
class Subheading:
    text: str


Piece = Part | Chart | Subheading | Equation | Overlay
"""One thing in a section: a table, a paragraph, a chart and so on."""


@dataclass(frozen=True)
class Section:
    """`findings` go to the top of the report, and `method`, as labels and values, to its end."""

    title: str
    formula: str
    pieces: Sequence[Piece]
    findings: Sequence[Note] = ()
    method: Sequence[tuple[str, str]] = ()


@singledispatch
def section_of(result: Result, others: Sequence[object]) -> Section:
    """A result's section. It leaves out whatever the `others` in the same report will show.

    A result that registers no section shows what it prints.
    """
    return printed(result)


def printed(
    result: Result, *extra: Piece, findings: Sequence[Note] = (), method: Sequence[tuple[str, str]] = ()
) -> Section:
    """What the result prints, and then some `extra` pieces."""
    summary = summary_of(result)
    return Section(summary.title, summary.formula, [*summary.all_parts(), *extra], findings, method)


def side_by_side(*charts: Chart) -> Chart:
    """Several charts of one size as one figure."""
    panels = [panel for chart in charts for panel in chart.panels]
    return Chart(" ".join(chart.caption for chart in charts), panels, charts[0].size)
