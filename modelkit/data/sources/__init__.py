"""Row sources for Parquet files, DuckDB relations and Spark DataFrames, which are read a batch at a time."""

import os

from modelkit.data.batches import FrameSource, RowSource
from modelkit.data.frames import Data, as_frame, engine_of


def row_source(data: Data) -> RowSource:
    """Any data that the user may give, as a row source. An engine is imported only when its data is met."""
    if isinstance(data, RowSource):
        return data
    match engine_of(data):
        case "parquet":
            from modelkit.data.sources.parquet import ParquetSource

            return ParquetSource(os.fsdecode(data))
        case "duckdb":
            from modelkit.data.sources.duck import DuckSource

            return DuckSource(data)
        case "spark":
            from modelkit.data.sources.spark import SparkSource

            return SparkSource(data)
    return FrameSource(as_frame(data))
