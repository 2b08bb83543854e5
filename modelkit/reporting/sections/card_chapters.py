"""The chapters of the model document that need nothing but the card."""

import numpy as np

from modelkit.binning.bins import edit_tables, screening_table
from modelkit.core import formatting as fmt
from modelkit.core.summary import Column, Table
from modelkit.core.wording import counted
from modelkit.plots.charts import chart_of
from modelkit.reporting.section import Equation, Piece
from modelkit.reporting.sections.scorecards import WITH_REJECTS, baseline_name
from modelkit.scorecards.card import (
    Scorecard,
    card_facts,
    change_tables,
    coefficient_tables,
    left_out_tables,
    override_notes,
    points_style,
    points_table,
)
from modelkit.scorecards.scoring import UNSEEN_RULES, USUAL_REASONS

KINDS = {"number": "number", "ordered": "ordered levels", "category": "category"}


def card_chapters(card: Scorecard) -> dict[str, list[Piece]]:
    """The pieces under each heading."""
    return {
        "The data": [_data_sentence(card), *card.bins._row_notes, _inputs_table(card)],
        "Candidates": [screening_table(card.bins), chart_of(card, "iv"), *left_out_tables(card)],
        "Bins": [chart_of(card, "bins"), *edit_tables(card.bins, card.variables)],
        "The model": [
            Equation(card.formula),
            card_facts(card),
            *override_notes(card),
            *coefficient_tables(card),
            *([] if card._terms else ["All bins' points were fitted together, in one penalized logit."]),
            *change_tables(card),
        ],
        "Scaling and points": [
            *_scaling(card),
            points_table(card),
            chart_of(card, "points"),
            chart_of(card, "scores"),
        ],
    }


def _data_sentence(card: Scorecard) -> str:
    target, (count, events) = card.bins._target, card.bins._totals
    sentences = [
        f"The card was built on {counted(count, target.unit)}.",
        f"A bad is a row with {target.outcomes}: there are {fmt.short(events)}, or {fmt.percent(events / count)}.",
    ]
    return " ".join([*sentences, WITH_REJECTS()] if card._inferred else sentences)


def _inputs_table(card: Scorecard) -> Table:
    table, binnings = card.bins.screening().set_index("variable").loc[card.variables], card._table.binnings
    codes = [[code for one in each.bins for code in one.special] for each in binnings]
    columns = [
        Column("Input", card.variables),
        Column("Type", table["kind"].map(KINDS)),
        Column("Missing", table["missing_share"], fmt.percents),
        Column("Fewest points", [each.span[0] for each in card._characteristics], points_style(card)),
        Column("Most points", [each.span[1] for each in card._characteristics], points_style(card)),
    ]
    if any(codes):
        columns.insert(3, Column("Special codes", [", ".join(map(str, special)) for special in codes]))
    return Table("The inputs that scoring needs", columns)


def _scaling(card: Scorecard) -> list[Piece]:
    scaling, scores = card.scaling, card._distribution.scores
    step = scaling.pdo * max(np.ceil(np.ptp(scores) / scaling.pdo / 8), 1)
    steps = np.arange(np.floor((scores[0] - scaling.points) / step), np.ceil((scores[-1] - scaling.points) / step) + 1)
    round_scores = scaling.points + step * steps
    probabilities = [fmt.percent(each, 2) for each in scaling.probability(round_scores)]
    columns = [
        Column("Score", round_scores, fmt.counts),
        Column("Goods to bads", list(map(_odds, np.exp(np.clip(-scaling.log_odds(round_scores), -700, 700))))),
        Column("Probability of a bad", probabilities, fmt.percents),
    ]
    centred = f"score {'+' if scaling.offset < 0 else '-'} {abs(scaling.offset):.7g}"
    return [
        f"The scale is {scaling}. The probability of a bad follows from the score:",
        Equation(f"probability = 1 / (1 + exp(({centred}) / {scaling.factor:.7g}))"),
        Table("What a score means", columns),
    ]


def _odds(odds: float) -> str:
    return f"{fmt.short(odds, 3)} to 1" if odds >= 1 else f"1 to {fmt.short(1 / odds, 3)}"


def reasons_chapter(card: Scorecard) -> list[Piece]:
    table = sorted(card._characteristics, key=lambda each: -np.nanmax(each.losses))
    texts = [dict.fromkeys(np.array(each.reasons)[each.losses > 0]) for each in table]
    columns = [
        Column("Variable", [each.name for each in table]),
        Column("Baseline", [each.baseline for each in table], fmt.decimals(1)),
        Column("Largest loss", [np.nanmax(each.losses) for each in table], fmt.decimals(1)),
        Column("Training rows that lose", [each.share_losing for each in table], fmt.percents),
    ]
    if any(text != each.name for each in table for text in each.reasons):
        columns.insert(1, Column("Wording", ["; ".join(wordings) for wordings in texts]))
    return [
        f"An applicant's reasons are the variables that lose the most points against {baseline_name(card)}. The "
        f"largest loss comes first, and usually {USUAL_REASONS} reasons are given. A variable that loses nothing is "
        "never a reason, and no wording is given twice.",
        Table("Reasons, the largest possible loss first", columns),
    ]


def limitations_of(card: Scorecard) -> list[str]:
    limitations = [
        "The outcomes of the rejects are assumed, not observed."
        if card._inferred
        else "The card knows only rows with an outcome, so it has not seen applicants who were declined.",
        "A probability is that of a bad as the training data defines it, over the same time and in similar conditions.",
        "Points add up, so the card has no interactions. A number beyond the training range falls in the end bin.",
        f"A level, or a missing value, that did not occur in training gets {UNSEEN_RULES[card._options.unseen]}.",
    ]
    if (decimals := card.scaling.decimals) is not None:
        precision = counted(decimals, "decimal") if decimals else "whole numbers"
        limitations.append(f"Points are rounded to {precision}, and performance is that of the rounded card.")
    return limitations
