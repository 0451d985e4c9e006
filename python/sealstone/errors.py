"""The exceptions of DB-API 2.0. Their messages are those of the command."""

__all__ = [
    "DataError",
    "DatabaseError",
    "Error",
    "IntegrityError",
    "InterfaceError",
    "InternalError",
    "NotSupportedError",
    "OperationalError",
    "ProgrammingError",
    "RefusedError",
    "Warning",
]


class Warning(Exception):
    """Never raised: notices go to the logger `sealstone`."""


class Error(Exception):
    """The base of all others. `kind` names any `ErrorKind` of the library, such as `Busy`."""

    def __init__(self, message: str, kind: str | None = None) -> None:
        super().__init__(message)
        self.kind = kind


class InterfaceError(Error):
    """A connection or a cursor cannot be used any longer."""


class DatabaseError(Error):
    """The base of those below. Raised itself, a database or a log is altered or out of date."""


class DataError(DatabaseError):
    """A file is damaged or ambiguous, its key is wrong, or Python has no such value."""


class OperationalError(DatabaseError):
    """A file, the memory, the runtime or a server has failed, or a statement was stopped."""


class IntegrityError(DatabaseError):
    """A change would break a constraint."""


class InternalError(DatabaseError):
    """A bug in Sealstone."""


class ProgrammingError(DatabaseError):
    """An argument or a statement is wrong, or a statement has failed on a value."""


class RefusedError(ProgrammingError):
    """A server's enclave has refused a request, or its statement has failed there."""


class NotSupportedError(DatabaseError):
    """This kind of connection does not do that."""
