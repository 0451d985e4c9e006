"""Polars, on its own frames or on files, with each of its engines."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Literal

import polars as pl

from files import digest_and_remove
from protocol import Answer, Task, Variant, read_columns, serve

Engine = Literal["in-memory", "streaming"]
ENGINES: list[Engine] = ["in-memory", "streaming"]


def prepare_files(task: Task) -> Mapping[str, Variant]:
    folder = Path(task["folder"])

    def run(infers: bool, engine: Engine) -> Callable[[], Answer]:
        left, right = (
            pl.scan_csv(folder / name, infer_schema=infers, schema_overrides={"customer": pl.Int32})
            for name in ["orders.csv", "customers.csv"]
        )
        rows = left.join(right, on="customer")
        if task["writes"]:
            rows.sink_csv(folder / "joined.csv", maintain_order=False, engine=engine)
            return lambda: digest_and_remove(folder / "joined.csv")
        count = rows.select(pl.len()).collect(engine=engine).item()
        return lambda: [count, 0]

    return {
        f"{name}, {engine}": partial(run, infers, engine)
        for name, infers in [("typed", True), ("text", False)]
        for engine in ENGINES
    }


def prepare(task: Task) -> Mapping[str, Variant]:
    if task["kind"] == "files":
        return prepare_files(task)
    if task["kind"] == "join":
        sides = [
            pl.DataFrame(read_columns(task, table, ["key", "payload"])).lazy()
            for table in ["probe", "build"]
        ]
        joins = {"hash": sides}
        if task["sorted"]:
            joins["sorted"] = [side.set_sorted("key") for side in sides]
        names = ["payload_right", "payload"]
        plans = {name: p.join(b, on="key").select(names) for name, (p, b) in joins.items()}
    else:
        frame = pl.DataFrame(read_columns(task, "scanned", ["value"])).lazy()
        selected, names = pl.col("value") <= task["high"], ["id"]
        plans = {
            "arg_where": frame.select(id=pl.arg_where(selected)),
            "filter": frame.with_row_index("id").filter(selected).select(names),
        }
    totals = [pl.len(), *(pl.col(name).cast(pl.UInt64).sum() for name in names)]

    def run(rows: pl.LazyFrame, engine: Engine) -> Callable[[], Answer]:
        if task["kind"] == "join" and not task["materialise"]:
            answer = rows.select(totals).collect(engine=engine).row(0)
            return lambda: answer
        result = rows.collect(engine=engine)
        return lambda: result.lazy().select(totals).collect(engine="streaming").row(0)

    return {
        f"{name}, {engine}": partial(run, rows, engine)
        for name, rows in plans.items()
        for engine in ENGINES
    }


if __name__ == "__main__":
    serve(prepare)
