"""From formula text to a response and its terms."""

from bisect import bisect_left
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import Any

from patsy import PatsyError
from patsy.infix_parser import Operator
from patsy.parse_formula import parse_formula

from modelkit.core.errors import DataError, FormulaError
from modelkit.core.wording import quoted, with_article
from modelkit.data.frames import ColumnNames
from modelkit.formulas.expressions import Expression, UnknownColumn, read_expression
from modelkit.formulas.terms import AlgebraError, Term, Terms, margins_first
from modelkit.formulas.tokens import Mistake, Token, as_code, needs_backticks, tokenize

_COMBINE = {"+": Terms.plus, "-": Terms.minus, ":": Terms.interact, "*": Terms.cross, "/": Terms.nest}
_CARET = Operator("^", 2, 500)


class FormulaColumnError(FormulaError, DataError):
    """The formula and the data disagree on a name; either may be the one to correct."""


@dataclass(frozen=True)
class Formula:
    """A formula whose `.` is expanded and whose names are matched to columns."""

    text: str
    response: Expression
    terms: tuple[Term, ...]
    intercept: bool

    @property
    def inputs(self) -> tuple[str, ...]:
        """The columns on the right-hand side."""
        return tuple(dict.fromkeys(column for term in self.terms for column in term.columns))

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*self.response.columns, *self.inputs]))

    @property
    def expanded(self) -> str:
        """The formula with every term written out."""
        right = " + ".join(term.code for term in self.terms) or "1"
        return f"{self.response.code} ~ {right}{'' if self.intercept else ' - 1'}"

    def with_terms(self, terms: Iterable[Term]) -> "Formula":
        changed = replace(self, terms=margins_first(terms))
        return replace(changed, text=changed.expanded)


def require_text(text: object) -> None:
    """Catch swapped arguments before the data is looked at."""
    if not isinstance(text, str):
        raise FormulaError(
            f'The first argument must be a formula such as "y ~ x", but is {with_article(type(text).__name__)}. '
            + ("Give its .formula, and then the data." if hasattr(type(text), "formula") else "The data comes second.")
        )


def parse(
    text: str, columns: ColumnNames, *, functions: Collection[str] = (), reserved: Collection[str | None] = ()
) -> Formula:
    """Read a formula. `.` stands for every column that is neither in the response nor `reserved`."""
    try:
        return _Parser(text, columns, functions, reserved).formula()
    except Mistake as mistake:
        kind = FormulaColumnError if isinstance(mistake, UnknownColumn) else FormulaError
        raise kind(mistake.located(text) + _backtick_advice(text, columns, mistake)) from None


def _backtick_advice(text: str, columns: ColumnNames, mistake: Mistake) -> str:
    for name in sorted(filter(needs_backticks, columns.all), key=len, reverse=True):
        near = text[max(mistake.start - len(name) + 1, 0) : mistake.end + len(name) - 1]
        if name.strip() and name.casefold() in near.casefold() and as_code(name) not in text:
            return f"\nTo use the column {quoted(name)}, put it in backticks: {as_code(name)}."
    return ""


def _masked(text: str, tokens: list[Token]) -> str:
    """The text with each name and string blanked out, so that patsy can read its structure whatever they hold."""
    masked = [" "] * len(text)
    depth = 0
    for before, token in zip([None, *tokens], tokens, strict=False):
        opens_call = token.text == "[" or (token.text == "(" and before and before.kind != "symbol")
        depth += bool(opens_call or (depth and token.text == "("))
        plain = not depth and token.text not in (".", "%in%", "%%") and token.kind in ("symbol", "number")
        masked[token.start : token.end] = token.text if plain else "_" * len(token.text)
        depth -= bool(depth and token.text in (")", "]"))
    return "".join(masked)


class _Parser:
    def __init__(
        self, text: str, columns: ColumnNames, functions: Collection[str], reserved: Collection[str | None]
    ) -> None:
        self.text, self.columns, self.functions, self.reserved = text, columns, functions, set(reserved)
        self.tokens = tokenize(text)
        self.starts = [token.start for token in self.tokens]

    def formula(self) -> Formula:
        left, right = self._sides()
        if left.type != "PYTHON_EXPR":
            written = self.text[slice(*self._span(left))]
            advice = f" For arithmetic, write I({written})." if left.args else ""
            raise Mistake(f"The response must be one column or expression.{advice}", *self._span(left))
        response = self._expression(left)
        self.reserved.update(response.columns)
        terms = self._terms(right)
        if Term((response,)) in terms.members:
            raise Mistake(f"The response {response.name} is also among the inputs.", *self._span(right))
        if terms.intercept is False and not terms.members:
            raise Mistake("This leaves nothing to fit: no term and no intercept.", *self._span(right))
        return Formula(self.text.strip(), response, margins_first(terms.members), terms.intercept is not False)

    def _sides(self) -> list[Any]:
        masked = _masked(self.text, self.tokens)
        if "~" not in masked or masked.lstrip().startswith("~"):
            raise Mistake('A formula needs a response, then ~, then the inputs: "y ~ x".', 0, len(self.text))
        # patsy reports places in the stripped text.
        self.indent = len(masked) - len(masked.lstrip())
        try:
            sides = parse_formula(masked.strip(), [_CARET]).args
        except PatsyError as error:
            raise Mistake("A term or an operator is missing here.", *self._span(error)) from None
        if len(sides) != 2 or sides[0].type == "~":
            raise Mistake("A formula has exactly one ~, outside any brackets.", 0, len(self.text))
        return sides

    def _span(self, node: Any) -> tuple[int, int]:
        if node.origin is None:
            return 0, len(self.text)
        return node.origin.start + self.indent, node.origin.end + self.indent

    def _tokens(self, node: Any) -> list[Token]:
        start, end = self._span(node)
        return self.tokens[bisect_left(self.starts, start) : bisect_left(self.starts, end)]

    def _expression(self, node: Any) -> Expression:
        return read_expression(self._tokens(node), self.columns, self.functions)

    def _terms(self, node: Any) -> Terms:
        # Sums lean left, so walking down that side in a loop keeps thousands of terms off the stack.
        pending = []
        while len(node.args) == 2:
            pending.append(node)
            node = node.args[0]
        terms = self._operand(node)
        for step in reversed(pending):
            try:
                terms = self._combined(terms, step)
            except AlgebraError as error:
                raise Mistake(str(error), *self._span(step)) from None
        return terms

    def _combined(self, left: Terms, node: Any) -> Terms:
        if node.type in _COMBINE:
            return _COMBINE[node.type](left, self._terms(node.args[1]))
        if node.type == "~":
            raise AlgebraError("A formula has exactly one ~, outside any brackets.")
        exponent = self.text[slice(*self._span(node.args[1]))]
        if len(left.members) == 1 and not node.args[0].args and self._tokens(node)[0].text != ".":
            base = self.text[slice(*self._span(node.args[0]))]
            raise AlgebraError(
                f"Outside I(), a power crosses terms and would leave just {base}. Write I({base}**{exponent})."
            )
        if not exponent.isdecimal() or not 0 < float(exponent) < 1e6:
            raise AlgebraError("A power of terms must be a whole number, as in (a + b + c)**2.")
        return left.power(int(exponent))

    def _operand(self, node: Any) -> Terms:
        if node.type in ("ZERO", "ONE"):
            return Terms(intercept=node.type == "ONE")
        if node.type == "NUMBER":
            raise Mistake("A number cannot be a term. For arithmetic, use I(...).", *self._span(node))
        if node.type == "-" and node.args[0].type in ("ZERO", "ONE"):
            return Terms(intercept=node.args[0].type == "ZERO")
        if node.type == "+" and len(node.args[0].args) != 1:
            return self._terms(node.args[0])
        if node.args:
            raise Mistake(f"A term is missing before this {node.type}.", *self._span(node))
        if [token.text for token in self._tokens(node)] != ["."]:
            return Terms.of([Term((self._expression(node),))])
        try:
            others = [
                self.columns.find(name, user="The formula") for name in self.columns.all if name not in self.reserved
            ]
            return Terms.of(Term((Expression.of_column(name),)) for name in others)
        except DataError as error:
            raise UnknownColumn(str(error), *self._span(node)) from None
        except AlgebraError as error:
            raise Mistake(str(error), *self._span(node)) from None
