"""The scorer for multinomial and ordinal logits."""

from typing import Any

import numpy as np

from modelkit.core.arrays import Array
from modelkit.data.rows import Rows
from modelkit.models.driver import count_classes, require_few_parameters
from modelkit.models.family import Family
from modelkit.models.fit import Fit, fit_frame
from modelkit.models.frame import ModelFrame
from modelkit.models.responses import Classes
from modelkit.selection.candidates import Candidates
from modelkit.selection.likelihood import LikelihoodScorer, Steps
from modelkit.solvers.basis import Basis
from modelkit.solvers.many_classes import ProportionalOdds
from modelkit.solvers.newton import Likelihood
from modelkit.solvers.separation import SeparationWatch


class ClassScorer(LikelihoodScorer):
    def __init__(self, candidates: Candidates, family: Family, outcomes: Classes) -> None:
        self.family, self.outcomes = family, outcomes
        self.logits: Any = family.kernel(outcomes)
        require_few_parameters(outcomes, self.logits, candidates.problem.matrix.width)
        super().__init__(candidates, outcomes.encode(candidates.problem.response))
        self.counts = count_classes(outcomes, self.rows, self.space.basis, self.projection)

    def likelihood(self, rows: Rows, basis: Basis) -> Likelihood:
        return self.logits.likelihood(rows, basis)

    def null(self, basis: Basis) -> Array:
        return self.logits.null(basis, self.counts)

    def lift(self, mapping: Array) -> Array:
        return self.logits.lift(mapping)

    def watch(self, rows: Rows, basis: Basis, likelihood: Likelihood, *, hasty: bool) -> SeparationWatch:
        return SeparationWatch(rows, basis, likelihood, self.logits, hasty=hasty)

    def reaches(self, steps: Steps) -> Array:
        by_class = self.logits.as_matrix(steps.steps)
        moved = steps.region.farthest(by_class.reshape(len(by_class), -1)).reshape(by_class.shape[1:])
        if not isinstance(self.logits, ProportionalOdds):
            # The log-odds between two classes move by no more than their predictors do together.
            return np.sort(moved, axis=0)[-2:].sum(axis=0)
        # The curvature of the term in a gap between thresholds falls at a rate of at most coth(gap / 2).
        gaps = np.diff(np.column_stack([steps.start, steps.steps])[: self.logits.count], axis=0) / np.sqrt(self.n)
        return np.abs(np.vstack([moved, gaps[:, 1:] / np.tanh(gaps[:, :1] / 2)])).max(axis=0)

    def fit(self, problem: ModelFrame) -> Fit:
        return fit_frame(self.family, problem, self.outcomes)
