"""Residuals and the pull of each row on a fit, in closed form: nothing is refitted."""

import numpy as np
import pandas as pd

from modelkit.core.arrays import Array
from modelkit.core.distributions import critical_value
from modelkit.data.rows import Block
from modelkit.metrics.scores import ScoreCounts
from modelkit.models.class_fit import ClassFit
from modelkit.models.families.ols import LinearFit
from modelkit.models.fit import Fit
from modelkit.models.predictor import predictor_covariances
from modelkit.solvers.logistic import logistic_parts

FULL_LEVERAGE = 1 - 1e-9


def row_precision(fit: Fit) -> Array | float:
    """The weight of one observation. A logit's weight repeats its row, and each repeat is judged alone."""
    weights = fit.problem.sample.weights
    return weights if weights is not None and isinstance(fit, LinearFit) else 1.0


def name_rows(fit: Fit, by: str = "position") -> pd.Index:
    """What to call the fitted rows in a sentence or a chart. The result's `name` is `by`."""
    sample = fit.problem.sample
    return (sample.positions if by == "position" else sample.labels.to_flat_index()).rename(by)


def influence_table(fit: Fit) -> pd.DataFrame:
    """One row for each fitted row. A row with a leverage of 1 has no other measure."""
    if isinstance(fit, ClassFit):
        return _class_influence(fit)
    residuals, variances = fit.residual_parts(fit.linear_predictor, fit.y)
    precision, rank = row_precision(fit), fit.basis.rank
    spread = fit.rows.collect(lambda block: block.x.quadratic(fit.covariance.unscaled))
    leverage = np.minimum(spread * variances * precision, 1)
    spare = np.where(leverage < FULL_LEVERAGE, 1 - leverage, np.nan)
    with np.errstate(all="ignore"):
        standardized = np.where(residuals == 0, 0, residuals * np.sqrt(precision / variances)) / np.sqrt(spare)
        if isinstance(fit, LinearFit):
            standardized /= np.nan if fit.exact else fit.sigma
            left = np.maximum(fit.df_resid - standardized**2, 0) / ((fit.df_resid - 1) or np.nan)
            studentized = deleted = standardized / np.sqrt(left)
        else:
            deviance = -2 * logistic_parts(fit.linear_predictor, fit.y)[0]
            studentized = np.sign(residuals) * np.sqrt(deviance + leverage * standardized**2)
            deleted = standardized
        columns = {
            "fitted": fit.from_linear(fit.linear_predictor),
            "residual": residuals,
            "leverage": leverage,
            "standardized": standardized,
            "studentized": studentized,
            "cooks_distance": standardized**2 * leverage / (spare * rank),
            "dffits": deleted * np.sqrt(leverage / spare),
        }
    return pd.DataFrame(columns, index=fit.problem.sample.labels)


def _deletions(fit: ClassFit, block: Block) -> tuple[Array, Array, Array]:
    """Each row's leverage, the pull d on its predictors that one Newton step without it undoes, and their covariance.

    With slopes r, curvature W and covariance V, d = (I - W V)⁻¹ r, and the leverage is 1 - det(I - W V).
    """
    logits, linear = fit.logits, block.x.mapped(fit.logits.as_matrix(fit.working))
    spread = predictor_covariances(block, logits.as_pairs(fit.covariance.unscaled)).T
    spare = np.eye(logits.count) - logits.curvatures(linear, block.y).T @ spread
    leverage = np.clip(1 - np.linalg.det(spare), 0, 1)
    spare[alone := leverage >= FULL_LEVERAGE] = np.eye(logits.count)
    pulls = np.linalg.solve(spare, logits.slopes(linear, block.y).T[..., None])[..., 0]
    pulls[alone] = np.nan
    return leverage, pulls, spread


def _class_influence(fit: ClassFit) -> pd.DataFrame:
    """`fitted` is the probability of the class that was seen."""

    def own(block: Block) -> Array:
        leverage, pulls, spread = _deletions(fit, block)
        return np.array([leverage, np.einsum("nj,njk,nk->n", pulls, spread, pulls) / len(fit.working)])

    (leverage, cooks), values = fit.rows.collect(own), fit.row_log_likelihoods(fit.linear_predictor, fit.y)
    columns = {
        "fitted": np.exp(values),
        "deviance_residual": np.sqrt(np.maximum(-2 * values, 0)),
        "leverage": leverage,
        "cooks_distance": cooks,
    }
    return pd.DataFrame(columns, index=fit.problem.sample.labels)


def _class_dfbetas(fit: ClassFit) -> Array:
    pulls = fit.to_raw(fit.covariance.unscaled)
    directions = pulls[fit.estimated] / np.sqrt(fit.to_raw(pulls.T).diagonal()[fit.estimated, None])
    return fit.rows.collect(
        lambda block: directions @ fit.logits.spread(block.x.columns(), _deletions(fit, block)[1].T), dense=True
    )


def dfbetas_table(fit: Fit, influence: pd.DataFrame) -> pd.DataFrame:
    """How many classical standard errors each estimate falls by when a row is left out."""
    if isinstance(fit, ClassFit):
        return pd.DataFrame(_class_dfbetas(fit).T, influence.index, fit.coefficient_index[fit.estimated], copy=False)
    basis, unscaled = fit.basis, fit.covariance.unscaled
    pulls = basis.to_raw(unscaled)
    errors = np.sqrt(basis.to_raw(pulls.T).diagonal())
    directions = (pulls[basis.kept] / errors[basis.kept, None]).T
    dffits = influence["dffits"].to_numpy()

    def own(block: Block) -> Array:
        # DFBETAS is DFFITS times the correlation of the estimate with the row's fitted value.
        with np.errstate(invalid="ignore"):
            return block.x.mapped(directions) * (dffits[block.at] / np.sqrt(block.x.quadratic(unscaled)))

    names = [fit.design.column_names[column] for column in basis.kept]
    return pd.DataFrame(fit.rows.collect(own, dense=True).T, index=influence.index, columns=names, copy=False)


def binned_residuals(fit: Fit, by: Array, code: int | None = None) -> pd.DataFrame:
    """A logit's mean residual in groups of rows with like values of `by`, and the `reach` of chance around zero.

    With many classes, it is the residual of the class with that `code`.
    """
    weights, bands = fit.problem.sample.weights, min(round(fit.n**0.5), 40)
    residuals, variances = (
        ScoreCounts.of(by, values if code is None else values[:, code], weights)
        for values in fit.residual_parts(fit.linear_predictor, fit.y)
    )
    starts = residuals.band_starts(bands)
    groups, spread = residuals.banded(starts), np.sqrt(variances.banded(starts)["events"])
    sums = {"at": groups["expected"], "residual": groups["events"], "reach": critical_value(0.95) * spread}
    return pd.DataFrame(sums).div(groups["count"], axis=0)
