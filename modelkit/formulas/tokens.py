"""Cutting formula text into tokens, and pointing at a place in it."""

import keyword
import re
from typing import Literal, NamedTuple, cast

from modelkit.core.errors import FormulaError
from modelkit.core.wording import printable

MAX_LENGTH = 500_000
MAX_NESTING = 50

# Any character outside ASCII may be part of a name, and so may a dot, as in R.
_LETTER = r"(?:[A-Za-z_]|[^\s\x00-\x7f“”‘’−–—])"
_NAME = re.compile(rf"{_LETTER}(?:{_LETTER}|[0-9.])*")
_TOKEN = re.compile(
    rf"""
      (?P<quoted> `(?:[^`\\]|\\.)*` | Q\(\s*(?:"[^"]*"|'[^']*')\s*\) )
    | (?P<string> "(?:[^"\\\n]|\\.)*" | '(?:[^'\\\n]|\\.)*' )
    | (?P<number> (?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)? )
    | (?P<name>   {_NAME.pattern} )
    | (?P<symbol> \*\* | %in% | %% | // | [<>=!]= | [-+*/:^~%<>=!&|,.()\[\]] )
    | (?P<stray>  \S )
    """,
    re.VERBOSE | re.DOTALL,
)
TokenKind = Literal["quoted", "string", "number", "name", "symbol"]


class Token(NamedTuple):
    kind: TokenKind
    text: str
    start: int
    end: int

    @property
    def is_name(self) -> bool:
        """Whether this names a column or a function, and is not an operator such as `and`."""
        return self.kind == "quoted" or (self.kind == "name" and self.text not in ("and", "or", "not", "in"))

    @property
    def column(self) -> str:
        """The column name that this token spells."""
        if self.kind != "quoted":
            return self.text
        if self.text.startswith("`"):
            return re.sub(r"\\([`\\])", r"\1", self.text[1:-1])
        return self.text[2:-1].strip()[1:-1]


class ParseError(Exception):
    """A fault at a span of the formula. `located` gives the message that users see."""

    def __init__(self, message: str, start: int, end: int) -> None:
        super().__init__(message)
        self.start, self.end = start, end

    def located(self, formula: str) -> str:
        """The message, above the formula with carets under the fault."""
        from rich.cells import cell_len

        first, last = max(self.start - 40, 0), min(self.end, self.start + 60)
        before = ("… " if first else "") + printable(formula[first : self.start])
        fault = printable(formula[self.start : last])
        after = printable(formula[last : last + 30]) + (" …" if len(formula) > last + 30 else "")
        return f"{self}\n    {before}{fault}{after}\n    {' ' * cell_len(before)}{'^' * max(cell_len(fault), 1)}"


def tokenize(formula: str) -> list[Token]:
    """The tokens of a formula, whose brackets are known to match."""
    if len(formula) > MAX_LENGTH:
        raise FormulaError(f"The formula has {len(formula):,} characters; the limit is {MAX_LENGTH:,}.")
    tokens, opened = [], []
    for match in _TOKEN.finditer(formula):
        token = Token(cast(TokenKind, match.lastgroup), match.group(), *match.span())
        if match.lastgroup == "stray":
            unclosed = token.text in "`\"'"
            problem = "This quote is not closed." if unclosed else f"A formula cannot use {token.text!r} here."
            raise ParseError(problem, token.start, token.end)
        if token.text in ("(", "["):
            opened.append(token)
        elif token.text in (")", "]") and (not opened or opened.pop().text + token.text not in ("()", "[]")):
            raise ParseError("This bracket closes nothing.", token.start, token.end)
        if len(opened) > MAX_NESTING:
            raise ParseError(f"Brackets are nested more than {MAX_NESTING} deep.", token.start, token.end)
        tokens.append(token)
    if opened:
        raise ParseError("This bracket is not closed.", opened[-1].start, opened[-1].end)
    return tokens


def needs_backticks(column: str) -> bool:
    return not _NAME.fullmatch(column) or keyword.iskeyword(column)


def as_code(column: str) -> str:
    """A column's name as it is written in a formula."""
    return "`" + re.sub(r"([`\\])", r"\\\1", column) + "`" if needs_backticks(column) else column
