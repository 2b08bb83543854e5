"""What the test of each term asks, as directions among the orthonormal coefficients."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from modelkit.core.arrays import Array
from modelkit.formulas.design import Design
from modelkit.solvers.basis import Basis


class Hypothesis(NamedTuple):
    """The model without `absent` is compared with the one that lacks `tested` too. Each row is a direction."""

    term: str
    tested: Array
    absent: Array


def hypotheses(design: Design, basis: Basis, kind: int) -> Iterator[Hypothesis]:
    """Type 1 tests a term after the earlier ones; type 2, after all that do not contain it."""
    axes = np.eye(basis.rank)
    for term in design.terms:
        if kind == 1:
            first, last = np.searchsorted(basis.kept, [term.columns.start, term.columns.stop])
            yield Hypothesis(term.name, axes[first:last], axes[last:])
            continue
        above = [column for other in design.containing[term.term] for column in other.columns]
        both = basis.lost_without(np.array([*term.columns, *above])).T
        if not above:
            yield Hypothesis(term.name, both, axes[:0])
            continue
        absent = basis.lost_without(np.array(above)).T
        own = np.linalg.svd(absent @ both.T).Vh[len(absent) :] if len(absent) else np.eye(len(both))
        yield Hypothesis(term.name, own @ both, absent)


def beyond_constant(basis: Basis) -> Array:
    """The directions of the overall test: all but that of a constant."""
    if basis.intercept or not basis.spans_constant:
        return np.eye(basis.rank)[int(basis.intercept) :]
    return np.linalg.svd(basis.constant[None]).Vh[1:]
