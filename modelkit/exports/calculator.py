"""The sheet that scores one applicant. Its formulas read the Points and Rules sheets, and hold no points themselves."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd
from rich.cells import cell_len

from modelkit.binning.table import exact
from modelkit.data.bin_rules import BinRules
from modelkit.data.levels import PADDING
from modelkit.exports.sheets import Sheet, is_cell_number
from modelkit.scorecards.card import Scorecard
from modelkit.scorecards.cases import example
from modelkit.scorecards.points import Characteristic

REFUSED = "No score"
MOST_PADDING = 255
TOP = 5
"""The row of the first variable. Rows count from 1 here, as they do in formulas."""
_TEXT, _NUMBER = ("left", "indented"), ("right",)
_HEADINGS = {
    "Variable": (),
    "Value": (),
    "Bin": _TEXT,
    "Points": _NUMBER,
    "Points lost": _NUMBER,
    "Reason": _TEXT,
    "Seen in training": _TEXT,
    "Row of Points": _NUMBER,
    "Rank": _NUMBER,
    "Without repeats": _NUMBER,
    "Value, trimmed": _TEXT,
}


@dataclass(frozen=True)
class _Lookup:
    """One variable's bin rules, as rows of the Rules sheet and as the formulas that read those."""

    rules: BinRules
    points_row: int
    """Where its bins start on the Points sheet."""
    rules_row: int

    def rows(self) -> list[tuple[str, str, Any, int]]:
        name, first = self.rules.variable.name, self.points_row
        equalities = [(name, "is", value, first + bin) for value, bin in self.rules.by_equality.items()]
        return equalities + [(name, "is at least", edge, first + i) for i, edge in enumerate(self.rules.edges, 1)]

    def _cells(self, column: str, count: int, skip: int = 0) -> str:
        first = self.rules_row + skip
        return f"Rules!${column}${first}:${column}${first + count - 1}"

    @property
    def levels(self) -> str:
        """The cells that hold the levels, without their other spellings."""
        return self._cells("C", len(self.rules.listed))

    @property
    def holds_text(self) -> bool:
        return self.rules.categorical and not all(map(is_cell_number, self.rules.listed))

    def trimmed(self, cell: str) -> str:
        """The value to look up. Excel's own TRIM would also shorten the spaces between words."""
        variable = self.rules.variable
        longest = max((len(str(level)) for level in self.rules.listed), default=0) + MOST_PADDING
        positions = f"ROW(Rules!$A$1:$A${longest})"
        padding = "&".join(f"CHAR({ord(each)})" if each.isascii() else f'"{each}"' for each in PADDING)
        not_padding = f"ISERROR(FIND(MID({cell},{positions},1),{padding}))*({positions}<=LEN({cell}))"
        last = f"SUMPRODUCT(MAX({not_padding}*{positions}))"
        first = f"{longest + 1}-SUMPRODUCT(MAX({not_padding}*({longest + 1}-{positions})))"
        trimmed = f"MID(LEFT({cell},{last}),{first},{longest})"
        if variable.spellings.padded:
            trimmed = f"IF(SUMPRODUCT(--EXACT({self.levels},{cell}))>0,{cell},{trimmed})"
        if self.rules.categorical and not self.holds_text and variable.numeric:
            trimmed = f"IFERROR(VALUE({cell}),{trimmed})"
        return f'IF(ISTEXT({cell}),{trimmed},IF(ISBLANK({cell}),"",{cell}))'

    def row_of_points(self, typed: str, trimmed: str) -> str:
        """0 for text among numbers. Excel's lookups ignore case and read * and ? as wildcards, so none is used."""
        rules, numeric = self.rules, self.rules.variable.numeric
        equalities = len(rules.by_equality)
        if rules.edges:
            row = f"{self.points_row}+SUMPRODUCT(--({trimmed}>={self._cells('C', len(rules.edges), equalities)}))"
        else:
            row = str(self.points_row + rules.rules[-1].bin)
        if equalities:
            values = self._cells("C", equalities)
            equal = f"({values}={trimmed})" if numeric and not self.holds_text else f"EXACT({values},{trimmed})"
            row = f"IF(SUMPRODUCT(--{equal})>0,SUMPRODUCT(MAX({equal}*{self._cells('D', equalities)})),{row})"
        if not rules.categorical:
            row = f"IF(ISNUMBER({trimmed}),{row},0)"
        # Among texts, the rules say what a blank one is.
        missing = f"LEN({trimmed})=0" if numeric else f"ISBLANK({typed})"
        return f"IF({missing},{self.points_row + rules.missing_bin},{row})"


def _lookups(card: Scorecard) -> Iterator[_Lookup]:
    points_row = rules_row = 2
    for binning in card._table.binnings:
        yield (lookup := _Lookup(binning.rules, points_row, rules_row))
        points_row, rules_row = points_row + len(binning.bins), rules_row + len(lookup.rows())


def rules_table(card: Scorecard) -> pd.DataFrame:
    """What leads to each row of the Points sheet."""
    rows = [row for lookup in _lookups(card) for row in lookup.rows()]
    table = pd.DataFrame(rows, columns=["variable", "rule", "value", "row_of_points"], dtype=object)
    return table.astype({"row_of_points": int})


def points_format(card: Scorecard) -> str:
    decimals = 2 if card.scaling.decimals is None else card.scaling.decimals
    return f"0.{'0' * decimals}".rstrip(".")


def write_calculator(sheet: Sheet, card: Scorecard, reasons: int) -> None:
    """It opens on an applicant in the commonest bins."""
    sheet.put(0, 0, "Score an applicant", "title")
    sheet.put(1, 0, "Type in the shaded cells. Leave one empty for a missing value. Case matters.", "note")
    for column, (heading, align) in enumerate(_HEADINGS.items()):
        sheet.put(TOP - 2, column, heading, "head", *align)
        sheet.widen(column, len(heading))
    bins = [int(each.count.argmax()) for each in card._table.binnings]
    applicant = {each.name: example(each.rules, bin) for each, bin in zip(card._table.binnings, bins, strict=True)}
    for i, (each, lookup) in enumerate(zip(card._characteristics, _lookups(card), strict=True)):
        _write_input(sheet, TOP + i, each, lookup, applicant[each.name], bins[i])
        _write_points(sheet, TOP + i, each, bins[i], points_format(card))
    _write_ranks(sheet, card, bins)
    _write_results(sheet, card, card.score_one(applicant, reasons=reasons), reasons)


def _write_input(sheet: Sheet, row: int, each: Characteristic, lookup: _Lookup, value: Any, bin: int) -> None:
    rules = lookup.rules
    sheet.put(row - 1, 0, each.name)
    sheet.put(row - 1, 1, value, "input", number_format="@" if lookup.holds_text else "General")
    if rules.categorical and rules.listed:
        sheet.offer_choices(row - 1, 1, lookup.levels)
    if isinstance(value, str) and value not in rules.variable.spellings.padded:
        value = value.strip(PADDING)
    sheet.formula(f"K{row}", lookup.trimmed(f"B{row}"), value, "note", *_TEXT)
    sheet.formula(f"H{row}", lookup.row_of_points(f"B{row}", f"K{row}"), lookup.points_row + bin, "note")
    contents = {
        0: [each.name, "Probability of a bad"],
        1: [*map(str, rules.listed), *each.reasons, " " * 12],
        2: [one.label for one in each.binning.bins],
        5: each.reasons,
    }
    for column, texts in contents.items():
        sheet.widen(column, max(map(cell_len, texts)))


def _write_points(sheet: Sheet, row: int, each: Characteristic, bin: int, number_format: str) -> None:
    label, points, lost, reason, seen = (f"INDEX(Points!${column}:${column},H{row})" for column in "BCDEF")
    points = f'IF(H{row}=0,"{REFUSED}",IF(ISNUMBER({points}),{points},"{REFUSED}"))'
    loss = max(float(each.losses[bin]), 0)
    sheet.formula(f"C{row}", f'IF(H{row}=0,"Not a number",{label})', each.binning.bins[bin].label, *_TEXT)
    sheet.formula(f"D{row}", points, each.points[bin], *_NUMBER, number_format=number_format)
    sheet.formula(f"E{row}", f"IF(ISNUMBER(D{row}),MAX({lost},0),0)", loss, number_format="0.00;;")
    sheet.formula(f"F{row}", f'IF(E{row}>0,{reason},"")', each.reasons[bin] if loss else "", *_TEXT)
    sheet.formula(f"G{row}", f'IF(H{row}=0,"No",{seen})', "Yes", *_TEXT)


def _columns(card: Scorecard, letters: str) -> list[str]:
    """The cells of all the variables, in each of some columns."""
    return [f"${letter}${TOP}:${letter}${TOP + len(card.variables) - 1}" for letter in letters]


def _write_ranks(sheet: Sheet, card: Scorecard, bins: list[int]) -> None:
    """Equal losses rank in the order of the card. Of the variables that give the same wording, the first counts."""
    losses, texts, ranks = _columns(card, "EFI")
    lost = [each.losses[bin] for each, bin in zip(card._characteristics, bins, strict=True)]
    given = set()
    for position, i in enumerate(sorted(range(len(lost)), key=lambda i: -lost[i]), 1):
        row, rank, text = TOP + i, position if lost[i] > 0 else 0, card._characteristics[i].reasons[bins[i]]
        ranking = f"SUMPRODUCT(--({losses}>E{row}))+SUMPRODUCT(--($E${TOP}:E{row}=E{row}))"
        sheet.formula(f"I{row}", f"IF(E{row}>0,{ranking},0)", rank, "note", number_format="0;;")
        is_first = f"SUMPRODUCT(EXACT({texts},F{row})*({ranks}>0)*({ranks}<I{row}))=0"
        kept = 0 if text in given else rank
        sheet.formula(f"J{row}", f"IF(AND(I{row}>0,{is_first}),I{row},0)", kept, "note", number_format="0;;")
        given.add(text)


def _write_results(sheet: Sheet, card: Scorecard, scored: dict[str, Any], reasons: int) -> None:
    points, texts, seen, ranks, distinct_ranks = _columns(card, "DFGIJ")
    scaling, first = card.scaling, TOP + len(card.variables) + 1
    score, total = f"B{first}", f"ROUND(SUM({points}),{scaling.decimals})" if scaling.decimals else f"SUM({points})"
    total = f'IF(COUNT({points})={len(card.variables)},{total},"{REFUSED}")'
    odds = f"{exact(scaling.odds)}*2^MIN(({score}-({exact(scaling.points)}))/{exact(scaling.pdo)},950)"
    results = [
        ("Score", total, scored["score"], points_format(card)),
        ("Probability of a bad", f'IF(ISNUMBER({score}),1/(1+{odds}),"{REFUSED}")', scored["probability"], "0.00%"),
        ("Unseen value", f'IF(COUNTIF({seen},"No")>0,"Yes","No")', "No", "General"),
    ]
    for i in range(1, reasons + 1):
        rank = f"SMALL({distinct_ranks},COUNTIF({distinct_ranks},0)+{i})"
        formula = f'IF(ISNUMBER({score}),IFERROR(INDEX({texts},MATCH({rank},{ranks},0)),""),"")'
        results.append((f"Reason {i}", formula, scored[f"reason_{i}"], "General"))
    for row, (name, formula, value, number_format) in enumerate(results, first):
        styles = ("left", "caption") if row == first else ("left",)
        sheet.put(row - 1, 0, name, "caption")
        sheet.formula(f"B{row}", formula, value, *styles, number_format=number_format)
