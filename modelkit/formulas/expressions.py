"""One factor of a formula, such as `log(x + 1)`, as a tree of listed operations."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from modelkit.data.frames import ColumnNames
from modelkit.formulas.elementwise import SPELLINGS, all_arguments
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
        """The function's standard name: log for ln and np.log."""
        return SPELLINGS.get(self.function, self.function)

    def in_full(self) -> list["Node"]:
        """Every argument of an elementwise function, in order."""
        arguments = all_arguments(self.function, list(self.arguments), dict(self.options))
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


def substituted(node: Node, nodes: Mapping[str, Node]) -> Node:
    """The tree with other nodes in place of some names."""
    if isinstance(node, Name):
        return nodes.get(node.column, node)
    if isinstance(node, Constant):
        return node
    arguments = tuple([substituted(argument, nodes) for argument in node.arguments])
    return Call(node.function, arguments, tuple((name, substituted(each, nodes)) for name, each in node.options))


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
    def functions(self) -> set[str]:
        """The functions and operators that it calls."""
        return {call.function for call in calls_in([self.node])}

    @property
    def _categorized(self) -> Node:
        """What stands inside any calls of `C` and its like."""
        node = self.node
        while isinstance(node, Call) and node.function in (*CATEGORIZING, "lump") and node.arguments:
            node = node.arguments[0]
        return node

    @property
    def categorizes(self) -> bool:
        """Whether this makes the values of a column into levels, as `C(x)` does."""
        return self._categorized is not self.node and isinstance(self._categorized, Name)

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
        return isinstance(self._categorized, Call) and self._categorized.function == "cut"

    def steps_with(self, column: str, functions: Collection[str]) -> bool:
        """Whether a comparison or a rounding makes this jump as a column varies. `functions` are the user's."""
        stepping = (call for call in calls_in([self.node]) if call.name in STEPPING and call.function not in functions)
        return any(Name(column) in inner.arguments for call in stepping for inner in calls_in([call]))

    def matched(self, columns: ColumnNames) -> "Expression":
        """The same calculation on a table that may spell the names of its columns in another case."""
        names = {name: columns.find(name, user="The model") for name in self.columns}
        node = substituted(self.node, {name: Name(match) for name, match in names.items()})
        return replace(self, node=node, columns=tuple(dict.fromkeys(names.values())))

    @classmethod
    def of_column(cls, column: str) -> "Expression":
        return cls(Name(column), column, as_code(column), (column,))
