"""A card as an Excel workbook."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from modelkit.core.errors import ModelkitError
from modelkit.core.options import require_type
from modelkit.evaluation import cutoffs as deciding
from modelkit.evaluation.card_validation import CardValidation
from modelkit.evaluation.validate import validate
from modelkit.exports.calculator import REFUSED, points_format, rules_table, write_calculator
from modelkit.exports.sheets import Book
from modelkit.scorecards.card import Scorecard
from modelkit.scorecards.scoring import USUAL_REASONS, reason_count

MOST_TESTED_VARIABLES = 200
"""The test cases have rows and a column for each variable: with this many, about a million cells."""
_COUNTS = "n count events approved goods bads"
_SHARES = "event_rate share predicted gain approval_rate bad_rate predicted_bad_rate declined_bad_rate"
_FIGURES = "woe iv training_iv psi auc auc_low auc_high gini ks brier lift binomial_p jeffreys_p approval_ratio"
_SHOWN = {
    **dict.fromkeys(_COUNTS.split(), "#,##0"),
    **dict.fromkeys(_SHARES.split(), "0.0%"),
    **dict.fromkeys(_FIGURES.split(), "0.000"),
    **dict.fromkeys(["achieved_iv", "refitted_iv", "iv_drop_p", "approval_p"], "0.000"),
    **dict.fromkeys(["mean_score", "profit"], "#,##0.0"),
    "points_lost": "0.00",
    "profit_per_applicant": "#,##0.000",
}
_WORDS = {
    **{word: word.upper() for word in ("woe", "iv", "psi", "auc", "ks")},
    **{"n": "rows", "count": "rows", "events": "bads", "event": "bad", "cutoff": "cut-off", "gain": "bads so far"},
}
_SAMPLES = "sample n events event_rate predicted auc auc_low auc_high gini ks brier jeffreys_p psi"
_BANDS = "band lower upper count events event_rate predicted lift gain binomial_p jeffreys_p"
_SEGMENTS = (
    "segment n events event_rate predicted auc auc_low auc_high mean_score approval_rate approval_ratio approval_p"
)
_VARIABLES = "variable training_iv achieved_iv iv_drop_p refitted_iv psi reversals"


def as_workbook(
    card: Scorecard,
    *,
    reasons: int = USUAL_REASONS,
    validation: CardValidation | None = None,
    cutoffs: deciding.Cutoffs | None = None,
) -> bytes:
    validation = validate(card) if validation is None else validation
    require_type("validation=", validation, CardValidation, "the result of mk.validate for this card")
    cutoffs = deciding.cutoffs(card) if cutoffs is None else cutoffs
    require_type("cutoffs=", cutoffs, deciding.Cutoffs, "the result of mk.cutoffs for this card")
    for option, other in {"validation": validation.card, "cutoffs": cutoffs.model}.items():
        if not (isinstance(other, Scorecard) and _same_scores(card, other)):
            raise ModelkitError(f"{option}= was worked out for another model. Work it out again for this card.")
    book, shown, table = Book(), _SHOWN | {"points": points_format(card)}, card.tidy()
    write_calculator(book, book.sheet("Calculator"), card, reason_count(reasons))
    _listing(book, "Points", _points(card, table), shown)
    _listing(book, "Bins", table[["variable", "bin", "count", "share", "events", "event_rate", "woe", "iv"]], shown)
    _tables(book, "Validation", _validation_tables(validation), validation.notes)
    _tables(book, "Cut-offs", _cutoff_tables(cutoffs), cutoffs.notes)
    _test_cases(book, card, reasons)
    _listing(book, "Rules", rules_table(card), {})
    return book.content()


def _test_cases(book: Book, card: Scorecard, reasons: int) -> None:
    sheet = book.sheet("Test cases")
    if len(card.variables) > MOST_TESTED_VARIABLES:
        note = f"With over {MOST_TESTED_VARIABLES} variables, the cases would swamp a sheet. Use card.test_cases()."
        book.put(sheet, 0, 0, note, "note")
    else:
        book.table(sheet, 0, card.test_cases(reasons=reasons))
        sheet.freeze_panes(1, 2)


def _same_scores(card: Scorecard, other: Scorecard) -> bool:
    columns = ["variable", "bin", "points"]
    return card.scaling == other.scaling and card.tidy()[columns].equals(other.tidy()[columns])


def _heading(name: str) -> str:
    words = " ".join(_WORDS.get(word, word) for word in name.split("_"))
    return words[0].upper() + words[1:]


def _points(card: Scorecard, table: pd.DataFrame) -> pd.DataFrame:
    """The calculator reads these columns by their places."""
    points = table["points"]
    return table[["variable", "bin"]].assign(
        points=points.astype(object).where(points.notna(), REFUSED) if points.hasnans else points,
        points_lost=np.concatenate([each.losses for each in card.characteristics]),
        reason=table["reason"],
        seen_in_training=np.where(table["count"] > 0, "Yes", "No"),
    )


def _listing(book: Book, name: str, table: pd.DataFrame, shown: Mapping[str, str]) -> None:
    sheet = book.sheet(name)
    book.table(sheet, 0, table, shown=shown, heading=_heading, grouped=True)
    sheet.freeze_panes(1, 0)
    sheet.repeat_rows(0)


def _tables(book: Book, name: str, tables: Mapping[str, pd.DataFrame], notes: Iterable[str]) -> None:
    sheet, row = book.sheet(name), 0
    book.put(sheet, 0, 0, name, "title")
    for row, note in enumerate(notes, 1):
        book.put(sheet, row, 0, note, "note")
    for caption, table in tables.items():
        book.put(sheet, row + 2, 0, caption, "caption")
        row = book.table(sheet, row + 3, table.dropna(axis=1, how="all"), shown=_SHOWN, heading=_heading) - 1


def _validation_tables(checked: CardValidation) -> dict[str, Any]:
    tables = {"Samples, with 95% limits of the AUC": checked.samples()[_SAMPLES.split()]}
    tables |= {f"Score bands: {name}": checked.tidy(name)[_BANDS.split()] for name in checked.counted}
    if len(checked.counted) > 1:
        tables[f"Variables: {checked.main}"] = checked.variables().rename(columns={"iv": "refitted_iv"})[
            _VARIABLES.split()
        ]
    if checked.by is not None:
        tables[f"Segments by {checked.by}: {checked.main}"] = checked.segments()[_SEGMENTS.split()]
    return tables


def _cutoff_tables(found: deciding.Cutoffs) -> dict[str, Any]:
    every = found.tidy()
    tables = {} if found.chosen is None else {"The chosen cut-off": found.glance()[every.columns]}
    if found.swapped is not None:
        tables["Swap sets"] = found.swaps()
    return tables | {"Every cut-off: a score at or above it is approved": every[1:]}
