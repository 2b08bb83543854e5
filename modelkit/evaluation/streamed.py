"""A fit's rows in a source, scored in one pass: exact sums of errors, and counts on a fine grid of predictions."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit

from modelkit.core.arrays import Array
from modelkit.core.errors import DataError
from modelkit.data.frames import ColumnNames
from modelkit.data.sources.first_pass import seeded_choice
from modelkit.data.sources.source import Source
from modelkit.evaluation.scored import OWN_ROWS, Scored, Summed, left_out_notes, usable_rows
from modelkit.models.families.ols import LinearFit
from modelkit.models.fit import Fit
from modelkit.models.frame import ModelFrame

STEPS = 1024
"""Cells of the grid to a unit of log-odds, or to a standard deviation of a numeric response."""
REACH = 64 * STEPS
POINTS = 5000
Errors = Callable[[Array, Array], Array]


@dataclass(frozen=True)
class _Sums:
    lost: Array
    cells: pd.DataFrame
    """By cell: the weight, and the weighted sums of the prediction and the response."""
    totals: Array
    """The rows, then weighted sums: of the response about an origin, of its square, and of each error."""
    ends: tuple[float, float]
    points: pd.DataFrame

    def __add__(self, other: "_Sums") -> "_Sums":
        points = pd.concat([self.points, other.points])
        return _Sums(
            self.lost + other.lost,
            self.cells.add(other.cells, fill_value=0),
            self.totals + other.totals,
            (min(self.ends[0], other.ends[0]), max(self.ends[1], other.ends[1])),
            points.take(seeded_choice(points.index, POINTS)),
        )


def _summed(
    errors: Errors, origin: float, step: float, linear: Array, y: Array, w: Array | None, labels: pd.Index, lost: Array
) -> _Sums:
    w = np.ones(len(y)) if w is None else w
    at = (np.clip(np.floor((linear - origin) / step), -REACH, REACH) + REACH).astype(np.intp)
    cells = pd.DataFrame({i: np.bincount(at, own) for i, own in enumerate((w, w * linear, w * y))}, dtype=float)
    totals = np.array([len(y), w @ (y - origin), w @ (y - origin) ** 2, *(errors(linear, y) @ w)])
    some = seeded_choice(labels, POINTS)
    points = pd.DataFrame({"linear": linear[some], "y": y[some]}, index=labels[some])
    return _Sums(lost, cells[cells[0] > 0], totals, (y.min(initial=np.inf), y.max(initial=-np.inf)), points)


def score_source(fit: Fit, source: Source | None, errors: Errors, cutoff: float) -> Scored:
    """The rows of `source`, or else the fitted ones. The grid has an edge at `cutoff`, so its counts are exact."""
    if isinstance(fit, LinearFit):
        origin, step = (
            float(fit._model.shifted[0]) * fit._model.basis.intercept,
            (fit._model.centred_squares / fit._model.basis.total_weight) ** 0.5,
        )
    else:
        origin, step = float(logit(cutoff)) if 0 < cutoff < 1 else 0.0, 1.0
    summed, bare = partial(_summed, errors, origin, step / STEPS), replace(fit, _model=fit._model.without_rows())

    def of_fitted(batch: ModelFrame) -> _Sums:
        linear, y = bare.predictor.on_matrix(batch.matrix), bare.encode_response(batch.response)
        return summed(linear, y, batch.sample.weights, batch.sample.labels, np.zeros(3, dtype=int))

    def of_new(frame: pd.DataFrame) -> _Sums:
        usable, linear, y, weights, lost = usable_rows(bare, frame)
        return summed(linear, y, weights, frame.index[usable], lost)

    sums: Any
    if source is None:
        sums, weighted, notes = fit._model.any_frame.sum(of_fitted), fit._model.weights is not None, [OWN_ROWS]
    else:
        columns = ColumnNames(source.columns)
        weights = [fit._model.weights] if fit._model.weights is not None and columns.matches(fit._model.weights) else []
        names = dict.fromkeys(
            columns.find(name, user="The model") for name in (*fit._model.design.formula.columns, *weights)
        )
        if (sums := source.read(list(names)).sum(of_new)) is None:
            raise DataError("The data has no rows.")
        weighted = bool(weights)
        notes = left_out_notes(fit, sums.lost, weighted=weighted)
    weight, predicted, observed = sums.cells.sort_index().to_numpy().T
    rows, (mean, square, *means) = int(sums.totals[0]), sums.totals[1:] / weight.sum()
    variance = square - mean**2 if sums.ends[0] < sums.ends[1] else 0.0
    scale = rows / weight.sum() if fit.weight_kind == "sampling" else 1
    loss, known = (means[0], fit.rss) if isinstance(fit, LinearFit) else (means[1], -fit.log_likelihood)
    found = weight.sum() * scale * np.array([1, loss])
    if own_rows := source is None or np.allclose(found, [fit._model.basis.total_weight, known], rtol=1e-9, atol=0):
        notes = [OWN_ROWS]
    unit = "a standard deviation of the response" if isinstance(fit, LinearFit) else "a unit of log-odds"
    notes.append(f"The rows were read in batches. Bands and ranks count predictions in steps of 1/{STEPS} of {unit}.")
    exact = Summed(rows, weighted, np.array(means), variance, *sums.points.sort_index().to_numpy().T)
    return Scored(predicted / weight, observed / weight, weight * scale, bool(own_rows), tuple(notes), exact)
