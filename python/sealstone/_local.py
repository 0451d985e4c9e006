"""SQL on files and data frames, in this process."""

import os
from collections.abc import Mapping
from typing import Self

from . import _arguments, _native
from ._arguments import KeyLike, KmsClient, Parameters, ReadingFlag, RuntimeOptions, StrPath
from ._cursor import ReadOnlyConnection
from ._frames import ArrowStream, export
from .errors import ProgrammingError


class Connection(ReadOnlyConnection):
    """Named tables, and an enclave that queries them. This process sees all keys and rows."""

    def __init__(self, allow_unauthenticated: bool, options: RuntimeOptions) -> None:
        self._database = _native.Database(_arguments.config(options), allow_unauthenticated)
        super().__init__(self._database)
        #: The runtime that was started. Only `hw` protects data.
        self.runtime = self._database.runtime()

    def register(
        self,
        name: str,
        source: StrPath | ArrowStream,
        key: KeyLike | KmsClient | None = None,
        *,
        column_keys: Mapping[str, KeyLike] | None = None,
        aad_prefix: str | None = None,
        **reading: ReadingFlag,
    ) -> Self:
        """Makes `source` the table `name`, in the place of any other.

        It is a CSV or Parquet file, a folder of parts or a pattern, which each statement reads
        anew, or anything with Arrow's stream interface. Only a frame of pandas is copied.

        `key` opens encrypted Parquet. `reading` has the command's flags for plain files, as in
        `null="NA"` or `type={"postcode": "text"}`.
        """
        is_path = isinstance(source, str | os.PathLike)
        if key is None and (column_keys or aad_prefix is not None):
            raise ProgrammingError("column_keys and aad_prefix need a key")
        if (reading and (key is not None or not is_path)) or (key is not None and not is_path):
            raise ProgrammingError("a key is for encrypted files, and flags are for plain ones")
        with self._lock:
            if isinstance(source, str | os.PathLike):
                # A later change of directory must not change the table.
                path = os.path.join(os.getcwd(), os.path.expanduser(source))
                keys = None if key is None else _arguments.table_keys(key, column_keys, aad_prefix)
                if keys is None:
                    self._database.add_path(name, path, _arguments.reading_flags(reading))
                else:
                    self._database.add_encrypted(name, path, keys)
            elif isinstance(source, ArrowStream):
                self._database.add_arrow(name, export(source))
            else:
                kind = type(source).__name__
                raise ProgrammingError(f"a {kind} is neither a path nor an Arrow stream")
        return self

    def register_folder(self, folder: StrPath) -> Self:
        """Makes each CSV file, Parquet file and subfolder of `folder` a table of its name."""
        with self._lock:
            self._database.add_folder(os.path.join(os.getcwd(), os.path.expanduser(folder)))
        return self

    def unregister(self, name: str) -> None:
        """Forgets the table `name`, and its keys."""
        with self._lock:
            if not self._database.remove(name):
                raise ProgrammingError(f"there is no table {name!r}")

    def _start(self, sql: str, parameters: Parameters | None) -> _native.Stream:
        with self._lock:
            return self._database.execute(sql, _arguments.scalars(parameters))
