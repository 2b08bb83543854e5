"""What a formula needs of rows that are read in batches, of which only a sample and the extremes are kept."""

from collections.abc import Iterator, Mapping

from modelkit.core.errors import FormulaError
from modelkit.data.columns import Coded, Values
from modelkit.formulas.evaluation import Evaluator, Functions
from modelkit.formulas.expressions import Call, Constant, Expression, Name, calls_in
from modelkit.formulas.formula import Formula
from modelkit.formulas.functions import as_floats
from modelkit.formulas.transforms import LEARNED


def calculated_values(
    formula: Formula, functions: Functions, values: Mapping[str, Values]
) -> Iterator[tuple[str, Values]]:
    """What a first pass over batches must cover besides the columns: calculated levels, and the response."""
    factors = [each for each in formula.factors if not _learns(each, functions) and not isinstance(each.node, Name)]
    _learns(formula.response, functions)
    if formula.trials is not None:  # The extremes of the fractional parts show whether every count is whole.
        for count in (formula.events, formula.trials):
            yield count.name, as_floats(Evaluator(functions).apply(count, values)) % 1
    for expression in (*factors, formula.response):
        value = Evaluator(functions).apply(expression, values)
        if isinstance(value, Coded):
            yield expression.name, value
        elif expression is formula.response and value.ndim == 1:
            yield expression.name, value
            # A value between the extremes shows that the response is not binary.
            yield expression.name, (value > value.min()) & (value < value.max())


def _learns(expression: Expression, functions: Functions) -> bool:
    """Whether a factor learns from the rows. On batches, it is an error if it needs more than their extremes."""
    calls = [call for call in calls_in([expression.node]) if call.function in LEARNED.keys() - functions.keys()]
    if calls and not (calls == [expression.node] and _needs_only_extremes(calls[0])):
        advice = "Write the numbers out, as in I((x - 40) / 12), poly(x, 3, raw=True) or ns(x, knots=[30, 50])."
        if any(call.function == "lump" for call in calls):
            advice = 'Write the levels out, as in ifelse(g in ["a", "b"], g, "Other").'
        raise FormulaError(
            f"{expression.name} learns from every row in memory, and these rows are only read in batches. {advice}"
        )
    return bool(calls)


def _needs_only_extremes(call: Call) -> bool:
    options = dict(call.options)
    if call.function == "poly":
        return options.get("raw") == Constant(True)
    if call.function == "rcs":
        knots = options.get("parms", call.arguments[-1] if call.arguments else None)
        return isinstance(knots, Constant) and isinstance(knots.value, tuple)
    of_column = bool(call.arguments) and isinstance(call.arguments[0], Name)
    return call.function in ("bs", "ns") and of_column and options.get("knots", Constant(None)) != Constant(None)
