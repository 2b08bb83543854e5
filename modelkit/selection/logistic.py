"""The scorer for logits."""

from typing import Any

from modelkit.core.arrays import Array
from modelkit.data.rows import Rows
from modelkit.models.logistic import LogisticFit, fit_logit
from modelkit.models.problem import Problem
from modelkit.models.responses import binary_response
from modelkit.selection.candidates import Candidates
from modelkit.selection.likelihood import LikelihoodScorer
from modelkit.solvers.basis import Basis
from modelkit.solvers.logistic import logistic_likelihood, null_coefficients
from modelkit.solvers.newton import Likelihood
from modelkit.solvers.separation import SeparationWatch


class LogisticScorer(LikelihoodScorer):
    def __init__(self, candidates: Candidates, event: Any) -> None:
        problem = candidates.problem
        self.outcomes, y = binary_response(problem.design.formula.response.name, problem.response, event)
        super().__init__(candidates, y)
        self.event_rate = self.rows.sum(lambda block: block.weighted(block.y).sum()) / self.n

    def likelihood(self, rows: Rows, basis: Basis) -> Likelihood:
        return logistic_likelihood(rows, basis)

    def null(self, basis: Basis) -> Array:
        return null_coefficients(basis, self.event_rate)

    def watch(self, rows: Rows, basis: Basis) -> SeparationWatch:
        return SeparationWatch(rows, basis)

    def fit(self, problem: Problem) -> LogisticFit:
        return fit_logit(problem, event=self.outcomes.event)
