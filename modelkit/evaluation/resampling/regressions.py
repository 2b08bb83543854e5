"""Linear and logistic fits as procedures."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from modelkit.core.arrays import Array
from modelkit.evaluation.resampling.measures import OF_LOG_ODDS, OF_NUMBERS
from modelkit.evaluation.resampling.observations import Draw, Observations
from modelkit.evaluation.resampling.procedure import Procedure, procedure_of
from modelkit.evaluation.resampling.reweighting import Reweighting
from modelkit.models.fit import Fit
from modelkit.models.linear import fit_ols
from modelkit.models.logistic import LogisticFit, fit_logit
from modelkit.models.problem import Problem, pose
from modelkit.models.summaries import column_labels
from modelkit.selection.search import OPTIMISTIC
from modelkit.solvers.basis import Basis

ALREADY_CHOSEN = (
    "These terms were chosen on all the rows and stay fixed here, so the figures are still optimistic. "
    "Resample the selection itself, not its best fit."
)


class Fitting(Procedure):
    """One formula, fitted."""

    noun = "fit"

    def __init__(self, fit: Fit) -> None:
        binary, problem = isinstance(fit, LogisticFit), fit.problem
        self.model, self.formula = fit, fit.formula
        self.measures = OF_LOG_ODDS if binary else OF_NUMBERS
        self.observations = Observations(
            problem.sample.used_rows(),
            fit.y,
            classes=binary,
            weight_column=problem.weights,
            frequencies=binary and not fit.covariance.robust,
            cluster_column=problem.cluster,
        )
        self.notes = [ALREADY_CHOSEN] * (OPTIMISTIC in fit.notes) + list(problem.sample.notes)
        # Robust errors change no estimate, but cost time and can fail on a rare level.
        self._fit: Callable[[Problem], Fit] = (
            partial(fit_logit, event=fit.event, firth=fit.firth) if isinstance(fit, LogisticFit) else fit_ols
        )
        self._whole, self._aliased = problem, {fit.design.column_names[column] for column in fit.basis.aliased}

    @cached_property
    def _reweighting(self) -> Reweighting:
        return Reweighting(self.model)

    def refit(self, draw: Draw) -> Fit | Array:
        """A new fit, or just its working coefficients."""
        design, table = self._whole.design, self.observations.table
        # Means and knots must not have seen the held-out rows.
        if not design.evaluator.learned and (working := self._reweighting.solve(draw)) is not None:
            return working
        options: dict[str, Any] = {"weights": self._whole.weights, "functions": design.evaluator.functions}
        return self._fit(pose(design.formula.expanded, table(draw), frequencies=self.observations.classes, **options))

    def score(self, model: Fit | Array, draw: Draw) -> Array:
        if not isinstance(model, Fit):
            return self._reweighting.linear_predictor(model, draw.at)
        if model is self.model:
            return model.linear_predictor[draw.at]
        return model.predictor.on_frame(self.observations.table(draw), strict=False).values

    def as_response(self, scores: Array) -> Array:
        return self.model.from_linear(scores)

    def coefficients(self) -> pd.DataFrame:
        design, own = self._whole.design, self.model.tidy().set_index("term")
        names = list(design.column_names)
        columns = {
            "term": names,
            "label": column_labels(design),
            "candidate": [term.name for term in design.coded_terms for _ in term.columns],
            "estimate": self._placed(self.model, own["estimate"].to_numpy()),
            "model_std_error": own["std_error"].reindex(names).to_numpy(),
        }
        return pd.DataFrame(columns)

    def estimate(self, draw: Draw) -> tuple[Sequence[str], Array]:
        if (working := self._reweighting.solve(draw)) is None:
            return (), self._estimates(self._whole, draw)
        estimates = self.model.basis.to_raw(working)
        estimates[self.model.basis.aliased] = np.nan
        return (), estimates

    def _estimates(self, problem: Problem, draw: Draw) -> Array:
        """Levels, means and knots stay as on all the rows, so that a coefficient means the same in every draw."""
        totals = np.bincount(draw.at, draw.weights).astype(float)
        at = np.flatnonzero(totals)
        fit = self._fit(problem.at(at, totals[at]))
        estimates, basis = fit.estimates.copy(), fit.basis
        if len(basis.aliased):
            # A column that this draw alone aliases changes the meaning of those that it is made of.
            fresh = [fit.design.column_names[column] not in self._aliased for column in basis.aliased]
            estimates[_entangled(basis, np.array(fresh))] = np.nan
            estimates[basis.aliased] = np.nan
        return self._placed(fit, estimates)

    def _placed(self, fit: Fit, estimates: Array) -> Array:
        """A fit's estimates among all the coefficients: zero for a term that it lacks."""
        whole = self._whole.design
        if fit.design is whole:
            return estimates
        own, present = dict(zip(fit.design.column_names, estimates, strict=True)), fit.design.containing
        absent = [np.nan if term.term in present else 0.0 for term in whole.coded_terms for _ in term.columns]
        return np.array([own.get(name, other) for name, other in zip(whole.column_names, absent, strict=True)])


def _entangled(basis: Basis, aliases: Array) -> Array:
    """The columns that take part in some of a basis's aliases."""
    involved: Array = np.asarray((np.abs(basis.alias_loadings[:, aliases]) > 1e-7).any(axis=1))
    if basis.intercept:
        combinations = basis.aliases()[:, aliases]
        constant = combinations[0] - basis.shift @ combinations
        involved[0] = (np.abs(constant) > 1e-7 * (1 + np.abs(basis.shift) @ np.abs(combinations))).any()
    return involved


procedure_of.register(Fit, Fitting)
