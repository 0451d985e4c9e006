"""Spark SQL on plain Parquet files, and Sealstone on encrypted copies, on one trial cluster.

The variant `approve` is given all statements first. `shuffle` runs them all with some number of
partitions, and answers with what that has taken.
"""

import contextlib
import itertools
import json
import logging
import os
import re
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Mapping
from pathlib import Path

import sealstone.spark
from pyspark.sql import SparkSession
from sealstone.spark import trial

from protocol import Answer, Task, Variant, serve
from statements import as_text, files, without_precision
from tpch_study import agree

WORKERS = 2
SETTINGS = {
    "spark.executor.memory": "4g",
    "spark.driver.memory": "2g",
    # The default of 200 is for a far larger cluster.
    "spark.sql.shuffle.partitions": str(WORKERS),
    "spark.ui.showConsoleProgress": "false",
    # For the bytes that are shuffled.
    "spark.ui.enabled": "true",
    "spark.ui.port": "0",
}


class Contest:
    def __init__(self, task: Task, stack: contextlib.ExitStack) -> None:
        self.plain = Path(task["folder"])
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (self.folder / "tables").mkdir()
        started = trial.start(self.folder / "tables", self.folder / "trial", port=0)
        self.trial = stack.enter_context(started)
        os.environ.update(
            SPARK_CONF_DIR=str(self.trial.folder),
            SPARK_LOCAL_IP=trial.HOST,
            XDG_STATE_HOME=str(self.folder),
        )
        self.spark = stack.enter_context(
            SparkSession.builder.config(map={**SETTINGS}).getOrCreate()
        )
        self.spark.sparkContext.setLogLevel("ERROR")
        for path in files(task):
            self.spark.read.parquet(str(path)).createTempView(path.stem)

    def approve(self, *statements: str) -> Callable[[], Answer]:
        self.names = {sql: f"q{number}" for number, sql in enumerate(statements)}
        self.cluster = self.study(self.trial, self.folder)
        return list

    def study(self, servers: trial.Trial, folder: Path) -> sealstone.spark.Cluster:
        by_name = {name: sql for sql, name in self.names.items()}
        agreement = agree(self.plain, folder, servers.server_section, by_name)
        return sealstone.spark.connect(
            self.spark, agreement=agreement, identity=folder / "key", insecure_simulation=True
        )

    def plain_sql(self, sql: str) -> Callable[[], Answer]:
        rows = self.spark.sql(without_precision(sql)).collect()
        return lambda: as_text(rows)

    def encrypted(self, sql: str) -> Callable[[], Answer]:
        rows = self.cluster.run(self.names[sql]).fetchall()
        return lambda: as_text(rows)

    def shuffle(self, partitions: str) -> Callable[[], Answer]:
        """With a new server for each partition: the bytes that all statements shuffle, those of
        the greediest, and the most memory that a worker other than the lead has then."""
        with tempfile.TemporaryDirectory() as name:
            folder, totals = Path(name), [self.shuffled_bytes()]
            (folder / "tables").mkdir()
            with trial.serve(folder / "tables", folder, int(partitions)) as servers:
                cluster = self.study(servers, folder)
                for statement in self.names.values():
                    cluster.run(statement)
                    totals.append(self.shuffled_bytes())
                memory = max(anonymous_bytes(server.pid) for server in servers.servers[1:])
        shuffled = [after - before for before, after in itertools.pairwise(totals)]
        print(f"{partitions} partitions, bytes by statement: {shuffled}", file=sys.stderr)
        return lambda: [sum(shuffled), max(shuffled), memory]

    def shuffled_bytes(self) -> int:
        # Spark counts them a little later.
        time.sleep(0.5)
        context = self.spark.sparkContext
        url = f"{context.uiWebUrl}/api/v1/applications/{context.applicationId}/allexecutors"
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as answer:
            return sum(executor["totalShuffleWrite"] for executor in json.load(answer))


def anonymous_bytes(process: int) -> int:
    """An enclave's heap never shrinks, so this is also its peak."""
    (kib,) = re.findall(r"RssAnon:\s*(\d+)", Path(f"/proc/{process}/status").read_text())
    return 1024 * int(kib)


def main() -> None:
    logging.getLogger("sealstone").setLevel(logging.ERROR)
    # The JVM inherits standard output, which is the harness's.
    sys.stdout = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    with contextlib.ExitStack() as stack:

        def prepare(task: Task) -> Mapping[str, Variant]:
            own = Contest(task, stack)
            names = ["plain_sql", "encrypted", "approve", "shuffle"]
            return {name: getattr(own, name) for name in names}

        serve(prepare)


main()
