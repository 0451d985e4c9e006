"""The cursor of a query, whose rows also come as Arrow, pandas or Polars."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Self

from . import _native
from ._arguments import Parameters
from ._dbapi import BaseConnection, BaseCursor
from .errors import NotSupportedError

if TYPE_CHECKING:
    import pandas
    import polars
    import pyarrow


class Cursor(BaseCursor[_native.Stream]):
    """The rows of one statement after another. Each row is read once, in whichever form."""

    connection: "ReadOnlyConnection"
    #: A server has withheld any row that covers fewer people than this.
    threshold: int | None = None

    def execute(self, sql: str, parameters: Parameters | None = None) -> Self:
        """Starts a statement. A sequence has a value for each `?`, a mapping for each `$name`."""
        self._check_open()
        self._drop_result()
        return self._take(self.connection._start(sql, parameters))

    def executemany(self, sql: str, parameters: Iterable[Parameters]) -> Self:
        raise NotSupportedError("these tables are only read; sealstone.db can change rows")

    def to_arrow(self) -> "pyarrow.Table":
        """The rows that are left, without a copy."""
        import pyarrow

        self._result().wait_for_all()
        return pyarrow.table(self)

    def to_pandas(self) -> "pandas.DataFrame":
        """The same in columns that Arrow backs, which keep NULL, decimals and 64-bit integers."""
        import pandas

        frame: pandas.DataFrame = self.to_arrow().to_pandas(types_mapper=pandas.ArrowDtype)
        return frame

    def to_polars(self) -> "polars.DataFrame":
        """The same for Polars, which needs no pyarrow."""
        import polars

        self._result().wait_for_all()
        return polars.DataFrame(self)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """The batches that are left, each computed as it is read."""
        return self._result().export(self.connection)

    def _take(self, stream: _native.Stream, threshold: int | None = None) -> Self:
        self._set_result(stream, stream.columns())
        self.threshold = threshold
        return self


class ReadOnlyConnection(BaseConnection):
    def cursor(self) -> Cursor:
        return Cursor(self)

    def execute(self, sql: str, parameters: Parameters | None = None) -> Cursor:
        """`Cursor.execute`, on a new cursor."""
        return self.cursor().execute(sql, parameters)

    def commit(self) -> None:
        """Does nothing, since nothing is changed."""
        self._check_open()

    def rollback(self) -> None:
        """Likewise."""
        self._check_open()

    def _start(self, sql: str, parameters: Parameters | None) -> _native.Stream:
        raise NotSupportedError("a server takes only the statements of its agreement; call run")


class _Nothing:
    def interrupt(self) -> None: ...
    def close(self) -> None: ...


def cursor_of(stream: _native.Stream) -> Cursor:
    """For rows that no statement has given."""
    return ReadOnlyConnection(_Nothing()).cursor()._take(stream)
