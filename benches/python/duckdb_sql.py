"""Statements for DuckDB, on Parquet files or on tables that it has loaded from them."""

from collections.abc import Callable, Mapping

import duckdb

from protocol import Answer, Task, Variant
from statements import as_text, files, without_precision


def prepare(database: duckdb.DuckDBPyConnection, task: Task) -> Mapping[str, Variant]:
    # As a process that keeps running, it need not parse each footer again.
    database.execute("SET parquet_metadata_cache = true")
    for path in files(task):
        rows = database.read_parquet(str(path))
        if task["loads"]:
            rows.to_table(path.stem)
        else:
            rows.create_view(path.stem)
    if task["loads"]:
        database.execute("ANALYZE")

    def to_tuples(sql: str) -> Callable[[], Answer]:
        rows = database.execute(without_precision(sql)).fetchall()
        return lambda: as_text(rows)

    def to_arrow(sql: str) -> Callable[[], Answer]:
        table = database.sql(without_precision(sql)).to_arrow_table()
        return lambda: as_text(zip(*(column.to_pylist() for column in table.columns), strict=True))

    return {"tuples": to_tuples, "arrow": to_arrow}
