import base64
import os
import threading
from pathlib import Path

import pyarrow
import pyarrow.dataset
import pyarrow.parquet
import pytest
from pyarrow.parquet import encryption

import sealstone

TRIAL = {"insecure_simulation": True}


def test_the_manual(manual, serve, script):
    os.mkdir("server")
    address, checked = serve("--tables", "server"), 0
    for language, text in manual("python.md"):
        if language == "python":
            printed = script(text.replace("127.0.0.1:7343", address))
        elif language == "output":
            assert printed == text
            checked += 1
    assert checked == 3


class Kms(encryption.KmsClient):
    def wrap_key(self, key, master_key):
        return base64.b64encode(bytes(byte ^ len(master_key) for byte in key))

    def unwrap_key(self, wrapped, master_key):
        return bytes(byte ^ len(master_key) for byte in base64.b64decode(wrapped))


@pytest.fixture
def study(serve):
    """A table whose keys a KMS has wrapped, and its agreement."""
    os.mkdir("server")
    config = encryption.EncryptionConfiguration("footer", column_keys={"c": ["k"]})
    factory, service = encryption.CryptoFactory(lambda _: Kms()), encryption.KmsConnectionConfig()
    keys = pyarrow.dataset.ParquetEncryptionConfig(factory, service, config)
    table = pyarrow.table({"k": range(20_000)})
    pyarrow.parquet.write_to_dataset(table, "server/t", encryption_config=keys)
    Path("study.toml").write_text(f"""
        name = "study"
        server.address = "{serve("--tables", "server", "--logs", "logs")}"
        parties.owner = "{sealstone.keygen("owner.key")}"
        parties.analyst = "{sealstone.keygen("analyst.key")}"
        tables.t = {{ owner = "owner", columns = {{ k = "integer" }} }}
        [statements.sum]
        sql = "SELECT sum(k) FROM t WHERE k < $name"
        parameters.name = [5, 100]
        analysts = ["analyst"]
        max_runs = 2
        [statements.endless]
        sql = "SELECT count(*) FROM t a, t b, t c WHERE a.k + b.k < c.k"
        analysts = ["analyst"]
    """)
    with sealstone.connect(agreement="study.toml", identity="analyst.key", **TRIAL) as connection:
        yield connection


def test_a_kms_client_unwraps_keys(study):
    tables = sealstone.connect().register("t", "server/t", Kms())
    assert tables.execute("SELECT max(k) FROM t").fetchall() == [(19_999,)]

    class Refusing:
        def unwrap_key(self, wrapped, master_key):
            raise PermissionError("not yours")

    with pytest.raises(sealstone.DataError, match="not yours"):
        tables.register("t", "server/t", Refusing()).execute("SELECT max(k) FROM t")


def test_a_server_is_attested_and_keeps_to_its_agreement(study):
    for trust, text in [({}, "--mrenclave"), ({"mrenclave": "0" * 64}, "has no quote")]:
        with pytest.raises(sealstone.OperationalError, match=text):
            sealstone.grant("study.toml", "owner.key", "server", kms=Kms(), **trust)
        with pytest.raises(sealstone.OperationalError, match=text):
            sealstone.connect(agreement="study.toml", identity="analyst.key", **trust).run(
                "endless"
            )
    with pytest.raises(sealstone.RefusedError, match="owner has not granted"):
        study.run("sum", name=100)

    ids = sealstone.grant("study.toml", "owner.key", "server", kms=Kms(), **TRIAL)
    assert ids["t"].startswith("table1-")
    cursor = study.run("sum", name=100)
    assert (cursor.fetchall(), cursor.threshold) == ([(4950,)], 10)
    with pytest.raises(sealstone.RefusedError, match="one of 5, 100"):
        study.run("sum", name=6)
    assert study.run("sum", name=5).fetchall() == []
    with pytest.raises(sealstone.RefusedError, match="limit of 2 runs"):
        study.run("sum", name=5)
    with pytest.raises(sealstone.NotSupportedError):
        study.execute("SELECT k FROM t")

    threading.Timer(1, study.interrupt).start()
    with pytest.raises(sealstone.OperationalError, match="interrupted"):
        study.run("endless")

    (segment,) = Path("logs").glob("*/*")
    with segment.open("r+b") as file:
        file.seek(100)
        file.write(b"altered")
    with pytest.raises(sealstone.DamagedLogError) as damage:
        sealstone.log("study.toml", "owner.key", **TRIAL)
    assert "refusal" in damage.value.rows.to_polars()["event"]
