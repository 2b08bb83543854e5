"""Exact derivatives of a formula, as further formulas for the same interpreter."""

from collections.abc import Collection
from functools import cache, reduce

from modelkit.data.frames import ColumnNames
from modelkit.formulas.elementwise import ELEMENTWISE, SPELLINGS
from modelkit.formulas.expressions import Call, Constant, Node, calls_in, names_in, substituted
from modelkit.formulas.functions import CHOICES, CONDITIONS
from modelkit.formulas.interpreting import read_expression
from modelkit.formulas.tokens import tokenize

ZERO, ONE = Constant(0), Constant(1)

# The derivative by each operand, written as in `ELEMENTWISE`.
_OPERATORS = {
    "+": ("1", "1"),
    "-": ("1", "-1"),
    "*": ("v", "u"),
    "/": ("1/v", "-f/v"),
    "**": ELEMENTWISE["power"].slopes,
    "//": ("0", "0"),
    "%": ("1", "-(u // v)"),
    "I": ("1",),
    "negative": ("-1",),
}


class NoRule(LookupError):
    """The formula passes the parameter to a function whose derivative is not known."""


def uses(node: Node, names: Collection[str]) -> bool:
    return any(name in names for name in names_in(node))


@cache
def _rule(text: str) -> Node:
    if text.lstrip("-").isdigit():
        return Constant(int(text))
    return read_expression(tokenize(text), ColumnNames("uvwf"), ()).node


def derivative(node: Node, name: str, user_functions: Collection[str]) -> Node:
    """The derivative by one name, away from jumps. Raises `NoRule`.

    A function in `user_functions` has no rule, even if it has the name of a built-in one.
    """
    if not uses(node, [name]):
        return ZERO
    if not isinstance(node, Call):
        return ONE
    if node.function in user_functions:
        raise NoRule
    if node.function in CONDITIONS:
        return ZERO
    if node.function in CHOICES and not node.options:
        condition, *choices = node.arguments
        slopes = [derivative(choice, name, user_functions) for choice in choices]
        return ZERO if slopes == [ZERO, ZERO] else Call(node.function, (condition, *slopes))
    arguments, rules = _rules(node)
    parts, terms = {"f": node, **dict(zip("uvw", arguments, strict=False))}, []
    for rule, argument in zip(map(_rule, rules), arguments, strict=True):
        if rule == ZERO or (inner := derivative(argument, name, user_functions)) == ZERO:
            continue
        if any(call.function in user_functions for call in calls_in([rule])):
            raise NoRule
        outer = substituted(rule, parts)
        terms.append(inner if outer == ONE else outer if inner == ONE else Call("*", (outer, inner)))
    return reduce(lambda left, right: Call("+", (left, right)), terms) if terms else ZERO


def _rules(call: Call) -> tuple[list[Node], tuple[str, ...]]:
    """A call's arguments, and its derivative by each."""
    if call.function in _OPERATORS and not call.options:
        return list(call.arguments), _OPERATORS[call.function]
    if call.function not in SPELLINGS:
        raise NoRule
    return call.in_full(), ELEMENTWISE[SPELLINGS[call.function]].slopes
