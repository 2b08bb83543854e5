"""Variable selection as a procedure."""

from collections.abc import Sequence

from modelkit.core.arrays import Array
from modelkit.evaluation.resampling.observations import Draw
from modelkit.evaluation.resampling.procedure import procedure_of
from modelkit.evaluation.resampling.regressions import Fitting
from modelkit.models.class_fit import ClassFit
from modelkit.models.fit import Fit
from modelkit.selection.result import Selection


class Selecting(Fitting):
    """A search among terms, and then a fit of those chosen."""

    noun = "selection"

    def __init__(self, found: Selection) -> None:
        super().__init__(found.best)
        self._found, self._whole = found, found.problem
        self.formula, self.candidates, self.notes = found.formula, found.candidates, list(found.problem.sample.notes)

    def refit(self, draw: Draw) -> Fit:
        best = self._found.refit(self.observations.table(draw)).best
        if isinstance(best, ClassFit):
            self.model.outcomes.require_rows(best.classes)
        return best

    def chosen(self, model: Fit) -> Sequence[str]:
        return model.terms

    def estimate(self, draw: Draw) -> tuple[Sequence[str], Array]:
        best = self.refit(draw)
        return best.terms, self._estimates(self._whole.with_terms(best.design.formula.terms), draw)


procedure_of.register(Selection, Selecting)
