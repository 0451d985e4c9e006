"""Writes a table for `benches/peers/src/sql/shapes.rs`: `shapes.py FILE ROWS`."""

import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

URL_PREFIX = "https://www.example.com/catalogue/items/view/"
# DuckDB's own, so that the file suits it.
ROW_GROUP_ROWS = 122_880


def generate(name: str, rows: int) -> pa.Table:
    """Only `id` is in order. `url` is distinct, and so are nearly all triples (`k`, `txt`, `d`)."""
    random = np.random.default_rng(list(name.encode()))
    ids = np.arange(rows)
    if name != "t":
        return pa.table({"id": ids, "i": random.permutation(rows)})

    def prefixed(prefix: str, numbers: object) -> pa.Array:
        return pc.binary_join_element_wise(prefix, pa.array(numbers).cast(pa.string()), "")

    return pa.table(
        {
            "id": ids,
            "k": random.integers(1000, size=rows),
            "txt": prefixed("text ", random.integers(100_000, size=rows)),
            "d": pa.array(random.integers(18_000, 19_000, size=rows, dtype="i4"), pa.date32()),
            "url": prefixed(URL_PREFIX, random.permutation(rows)),
        }
    )


if __name__ == "__main__":
    path = Path(sys.argv[1])
    unfinished = path.with_suffix(".unfinished")
    pq.write_table(generate(path.stem, int(sys.argv[2])), unfinished, row_group_size=ROW_GROUP_ROWS)
    unfinished.rename(path)
