"""Variable selection as a procedure."""

from collections.abc import Sequence

import numpy as np

from modelkit.core.arrays import Array
from modelkit.core.wording import listing
from modelkit.evaluation.resampling.observations import Draw
from modelkit.evaluation.resampling.procedure import procedure_of
from modelkit.evaluation.resampling.regressions import Fitting
from modelkit.models.fit import Fit
from modelkit.models.likelihood_fit import ClassFit
from modelkit.selection.result import Selection


class Selecting(Fitting):
    """A search among terms, and then a fit of those chosen."""

    noun = "selection"

    def __init__(self, found: Selection) -> None:
        super().__init__(found.best)
        self._found, self._whole = found, found._search.frame
        self.formula, self.candidates, self.notes = (
            found.formula,
            found.candidates,
            list(found._search.frame.sample.notes),
        )
        design, own = found._search.frame.design, found.best.design.containing
        unchosen = [term for term in design.terms if len(term.term.factors) > 1 and term.term not in own]
        self._unchosen = {term.term for term in unchosen}
        self.estimate_notes = [
            f"Where a resample adds an interaction ({listing((term.name for term in unchosen), most=3, last='or')}), "
            "the intercept and the terms within it are estimated without it, so that they mean what they do in the "
            "chosen model."
        ] * bool(unchosen)

    def refit(self, draw: Draw) -> Fit:
        best = self._found.refit(self.observations.table(draw)).best
        if isinstance(best, ClassFit):
            self.model.outcomes.require_rows(best.classes)
        return best

    def chosen(self, model: Fit) -> Sequence[str]:
        return model.terms

    def estimate(self, draw: Draw) -> tuple[Sequence[str], Array]:
        best = self.refit(draw)
        terms, coded = best.design.formula.terms, self._whole.design.coded_terms
        estimates = self._estimates(self._whole.with_terms(terms), draw)
        # Beside a:b, the coefficient of a is its effect where b is 0, which does not compare with its effect overall.
        for order in range(1, max((len(term.factors) for term in self._unchosen.intersection(terms)), default=1)):
            added = {term for term in self._unchosen.intersection(terms) if len(term.factors) > order}
            within = {margin for term in added for margin in term.margins() if len(margin.factors) == order}
            moved = [term for term in coded if term.term in within or (order == 1 and not term.term.factors)]
            at = np.isin(self._all_coefficients[1], [column for term in moved for column in term.columns])
            if at.any():
                simpler = self._whole.with_terms(term for term in terms if term not in added)
                estimates[at] = self._estimates(simpler, draw)[at]
        return best.terms, estimates


procedure_of.register(Selection, Selecting)
