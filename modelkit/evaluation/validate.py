"""`validate`: how well a model predicts rows whose response is known."""

from collections.abc import Callable, Sequence
from typing import Any

from modelkit.core.errors import ModelkitError
from modelkit.core.options import require_count, require_type
from modelkit.core.result import Result
from modelkit.data.frames import Data
from modelkit.evaluation.binary_validation import validate_binary
from modelkit.evaluation.card_validation import validate_card
from modelkit.evaluation.class_validation import validate_classes
from modelkit.evaluation.numeric_validation import validate_numbers
from modelkit.models.fit import Fit
from modelkit.scorecards.card import Scorecard

_WITHOUT_SCORES: dict[str, tuple[Callable[..., Result], str]] = {
    "number": (validate_numbers, "A linear fit classifies nothing."),
    "classes": (validate_classes, "Here each row is called its most probable class."),
}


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
        by: For a logit or a card, a column whose groups are also measured one by one.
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
    if model.family.kind == "binary":
        return validate_binary(model, data, bands, by, cutoff)
    validation, why_no_cutoff = _WITHOUT_SCORES[model.family.kind]
    if by is not None:
        raise ModelkitError(
            "by= is for a binary logit or a scorecard. For this fit, validate each group's rows in turn."
        )
    if cutoff is not None:
        raise ModelkitError(f"cutoff= is for a binary logit or a scorecard. {why_no_cutoff}")
    return validation(model, data, bands)
