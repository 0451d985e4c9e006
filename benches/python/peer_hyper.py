"""Hyper, on tables that it has loaded from Parquet files."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow.parquet as pq
import tableauhyperapi as hyper

from protocol import Answer, Task, Variant, serve
from statements import as_text, files, without_precision


def load(connection: hyper.Connection, path: Path) -> None:
    """Declares the columns that cannot be NULL, which Hyper does not take from the file."""
    rows = f"SELECT * FROM external({hyper.escape_string_literal(str(path))})"
    with connection.execute_query(f"{rows} LIMIT 0") as result:
        types = [column.type for column in result.schema.columns]
    table = hyper.TableDefinition(path.stem)
    for field, kind in zip(pq.read_schema(path), types, strict=True):
        table.add_column(field.name, kind, hyper.NULLABLE if field.nullable else hyper.NOT_NULLABLE)
    connection.catalog.create_table(table)
    connection.execute_command(f"INSERT INTO {table.table_name} {rows}")


def prepare(resources: ExitStack, task: Task) -> Mapping[str, Variant]:
    database = Path(resources.enter_context(TemporaryDirectory())) / "tables.hyper"
    settings = {"log_config": "", "hard_concurrent_query_thread_limit": str(task["threads"])}
    process = resources.enter_context(
        hyper.HyperProcess(hyper.Telemetry.DO_NOT_SEND_USAGE_DATA_TO_TABLEAU, parameters=settings)
    )
    connection = resources.enter_context(
        hyper.Connection(process.endpoint, database, hyper.CreateMode.CREATE)
    )
    for path in files(task):
        load(connection, path)

    def to_lists(sql: str) -> Callable[[], Answer]:
        rows = connection.execute_list_query(without_precision(sql))
        return lambda: as_text(rows)

    def discarded(sql: str) -> Callable[[], Answer]:
        """Making Python's objects can take far longer than the query, so a second run answers."""
        connection.execute_command(without_precision(sql))
        return lambda: to_lists(sql)()

    return {"lists": to_lists, "discarded": discarded}


if __name__ == "__main__":
    with ExitStack() as stack:
        serve(partial(prepare, stack))
