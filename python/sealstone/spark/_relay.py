"""All that runs in an executor."""

import functools
import socket
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from pyspark import TaskContext

from .. import _native
from ..errors import RefusedError

#: A partition, and a sealed block for it, or why a worker has refused a task before it.
Record = tuple[int, bytes | str]


def partition_of(key: int) -> int:
    return key


@dataclass(frozen=True)
class Relay:
    """Runs the tasks of one stage. A worker that fails raises, so that Spark tries again."""

    workers: tuple[str, ...]
    ticket: bytes
    stage: int
    tasks: int
    #: The most tasks of any stage that reads this one.
    fanout: int

    def __call__(self, number: int, records: Iterable[Record]) -> Iterator[Record]:
        # All shuffles have the same partitions, of which a stage may use only the first.
        if number >= self.tasks:
            return
        try:
            task = _native.Task(self._worker(number), self.ticket, self.stage, number)
            for _, block in records:
                if isinstance(block, str):
                    raise RefusedError(block)
                task.send(block)
            while (received := task.receive()) is not None:
                partition, sealed = received
                for reader in range(self.fanout) if partition is None else [partition]:
                    yield reader, sealed
        except RefusedError as refusal:
            # It would only come again, so it goes the way of the rows.
            yield from ((reader, str(refusal)) for reader in range(self.fanout))

    def _worker(self, number: int) -> str:
        """One on this machine, unless that has been tried. One number keeps to one cache."""
        context = TaskContext.get()
        attempt = context.attemptNumber() if context else 0
        local = [address for address in self.workers if attempt == 0 and _is_local(address)]
        choice = local or self.workers
        return choice[(number + attempt) % len(choice)]


@functools.cache
def _is_local(address: str) -> bool:
    """Only a machine's own addresses can be bound."""
    try:
        host = address.rpartition(":")[0].strip("[]")
        family, kind, _, _, own = socket.getaddrinfo(host, 0, type=socket.SOCK_DGRAM)[0]
        with socket.socket(family, kind) as probe:
            probe.bind(own)
    except OSError:
        return False
    return True
