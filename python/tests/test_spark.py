import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import duckdb
import pyarrow
import pyarrow.parquet
import pytest
from pyspark.sql import SparkSession
from tpch_study import agree

import sealstone
import sealstone.spark
from sealstone.spark import trial

TRIAL = {"insecure_simulation": True}
DATA = Path(os.environ.get("SEALSTONE_TEST_DATA", Path(__file__).parents[3] / "shared/data"))
MARKER = "a marker that must never be seen"
STATEMENTS = {
    "wards": "SELECT ward, count(*), sum(cost) FROM stays JOIN costs USING (person) GROUP BY ward",
    "people": "SELECT count(*) FROM (SELECT person FROM costs GROUP BY person)",
}

if not (os.environ.get("JAVA_HOME") or shutil.which("java") or os.environ.get("CI") == "true"):
    pytest.skip("Spark needs Java", allow_module_level=True)


@pytest.fixture(scope="module")
def cluster():
    """A trial, with a session as its `spark`. Its servers have the tables of its `home`."""
    with tempfile.TemporaryDirectory() as home, pytest.MonkeyPatch.context() as patch:
        home = Path(home)
        (home / "tables").mkdir()
        flags = os.environ.get("SEALSTONE_SERVE_FLAGS", "").split()
        with trial.start(home / "tables", home / "trial", port=0, serve_flags=flags) as started:
            patch.setenv("SPARK_CONF_DIR", str(started.folder))
            patch.setenv("SPARK_LOCAL_IP", trial.HOST)
            (home / "trial/events").mkdir()
            # Whatever Spark holds is then on its disks, as it is.
            settings = {
                "spark.shuffle.compress": False,
                "spark.eventLog.enabled": True,
                "spark.eventLog.compress": False,
                "spark.eventLog.dir": str(home / "trial/events"),
                "spark.cleaner.referenceTracking": False,
            }
            with SparkSession.builder.config(map=settings).getOrCreate() as spark:
                yield started, spark, home


class Study:
    """Two owners' tables of 30,000 people, of which one ward has three."""

    def __init__(self, cluster, name):
        self.trial, self.spark, home = cluster
        people = range(30_000)
        wards = ["tiny" if person < 3 else f"{MARKER} {person % 7}" for person in people]
        stays = pyarrow.table({"person": [f"{MARKER} {one}" for one in people], "ward": wards})
        costs = pyarrow.table({"person": stays["person"], "cost": people})
        self.expected = duckdb.sql(STATEMENTS["wards"] + " HAVING count(*) >= 10").fetchall()
        lines = [f'name = "{name}"', self.trial.server_section, "small_rows = 100", "[parties]"]
        for party in ["stays", "costs", "analyst"]:
            lines += [f'{party} = "{sealstone.keygen(f"{party}.key")}"']
        for table, column in [("stays", 'ward = "text"'), ("costs", 'cost = "integer"')]:
            lines += [f"[tables.{table}]", f'owner = "{table}"', 'person = "person"']
            lines += [f'columns = {{ person = "text", {column} }}']
        for statement, sql in STATEMENTS.items():
            lines += [f"[statements.{statement}]", f'sql = "{sql}"', 'analysts = ["analyst"]']
        self.text = "\n".join([*lines, "max_runs = 2"]) + "\n"
        Path("study.toml").write_text(self.text)
        for table, rows in [("stays", stays), ("costs", costs)]:
            pyarrow.parquet.write_table(rows, "plain.parquet")
            output, key = home / f"tables/{table}.parquet", f"{table}.key"
            sealstone.encrypt("plain.parquet", output, key, compression="none")
        self.tables = home / "tables"
        self.grant()

    def grant(self):
        for owner in ["stays", "costs"]:
            sealstone.grant("study.toml", f"{owner}.key", self.tables, **TRIAL)

    def run(self, name="wards", **options):
        options = {"agreement": "study.toml", "identity": "analyst.key", **TRIAL, **options}
        return sealstone.spark.connect(self.spark, **options).run(name).fetchall()

    def log(self):
        rows = sealstone.log("study.toml", "stays.key", **TRIAL).to_arrow().to_pylist()
        return [(row["event"], row["rows"], row["detail"]) for row in rows]

    def tasks_done(self):
        logs = [self.trial.folder / f"serve-{number}.log" for number in range(2)]
        return [log.read_text().count("has waited") for log in logs]


@pytest.fixture
def study(cluster, request):
    return Study(cluster, request.node.name)


def meddle(monkeypatch, change):
    """Has `change` see the records of each task before they are shuffled."""
    shuffle = sealstone.spark._shuffle

    def changed(records, partitions):
        own = records.mapPartitionsWithIndex(lambda task, all: change(task, list(all)))
        return shuffle(own, partitions)

    monkeypatch.setattr(sealstone.spark, "_shuffle", changed)


def test_the_rules_hold_as_on_one_server(study):
    before = study.tasks_done()
    alone = sealstone.connect(agreement="study.toml", identity="analyst.key", **TRIAL)
    assert sorted(study.run(partitions=3)) == sorted(alone.run("wards")) == sorted(study.expected)
    assert all(now >= then + 3 for now, then in zip(study.tasks_done(), before, strict=True))
    assert study.log()[-2:] == [("run", 7, "on a cluster, in 3 partitions"), ("run", 7, None)]

    assert study.run("people") == alone.run("people").fetchall() == [(30_000,)]
    with pytest.raises(sealstone.RefusedError, match="limit of 2 runs"):
        study.run("people")
    with pytest.raises(sealstone.RefusedError, match="a worker, which starts no statement"):
        study.run(address=study.trial.addresses[1])
    with pytest.raises(sealstone.RefusedError, match="not among the analysts"):
        study.run(identity="stays.key")

    sealstone.revoke("study.toml", "stays.key", **TRIAL)
    for address in study.trial.addresses:
        with pytest.raises(sealstone.RefusedError, match="stays has not granted"):
            study.run(address=address)


def test_a_result_is_given_once(study):
    analyst = sealstone.connect(agreement="study.toml", identity="analyst.key", **TRIAL)
    native = analyst._study
    run = native.distribute("wards", [], 2)
    inputs = sealstone.spark._job(study.spark.sparkContext, tuple(study.trial.addresses), run, 2)
    blocks = [block for one in inputs for _, block in one.collect()]
    analyst.run("wards")
    assert sorted(native.collect(run, blocks)[0].fetch(None)) == sorted(study.expected)
    assert study.log()[-2:] == [("run", 7, "on a cluster, in 2 partitions"), ("run", 7, None)]
    with pytest.raises(sealstone.RefusedError, match="the run has ended"):
        native.collect(run, blocks)


def test_an_owner_must_have_agreed_to_workers_and_not_demand_obliviousness(study):
    alone = study.text.replace("workers =", "#").replace("small_rows =", "#")
    Path("alone.toml").write_text(alone)
    sealstone.grant("alone.toml", "costs.key", study.tables, assume_stopped=True, **TRIAL)
    with pytest.raises(sealstone.RefusedError, match="without any workers"):
        study.run()

    oblivious = study.text.replace('owner = "costs"', 'owner = "costs"\noblivious = true')
    Path("study.toml").write_text(oblivious.partition("[statements.people]")[0])
    study.grant()
    with pytest.raises(sealstone.RefusedError, match="oblivious join, which cannot run"):
        study.run()
    assert study.log()[-1][0] == "refusal"


def test_spark_cannot_change_what_it_carries(study, monkeypatch, tmp_path):
    def flip(record):
        return record[0], record[1][:-1] + bytes([record[1][-1] ^ 1])

    def keep(task, records):
        import pickle

        path = tmp_path / f"{records[0][1][2]}-{task}"
        if not path.exists():
            path.write_bytes(pickle.dumps(records))
        return pickle.loads(path.read_bytes())

    with monkeypatch.context() as patch:
        meddle(patch, keep)
        assert sorted(study.run()) == sorted(study.expected)
    for change in [
        lambda task, records: records[task:],
        lambda task, records: records + records[:task],
        lambda task, records: [flip(records[0]), *records[1:]],
        lambda task, records: [(1 - partition, block) for partition, block in records],
        keep,
    ]:
        with monkeypatch.context() as patch:
            meddle(patch, change)
            with pytest.raises(sealstone.RefusedError, match="dropped, repeated, altered"):
                study.run()
        assert study.log()[-1][:2] == ("run", 0) and "misrouted" in study.log()[-1][2]


def test_a_worker_whose_grant_is_revoked_fails_the_run(study):
    lead, worker = study.trial.addresses
    revoke = [sys.executable, "-m", "sealstone", "grant", "--revoke", "costs", "--key", "costs.key"]
    revoked = subprocess.run(
        [*revoke, "--connect", worker, "--insecure-simulation"], capture_output=True, text=True
    )
    assert revoked.returncode == 1 and f"at {lead}" in revoked.stderr
    with pytest.raises(sealstone.RefusedError, match="this worker lacks a grant"):
        study.run()
    assert study.log()[-1] == ("run", 0, "its analyst has given it up")
    study.grant()
    assert sorted(study.run()) == sorted(study.expected)


def test_spark_holds_no_value(study):
    assert MARKER in study.run()[0][0]
    held = [path.read_bytes() for path in study.trial.folder.rglob("*") if path.is_file()]
    shuffled = [path.stat().st_size for path in study.trial.folder.rglob("shuffle_*.data")]
    assert sum(shuffled) > 30_000 * len(MARKER)
    for secret in [MARKER, "JOIN costs", Path("analyst.key").read_text().strip()]:
        assert not any(secret.encode() in contents for contents in held)


def test_tpch_gives_the_answers_of_duckdb(cluster, tmp_path):
    if not (DATA / "tpch").exists() and os.environ.get("CI") != "true":
        pytest.skip("a test on tpch, which is not in SEALSTONE_TEST_DATA")
    started, spark, home = cluster
    generate = [shutil.which("tpcgen-cli"), "tpch", "parquet", "--scale-factor", "0.02"]
    subprocess.run([*generate, "--output-dir", "plain"], check=True)
    for path in Path("plain").iterdir():
        duckdb.read_parquet(str(path)).create_view(path.stem)
    queries = {path.stem: path.read_text() for path in sorted((DATA / "tpch").glob("q*.sql"))}
    assert len(queries) == 22
    # As at scale 1, only the three smallest tables are read whole.
    server = started.server_section + "small_rows = 1000"
    agreement = agree(tmp_path / "plain", home, server, queries)
    study = sealstone.spark.connect(spark, agreement=agreement, identity=home / "key", **TRIAL)
    for name, sql in queries.items():
        ours, theirs = study.run(name).fetchall(), duckdb.sql(sql).fetchall()
        assert len(ours) == len(theirs), name
        for own, other in zip(ours, theirs, strict=True):
            assert all(a == b or a == pytest.approx(b) for a, b in zip(own, other, strict=True)), (
                name
            )


def test_a_lost_executor_changes_no_answer(study, monkeypatch, tmp_path):
    def kill_once(task, records):
        # Once the first stages have left their output with it.
        if records[0][1][2] > 0 and task == 1 and not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            daemon = Path(f"/proc/{os.getppid()}/stat").read_text()
            os.kill(int(daemon.rpartition(")")[2].split()[1]), signal.SIGKILL)
            time.sleep(60)
        return records

    def executors():
        return len(list(study.trial.folder.glob("work-*/*/*")))

    before = executors()
    meddle(monkeypatch, kill_once)
    assert sorted(study.run()) == sorted(study.expected)
    assert (tmp_path / "killed").exists() and executors() > before


def test_the_manual(manual, script, monkeypatch):
    os.mkdir("server")
    blocks = manual("cluster.md")
    start = blocks[0][1].partition("&& python")[2].split()
    with subprocess.Popen([sys.executable, *start, "--port", "0"], stdout=subprocess.PIPE) as own:
        try:
            said = b"".join(own.stdout.readline() for _ in range(7)).decode()
            assert "SPARK_CONF_DIR=" in said
            _, lead, worker = said.split('"')[1::2]
            setup = [text for language, text in manual("python.md") if language == "python"][1]
            section = blocks[1][1].replace("{", "{{").replace("}", "}}")
            setup = setup.replace('server = {{ address = "127.0.0.1:7343" }}', section)
            setup = setup.partition("with sealstone.connect")[0]
            script(setup.replace("127.0.0.1:7343", lead).replace("127.0.0.1:7344", worker))
            monkeypatch.setenv("SPARK_CONF_DIR", "trial")
            assert script(blocks[2][1]) == blocks[3][1]
            assert Path("trial/serve-1.log").read_text().count("has waited") > 2
        finally:
            own.send_signal(signal.SIGTERM)
    assert own.returncode == 0
