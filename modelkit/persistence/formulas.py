"""Formulas are stored as text, with what they learned, and are read back by the same safe parser as any other."""

from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from modelkit.core.errors import FormulaError, ModelkitError
from modelkit.core.wording import listing, quoted
from modelkit.data.columns import Coded
from modelkit.data.frames import ColumnNames
from modelkit.data.variables import Variable
from modelkit.formulas.coding import MAX_COLUMNS, code_terms
from modelkit.formulas.contrasts import PatsyContrast, Treatment
from modelkit.formulas.design import Design
from modelkit.formulas.evaluation import Evaluator, Functions
from modelkit.formulas.expressions import Call, Expression, calls_in
from modelkit.formulas.factors import Factor
from modelkit.formulas.learned import LEARNED, Lumping, PatsyTransform, Polynomials, Rescaling, Splines
from modelkit.formulas.parsing import Formula, parse
from modelkit.persistence.checks import require, require_levels
from modelkit.persistence.codec import Record


class MissingFunctions(ModelkitError):
    """The file is sound, but needs the user's own functions."""


class Transform(NamedTuple):
    """What one call learned. Exactly one field is set."""

    rescaling: Rescaling | None = None
    polynomials: Polynomials | None = None
    splines: Splines | None = None
    patsy: PatsyTransform | None = None
    lumping: Lumping | None = None


class Calls(NamedTuple):
    """The names of the user's functions, and the transforms in the order in which the formula calls them."""

    functions: tuple[str, ...]
    transforms: tuple[Transform, ...]


class StoredFactor(NamedTuple):
    levels: tuple[Any, ...]
    width: int | None
    treatment: Treatment | None
    contrast: PatsyContrast | None
    matrix: tuple[Any, ...] | None


class StoredDesign(NamedTuple):
    formula: str
    expanded: str
    variables: tuple[Variable, ...]
    factors: dict[str, StoredFactor]
    calls: Calls
    times: tuple[str, ...] | None = None
    """The columns whose levels are dates or durations. Any others count in days."""


class StoredModel(NamedTuple):
    """A nonlinear formula."""

    formula: str
    columns: tuple[str, ...]
    parameters: tuple[str, ...]
    calls: Calls


def records(functions: Functions) -> dict[str, Record]:
    return {
        "Design": Record(StoredDesign, _store_design, partial(_design, functions)),
        "Model": Record(StoredModel, _store_model, partial(_model, functions)),
    }


def _learning_calls(expressions: Iterable[Expression], own: Functions) -> list[Call]:
    calls = dict.fromkeys(calls_in(expression.node for expression in expressions))
    return [call for call in calls if call.function in LEARNED and call.function not in own]


def _only(value: Any, *kinds: type) -> list[Any]:
    """`value` in the place of its kind, and None in the others."""
    return [value if isinstance(value, kind) else None for kind in kinds]


def _store_calls(expressions: list[Expression], evaluator: Evaluator) -> Calls:
    called = {call.function for call in calls_in(expression.node for expression in expressions)}
    learned = [evaluator.learned[call] for call in _learning_calls(expressions, evaluator.functions)]
    transforms = [Transform(*_only(each, Rescaling, Polynomials, Splines, PatsyTransform, Lumping)) for each in learned]
    return Calls(tuple(name for name in evaluator.functions if name in called), tuple(transforms))


def _own_functions(calls: Calls, offered: Functions) -> Functions:
    if missing := [name for name in calls.functions if name not in offered]:
        raise MissingFunctions(
            f"The model's formula uses your own {listing(f'{name}()' for name in missing)}, which a file cannot hold. "
            f"Pass it again: mk.load(path, functions={{{quoted(missing[0])}: ...}})."
        )
    return {name: offered[name] for name in calls.functions}


def _learned(calls: Calls, expressions: list[Expression], own: Functions) -> dict[Call, Any]:
    transforms = [each for transform in calls.transforms for each in transform if each is not None]
    return dict(zip(_learning_calls(expressions, own), transforms, strict=True))


def _expressions(formula: Formula) -> list[Expression]:
    return list(dict.fromkeys([formula.response, *(factor for term in formula.terms for factor in term.factors)]))


def _store_design(design: Design) -> StoredDesign:
    factors = {
        expression.code: StoredFactor(each.levels, each.width, *_only(each.contrast, Treatment, PatsyContrast, tuple))
        for expression, each in design.factors.items()
    }
    calls = _store_calls(_expressions(design.formula), design.evaluator)
    times = tuple(name for name in design.evaluator.times if name in design.variables) or None
    variables = tuple(design.variables.values())
    return StoredDesign(design.formula.text, design.formula.expanded, variables, factors, calls, times)


def _design(functions: Functions, stored: StoredDesign) -> Design:
    own, variables = _own_functions(stored.calls, functions), {each.name: each for each in stored.variables}
    parsed = parse(stored.expanded, ColumnNames(variables), functions=own, saved=True)
    formula = Formula(stored.formula, parsed.response, parsed.terms, parsed.intercept)
    factors = {}
    for expression in dict.fromkeys(factor for term in formula.terms for factor in term.factors):
        each = stored.factors[expression.code]
        factors[expression] = Factor(
            expression, each.levels, each.treatment or each.contrast or each.matrix, each.width
        )
    times = {name: variables[name] for name in stored.times or ()}
    evaluator = Evaluator(own, _learned(stored.calls, _expressions(formula), own), times)
    require(len(variables) == len(stored.variables), "a variable is listed twice")
    for factor in factors.values():
        _check_factor(factor, variables, evaluator)
    return Design(formula, variables, evaluator, factors, code_terms(formula, factors))


def _check_factor(factor: Factor, variables: dict[str, Variable], evaluator: Evaluator) -> None:
    """A factor must give what the design expects of it, which a made-up row shows."""
    require_levels(factor.levels)
    expression = factor.expression
    require(factor.width is None or 0 < factor.width <= MAX_COLUMNS, f"{expression.name} cannot have that width")
    if any(call.function in evaluator.functions for call in calls_in([expression.node])):
        return
    own = [variables[name] for name in expression.columns]
    row = {v.name: Coded(np.array([0]), v.levels) if v.categorical else np.array([float(v.low)]) for v in own}
    with suppress(FormulaError):  # No real row need be like this one.
        value = evaluator.apply(expression, row)
        numbers = isinstance(value, np.ndarray)
        width = value.shape[1] if numbers and value.ndim == 2 else None
        require((numbers, width) == (not factor.levels, factor.width), f"{expression.name} gives other columns")


def _store_model(model: Any) -> StoredModel:
    columns = tuple(dict.fromkeys([*model.left.columns, *model.right.columns]))
    return StoredModel(model.text, columns, model.parameters, _store_calls([model.left, model.right], model.evaluator))


def _model(functions: Functions, stored: StoredModel) -> Any:
    from modelkit.curves.model import read_model

    own = _own_functions(stored.calls, functions)
    model = read_model(stored.formula, ColumnNames(stored.columns), stored.parameters, own, saved=True)
    model.evaluator.learned.update(_learned(stored.calls, [model.left, model.right], own))
    return model
