"""What a database would refuse to run. It is better said at export than found at deployment."""

import sqlite3
from collections.abc import Iterable
from contextlib import closing

from sqlglot import exp

from modelkit.core.errors import ModelkitError
from modelkit.sql.dialects import DIALECTS
from modelkit.sql.nodes import Sql

_SIMPLIFY = "Calculate its most involved terms as columns, in the data and in the database, and fit again."


def require_few_columns(count: int, dialect: str) -> None:
    traits = DIALECTS[dialect]
    if traits.most_columns and count > traits.most_columns:
        raise ModelkitError(
            f"The query would give at least {count:,} columns, and {traits.title} allows {traits.most_columns:,}. "
            "Use a model with fewer inputs, or another database."
        )


def require_runnable(query: str, columns: Iterable[Sql], dialect: str) -> None:
    traits = DIALECTS[dialect]
    if traits.longest_query and len(query) > traits.longest_query:
        raise ModelkitError(
            f"The query would have {len(query):,} characters, and {traits.title} allows {traits.longest_query:,}. "
            "Ask for fewer reasons, or merge some levels."
        )
    if traits.deepest_case and (depth := _case_depth(columns)) > traits.deepest_case:
        raise ModelkitError(
            f"The model nests CASE {depth} deep, and {traits.title} allows {traits.deepest_case}. {_SIMPLIFY}"
        )
    if dialect == "sqlite" and _overflows_sqlite(query):
        raise ModelkitError(f"The model nests too many functions for SQLite {sqlite3.sqlite_version}. {_SIMPLIFY}")


def _case_depth(columns: Iterable[Sql]) -> int:
    deepest, waiting = 0, [(column, 0) for column in columns]
    while waiting:
        node, depth = waiting.pop()
        depth += isinstance(node, exp.Case)
        deepest = max(deepest, depth)
        waiting += [(part, depth) for part in node.iter_expressions()]
    return deepest


def _overflows_sqlite(query: str) -> bool:
    """Its limit is on its parser's stack, so the parser is asked. It then stops at the absent table."""
    with closing(sqlite3.connect(":memory:")) as empty:
        try:
            empty.execute(f"EXPLAIN {query}")
        except sqlite3.Error as error:
            return str(error).startswith(("parser stack overflow", "Recursion limit", "Expression tree is too large"))
    return False
