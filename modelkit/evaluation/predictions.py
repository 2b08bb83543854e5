"""A fit's predictions for rows whose response is known, with notes on the rows that it cannot score."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from modelkit.core.arrays import Array
from modelkit.core.errors import DataError
from modelkit.core.notes import Note, Template
from modelkit.core.wording import quoted
from modelkit.data.frames import Data
from modelkit.data.sample import DroppedRows
from modelkit.evaluation.samples import NO_WEIGHTS, add_optional, read_batches, usable_rows
from modelkit.metrics.losses import Predictions
from modelkit.models.frame import ModelFrame
from modelkit.models.model import FittedModel

UNSCORABLE_ROWS = Template(
    "unscorable_rows",
    "{count:,} of {rows:count(row)} were left out for a level or value that the model cannot score: {factors:and}.",
    one="1 of {rows:count(row)} was left out for a level or value that the model cannot score: {factors:and}.",
    each={"factors": "{} in {:,}"},
)
INESTIMABLE_ROWS = Template(
    "inestimable_rows_left_out",
    "{count:,} of {rows:count(row)} were left out because the model has no estimate of {columns:or.3}.",
    one="1 of {rows:count(row)} was left out because the model has no estimate of {columns:or.3}.",
)


@dataclass(frozen=True, eq=False)
class UnscoredRows:
    """Why some rows have no prediction. Those of batches add up."""

    incomplete: DroppedRows
    by_factor: Array
    """The rows with an unseen level or an undefined value in each factor."""
    unscorable: int = 0
    inestimable: int = 0

    @classmethod
    def of(cls, model: FittedModel, frame: pd.DataFrame, at: Array) -> "UnscoredRows":
        """`at` has the positions of the rows without a prediction."""
        design = model.design
        if not len(at):
            return cls(DroppedRows(), np.zeros(len(design.factors), dtype=int))
        frame, inputs = frame.take(at), design.formula.inputs
        complete = design.read(frame, inputs)
        count = len(complete.positions)
        missing = {name: len(frame) - len(design.read(frame, [name]).positions) for name in inputs}
        incomplete = DroppedRows(0, missing, len(frame) - count)
        if not count:
            return cls(incomplete, np.zeros(len(design.factors), dtype=int))
        unscorable = count
        if len(model.basis.aliased):
            unscorable = int(design.encode(complete.values, complete.labels, strict=False)[1].sum())
        return cls(incomplete, np.array(design.unusable_counts(complete.values)), unscorable, count - unscorable)

    def __add__(self, other: "UnscoredRows") -> "UnscoredRows":
        counts = self.unscorable + other.unscorable, self.inestimable + other.inestimable
        return UnscoredRows(self.incomplete + other.incomplete, self.by_factor + other.by_factor, *counts)


def left_out_notes(
    model: FittedModel, dropped: DroppedRows, unscored: UnscoredRows | None, weights: str | None
) -> list[Note]:
    """Notes on the rows that lack a response, a weight or a prediction. It is an error if that is all of them."""
    if unscored is None:
        return list(dropped.notes(weights))
    dropped, design = unscored.incomplete + dropped, model.design
    notes = list(dropped.notes(weights))
    if unscored.unscorable:
        counts = zip((factor.name for factor in design.factors), unscored.by_factor.tolist(), strict=True)
        factors = sorted((pair for pair in counts if pair[1]), key=lambda pair: -pair[1])
        factors = factors or [("the prediction", unscored.unscorable)]  # It overflowed.
        notes.append(UNSCORABLE_ROWS(count=unscored.unscorable, rows=dropped.rows, factors=factors))
    if unscored.inestimable:
        columns = [design.column_names[column] for column in model.basis.aliased]
        notes.append(INESTIMABLE_ROWS(count=unscored.inestimable, rows=dropped.rows, columns=columns))
    if dropped.incomplete + dropped.zero_weight + unscored.unscorable + unscored.inestimable == dropped.rows:
        raise DataError(f"No row has both a prediction and a value of {quoted(model.response.name)}. {' '.join(notes)}")
    return notes


def linear_predictions(model: FittedModel, frame: pd.DataFrame) -> Array:
    """The linear predictor of each row; not finite where there is none."""
    return model.predictor.on_frame(frame, strict=False).values


def fitted_predictions(model: FittedModel, batch: ModelFrame) -> Predictions:
    """The linear predictor and the response of a batch of the fitted rows."""
    linear = model.predictor.on_matrix(batch.matrix)
    return Predictions(linear, model.response.encode(batch.response), batch.sample.weights)


def has_fitted_likelihood(model: FittedModel, weight: float, total_log_loss: float) -> bool:
    """Whether some rows have the weight and the log-likelihood of the fitted rows, and so are taken to be those."""
    return math.isclose(weight, model.basis.total_weight) and math.isclose(-total_log_loss, model.log_likelihood)


class SummedPredictions(NamedTuple):
    total: Any
    notes: list[Note]
    weighted: bool
    in_memory: bool


def sum_predictions(
    model: FittedModel,
    data: Data,
    work: Callable[[Predictions, pd.Index, bool], Any],
    combine: Callable[[Any, Any], Any],
) -> SummedPredictions:
    """Add up `work` over the rows of `data` that have a prediction and a response, or else over the fitted rows.

    `work` takes the predictions of a batch, their labels, and whether that batch is all the rows.
    """
    bare = model.without_rows()
    if data is None:
        fitted = model.any_frame.batches
        whole = fitted.in_memory
        total = fitted.sum(
            lambda batch: work(fitted_predictions(bare, batch), batch.sample.labels, whole), combine=combine
        )
        return SummedPredictions(total, [], model.weights is not None, whole)
    batches, weights_name = read_batches(data, model.design.formula.columns, model.weights)
    whole = batches.in_memory

    def of_batch(frame: pd.DataFrame) -> tuple[DroppedRows, UnscoredRows, Any]:
        linear, y = linear_predictions(bare, frame), bare.observed(frame)
        used, weights, dropped = usable_rows(frame, y, bare.response.name, weights_name)
        predicted = np.isfinite(np.atleast_2d(linear.T)).all(axis=0)
        unscored = UnscoredRows.of(bare, frame, np.flatnonzero(used & ~predicted))
        if not (used := used & predicted).any():
            return dropped, unscored, None
        at = slice(None) if used.all() else used
        rows = Predictions(linear[at], y[at], None if weights is None else weights[at])
        return dropped, unscored, work(rows, frame.index[at], whole)

    def plus(left: Any, right: Any) -> tuple[DroppedRows, UnscoredRows, Any]:
        return left[0] + right[0], left[1] + right[1], add_optional(left[2], right[2], combine)

    dropped, unscored, total = batches.sum(of_batch, combine=plus) or (DroppedRows(), None, None)
    notes = left_out_notes(model, dropped, unscored, weights_name)
    if model.weights is not None and weights_name is None:
        notes.insert(0, NO_WEIGHTS(weights=model.weights))
    return SummedPredictions(total, notes, weights_name is not None, whole)
