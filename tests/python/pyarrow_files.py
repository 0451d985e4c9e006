"""Has pyarrow write encrypted files for Sealstone, and check those that Sealstone has written."""

import sys
from datetime import date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow.parquet import encryption

ROWS = 300_000
# Pages of version 1 and 2, with each cipher, length of key, kind of footer and codec.
SETTINGS = {
    "gcm": (32, {}, {"compression": "snappy"}),
    "ctr": (16, {"encryption_algorithm": "AES_GCM_CTR_V1"}, {"compression": "zstd"}),
    "signed": (24, {"plaintext_footer": True}, {"compression": "gzip"}),
    "bound": (
        32,
        {"aad_prefix": b"march", "store_aad_prefix": False},
        {"compression": "lz4", "data_page_version": "2.0"},
    ),
}


def table(rows):
    def column(value, kind):
        return pa.array([None if row % 11 == 3 else value(row) for row in range(rows)], kind)

    return pa.table(
        {
            "id": pa.array(range(rows), pa.int64()),
            "ward": column(lambda row: f"wärd {row % 7}", pa.string()),
            "note": column(lambda row: f"note {row * 7919 % 100_003}", pa.string()),
            "cost": column(lambda row: Decimal(row * 37 - 999) / 100, pa.decimal128(20, 2)),
            "born": column(lambda row: date(1950, 1, 1) + timedelta(row % 20_000), pa.date32()),
            "seen": column(
                lambda row: datetime(2020, 1, 1) + timedelta(0, row), pa.timestamp("ms")
            ),
            "share": column(lambda row: row / 8, pa.float64()),
            "paid": column(lambda row: row % 3 == 0, pa.bool_()),
        }
    )


def write():
    pq.write_table(table(ROWS), "large.parquet")
    small = table(20_000)
    pq.write_table(small, "plain.parquet")
    for name, (key_bytes, scheme, layout) in SETTINGS.items():
        key = bytes(range(key_bytes))
        Path(f"{name}.key").write_text(key.hex())
        pq.write_table(
            small,
            f"{name}.parquet",
            encryption_properties=encryption.create_encryption_properties(key, **scheme),
            row_group_size=6000,
            data_page_size=2000,
            dictionary_pagesize_limit=20_000,
            **layout,
        )


def check():
    keys = encryption.create_decryption_properties(bytes(range(32)), aad_prefix=b"april")
    file = pq.ParquetFile("ours.parquet", decryption_properties=keys)
    expected = pq.read_table("large.parquet")
    assert file.num_row_groups > 2
    assert file.read().cast(expected.schema).equals(expected)


if __name__ == "__main__":
    {"write": write, "check": check}[sys.argv[1]]()
