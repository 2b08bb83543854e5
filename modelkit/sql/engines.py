"""Scoring where the rows are, with the expressions that an export writes."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

from modelkit.core.errors import DataError
from modelkit.core.wording import quoted_listing
from modelkit.data.frames import ColumnNames, refuse_replacing
from modelkit.data.sources.source import Source
from modelkit.sql.nodes import Sql
from modelkit.sql.writer import Writer


def scored_in(source: Source, inputs: Iterable[str], added: Callable[[Writer], dict[str, Sql]]) -> Any:
    """The engine's own lazy table, with all its columns and then the `added` ones."""
    columns = ColumnNames(source.columns)
    names = {name: columns.find(name, user="The model") for name in inputs}
    spellings = Counter(name.lower() for name in source.columns)
    if alike := [name for name in source.columns if spellings[name.lower()] > 1]:
        raise DataError(f"SQL cannot tell the columns {quoted_listing(alike)} apart. Rename all but one of them.")
    if names:
        source.schema(list(names.values()))  # A file that lacks an input would be scored as if it were all missing.

    def expressions(dialect: str) -> list[str]:
        writer = Writer(dialect, names)
        nodes = added(writer)
        refuse_replacing([match for name in nodes for match in columns.matches(name)])
        return [writer.named(node, name) for name, node in nodes.items()]

    return source.with_sql(expressions)
