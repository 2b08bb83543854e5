"""Fits and selections as procedures."""

from dataclasses import replace

from modelkit.core.arrays import Array
from modelkit.evaluation.resampling.measures import OF_LOG_ODDS, OF_NUMBERS
from modelkit.evaluation.resampling.observations import Draw, Observations
from modelkit.evaluation.resampling.procedure import Procedure, procedure_of
from modelkit.models.fit import Fit
from modelkit.models.logistic import LogisticFit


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
        # Robust errors change no estimate, but cost time and can fail on a rare level.
        self._plain = replace(
            fit, problem=replace(problem, cluster=None), covariance=replace(fit.covariance, kind="classical")
        )

    def refit(self, draw: Draw) -> Fit:
        return self._plain.refit(self.observations.table(draw))

    def score(self, model: Fit, draw: Draw) -> Array:
        return model.predictor.on_frame(self.observations.table(draw), strict=False).values

    def as_response(self, scores: Array) -> Array:
        return self.model.from_linear(scores)


procedure_of.register(Fit, Fitting)
