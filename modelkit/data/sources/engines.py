"""Telling a source from a table in memory, without importing any engine."""

import os
import re
from pathlib import Path
from typing import Any

from modelkit.data.sources.source import Source


def _engine(data: Any) -> str | None:
    if isinstance(data, str | os.PathLike):
        path = os.fsdecode(data)
        named = re.search(r"(?i)\.(parquet|parq|pq)$|\*$", path)
        return "parquet" if named or (path and os.path.isdir(Path(path).expanduser())) else None  # noqa: PTH112
    for kind in type(data).__mro__:
        if kind.__name__ == "DuckDBPyRelation":
            return "duckdb"
        if kind.__name__ == "DataFrame" and kind.__module__.startswith("pyspark.sql."):
            return "spark"
    return None


def is_source(data: Any) -> bool:
    return isinstance(data, Source) or _engine(data) is not None


def as_source(data: Any) -> Source | None:
    """The user's data as a source, or None if it is any other kind of thing."""
    match _engine(data):
        case "parquet":
            from modelkit.data.sources.parquet import ParquetSource

            return ParquetSource(os.fsdecode(data))
        case "duckdb":
            from modelkit.data.sources.duck import DuckSource

            return DuckSource(data)
        case "spark":
            from modelkit.data.sources.spark import SparkSource

            return SparkSource(data)
    return data if isinstance(data, Source) else None
