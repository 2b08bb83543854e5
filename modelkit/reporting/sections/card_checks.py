"""The sections of a card's validation, cut-offs and monitoring. The model document is made of the same pieces."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from modelkit.core import formatting as fmt
from modelkit.core.summary import Bullets, Column, Table
from modelkit.core.wording import counted
from modelkit.evaluation.card_validation import CardValidation
from modelkit.evaluation.cards import monitoring_summaries, summaries
from modelkit.evaluation.cards.cutoff_summaries import cutoff_text
from modelkit.evaluation.cards.shifts import SCORE
from modelkit.evaluation.cutoffs import Cutoffs
from modelkit.evaluation.fingerprints import card_fingerprint
from modelkit.evaluation.monitor import Monitoring
from modelkit.metrics.stability import SHIFTED
from modelkit.plots.charts import chart_of
from modelkit.reporting.section import Piece, Section, Subheading, printed, section_of, side_by_side
from modelkit.scorecards.card import Scorecard


def open_findings(table: pd.DataFrame) -> Piece:
    if table.empty:
        return "None of the checks raised a finding."
    columns = [Column("Severity", table["severity"].str.capitalize()), Column("Area", table["area"])]
    footnote = "Findings follow from fixed rules. They are questions for a reviewer, not a verdict."
    return Table("Open findings", [*columns, Column("Finding", table["finding"])], footnote)


def validation_parts(checked: CardValidation) -> dict[str, list[Piece]]:
    """The pieces under each heading."""
    shown = checked.new_samples or [checked.main]
    curves = side_by_side(chart_of(checked, "roc"), chart_of(checked, "ks"))
    rates = side_by_side(chart_of(checked, "calibration"), chart_of(checked, "bands"))
    split = [name for name, each in checked.counted.items() if each.parts]
    parts: dict[str, list[Piece]] = {
        "Discrimination": [summaries.ranking_table(checked), curves],
        "Calibration": [
            summaries.samples_table(checked),
            rates,
            *(summaries.bands_table(checked, name) for name in shown),
        ],
    }
    if checked.new_samples:
        tables = [summaries.variables_table(checked, name) for name in shown]
        parts["The variables on new rows"] = [*tables, chart_of(checked, "woe", sample=shown[0])]
    if split:
        parts["Segments"] = [
            piece
            for name in split
            for piece in (summaries.segments_table(checked, name), chart_of(checked, "segments", sample=name))
        ]
    return parts


def _method(card: Scorecard) -> list[tuple[str, str]]:
    return [("Card", f"Fingerprint {card_fingerprint(card)}")]


def validation_headlines(checked: CardValidation) -> list[str]:
    table, lines = checked.samples().set_index("sample"), []
    for name in checked.new_samples or [checked.main]:
        row = table.loc[name]
        limits = f" (95% limits {row.auc_low:.3f} to {row.auc_high:.3f})" * bool(row.auc_low < row.auc_high)
        size = counted(row.n, checked.card.bins._target.unit)
        lines.append(
            f"In the sample “{name}”, of {size}, the AUC is {row.auc:.3f}{limits} and KS is "
            f"{row.ks:.3f}; {fmt.percent(row.event_rate)} are bad, and the card predicts {fmt.percent(row.predicted)}."
        )
    return lines


@section_of.register
def validation_section(checked: CardValidation, others: Sequence[object]) -> Section:
    pieces = [open_findings(checked.findings())]
    for heading, own in validation_parts(checked).items():
        pieces += [Subheading(heading), *own]
    pieces += [Bullets("Notes", checked.notes)] * bool(checked.notes)
    title, card = "Validation of the scorecard", checked.card
    return Section(title, card.formula, pieces, validation_headlines(checked), _method(card))


@section_of.register
def cutoffs_section(found: Cutoffs, others: Sequence[object]) -> Section:
    row, findings = found.glance().iloc[0], []
    if np.isinf(row.cutoff):
        findings.append("On these rows, the aim is best met by approving nobody.")
    elif row.approved > 0:
        profit = fmt.number(row.profit_per_applicant, 3)
        earns = f" and a profit of {profit} per applicant" * bool(profit)
        findings.append(
            f"A cut-off of {cutoff_text(found, row.cutoff)} approves {fmt.percent(row.approval_rate)} of the "
            f"applicants, at a bad rate of {fmt.percent(row.bad_rate)}{earns}."
        )
    if found.swapped is not None:
        _, gained, lost, _ = found.swaps().itertuples()
        if gained.count and lost.count:
            findings.append(
                f"Against the card that it is compared with, it swaps in {counted(gained.count, 'applicant')}, "
                f"{fmt.percent(gained.bad_rate)} of them bad, and swaps out {fmt.short(lost.count)}, "
                f"{fmt.percent(lost.bad_rate)} of them bad."
            )
    return printed(found, chart_of(found), findings=findings)


def monitoring_pieces(watched: Monitoring) -> list[Piece]:
    pieces: list[Piece] = [
        monitoring_summaries.monitoring_facts(watched),
        monitoring_summaries.stability_table(watched),
    ]
    several = len(watched.parts) > 1
    pieces += [chart_of(watched, "score")] if several else []
    pieces += [monitoring_summaries.variables_table(watched), chart_of(watched, "psi"), chart_of(watched, "shares")]
    pieces += monitoring_summaries.performance_tables(watched)
    pieces += [chart_of(watched, "performance")] if several and watched.has_outcomes else []
    return [*pieces, *[Bullets("Notes", watched.notes)] * bool(watched.notes)]


def monitoring_headline(watched: Monitoring) -> str:
    table, shifts = watched.periods(), watched.tidy()
    worst = table.loc[table["psi"].idxmax()]
    moved = shifts["variable"][shifts["shift"].isin(SHIFTED) & (shifts["variable"] != SCORE)].nunique()
    reach = f"is {worst.psi:.3f}" if len(table) == 1 else f"is at most {worst.psi:.3f}, in {worst.period}"
    size = counted(table["n"].sum(), watched.card.bins._target.unit)
    return (
        f"In the {size} monitored, the PSI of the score {reach}. Of the card's "
        f"{counted(len(watched.card.variables), 'variable')}, {moved or 'none'} shifted."
    )


@section_of.register
def monitoring_section(watched: Monitoring, others: Sequence[object]) -> Section:
    pieces = [open_findings(watched.findings()), *monitoring_pieces(watched)]
    return Section("Monitoring", watched.card.formula, pieces, [monitoring_headline(watched)], _method(watched.card))
