"""How well a fit predicts rows whose response is known."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from modelkit.core.errors import DataError, ModelkitError
from modelkit.core.options import require_count, require_share, require_type
from modelkit.core.wording import agreeing, counted, quoted
from modelkit.data.columns import clean
from modelkit.data.frames import ColumnNames, Data, as_frame
from modelkit.data.sample import check_weights
from modelkit.evaluation.binary import BinaryValidation
from modelkit.evaluation.cards.validation import validate_card
from modelkit.evaluation.classes import ClassValidation
from modelkit.evaluation.numeric import NumericValidation
from modelkit.evaluation.scored import Scored
from modelkit.models.class_fit import ClassFit
from modelkit.models.fit import Fit
from modelkit.models.logistic import LogisticFit
from modelkit.scorecards.card import Scorecard


def validate(
    fit: Fit | Scorecard,
    data: Data = None,
    *,
    cutoff: float | None = None,
    bands: int = 10,
    by: str | None = None,
    oversampled: bool | Sequence[str] = False,
) -> Any:
    """Measure a model's predictions against the response. Rows that cannot be scored are counted in the notes.

    Args:
        data: Rows that the model has not seen. By default its own rows, which flatter it. A card also takes
            several samples, as {"Holdout": test, "Out of time": later}, and sets them beside its training rows.
        cutoff: For a logit, the probability from which a row is classified as an event; by default 0.5.
            For a card, the score from which the segments' applicants count as approved.
        bands: How many bands of equal size the table has.
        by: For a card, a column whose groups are also measured one by one.
        oversampled: For a card, whether the data oversamples bads as its training rows did; or the samples that do.
    """
    require_type("validate", fit, (Fit, Scorecard), "a regression or a scorecard")
    require_count("bands", bands, most=1000)
    if isinstance(fit, Scorecard):
        return validate_card(fit, data, by=by, cutoff=cutoff, bands=bands, oversampled=oversampled)
    if by is not None or oversampled:
        raise ModelkitError("by= and oversampled= are for scorecards. For a fit, validate each group's rows in turn.")
    if isinstance(fit, ClassFit):
        if cutoff is not None:
            raise ModelkitError("cutoff= is for a binary logit. Here each row is called its most probable class.")
        return ClassValidation.of(fit, score_rows(fit, data), bands=bands)
    require_share("cutoff", cutoff := 0.5 if cutoff is None else cutoff, example=0.5, closed=True)
    scored = score_rows(fit, data)
    if isinstance(fit, LogisticFit):
        return BinaryValidation.of(fit, scored, cutoff=cutoff, bands=bands)
    return NumericValidation.of(fit, scored, bands=bands)


def score_rows(fit: Fit, data: Data) -> Scored:
    """The rows of `data` that have a prediction, a response and a weight; or else the fitted rows."""
    if data is None:
        note = "These are the rows that the model was fitted to, so expect it to do worse on new ones."
        return Scored(fit.linear_predictor, fit.y, fit.problem.sample.weights, True, (note,))
    frame, notes = as_frame(data), []
    linear, y = fit.predictor.on_frame(frame, strict=False), fit.observed(frame)
    predicted = np.isfinite(np.atleast_2d(linear.values.T)).all(axis=0)
    usable, weights, name = predicted & np.isfinite(y), None, fit.weights
    columns = ColumnNames(frame.columns)
    if name is not None and columns.matches(name):
        column = clean(frame[columns.find(name, user="The model")])
        weights = check_weights(name, column, frame.index)
        usable &= weights > 0
    elif name is not None:
        notes.append(f"The fit is weighted by {name}, but this data has no such column, so every row counts once.")
    unscorable = int(linear.unscorable.sum())
    for count, cause in [
        (int((~usable).sum()) - unscorable, "a missing value" + " or a weight of 0" * (weights is not None)),
        (unscorable, "a level, value or combination that the model cannot score"),
    ]:
        if count:
            notes.append(
                f"{count:,} of {counted(len(frame), 'row')} {agreeing(count, 'was', 'were')} left out for {cause}."
            )
    if not usable.any():
        raise DataError(
            f"No row has both a prediction and a value of {quoted(fit.response)}. {' '.join(notes)}".rstrip()
        )
    if fit.training and np.array_equal(y[usable], fit.y) and np.allclose(linear.values[usable], fit.linear_predictor):
        return score_rows(fit, None)
    if weights is not None:
        # Sampling weights have no scale of their own.
        weights = weights[usable] / (weights[usable].mean() if fit.covariance.robust else 1)
    return Scored(linear.values[usable], y[usable], weights, False, tuple(notes))
