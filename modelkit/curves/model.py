"""A nonlinear formula: parsing it, evaluating it and its derivatives, and writing it as an equation."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np

from modelkit.core.arrays import Array
from modelkit.core.errors import FormulaError
from modelkit.core.wording import quoted, quoted_listing
from modelkit.curves.derivatives import ZERO, NoRule, derivative, uses
from modelkit.curves.equations import Window, literal
from modelkit.data.columns import Values
from modelkit.data.frames import ColumnNames
from modelkit.formulas.evaluation import Evaluator, Functions
from modelkit.formulas.expressions import Call, Constant, Expression, Node, calls_in, substituted
from modelkit.formulas.functions import STEPPING, as_floats
from modelkit.formulas.interpreting import UnknownColumn, interpret, read_expression
from modelkit.formulas.parsing import FormulaColumnError
from modelkit.formulas.tokens import ParseError, as_code, tokenize
from modelkit.formulas.transforms import LEARNED, Rescaling


@dataclass(frozen=True, eq=False)
class Model:
    """Both sides of a formula. The `columns` of `right` are the inputs; its other names are the `parameters`."""

    text: str
    left: Expression
    right: Expression
    parameters: tuple[str, ...]
    evaluator: Evaluator

    @cached_property
    def _derivatives(self) -> list[Node | None]:
        nodes: list[Node | None] = [None] * len(self.parameters)
        for position, name in enumerate(self.parameters):
            with suppress(NoRule):
                nodes[position] = derivative(self.right.node, name, self.evaluator.functions)
        return nodes

    @property
    def differentiable(self) -> bool:
        """Whether every derivative has an exact formula."""
        return None not in self._derivatives

    @cached_property
    def linear(self) -> Array:
        """Marks a set of parameters in which the curve is jointly linear."""
        linear: list[str] = []
        for name, node in zip(self.parameters, self._derivatives, strict=True):
            if node not in (None, ZERO) and not uses(node, [*linear, name]):
                linear.append(name)
        return np.isin(self.parameters, linear)

    @cached_property
    def jump_parameters(self) -> Array:
        """Marks parameters that only locate a jump, as k does in ifelse(x < k, a, b)."""
        return np.array([node == ZERO for node in self._derivatives])

    @cached_property
    def has_corners(self) -> bool:
        """Whether a parameter may move a corner or a jump of the curve."""
        nonsmooth = (*STEPPING, "abs", "minimum", "maximum", "clip")
        calls = (call for call in calls_in([self.right.node]) if call.name in nonsmooth)
        return not self.differentiable or any(uses(call, self.parameters) for call in calls)

    def at(self, estimates: Array) -> Expression:
        """The right-hand side with numbers for its parameters."""
        numbers = dict(zip(self.parameters, map(Constant, estimates.tolist()), strict=True))
        return replace(self.right, node=substituted(self.right.node, numbers))

    def mean(self, values: Mapping[str, Values], estimates: Array) -> Array:
        """The curve at each row. `estimates` has a number for each parameter, or else a column."""
        curve = self._calculate(self.right.node, self._named(values, estimates))
        return np.full(len(values[self.right.columns[0]]), curve)

    def slopes(self, values: Mapping[str, Values], estimates: Array) -> Array:
        """A row of derivatives for each parameter. Finite differences replace any that has no exact value."""
        slopes = np.empty((len(estimates), len(values[self.right.columns[0]])))
        named = self._named(values, estimates)
        for position, node in enumerate(self._derivatives):
            slopes[position] = np.nan if node is None else self._calculate(node, named)
        if not (finite := np.isfinite(slopes)).all():
            for position in np.flatnonzero(~finite.all(axis=1)).tolist():
                np.copyto(slopes[position], self._difference(values, estimates, position), where=~finite[position])
        return slopes

    def _named(self, values: Mapping[str, Values], estimates: Array) -> dict[str, Any]:
        numbers = estimates.tolist() if estimates.ndim == 1 else estimates
        return {**values, **dict(zip(self.parameters, numbers, strict=True))}

    def _calculate(self, node: Node, named: Mapping[str, Any]) -> Array:
        return as_floats(self.evaluator.calculate(node, named))

    def _difference(self, values: Mapping[str, Values], estimates: Array, position: int) -> Array:
        """A central difference whose step is adjusted to move the curve by about a millionth of its height."""
        middle, step = self.mean(values, estimates), 1e-6 * abs(estimates[position]) or 1e-6
        wanted = 1e-6 * np.abs(middle[np.isfinite(middle)]).max(initial=0)
        for _ in range(4):
            moved = estimates + step * np.outer([1, -1], np.arange(len(estimates)) == position)
            up, down = (self.mean(values, point) - middle for point in moved)
            sides = np.array([up, -down]) / ((moved[0, position] - moved[1, position]) / 2)
            finite = np.isfinite(sides)  # At the edge of a function's domain, only one side is.
            slope = np.where(finite, sides, 0).sum(axis=0) / finite.sum(axis=0)
            change = step * np.abs(sides[finite]).max(initial=0)
            if not wanted or wanted / 30 < change < wanted * 30 or not finite.any():
                break
            step *= min(wanted / change, 1e3) if change else 1e3
        return slope

    def _spelled_out(self, text: str, names: ColumnNames) -> str:
        """The formula with ** for powers, and with the numbers that center() and its like have learned."""
        tokens = tokenize(text)
        for position, token in enumerate(tokens):
            if token.text == "^":
                return self._spelled_out(f"{text[: token.start]}**{text[token.end :]}", names)
            if token.text in LEARNED and text[token.end :].lstrip().startswith("("):
                rest = tokens[position + 1 :]
                depths = accumulate((each.text in ("(", "[")) - (each.text in (")", "]")) for each in rest)
                marks = [(each.text, depth) for each, depth in zip(rest, depths, strict=True)]
                last = marks.index((")", 0))
                node = interpret([token, *rest[: last + 1]], names, self.evaluator.functions).node
                if isinstance(node, Call) and isinstance(learned := self.evaluator.learned.get(node), Rescaling):
                    end = min(last, [*marks, (",", 1)].index((",", 1)))
                    inner = text[rest[1].start : rest[end - 1].end]
                    shifted = Window(learned.center, 1).shifted(inner if end == 2 else f"({inner})")
                    whole = shifted if learned.scale == 1 else f"({shifted}/{literal(learned.scale, 17)})"
                    return self._spelled_out(f"{text[: token.start]}{whole}{text[rest[last].end :]}", names)
        return text

    def written(self, estimates: Array, digits: int) -> str:
        """The formula as an equation, with numbers for its parameters."""
        names = ColumnNames([*dict.fromkeys([*self.parameters, *self.left.columns, *self.right.columns])])
        text = self._spelled_out(self.text, names)
        tokens = tokenize(text)
        tilde = next(position for position, token in enumerate(tokens) if token.text == "~")
        following = [*(token.text for token in tokens[1:]), ""]
        for position in range(len(tokens) - 1, tilde, -1):
            token, after = tokens[position], following[position]
            matches = (
                names.matches(token.column) if token.kind in ("name", "quoted") and after not in ("(", "=") else []
            )
            if matches and matches[0] in self.parameters:
                number = literal(estimates[self.parameters.index(matches[0])], digits)
                bare = number[0] != "-" or (tokens[position - 1].text in ("~", "(", ",") and after not in ("**", "^"))
                text = f"{text[: token.start]}{number if bare else f'({number})'}{text[token.end :]}"
            elif token.text in ("+", "-") and (
                tokens[position - 1].kind != "symbol" or tokens[position - 1].text == ")"
            ):
                # Spaces give a long equation places to wrap, other than inside a number.
                text = f"{text[: token.start].rstrip()} {token.text} {text[token.end :].lstrip()}"
        return f"{text[: tokens[tilde].start].strip()} = {text[tokens[tilde].end :].strip()}"


def read_model(text: str, columns: ColumnNames, parameters: tuple[str, ...], functions: Functions) -> Model:
    """Read a formula whose right-hand side is plain arithmetic on columns and parameters."""
    if taken := [name for name in parameters if name in columns]:
        raise FormulaError(f"{quoted(taken[0])} is both in start= and a column of the data. Rename one of them.")
    try:
        tokens = tokenize(text)
        tildes = [position for position, token in enumerate(tokens) if token.text == "~"]
        if len(tildes) != 1 or tildes[0] in (0, len(tokens) - 1):
            raise ParseError('A formula needs a response, one ~ and the curve: "y ~ a*exp(b*x)".', 0, len(text))
        names = ColumnNames([*columns.all, *parameters])
        sides = tokens[: tildes[0]], tokens[tildes[0] + 1 :]
        left, right = (read_expression(side, names, functions) for side in sides)
    except ParseError as mistake:
        if dotted := re.search(r"(?<!\d)\.[*/^]|(?<=[A-Za-z_]\d)\.[*/^]", text):
            advice = "Write *, / and ^ without MATLAB's dot: they already work row by row."
            raise FormulaError(ParseError(advice, *dotted.span()).located(text)) from None
        if isinstance(mistake, UnknownColumn):
            hint = "If it is a parameter, give it a value in start=."
            raise FormulaColumnError(f"{mistake.located(text)}\n{hint}") from None
        raise FormulaError(mistake.located(text)) from None
    inputs = tuple(name for name in right.columns if name not in parameters)
    if uses(left.node, parameters):
        raise FormulaError(f"The response {left.name} uses a parameter. Move the parameters to the right of ~.")
    if unused := [name for name in parameters if name not in right.columns]:
        raise FormulaError(f"start= has {quoted_listing(unused)}, which the formula does not use.")
    if not inputs:
        raise FormulaError(f"The curve {right.name} uses no column of the data. Give it an input.")
    if left.name in inputs:
        raise FormulaError(f"The response {as_code(left.name)} is also among the inputs. Solve the formula for it.")
    for call in calls_in([right.node]):
        if call.function in LEARNED.keys() - functions.keys() and uses(call, parameters):
            raise FormulaError(f"{call.function}() learns from the data, so it cannot hold a parameter. Move that out.")
    return Model(text, left, replace(right, columns=inputs), parameters, Evaluator(functions))
