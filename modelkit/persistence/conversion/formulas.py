"""Notes, input columns, expressions and designs, which several kinds of model share."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from msgspec.structs import asdict

from modelkit.core.errors import FormulaError, ModelkitError
from modelkit.core.notes import MESSAGE, Note
from modelkit.core.wording import listing, quoted
from modelkit.data.columns import Coded
from modelkit.data.read_options import ReadOptions
from modelkit.data.variables import Variable
from modelkit.formulas import transforms
from modelkit.formulas.coding import code_terms
from modelkit.formulas.contrasts import PatsyContrast, Treatment
from modelkit.formulas.design import Design
from modelkit.formulas.evaluation import Evaluator, Functions
from modelkit.formulas.expressions import MAX_DEPTH, Call, Constant, Expression, Name, Node, calls_in, names_in
from modelkit.formulas.factors import Factor
from modelkit.formulas.functions import FUNCTIONS, OPERANDS
from modelkit.formulas.parsing import Formula
from modelkit.formulas.terms import MAX_ORDER, MAX_TERMS, Term
from modelkit.persistence.schema import formulas as schema
from modelkit.persistence.schema.values import SavedNote, read_value, read_values, require, write_value, write_values

LEARNED_BY = {
    schema.SavedRescaling: ("center", "standardize", "scale"),
    schema.SavedPolynomials: ("poly",),
    schema.SavedSplines: ("bs", "ns", "rcs"),
    schema.SavedCubicSplines: ("cr", "cc"),
    schema.SavedTensorProduct: ("te",),
    schema.SavedLumping: ("lump",),
}


class MissingFunctions(ModelkitError):
    """The file is sound, but needs the user's own functions."""


def save_notes(notes: Iterable[str]) -> tuple[SavedNote, ...]:
    coded = (note if isinstance(note, Note) else MESSAGE(text=note) for note in notes)
    return tuple(
        SavedNote(code=note.code, values={k: write_value(note.values[k]) for k in sorted(note.values)}, text=str(note))
        for note in coded
    )


def load_notes(saved: Iterable[SavedNote]) -> tuple[Note, ...]:
    return tuple(Note(note.text, note.code, {k: read_value(v) for k, v in note.values.items()}) for note in saved)


def save_reading(options: ReadOptions | None) -> schema.SavedReading | None:
    return None if options is None else schema.SavedReading(**options._asdict())


def load_reading(saved: schema.SavedReading | None) -> ReadOptions | None:
    return None if saved is None else ReadOptions(**asdict(saved))


def save_variable(variable: Variable) -> schema.SavedVariable:
    return schema.SavedVariable(
        name=variable.name,
        type=variable.kind,
        levels=write_values(variable.levels),
        range=None if variable.categorical else (variable.low, variable.high),
        time_zone=variable.zone,
        reading=save_reading(variable.reading),
    )


def load_variable(saved: schema.SavedVariable) -> Variable:
    low, high = saved.range or (np.nan, np.nan)
    levels, reading = read_values(saved.levels), load_reading(saved.reading)
    return Variable(saved.name, saved.type, levels, low, high, saved.time_zone, reading)


def save_expression(expression: Expression) -> schema.SavedExpression:
    label = None if expression.name == expression.code else expression.name
    return schema.SavedExpression(text=expression.code, label=label, tree=_save_node(expression.node))


def load_expression(saved: schema.SavedExpression, names: Collection[str] | None, functions: Functions) -> Expression:
    """The tree may use only `names`, if they are known, the listed operations and the user's `functions`."""
    node = _load_node(saved.tree, functions)
    columns = tuple(dict.fromkeys(names_in(node)))
    require(columns, f"{saved.text} uses no column")
    require(
        names is None or all(name in names for name in columns), f"{saved.text} uses other columns than the model has"
    )
    return Expression(node, saved.text if saved.label is None else saved.label, saved.text, columns)


def _save_node(node: Node) -> Any:
    if isinstance(node, Name):
        return schema.ColumnNode(name=node.column)
    if isinstance(node, Constant):
        return schema.ConstantNode(value=write_value(node.value))
    options = tuple((name, _save_node(option)) for name, option in node.options)
    return schema.CallNode(function=node.function, arguments=tuple(map(_save_node, node.arguments)), options=options)


def _load_node(saved: schema.SavedNode, functions: Functions, depth: int = 0) -> Any:
    require(depth <= MAX_DEPTH, f"an expression has over {MAX_DEPTH} operations in a row")
    if isinstance(saved, schema.ColumnNode):
        return Name(saved.name)
    if isinstance(saved, schema.ConstantNode):
        return Constant(read_value(saved.value))
    function = saved.function
    require(function in FUNCTIONS or function in functions, f"a formula has no function {quoted(function)}")
    if function in OPERANDS:  # numpy would take one more operand for the array to write into.
        require(len(saved.arguments) in OPERANDS[function] and not saved.options, f"{function} has the wrong operands")
    arguments = [_load_node(argument, functions, depth + 1) for argument in saved.arguments]
    options = [(name, _load_node(option, functions, depth + 1)) for name, option in saved.options]
    return Call(function, tuple(arguments), tuple(options))


def _learning_calls(expressions: Iterable[Expression], functions: Functions) -> list[Call]:
    calls = dict.fromkeys(calls_in(expression.node for expression in expressions))
    return [call for call in calls if call.function in transforms.LEARNED and call.function not in functions]


def save_functions(expressions: Iterable[Expression], evaluator: Evaluator) -> tuple[str, ...]:
    """The names of the user's functions that the expressions call."""
    called = {call.function for call in calls_in(expression.node for expression in expressions)}
    return tuple(name for name in evaluator.functions if name in called)


def load_functions(names: Sequence[str], offered: Functions) -> Functions:
    if missing := [name for name in names if name not in offered]:
        raise MissingFunctions(
            f"The model's formula uses your own {listing(f'{name}()' for name in missing)}, which a file cannot hold. "
            f"Pass it again: mk.load(path, functions={{{quoted(missing[0])}: ...}})."
        )
    return {name: offered[name] for name in names}


def save_transforms(expressions: Iterable[Expression], evaluator: Evaluator) -> tuple[schema.SavedTransform, ...]:
    calls = _learning_calls(expressions, evaluator.functions)
    return tuple(_save_transform(_save_node(call), evaluator.learned[call]) for call in calls)


def load_transforms(
    saved: Sequence[schema.SavedTransform], expressions: Iterable[Expression], functions: Functions
) -> dict[Call, Any]:
    """A call without its transform would learn afresh from new rows, so each must have one."""
    learned = {_load_node(each.call, functions): _load_transform(each) for each in saved}
    matched = all(each.call.function in LEARNED_BY[type(each)] for each in saved)
    complete = len(saved) == len(learned) and learned.keys() == set(_learning_calls(expressions, functions))
    require(matched and complete, "its transforms are not those that its formula calls")
    return learned


def _save_transform(call: schema.CallNode, transform: Any) -> schema.SavedTransform:
    match transform:
        case transforms.Rescaling(center, scale):
            return schema.SavedRescaling(call=call, center=center, scale=scale)
        case transforms.Polynomials(recurrence, constant):
            return schema.SavedPolynomials(call=call, constant=constant, recurrence=recurrence)
        case transforms.Splines(knots, degree, matrix, natural):
            return schema.SavedSplines(call=call, knots=knots, degree=int(degree), coefficients=matrix, natural=natural)
        case transforms.CubicSplines(knots, cyclic, constraints):
            return schema.SavedCubicSplines(call=call, knots=knots, cyclic=cyclic, constraints=constraints)
        case transforms.TensorProduct(constraints):
            return schema.SavedTensorProduct(call=call, constraints=constraints)
    return schema.SavedLumping(call=call, kept=write_values(transform.kept), merged=write_values(transform.merged))


def _load_transform(saved: schema.SavedTransform) -> Any:
    match saved:
        case schema.SavedRescaling():
            return transforms.Rescaling(saved.center, saved.scale)
        case schema.SavedPolynomials():
            return transforms.Polynomials(saved.recurrence, saved.constant)
        case schema.SavedSplines():
            return transforms.Splines(saved.knots, saved.degree, saved.coefficients, saved.natural)
        case schema.SavedCubicSplines():
            return transforms.CubicSplines(saved.knots, saved.cyclic, saved.constraints)
        case schema.SavedTensorProduct():
            return transforms.TensorProduct(saved.constraints)
    return transforms.Lumping(read_values(saved.kept), read_values(saved.merged))


def _save_contrast(contrast: Any) -> schema.SavedContrast | None:
    if isinstance(contrast, Treatment):
        return schema.TreatmentContrast(reference=write_value(contrast.reference))
    if isinstance(contrast, PatsyContrast):
        arguments, options = write_values(contrast.arguments), write_values(contrast.options)
        return schema.NamedContrast(name=contrast.name, arguments=arguments, options=options)
    return None if contrast is None else schema.MatrixContrast(rows=write_values(contrast))


def _load_contrast(saved: schema.SavedContrast | None) -> Any:
    if isinstance(saved, schema.TreatmentContrast):
        return Treatment(read_value(saved.reference))
    if isinstance(saved, schema.NamedContrast):
        return PatsyContrast(saved.name, read_values(saved.arguments), read_values(saved.options))
    return None if saved is None else read_values(saved.rows)


def save_design(design: Design) -> schema.SavedDesign:
    formula, factors = design.formula, []
    # By text, since terms may spell one factor in two ways.
    for expression in {each.code: each for term in formula.terms for each in term.factors}.values():
        factor = design.factors[expression]
        levels, contrast = write_values(factor.levels), _save_contrast(factor.contrast)
        saved = save_expression(expression)
        factors.append(schema.SavedFactor(expression=saved, levels=levels, contrast=contrast, width=factor.width))
    expressions = [formula.response, *formula.factors]
    return schema.SavedDesign(
        formula=formula.text,
        variables=tuple(map(save_variable, design.variables.values())),
        response=save_expression(formula.response),
        intercept=formula.intercept,
        terms=tuple(tuple(each.code for each in term.factors) for term in formula.terms),
        factors=tuple(factors),
        transforms=save_transforms(expressions, design.evaluator),
        functions=save_functions(expressions, design.evaluator),
        time_levels=tuple(name for name in design.evaluator.times if name in design.variables),
    )


def load_design(saved: schema.SavedDesign, offered: Functions) -> Design:
    require(len(saved.terms) <= MAX_TERMS, f"it has over {MAX_TERMS:,} terms")
    require(all(0 < len(set(term)) == len(term) <= MAX_ORDER for term in saved.terms), "a term is not possible")
    functions = load_functions(saved.functions, offered)
    variables = {each.name: load_variable(each) for each in saved.variables}
    by_text, factors = {}, dict[Expression, Factor]()
    for each in saved.factors:
        expression = by_text[each.expression.text] = load_expression(each.expression, variables, functions)
        factor = Factor(expression, read_values(each.levels), _load_contrast(each.contrast), each.width)
        factors.setdefault(expression, factor)
    response = load_expression(saved.response, variables, functions)
    terms = tuple(Term(tuple(by_text[text] for text in term)) for term in saved.terms)
    formula = Formula(saved.formula, response, terms, saved.intercept)
    learned = load_transforms(saved.transforms, [response, *factors], functions)
    evaluator = Evaluator(functions, learned, {name: variables[name] for name in saved.time_levels})
    for factor in factors.values():
        _require_expected_columns(factor, variables, evaluator)
    return Design(formula, variables, evaluator, factors, code_terms(formula, factors))


def _require_expected_columns(factor: Factor, variables: Mapping[str, Variable], evaluator: Evaluator) -> None:
    """Try the factor on a made-up row, unless that would call the user's own function."""
    expression = factor.expression
    if any(call.function in evaluator.functions for call in calls_in([expression.node])):
        return
    inputs = [variables[name] for name in expression.columns]
    row = {v.name: Coded(np.array([0]), v.levels) if v.categorical else np.array([float(v.low)]) for v in inputs}
    with suppress(FormulaError):  # No real row need be like this one.
        value = evaluator.apply(expression, row)
        numbers = isinstance(value, np.ndarray)
        width = value.shape[1] if numbers and value.ndim == 2 else None
        require((numbers, width) == (not factor.levels, factor.width), f"{expression.name} gives other columns")
