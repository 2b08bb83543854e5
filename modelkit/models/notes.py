"""The notes that fits of every family share."""

import numpy as np

from modelkit.core.notes import Note
from modelkit.core.wording import agreeing, listing
from modelkit.data.missing_codes import sample_codes_note
from modelkit.formulas.design import Design
from modelkit.models.covariance import Covariance
from modelkit.models.frame import ModelFrame
from modelkit.models.rare_levels import rare_levels, rare_note
from modelkit.solvers.basis import Basis


def fit_notes(problem: ModelFrame, basis: Basis, covariance: Covariance) -> list[str]:
    design = problem.design
    # Counting the levels of a source would take another pass over it, which is left to a report.
    rare = rare_levels(problem) if problem.in_memory else {}
    about_data = [*problem.sample.notes, *missing_code_notes(problem), *design.notes(), *rare_note(rare)]
    return [*about_data, *_alias_notes(design, basis), *covariance.notes()]


def missing_code_notes(problem: ModelFrame) -> list[Note]:
    """A code in a number that the formula uses as a category is a level of its own, and does no harm."""
    formula = problem.design.formula
    names = [name for name in formula.columns if name not in formula.categorized]
    return sample_codes_note(problem.sample, names)


def _alias_notes(design: Design, basis: Basis) -> list[str]:
    if not len(basis.aliased):
        return []
    names, notes = design.column_names, []
    for column, loadings in list(zip(basis.aliased, basis.alias_loadings.T, strict=True))[:3]:
        sources = [names[j] for j in np.flatnonzero(np.abs(loadings) > 1e-7) if j > 0 or not basis.intercept]
        sources = [name for name in sources if name != names[column]]
        cause = f"it is a linear combination of {listing(sources, most=6)}" if sources else "it does not vary"
        notes.append(f"{names[column]} is aliased and has no estimate: in the rows used, {cause}.")
    if others := [names[column] for column in basis.aliased[3:]]:
        notes.append(f"{listing(others)} {agreeing(len(others), 'is', 'are')} aliased too.")
    return notes
