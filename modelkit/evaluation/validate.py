"""`validate`: how well a model predicts rows whose response is known."""

from collections.abc import Sequence
from typing import Any

from modelkit.core.errors import ModelkitError
from modelkit.core.options import require_count, require_type
from modelkit.data.frames import Data
from modelkit.evaluation.binary_validation import validate_binary
from modelkit.evaluation.card_validation import validate_card
from modelkit.evaluation.class_validation import validate_classes
from modelkit.evaluation.glm_validation import validate_glm
from modelkit.evaluation.numeric_validation import validate_numbers
from modelkit.evaluation.predictions import judged_as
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
        bands: How many bands of equal size, or of equal exposure, the table has.
        by: A column whose groups are also measured one by one. A model of many classes takes none.
        oversampled: For a card, whether the data oversamples bads as its training rows did; or the samples that do.

    Returns:
        A result whose `glance()` has the measures of accuracy, and whose `tidy()` has the bands; for a multinomial or
        ordinal logit, the classes.
    """
    require_type("validate", model, (Fit, Scorecard), "a regression or a scorecard")
    require_count("bands", bands, most=1000)
    if isinstance(model, Scorecard):
        return validate_card(model, data, bands, by, cutoff, oversampled)
    if oversampled:
        raise ModelkitError("oversampled= is for scorecards. For a fit, weight the rows with sampling_weights=.")
    kind = judged_as(model._model)
    if kind == "events":
        return validate_binary(model, data, bands, by, cutoff)
    if cutoff is not None:
        why = (
            "Here each row is called its most probable class." if kind == "classes" else "This fit classifies nothing."
        )
        raise ModelkitError(f"cutoff= is for a binary logit or a scorecard. {why}")
    if not isinstance(model, ClassFit):
        return (validate_glm if kind == "rates" else validate_numbers)(model, data, bands, by)
    if by is not None:
        raise ModelkitError("by= is not for a model of many classes. For this fit, validate each group's rows in turn.")
    return validate_classes(model, data, bands)
