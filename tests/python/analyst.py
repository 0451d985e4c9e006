"""Makes tables for an analyst's statements, and judges the results with DuckDB.

`check` reads each `NAME.sql` of the current folder, and compares every `results/NAME.*.parquet`
with what DuckDB makes of the files in `tables`.
"""

import datetime
import math
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import duckdb

VISITS = """
SELECT id,
    (id * 7 % 23)::BIGINT AS person,
    ['north', 'south', 'Süd ', ' east', NULL][id % 5 + 1] AS ward,
    ['Martha', 'marhta', 'Dwayne', 'DUANE', 'José', 'Straße', '', 'a,b,,c', NULL][id % 9 + 1]
        AS name,
    CASE WHEN id % 11 > 0 THEN (id * id % 997 / 4 - 50)::DECIMAL(9, 2) END AS cost,
    CASE WHEN id % 13 > 0 THEN sqrt(id) * 3 - 20 END AS dose,
    DATE '1968-11-20' + (id * 211 % 20011)::INT AS day,
    TIMESTAMP '1969-12-01 00:00:00' + INTERVAL (id * 104729 % 9999991) SECOND AS seen
FROM range(600) t(id)
"""
PEOPLE = "SELECT person, person % 4 AS band FROM range(10, 40) t(person)"


def write():
    Path("tables").mkdir()
    for name, rows in {"visits": VISITS, "people": PEOPLE}.items():
        duckdb.sql(f"COPY ({rows}) TO 'tables/{name}.parquet'")


def write_tpcds():
    program = Path(sys.executable).with_name("tpcgen-cli")
    arguments = ["tpcds", "parquet", "--scale-factor", "0.05", "--output-dir", "tables", "--quiet"]
    subprocess.run([program, *arguments], check=True)


def plain(value):
    """Numbers as floats, and dates and timestamps as timestamps without a zone."""
    if isinstance(value, datetime.datetime):
        return value.replace(tzinfo=None)
    if isinstance(value, datetime.date):
        return datetime.datetime.combine(value, datetime.time())
    return float(value) if isinstance(value, (int, Decimal)) else value


def in_order(relation):
    """Rows that tie may come in any order."""

    def key(value):
        return value is None, round(value, 5) if isinstance(value, float) else value

    columns = [column.to_pylist() for column in relation.to_arrow_table().columns]
    rows = [[plain(value) for value in row] for row in zip(*columns, strict=True)]
    return sorted(rows, key=lambda row: [key(value) for value in row])


def is_same(ours, theirs):
    if isinstance(ours, float) and isinstance(theirs, float):
        return math.isclose(ours, theirs, rel_tol=1e-9, abs_tol=1e-9)
    return ours == theirs


def check():
    duckdb.sql("SET TimeZone = 'UTC'")
    for path in Path("tables").iterdir():
        duckdb.sql(f"CREATE TABLE {path.stem} AS FROM '{path}'")
    faults = []
    for statement in sorted(Path().glob("*.sql")):
        # DuckDB takes this alias only after AS.
        expected = in_order(duckdb.sql(statement.read_text().replace(") hours ", ") AS hours ")))
        results = list(Path("results").glob(f"{statement.stem}.*.parquet"))
        assert results, statement
        for result in results:
            found = in_order(duckdb.sql(f"FROM '{result}'"))
            pairs = zip(found, expected, strict=False)
            wrong = [(a, b) for a, b in pairs if len(a) != len(b) or not all(map(is_same, a, b))]
            if wrong or len(found) != len(expected):
                faults.append(f"{result}: {len(found)} rows for {len(expected)}; {wrong[:1]}")
    assert not faults, "\n".join(faults)


if __name__ == "__main__":
    {"write": write, "write-tpcds": write_tpcds, "check": check}[sys.argv[1]]()
