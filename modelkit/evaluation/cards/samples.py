"""From the user's table to its counts, with notes on the rows that were left out or are unusual."""

from dataclasses import replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logit

from modelkit.binning.rows import RawRows, read_values
from modelkit.binning.unseen import unseen_sentence
from modelkit.core.arrays import Array
from modelkit.core.errors import DataError, ModelkitError, warn
from modelkit.core.formatting import percent, short
from modelkit.core.wording import agreeing, counted, quoted
from modelkit.data.columns import Coded, clean
from modelkit.data.frames import ColumnNames, Data, as_frame
from modelkit.data.sample import check_weights
from modelkit.evaluation.cards.groups import groups_of
from modelkit.evaluation.cards.tallies import Tally, development, tallied
from modelkit.scorecards.card import Scorecard
from modelkit.scorecards.scoring import UNSEEN_RULES

USUAL_APPROVAL = 0.8
"""The approval rate at which groups and cards are compared when no cut-off is given."""
OWN_ROWS = "These are the rows that the card was built on, so expect it to do worse on new ones."
WEIGHTS = "Weights count as rows. If they are sampling weights, the limits are too narrow and the p-values too small."


class Counted(NamedTuple):
    whole: Tally
    parts: dict[Any, Tally]
    notes: tuple[str, ...]


def count_rows(
    card: Scorecard, frame: pd.DataFrame, y: Array, groups: Coded | None, weighted_by: str | None, *, strict: bool
) -> Counted:
    """Count the rows of `frame`. If `strict`, they need an outcome, and the card must not refuse them."""
    weights, notes = _weights(weighted_by, frame)
    used = np.ones(len(frame), dtype=bool) if weights is None else weights > 0
    used &= ~np.isnan(y) if strict else True
    if not used.any():
        raise DataError("The data has no rows" + " with a weight above 0" * (len(frame) > 0) + ".")
    rows = RawRows(frame, read_values(card.scorer.binnings, frame), y, weights)
    if dropped := len(frame) - int(used.sum()):
        causes = ["a missing outcome"] * strict + ["a weight that is missing or 0"] * (weights is not None)
        notes.append(
            f"{dropped:,} of {counted(len(frame), 'row')} {agreeing(dropped, 'was', 'were')} left out for "
            f"{' or '.join(causes)}."
        )
        values = {name: column[used] for name, column in rows.values.items()}
        rows = RawRows(frame, values, y[used], None if weights is None else weights[used])
        groups = None if groups is None else groups[used]
    whole, parts = tallied(card, rows, groups)
    if whole.unseen:
        if strict and card.recipe.unseen == "error":
            card.scorer.report_unseen(rows.values)
        fate = "no score" if card.recipe.unseen == "error" else UNSEEN_RULES[card.recipe.unseen]
        notes.append(f"{unseen_sentence(card.scorer.binnings, rows.values)} Such values get {fate}.")
    return Counted(whole, parts, tuple(notes))


def _weights(name: str | None, frame: pd.DataFrame) -> tuple[Array | None, list[str]]:
    columns = ColumnNames(frame.columns)
    if name is None:
        return None, []
    if not columns.matches(name):
        return None, [f"The card is weighted by {name}, but this data has no such column, so every row counts once."]
    return check_weights(name, clean(frame[columns.find(name, user="The model")]), frame.index), []


def count_sample(card: Scorecard, data: Data, *, by: str | None = None, oversampled: bool = False) -> Counted:
    """The rows of `data` whose outcome is known; or else the training rows."""
    if data is None:
        return _training(card, by)
    frame, target, outcomes = as_frame(data), card.bins.target, card.bins.target.outcomes
    groups = None if by is None else groups_of(frame, by)
    whole, parts, notes = count_rows(card, frame, target.observed(frame), groups, target.weights, strict=True)
    if not (whole.known.events.any() and whole.known.others.any()):
        only = outcomes.event if whole.known.events.any() else outcomes.other
        raise DataError(f"This needs both outcomes, but {quoted(outcomes.name)} is {quoted(only)} in every row.")
    if all(map(np.allclose, whole.by_bin, development(card).by_bin)):
        oversampled, notes = True, (OWN_ROWS, *notes)
    if oversampled:
        whole = replace(whole, correction=card.recipe.correction)
        parts = {name: replace(own, correction=card.recipe.correction) for name, own in parts.items()}
    elif doubt := _looks_oversampled(card, whole):
        warn(doubt)
        notes = (*notes, doubt)
    return Counted(whole, parts, notes)


def _training(card: Scorecard, by: str | None) -> Counted:
    if by is None and card.scaling.decimals == 0:
        return Counted(development(card), {}, (OWN_ROWS,))
    if by is None and card.bins.rows is None:
        return Counted(development(card), {}, (OWN_ROWS, "Their scores are kept only to a hundredth of the PDO."))
    rows = card.bins.training_rows()
    if isinstance(by, str) and not ColumnNames(rows.frame.columns).matches(by):
        raise DataError(f"The card's own rows have no column {quoted(by)}. To use by=, pass the data.")
    whole, parts = tallied(card, rows, None if by is None else groups_of(rows.frame, by))
    correction = card.recipe.correction
    parts = {name: replace(own, correction=correction) for name, own in parts.items()}
    return Counted(replace(whole, correction=correction), parts, (OWN_ROWS,))


def _looks_oversampled(card: Scorecard, tally: Tally) -> str:
    rate, sampled = tally.known.events.sum() / tally.known.rows.sum(), card.bins.totals.events / card.bins.totals.n
    if abs(logit(rate) - logit(sampled)) >= abs(logit(rate) - logit(sampled) - card.recipe.correction):
        return ""
    return (
        f"The bad rate of these rows, {percent(rate)}, is nearer that of the training sample than that of the "
        "portfolio, but they are taken as they are. If they were sampled as the training rows were, pass "
        "oversampled=True."
    )


def require_score(option: str, value: object, card: Scorecard) -> None:
    """Raise unless `value` is a score that the card can give."""
    lowest, highest = np.sum([each.span for each in card.characteristics], axis=0)
    if not (isinstance(value, Real) and lowest - 1e-9 <= float(value) <= highest + 1e-9):
        raise ModelkitError(
            f"{option}= must be a score, from {short(lowest)} to {short(highest)} on this card, but is {quoted(value)}."
        )
