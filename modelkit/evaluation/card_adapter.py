"""A scorecard, as evaluation sees it. A card keeps the counts of its training rows, and may have oversampled them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from operator import attrgetter

import numpy as np
import pandas as pd
from scipy.special import expit, log_expit, logit

from modelkit.binning.rows import read_values
from modelkit.binning.table import ranges
from modelkit.binning.unseen import UnseenCounts
from modelkit.core.arrays import Array
from modelkit.core.errors import warn
from modelkit.core.formatting import decimals, short
from modelkit.core.notes import Note, Template
from modelkit.data.columns import Values
from modelkit.data.frames import ColumnNames, Data
from modelkit.data.sample import DroppedRows
from modelkit.evaluation.counts import (
    BinnedInput,
    BlockScores,
    CountedSample,
    Counts,
    RowValues,
    Vocabulary,
)
from modelkit.evaluation.samples import (
    OWN_ROWS,
    count_sample,
    count_training,
)
from modelkit.evaluation.stability import BaselineAdapter, ScoreBands, band_edges, mean_of
from modelkit.metrics.losses import binary_losses
from modelkit.metrics.scores import auc_with_error
from modelkit.scorecards.card import Scorecard, require_score
from modelkit.scorecards.points import locate_bins, total_points

USUAL_APPROVAL = 0.8
"""The approval rate at which groups and cards are compared when no cut-off is given."""

WEIGHTS_AS_ROWS = Template(
    "weights_count_as_rows",
    "Weights count as rows. If they are sampling weights, the confidence intervals are too narrow and the p-values "
    "too small.",
)
LOOKS_OVERSAMPLED = Template(
    "looks_oversampled",
    "The bad rate of these rows, {rate:percent}, is nearer that of the training sample than that of the portfolio, but "
    "they are taken as they are. If they were sampled as the training rows were, pass oversampled=True.",
)
COARSE_SCORES = Template("coarse_training_scores", "Their scores are kept only to a hundredth of the PDO.")
BASELINE_REWEIGHTED = Template(
    "baseline_reweighted", "The training rows are weighted back to the portfolio's bad rate before they are compared."
)
BASELINE_HAS_REJECTS = Template(
    "baseline_has_rejects",
    "The training rows include the rejects, so compare them with all applicants, not accepts alone.",
)


class CardAdapter(BaselineAdapter):
    """`oversampled` says that the rows to be counted oversample bads as the training rows did."""

    model: Scorecard
    words = Vocabulary(model="card", event="bad", score="score", score_name="score", change_name="points")
    high_is_risky = False
    no_score = 2**50

    def __init__(self, card: Scorecard, *, oversampled: bool = False, n_bands: int = 10) -> None:
        self.model, self.oversampled, self._n_bands = card.without_rows(), oversampled, n_bands
        self._target, self._correction = card.bins._target, card._options.correction
        self.outcomes, self.weights, self.input_names = self._target.outcomes, self._target.weights, card.variables
        self.formula, self.response, self.binnings = card.formula, self._target.response, card._table.binnings
        self.negligible_change, self.score_style = card.scaling.pdo / 4, decimals(1)
        self.few_scores = card.scaling.decimals is not None
        self.inputs = [
            BinnedInput(
                binning.name,
                [each.label for each in binning.bins],
                binning.missing_bin,
                np.flatnonzero(binning.count == 0).tolist(),
                binning.bins[binning.missing_bin].role != "missing",
            )
            for binning in self.binnings
        ]
        # Unrounded points are counted to nine decimals, so that sums which differ by rounding error alone are tied.
        largest = sum(max(map(abs, each.span)) for each in card._characteristics) + 1
        digits = 9 if card.scaling.decimals is None else card.scaling.decimals
        self._ticks_per_point = 10.0 ** min(digits, int(np.log10(self.no_score / largest)))

    def observed(self, frame: pd.DataFrame) -> Array:
        present = [frame[name].notna().to_numpy() for name in self.response.matched(ColumnNames(frame.columns)).columns]
        return self._target.observed(frame) if np.logical_and.reduce(present).any() else np.full(len(frame), np.nan)

    def read(self, frame: pd.DataFrame) -> dict[str, Values]:
        return read_values(self.binnings, frame)

    def score(self, values: Mapping[str, Values], y: Array) -> BlockScores:
        table = self.model._characteristics
        places = locate_bins(table, [values[each.name] for each in table])
        ticks = np.rint(total_points(table, places, self.model.scaling) * self._ticks_per_point)
        return BlockScores(np.fmin(ticks, self.no_score).astype(np.int64), places)

    def scores_at(self, ticks: Array) -> Array:
        return ticks / self._ticks_per_point

    def irregular_rows(self, frame: pd.DataFrame, used: Array, rows: RowValues, counts: Counts) -> UnseenCounts:
        return UnseenCounts.of(self.binnings, rows.values) if counts.unseen else UnseenCounts()

    def row_notes(
        self, dropped: DroppedRows, irregular: UnseenCounts, weights: str | None, *, validating: bool
    ) -> list[Note]:
        notes = list(dropped.notes(weights))
        if irregular.rows:
            notes.append(self.model._table.unseen_note(irregular, strict=validating))
        return notes

    def concluded(self, sample: CountedSample) -> CountedSample:
        overall, notes = sample.overall, list(sample.notes)
        if sample.weighted and not sample.is_training:
            notes += self._target.weight_notes(overall.n_rows, overall.by_score.sum())
        if is_training := sample.is_training or all(map(np.allclose, overall.by_bin, self.training.by_bin)):
            notes.insert(0, OWN_ROWS())
        if is_training or self.oversampled:
            sample = sample.map(lambda counts: replace(counts, correction=self._correction))
        elif len(overall.known.rows) and self._looks_oversampled(rate := overall.known.rate):
            warn(note := LOOKS_OVERSAMPLED(rate=rate))
            notes.append(note)
        # These counts are shown beside the training rows', under one heading.
        return sample._replace(notes=tuple(notes), is_training=is_training, weighted=self.weights is not None)

    def _looks_oversampled(self, rate: float) -> bool:
        gap = logit(rate) - logit(self.training.known.rate)
        return bool(abs(gap) < abs(gap - self._correction))

    def probabilities(self, scores: Array, correction: float = 0.0) -> Array:
        return np.asarray(expit(self.model.scaling.log_odds(scores) - correction))

    def score_at(self, probability: float) -> float:
        return self.model.scaling.offset + self.model.scaling.factor * math.log((1 - probability) / probability)

    def total_losses(self, counts: Counts) -> Sequence[float]:
        known = counts.known
        log_odds = self.model.scaling.log_odds(known.scores) - counts.correction
        of_bads = log_expit(log_odds)
        losses = zip(binary_losses(of_bads), binary_losses(of_bads - log_odds), strict=True)
        return [known.events @ of_bad + known.others @ of_good for of_bad, of_good in losses]

    def require_score(self, option: str, value: object) -> None:
        require_score(option, value, self.model)

    def score_text(self, score: float) -> str:
        return short(round(score, 2), 8)

    @cached_property
    def training(self) -> Counts:  # type: ignore[override]
        def table(rows: Array, bads: Array) -> Array:
            return np.column_stack([rows - bads, bads, np.zeros(len(rows))])

        scores, by_bin = self.model._distribution, tuple(table(each.count, each.events) for each in self.binnings)
        return Counts(scores.scores, table(scores.rows, scores.events), by_bin, correction=self._correction)

    @cached_property
    def training_auc(self) -> float:  # type: ignore[override]
        return 1 - auc_with_error(self.model._distribution)[0]

    @cached_property
    def bands(self) -> ScoreBands:  # type: ignore[override]
        edges = band_edges(self.training.scores, self.training.by_score @ self.training.portfolio, self._n_bands)
        return ScoreBands(edges - 1e-9, [*(each.label for each in ranges(edges)), "No score"])

    @property
    def baseline_notes(self) -> list[Note]:  # type: ignore[override]
        notes = [] if self.weights is None else [WEIGHTS_AS_ROWS()]
        if self._correction:
            notes.append(BASELINE_REWEIGHTED())
        if self.model._inferred:
            notes.append(BASELINE_HAS_REJECTS())
        return notes

    def means(self, counts: Counts) -> Array:
        """The mean score, and the mean points of each variable."""
        tables = zip(self.model._characteristics, counts.by_bin, strict=True)
        points = [mean_of(each.table, table @ counts.portfolio) for each, table in tables]
        # The card may have kept its training scores on a coarse grid, but their bins are exact.
        score = sum(points) if counts is self.training else mean_of(counts.scores, counts.by_score @ counts.portfolio)
        return np.array([score, *points])


def count_card_sample(card: Scorecard, adapter: CardAdapter, data: Data, by: str | None = None) -> CountedSample:
    """The counts of `data`, or else of the card's training rows."""
    if data is not None:
        return count_sample(adapter, data, by=by)
    kept = CountedSample(adapter.training, {}, (OWN_ROWS(),), adapter.weights is not None, is_training=True)
    if by is None and card.scaling.decimals == 0:
        return kept
    if by is None and (card.bins.rows is None or not card.bins.rows.batches.in_memory):
        return kept._replace(notes=(OWN_ROWS(), COARSE_SCORES()))
    batches = card.bins._training_rows().batches
    return count_training(
        adapter, batches, lambda rows: RowValues(rows.values, rows.y, rows.w), attrgetter("frame"), by
    )
