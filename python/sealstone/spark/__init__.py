"""Runs the statements of an agreement on its workers, with Apache Spark as the scheduler.

The lead enclave checks a statement and cuts it into stages. Each becomes a stage of one Spark job,
whose tasks only relay sealed blocks to and from a worker. Spark is trusted with nothing.
"""

import contextlib
import re
import uuid
from typing import Unpack

from py4j.protocol import Py4JError
from pyspark import RDD, SparkContext
from pyspark.sql import SparkSession

from .. import _arguments, _native
from .._arguments import KeyLike, StrPath, TrustOptions
from .._cursor import Cursor
from .._study import Study
from ..errors import Error, OperationalError, ProgrammingError, RefusedError
from ._relay import Record, Relay, partition_of

__all__ = ["Cluster", "connect"]


class Cluster(Study):
    """An analyst's side of an agreement that lists workers."""

    def __init__(
        self,
        spark: SparkSession,
        partitions: int | None,
        agreement: StrPath,
        identity: KeyLike,
        address: str | None,
        trust: TrustOptions,
    ) -> None:
        super().__init__(agreement, identity, address, trust)
        self._context = spark.sparkContext
        self._workers = tuple(self._study.workers())
        if not self._workers:
            raise ProgrammingError("the agreement has no workers under [server]")
        #: The tasks of each stage that is split.
        self.partitions = len(self._workers) if partitions is None else partitions
        self._tag = f"sealstone-{uuid.uuid4()}"

    def run(self, name: str, /, **parameters: object) -> Cursor:
        """Runs the agreement's statement `name` on its workers. The lead sends the result."""
        with self._lock:
            partitions = self.partitions
            run = self._study.distribute(name, _arguments.scalars(parameters), partitions)
            try:
                answer = self._study.collect(run, self._run_job(run, partitions))
            except BaseException:
                # The owners' logs then say how it has ended.
                with contextlib.suppress(Error):
                    self._study.abandon(run)
                raise
            return self.cursor()._take(*answer)

    def interrupt(self) -> None:
        """Makes the running statement fail, and cancels its job. Any thread may call this."""
        super().interrupt()
        self._context.cancelJobsWithTag(self._tag)

    def _run_job(self, run: _native.Run, partitions: int) -> list[bytes]:
        """Returns the blocks that are sent to the last stage."""
        self._context.addJobTag(self._tag)
        try:
            last_inputs = _job(self._context, self._workers, run, partitions)
            records = _union(self._context, last_inputs).collect() if last_inputs else []
        except Py4JError as error:
            raise OperationalError(f"Spark has not finished the run: {_cause(error)}") from error
        finally:
            self._context.removeJobTag(self._tag)
        blocks = []
        for _, block in records:
            if isinstance(block, str):
                raise RefusedError(block, "Refused")
            blocks.append(block)
        return blocks


def _job(
    context: SparkContext, workers: tuple[str, ...], run: _native.Run, partitions: int
) -> "list[RDD[Record]]":
    """The records that each input of the last stage has for it."""
    (*stages, (_, last_inputs)), ticket = run.stages(), run.ticket()
    outputs: list[RDD[Record]] = []
    for_lead = []
    for position, (tasks, inputs) in enumerate(stages):
        readers = [theirs for theirs, read in stages if position in read]
        relay = Relay(workers, ticket, position, tasks, fanout=max(readers, default=1))
        sources = [outputs[earlier] for earlier in inputs]
        source = _union(context, sources) if sources else context.parallelize([], tasks)
        sent = source.mapPartitionsWithIndex(relay)
        outputs.append(_shuffle(sent, partitions) if readers else sent)
        if position in last_inputs:
            for_lead.append(outputs[-1].filter(lambda record: record[0] == 0) if readers else sent)
    return for_lead


def _shuffle(records: "RDD[Record]", partitions: int) -> "RDD[Record]":
    return records.partitionBy(partitions, partition_of)


def _union(context: SparkContext, parts: "list[RDD[Record]]") -> "RDD[Record]":
    """Spark unites those that one function has partitioned, partition by partition."""
    return context.union(parts) if len(parts) > 1 else parts[0]


def _cause(error: Py4JError) -> str:
    """The line of a JVM's trace that tells most."""
    text = str(getattr(error, "java_exception", None) or error)
    raised = re.findall(r"^[\w.]+Error: (.*)", text, re.MULTILINE)
    return str(raised[0]) if raised else text.partition("\n")[0]


def connect(
    spark: SparkSession,
    *,
    agreement: StrPath,
    identity: KeyLike,
    partitions: int | None = None,
    address: str | None = None,
    **trust: Unpack[TrustOptions],
) -> Cluster:
    """As `sealstone.connect`, for runs that `spark` schedules: by default a task for each worker.

    The key and the results stay in this process, and never reach the JVM.
    """
    return Cluster(spark, partitions, agreement, identity, address, trust)
