"""Prints a table's row count and the sum of an expression, as DuckDB reads them from the archive."""

import sys

import duckdb

folder, measure = sys.argv[1:]
query = f"SELECT count(*), sum({measure})::BIGINT FROM read_parquet(?, hive_partitioning = true) WHERE date IS NOT NULL"
print(*duckdb.execute(query, [f"{folder}/*/*.parquet"]).fetchone(), sep=",")
