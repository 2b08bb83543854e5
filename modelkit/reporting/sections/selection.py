"""The section of a search: its log or its subsets, and what they mean."""

from collections.abc import Sequence
from dataclasses import replace

from modelkit.core import formatting as fmt
from modelkit.core.result import summary_of
from modelkit.core.summary import Table
from modelkit.core.wording import counted, listing
from modelkit.plots.charts import Chart, chart_of
from modelkit.plots.selection import has_cp
from modelkit.reporting.findings import overfitting_findings
from modelkit.reporting.section import Piece, Section, printed, section_of, side_by_side
from modelkit.selection.criteria import LABELS
from modelkit.selection.result import Selection
from modelkit.selection.summaries import TITLES, rule_of, title_of


@section_of.register
def selection_section(found: Selection, others: Sequence[object]) -> Section:
    pieces: list[Piece] = [*_charts(found)]
    findings = [_finding(found)]
    if not any(other is found.best for other in others):
        findings += overfitting_findings(found.best)
        for part in summary_of(found.best).parts:
            if isinstance(part, Table) and part.columns[0].label == "Term":
                where = "of" if part.caption == "Coefficients" else "in"
                caption = f"{part.caption} {where} the chosen model, whose p-values are optimistic"
                pieces.append(replace(part, caption=caption))
    return printed(found, *pieces, findings=findings, method=_method(found))


def _charts(found: Selection) -> list[Chart]:
    if len(found.tidy()) < 2:
        return []
    if found.method != "subsets":
        return [chart_of(found, "path")]
    if not found.options.by_size:
        return [chart_of(found, "subsets")]
    kinds = [*(["path"] if found.criterion != "cp" else []), *(["cp"] if has_cp(found) else [])]
    return [chart_of(found, "subsets"), side_by_side(*(chart_of(found, kind) for kind in kinds))]


def _finding(found: Selection) -> str:
    search = f"A search of all subsets by {LABELS[found.criterion]}" if found.method == "subsets" else title_of(found)
    left_out = [name for name in found.candidates if name not in found.terms]
    among = f"of {counted(len(found.candidates), 'term')} for {found.best.response}"
    if not found.terms or not left_out:
        sentence = f"{search} keeps {'all' if found.terms else 'none'} {among}."
    elif len(left_out) < len(found.terms):
        sentence = f"{search} keeps {len(found.terms)} {among}, leaving out {listing(left_out)}."
    else:
        sentence = f"{search} keeps {len(found.terms)} {among}: {listing(found.terms)}."
    return sentence if found.finished else f"{sentence} {found.stop}"


def _method(found: Selection) -> list[tuple[str, str]]:
    options, (used, given) = found.options, found.problem.counts
    method = [
        ("Candidates", found.problem.design.formula.expanded),
        ("Search", TITLES[found.method] + ", by branch and bound" * (found.method == "subsets")),
        ("Criterion", f"P-values: {rule_of(found)}" if found.criterion == "p" else LABELS[found.criterion]),
        ("Kept terms", ", ".join(found.kept)),
        ("Most terms", "" if options.max_terms is None else fmt.short(options.max_terms)),
        ("Time limit", "" if options.time_limit is None else f"{options.time_limit:g} s"),
        ("Weights", found.problem.weights or ""),
        ("Rows used", f"{used:,} of {given:,}, the same for every model"),
    ]
    return [(label, value) for label, value in method if value]
