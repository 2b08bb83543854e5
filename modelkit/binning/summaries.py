"""What bins print, and their notes."""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from modelkit.binning.table import Binning
from modelkit.binning.woe import is_pure
from modelkit.core import formatting as fmt
from modelkit.core.summary import Column, Facts, Part, Role, Summary, Table
from modelkit.core.wording import listing
from modelkit.data.variables import declared_missing_notes

if TYPE_CHECKING:
    from modelkit.binning.bins import Bins

MOST_PRINTED = 6
MOST_SCREENED = 100


def binning_notes(bins: "Bins", binnings: Sequence[Binning]) -> list[str]:
    """What to know about the rows, and about some of the variables."""
    outcomes, weights = bins.target.outcomes, bins.target.weights
    notes = [f"The bad outcome is {outcomes}. A positive WOE means less risk than average.", *bins.row_notes]
    notes += [f"Each row counts {weights} times."] * (weights is not None)
    notes += declared_missing_notes(each.variable for each in binnings)
    edited = {edit.variable for edit in bins.edits}
    for each in binnings:
        if each.name in edited and each.shape in ("peak", "valley", "free"):
            notes.append(f"The bad rate of {each.name} is not monotone over its edited bins.")
        if empty := [one.label for one in each.bins if not one.count and one.role in ("values", "special")]:
            notes.append(f"{each.name} has no training rows in {listing(empty)}, so its WOE there is 0.")
    pure = [
        f"{each.name} ({each.bins[i].label})"
        for each in binnings
        for i in np.flatnonzero(is_pure(each.count, each.events) & (each.count > 0))
    ]
    if pure:
        cure = "smoothing" if bins.smoothing else "one added row at the overall bad rate"
        notes.append(f"Some bins have no bads or no goods, and only {cure} keeps their WOE finite: {listing(pure)}.")
    return notes


def bins_table(caption: str, heading: str, binnings: Sequence[Binning], footnote: str, **extra: Column) -> Table:
    """Each variable's bins under its name. An `extra` column has a value per bin; without one, IV is shown."""
    tables = [each.tidy() for each in binnings]
    roles: list[Role] = []
    for table in tables:
        roles += ["group", *["member"] * len(table)]  # type: ignore[list-item]

    def spread(values: Any, heads: Sequence[Any] = ()) -> list[Any]:
        members, groups = iter(values), iter(heads)
        return [next(members) if role == "member" else next(groups, None) for role in roles]

    def column(name: str) -> list[Any]:
        return [value for table in tables for value in table[name]]

    counts = fmt.decimals(1) if any(value % 1 for value in column("count") + column("events")) else fmt.counts
    columns = [
        Column("Bin", spread(column("bin"), [each.name for each in binnings])),
        Column(heading, spread(column("count")), counts),
        Column("Share", spread(column("share")), fmt.percents),
        Column("Bads", spread(column("events")), counts),
        Column("Bad rate", spread(column("event_rate")), fmt.percents),
        Column("WOE", spread(column("woe")), fmt.decimals(3)),
    ]
    columns += [Column(each.label, spread(each.values), each.style) for each in extra.values()] or [
        Column("IV", spread(column("iv"), [each.iv for each in binnings]), fmt.decimals(3))
    ]
    return Table(caption, columns, footnote, roles)


def screening_table(bins: "Bins", most: int | None = None) -> Table:
    table = bins._strongest(most)
    columns = [
        Column("Variable", table["variable"]),
        Column("Bins", table["bins"].astype(float), fmt.counts),
        Column("IV", table["iv"], fmt.decimals(3)),
        Column("CV IV", table["cv_iv"], fmt.decimals(3)),
        Column("Gini", table["gini"], fmt.decimals(3)),
        Column("Missing", table["missing_share"], fmt.percents),
        Column("Trend", table["trend"]),
        *[Column("Flag", table["flag"])] * bool((table["flag"] != "").any()),
    ]
    footnote = "CV IV is measured on rows held out from the automatic binning: near 0 or below, the IV is chance."
    footnote += " Edited variables have none." * bool(bins.edits)
    if len(table) < len(bins.candidates):
        footnote += f" Shown are the strongest {len(table)} of {len(bins.candidates):,}; screening() has all."
    return Table("Screening", columns, footnote)


def edit_tables(bins: "Bins", used: Collection[str] | None = None) -> list[Table]:
    """The log, with the values of the variables that a card has `used`, or else of those that are shown."""
    if not bins.edits:
        return []
    edits = bins.edits_showing([each.name for each in bins.shown] if used is None else used)
    rows = [(edit.variable, edit.description, edit.why) for edit in edits]
    return [Table("Manual edits", list(map(Column, ("Variable", "Change", "Why"), zip(*rows, strict=True))))]


def every_bin(bins: "Bins") -> Table:
    return bins_table("Bins", bins.target.heading, bins.shown, "A range includes its lower edge.")


def row_facts(bins: "Bins") -> list[tuple[str, str]]:
    count, events = bins.totals
    return [
        (bins.target.heading, fmt.short(count)),
        ("Bads", f"{fmt.short(events)} ({fmt.percent(events / count)})"),
    ]


def binning_summary(binning: Binning) -> Summary:
    """One variable, which does not know whether its counts are of rows or of weights."""
    if not binning.count.any():
        return Summary(f"Bins of {binning.name}", "", ["; ".join(each.label for each in binning.bins)], ())
    footnote = "A range includes its lower edge." * (not binning.categorical)
    return Summary(f"Bins of {binning.name}", "", [bins_table("", "Count", [binning], footnote)], ())


def bins_summary(bins: "Bins", most: float = MOST_PRINTED) -> Summary:
    facts = Facts([*row_facts(bins), ("Variables", str(len(bins.candidates))), ("Smoothing", f"{bins.smoothing:g}")])
    parts: list[Part] = [facts, screening_table(bins, MOST_SCREENED), *edit_tables(bins)]
    if len(bins.shown) > most:
        parts.append("tidy() lists every bin, and mk.plot draws them.")
    elif bins.shown:
        parts.append(every_bin(bins))
    return Summary("Weight-of-evidence bins", bins.formula, parts, bins.notes)
