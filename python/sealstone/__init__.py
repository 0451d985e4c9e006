"""SQL inside an Intel SGX enclave, through DB-API 2.0.

>>> import sealstone
>>> sealstone.connect().execute("SELECT 6 * ?", [7]).fetchall()
[(42,)]

`sealstone.db` is the encrypted SQLite database, and `sealstone.spark` runs a study on a cluster.
"""

from typing import Any, Unpack, cast, overload

from . import _dbapi, _native, db, errors
from ._arguments import KeyLike, KmsClient, RuntimeOptions, StrPath, TrustOptions
from ._cursor import Cursor
from ._dbapi import *  # noqa: F403
from ._local import Connection
from ._study import DamagedLogError, Study, encrypt, grant, identity, keygen, log, revoke
from .errors import *  # noqa: F403

__version__ = _native.VERSION
__all__ = [
    "Connection",
    "Cursor",
    "DamagedLogError",
    "KmsClient",
    "Study",
    "connect",
    "db",
    "encrypt",
    "grant",
    "identity",
    "keygen",
    "log",
    "revoke",
]
__all__ += _dbapi.__all__
__all__ += errors.__all__


@overload
def connect(
    *, allow_unauthenticated: bool = False, **options: Unpack[RuntimeOptions]
) -> Connection: ...
@overload
def connect(
    *,
    agreement: StrPath,
    identity: KeyLike,
    address: str | None = None,
    **trust: Unpack[TrustOptions],
) -> Study: ...
def connect(
    *, agreement: StrPath | None = None, identity: KeyLike | None = None, **options: Any
) -> Connection | Study:
    """Starts an enclave in this process, or with an `agreement`, asks that one's server.

    `identity` is the key by which the server knows you, and `address` takes the place of the
    agreement's. The other arguments are the command's flags of those names.
    """
    if agreement is None and identity is None:
        allows = options.pop("allow_unauthenticated", False)
        return Connection(allows, cast(RuntimeOptions, options))
    if agreement is None or identity is None:
        raise errors.ProgrammingError("agreement and identity go together")
    return Study(agreement, identity, options.pop("address", None), cast(TrustOptions, options))
