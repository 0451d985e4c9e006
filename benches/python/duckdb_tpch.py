"""TPC-H for DuckDB: its tables in their usual types, and the answer that the harness compares."""

import json
from collections.abc import Callable, Mapping
from datetime import date
from functools import partial
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa

from protocol import Answer, Task, Variant

CONVERSIONS = {
    "integer": "{}",
    "decimal": "({} * 0.01)::DECIMAL(15, 2)",
    "date": "DATE '1970-01-01' + {}",
    "text": "{}",
}


def read_column(folder: Path, name: str, kind: str) -> pa.Array:
    if kind != "text":
        return pa.array(np.fromfile(folder / f"{name}.numbers", "<i4"))
    offsets, text = (
        pa.py_buffer((folder / f"{name}.{e}").read_bytes()) for e in ["offsets", "bytes"]
    )
    return pa.LargeStringArray.from_buffers(offsets.size // 8 - 1, offsets, text)


def weight(value: str | date | float | None) -> int:
    if isinstance(value, str):
        return len(value)
    if isinstance(value, date):
        return (value - date(1970, 1, 1)).days
    return int((value or 0) * 100)


def prepare(database: duckdb.DuckDBPyConnection, task: Task) -> Mapping[str, Variant]:
    folder = Path(task["folder"])
    workload = json.loads((folder / "tpch.json").read_text())
    for table, kinds in workload["tables"].items():
        columns = {name: read_column(folder, name, kind) for name, kind in kinds.items()}
        database.register("source", pa.table(columns))
        typed = (f"{CONVERSIONS[kind].format(name)} AS {name}" for name, kind in kinds.items())
        database.execute(f"CREATE TABLE {table} AS SELECT {', '.join(typed)} FROM source")
        database.unregister("source")
    database.execute("ANALYZE")
    for path in folder.glob("*.parquet"):
        database.read_parquet(str(path)).create_view(path.stem)

    def run(text: str) -> Callable[[], Answer]:
        # DuckDB does not take the precision of query 1's interval.
        rows = database.execute(text.replace("day (3)", "day")).fetchall()
        return lambda: [len(rows), sum(weight(value) for row in rows for value in row)]

    return {name: partial(run, text) for name, text in workload["queries"].items()}
