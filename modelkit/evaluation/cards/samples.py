"""From the user's table to its counts, with notes on the rows that were left out or are unusual."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logit

from modelkit.binning.rows import RawBatch, read_values
from modelkit.binning.unseen import UnseenCounts
from modelkit.core.arrays import Array
from modelkit.core.errors import DataError, FormulaError, warn
from modelkit.core.formatting import percent
from modelkit.core.wording import agreeing, counted, quoted
from modelkit.data.columns import Coded, clean
from modelkit.data.frames import ColumnNames, Data, as_frame
from modelkit.data.sample import check_weights
from modelkit.data.sources.engines import as_source
from modelkit.data.sources.source import Source
from modelkit.evaluation.cards.tallies import Tally, development, tallied
from modelkit.evaluation.groups import MOST_GROUPS, batch_groups, group_names, groups_of
from modelkit.scorecards.card import Scorecard

MOST_SCORES = 100_000
USUAL_APPROVAL = 0.8
"""The approval rate at which groups and cards are compared when no cut-off is given."""
OWN_ROWS = "These are the rows that the card was built on, so expect it to do worse on new ones."
WEIGHTS = "Weights count as rows. If they are sampling weights, the limits are too narrow and the p-values too small."


class Counted(NamedTuple):
    whole: Tally
    parts: dict[Any, Tally]
    notes: tuple[str, ...]
    left_out: float = 0.0
    """The share of the rows that were not counted."""


class _Counts(NamedTuple):
    """Those of batches add up. Without a usable row there is no `whole`."""

    rows: int
    used: int
    whole: Tally | None
    parts: dict[Any, Tally]
    unseen: UnseenCounts


def count_rows(
    card: Scorecard, frame: pd.DataFrame, y: Array, groups: Coded | None, weighted_by: str | None, *, strict: bool
) -> Counted:
    """Count the rows of `frame`. If `strict`, they need an outcome, and the card must not refuse them."""
    column = _column(weighted_by, frame.columns)
    return _noted(card, _counts(card, frame, y, groups, column, strict), weighted_by, column, strict)


def _column(name: str | None, known: Iterable[str]) -> str | None:
    columns = ColumnNames(known)
    return columns.find(name, user="The model") if name is not None and columns.matches(name) else None


def _counts(
    card: Scorecard, frame: pd.DataFrame, y: Array, groups: Coded | None, weighted_by: str | None, strict: bool
) -> _Counts:
    weights = None if weighted_by is None else check_weights(weighted_by, clean(frame[weighted_by]), frame.index)
    used = np.ones(len(frame), dtype=bool) if weights is None else weights > 0
    used &= ~np.isnan(y) if strict else True
    if not used.any():
        return _Counts(len(frame), 0, None, {}, UnseenCounts())
    rows = RawBatch(frame, read_values(card._table.binnings, frame), y, weights)
    if not used.all():
        values = {name: column[used] for name, column in rows.values.items()}
        rows = RawBatch(frame, values, y[used], None if weights is None else weights[used])
        groups = None if groups is None else groups[used]
    whole, parts = tallied(card, rows, groups)
    unseen = UnseenCounts.of(card._table.binnings, rows.values) if whole.unseen else UnseenCounts()
    return _Counts(len(frame), len(rows), whole, parts, unseen)


def _noted(card: Scorecard, counts: _Counts, weighted_by: str | None, column: str | None, strict: bool) -> Counted:
    if counts.whole is None:
        raise DataError("The data has no rows" + " with a weight above 0" * (counts.rows > 0) + ".")
    notes = []
    if weighted_by is not None and column is None:
        notes.append(
            f"The card is weighted by {weighted_by}, but this data has no such column, so every row counts once."
        )
    if dropped := counts.rows - counts.used:
        causes = ["a missing outcome"] * strict + ["a weight that is missing or 0"] * (column is not None)
        notes.append(
            f"{dropped:,} of {counted(counts.rows, 'row')} {agreeing(dropped, 'was', 'were')} left out for "
            f"{' or '.join(causes)}."
        )
    if counts.unseen.rows:
        notes.append(card._table.unseen_note(counts.unseen, strict=strict))
    if column is not None:
        notes += card.bins._target.weight_notes(counts.used, counts.whole.by_score.sum())
    return Counted(counts.whole, counts.parts, tuple(notes), dropped / counts.rows)


def count_table(card: Scorecard, data: Data, by: str | None, every: str | None, *, strict: bool) -> Counted:
    """`count_rows` for the user's table, or in one pass for a source."""
    table, target = as_source(data) or as_frame(data), card.bins._target
    columns = ColumnNames(table.columns)
    try:
        response = list(target.response.matched(columns).columns)
    except (DataError, FormulaError):
        if strict:
            raise
        response = []
    weights, card = _column(target.weights, table.columns), card.without_rows()

    def outcomes(frame: pd.DataFrame) -> Array:
        known = response and frame[response].notna().all(axis=1).any()
        return target.observed(frame) if known else np.full(len(frame), np.nan)

    if not isinstance(table, Source):
        y = target.observed(table) if strict else outcomes(table)
        groups = None if by is None else groups_of(table, by, every)
        return count_rows(card, table, y, groups, target.weights, strict=strict)
    by = None if by is None else columns.find(by, user="by=")
    inputs = [columns.find(name, user="The model") for name in card.variables]

    def of_batch(frame: pd.DataFrame) -> tuple[_Counts, dict[Any, pd.DataFrame]]:
        groups, members = (None, {}) if by is None else batch_groups(frame, by, every)
        return _counts(card, frame, outcomes(frame), groups, weights, strict), members

    def plus(left: Any, right: Any) -> tuple[_Counts, dict[Any, pd.DataFrame]]:
        members = right[1] | left[1]
        if by is not None and len(members) > MOST_GROUPS:
            group_names(members, by, every)
        return _added(left[0], right[0]), members

    names = list(dict.fromkeys([*response, *inputs, *(name for name in (weights, by) if name is not None)]))
    counts, members = table.read(names).sum(of_batch, combine=plus) or (_Counts(0, 0, None, {}, UnseenCounts()), {})
    if strict and counts.rows and not counts.used:
        raise DataError(f"No row has a value of {quoted(target.outcomes.name)}{' and a weight' * bool(weights)}.")
    named = group_names(members, by, every) if by is not None and members else {}
    parts = {name: counts.parts[key] for key, name in named.items() if key in counts.parts}
    return _noted(card, counts._replace(parts=parts), target.weights, weights, strict)


def _added(left: _Counts, right: _Counts) -> _Counts:
    def plus(one: Any, two: Any) -> Any:
        return one + two if one and two else one or two

    whole = plus(left.whole, right.whole)
    if whole and len(whole.scores) > MOST_SCORES:
        raise DataError(
            f"The card gives more than {MOST_SCORES:,} different scores, the limit for data that is read in batches. "
            "Round its points, with mk.Scaling(decimals=...)."
        )
    parts = {key: plus(left.parts.get(key), right.parts.get(key)) for key in left.parts | right.parts}
    return _Counts(left.rows + right.rows, left.used + right.used, whole, parts, left.unseen + right.unseen)


def count_sample(card: Scorecard, data: Data, *, by: str | None = None, oversampled: bool = False) -> Counted:
    """The rows of `data` whose outcome is known; or else the training rows."""
    if data is None:
        return _training(card, by)
    outcomes = card.bins._target.outcomes
    counts = count_table(card, data, by, None, strict=True)
    whole = counts.whole
    if not (whole.known.events.any() and whole.known.others.any()):
        only = outcomes.event if whole.known.events.any() else outcomes.other
        raise DataError(f"This needs both outcomes, but {quoted(outcomes.name)} is {quoted(only)} in every row.")
    return as_sampled(card, counts, oversampled)


def as_sampled(card: Scorecard, counts: Counted, oversampled: bool) -> Counted:
    """The counts with the card's correction, if they are `oversampled` or its own rows; or else with any doubt."""
    whole, parts, notes, left_out = counts
    if all(map(np.allclose, whole.by_bin, development(card).by_bin)):
        oversampled, notes = True, (OWN_ROWS, *notes)
    if oversampled:
        whole = replace(whole, correction=card._options.correction)
        parts = {name: replace(own, correction=card._options.correction) for name, own in parts.items()}
    elif len(whole.known.rows) and (doubt := _looks_oversampled(card, whole)):
        warn(doubt)
        notes = (*notes, doubt)
    return Counted(whole, parts, notes, left_out)


def _training(card: Scorecard, by: str | None) -> Counted:
    if by is None and card.scaling.decimals == 0:
        return Counted(development(card), {}, (OWN_ROWS,))
    if by is None and (card.bins.rows is None or not card.bins.rows.batches.in_memory):
        return Counted(development(card), {}, (OWN_ROWS, "Their scores are kept only to a hundredth of the PDO."))
    if not card.bins._training_rows().batches.in_memory:
        raise DataError("The card's own rows were read in batches. To use by=, pass the data.")
    rows = card.bins._training_rows().whole()
    if isinstance(by, str) and not ColumnNames(rows.frame.columns).matches(by):
        raise DataError(f"The card's own rows have no column {quoted(by)}. To use by=, pass the data.")
    whole, parts = tallied(card, rows, None if by is None else groups_of(rows.frame, by))
    correction = card._options.correction
    parts = {name: replace(own, correction=correction) for name, own in parts.items()}
    return Counted(replace(whole, correction=correction), parts, (OWN_ROWS,))


def _looks_oversampled(card: Scorecard, tally: Tally) -> str:
    rate, sampled = tally.known.events.sum() / tally.known.rows.sum(), card.bins._totals.events / card.bins._totals.n
    if abs(logit(rate) - logit(sampled)) >= abs(logit(rate) - logit(sampled) - card._options.correction):
        return ""
    return (
        f"The bad rate of these rows, {percent(rate)}, is nearer that of the training sample than that of the "
        "portfolio, but they are taken as they are. If they were sampled as the training rows were, pass "
        "oversampled=True."
    )
