"""Has pyarrow and DuckDB write tables as folders, and DuckDB answer statements on them.

With the step `unwrap`, this is the KMS of the tables that `wrap` writes. That step is run for
each key, and so the others import what they need themselves.
"""

import base64
import json
import os
import sys
from pathlib import Path

STATEMENTS = [
    "SELECT * FROM t ORDER BY id",
    "SELECT year, ward, count(*) n, sum(cost) s FROM t GROUP BY 1, 2 ORDER BY 1, 2",
    "SELECT count(*) n, max(id) m FROM t WHERE year >= 2024 AND ward LIKE 'a%'",
    "SELECT count(*) n, min(id) m FROM t WHERE ward IS NULL OR year IS NULL",
    "SELECT count(*) n, min(seen) m FROM t WHERE month = 1 AND seen > DATE '2024-01-01'",
]
# A shell would make a file of this.
MASTER_KEY = "$(touch pwned) `touch pwned`"
KEYS = ["year", "ward", "month", "seen"]


def table(rows=600):
    from datetime import date
    from decimal import Decimal

    import pyarrow as pa

    wards = ["a b/c", "NULL", None, "é+%=x", "a"]
    return pa.table(
        {
            "id": range(rows),
            "cost": [Decimal(row * 37 % 1000) / 100 for row in range(rows)],
            "year": [[2023, 2024, None][row % 3] for row in range(rows)],
            "ward": [wards[row % 5] for row in range(rows)],
            "month": [["01", "12"][row % 2] for row in range(rows)],
            "seen": [date(2024, 1, 1 + row % 4 // 2) for row in range(rows)],
        }
    )


def answer(name, source):
    import duckdb

    duckdb.sql(f"CREATE OR REPLACE VIEW t AS FROM {source}")
    for number, statement in enumerate(STATEMENTS):
        duckdb.sql(f"COPY ({statement}) TO '{name}.{number}.csv'")
    Path("statements").write_text("\n".join(STATEMENTS))


def write():
    import duckdb
    import pyarrow.parquet as pq

    rows = table()
    pq.write_to_dataset(rows, "pyarrow", partition_cols=KEYS)
    answer("pyarrow", "'pyarrow/**/*.parquet'")
    for name, kind in [("duckdb", "parquet"), ("duckdb-text", "csv")]:
        options = f"FORMAT {kind}, PARTITION_BY ({', '.join(KEYS)})"
        duckdb.sql(f"COPY rows TO '{name}' ({options})")
        typed = ", types = {'cost': 'decimal(9,2)'}" if kind == "csv" else ""
        answer(name, f"read_{kind}('{name}/**/*.{kind}'{typed})")


def scramble(key, master_key):
    return bytes(byte ^ len(master_key) for byte in key)


def wrap():
    import pyarrow as pa
    import pyarrow.dataset as ds
    import pyarrow.parquet as pq
    from pyarrow.parquet import encryption

    class Kms(encryption.KmsClient):
        def __init__(self, _):
            super().__init__()

        def wrap_key(self, key, master_key):
            return base64.b64encode(scramble(key, master_key))

    factory = encryption.CryptoFactory(Kms)
    columns = {MASTER_KEY: ["cost"], "second": ["id"]}
    for name, settings in {
        "single": {"double_wrapping": False, "column_keys": columns},
        "double": {"double_wrapping": True, "column_keys": columns, "data_key_length_bits": 256},
        "signed": {"plaintext_footer": True, "uniform_encryption": True},
        "external": {"internal_key_material": False, "column_keys": columns},
    }.items():
        config = encryption.EncryptionConfiguration("footer", **settings)
        keys = ds.ParquetEncryptionConfig(factory, encryption.KmsConnectionConfig(), config)
        pq.write_to_dataset(table(), name, partition_cols=KEYS, encryption_config=keys)
    pq.write_to_dataset(table(), "plain", partition_cols=KEYS)
    answer("plain", "'plain/**/*.parquet'")

    # So many keys that a grant needs several frames.
    wide = pa.table({f"a column with a long name {n}": range(40) for n in range(100)})
    config = encryption.EncryptionConfiguration("footer", column_keys={"c": wide.column_names})
    keys = ds.ParquetEncryptionConfig(factory, encryption.KmsConnectionConfig(), config)
    wide = wide.append_column("k", pa.array(range(40)))
    pq.write_to_dataset(wide, "wide", partition_cols=["k"], encryption_config=keys)


def unwrap():
    question = json.load(sys.stdin)
    key = scramble(base64.b64decode(question["wrapped_key"]), question["master_key_id"])
    print(base64.b64encode(key).decode())


def check():
    """Reads what `sealstone encrypt --partition-by` has made of the table."""
    import duckdb
    import pyarrow as pa
    import pyarrow.parquet as pq
    from pyarrow.parquet import encryption

    keys = encryption.create_decryption_properties(bytes(16))
    for path in Path("ours").rglob("*.parquet"):
        plain = Path("opened", *path.parts[1:])
        plain.parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pq.ParquetFile(path, decryption_properties=keys).read(), plain)
    expected = table()
    names = ", ".join(expected.column_names)
    found = pa.table(duckdb.sql(f"SELECT {names} FROM 'opened/**/*.parquet' ORDER BY id"))
    assert found.to_pylist() == expected.to_pylist()


if __name__ == "__main__":
    {"write": write, "wrap": wrap, "unwrap": unwrap, "check": check}[sys.argv[1]]()
    # pyarrow can abort if one of its threads releases a KMS client while Python shuts down.
    os._exit(0)
