"""Exact derivatives of a formula, as further formulas for the same interpreter."""

from collections.abc import Callable, Collection, Mapping
from functools import reduce

import numpy as np

from modelkit.formulas.expressions import Call, Constant, Name, Node

ZERO, ONE = Constant(0), Constant(1)


class NoRule(LookupError):
    """The formula passes the parameter to a function whose derivative is not known."""


def _call(function: str, *arguments: Node | float) -> Node:
    return Call(function, tuple(Constant(a) if isinstance(a, int | float) else a for a in arguments))


def _over(top: Node | float, bottom: Node) -> Node:
    return _call("/", top, bottom)


def _square(u: Node) -> Node:
    return _call("square", u)


def _power(f: Node, u: Node, v: Node) -> list[Node]:
    return [_call("*", v, _call("**", u, _call("-", v, 1))), _call("*", f, _call("log", u))]


# Given a call f and its arguments, the derivative of f by each of them.
_RULES: dict[tuple[str, int], Callable[..., list[Node]]] = {
    ("+", 2): lambda f, u, v: [ONE, ONE],
    ("-", 2): lambda f, u, v: [ONE, Constant(-1)],
    ("*", 2): lambda f, u, v: [v, u],
    ("/", 2): lambda f, u, v: [_over(1, v), _call("negative", _over(f, v))],
    ("**", 2): _power,
    ("power", 2): _power,
    ("I", 1): lambda f, u: [ONE],
    ("negative", 1): lambda f, u: [Constant(-1)],
    ("exp", 1): lambda f, u: [f],
    ("expm1", 1): lambda f, u: [_call("exp", u)],
    ("log", 1): lambda f, u: [_over(1, u)],
    ("log2", 1): lambda f, u: [_over(1 / np.log(2), u)],
    ("log10", 1): lambda f, u: [_over(1 / np.log(10), u)],
    ("log1p", 1): lambda f, u: [_over(1, _call("+", 1, u))],
    ("sqrt", 1): lambda f, u: [_over(0.5, f)],
    ("cbrt", 1): lambda f, u: [_over(1 / 3, _square(f))],
    ("square", 1): lambda f, u: [_call("*", 2, u)],
    ("abs", 1): lambda f, u: [_call("sign", u)],
    ("sin", 1): lambda f, u: [_call("cos", u)],
    ("cos", 1): lambda f, u: [_call("negative", _call("sin", u))],
    ("tan", 1): lambda f, u: [_call("+", 1, _square(f))],
    ("tanh", 1): lambda f, u: [_call("-", 1, _square(f))],
    ("arcsin", 1): lambda f, u: [_over(1, _call("cos", f))],
    ("arctan", 1): lambda f, u: [_over(1, _call("+", 1, _square(u)))],
    ("arcsinh", 1): lambda f, u: [_over(1, _call("sqrt", _call("+", 1, _square(u))))],
}


def uses(node: Node, names: Collection[str]) -> bool:
    if isinstance(node, Call):
        return any(uses(part, names) for part in (*node.arguments, *(option for _, option in node.options)))
    return isinstance(node, Name) and node.column in names


def with_numbers(node: Node, numbers: Mapping[str, float]) -> Node:
    """The tree with some names replaced by their values."""
    if isinstance(node, Call):
        options = tuple((name, with_numbers(option, numbers)) for name, option in node.options)
        return Call(node.function, tuple(with_numbers(part, numbers) for part in node.arguments), options)
    return Constant(numbers[node.column]) if isinstance(node, Name) and node.column in numbers else node


def derivative(node: Node, name: str, own: Collection[str]) -> Node:
    """The derivative by one name. `own` are the user's functions, which may hide listed ones. Raises `NoRule`."""
    if not uses(node, [name]):
        return ZERO
    if not isinstance(node, Call):
        return ONE
    rule = _RULES.get((node.function.removeprefix("np."), len(node.arguments)))
    if rule is None or node.options or node.function in own:
        raise NoRule
    terms = [
        inner if outer == ONE else outer if inner == ONE else _call("*", outer, inner)
        for outer, argument in zip(rule(node, *node.arguments), node.arguments, strict=True)
        if (inner := derivative(argument, name, own)) != ZERO
    ]
    return reduce(lambda left, right: _call("+", left, right), terms)
