"""Telling a source from a table in memory. `row_source` replaces these."""

from typing import Any

from modelkit.data.frames import engine_of
from modelkit.data.sources import row_source
from modelkit.data.sources.source import Source


def is_source(data: Any) -> bool:
    return isinstance(data, Source) or engine_of(data) is not None


def as_source(data: Any) -> Any:
    return row_source(data) if is_source(data) else None
