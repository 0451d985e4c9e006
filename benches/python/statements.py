"""What the peers that run SQL share: their tables, the dialect, and the form of an answer."""

from collections.abc import Iterable
from pathlib import Path

from protocol import Answer, Task


def files(task: Task) -> list[Path]:
    """One for each table, which has the file's name."""
    return sorted(Path(task["folder"]).glob("*.parquet"))


def without_precision(sql: str) -> str:
    """Drops the precision of the interval in TPC-H's query 1, which not every peer takes."""
    return sql.replace("day (3)", "day")


def as_text(rows: Iterable[Iterable[object]]) -> Answer:
    return [["" if value is None else str(value) for value in row] for row in rows]
