"""The rows that a fit holds, and giving them back to one that was loaded without them."""

from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np

from modelkit.core.arrays import Array
from modelkit.core.errors import DataError
from modelkit.core.wording import listing
from modelkit.models.frame import ModelFrame

if TYPE_CHECKING:
    from modelkit.models.fit import Fit

AnyFit = TypeVar("AnyFit", bound="Fit")


class Training(NamedTuple):
    problem: ModelFrame
    y: Array


def holding(fit: AnyFit, problem: ModelFrame) -> AnyFit:
    """The same estimates, with the rows of `problem`."""
    return replace(fit, training=Training(problem, fit.encode_response(problem.response)))


def require_own_rows(fit: "Fit") -> None:
    """Raise unless the rows that a fit holds give its stored weight and likelihood."""
    sample = fit.problem.sample
    total = len(sample) if sample.weights is None else sample.weights.sum()
    if not (np.isclose(total, fit.basis.total_weight, rtol=1e-9) and fit.reproduces_likelihood()):
        raise DataError(
            f"data= must be the rows that the model was fitted to, which count {fit.n:,.15g}, but these "
            f"{len(sample):,} rows give another fit. To judge the model on new rows, use mk.validate."
            + f" Its rows were also those with a value in {listing(fit.complete_in)}."
            * bool(fit.complete_in)
        )


def no_rows() -> DataError:
    return DataError(
        "This needs the rows that the model was fitted to, and a loaded model has none. "
        "Pass them as data=, to this call if it takes that, or else to mk.load."
    )
