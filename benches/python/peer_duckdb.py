"""DuckDB, on its own tables in memory or on files."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import duckdb
import pyarrow as pa

import duckdb_sql
from files import digest_and_remove
from protocol import Answer, Task, Variant, read_columns, serve


def load(database: duckdb.DuckDBPyConnection, task: Task, table: str, names: list[str]) -> None:
    database.register("source", pa.table(read_columns(task, table, names)))
    database.execute(f"CREATE TABLE {table} AS FROM source")
    database.unregister("source")


def prepare_files(database: duckdb.DuckDBPyConnection, task: Task) -> Mapping[str, Variant]:
    folder = Path(task["folder"])
    database.execute("SET preserve_insertion_order = false")

    def run(options: str) -> Callable[[], Answer]:
        left, right = (
            f"read_csv('{folder / name}.csv'{options})" for name in ["orders", "customers"]
        )
        rows = f"FROM {left} orders JOIN {right} customers USING (customer)"
        if task["writes"]:
            database.execute(f"COPY ({rows}) TO '{folder / 'joined.csv'}'")
            return lambda: digest_and_remove(folder / "joined.csv")
        count = database.execute(f"SELECT count(*) {rows}").fetchall()[0][0]
        return lambda: [count, 0]

    return {"typed": partial(run, ""), "text": partial(run, ", all_varchar = true")}


def prepare(task: Task) -> Mapping[str, Variant]:
    database = duckdb.connect(config={"threads": task["threads"]})
    database.execute("SET enable_progress_bar = false")
    # Memory that is given back must be faulted in again by the next run.
    database.execute("SET allocator_flush_threshold = '16GB'")
    database.execute("SET allocator_bulk_deallocation_flush_threshold = '16GB'")

    if task["kind"] == "files":
        return prepare_files(database, task)
    if task["kind"] == "sql":
        return duckdb_sql.prepare(database, task)
    if task["kind"] == "join":
        load(database, task, "build", ["key", "payload"])
        load(database, task, "probe", ["key", "payload"])
        rows = "SELECT build.payload AS l, probe.payload AS r FROM probe JOIN build USING (key)"
        totals = "count(*), sum(l), sum(r)"
    else:
        load(database, task, "scanned", ["value"])
        rows = f"SELECT rowid::UINTEGER AS id FROM scanned WHERE value <= {task['high']}"
        totals = "count(*), sum(id)"
    database.execute("SET preserve_insertion_order = false")

    def aggregate() -> Callable[[], Answer]:
        answer = database.execute(f"SELECT {totals} FROM ({rows})").fetchall()[0]
        return lambda: answer

    def total_and_drop(drop: Callable[[], object]) -> Answer:
        answer: Answer = database.execute(f"SELECT {totals} FROM result").fetchall()[0]
        drop()
        return answer

    def to_table() -> Callable[[], Answer]:
        database.execute(f"CREATE TEMPORARY TABLE result AS {rows}")
        return lambda: total_and_drop(lambda: database.execute("DROP TABLE result"))

    def to_arrow() -> Callable[[], Answer]:
        result = database.sql(rows).to_arrow_table()

        def finish() -> Answer:
            database.register("result", result)
            return total_and_drop(lambda: database.unregister("result"))

        return finish

    if task["kind"] == "join" and not task["materialise"]:
        return {"aggregate": aggregate}
    return {"table": to_table, "arrow": to_arrow}


if __name__ == "__main__":
    serve(prepare)
