"""The scorer for multinomial and ordinal logits."""

from modelkit.core.arrays import Array
from modelkit.data.rows import Rows
from modelkit.models.class_fit import ClassFit, count_classes, require_few_parameters
from modelkit.models.classes import Classes
from modelkit.models.problem import Problem
from modelkit.selection.candidates import Candidates
from modelkit.selection.likelihood import LikelihoodScorer
from modelkit.solvers.basis import Basis
from modelkit.solvers.newton import Likelihood
from modelkit.solvers.separation import SeparationWatch


class ClassScorer(LikelihoodScorer):
    def __init__(self, candidates: Candidates, kind: type[ClassFit], outcomes: Classes) -> None:
        self.kind, self.outcomes, self.logits = kind, outcomes, outcomes.logits
        require_few_parameters(outcomes, candidates.problem.matrix.width)
        super().__init__(candidates, outcomes.encode(candidates.problem.response))
        self.counts = count_classes(self.rows, outcomes)

    def likelihood(self, rows: Rows, basis: Basis) -> Likelihood:
        return self.logits.likelihood(rows, basis)

    def null(self, basis: Basis) -> Array:
        return self.logits.null(basis, self.counts)

    def lift(self, mapping: Array) -> Array:
        return self.logits.lift(mapping)

    def watch(self, rows: Rows, basis: Basis) -> SeparationWatch:
        return SeparationWatch(rows, basis, self.logits)

    def fit(self, problem: Problem) -> ClassFit:
        return self.kind.of(problem, self.outcomes)
