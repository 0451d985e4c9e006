"""The encrypted SQLite database, through DB-API 2.0.

>>> import sealstone.db
>>> with sealstone.db.connect() as clinic:
...     clinic.execute("SELECT upper(:name)", {"name": "Ada"}).fetchall()
[('ADA',)]

A statement that changes anything begins a transaction, which lasts until `commit` or `rollback`.
"""

import itertools
import os
import re
from collections.abc import Iterable, Mapping
from typing import Any, Self, Unpack, cast, overload

from . import _arguments, _dbapi, _native, errors
from ._arguments import KeyLike, Parameters, RuntimeOptions, Scalar, StrPath, TrustOptions
from ._dbapi import *  # noqa: F403
from ._dbapi import BaseConnection, BaseCursor, Row
from .errors import *  # noqa: F403

__all__ = ["Connection", "Cursor", "connect"]
__all__ += _dbapi.__all__
__all__ += errors.__all__

MEMORY = ":memory:"

_GAP = r"(?:\s|--[^\n]*|/\*.*?\*/)*+"
_CHANGE = re.compile(_GAP + r"(INSERT|UPDATE|DELETE|REPLACE|CREATE|DROP|ALTER)\b", re.I | re.S)
_WITH_CHANGE = re.compile(
    _GAP + r"WITH\b.*\)" + _GAP + r"(INSERT|UPDATE|DELETE|REPLACE)\b(?!\s*\()", re.I | re.S
)
#: So many sets of parameters are converted, and run, at a time.
_BATCH_ROWS = 1024


class _Rows:
    def __init__(self, rows: list[Row]) -> None:
        self._rest = iter(rows)

    def fetch(self, count: int | None) -> list[Row]:
        return list(itertools.islice(self._rest, count))

    def close(self) -> None:
        self._rest = iter(())


class Cursor(BaseCursor[_Rows]):
    """It has all the rows of a statement once `execute` has returned."""

    connection: "Connection"
    #: The row id of the connection's last insertion.
    lastrowid: int | None = None

    def execute(self, sql: str, parameters: Parameters | None = None) -> Self:
        """Runs a statement. A sequence has a value for each `?`, a mapping for each `:name`."""
        with self.connection._lock:
            statement, is_change = self._prepare(sql)
            store, row = self.connection._store, _values(statement.parameters(), parameters)
            self.connection._begin_if(is_change)
            if columns := statement.columns():
                rows, self.lastrowid = store.query(statement, row)
                changes = len(rows)
                self._set_result(_Rows(rows), ((name, None) for name in columns))
            else:
                changes, self.lastrowid = store.execute(statement, [row])
        self.rowcount = changes if is_change else -1
        return self

    def executemany(self, sql: str, parameters: Iterable[Parameters]) -> Self:
        """Runs it once for each set of `parameters`, and drops any rows."""
        with self.connection._lock:
            statement, is_change = self._prepare(sql)
            names, rest, total = statement.parameters(), iter(parameters), 0
            self.connection._is_interrupted = False
            while rows := [_values(names, one) for one in itertools.islice(rest, _BATCH_ROWS)]:
                if self.connection._is_interrupted:
                    raise errors.OperationalError("interrupted", "Interrupted")
                self.connection._begin_if(is_change)
                changes, self.lastrowid = self.connection._store.execute(statement, rows)
                total += changes
        self.rowcount = total if is_change else -1
        return self

    def _prepare(self, sql: str) -> tuple[_native.Statement, bool]:
        self._check_open()
        self._drop_result()
        statement = self.connection._store.prepare(sql)
        return statement, bool(_CHANGE.match(sql) or _WITH_CHANGE.match(sql))


def _values(names: list[str], parameters: Parameters | None) -> list[Scalar | bytes]:
    given = _arguments.named(parameters)
    if not isinstance(parameters, Mapping):
        values = list(given.values())
    elif missing := [name for name in names if name[1:] not in given]:
        raise errors.ProgrammingError(f"the mapping has no value for {missing[0] or '?'}")
    else:
        values = [given[name[1:]] for name in names]
    return [
        bytes(one) if isinstance(one, bytes | bytearray | memoryview) else _arguments.scalar(one)
        for one in values
    ]


class Connection(BaseConnection):
    """To close it rolls back. A `with` block commits, unless it raises, and then closes it."""

    def __init__(self, store: _native.Store, autocommit: bool) -> None:
        super().__init__(store)
        self._store = store
        #: Whether only your own `BEGIN` begins a transaction.
        self.autocommit = autocommit
        self._is_interrupted = False

    def cursor(self) -> Cursor:
        return Cursor(self)

    def execute(self, sql: str, parameters: Parameters | None = None) -> Cursor:
        """`Cursor.execute`, on a new cursor."""
        return self.cursor().execute(sql, parameters)

    def executemany(self, sql: str, parameters: Iterable[Parameters]) -> Cursor:
        """`Cursor.executemany`, on a new cursor."""
        return self.cursor().executemany(sql, parameters)

    def executescript(self, sql: str) -> None:
        """Commits, unless `autocommit`. Then runs statements as they are, until one fails."""
        with self._lock:
            if not self.autocommit:
                self.commit()
            self._store.run_script(sql)

    def commit(self) -> None:
        self._end("COMMIT")

    def rollback(self) -> None:
        self._end("ROLLBACK")

    def interrupt(self) -> None:
        self._is_interrupted = True
        super().interrupt()

    @property
    def in_transaction(self) -> bool:
        with self._lock:
            return self._store.is_in_transaction()

    @property
    def token(self) -> str | None:
        """Names the last commit. With it, another machine can refuse an older copy."""
        with self._lock:
            return self._store.token()

    def __exit__(self, *exception: object) -> None:
        try:
            if exception[0] is None and self._close.alive:
                self.commit()
        finally:
            self.close()

    def _begin_if(self, is_change: bool) -> None:
        if is_change and not self.autocommit and not self.in_transaction:
            self._store.run_script("BEGIN")

    def _end(self, how: str) -> None:
        with self._lock:
            if self.in_transaction:
                self._store.execute(self._store.prepare(how), [[]])


@overload
def connect(
    database: StrPath = MEMORY,
    key: KeyLike | None = None,
    *,
    token: str | None = None,
    accept_rollback: bool = False,
    autocommit: bool = False,
    integrity_only: bool = False,
    read_only: bool = False,
    **options: Unpack[RuntimeOptions],
) -> Connection: ...
@overload
def connect(
    database: str,
    *,
    address: str,
    identity: KeyLike,
    token: str | None = None,
    accept_rollback: bool = False,
    autocommit: bool = False,
    **trust: Unpack[TrustOptions],
) -> Connection: ...
def connect(
    database: StrPath = MEMORY,
    key: KeyLike | None = None,
    *,
    address: str | None = None,
    identity: KeyLike | None = None,
    token: str | None = None,
    accept_rollback: bool = False,
    autocommit: bool = False,
    **options: Any,
) -> Connection:
    """Opens the file `database` with its `key`, or creates it. Without a file, it is in memory.

    With an `address`, `database` is the id of that server's, which knows you by `identity`. With
    `autocommit`, only your own `BEGIN` begins a transaction. The other arguments are the flags of
    `sealstone db`, but that `token` is the text itself.
    """
    path, is_local = os.fspath(database), address is None and identity is None
    expected: _native._Expected = {
        "token": token,
        "accept_rollback": accept_rollback,
        "integrity_only": is_local and options.pop("integrity_only", False),
        "read_only": is_local and options.pop("read_only", False),
    }
    if not is_local:
        if address is None or identity is None or key is not None:
            raise errors.ProgrammingError("a server needs address and identity, and no key")
        own, trust = _arguments.key(identity), _arguments.trust(cast(TrustOptions, options))
        return Connection(_native.Store.connect(address, path, own, trust, expected), autocommit)
    if (path == MEMORY) != (key is None):
        raise errors.ProgrammingError("a file needs a key, and a database in memory has none")
    is_new = not os.path.exists(path)
    file = None if key is None else (path, _arguments.key(key, is_to_encrypt=is_new))
    config = _arguments.config(cast(RuntimeOptions, options))
    return Connection(_native.Store(file, config, expected), autocommit)
