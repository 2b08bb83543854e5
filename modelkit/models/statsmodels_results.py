"""A fit as a real statsmodels results object. It wraps modelkit's solution; nothing is fitted again."""

from typing import Any

import numpy as np
import pandas as pd
from statsmodels.base.data import PandasData
from statsmodels.base.model import LikelihoodModelResults
from statsmodels.discrete.discrete_model import BinaryResultsWrapper, Logit, LogitResults
from statsmodels.genmod.families import Binomial
from statsmodels.genmod.generalized_linear_model import GLM, GLMResults, GLMResultsWrapper
from statsmodels.regression.linear_model import (
    OLS,
    WLS,
    OLSResults,
    RegressionResults,
    RegressionResultsWrapper,
)

from modelkit.core.arrays import Array
from modelkit.core.errors import warn
from modelkit.data.frames import as_frame
from modelkit.data.rows import Rows
from modelkit.formulas.design import Design, as_design_info
from modelkit.models.families.ols import LinearFit
from modelkit.models.fit import Fit

UNTRUSTWORTHY_CANCELLATION = 1e11


class ReadsTables:
    """Lets `predict` and `get_prediction` take the user's own table. statsmodels would go by position."""

    design: Design
    kept: Array

    def _as_columns(self, data: Any, options: dict[str, Any]) -> Any:
        if not options.get("transform", True) or not isinstance(data, pd.DataFrame | dict):
            return data
        frame = as_frame(data)
        names = [self.design.column_names[column] for column in self.kept]
        if list(frame.columns) == names:
            return frame
        rows = self.design.read(frame, self.design.formula.inputs)
        columns = np.full((len(frame), len(names)), np.nan)
        columns[rows.positions] = (
            self.design.encode(rows.values, rows.labels)[0].take(slice(None)).columns()[self.kept].T
        )
        return pd.DataFrame(columns, index=frame.index, columns=names)

    def predict(self, exog: Any = None, *args: Any, **options: Any) -> Any:
        return super().predict(self._as_columns(exog, options), *args, **options)  # type: ignore[misc]

    def get_prediction(self, exog: Any = None, *args: Any, **options: Any) -> Any:
        return super().get_prediction(self._as_columns(exog, options), *args, **options)  # type: ignore[misc]


class _DataWithTerms(PandasData):
    """A stored `model_spec` would be dropped from a pickle, and sought again by running the formula."""

    design: Design
    kept: Array

    @property
    def model_spec(self) -> Any:
        return as_design_info(self.design, self.kept)


class _AccurateLeverage:
    """HC2 and HC3 take leverage from x'Cx, which cancels to noise on ill-conditioned columns."""

    model: Any

    def _abat_diagonal(self, columns: Array, covariance: Array) -> Array:
        return np.einsum("ij,ji->i", columns, self.model.pinv_wexog)


class _OLSResults(ReadsTables, _AccurateLeverage, OLSResults): ...


class _WLSResults(ReadsTables, _AccurateLeverage, RegressionResults): ...


class _LogitResults(ReadsTables, LogitResults):
    def get_distribution(self, exog: Any = None, *args: Any, **options: Any) -> Any:
        return super().get_distribution(self._as_columns(exog, options), *args, **options)


class _GLMResults(ReadsTables, GLMResults): ...


def as_statsmodels(fit: Fit) -> Any:
    """OLS or WLS results for a linear fit; Logit results, or binomial GLM ones if it has weights."""
    basis, labels = fit.basis, fit.problem.sample.labels
    exog = exog_of(fit)
    endog = pd.Series(fit.y, index=labels, name=fit.response)
    to_raw = basis.to_raw(np.eye(basis.rank))[basis.kept]
    unscaled = to_raw @ fit.covariance.unscaled @ to_raw.T

    build = _linear if isinstance(fit, LinearFit) else _logistic
    results, wrapper = build(fit, endog, exog, to_raw, unscaled)
    results.design, results.kept = fit.design, basis.kept
    data = results.model.data
    data.__class__, data.design, data.kept = _DataWithTerms, fit.design, basis.kept
    results.cov_params_default = to_raw @ fit.covariance.matrix @ to_raw.T
    if fit.covariance.robust:
        results.cov_type, results.cov_kwds = fit.covariance.kind, {"description": fit.covariance.notes()[0]}
        if fit.covariance.n_clusters:
            results.n_groups = fit.covariance.n_clusters
            results.df_resid_inference = fit.covariance.n_clusters - 1
    return wrapper(results)


def exog_of(fit: Fit) -> pd.DataFrame:
    """The unaliased design columns, under their names."""
    kept = fit.basis.kept
    columns = Rows(fit.problem.matrix, fit.y).collect(lambda block: block.x.columns()[kept], dense=True)
    _warn_of_cancellation(fit, columns)
    names = [fit.design.column_names[column] for column in kept]
    return pd.DataFrame(columns.T, index=fit.problem.sample.labels, columns=names, copy=False)


def solution_of(model: Any, estimates: Array, covariance: Array, method: str = "newton") -> Any:
    """What a likelihood model's own `fit` would hand to its results class."""
    solution = LikelihoodModelResults(model, estimates, covariance, scale=1.0)
    solution.mle_retvals, solution.mle_settings = {"converged": True}, {"optimizer": method}
    return solution


def _warn_of_cancellation(fit: Fit, columns: Array) -> None:
    whitening = np.abs(fit.basis.to_raw(fit.basis.from_orthonormal)[fit.basis.kept])
    sizes = np.sqrt(np.mean(columns**2, axis=1) * fit.basis.total_weight)
    if np.max(sizes @ whitening) ** 2 > UNTRUSTWORTHY_CANCELLATION:
        warn(
            "The columns of this model are nearly collinear or far from zero. The coefficient table of "
            "fit.statsmodels is right, but its joint tests and prediction intervals can lose all their digits. "
            "Use fit.anova() and fit.predict(), or center() the inputs."
        )


def _linear(fit: Any, endog: pd.Series, exog: pd.DataFrame, to_raw: Array, unscaled: Array) -> tuple[Any, Any]:
    basis, weights = fit.basis, fit.problem.sample.weights
    constant = basis.spans_constant
    model = (
        OLS(endog, exog, hasconst=constant) if weights is None else WLS(endog, exog, weights.copy(), hasconst=constant)
    )
    model.rank, model.normalized_cov_params = basis.rank, unscaled
    solving = (to_raw @ fit.covariance.unscaled).T
    model.pinv_wexog = fit.rows.collect(lambda block: block.x.mapped(solving), dense=True)
    model.pinv_wexog *= 1 if weights is None else np.sqrt(weights)
    # The columns are Q times this small matrix, so the two share their singular values.
    root = (basis.root + np.outer(basis.root[:, 0], basis.shift))[:, basis.kept]
    model.wexog_singular_values = np.linalg.svd(root, compute_uv=False)
    kind = _OLSResults if weights is None else _WLSResults
    results = kind(model, fit.estimates[basis.kept], normalized_cov_params=unscaled)
    results.effects = basis.to_orthonormal @ fit.working
    residuals = fit.y - fit.linear_predictor
    results._cache.update(fittedvalues=fit.linear_predictor.copy(), resid=residuals, wresid=model.whiten(residuals))
    return results, RegressionResultsWrapper


def _logistic(fit: Any, endog: pd.Series, exog: pd.DataFrame, to_raw: Array, unscaled: Array) -> tuple[Any, Any]:
    estimates, weights = fit.estimates[fit.basis.kept], fit.problem.sample.weights
    method = "Firth" if fit.firth else "newton"
    if weights is None:
        model = Logit(endog, exog, check_rank=False)
        model.df_model, model.df_resid = float(fit.df_model), float(fit.df_resid)
        return _LogitResults(model, solution_of(model, estimates, unscaled, method)), BinaryResultsWrapper
    model = GLM(endog, exog, family=Binomial(), freq_weights=weights.copy())
    model.df_model, model.df_resid, model.scaletype, model.scale = fit.df_model, fit.df_resid, None, 1.0
    model.mu = fit.from_linear(fit.linear_predictor)
    results = _GLMResults(model, estimates, unscaled, 1.0)
    results.method, results.converged, results.fit_history = method, True, {"iteration": 0}
    return results, GLMResultsWrapper
