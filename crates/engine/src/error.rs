//! The ways in which a plan can fail.

use alloc::string::{String, ToString};

/// The result of a step of a plan.
pub type Result<T, E = Error> = core::result::Result<T, E>;

/// Why a plan gave no answer.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// An operator failed.
    #[error(transparent)]
    Operator(#[from] sealstone_operators::Error),
    /// The plan or its tables break this rule.
    #[error("{0}")]
    Invalid(&'static str),
    /// A statement is wrong, or is not supported. This never quotes a value of a table.
    #[error("{0}")]
    Sql(String),
    /// A statement has met a value that it cannot compute with, and may quote it.
    #[error("{0}")]
    Value(String),
    /// A file cannot be read. This never quotes a value.
    #[error("{0}")]
    File(String),
    /// A statement cannot be run obliviously. This never quotes a value.
    #[error("{0}")]
    Oblivious(String),
}

impl Error {
    /// For what has gone wrong before any row was read.
    pub(crate) fn of_statement(error: sealstone_sql::Error) -> Self {
        Self::Sql(error.to_string())
    }
}

impl From<sealstone_sql::Error> for Error {
    #[cold]
    fn from(error: sealstone_sql::Error) -> Self {
        Self::Value(error.to_string())
    }
}

pub(crate) fn require(holds: bool, rule: &'static str) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::Invalid(rule)) }
}

/// Gets an error of ours past an operator, which knows only its own.
pub(crate) fn set_aside(error: Error, first: &mut Option<Error>) -> sealstone_operators::Error {
    first.get_or_insert(error);
    sealstone_operators::Error::Stopped
}
