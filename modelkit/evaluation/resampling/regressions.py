"""Regressions as procedures."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from modelkit.core.arrays import Array
from modelkit.evaluation.resampling.observations import Draw, Observations
from modelkit.evaluation.resampling.procedure import Procedure, binary_measures, procedure_of
from modelkit.evaluation.resampling.reweighting import Reweighting
from modelkit.metrics.losses import ErrorMoments, Predictions, class_measures
from modelkit.models.family import Family, Kind
from modelkit.models.fit import Fit
from modelkit.models.frame import ModelFrame, model_frame
from modelkit.models.likelihood_fit import ClassFit, LikelihoodFit
from modelkit.models.summaries import column_labels
from modelkit.selection.notes import OPTIMISTIC
from modelkit.solvers.basis import Basis

ALREADY_CHOSEN = (
    "These terms were chosen on all the rows and stay fixed here, so the figures are still optimistic. "
    "Resample the selection itself, not its best fit."
)


def _numeric_measures(family: Family, rows: Predictions) -> dict[str, float]:
    measures = ErrorMoments.of(Predictions(family.link.inverse(rows.values), rows.y, rows.weights)).measures()
    del measures["bias"]
    return measures


_MEASURES: dict[Kind, Callable[[Family, Predictions], dict[str, float]]] = {
    "number": _numeric_measures,
    "binary": lambda family, rows: binary_measures(rows, family.log_likelihoods(rows.values, rows.y)),
    "classes": lambda family, rows: class_measures(rows),
}


class Fitting(Procedure):
    """One formula, fitted."""

    noun = "fit"

    def __init__(self, fit: Fit) -> None:
        classes, problem = isinstance(fit, LikelihoodFit), fit._model.frame
        self.model, self.formula = fit, fit.formula
        self.classes = fit.classes if isinstance(fit, ClassFit) else ()
        self.observations = Observations(
            problem.sample.used_rows(),
            fit._model.y,
            classes=classes,
            weight_column=problem.weights,
            frequencies=problem.frequencies,
            cluster_column=problem.cluster,
        )
        self.notes = [ALREADY_CHOSEN] * len(OPTIMISTIC.among(fit.notes)) + list(problem.sample.notes)
        # Robust errors change no estimate, but cost time and can fail on a rare level.
        self._fit = fit.fit_again
        self._whole, self._aliased = (
            problem,
            {fit._model.design.column_names[column] for column in fit._model.basis.aliased},
        )

    @cached_property
    def _reweighting(self) -> Reweighting:
        return Reweighting(self.model, self.observations.weights)

    def _reweighted(self, draw: Draw) -> Array | None:
        return self._reweighting.solve(draw) if Reweighting.suits(self.model) else None

    def refit(self, draw: Draw) -> Fit | Array:
        """A new fit, or just its working coefficients."""
        design, table = self._whole.design, self.observations.table
        # Means and knots must not have seen the held-out rows.
        if not design.evaluator.learned and (working := self._reweighted(draw)) is not None:
            return working
        options: dict[str, Any] = {"weights": self._whole.weights, "functions": design.evaluator.functions}
        problem = model_frame(design.formula.expanded, table(draw), frequencies=self._whole.frequencies, **options)
        return self._fit(problem.with_classes() if design.has_time_classes else problem)

    def score(self, model: Fit | Array, draw: Draw) -> Array:
        if not isinstance(model, Fit):
            return self._reweighting.linear_predictor(model, draw.at)
        if model is self.model:
            linear = model.linear_predictor[draw.at]
        else:
            linear = model.predictor.on_frame(self.observations.table(draw), strict=False).values
        return model.log_probabilities(linear) if isinstance(model, ClassFit) else linear

    def measures(self, rows: Predictions) -> dict[str, float]:
        return _MEASURES[self.model.family.kind](self.model.family, rows)

    def as_response(self, scores: Array) -> Array:
        return np.exp(scores) if self.classes else self.model.from_linear(scores)

    def coefficients(self) -> pd.DataFrame:
        design, fit, own = self._whole.design, self.model, self.model.tidy()
        names, owners = self._all_coefficients
        candidates = np.array([term.name for term in design.coded_terms for _ in term.columns], dtype=object)
        columns = {
            "term": names,
            "label": fit.name_coefficients(column_labels(design)),
            "candidate": candidates[owners].tolist(),
            "estimate": self._placed(fit, own["estimate"].to_numpy()),
            "model_std_error": own["std_error"].set_axis(fit._model.coefficient_names).reindex(names).to_numpy(),
        }
        return pd.DataFrame(columns)

    @cached_property
    def _all_coefficients(self) -> tuple[list[str], Array]:
        """The name and the design column of each coefficient of the whole formula."""
        names = list(self._whole.design.column_names)
        return self.model.name_coefficients(names), self.model.columns_behind(len(names))

    def estimate(self, draw: Draw) -> tuple[Sequence[str], Array]:
        if (working := self._reweighted(draw)) is None:
            return (), self._estimates(self._whole, draw)
        return (), np.where(self.model.estimated, self.model.to_raw(working), np.nan)

    def _estimates(self, problem: ModelFrame, draw: Draw) -> Array:
        """Levels, means and knots stay as on all the rows, so that a coefficient means the same in every draw."""
        totals = np.bincount(draw.at, draw.weights).astype(float)
        at = np.flatnonzero(totals)
        fit = self._fit(problem.at(at, totals[at]))
        estimates, basis = fit.estimates.copy(), fit._model.basis
        if len(basis.aliased):
            # A column that this draw alone aliases changes the meaning of those that it is made of.
            fresh = [fit._model.design.column_names[column] not in self._aliased for column in basis.aliased]
            estimates[_entangled(basis, np.array(fresh))[fit._model.coefficient_columns] | ~fit._model.estimated] = (
                np.nan
            )
        return self._placed(fit, estimates)

    def _placed(self, fit: Fit, estimates: Array) -> Array:
        """A fit's estimates among all the coefficients: zero for a term that it lacks."""
        whole = self._whole.design
        if fit._model.design is whole:
            return estimates
        own, present = dict(zip(fit._model.coefficient_names, estimates, strict=True)), fit._model.design.containing
        absent = [np.nan if term.term in present else 0.0 for term in whole.coded_terms for _ in term.columns]
        return np.array([own.get(name, absent[column]) for name, column in zip(*self._all_coefficients, strict=True)])


def _entangled(basis: Basis, aliases: Array) -> Array:
    """The columns that take part in some of a basis's aliases."""
    involved: Array = np.asarray((np.abs(basis.alias_loadings[:, aliases]) > 1e-7).any(axis=1))
    if basis.intercept:
        combinations = basis.aliases()[:, aliases]
        constant = combinations[0] - basis.shift @ combinations
        involved[0] = (np.abs(constant) > 1e-7 * (1 + np.abs(basis.shift) @ np.abs(combinations))).any()
    return involved


procedure_of.register(Fit, Fitting)
