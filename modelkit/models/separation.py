"""Separation in the user's terms: the terms and levels that cause it, and a remedy that works."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from modelkit.core.arrays import Array
from modelkit.core.wording import agreeing, listing
from modelkit.data.rows import Rows
from modelkit.formulas.coding import CodedTerm
from modelkit.formulas.expressions import Name
from modelkit.formulas.factors import Factor
from modelkit.formulas.tokens import as_code
from modelkit.models.frame import Encode, ModelFrame
from modelkit.solvers.basis import Basis
from modelkit.solvers.kernel import Kernel
from modelkit.solvers.logistic import LOGISTIC
from modelkit.solvers.separation import MOST_UNKNOWNS, Separation, fewest_groups


def require_mixed_levels(problem: ModelFrame, y: Array, logits: Kernel = LOGISTIC) -> None:
    """Raise `Separation` if a level of a wide factor lacks a class. Counting is much quicker than Newton's method."""
    for term in problem.design.terms if problem.in_memory else ():
        wide = len(term.columns) * logits.per_column > MOST_UNKNOWNS
        if wide and (factor := _factor_of(problem, term)):
            counts = _class_counts(problem, factor, y, logits)
            if (logits.separated(counts > 0) & counts.any(axis=1)).any():
                raise Separation(np.array(term.columns))


@dataclass(frozen=True)
class Cause:
    """The fewest terms that separate the classes, in the pieces of an error message."""

    opening: str
    levels: dict[Any, Array]
    """If one factor does it alone, its levels that separate, each with the codes of the classes that it has."""
    remedies: list[str]

    @classmethod
    def of(
        cls, problem: ModelFrame, rows: Rows, basis: Basis, found: Separation, encode: Encode, logits: Kernel = LOGISTIC
    ) -> "Cause":
        design = problem.design
        found = fewest_groups(rows, basis, found, [term.columns for term in design.terms], logits)
        involved = [term for term in design.terms if np.isin(found.columns, term.columns).any()]
        names, levels, remedies = listing(term.name for term in involved), {}, []
        if len(involved) == 1 and (factor := _factor_of(problem, involved[0])):
            counts = problem.sum(lambda batch: _class_counts(batch, factor, encode(batch.response), logits))
            pure = np.flatnonzero(logits.separated(counts > 0) & counts.any(axis=1))
            levels = {factor.levels[code]: np.flatnonzero(counts[code]) for code in pure}
            if levels and len(factor.levels) > 2:
                remedies.append(_merging(problem, factor, counts, pure, logits))
        elif any(len(design.factors[factor].levels) > 2 for term in involved for factor in term.term.factors):
            remedies.append("merge levels")
        separate = "separates" if len(involved) == 1 else "together separate"
        remedies.append(f"leave {agreeing(len(involved), 'the term', 'a term')} out")
        return cls(f"{names} {separate} the values of {design.formula.response.name}", levels, remedies)

    def message(self, what: str, first_remedy: str) -> str:
        remedies = ", ".join([first_remedy, *self.remedies[:-1]])
        return f"{self.opening}: {what}, so no finite estimate exists. {remedies}, or {self.remedies[-1]}."


def _factor_of(problem: ModelFrame, term: CodedTerm) -> Factor | None:
    """The factor of a term that gives each of its levels an effect of its own. A user's contrast matrix may not."""
    factor, *others = (problem.design.factors[each] for each in term.term.factors)
    return factor if factor.levels and not others and not isinstance(factor.contrast, tuple) else None


def _class_counts(problem: ModelFrame, factor: Factor, y: Array, logits: Kernel) -> Array:
    """The cases of each level and class, as `lump` counts them."""
    classes = logits.count + 1
    cells = problem.matrix.values[factor].astype(np.intp) * classes + y.astype(np.intp)
    return np.bincount(cells, problem.repeats, len(factor.levels) * classes).reshape(-1, classes)


def _merging(problem: ModelFrame, factor: Factor, counts: Array, pure: Array, logits: Kernel) -> str:
    """Advice with the least `lump` that leaves no level, not even the merged one, to separate."""
    totals, expression = counts.sum(axis=1), factor.expression
    can_lump = problem.in_memory and (expression.categorizes or isinstance(expression.node, Name))
    for least in np.unique(totals[totals >= totals[pure].max()].astype(int)) + 1:
        merged = totals < least
        if can_lump and not merged.all() and not logits.separated(counts[merged].any(axis=0)):
            return f"merge its {merged.sum():,} smallest levels with lump({as_code(expression.columns[0])}, {least})"
    return f"merge {agreeing(len(pure), 'that level', 'those levels')} with others"
