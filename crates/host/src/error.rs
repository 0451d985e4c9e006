//! The library's error, whose kind is told from the types of its causes.

use std::{fmt, io};

use arrow_schema::ArrowError;
use sealstone_protocol::Failure;
use sealstone_protocol::store::{RefusalKind, Refused, Token};
use sealstone_runtime::NoRoom;

use crate::store::tokens::Unnoted;

/// Why something could not be done.
///
/// Its message is complete, with every cause. Its [`source`](std::error::Error::source) is the deepest
/// of those causes, such as an [`io::Error`].
///
/// ```
/// use sealstone::{Config, Database, ErrorKind};
///
/// let mut database = Database::new(&Config::default())?;
/// assert_eq!(database.query("SELECT * FROM nowhere").unwrap_err().kind(), ErrorKind::Sql);
/// # Ok::<(), sealstone::Error>(())
/// ```
#[derive(Debug)]
pub struct Error {
    kind: ErrorKind,
    causes: anyhow::Error,
}

/// What a program can do about an [`Error`] depends on this, and never on the wording.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An argument or an option is not valid, such as a key of the wrong length.
    InvalidArgument,
    /// The runtime cannot start here, or has failed, or a server cannot be trusted or has hung up.
    Runtime,
    /// The system cannot open, read or write a file.
    Io,
    /// A file is damaged, ambiguous or of another format, or its key does not open an encrypted table.
    Data,
    /// A statement is wrong, is not supported, or has met a value that it cannot compute with.
    Sql,
    /// The work needs more memory than it may use.
    OutOfMemory,
    /// The statement was stopped.
    Interrupted,
    /// A change would break a constraint of a store's schema.
    Constraint,
    /// A store is in use elsewhere.
    Busy,
    /// A store's key is wrong, or its file has been altered.
    Integrity,
    /// A store is older than one that has been seen, or another store has taken its place.
    Rollback,
    /// A store's commit may have been done, although it failed midway or its token could not be kept.
    OutcomeUnknown,
    /// A server's enclave has refused a request, or its statement has failed there.
    Refused,
}

impl Error {
    /// What kind of failure it is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Whether its kind is [`ErrorKind::OutcomeUnknown`].
    pub fn is_outcome_unknown(&self) -> bool {
        self.kind == ErrorKind::OutcomeUnknown
    }

    pub(crate) fn new(kind: ErrorKind, causes: anyhow::Error) -> Self {
        Self { kind, causes }
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidArgument, anyhow::Error::msg(message.into()))
    }

    /// For work that, where no cause says otherwise, can only have been given a bad argument.
    pub(crate) fn of_setup(causes: anyhow::Error) -> Self {
        Self::new(kind_of(&causes).unwrap_or(ErrorKind::InvalidArgument), causes)
    }

    /// For a request to a server of tables.
    pub(crate) fn of_request(causes: anyhow::Error) -> Self {
        if causes.is::<Refused>() {
            return Self::new(ErrorKind::Refused, causes);
        }
        Self::new(kind_of(&causes).unwrap_or(ErrorKind::Runtime), causes)
    }

    /// For a statement, which, where no cause says otherwise, the runtime has failed to run.
    pub(crate) fn of_statement(causes: anyhow::Error) -> Self {
        Self::new(kind_of(&causes).unwrap_or(ErrorKind::Runtime), causes)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#}", self.causes)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        let causes =
            self.causes.downcast_ref().map_or(&self.causes, |OutcomeUnknown { cause, .. }| cause);
        Some(causes.root_cause())
    }
}

/// Lets [`Batches`](crate::Batches) become an Arrow `RecordBatchReader`.
impl From<Error> for ArrowError {
    fn from(error: Error) -> Self {
        Self::ExternalError(Box::new(error))
    }
}

/// The host cannot make a table of a file or of some batches.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub(crate) struct Unreadable(pub(crate) anyhow::Error);

/// The caller has stopped a statement.
#[derive(Debug, thiserror::Error)]
#[error("interrupted")]
pub(crate) struct Interrupted;

/// A statement has failed in a way that leaves open whether it was committed.
#[derive(Debug)]
pub(crate) struct OutcomeUnknown {
    pub(crate) cause: anyhow::Error,
    /// That of the last commit before it.
    pub(crate) token: Option<Token>,
}

impl fmt::Display for OutcomeUnknown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{:#}; the outcome is unknown, so before you repeat anything, \
             open the database again and look for the changes",
            self.cause
        )?;
        self.token.map_or(Ok(()), |token| {
            write!(f, " (there are none if PRAGMA state_token gives {token})")
        })
    }
}

impl std::error::Error for OutcomeUnknown {}

fn kind_of(error: &anyhow::Error) -> Option<ErrorKind> {
    let system = error.chain().find_map(|cause| cause.downcast_ref::<io::Error>());
    Some(if error.is::<OutcomeUnknown>() || error.is::<Unnoted>() {
        ErrorKind::OutcomeUnknown
    } else if error.is::<Interrupted>() {
        ErrorKind::Interrupted
    } else if error.is::<NoRoom>() {
        ErrorKind::OutOfMemory
    } else if let Some(Refused { kind, .. }) = error.downcast_ref() {
        kind_of_refusal(*kind)
    } else if let Some(failure) = error.downcast_ref() {
        kind_of_failure(failure)
    } else if error.is::<sealstone_sql::Error>() {
        ErrorKind::Sql
    } else if system.is_some_and(|cause| cause.kind() == io::ErrorKind::ResourceBusy) {
        ErrorKind::Busy
    } else if system.is_some_and(|cause| cause.raw_os_error().is_some()) {
        ErrorKind::Io
    } else if error.is::<Unreadable>() {
        ErrorKind::Data
    } else {
        return None;
    })
}

fn kind_of_refusal(kind: RefusalKind) -> ErrorKind {
    match kind {
        RefusalKind::Request => ErrorKind::Sql,
        RefusalKind::Constraint => ErrorKind::Constraint,
        RefusalKind::Busy => ErrorKind::Busy,
        RefusalKind::Interrupted => ErrorKind::Interrupted,
        RefusalKind::OutOfMemory => ErrorKind::OutOfMemory,
        RefusalKind::Storage => ErrorKind::Io,
        RefusalKind::Format => ErrorKind::Data,
        RefusalKind::Integrity => ErrorKind::Integrity,
        RefusalKind::Rollback => ErrorKind::Rollback,
    }
}

fn kind_of_failure(failure: &Failure) -> ErrorKind {
    match failure {
        Failure::Sql(_) | Failure::Operator(_) => ErrorKind::Sql,
        Failure::File(_) => ErrorKind::Data,
        Failure::Invalid(_) | Failure::NoBenchmarks | Failure::TrustedRuntime(_) => {
            ErrorKind::Runtime
        }
    }
}
