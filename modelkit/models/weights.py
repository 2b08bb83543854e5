"""What the weights of a logit mean: frequencies, or sampling weights."""

from typing import Any

from modelkit.core.errors import ModelkitError
from modelkit.core.wording import listing, quoted
from modelkit.models.covariance import covariance_kind
from modelkit.models.frame import ModelFrame


def weight_options(
    weights: str | None, frequencies: str | None, sampling_weights: str | None, cov: str | None, cluster: str | None
) -> tuple[dict[str, Any], str]:
    """The options of `model_frame`, and the kind of covariance, that a logit's keywords ask for together."""
    named = {"weights=": weights, "frequencies=": frequencies, "sampling_weights=": sampling_weights}
    given = {keyword: column for keyword, column in named.items() if column is not None}
    if len(given) > 1:
        raise ModelkitError(f"{listing(given)} each name the column of weights. Give one of them.")
    if cov is None:
        cov = "HC1" if sampling_weights is not None and cluster is None else "classical"
    kind = covariance_kind(cov, cluster)
    if weights is not None and kind != "classical":
        raise ModelkitError(
            f"With {'cov=' if cluster is None else 'cluster='}, say what the weights mean. Use "
            f"frequencies={quoted(weights)} if a weight of 3 stands for three such rows, or "
            f"sampling_weights={quoted(weights)} if each row is one observation from a weighted sample."
        )
    if sampling_weights is not None and kind == "classical":
        raise ModelkitError("Classical errors do not apply to sampling weights. Leave cov= out, for robust ones.")
    keyword, column = next(iter(given.items()), ("weights=", None))
    return {"weights": column, "keyword": keyword, "frequencies": sampling_weights is None, "cluster": cluster}, kind


def with_scaled_weights(problem: ModelFrame) -> ModelFrame:
    """Sampling weights have no scale of their own, so they are made to add up to the number of rows."""
    return problem if problem.frequencies or problem.sample.weights is None else problem.with_mean_weight_one()


def weight_notes(problem: ModelFrame) -> list[str]:
    weights = problem.sample.weights
    if weights is None:
        return []
    if not problem.frequencies:
        return [
            f"{problem.weights} is taken as sampling weights, scaled to a mean of 1. The standard errors and "
            "Wald tests allow for that; AIC, diagnostics and the limits of AUC are approximate."
        ]
    note = f"Each row counts {problem.weights} times."
    if (weights % 1).any():
        note += (
            " Some weights are fractional: if they are sampling weights, these errors do not apply; "
            f"use sampling_weights={quoted(problem.weights)}."
        )
    return [note]
