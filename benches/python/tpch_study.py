"""An agreement on a folder of Parquet files, whose one owner is also its analyst."""

import json
from collections.abc import Mapping
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import sealstone


def declared(kind: pa.DataType) -> str:
    if pa.types.is_decimal(kind):
        return f"decimal({kind.precision},{kind.scale})"
    return "integer" if pa.types.is_integer(kind) else "date" if pa.types.is_date(kind) else "text"


def agree(plain: Path, folder: Path, server: str, statements: Mapping[str, str]) -> Path:
    """Writes it in `folder` beside a `key`, and grants the encrypted copies in `folder/tables`."""
    agreement, key = folder / "study.toml", folder / "key"
    lines = ['name = "tpch"', server, "[parties]", f'owner = "{sealstone.keygen(key)}"']
    files = sorted(plain.glob("*.parquet"))
    for path in files:
        columns = (f'{field.name} = "{declared(field.type)}"' for field in pq.read_schema(path))
        lines += [f"[tables.{path.stem}]", 'owner = "owner"', "allow_rows = true"]
        lines += [f"columns = {{ {', '.join(columns)} }}"]
    for name, sql in statements.items():
        lines += [f"[statements.{name}]", f"sql = {json.dumps(sql)}", 'analysts = ["owner"]']
    agreement.write_text("\n".join(lines))
    for path in files:
        output = folder / "tables" / path.name
        sealstone.encrypt(path, output, key, agreement=agreement, table=path.stem)
    sealstone.grant(agreement, key, folder / "tables", insecure_simulation=True)
    return agreement
