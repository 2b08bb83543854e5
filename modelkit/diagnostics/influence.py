"""Residuals and the influence of each row on a fit, in closed form: nothing is refitted."""

import numpy as np
import pandas as pd

from modelkit.core.arrays import Array
from modelkit.core.distributions import critical_value
from modelkit.core.errors import ModelkitError
from modelkit.data.rows import Block
from modelkit.metrics.scores import ScoreCounts
from modelkit.models.model import FittedModel
from modelkit.solvers.many_classes import predictor_covariances

FULL_LEVERAGE = 1 - 1e-9


def row_precision(model: FittedModel) -> Array | float:
    """Each row's precision weight. Any other kind of weight repeats its row, and each repeat is judged alone."""
    weights = model.frame.sample.weights
    return weights if weights is not None and model.family.estimates_dispersion else 1.0


def weighted_residuals(model: FittedModel) -> Array:
    """The residuals of least squares, each scaled to the variance of a row of weight 1."""
    return (model.y - model.linear_predictor) * np.sqrt(row_precision(model))


def dispersion(model: FittedModel) -> float:
    """The residual variance of least squares, or 1 in a family whose mean fixes its variance."""
    if model.family.least_squares:
        return model.sigma**2
    if model.family.estimates_dispersion:
        raise ModelkitError(f"This needs the dispersion of the {model.family.name} family, which is not known.")
    return 1.0


def name_rows(model: FittedModel, by: str = "position") -> pd.Index:
    """What to call the fitted rows in a sentence or a chart. The result's `name` is `by`."""
    sample = model.frame.sample
    return (sample.positions if by == "position" else sample.labels.to_flat_index()).rename(by)


def influence_table(model: FittedModel) -> pd.DataFrame:
    """One row for each fitted row, with R's measures for a `glm`. A row with a leverage of 1 has no other measure."""
    family, linear = model.family, model.linear_predictor
    if family.kind == "classes":
        return _class_influence(model)
    (residuals, variances), precision = family.glm.residuals(linear, model.y), row_precision(model)
    information = variances if family.glm.canonical else family.glm.row_scores(linear, model.y)[1]
    leverage = model.rows.collect(lambda block: block.x.quadratic(model.covariance.unscaled))
    leverage = np.minimum(leverage * information * precision, 1)
    remainder = np.where(leverage < FULL_LEVERAGE, 1 - leverage, np.nan)
    scale = np.nan if model.exact else dispersion(model)
    with np.errstate(all="ignore"):
        pearson = np.where(residuals == 0, 0, residuals * np.sqrt(precision / variances))
        standardized = pearson / np.sqrt(scale * remainder)
        if family.least_squares:  # The variance is estimated again without each row.
            shrinkage = np.maximum(model.df_resid - standardized**2, 0) / ((model.df_resid - 1) or np.nan)
            studentized = deleted = standardized / np.sqrt(shrinkage)
        else:
            studentized = np.sign(residuals) * np.sqrt(
                family.glm.deviances(linear, model.y) + leverage * standardized**2
            )
            deleted = standardized
        columns = {
            "fitted": np.array(family.link.inverse(linear)),  # The identity link gives the fit's own array.
            "residual": residuals,
            "leverage": leverage,
            "standardized": standardized,
            "studentized": studentized,
            "cooks_distance": standardized**2 * leverage / (remainder * model.basis.rank),
            "dffits": deleted * np.sqrt(leverage / remainder),
        }
    return pd.DataFrame(columns, index=model.frame.sample.labels, copy=False)


def _deletions(model: FittedModel, block: Block) -> tuple[Array, Array, Array]:
    """For many classes: each row's leverage, its adjusted scores d, and the covariance V of its linear predictors.

    With scores r and information W, d = (I - W V)⁻¹ r and the leverage is 1 - det(I - W V). One Newton step without
    the row moves its predictors by -V d.
    """
    logits, linear = model.response.class_kernel(), block.x.mapped(model.kernel.as_matrix(model.working))
    covariance = predictor_covariances(block, logits.as_pairs(model.covariance.unscaled)).T
    remainder = np.eye(logits.count) - logits.curvatures(linear, block.y).T @ covariance
    leverage = np.clip(1 - np.linalg.det(remainder), 0, 1)
    remainder[isolated := leverage >= FULL_LEVERAGE] = np.eye(logits.count)
    scores = np.linalg.solve(remainder, logits.slopes(linear, block.y).T[..., None])[..., 0]
    scores[isolated] = np.nan
    return leverage, scores, covariance


def _class_influence(model: FittedModel) -> pd.DataFrame:
    """`fitted` is the probability of the class that was seen."""

    def measures(block: Block) -> Array:
        leverage, scores, covariance = _deletions(model, block)
        return np.array([leverage, np.einsum("nj,njk,nk->n", scores, covariance, scores) / len(model.working)])

    (leverage, cooks), values = (
        model.rows.collect(measures),
        model.kernel.log_likelihoods(model.linear_predictor, model.y),
    )
    columns = {
        "fitted": np.exp(values),
        "deviance_residual": np.sqrt(np.maximum(-2 * values, 0)),
        "leverage": leverage,
        "cooks_distance": cooks,
    }
    return pd.DataFrame(columns, index=model.frame.sample.labels)


def _class_dfbetas(model: FittedModel) -> Array:
    covariances = model.to_raw(model.covariance.unscaled)
    directions = covariances[model.estimated] / np.sqrt(model.to_raw(covariances.T).diagonal()[model.estimated, None])
    return model.rows.collect(
        lambda block: directions @ model.kernel.spread(block.x.columns(), _deletions(model, block)[1].T), dense=True
    )


def dfbetas_table(model: FittedModel, influence: pd.DataFrame) -> pd.DataFrame:
    """How many classical standard errors each estimate falls by when a row is left out."""
    if model.family.kind == "classes":
        return pd.DataFrame(
            _class_dfbetas(model).T, influence.index, model.coefficient_index[model.estimated], copy=False
        )
    basis, unscaled = model.basis, model.covariance.unscaled
    covariances = basis.to_raw(unscaled)
    errors = np.sqrt(basis.to_raw(covariances.T).diagonal())
    directions = (covariances[basis.kept] / errors[basis.kept, None]).T
    dffits = influence["dffits"].to_numpy()

    def measures(block: Block) -> Array:
        # DFBETAS is DFFITS times the correlation of the estimate with the row's fitted value.
        with np.errstate(invalid="ignore"):
            return block.x.mapped(directions) * (dffits[block.at] / np.sqrt(block.x.quadratic(unscaled)))

    names = [model.design.column_names[column] for column in basis.kept]
    return pd.DataFrame(model.rows.collect(measures, dense=True).T, index=influence.index, columns=names, copy=False)


def binned_residuals(model: FittedModel, by: Array, code: int | None = None) -> pd.DataFrame:
    """The mean residual in groups of rows with similar values of `by`. By chance, 95% lie within `reach` of zero.

    With many classes, it is the residual of the class with that `code`.
    """
    weights, bands = model.frame.sample.weights, min(round(model.n**0.5), 40)
    residuals, variances = (
        ScoreCounts.of(by, values if code is None else values[:, code], weights)
        for values in model.kernel.residuals(model.linear_predictor, model.y)
    )
    starts = residuals.band_starts(bands)
    groups, spread = residuals.banded(starts), np.sqrt(variances.banded(starts)["events"])
    sums = {"at": groups["expected"], "residual": groups["events"], "reach": critical_value(0.95) * spread}
    return pd.DataFrame(sums).div(groups["count"], axis=0)
