"""The terms that a search may move, and the rules that a model must obey."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from modelkit.core.arrays import Array
from modelkit.core.errors import FormulaError, ModelkitError
from modelkit.core.wording import quoted, suggestion
from modelkit.data.frames import ColumnNames
from modelkit.formulas.coding import CodedTerm, code_terms
from modelkit.formulas.design import Design
from modelkit.formulas.design_matrix import DesignMatrix
from modelkit.formulas.parsing import parse
from modelkit.models.frame import ModelFrame

Model = frozenset[int]
"""Some terms, by their positions in the full formula."""


@dataclass(frozen=True, eq=False)
class Candidates:
    """The terms of a problem. Any model's columns are the intercept's and those of its own terms."""

    problem: ModelFrame
    names: tuple[str, ...]
    parents: tuple[Model, ...]
    """For each term, the terms that it contains."""
    kept: Model

    @cached_property
    def everything(self) -> Model:
        return frozenset(range(len(self.names)))

    @cached_property
    def children(self) -> tuple[Model, ...]:
        found: list[set[int]] = [set() for _ in self.names]
        for term, parents in enumerate(self.parents):
            for parent in parents:
                found[parent].add(term)
        return tuple(map(frozenset, found))

    @cached_property
    def columns(self) -> tuple[range, ...]:
        return tuple(term.columns for term in self.problem.design.terms)

    @cached_property
    def widths(self) -> Array:
        return np.array([len(columns) for columns in self.columns], dtype=np.intp)

    @cached_property
    def firsts(self) -> Array:
        """Where each term's columns begin."""
        return np.cumsum(self.widths) - self.widths + self.intercept

    @cached_property
    def giant(self) -> int:
        """A term, such as a factor of very many levels, that has more columns than all the others together; or -1."""
        widest = int(self.widths.max(initial=0))
        return int(self.widths.argmax()) if widest > 100 and 2 * widest > self.widths.sum() else -1

    @cached_property
    def intercept(self) -> bool:
        return self.problem.design.formula.intercept

    def columns_of(self, model: Model) -> Array:
        own = [column for term in sorted(model) for column in self.columns[term]]
        return np.array([0] * self.intercept + own, dtype=np.intp)

    def matrix_of(self, model: Model) -> DesignMatrix:
        coded, whole = self.problem.design.coded_terms, self.problem.matrix
        terms = [*coded[: self.intercept], *(coded[term + self.intercept] for term in sorted(model))]
        return DesignMatrix(terms, whole.values, whole.length)

    def names_of(self, model: Iterable[int]) -> tuple[str, ...]:
        return tuple(self.names[term] for term in sorted(model))

    def addable(self, model: Model) -> list[int]:
        return [term for term, parents in enumerate(self.parents) if term not in model and parents <= model]

    def droppable(self, model: Model) -> list[int]:
        return [term for term in sorted(model - self.kept) if self.children[term].isdisjoint(model)]

    def without(self, model: Model, term: int) -> Model:
        """The model less a term and the interactions that need it."""
        return model - self.children[term] - {term}


def candidates_of(problem: ModelFrame, keep: Sequence[str]) -> Candidates:
    """The candidates of a problem. Keeping an interaction keeps the terms that it contains."""
    terms = problem.design.terms
    position = {term.term: at for at, term in enumerate(terms)}
    parents = tuple(frozenset(position[m] for m in term.term.margins() if m in position) for term in terms)
    asked = {at for name in keep for at in _named(problem, name)}
    kept = frozenset(asked).union(*(parents[term] for term in asked))
    design = _self_contained(problem.design, parents)
    if design is not problem.design:
        matrix = DesignMatrix(design.coded_terms, problem.matrix.values, len(problem.sample))
        problem = replace(problem, design=design, matrix=matrix)
    return Candidates(problem, tuple(term.name for term in terms), parents, kept)


def _named(problem: ModelFrame, name: str) -> list[int]:
    """The terms that an entry of `keep` stands for: one by its printed name, or any in the formula's language."""
    design = problem.design
    names, terms = [term.name for term in design.terms], [term.term for term in design.terms]
    if name in names:
        return [names.index(name)]
    try:
        text = f"{design.formula.response.code} ~ {name}"
        asked = parse(text, ColumnNames(problem.sample.frame.columns), functions=design.evaluator.functions).terms
    except FormulaError:
        asked = ()
    if not asked or not set(asked) <= set(terms):
        raise ModelkitError(
            f"Cannot keep {quoted(name)}, which is not a term of the formula. "
            f"{suggestion(name, names, otherwise='Its terms are')}"
        )
    return [terms.index(term) for term in asked]


def _self_contained(design: Design, parents: Sequence[Model]) -> Design:
    """The design with each term coded as if only its parents came before it.

    In `y ~ f + g - 1`, g lacks a level because f supplies the constant, and would still lack it once f had left.
    """
    formula, terms = design.formula, design.terms
    if formula.intercept and all(
        len(own) == 2 ** len(t.term.factors) - 2 for own, t in zip(parents, terms, strict=True)
    ):
        return design
    coded: list[CodedTerm] = list(design.coded_terms[: formula.intercept])
    for term, own in zip(terms, parents, strict=True):
        family = replace(formula, terms=(*(terms[parent].term for parent in sorted(own)), term.term))
        alone = code_terms(family, {factor: design.factors[factor] for factor in term.term.factors})[-1]
        start = coded[-1].columns.stop if coded else 0
        coded.append(replace(alone, name=term.name, columns=range(start, start + len(alone.columns))))
    return replace(design, coded_terms=tuple(coded))
