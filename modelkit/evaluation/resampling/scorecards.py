"""A scorecard as a procedure: binning, edits, selection and fitting."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit, log_expit

from modelkit.binning.build import rebinned
from modelkit.core.arrays import Array
from modelkit.core.errors import ModelkitError
from modelkit.evaluation.resampling.observations import Draw, Observations
from modelkit.evaluation.resampling.procedure import Procedure, binary_measures, procedure_of
from modelkit.metrics.losses import Predictions
from modelkit.scorecards.build import build_card
from modelkit.scorecards.card import Scorecard


class Scoring(Procedure):
    """Bins are found again in every draw; manual edits are then made as they were logged."""

    noun = "scorecard"

    def __init__(self, card: Scorecard) -> None:
        if card._inferred:
            raise ModelkitError(
                "This card's rejects have inferred outcomes, which cannot judge it. Resample the card of the accepts."
            )
        self.model, self.formula, self.candidates = card, card.formula, card.bins.variables
        self._rows = rows = card.bins._training_rows().whole()
        self.observations = Observations(
            rows.frame, rows.y, classes=True, weight_column=card.bins._target.weights, frequencies=True
        )
        self.notes = ["The manual edits were repeated as logged, and whoever made them saw all the rows."] * bool(
            card.bins._edits
        ) + ["Probabilities here are the sample's, before the correction for oversampling."] * bool(
            card._options.correction
        )

    def refit(self, draw: Draw) -> Scorecard:
        card = self.model
        return build_card(card.formula, rebinned(card.bins, self._rows.at(*draw)), card._options)

    def score(self, model: Scorecard, draw: Draw) -> Array:
        scores = model._table.score_values({name: self._rows.values[name][draw.at] for name in model.variables}).score
        return np.asarray(model.scaling.log_odds(scores) - model._options.correction)

    def measures(self, rows: Predictions) -> dict[str, float]:
        return binary_measures(rows, log_expit(rows.values * (2 * rows.y - 1)))

    def as_response(self, scores: Array) -> Array:
        return expit(scores)

    def chosen(self, model: Scorecard) -> Sequence[str]:
        return model.variables


procedure_of.register(Scorecard, Scoring)
