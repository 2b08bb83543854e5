"""Validation of predicted numbers."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from modelkit.core import formatting as fmt
from modelkit.core.notes import Note, Template
from modelkit.core.result import Result
from modelkit.core.summary import Column, Facts, Part, Summary, Table
from modelkit.data.frames import Data
from modelkit.data.sources.first_pass import seeded_choice
from modelkit.evaluation.counts import GRID_STEPS
from modelkit.evaluation.predictions import fit_sample, sum_predictions
from modelkit.evaluation.samples import OWN_ROWS
from modelkit.evaluation.tables import validation_title
from modelkit.metrics.losses import ErrorMoments, Predictions
from modelkit.metrics.scores import ScoreCounts
from modelkit.models.fit import Fit
from modelkit.models.model import FittedModel

MOST_POINTS = 5000
GRID_REACH = 64 * GRID_STEPS

NUMBER_GRID = Template(
    "numbers_on_grid",
    "The rows were read in batches. Bands and ranks count predictions in steps of 1/{steps} of a standard deviation of "
    "the response.",
)


@dataclass(frozen=True, eq=False)
class _Errors:
    """What is kept of some rows. Of batches that is a bounded summary; of a table in memory, every row."""

    n: int
    moments: ErrorMoments
    cells: Predictions
    """For the bands: the rows, or their means and total weight in each cell of a grid."""
    points: Predictions
    labels: pd.Index
    """For the chart: the rows, or a seeded sample of them."""
    origin: float
    step: float
    """Of the grid."""

    def bounded(self) -> "_Errors":
        predicted, observed, weights = self.cells
        weights = np.ones(len(predicted)) if weights is None else weights
        steps = np.floor((predicted - self.origin) / self.step).clip(-GRID_REACH, GRID_REACH)
        cells = (steps + GRID_REACH).astype(np.intp)
        filled = np.flatnonzero(totals := np.bincount(cells, weights))
        predicted, observed = (
            np.bincount(cells, weights * each)[filled] / totals[filled] for each in (predicted, observed)
        )
        at = seeded_choice(self.labels, MOST_POINTS)
        points = Predictions(self.points.values[at], self.points.y[at], None)
        return replace(
            self, cells=Predictions(predicted, observed, totals[filled]), points=points, labels=self.labels[at]
        )

    def __add__(self, other: "_Errors") -> "_Errors":
        moments, labels = self.moments.pooled_with(other.moments), self.labels.append(other.labels)
        cells, points = Predictions.joined([self.cells, other.cells]), Predictions.joined([self.points, other.points])
        return _Errors(self.n + other.n, moments, cells, points, labels, self.origin, self.step).bounded()


def validate_numbers(fit: Fit, data: Data, bands: int) -> "NumericValidation":
    model, inverse_link = fit._model, fit.family.link.inverse
    sample = fit_sample(model, data)
    in_memory = sample.batches.in_memory
    origin = float(inverse_link(model.shifted[0] * model.basis.intercept))
    step = (model.centred_squares / model.basis.total_weight) ** 0.5 / GRID_STEPS

    def of_batch(rows: Predictions, labels: pd.Index) -> _Errors:
        rows = rows._replace(values=inverse_link(rows.values))
        errors = _Errors(len(rows.y), ErrorMoments.of(rows), rows, rows, labels, origin, step)
        return errors if in_memory else errors.bounded()

    errors, notes = sum_predictions(model, sample, of_batch)
    if training := sample.is_training or _has_fitted_squares(model, errors.moments):
        notes = [OWN_ROWS()]
    if not in_memory:
        notes.append(NUMBER_GRID(steps=GRID_STEPS))
    return NumericValidation(fit, errors, bands, sample.weights is not None, training, tuple(notes))


def _has_fitted_squares(model: FittedModel, moments: ErrorMoments) -> bool:
    """Whether some rows have the weight and the sums of squares of the fitted rows, and so are taken to be those."""
    weight, total = moments.weight, model.centred_squares
    return (
        model.df_model > 0
        and math.isclose(weight, model.basis.total_weight)
        and math.isclose(weight * moments.variance, total)
        and math.isclose(weight * moments.squared_error, model.rss, abs_tol=1e-12 * total)
    )


@dataclass(frozen=True, eq=False, repr=False)
class NumericValidation(Result):
    """The result of `validate` for a linear fit."""

    _fit: Fit
    _errors: _Errors
    _bands: int
    _weighted: bool
    _is_training: bool
    notes: tuple[Note, ...]

    def glance(self) -> pd.DataFrame:
        """One row. R² is against the mean of these rows, so a poor model can make it negative."""
        return pd.DataFrame([{"n": self._errors.n, **self._errors.moments.measures()}])

    def tidy(self) -> pd.DataFrame:
        """One row per band of predictions, lowest first, with the mean prediction and response."""
        counts = ScoreCounts.of(*self._errors.cells)
        table = pd.DataFrame(counts.banded(counts.band_starts(self._bands)))
        table.insert(0, "band", table.index + 1)
        return table.assign(
            predicted=table.pop("expected") / table["count"], observed=table.pop("events") / table["count"]
        )

    def _summary(self) -> Summary:
        row, table = self.glance().iloc[0], self.tidy()
        facts = [
            ("Rows", fmt.short(row.n)),
            ("RMSE", fmt.number(row.rmse)),
            ("Mean absolute error", fmt.number(row.mae)),
        ]
        if not np.isnan(row.r_squared):
            facts.append(("R²", fmt.fixed(row.r_squared, 4)))
        style = fmt.matching(table["observed"], [row.rmse])
        columns = [
            Column("Band", table["band"]),
            Column("Weight" if self._weighted else "Rows", table["count"], fmt.counts),
            Column("Mean predicted", table["predicted"], style),
            Column("Mean observed", table["observed"], style),
            Column("Difference", table["observed"] - table["predicted"], style),
        ]
        parts: list[Part] = [Facts(facts), Table(f"{self._fit.response} by band of prediction", columns)]
        return Summary(validation_title(self._is_training), self._fit.formula, parts, self.notes)
