"""The training rows of a binary fit, counted for monitoring. Unlike a card, a fit has no bins until this makes them."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from modelkit.binning.table import Bin
from modelkit.core import formatting as fmt
from modelkit.core.arrays import Array
from modelkit.core.errors import DataError
from modelkit.core.notes import Template
from modelkit.core.wording import quoted
from modelkit.data.batches import Batches
from modelkit.data.columns import Coded, Values, as_coded
from modelkit.data.frames import ColumnNames, Data
from modelkit.data.levels import are_numbers
from modelkit.data.sources.first_pass import SAMPLE_ROWS, seeded_choice
from modelkit.data.variables import TIMES, Variable
from modelkit.evaluation.counts import OVERALL, BinnedInput, BlockScores, Counts, Grid, RowValues
from modelkit.evaluation.fit_adapter import FitAdapter, grid_cells
from modelkit.evaluation.predictions import linear_predictions
from modelkit.evaluation.samples import (
    BatchCounts,
    count_frame,
    read_batches,
    sum_counts,
    usable_rows,
)
from modelkit.evaluation.stability import BaselineAdapter, ScoreBands, band_edges, mean_of
from modelkit.metrics.scores import ScoreCounts, auc_with_error
from modelkit.models.model import FittedModel

EDGE_TOLERANCE = 1e-11
"""A probability within this share of a band's edge is on the edge, but for rounding error."""

OTHER_BASELINE = Template(
    "baseline_is_not_training",
    "The rows in training= are not exactly those that the model was fitted to. Shifts and the training AUC are "
    "measured from them all the same.",
)
SAMPLING_WEIGHTS = Template(
    "monitored_sampling_weights",
    "Sampling weights are scaled to a mean of 1, and then count as rows. Where they vary much, the limits of chance "
    "and the p-values are too small.",
)


class InputRule(NamedTuple):
    """The bins of one input: its `levels` and one for any other, or ranges between `edges`; then missing values."""

    variable: Variable
    levels: tuple[Any, ...] = ()
    edges: Array = np.zeros(0)

    def read(self, frame: pd.DataFrame) -> Values:
        """The input as levels or finite numbers, with -1 or NaN where it has none."""
        column = self.variable.conform(frame[ColumnNames(frame.columns).find(self.variable.name, user="The model")])
        missing = False if column.missing is None else column.missing
        if self.levels:
            coded = as_coded(column.values)
            return Coded(np.where(missing, -1, coded.codes), coded.levels)
        numbers = np.asarray(column.values, dtype=float)
        return np.where(missing | np.isinf(numbers), np.nan, numbers)

    def locate(self, values: Values) -> Array:
        if not isinstance(values, Coded):
            return np.where(np.isnan(values), len(self.edges) + 1, np.searchsorted(self.edges, values, side="right"))
        places, other = values.positions_in(self.levels).astype(np.intp), len(self.levels)
        return np.where(values.codes < 0, other + 1, np.where(places < 0, other, places))

    def binned(self) -> BinnedInput:
        if self.levels:
            labels = [*(Bin(levels=(level,)).label for level in self.levels), "Unseen"]
        elif self.variable.kind in TIMES:
            labels = _range_labels(list(pd.Index(self.variable.restore(self.edges)).astype(str)))
        else:
            labels = _range_labels(_distinct_texts(self.edges))
        return BinnedInput(self.variable.name, [*labels, "Missing"], len(labels))


def _distinct_texts(edges: Array) -> list[str]:
    """The edges to four digits, or to as many more as tell them apart."""
    for digits in range(4, 18):
        if len(set(texts := [fmt.short(edge, digits) for edge in edges])) == len(edges):
            break
    return texts


def _range_labels(edges: Sequence[str]) -> list[str]:
    if not edges:
        return ["All values"]
    return [f"< {edges[0]}", *(f"{low} to < {high}" for low, high in pairwise(edges)), f"≥ {edges[-1]}"]


class FitBaselineAdapter(FitAdapter, BaselineAdapter):
    """The baseline is every training row that has an outcome and a weight.

    It includes the rows that the fit left out for a missing input, or else missing values would always seem new.
    """

    def __init__(self, model: FittedModel, training: Data, n_bands: int) -> None:
        super().__init__(model)
        self.score_style = fmt.decimals(4)
        frames, weights = _training_batches(model, training)
        self._make_bins(frames, weights, n_bands)

        def count(frame: pd.DataFrame, grid: Grid | None) -> BatchCounts:
            return count_frame(self, frame, self.observed(frame), weights, grid=grid)

        counts = sum_counts(self, frames, count).counts[OVERALL]
        sampling = weights is not None and model.weight_kind == "sampling"
        self.training = counts = counts.with_mean_weight_one() if sampling else counts
        self.inputs = [
            binned._replace(unseen_bins=np.flatnonzero(~table.any(axis=1)).tolist())
            for binned, table in zip(self.inputs, counts.by_bin, strict=True)
        ]
        if counts.known.events.any() and counts.known.others.any():
            self.training_auc = auc_with_error(counts.known)[0]
        self.baseline_notes = [SAMPLING_WEIGHTS()] if sampling else []
        if training is not None and not self.matches_fit(counts):
            self.baseline_notes.append(OTHER_BASELINE())

    def _make_bins(self, frames: Batches[pd.DataFrame], weights_name: str | None, n_bands: int) -> None:
        """Cut the probability and each number into bands of equal weight, on a seeded sample of the rows."""
        model, name = self.model, self.outcomes.name

        def sampled(frame: pd.DataFrame) -> pd.DataFrame:
            return frame.take(seeded_choice(frame.index, SAMPLE_ROWS))

        def of_batch(frame: pd.DataFrame) -> pd.DataFrame:
            # The index is the user's own in memory, and may repeat.
            frame = frame.reset_index(drop=True) if in_memory else frame
            used = np.flatnonzero(usable_rows(frame, model.observed(frame), name, weights_name)[0])
            return frame.take(used[seeded_choice(frame.index[used], SAMPLE_ROWS)])

        in_memory = frames.in_memory
        sample = frames.sum(of_batch, combine=lambda left, right: sampled(pd.concat([left, right])))
        if sample is None or sample.empty or not np.isfinite(linear := linear_predictions(model, sample)).any():
            raise DataError(f"No row of training= has both a prediction and a value of {quoted(name)}.")
        weights = usable_rows(sample, None, name, weights_name)[1]

        def edges_of(values: Any) -> Array:
            known = np.isfinite(values)
            counts = ScoreCounts.of(values[known], values[known], None if weights is None else weights[known])
            return band_edges(counts.scores, counts.rows, n_bands)

        variables = [model.design.variables[name] for name in self.input_names]
        rules = [InputRule(variable, _levels_of(model, variable)) for variable in variables]
        self._rules = [rule if rule.levels else rule._replace(edges=edges_of(rule.read(sample))) for rule in rules]
        self.inputs = [rule.binned() for rule in self._rules]
        edges = edges_of(model.family.link.inverse(linear))
        self.bands = ScoreBands(edges * (1 - EDGE_TOLERANCE), [*_range_labels(_distinct_texts(edges)), "No prediction"])
        self.grid = partial(grid_cells, 0.5, self.bands.edges)

    def read(self, frame: pd.DataFrame) -> dict[str, Values]:
        return super().read(frame) | {rule.variable.name: rule.read(frame) for rule in self._rules}

    def score(self, values: Mapping[str, Values], y: Array) -> BlockScores:
        ticks, _, losses = super().score(values, y)
        columns = [values[rule.variable.name] for rule in self._rules]
        # Summing from the lowest training value keeps the digits of a small change in a large number.
        numbers = [
            np.asarray(values[rule.variable.name]) - rule.variable.low for rule in self._rules if not rule.levels
        ]
        numbers = [np.where(np.isnan(column), 0, column) for column in numbers]
        return BlockScores(ticks, list(map(InputRule.locate, self._rules, columns)), [*losses, *numbers])

    def irregular_rows(self, frame: pd.DataFrame, used: Array, rows: RowValues, counts: Counts) -> None:
        """Rows without a prediction are monitored like any others."""

    def means(self, counts: Counts) -> Array:
        """The mean probability, and the mean of each input above its lowest training value; NaN for a category."""
        means, sums = [mean_of(counts.scores, counts.by_score.sum(axis=1))], iter(counts.sums[2:])
        for rule, table in zip(self._rules, counts.by_bin, strict=True):
            total, present = np.nan if rule.levels else next(sums), table[:-1].sum()
            means.append(total / present if present else np.nan)
        return np.array(means)


def _training_batches(model: FittedModel, training: Data) -> tuple[Batches[pd.DataFrame], str | None]:
    if training is not None:
        return read_batches(training, model.design.formula.columns, model.weights)
    if model.training is None:
        raise DataError(
            "Monitoring compares new rows with the training rows, and a loaded fit has none. Pass them as training=."
        )
    return model.any_frame.excerpt.sample.frames, model.weights


def _levels_of(model: FittedModel, variable: Variable) -> tuple[Any, ...]:
    """The levels of a category, or of a number that the formula makes into one, as `C(x)` does."""
    if variable.categorical:
        return variable.levels
    for expression, factor in model.design.factors.items():
        if expression.categorizes and expression.columns == (variable.name,) and are_numbers(factor.levels):
            return factor.levels
    return ()
