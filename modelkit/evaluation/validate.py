"""How well a fit predicts rows whose response is known."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from modelkit.core.errors import ModelkitError
from modelkit.core.options import require_count, require_share, require_type
from modelkit.data.frames import Data, as_frame
from modelkit.data.sources.engines import as_source
from modelkit.evaluation.binary_validation import BinaryValidation, binary_errors
from modelkit.evaluation.card_validation import validate_card
from modelkit.evaluation.class_validation import ClassValidation
from modelkit.evaluation.numeric_validation import NumericValidation, numeric_errors
from modelkit.evaluation.scored import OWN_ROWS, Scored, left_out_notes, usable_rows
from modelkit.evaluation.streamed import score_source
from modelkit.models.families.logit import LogisticFit
from modelkit.models.fit import Fit
from modelkit.models.likelihood_fit import ClassFit
from modelkit.scorecards.card import Scorecard


def validate(
    model: Fit | Scorecard,
    data: Data = None,
    *,
    cutoff: float | None = None,
    bands: int = 10,
    by: str | None = None,
    oversampled: bool | Sequence[str] = False,
) -> Any:
    """Measure a model's predictions against the response. Rows that cannot be scored are counted in the notes.

    Args:
        model: A fit of any family, or a scorecard.
        data: Rows that the model has not seen. By default its own rows, which flatter it. A card also takes several
            samples, as {"Holdout": test, "Out of time": later}, and sets them beside its training rows.
        cutoff: For a logit, the probability from which a row is classified as an event; by default 0.5. For a card, the
            score from which the segments' applicants count as approved.
        bands: How many bands of equal size the table has.
        by: For a card, a column whose groups are also measured one by one.
        oversampled: For a card, whether the data oversamples bads as its training rows did; or the samples that do.

    Returns:
        A result whose `glance()` has the measures of accuracy, and whose `tidy()` has the bands; for a multinomial or
        ordinal logit, the classes.
    """
    require_type("validate", model, (Fit, Scorecard), "a regression or a scorecard")
    require_count("bands", bands, most=1000)
    if isinstance(model, Scorecard):
        return validate_card(model, data, by=by, cutoff=cutoff, bands=bands, oversampled=oversampled)
    if by is not None or oversampled:
        raise ModelkitError("by= and oversampled= are for scorecards. For a fit, validate each group's rows in turn.")
    if isinstance(model, ClassFit):
        if cutoff is not None:
            raise ModelkitError("cutoff= is for a binary logit. Here each row is called its most probable class.")
        return ClassValidation.of(model, score_rows(model, data), bands=bands)
    if cutoff is not None and not isinstance(model, LogisticFit):
        raise ModelkitError("cutoff= is for a binary logit or a scorecard. A linear fit classifies nothing.")
    require_share("cutoff", cutoff := 0.5 if cutoff is None else cutoff, example=0.5, closed=True)
    if (source := as_source(data)) is not None or (data is None and model.streamed):
        errors = binary_errors if isinstance(model, LogisticFit) else numeric_errors
        scored = score_source(model, source, errors, cutoff)
    else:
        scored = score_rows(model, data)
    if isinstance(model, LogisticFit):
        return BinaryValidation.of(model, scored, cutoff=cutoff, bands=bands)
    return NumericValidation.of(model, scored, bands=bands)


def score_rows(fit: Fit, data: Data) -> Scored:
    """The rows of `data` that have a prediction, a response and a weight; or else the fitted rows."""
    if data is None:
        return Scored(fit._model.linear_predictor, fit._model.y, fit._model.frame.sample.weights, True, (OWN_ROWS,))
    _, linear, y, weights, lost = usable_rows(fit, as_frame(data))
    notes = left_out_notes(fit, lost, weighted=weights is not None)
    if weights is not None and fit.weight_kind == "sampling":
        # Sampling weights have no scale of their own.
        weights = weights / weights.mean()
    if fit._model.holds_rows and np.array_equal(y, fit._model.y) and np.allclose(linear, fit._model.linear_predictor):
        # Two tables of counts can have the same rows, and differ only in their weights.
        own = fit._model.frame.sample.weights
        if weights is None or own is None or np.allclose(weights, own, rtol=1e-9, atol=0):
            return score_rows(fit, None)
    return Scored(linear, y, weights, False, tuple(notes))
