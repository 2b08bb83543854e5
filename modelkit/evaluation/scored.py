"""Rows with both a prediction and an outcome."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from modelkit.core.arrays import Array
from modelkit.core.errors import DataError
from modelkit.core.wording import agreeing, counted, listing, quoted
from modelkit.data.columns import clean
from modelkit.data.frames import ColumnNames
from modelkit.data.sample import check_weights
from modelkit.models.fit import Fit

OWN_ROWS = "These are the rows that the model was fitted to, so expect it to do worse on new ones."


class Summed(NamedTuple):
    """What is known of the rows of a source, beside their cells."""

    rows: int
    weighted: bool
    mean_errors: Array
    variance: float
    linear: Array
    y: Array
    """With `linear`, a seeded sample."""


class Scored(NamedTuple):
    linear: Array
    """The prediction, or a logit's log-odds; for many classes, a column for each linear predictor."""
    y: Array
    weights: Array | None
    fitted_rows: bool
    notes: tuple[str, ...]
    summed: Summed | None = None
    """For a source, whose "rows" above are cells of nearly equal predictions, with their means and weights."""

    @property
    def rows(self) -> int:
        return len(self.y) if self.summed is None else self.summed.rows

    @property
    def weighted(self) -> bool:
        return self.weights is not None if self.summed is None else self.summed.weighted

    @property
    def heading(self) -> str:
        """What stands above a column of counts."""
        return "Weighted rows" if self.weighted else "Rows"

    @property
    def variance(self) -> float:
        """Of the response."""
        if self.summed is not None:
            return self.summed.variance
        return self.mean((self.y - self.mean(self.y)) ** 2) if np.ptp(self.y) else 0.0

    def mean_errors(self, errors: Callable[[Array, Array], Array]) -> Array:
        if self.summed is not None:
            return self.summed.mean_errors
        return np.array([self.mean(own) for own in errors(self.linear, self.y)])

    def mean(self, values: Array) -> float:
        return float(np.average(values, weights=self.weights))

    @property
    def title(self) -> str:
        return "Accuracy on the fitted rows" if self.fitted_rows else "Validation"


def usable_rows(fit: Fit, frame: pd.DataFrame) -> tuple[Array, Array, Array, Array | None, Array]:
    """Which rows have a prediction, a response and a weight; those three; and how many rows were lost.

    The last counts all rows, those that are incomplete and those that the model cannot score; then the gaps in each
    column, and the rows at fault in each factor.
    """
    linear, y = fit._model.predictor.on_frame(frame, strict=False), fit._model.observed(frame)
    predicted = np.isfinite(np.atleast_2d(linear.values.T)).all(axis=0)
    usable, weights, name = predicted & np.isfinite(y), None, fit._model.weights
    columns = ColumnNames(frame.columns)
    if name is not None and columns.matches(name):
        weights = check_weights(name, clean(frame[columns.find(name, user="The model")]), frame.index)
        usable &= weights > 0
    unscorable = int(linear.unscorable.sum())
    design, incomplete = fit._model.design, int((~usable).sum()) - unscorable
    gaps = [
        len(frame) - len(design.read(frame, [own]).positions) if incomplete else 0 for own in design.formula.columns
    ]
    faults = [0] * len(design.factors)
    if unscorable:
        faults = design.unusable_counts(design.read(frame, design.formula.inputs).values)
    lost = np.array([len(frame), incomplete, unscorable, *gaps, *faults])
    return usable, linear.values[usable], y[usable], None if weights is None else weights[usable], lost


def left_out_notes(fit: Fit, lost: Array, *, weighted: bool) -> list[str]:
    """Notes on the rows that `usable_rows` lost. It is an error if that is all of them."""
    (rows, incomplete, unscorable, *by_source), notes = lost.tolist(), []
    columns = fit._model.design.formula.columns
    gaps = zip(columns, by_source, strict=False)
    faults = list(zip((each.name for each in fit._model.design.factors), by_source[len(columns) :], strict=True))
    if len(fit._model.basis.aliased):
        aliased = listing(
            (fit._model.design.column_names[column] for column in fit._model.basis.aliased), most=3, last="or"
        )
        faults.append((f"the missing estimate of {aliased}", max(unscorable - sum(own for _, own in faults), 0)))
    if fit._model.weights is not None and not weighted:
        notes.append(
            f"The fit is weighted by {fit._model.weights}, but this data has no such column, so every row counts once."
        )
    for count, cause, sources in [
        (incomplete, "a missing value" + " or a weight of 0" * weighted, gaps),
        (unscorable, "a level, value or combination that the model cannot score", faults),
    ]:
        if count:
            named = listing(f"{name} in {own:,}" for name, own in sorted(sources, key=lambda pair: -pair[1]) if own)
            cause += f": {named}" * bool(named)
            notes.append(f"{count:,} of {counted(rows, 'row')} {agreeing(count, 'was', 'were')} left out for {cause}.")
    if incomplete + unscorable == rows:
        raise DataError(
            f"No row has both a prediction and a value of {quoted(fit.response)}. {' '.join(notes)}".rstrip()
        )
    return notes
