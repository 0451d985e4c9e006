"""Turns what callers give into what the native module takes."""

import datetime
import decimal
import numbers
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Protocol, TypedDict, runtime_checkable

from . import _native
from .errors import DataError, ProgrammingError

StrPath = str | os.PathLike[str]
#: A key file, or the 16, 24 or 32 bytes themselves.
KeyLike = StrPath | bytes | bytearray
Parameters = Sequence[object] | Mapping[str, object]
Scalar = bool | int | float | str | None
#: The value of a flag for reading files: `trim=True`, `null=["NA"]` or `type={"zip": "text"}`.
ReadingFlag = bool | int | str | Sequence[str] | Mapping[str, str]

_MAX_DIGITS = 38


@runtime_checkable
class KmsClient(Protocol):
    """What Sealstone needs of a `pyarrow.parquet.encryption.KmsClient`."""

    def unwrap_key(self, wrapped_key: str, master_key_identifier: str, /) -> bytes: ...


class TrustOptions(TypedDict, total=False):
    """The flags under "Trusting a server" in the command's help."""

    mrenclave: str
    collateral: StrPath
    allow_tcb: Sequence[str]
    allow_advisory: Sequence[str]
    insecure_simulation: bool
    wait: int


class RuntimeOptions(TypedDict, total=False):
    """The command's flags of these names. `memory` is in bytes."""

    runtime: str
    threads: int
    memory: int
    enclave: StrPath


def check_names(options: Iterable[str], known: Iterable[str]) -> None:
    if unknown := set(options).difference(known):
        raise TypeError(f"{min(unknown)!r} is not an argument of this kind of connection")


def listed(names: Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def trust(options: TrustOptions) -> _native.Trust:
    check_names(options, TrustOptions.__annotations__)
    is_insecure = options.get("insecure_simulation", False)
    if is_insecure and options.keys() - {"insecure_simulation", "wait"}:
        raise ProgrammingError("insecure_simulation checks nothing, and goes with no other option")
    return _native.Trust(
        is_insecure,
        options.get("mrenclave"),
        options.get("collateral"),
        listed(options.get("allow_tcb", ())),
        listed(options.get("allow_advisory", ())),
        options.get("wait"),
    )


def config(options: RuntimeOptions) -> _native.Config:
    check_names(options, RuntimeOptions.__annotations__)
    runtime, enclave = options.get("runtime", "auto"), options.get("enclave")
    return _native.Config(runtime, options.get("threads"), options.get("memory"), enclave)


def key(given: KeyLike, *, is_to_encrypt: bool = False) -> _native.Key:
    if isinstance(given, bytes | bytearray):
        # They would be 32 bytes, and so pass for another key than the one that they spell.
        if re.fullmatch(rb"[0-9a-fA-F]{32,}\s*", given):
            raise ProgrammingError("a key is given in hexadecimal; pass bytes.fromhex() of it")
        return _native.Key(given)
    # The message on a missing file would show it, however it is spelt.
    could_be_key = isinstance(given, str) and len(given) >= 16 and not re.search(r"\.\w+$", given)
    if could_be_key and not os.path.exists(given):
        raise ProgrammingError("there is no such key file; a key is the path of one, or its bytes")
    return _native.Key.read(given, is_to_encrypt)


def table_keys(
    source: KeyLike | KmsClient, columns: Mapping[str, KeyLike] | None, aad_prefix: str | None
) -> _native.TableKeys:
    if not isinstance(source, KmsClient):
        own = [(name, key(one)) for name, one in (columns or {}).items()]
        keys = _native.TableKeys(key(source), own)
    elif columns:
        raise ProgrammingError("a KMS unwraps the keys of columns too, so leave out column_keys")
    else:
        keys = _native.TableKeys.wrapped(source.unwrap_key)
    return keys if aad_prefix is None else keys.with_aad_prefix(aad_prefix)


def reading_flags(options: Mapping[str, ReadingFlag]) -> list[str]:
    flags = []
    for name, value in options.items():
        flag = "--" + name.replace("_", "-")
        if isinstance(value, bool):
            flags += [flag] if value else ["--no-header"] if name == "header" else []
        elif isinstance(value, Mapping):
            flags += [f"{flag}={column}={kind}" for column, kind in value.items()]
        else:
            flags += [
                f"{flag}={one}" for one in ([value] if isinstance(value, int | str) else value)
            ]
    return flags


def scalar(value: object) -> Scalar:
    """Dates become text, which takes the type that its place needs."""
    # The types of NumPy and pandas go by their names, since neither need be installed.
    kind = type(value).__name__
    if value is None or isinstance(value, bool | float):
        return value
    if isinstance(value, str):
        if not value.isascii() and re.search("[\ud800-\udfff]", value):
            raise DataError("a parameter has a lone surrogate, which is not Unicode text")
        return value
    if isinstance(value, numbers.Real) and kind != "timedelta64":
        if not isinstance(value, numbers.Integral):
            return float(value)
        if not -(2**63) <= int(value) < 2**63:
            raise DataError("an integer parameter must fit in 64 bits")
        return int(value)
    if kind in ("NAType", "NaTType"):
        return None
    if isinstance(value, datetime.datetime):
        is_aware = value.utcoffset() is not None
        in_utc = value.astimezone(datetime.UTC).replace(tzinfo=None) if is_aware else value
        return in_utc.isoformat(" ")
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if kind == "datetime64":
        return None if str(value) == "NaT" else str(value).replace("T", " ")
    if kind in ("bool", "bool_"):
        return bool(value)
    raise ProgrammingError(f"a parameter cannot be of the type {kind}")


def _exact(value: decimal.Decimal) -> tuple[str]:
    if not value.is_finite() or abs(value.adjusted()) > _MAX_DIGITS:
        raise DataError(f"a decimal parameter must be a number of at most {_MAX_DIGITS} digits")
    return (format(value, "f"),)


def named(parameters: Parameters | None) -> dict[str, object]:
    """Those of a sequence go by their numbers, from 1."""
    if isinstance(parameters, Mapping):
        return dict(parameters)
    values = () if parameters is None else parameters
    if isinstance(values, str | bytes | set | frozenset) or not isinstance(values, Iterable):
        raise ProgrammingError("parameters are a sequence such as (value,), or a mapping")
    return {str(number): value for number, value in enumerate(values, 1)}


def scalars(parameters: Parameters | None) -> list[tuple[str, Scalar | tuple[str]]]:
    return [
        (name, _exact(value) if isinstance(value, decimal.Decimal) else scalar(value))
        for name, value in named(parameters).items()
    ]
