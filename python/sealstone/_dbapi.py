"""What DB-API 2.0 asks of a module, and what all connections and cursors share."""

import datetime
import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, Generic, Protocol, Self, TypeVar

from ._arguments import Parameters
from .errors import InterfaceError, ProgrammingError

__all__ = [
    "BINARY",
    "DATETIME",
    "NUMBER",
    "ROWID",
    "STRING",
    "Binary",
    "Date",
    "DateFromTicks",
    "Time",
    "TimeFromTicks",
    "Timestamp",
    "TimestampFromTicks",
    "apilevel",
    "paramstyle",
    "threadsafety",
]

apilevel = "2.0"
#: Threads may share a connection, but not a cursor.
threadsafety = 2
paramstyle = "qmark"

Row = tuple[Any, ...]
Column = tuple[str, str | None, None, None, None, None, None]


class _Types:
    """Equals the type of a column in `description` if that is one of these."""

    def __init__(self, *names: str) -> None:
        self._names = names

    def __eq__(self, other: object) -> bool:
        return other is self or other in self._names

    def __hash__(self) -> int:
        return hash(self._names)


STRING = _Types("text")
NUMBER = _Types("boolean", "integer", "decimal", "float")
DATETIME = _Types("date", "timestamp")
BINARY = _Types()
ROWID = _Types()

Binary = bytes
Date = datetime.date
Time = datetime.time
Timestamp = datetime.datetime
DateFromTicks = datetime.date.fromtimestamp
TimestampFromTicks = datetime.datetime.fromtimestamp


def TimeFromTicks(ticks: float) -> datetime.time:
    return TimestampFromTicks(ticks).time()


class Rows(Protocol):
    """What is unread of a result."""

    def fetch(self, count: int | None) -> list[Row]: ...
    def close(self) -> None: ...


class Native(Protocol):
    def interrupt(self) -> None: ...
    def close(self) -> None: ...


RowsT = TypeVar("RowsT", bound=Rows)


class BaseCursor(ABC, Generic[RowsT]):
    def __init__(self, connection: "BaseConnection") -> None:
        connection._check_open()
        self.connection = connection
        #: The name and the type of each column of the result, if there is one.
        self.description: tuple[Column, ...] | None = None
        #: The rows that the last statement has changed, or else -1.
        self.rowcount = -1
        #: What `fetchmany` returns by default.
        self.arraysize = 1
        self._rows: RowsT | None = None
        self._is_closed = False

    @abstractmethod
    def execute(self, sql: str, parameters: Parameters | None = None) -> Self: ...

    @abstractmethod
    def executemany(self, sql: str, parameters: Iterable[Parameters]) -> Self: ...

    def fetchone(self) -> Row | None:
        """The next row, if there is one."""
        rows = self._result().fetch(1)
        return rows[0] if rows else None

    def fetchmany(self, size: int | None = None) -> list[Row]:
        """The next `size` rows, or as many as are left."""
        size = self.arraysize if size is None else size
        if size < 0:
            raise ProgrammingError("the size cannot be negative")
        return self._result().fetch(size)

    def fetchall(self) -> list[Row]:
        """The rows that are left."""
        return self._result().fetch(None)

    def close(self) -> None:
        """Stops its statement, and drops the rows that are left."""
        self._drop_result()
        self._is_closed = True

    def setinputsizes(self, sizes: object) -> None:
        """Does nothing."""

    def setoutputsize(self, size: int, column: int | None = None) -> None:
        """Does nothing."""

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Row:
        if (row := self.fetchone()) is None:
            raise StopIteration
        return row

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _check_open(self) -> None:
        self.connection._check_open()
        if self._is_closed:
            raise InterfaceError("the cursor has been closed")

    def _result(self) -> RowsT:
        self._check_open()
        if self._rows is None:
            raise ProgrammingError("the cursor has run no statement that has a result")
        return self._rows

    def _set_result(self, rows: RowsT, columns: Iterable[tuple[str, str | None]]) -> None:
        self._rows = rows
        self.description = tuple((*column, None, None, None, None, None) for column in columns)

    def _drop_result(self) -> None:
        if self._rows is not None:
            self._rows.close()
        self._rows, self.description, self.rowcount = None, None, -1


class BaseConnection:
    def __init__(self, native: Native) -> None:
        self._interrupt = native.interrupt
        # It also runs at exit, while Sealstone's threads can still call into Python.
        self._close = weakref.finalize(self, native.close)
        self._lock = threading.RLock()

    def interrupt(self) -> None:
        """Makes the running statement fail. Any thread may call this."""
        self._interrupt()

    def close(self) -> None:
        """Stops the running statement, and forgets all keys."""
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _check_open(self) -> None:
        if not self._close.alive:
            raise InterfaceError("the connection has been closed")
