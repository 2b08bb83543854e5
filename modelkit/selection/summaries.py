"""What a selection shows when it is printed."""

import pandas as pd

from modelkit.core import formatting as fmt
from modelkit.core.summary import Column, Facts, Part, Summary, Table
from modelkit.core.wording import counted, listing
from modelkit.selection.criteria import COLUMNS, LABELS, style_of
from modelkit.selection.result import PathSelection, Selection, SubsetSelection

TITLES = {
    "forward": "Forward selection",
    "backward": "Backward elimination",
    "stepwise": "Stepwise selection",
    "subsets": "Best subsets",
}
SIGNS = {"add": "+", "drop": "−"}
SPELLED_OUT = 44
"""The longest list of terms that a table of subsets writes in full."""


def title_of(found: Selection) -> str:
    return f"{TITLES[found.method]} by {LABELS[found.criterion]}"


def rule_of(found: Selection) -> str:
    """The p-values at which terms enter and leave."""
    enter, stay = f"enter at {found.options.p_enter:g}", f"stay at {found.options.p_stay:g}"
    return {"forward": enter, "backward": stay}.get(found.method, f"{enter}, {stay}")


def _summary(found: Selection, table: Table) -> Summary:
    facts = [
        ("Model", found.best.title),
        (f"{found.best.unit.title()}s", fmt.short(found.best.n)),
        ("Chosen", f"{len(found.terms)} of {counted(len(found.candidates), 'term')}"),
        *([("Thresholds", rule_of(found))] if found.criterion == "p" else []),
        *([("Kept", listing(found.kept))] if found.kept else []),
    ]
    parts: list[Part] = [Facts(facts), table, found.stop, f"Chosen model: {found.best.formula}"]
    return Summary(title_of(found), found.formula, parts, [note for note in found.notes if note != found.stop])


def _measure(table: pd.DataFrame, criterion: str) -> Column:
    label = "Adj. R²" if criterion == "adj_r2" else LABELS[criterion]
    return Column(label, table[COLUMNS[criterion]], style_of(criterion))


def _fit_column(table: pd.DataFrame) -> Column:
    if "r_squared" in table:
        return Column("R²", table["r_squared"], fmt.decimals(4))
    return Column("Deviance", table["deviance"], fmt.decimals(2))


def move_labels(found: PathSelection) -> list[str]:
    start = "All terms" if found.method == "backward" else "Kept terms" if found.kept else "No terms"
    return [f"{SIGNS[row.action]} {row.term}" if row.step else start for row in found.tidy().itertuples()]


def path_summary(found: PathSelection) -> Summary:
    log, by_test = found.tidy(), found.criterion == "p"
    others = [
        f"{SIGNS[row.runner_up_action]} {row.runner_up}" if row.runner_up_action in SIGNS else ""
        for row in log.itertuples()
    ]
    measure = _measure(log, "aic" if by_test else found.criterion)
    columns = [
        Column("Step", log["step"]),
        Column("Move", move_labels(found)),
        *([Column("df", log["df"], fmt.counts)] if (log["df"].dropna() != 1).any() else []),
        Column(found.test, log["statistic"], fmt.decimals(2)),
        Column("p", log["p_value"], fmt.p_values),
        _fit_column(log),
        measure,
        Column("Runner-up", others),
        Column(f"Its {'p' if by_test else measure.label}", log["runner_up_value"], style_of(found.criterion)),
    ]
    tests = "F is the partial F test." if found.test == "F" else "Entry shows the score test, and removal Wald's."
    if len(log) == 1:
        return _summary(found, Table("Steps", [*columns[:2], _fit_column(log), measure]))
    reasons = "".join(f" Step {row.step}: {row.note}." for row in log.itertuples() if row.note)
    return _summary(found, Table("Steps", columns, f"{tests} The runner-up is the next best move.{reasons}"))


def subsets_summary(found: SubsetSelection) -> Summary:
    table, options = found.tidy(), found.options
    criteria = dict.fromkeys([*(["cp"] if "cp" in table and table["cp"].notna().all() else []), "bic", found.criterion])
    terms, footnote = _terms(table, by_size=options.by_size)
    columns = [
        Column("Size", [f"{row.size}{' *' * row.chosen}" for row in table.itertuples()]),
        *([Column("Rank", table["rank"], fmt.counts)] if options.n_best > 1 else []),
        _fit_column(table),
        *(_measure(table, criterion) for criterion in criteria),
        Column("Terms", terms),
    ]
    if table["rank"].isna().any():
        footnote += " The chosen subset is not the closest fit of its size, but has fewer coefficients."
    caption = "Closest fits of each size" if options.by_size else "Best subsets of any size"
    return _summary(found, Table(caption, columns, f"* Chosen by {LABELS[found.criterion]}.{footnote}"))


def _terms(table: pd.DataFrame, *, by_size: bool) -> tuple[list[str], str]:
    """Each subset in full, or, where that would not fit, as its difference from the leader before it."""
    full = [", ".join(terms) or "none" for terms in table["terms"]]
    if max(map(len, full)) <= SPELLED_OUT or len(table) == 1:
        return full, ""
    cells, leader = [], None
    for row, text in zip(table.itertuples(), full, strict=True):
        if leader:
            changes = [f"+{term}" for term in row.terms if term not in leader]
            text = " ".join(changes + [f"−{term}" for term in leader if term not in row.terms])
        cells.append(text)
        leader = row.terms if row.rank == 1 else leader
    above = "row above" if (table["rank"] == 1).all() else "last row of rank 1 above"
    return cells, f" Signs show how a subset differs from the {above if by_size else 'first'}."
