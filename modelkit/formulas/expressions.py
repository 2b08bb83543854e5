"""One factor of a formula, such as `log(x + 1)`, as a tree of listed operations."""

import math
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from modelkit.formulas.elementwise import SPELLINGS, in_full
from modelkit.formulas.functions import CATEGORIZING, STEPPING
from modelkit.formulas.tokens import as_code

MAX_DEPTH = 200


@dataclass(frozen=True)
class Constant:
    value: Any


@dataclass(frozen=True)
class Name:
    column: str


@dataclass(frozen=True)
class Call:
    """A listed function, or an operator under its symbol."""

    function: str
    arguments: tuple["Node", ...]
    options: tuple[tuple[str, "Node"], ...] = ()

    @property
    def name(self) -> str:
        """The function's one name, however it was spelled."""
        return SPELLINGS.get(self.function, self.function)

    def in_full(self) -> list["Node"]:
        """Every argument of an elementwise function, in order."""
        arguments = in_full(self.function, list(self.arguments), dict(self.options))
        return [each if isinstance(each, Node) else Constant(each) for each in arguments]


Node = Constant | Name | Call


def calls_in(nodes: Iterable[Node]) -> Iterator[Call]:
    """Each call, followed by those within it."""
    for node in nodes:
        if isinstance(node, Call):
            yield node
            yield from calls_in([*node.arguments, *(option for _, option in node.options)])


def names_in(node: Node) -> Iterator[str]:
    """The columns that a tree uses, from left to right and with repeats."""
    if isinstance(node, Name):
        yield node.column
    elif isinstance(node, Call):
        for part in (*node.arguments, *(option for _, option in node.options)):
            yield from names_in(part)


@dataclass(frozen=True)
class Expression:
    """A factor. Two are equal when they calculate the same thing, however they were typed."""

    node: Node
    name: str = field(compare=False)
    code: str = field(compare=False)
    """The name, with backticks where a formula needs them."""
    columns: tuple[str, ...] = field(compare=False)

    def __hash__(self) -> int:
        return hash(self.node.column if isinstance(self.node, Name) else self.node)

    @property
    def _grouped(self) -> Node:
        """What stands inside any calls of `C` and its like."""
        node = self.node
        while isinstance(node, Call) and node.function in (*CATEGORIZING, "lump") and node.arguments:
            node = node.arguments[0]
        return node

    @property
    def categorizes(self) -> bool:
        """Whether this makes a column's own values into levels, as `C(x)` does."""
        return self._grouped is not self.node and isinstance(self._grouped, Name)

    @property
    def log_unit(self) -> float | None:
        """If this is the logarithm of a column, the natural logarithm of its base."""
        match self.node:
            case Call(_, (Name(),), ()) as call:
                return {"log": 1.0, "log2": math.log(2), "log10": math.log(10)}.get(call.name)
        return None

    @property
    def cuts(self) -> bool:
        """Whether its levels are the intervals of a `cut`."""
        return isinstance(self._grouped, Call) and self._grouped.function == "cut"

    def steps_with(self, column: str, own: Collection[str]) -> bool:
        """Whether this can jump as a column varies, through a comparison or a rounding that is not the user's `own`."""
        stepping = (call for call in calls_in([self.node]) if call.name in STEPPING and call.function not in own)
        return any(Name(column) in inner.arguments for call in stepping for inner in calls_in([call]))

    @classmethod
    def of_column(cls, column: str) -> "Expression":
        return cls(Name(column), column, as_code(column), (column,))
