"""A fit with a binary response, as evaluation sees it. Its score is the probability of the event, under any link."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit

from modelkit.core import formatting as fmt
from modelkit.core.arrays import Array
from modelkit.core.errors import ModelkitError
from modelkit.core.notes import Note
from modelkit.core.options import require_choice, require_share, require_type
from modelkit.core.wording import quoted
from modelkit.data.columns import Values
from modelkit.data.frames import Data
from modelkit.data.sample import DroppedRows
from modelkit.evaluation.counts import (
    BlockScores,
    CountedSample,
    Counts,
    ModelAdapter,
    RowValues,
    Vocabulary,
)
from modelkit.evaluation.predictions import (
    UnscoredRows,
    fitted_predictions,
    has_fitted_likelihood,
    left_out_notes,
    linear_predictions,
)
from modelkit.evaluation.samples import (
    GRID_STEPS,
    ON_GRID,
    OWN_ROWS,
    count_sample,
    count_training,
)
from modelkit.metrics.losses import binary_losses
from modelkit.metrics.scores import TIE
from modelkit.models.fit import Fit
from modelkit.models.frame import ModelFrame
from modelkit.models.model import FittedModel
from modelkit.scorecards.card import Scorecard

LINEAR = "\0linear"
"""The key of the linear predictor among a block's values, which no column has."""
TICK_OFFSET = 2**61
NO_PROBABILITY = 1.5


class FitAdapter(ModelAdapter):
    """On batches, counts are exact at `cutoff`. A probability's tick is its bits, which sort as it does."""

    model: FittedModel
    words = Vocabulary("model", "event", "predicted probability", score_name="probability", change_name="change")
    high_is_risky = True
    no_score = int(np.float64(NO_PROBABILITY).view(np.int64)) - TICK_OFFSET
    tie_ticks = int(TIE * 2**52)

    def __init__(self, model: FittedModel, cutoff: float = 0.5) -> None:
        self.model, self.outcomes, self.weights = model.without_rows(), model.outcomes, model.weights
        formula = model.design.formula
        self.formula, self.response, self.input_names = formula.text, formula.response, formula.inputs
        self.grid = partial(grid_cells, cutoff if 0 < cutoff < 1 else 0.5, np.zeros(0))

    def observed(self, frame: pd.DataFrame) -> Array:
        return self.model.observed(frame)

    def read(self, frame: pd.DataFrame) -> dict[str, Values]:
        return {LINEAR: linear_predictions(self.model, frame)}

    def score(self, values: Mapping[str, Values], y: Array) -> BlockScores:
        family, linear = self.model.family, np.asarray(values[LINEAR])
        scored = np.isfinite(linear)
        if (known := scored & ~np.isnan(y)).all():
            probabilities, log_likelihoods = family.link.inverse(linear), family.glm.log_likelihoods(linear, y)
        else:
            probabilities, log_likelihoods = np.full(len(y), NO_PROBABILITY), np.zeros(len(y))
            probabilities[scored] = family.link.inverse(linear[scored])
            log_likelihoods[known] = family.glm.log_likelihoods(linear[known], y[known])
        return BlockScores(probabilities.view(np.int64) - TICK_OFFSET, (), binary_losses(log_likelihoods))

    def scores_at(self, ticks: Array) -> Array:
        return (ticks + TICK_OFFSET).view(np.float64)

    def irregular_rows(self, frame: pd.DataFrame, used: Array, rows: RowValues, counts: Counts) -> Any:
        unscored = np.zeros(0, dtype=np.intp)
        if counts.n_scored < counts.n_rows:
            unscored = np.flatnonzero(used)[~np.isfinite(np.asarray(rows.values[LINEAR]))]
        return UnscoredRows.of(self.model, frame, unscored)

    def row_notes(self, dropped: DroppedRows, irregular: Any, weights: str | None, *, validating: bool) -> list[Note]:
        return left_out_notes(self.model, dropped, irregular, weights)

    def concluded(self, sample: CountedSample) -> CountedSample:
        if sample.weighted and self.model.weight_kind == "sampling":
            sample = sample.map(Counts.with_mean_weight_one)
        if not (sample.is_training or self.matches_fit(sample.overall)):
            return sample
        return sample._replace(notes=(OWN_ROWS(), *ON_GRID.among(sample.notes)), is_training=True)

    def matches_fit(self, counts: Counts) -> bool:
        return has_fitted_likelihood(self.model, counts.known.rows.sum(), counts.sums[1])

    def probabilities(self, scores: Array, correction: float = 0.0) -> Array:
        return scores

    def score_at(self, probability: float) -> float:
        return probability

    def total_losses(self, counts: Counts) -> Sequence[float]:
        # Summed row by row, since a probability that rounds to 1 no longer tells the log loss of a non-event.
        return counts.sums[:2].tolist()

    def require_score(self, option: str, value: object) -> None:
        require_share(option, value, example=0.5, closed=True)

    def score_text(self, score: float) -> str:
        return fmt.fixed(score, 4)


def grid_cells(cutoff: float, edges: Array, probabilities: Array) -> Array:
    """Even steps of log-odds, one of which starts at `cutoff`. No cell straddles any of the `edges`."""
    with np.errstate(divide="ignore"):
        log_odds = np.log(probabilities / (1 - probabilities)) - logit(cutoff * (1 - TIE))
    # fmin puts NaN in a cell above all the others.
    cells = np.floor(np.fmin(log_odds.clip(-64, 64), 65) * GRID_STEPS).astype(np.intp)
    return cells + np.searchsorted(edges, probabilities, side="right") if len(edges) else cells


def count_fit_sample(model: FittedModel, adapter: ModelAdapter, data: Data, by: str | None = None) -> CountedSample:
    """The counts of `data`, or else of the fitted rows."""
    if data is not None:
        return count_sample(adapter, data, by=by)

    def rows_of(batch: ModelFrame) -> RowValues:
        linear, y, weights = fitted_predictions(adapter.model, batch)
        return RowValues({LINEAR: linear}, y, weights)

    return count_training(adapter, model.any_frame.batches, rows_of, lambda batch: batch.sample.used_rows(), by)


def require_risk_model(function: str, model: object, oversampled: object) -> None:
    """Raise unless `model` is a scorecard, or a fit with a binary response, for which `oversampled` means nothing."""
    wanted = "a scorecard or a binary logit"
    require_choice("oversampled", oversampled, (True, False))
    require_type(function, model, (Scorecard, Fit), wanted)
    if isinstance(model, Fit) and model.family.kind != "binary":
        raise ModelkitError(f"{function} takes {wanted}, but got a fit of the family {quoted(model.family.name)}.")
    if isinstance(model, Fit) and oversampled:
        raise ModelkitError("oversampled= is for scorecards, not for a logit.")
