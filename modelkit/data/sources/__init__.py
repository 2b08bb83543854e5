"""Tables that are read a batch at a time, and never whole: Parquet files, DuckDB relations and Spark DataFrames."""
