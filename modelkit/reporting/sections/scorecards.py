"""The sections of bins and of scorecards."""

from collections.abc import Sequence

from modelkit.binning.bins import Bins
from modelkit.binning.summaries import edit_tables, every_bin, row_facts, screening_table
from modelkit.core import formatting as fmt
from modelkit.core.summary import Bullets, Facts
from modelkit.core.wording import agreeing, counted, listing
from modelkit.plots.charts import chart_of
from modelkit.reporting.section import Piece, Section, Subheading, section_of
from modelkit.scorecards.card import (
    Scorecard,
    card_facts,
    card_title,
    change_tables,
    coefficient_tables,
    left_out_tables,
    points_table,
)
from modelkit.scorecards.reasons import BASELINES


def _binning_method(bins: Bins) -> list[tuple[str, str]]:
    def settings(option: str) -> str:
        values = dict.fromkeys(getattr(each.limits, option) for each in bins.candidates.values())
        return listing((value if isinstance(value, str) else f"{value:g}" for value in values), last="or")

    limits = ", ".join(
        f"{name}={settings(name)}" for name in ("trend", "max_bins", "min_share", "min_events", "objective")
    )
    return [
        ("Rows used", ". ".join([fmt.short(bins.totals.n), " ".join(bins.row_notes)]).removesuffix(". ")),
        ("Binning", f"{limits}, smoothing={bins.smoothing:g}; {counted(len(bins.edits), 'manual edit')}."),
    ]


def _selection_method(card: Scorecard) -> str:
    recipe = card.recipe
    settings = [f"min_iv={recipe.min_iv:g}", *[f"criterion={recipe.criterion}"] * (card.method == "woe")]
    settings += [f"max_terms={recipe.max_terms}"] * (recipe.max_terms is not None)
    forced = counted(len(recipe.keep), "variable") if recipe.keep else "no variable"
    return f"{', '.join(settings)}; {forced} forced in by keep=."


@section_of.register
def bins_section(bins: Bins, others: Sequence[object]) -> Section:
    table = bins.screening()
    excluded = [name for name, each in bins.candidates.items() if each.flag and each.flag.excludes]
    top = [f"{row.variable} ({row.iv:.2f})" for row in table[~table["variable"].isin(excluded)][:3].itertuples()]
    findings = [
        f"By information value, the strongest {agreeing(len(top), 'variable is', 'variables are')} {listing(top)}."
    ] * bool(top)
    if flagged := [f"{row.variable} ({row.flag})" for row in table.itertuples() if row.flag not in ("", "no split")]:
        findings.append(f"Screening flags {listing(flagged)}.")
    cards = [
        other
        for other in others
        if isinstance(other, Scorecard) and other.bins.edits == bins.edits and other.bins.totals == bins.totals
    ]
    pieces: list[Piece] = [Facts(row_facts(bins)), screening_table(bins), chart_of(bins, "iv")]
    if cards:
        # A card of these bins shows those that it uses, and the values of the others stay off its page.
        bins = bins.redacted({name for card in cards for name in card.variables})
    pieces += edit_tables(bins)
    if bins.shown and not cards:
        pieces += [chart_of(bins, "bins"), every_bin(bins)]
    pieces.append(Bullets("Notes", bins.notes))
    return Section("Weight-of-evidence bins", bins.formula, pieces, findings, _binning_method(bins))


@section_of.register
def card_section(card: Scorecard, others: Sequence[object]) -> Section:
    row = card.glance().iloc[0]
    widest = sorted(card.characteristics, key=lambda each: each.span[0] - each.span[1])[:3]
    ranges = [f"{each.name} ({fmt.short(each.span[1] - each.span[0], 3)})" for each in widest]
    finding = (
        f"The card{' with inferred rejects' * bool(card.inferred)} uses {row.n_variables} of "
        f"{counted(row.n_candidates, 'candidate')}, with an AUC of {row.auc:.3f} on its own training rows. "
        f"The most points are at stake in {listing(ranges)}."
    )
    logged = any(isinstance(other, Bins) and other.edits == card.bins.edits for other in others)
    pieces: list[Piece] = [
        card_facts(card),
        *change_tables(card),
        Subheading("The points"),
        points_table(card),
        chart_of(card, "points"),
        chart_of(card, "scores"),
        Subheading("How the card was made"),
        chart_of(card, "bins"),
        *([] if logged else edit_tables(card.bins, card.variables)),
        *coefficient_tables(card),
        *left_out_tables(card),
        Bullets("Notes", card.notes),
    ]
    method = [
        *_binning_method(card.bins),
        ("Selection", _selection_method(card)),
        (
            "Fit",
            "A logit on WOE columns"
            if card.method == "woe"
            else "All bins' points together, with a smoothness penalty",
        ),
        ("Scaling", str(card.scaling)),
        (
            "Reasons",
            f"Points lost against {BASELINES[card.baseline]}" + ("" if card.cutoff is None else f" of {card.cutoff:g}"),
        ),
    ]
    return Section(card_title(card), card.formula, pieces, [finding], method)
