"""A fit with a binary response, as evaluation sees it. Its score is the probability of the event, under any link."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import entr

from modelkit.binning.histogram import NumberHistogram
from modelkit.binning.prebins import shortest_between
from modelkit.binning.rows import raw_values
from modelkit.binning.table import Bin, Binning, ranges
from modelkit.core import formatting as fmt
from modelkit.core.arrays import Array
from modelkit.core.errors import DataError, ModelkitError
from modelkit.core.notes import Note, Template
from modelkit.core.options import require_choice, require_type
from modelkit.core.threads import in_order
from modelkit.core.wording import quoted
from modelkit.data.batches import add_optional
from modelkit.data.columns import Values
from modelkit.data.float32 import as_decimals
from modelkit.data.frames import ColumnNames, Data
from modelkit.data.levels import are_numbers
from modelkit.data.variables import TIMES, Variable
from modelkit.evaluation.counts import (
    EVENT,
    GRID_STEPS,
    BlockScores,
    CountedSample,
    Counts,
    LogOddsGrid,
    ModelAdapter,
    Vocabulary,
    count_rows,
)
from modelkit.evaluation.groups import Grouped
from modelkit.evaluation.predictions import (
    LINEAR,
    UnscoredRows,
    fit_reader,
    has_fitted_likelihood,
    judged_as,
    linear_values,
    outcome_log_likelihoods,
)
from modelkit.evaluation.samples import OWN_ROWS, SampleBatches, UsableRows
from modelkit.evaluation.stability import Baseline, band_breaks, lowered, mean_of
from modelkit.metrics.losses import Predictions, binary_losses, by_outcome
from modelkit.models.fit import Fit
from modelkit.models.model import FittedModel
from modelkit.models.responses import Outcomes
from modelkit.scorecards.card import Scorecard

PROBABILITY_GRID = Template(
    "probabilities_on_grid",
    "The rows were read in batches. Bands and ranks count predictions in steps of 1/{steps} of a unit of log-odds.",
)
OTHER_BASELINE = Template(
    "baseline_is_not_training",
    "The rows in training= are not exactly those that the model was fitted to. Shifts and the training AUC are "
    "measured from them all the same.",
)
SAMPLING_WEIGHTS = Template(
    "monitored_sampling_weights",
    "Sampling weights are scaled to a mean of 1, and then count as rows. Where they vary much, the PSI limits "
    "and the p-values are too small.",
)


class FitAdapter(ModelAdapter):
    """Rows that come in batches are counted on `grid`. Only monitoring has `binnings`."""

    model: FittedModel
    words = Vocabulary(
        model="model",
        event="event",
        score="predicted probability",
        score_name="probability",
        change_name="change",
        no_score="No prediction",
        mean_decimals=4,
    )
    high_is_risky = True

    def __init__(self, model: FittedModel, grid: LogOddsGrid, binnings: Sequence[Binning] = ()) -> None:
        self.model, self.formula = model.without_rows(), model.design.formula.text
        self.in_trials = model.weight_kind == "trials"
        self.outcomes = Outcomes(model.response.name, ("no", "yes"), reference=0) if self.in_trials else model.outcomes
        self.grid, self.binnings = grid, binnings
        self.reader = fit_reader(self.model)
        if binnings:
            self.reader = replace(self.reader, read_values=partial(_with_inputs, self.model))

    def score(self, values: Mapping[str, Values], y: Array) -> BlockScores:
        family, linear = self.model.family, np.asarray(values[LINEAR])
        scored = np.isfinite(linear)
        if (known := scored & ~np.isnan(y)).all():
            probabilities = predicted = family.link.inverse(linear)
            log_likelihoods = outcome_log_likelihoods(family, linear, y)
        else:
            probabilities, log_likelihoods = np.full(len(y), np.nan), np.zeros(len(y))
            probabilities[scored] = family.link.inverse(linear[scored])
            log_likelihoods[known] = outcome_log_likelihoods(family, linear[known], y[known])
            predicted = np.where(known, probabilities, 0)
        located, summed = [], [*binary_losses(log_likelihoods), predicted]
        for binning in self.binnings:
            located.append(binning.rules.locate(values[binning.name]).astype(np.intp))
            if not binning.categorical:
                # Summing from the lowest training value keeps the digits of a small change in a large number.
                above = np.asarray(values[binning.name]) - self.model.design.variables[binning.name].low
                summed.append(np.where(np.isnan(above), 0, above))
        return BlockScores(probabilities, located, summed)

    def count(self, sample: SampleBatches) -> CountedSample:
        # Probabilities may all differ, and the counts of batches must stay small.
        grid = None if sample.batches.in_memory else self.grid
        if sample.validating:
            ((counts, saturated), unscored), dropped = sample.sum(
                lambda rows: (self._count_batch(rows, grid), UnscoredRows.of(self.model, rows))
            )
            notes = [*sample.notes, *unscored.notes(self.model, dropped, sample.weights)]
            self.require_both_outcomes(counts.overall)
        else:
            (counts, saturated), dropped = sample.sum(partial(self._count_batch, grid=grid))
            notes = [*sample.notes, *dropped.notes(sample.weights)]
        counted = CountedSample.of(counts, dropped, sample)._replace(in_trials=self.in_trials)
        if counted.weighted and self.model.weight_kind == "sampling":
            counted = counted.map(Counts.with_mean_weight_one)
        weight, (_, log_loss, _) = counted.overall.known.rows.sum(), self.totals(counted.overall)
        if is_training := sample.is_training or has_fitted_likelihood(self.model, weight, log_loss - saturated):
            notes = [OWN_ROWS()]
        if grid is not None:
            notes.append(PROBABILITY_GRID(steps=GRID_STEPS))
        return counted._replace(notes=tuple(notes), is_training=is_training)

    def _count_batch(self, rows: UsableRows, grid: LogOddsGrid | None) -> tuple[Grouped[Counts], float]:
        """Also the least log loss that a model could have, which is above zero where a row has both outcomes."""
        if not self.in_trials or rows.weights is None:
            return count_rows(self, rows, grid), 0.0
        least = (entr(rows.y) + entr(1 - rows.y)) * rows.weights
        saturated = float(np.nansum(least[np.isfinite(np.asarray(rows.values[LINEAR]))]))
        (_, y, weights), at = by_outcome(Predictions(rows.y, rows.y, rows.weights))
        groups = rows.groups and rows.groups._replace(coded=rows.groups.coded[at])
        values = {name: column[at] for name, column in rows.values.items()}
        return count_rows(self, rows._replace(values=values, y=y, weights=weights, groups=groups), grid), saturated

    def probabilities(self, scores: Array, correction: float = 0.0) -> Array:
        return scores

    def score_at(self, probability: float) -> float:
        return probability

    def totals(self, counts: Counts) -> Sequence[float]:
        # These are summed row by row. A grid blurs the probabilities, and one that rounds to 1 hides its log loss.
        return counts.sums[:3].tolist()

    def means(self, counts: Counts) -> Array:
        """The mean probability, and the mean of each input above its lowest training value; NaN for a category."""
        means, sums = [mean_of(counts.scores, counts.applicants)], iter(counts.sums[3:])
        for binning, table in zip(self.binnings, counts.by_bin, strict=True):
            total, present = np.nan if binning.categorical else next(sums), table[: binning.missing_bin].sum()
            means.append(total / present if present else np.nan)
        return np.array(means)

    def score_text(self, score: float) -> str:
        return fmt.fixed(score, 4)


def grid_through(cutoff: float | None, nudge: float) -> LogOddsGrid:
    """A grid on which the counts at `cutoff` are exact. `nudge` decides the side of those that tie with it."""
    return LogOddsGrid((cutoff if cutoff is not None and 0 < cutoff < 1 else 0.5) * (1 + nudge))


def fit_baseline(model: FittedModel, training: Data, n_bands: int) -> Baseline:
    """Bin and count the training rows, in two passes. Unlike a card, a fit has no bins until this makes them.

    The rows that the fit left out for a missing input are included, or else missing values would always seem new.
    """
    if training is None and model.training is None:
        raise DataError(
            "Monitoring compares new rows with the training rows, and a loaded fit has none. Pass them as training=."
        )
    bare = model.without_rows()
    reader = replace(fit_reader(bare), read_values=partial(_with_inputs, bare))
    sample = reader.read_training(model.any_frame.excerpt.sample.frames) if training is None else reader.read(training)
    edges, binnings = _make_bins(bare, sample, n_bands)
    grid = LogOddsGrid(0.5, lowered(edges))
    counting = FitAdapter(bare, grid, binnings)
    counted = counting.count(sample._replace(validating=False))
    counting.require_both_outcomes(counts := counted.overall)
    binnings = [
        binning.with_counts(table.sum(axis=1), table[:, EVENT], smoothing=0.5)
        for binning, table in zip(binnings, counts.by_bin, strict=True)
    ]
    notes: list[Note] = []
    if counted.weighted and model.weight_kind == "sampling":
        notes.append(SAMPLING_WEIGHTS())
    if not counted.is_training:
        notes.append(OTHER_BASELINE())
    labels = [_bin_labels(binning, model.design.variables[binning.name]) for binning in binnings]
    return Baseline(FitAdapter(bare, grid, binnings), counts, edges, labels, notes)


def _make_bins(model: FittedModel, sample: SampleBatches, n_bands: int) -> tuple[Array, list[Binning]]:
    """The edges of the bands of probability, and the bins of each input: its levels, or else bands as well."""
    levels = _input_levels(model)
    numbers = [name for name in levels if not levels[name]]

    def histograms_of(rows: UsableRows) -> tuple[NumberHistogram, ...] | None:
        if not len(rows.y):
            return None
        # Rounding ties the probabilities that differ by rounding error alone.
        probabilities = model.family.link.inverse(np.asarray(rows.values[LINEAR])).round(12)
        columns = [probabilities, *(np.asarray(rows.values[name]) for name in numbers)]
        return tuple(in_order(lambda column: NumberHistogram.of(column, rows.weights, ()), columns))

    histograms = sample.batches.sum(histograms_of, combine=add_optional)
    if histograms is None or not histograms[0].rows:
        raise DataError(f"No row of training= has both a prediction and a value of {quoted(model.response.name)}.")
    edges = {name: _band_edges(each, n_bands) for name, each in zip([LINEAR, *numbers], histograms, strict=True)}
    binnings = [
        Binning.of(name, "number", ranges(edges[name]))
        if name in edges
        else Binning.of(name, "category", [Bin(levels=(level,)) for level in levels[name]])
        for name in levels
    ]
    return np.array(edges[LINEAR]), binnings


def _band_edges(histogram: NumberHistogram, n_bands: int) -> list[float]:
    """The roundest numbers that cut the values into bands of about equal weight."""
    if not histogram.rows:
        return []
    low, high = as_decimals(histogram.low), as_decimals(histogram.high)
    return [shortest_between(high[i - 1], low[i], low[i]) for i in band_breaks(low, histogram.weight, n_bands)]


def _input_levels(model: FittedModel) -> dict[str, tuple[Any, ...]]:
    """The levels of each input. A number has none, unless the formula makes it a category, as `C(x)` does."""
    variables = [model.design.variables[name] for name in model.design.formula.inputs]
    levels = {each.name: each.levels if each.categorical else () for each in variables}
    for expression, factor in model.design.factors.items():
        if expression.categorizes and are_numbers(factor.levels):
            levels[expression.columns[0]] = levels[expression.columns[0]] or factor.levels
    return levels


def _with_inputs(model: FittedModel, frame: pd.DataFrame) -> dict[str, Values]:
    """The linear predictor, and each input as levels or as numbers, of which an infinite one counts as missing."""
    values, columns = linear_values(model, frame), ColumnNames(frame.columns)
    for name, levels in _input_levels(model).items():
        column = model.design.variables[name].conform(frame[columns.find(name, user="The model")])
        values[name] = raw_values(column, categorical=bool(levels))
        if not levels and (infinite := np.isinf(numbers := np.asarray(values[name]))).any():
            values[name] = np.where(infinite, np.nan, numbers)
    return values


def _bin_labels(binning: Binning, variable: Variable) -> list[str]:
    """Those of a card's bins, except that the edges of dates and durations, which are in days, are written as such."""
    if variable.kind not in TIMES or not binning.edges:
        return [each.label for each in binning.bins]
    edges = list(pd.Index(variable.restore(np.array(binning.edges))).astype(str))
    return [f"< {edges[0]}", *(f"{low} to < {high}" for low, high in pairwise(edges)), f"≥ {edges[-1]}", "Missing"]


def require_risk_model(function: str, model: object, oversampled: object) -> None:
    """Raise unless `model` is a scorecard, or a fit with a binary response, for which `oversampled` means nothing."""
    wanted = "a scorecard or a binary logit"
    require_choice("oversampled", oversampled, (True, False))
    require_type(function, model, (Scorecard, Fit), wanted)
    if isinstance(model, Fit) and judged_as(model._model) != "events":
        message = f"{function} takes {wanted}, but got a fit of the family {quoted(model.family.name)}."
        if function == "monitor" and model.family.kind == "number":
            message += " To follow its accuracy over time, give mk.validate a column of periods or dates as by=."
        raise ModelkitError(message)
    if isinstance(model, Fit) and oversampled:
        raise ModelkitError("oversampled= is for scorecards, not for a logit.")
