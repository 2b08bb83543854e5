"""The curves and two-way interactions that a fit could gain, in batches that are tested together."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import combinations
from math import prod
from typing import NamedTuple

import numpy as np

from modelkit.core.arrays import Array
from modelkit.data.rows import Index
from modelkit.diagnostics.score_tests import ExtraColumns
from modelkit.formulas.coding import CodedTerm
from modelkit.formulas.design_matrix import DesignMatrix
from modelkit.formulas.expressions import Name
from modelkit.formulas.terms import Term
from modelkit.formulas.transforms import ns
from modelkit.models.model import FittedModel

MOST_COLUMNS = 50
BATCH_COLUMNS = 64
SPLINE_DF = 4
SPLINE_FROM = 10
"""An input with fewer distinct values gets no spline."""


class CandidateTerm(NamedTuple):
    term: str
    """As it is written in a formula."""
    kind: str
    replaces: str = ""


class CandidateBatch(NamedTuple):
    candidates: Sequence[CandidateTerm]
    extra: ExtraColumns
    alone: Sequence[Callable[[], ExtraColumns]]
    """For each candidate, a function that builds its columns alone."""


def main_effects(model: FittedModel) -> list[CodedTerm]:
    """One main effect for each input: the column itself if the model has it, and else its first transform."""
    by_input: dict[tuple[str, ...], CodedTerm] = {}
    kept = set(model.basis.kept.tolist())
    for term in model.design.terms:
        alone = len(term.term.factors) == 1 and not kept.isdisjoint(term.columns)
        if alone and (term.term.columns not in by_input or _is_column(term)):
            by_input[term.term.columns] = term
    return list(by_input.values())


def _is_column(term: CodedTerm) -> bool:
    return isinstance(term.term.factors[0].node, Name)


def curves(model: FittedModel, mains: Sequence[CodedTerm]) -> Iterator[CandidateBatch]:
    """The square, the logarithm and a natural spline of each number."""
    by_width = defaultdict(list)
    for term in mains:
        factor = model.design.factors[term.term.factors[0]]
        if not factor.levels and factor.width is None:
            x = np.asarray(model.frame.matrix.values[factor], dtype=float)
            for candidate, curve in _curves_of(model, term, x):
                by_width[SPLINE_DF if candidate.kind == "spline" else 1].append((candidate, curve, x))
    for width, members in by_width.items():
        for chunk in _chunks(members, width):
            alone = [partial(_curves, [member]) for member in chunk]
            yield CandidateBatch([candidate for candidate, _, _ in chunk], _curves(chunk), alone)


def _curves_of(
    model: FittedModel, term: CodedTerm, x: Array
) -> Iterator[tuple[CandidateTerm, Callable[[Array], Array]]]:
    code, low, scale = term.term.code, x.min(), np.ptp(x) or 1
    # Given an intercept, centred columns span the same space as the written terms, and keep their digits.
    middle, intercept = model.basis.shift[term.columns.start], model.basis.intercept
    yield CandidateTerm(f"I({code}**2)", "square"), lambda x: np.square((x - middle) / scale)
    if _is_column(term) and model.design.variables[term.term.columns[0]].kind == "number" and low >= 0:
        offset = float(low == 0)
        unit = middle + offset if intercept else 1
        yield (
            CandidateTerm(f"log1p({code})" if offset else f"log({code})", "log"),
            lambda x: np.log((x + offset) / unit),
        )
    if len(np.unique(x[:1000])) >= SPLINE_FROM or len(np.unique(x)) >= SPLINE_FROM:
        replaces = code if model.basis.spans_constant and not model.design.containing[term.term] else ""
        with suppress(ValueError):  # Heavy ties leave no room for the knots.
            yield (
                CandidateTerm(f"ns({code}, df={SPLINE_DF})", "spline", replaces),
                ns(x, SPLINE_DF, frequencies=model.frame.repeats),
            )


def _curves(members: Sequence[tuple[CandidateTerm, Callable[[Array], Array], Array]]) -> ExtraColumns:
    return lambda at: np.array([np.atleast_2d(curve(x[at]).T) for _, curve, x in members])


def missing_pairs(model: FittedModel, mains: Sequence[CodedTerm]) -> list[tuple[CodedTerm, CodedTerm]]:
    """The pairs of main effects whose interaction the model lacks."""
    present = model.design.containing
    return [(a, b) for a, b in combinations(mains, 2) if Term(a.term.factors + b.term.factors) not in present]


def interaction_of(first: CodedTerm, second: CodedTerm) -> CandidateTerm:
    return CandidateTerm(f"{first.term.code}:{second.term.code}", "interaction")


def interactions(model: FittedModel, pairs: Sequence[tuple[CodedTerm, CodedTerm]]) -> Iterator[CandidateBatch]:
    by_shape = defaultdict(list)
    for first, second in pairs:
        by_shape[len(first.columns), len(second.columns)].append((first, second))
    for shape, alike in by_shape.items():
        for chunk in _chunks(alike, prod(shape)):
            alone = [partial(_interactions, model, [pair]) for pair in chunk]
            yield CandidateBatch([interaction_of(*pair) for pair in chunk], _interactions(model, chunk), alone)


def _interactions(model: FittedModel, pairs: Sequence[tuple[CodedTerm, CodedTerm]]) -> ExtraColumns:
    firsts, seconds = zip(*pairs, strict=True)
    return partial(_products, _columns(model, firsts), _columns(model, seconds))


def _columns(model: FittedModel, terms: Sequence[CodedTerm]) -> ExtraColumns:
    """The columns of each of some equally wide terms, which may repeat. If all are the same, it is given once."""
    positions = {term: position for position, term in enumerate(dict.fromkeys(terms))}
    matrix = DesignMatrix(positions, model.frame.matrix.values, len(model.y))
    picks = slice(None) if len(positions) in (1, len(terms)) else [positions[term] for term in terms]
    columns = np.array([term.columns for term in positions])
    # Without a scale, the square of a product of two large columns could overflow.
    shift, scales = (
        model.basis.shift[columns.ravel()],
        1 / model.basis.lengths[columns].max(axis=1)[:, None, None],
    )
    return lambda at: (matrix.take(at, shift).columns().reshape(*columns.shape, -1) * scales)[picks]


def _products(firsts: ExtraColumns, seconds: ExtraColumns, at: Index) -> Array:
    products = seconds(at)[:, :, None] * firsts(at)[:, None]
    return products.reshape(len(products), -1, products.shape[-1])


def _chunks(members: list, width: int) -> list[list]:
    size = max(BATCH_COLUMNS // width, 1)
    return [members[start : start + size] for start in range(0, len(members), size)]
