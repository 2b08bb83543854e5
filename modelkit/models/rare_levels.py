"""Levels with so few rows that no conclusion should rest on them."""

from typing import TYPE_CHECKING, Any

import numpy as np

from modelkit.core.arrays import Array
from modelkit.core.wording import agreeing, counted, listing
from modelkit.formulas.contrasts import Treatment
from modelkit.formulas.expressions import Name, calls_in
from modelkit.formulas.factors import Factor
from modelkit.formulas.transforms import lump_advice
from modelkit.models.frame import ModelFrame

if TYPE_CHECKING:
    from modelkit.models.fit import Fit

ENOUGH_ROWS = 10
FIRST_LOOK = 20_000

Rare = dict[Factor, dict[Any, float]]
"""The rows at each rare level, for the factors that have any."""


def are_rare(counts: Array) -> Array:
    """Under ten rows and under 5% of all, so that the groups of a small experiment pass; and any single row."""
    return (counts > 0) & (counts < np.clip(counts.sum() / 20, 2, ENOUGH_ROWS))


def rare_levels(problem: ModelFrame) -> Rare:
    def counts(batch: ModelFrame, factor: Factor, rows: slice = slice(None)) -> Array:
        weights = batch.repeats
        cases = None if weights is None else np.maximum(weights[rows], 1)
        return np.bincount(batch.matrix.values[factor][rows], cases, len(factor.levels))

    # A few of the rows usually show that no level is rare.
    some = problem.on_sample()
    look = slice(None, None, len(some.sample) // FIRST_LOOK + 1)
    factors = [each for each in problem.design.factors.values() if len(each.levels) > 1]
    doubtful = [factor for factor in factors if counts(some, factor, look).min() < ENOUGH_ROWS]
    totals = problem.sum(lambda batch: tuple(counts(batch, factor) for factor in doubtful)) if doubtful else ()
    return {
        factor: {factor.levels[level]: float(own[level]) for level in np.flatnonzero(rare)}
        for factor, own in zip(doubtful, totals, strict=True)
        if (rare := are_rare(own)).any()
    }


def rare_note(rare: Rare, *, brief: bool = False) -> list[str]:
    """Sentences on the rare levels, the rarest first, if there are any. If `brief`, only their factors are named."""
    if not rare:
        return []
    factors, named = sorted(rare, key=lambda factor: min(rare[factor].values())), []
    for factor in factors:
        levels = sorted(rare[factor].items(), key=lambda pair: pair[1])
        rows = listing((f"{level} in {counted(count, 'row')}" for level, count in levels), most=3)
        named.append(factor.expression.name + f" ({rows})" * (not brief))
    rarest = factors[0].expression
    advice = f"Merge {lump_advice(rarest.code if isinstance(rarest.node, Name) else 'g')}."
    if any(call.function == "lump" for call in calls_in([rarest.node])):
        advice = "Give lump() a larger number, or drop those rows."
    return [
        f"{listing(named, most=8 if brief else 12)} {agreeing(len(named), 'has', 'have')} levels with too few rows "
        f"for estimates of them, or against them, to be trusted. {advice}"
    ]


def _has_rare_reference(fit: "Fit", factor: Factor) -> bool:
    rare = fit.rare_levels.get(factor, ())
    return isinstance(factor.contrast, Treatment) and factor.levels[factor.contrast.position(factor.levels)] in rare


def thin_columns(fit: "Fit") -> Array:
    """The design columns that are for a rare level, or are measured against one."""
    thin = np.zeros(len(fit.shifted), dtype=bool)
    for term in fit.design.terms:
        marks = []
        for pieces in term.products:
            own = np.zeros(1, dtype=bool)
            for factor, coding in pieces:
                width = len(coding.suffixes) if coding else factor.width or 1
                marked = np.zeros(width, dtype=bool)
                if coding and (rare := fit.rare_levels.get(factor)):
                    places = coding.column_of_level
                    at = np.array([-1]) if places is None else places[[level in rare for level in factor.levels]]
                    marked[slice(None) if at.min() < 0 else at] = True
                own = (marked[:, None] | own).ravel()
            marks.append(own)
        thin[term.columns] = np.concatenate([np.zeros(0, dtype=bool), *marks])
        # Within an interaction, a term's effect is that at the reference levels of the others.
        others = {each for wider in fit.design.containing[term.term] for each in wider.term.factors} - term.term.key
        thin[term.columns] |= any(_has_rare_reference(fit, fit.design.factors[each]) for each in others)
    return thin
