"""The model document: a card and its checks, in the order that a validation team reads them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, TypeVar

import pandas as pd

from modelkit.core.errors import warn
from modelkit.core.notes import Note, Template
from modelkit.core.result import Result
from modelkit.core.summary import Bullets, Column, Table
from modelkit.evaluation import fingerprints
from modelkit.evaluation.card_checks import card_findings
from modelkit.evaluation.card_validation import CardValidation
from modelkit.evaluation.cutoffs import Cutoffs
from modelkit.evaluation.findings import SEVERITIES, Finding, findings_table
from modelkit.evaluation.monitor import Monitoring
from modelkit.reporting.section import Piece, Section, section_of
from modelkit.reporting.sections import card_checks
from modelkit.reporting.sections.card_chapters import card_chapters, limitations_of, reasons_chapter
from modelkit.reporting.sections.scorecards import card_headlines, card_method
from modelkit.scorecards.card import Scorecard

Check = TypeVar("Check")

NO_VALIDATION = Template("no_validation", "This document has no validation of the card.")
NO_OPEN_FINDINGS = Template("finding_none_open", "There are no open findings.")
OPEN_FINDINGS = Template("finding_open", "Open findings: {severities:and}.", each={"severities": "{} of {} severity"})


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
    """The fingerprint of the card that an item is, or is about; "" for any other item."""
    if isinstance(item, CardValidation | Monitoring | Cutoffs):
        item = item._adapter.model
    elif isinstance(item, Document):
        item = item.card
    return fingerprints.card_fingerprint(item) if isinstance(item, Scorecard) else ""


def _concerns(item: object, card: Scorecard) -> bool:
    return not isinstance(item, Scorecard) and _fingerprint(item) == _fingerprint(card)


def card_tags(items: Sequence[Any]) -> list[str]:
    """A suffix for each item's titles, which names its card if a check could be taken for that of another card."""
    pairs = [(_fingerprint(item), item) for item in items]
    cards = {card for card, item in pairs if isinstance(item, Scorecard | Document)}
    checked = {card for card, item in pairs if card and not isinstance(item, Scorecard)}
    if cards and checked - cards:
        warn("A validation, cut-off or monitoring in this report was worked out for a card that is not in it.")
    ambiguous = checked and len(cards | checked) > 1
    return [f" (card {card[:8]})" if card and ambiguous else "" for card, _ in pairs]


@dataclass(frozen=True, eq=False)
class Document:
    card: Scorecard
    checks: Sequence[Result]

    @property
    def title(self) -> str:
        return f"Model document: a scorecard for {self.card.bins._target.outcomes}"

    def _of(self, kind: type[Check]) -> list[Check]:
        return [each for each in self.checks if isinstance(each, kind)]

    def sections(self) -> Iterator[Section]:
        """A chapter that has no input is left out."""
        card, validations, monitorings = self.card, self._of(CardValidation), self._of(Monitoring)
        findings = self._findings()
        yield Section("Open findings", "", [card_checks.open_findings(findings)], card_headlines(card))
        for title, pieces in card_chapters(card).items():
            yield Section(title, "", pieces, (), card_method(card) if title == "The model" else ())
        for validation in validations:
            headlines = card_checks.validation_headlines(validation)
            for i, (title, pieces) in enumerate(card_checks.validation_parts(validation).items()):
                yield Section(title, "", pieces, () if i else headlines)
        for cutoffs in self._of(Cutoffs):
            yield replace(section_of(cutoffs, ()), formula="")
        yield Section("Reasons", "", reasons_chapter(card))
        shifts: list[Piece] = [each._stability_table(name) for each in validations for name in each._new_samples]
        shifts += [piece for each in monitorings for piece in card_checks.monitoring_pieces(each)]
        if shifts:
            yield Section("Stability", "", shifts, list(map(card_checks.monitoring_headline, monitorings)))
        notes = [*card.notes, *(note for each in validations for note in each.notes)]
        closing: list[Piece] = [Bullets("Limits", limitations_of(card)), Bullets("Notes", notes), self._fingerprints()]
        yield Section("Limits and fingerprints", "", closing, _count_by_severity(findings))

    def _findings(self) -> pd.DataFrame:
        validations, monitorings = self._of(CardValidation), self._of(Monitoring)
        findings = list(card_findings(self.card))
        findings += [finding for each in validations for finding in each._findings()]
        findings += [finding.about("Rows monitored") for each in monitorings for finding in each._findings()]
        if not validations and not any(each._has_outcomes for each in monitorings):
            findings.append(Finding("high", "Discrimination", NO_VALIDATION()))
        return findings_table(findings)

    def _fingerprints(self) -> Table:
        card = self.card
        rows = [
            ("The card", "Bins, points and scaling", fingerprints.card_fingerprint(card)),
            ("Training data", "Counts in every candidate's finest bins", card.bins._fingerprint),
        ]
        if card.bins.rows is not None and card.bins.rows.batches.in_memory:
            every_value = fingerprints.rows_fingerprint(card.bins.rows.whole())
            rows.append(("Training data", "Every value of every row", every_value))
        samples = [(name, each._samples[name]) for each in self._of(CardValidation) for name in each._new_samples]
        samples += [("Rows monitored", each._sample) for each in self._of(Monitoring)]
        for name, sample in samples:
            rows.append((name, "Counts by score and by bin", fingerprints.counts_fingerprint(sample.overall)))
        columns = map(Column, ("Of", "Taken from", "Fingerprint"), zip(*rows, strict=True))
        footnote = "The start of a SHA-256 digest. The order of the rows does not change it."
        return Table("Fingerprints", list(columns), footnote)


def _count_by_severity(findings: pd.DataFrame) -> list[Note]:
    """How many findings are open, and then the worst, if its severity is high."""
    if findings.empty:
        return [NO_OPEN_FINDINGS()]
    counts = findings["severity"].value_counts()
    total = OPEN_FINDINGS(severities=[(counts[name], name) for name in SEVERITIES if name in counts])
    return [total, findings["finding"].iloc[0]] if "high" in counts else [total]
