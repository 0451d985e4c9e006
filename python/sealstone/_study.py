"""A study on a server, for its analysts and its owners."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Unpack

from . import _arguments, _native
from ._arguments import KeyLike, KmsClient, ReadingFlag, StrPath, TrustOptions
from ._cursor import Cursor, ReadOnlyConnection, cursor_of
from .errors import DatabaseError, ProgrammingError


class Study(ReadOnlyConnection):
    """An analyst's side of an agreement. Each run attests the server before anything is sent."""

    def __init__(
        self, agreement: StrPath, identity: KeyLike, address: str | None, trust: TrustOptions
    ) -> None:
        self._study = _open(agreement, identity, address, trust)
        super().__init__(self._study)

    def run(self, name: str, /, **parameters: object) -> Cursor:
        """Runs the agreement's statement `name`, with a value for each of its parameters."""
        with self._lock:
            return self.cursor()._take(*self._study.run(name, _arguments.scalars(parameters)))


class DamagedLogError(DatabaseError):
    """Entries of an audit log have been altered or are missing. `rows` has those that are left."""

    rows: Cursor


def _open(
    agreement: StrPath,
    key: KeyLike,
    address: str | None,
    trust: TrustOptions,
    assume_stopped: bool = False,
) -> _native.Study:
    own = _arguments.key(key)
    return _native.Study(agreement, own, _arguments.trust(trust), address, assume_stopped)


def keygen(path: StrPath) -> str:
    """Writes a new key to a file that only you can read, and returns its identity."""
    _native.keygen(path)
    return identity(path)


def identity(key: KeyLike) -> str:
    """What others know the holder of `key` by. It is no secret."""
    return _arguments.key(key).identity()


def encrypt(
    source: StrPath,
    output: StrPath,
    key: KeyLike,
    *,
    agreement: StrPath | None = None,
    table: str | None = None,
    aad_prefix: str | None = None,
    compression: str = "auto",
    partition_by: Sequence[str] = (),
    append: bool = False,
    **reading: ReadingFlag,
) -> Cursor:
    """Writes a CSV or Parquet table as encrypted Parquet, and returns its columns and their types.

    With an `agreement`, those are just the ones that it declares for `table`. The other arguments
    are the flags of `sealstone encrypt`.
    """
    if (agreement is None) != (table is None):
        raise ProgrammingError("agreement and table go together")
    columns = _native.encrypt(
        source,
        output,
        _arguments.key(key, is_to_encrypt=True),
        {
            "agreed": None if agreement is None or table is None else (agreement, table),
            "aad_prefix": aad_prefix,
            "compression": compression,
            "partition_by": _arguments.listed(partition_by),
            "append": append,
            "flags": _arguments.reading_flags(reading),
        },
    )
    return cursor_of(columns)


def grant(
    agreement: StrPath,
    key: KeyLike,
    tables: Mapping[str, StrPath] | StrPath,
    *,
    kms: KmsClient | None = None,
    column_keys: Mapping[str, KeyLike] | None = None,
    aad_prefix: str | None = None,
    accept_log_loss: bool = False,
    assume_stopped: bool = False,
    address: str | None = None,
    **trust: Unpack[TrustOptions],
) -> dict[str, str]:
    """Gives the agreement's server, and its workers, the keys of your tables. Returns their ids.

    `tables` has your copy of the encrypted files under each name, or is a folder with them all.
    They are opened by `key`, unless `kms` unwraps keys that they hold.
    """
    has_others = kms is not None or column_keys or aad_prefix is not None
    source = key if kms is None else kms
    keys = _arguments.table_keys(source, column_keys, aad_prefix) if has_others else None
    with closing(_open(agreement, key, address, trust, assume_stopped)) as study:
        named = list(tables.items()) if isinstance(tables, Mapping) else study.own_tables(tables)
        return dict(study.grant(named, keys, accept_log_loss))


def revoke(
    agreement: StrPath,
    key: KeyLike,
    table: str | None = None,
    *,
    assume_stopped: bool = False,
    address: str | None = None,
    **trust: Unpack[TrustOptions],
) -> None:
    """Takes back your grant of `table`, or of all your tables, from the server and its workers."""
    with closing(_open(agreement, key, address, trust, assume_stopped)) as study:
        study.revoke(table)


def log(
    agreement: StrPath, key: KeyLike, *, address: str | None = None, **trust: Unpack[TrustOptions]
) -> Cursor:
    """Your audit log of a study. Raises `DamagedLogError` if an entry is altered or missing."""
    with closing(_open(agreement, key, address, trust)) as study:
        rows, damage = study.log()
    if damage is None:
        return cursor_of(rows)
    error = DamagedLogError(damage, "Integrity")
    error.rows = cursor_of(rows)
    raise error
