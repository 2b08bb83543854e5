"""The model document: a card and its checks, in the order that a validation team reads them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, TypeVar

import pandas as pd

from modelkit.core.errors import warn
from modelkit.core.notes import Template
from modelkit.core.result import Result
from modelkit.core.summary import Bullets, Column, Table
from modelkit.core.wording import listing
from modelkit.evaluation import fingerprints
from modelkit.evaluation.card_checks import card_findings
from modelkit.evaluation.card_validation import CardValidation
from modelkit.evaluation.cutoffs import Cutoffs
from modelkit.evaluation.findings import (
    SEVERITIES,
    Finding,
    findings_table,
)
from modelkit.evaluation.monitor import Monitoring
from modelkit.reporting.section import Piece, Section, section_of
from modelkit.reporting.sections import card_checks
from modelkit.reporting.sections.card_chapters import card_chapters, limitations_of, reasons_chapter
from modelkit.scorecards.card import Scorecard

Kind = TypeVar("Kind")
NO_VALIDATION = Template("no_validation", "This document has no validation of the card.")


def with_documents(items: Sequence[Any]) -> list[Any]:
    """`items`, in which a card and the checks of it that stand next to it have become one `Document`."""
    arranged: list[Any] = []
    for _, group in groupby(items, key=lambda item: isinstance(item, Result)):
        run = list(group)
        cards = [item for item in run if isinstance(item, Scorecard)]
        checks = [item for item in run if len(cards) == 1 and _concerns(item, cards[0])]
        for item in run:
            if checks and item is cards[0]:
                arranged.append(Document(item, _at_one_cutoff(checks)))
            elif not any(item is check for check in checks):
                arranged.append(item)
    return arranged


def _at_one_cutoff(checks: list[Result]) -> list[Result]:
    """Segments are compared at the cut-off that the document recommends."""
    chosen = {each.cutoff for each in checks if isinstance(each, Cutoffs) and math.isfinite(each.cutoff)}
    return [
        each._defaulting_to(*chosen) if isinstance(each, CardValidation) and len(chosen) == 1 else each
        for each in checks
    ]


def _fingerprint(item: object) -> str:
    """That of the card which an item is, or is about; "" for any other item."""
    own = item._adapter.model if isinstance(item, CardValidation | Monitoring | Cutoffs) else item
    own = own.card if isinstance(own, Document) else own
    return fingerprints.card_fingerprint(own) if isinstance(own, Scorecard) else ""


def _concerns(item: object, card: Scorecard) -> bool:
    return not isinstance(item, Scorecard) and _fingerprint(item) == _fingerprint(card)


def card_tags(items: Sequence[Any]) -> list[str]:
    """What follows each item's titles, where a check could be taken for that of another card."""
    prints = list(map(_fingerprint, items))
    cards = {own for own, item in zip(prints, items, strict=True) if isinstance(item, Scorecard | Document)}
    checked = {own for own, item in zip(prints, items, strict=True) if own and not isinstance(item, Scorecard)}
    if cards and checked - cards:
        warn("A validation, cut-off or monitoring in this report was worked out for a card that is not in it.")
    return [f" (card {own[:8]})" * bool(own and checked and len(cards | checked) > 1) for own in prints]


@dataclass(frozen=True, eq=False)
class Document:
    card: Scorecard
    checks: Sequence[Result]

    @property
    def title(self) -> str:
        return f"Model document: a scorecard for {self.card.bins._target.outcomes}"

    def _of(self, kind: type[Kind]) -> list[Kind]:
        return [each for each in self.checks if isinstance(each, kind)]

    def sections(self) -> Iterator[Section]:
        """A chapter that has no input is left out."""
        card, own, findings = self.card, section_of(self.card, ()), self._findings()
        yield Section("Open findings", "", [card_checks.open_findings(findings)], [*own.findings])
        for title, pieces in card_chapters(card).items():
            yield Section(title, "", pieces, (), own.method if title == "The model" else ())
        for checked in self._of(CardValidation):
            headlines = card_checks.validation_headlines(checked)
            for i, (title, pieces) in enumerate(card_checks.validation_parts(checked).items()):
                yield Section(title, "", pieces, () if i else headlines)
        for found in self._of(Cutoffs):
            yield replace(section_of(found, ()), formula="")
        yield Section("Reasons", "", reasons_chapter(card))
        validations, watches = self._of(CardValidation), self._of(Monitoring)
        shifts: list[Piece] = [own._stability_table(name) for own in validations for name in own._new_samples]
        shifts += [piece for watched in watches for piece in card_checks.monitoring_pieces(watched)]
        if shifts:
            yield Section("Stability", "", shifts, list(map(card_checks.monitoring_headline, watches)))
        notes = [*card.notes, *(note for checked in self._of(CardValidation) for note in checked.notes)]
        closing: list[Piece] = [Bullets("Limits", limitations_of(card)), Bullets("Notes", notes), self._fingerprints()]
        yield Section("Limits and fingerprints", "", closing, [_tally_of(findings)])

    def _findings(self) -> pd.DataFrame:
        found = list(card_findings(self.card))
        found += [each for checked in self._of(CardValidation) for each in checked._findings()]
        found += [each.about("Rows monitored") for watched in self._of(Monitoring) for each in watched._findings()]
        if not self._of(CardValidation) and not any(each._has_outcomes for each in self._of(Monitoring)):
            found.append(Finding("high", "Discrimination", NO_VALIDATION()))
        return findings_table(found)

    def _fingerprints(self) -> Table:
        card = self.card
        rows = [
            ("The card", "Bins, points and scaling", fingerprints.card_fingerprint(card)),
            ("Training data", "Counts in every candidate's finest bins", card.bins._fingerprint),
        ]
        if card.bins.rows is not None and card.bins.rows.batches.in_memory:
            rows.append(
                ("Training data", "Every value of every row", fingerprints.rows_fingerprint(card.bins.rows.whole()))
            )
        tallies = [(name, own._samples[name].overall) for own in self._of(CardValidation) for name in own._new_samples]
        tallies += [("Rows monitored", watched._sample.overall) for watched in self._of(Monitoring)]
        rows += [(name, "Counts by score and by bin", fingerprints.counts_fingerprint(own)) for name, own in tallies]
        columns = map(Column, ("Of", "Taken from", "Fingerprint"), zip(*rows, strict=True))
        footnote = "The start of a SHA-256 digest. The order of the rows does not change it."
        return Table("Fingerprints", list(columns), footnote)


def _tally_of(findings: pd.DataFrame) -> str:
    if findings.empty:
        return "There are no open findings."
    counts = findings["severity"].value_counts()
    kinds = listing(f"{counts[name]} of {name} severity" for name in SEVERITIES if name in counts)
    gravest = findings["finding"][findings["severity"] == "high"][:1]
    return " ".join([f"Open findings: {kinds}.", *gravest])
