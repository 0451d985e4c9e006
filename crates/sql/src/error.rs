//! The ways in which a statement can be wrong.

use alloc::boxed::Box;
use alloc::string::String;

/// The result of binding or computing something.
pub type Result<T, E = Error> = core::result::Result<T, E>;

/// Why a statement has no answer.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// A statement has this feature.
    #[error("{0} is not supported")]
    Unsupported(String),
    /// A statement is wrong, or has met a value that it cannot compute with.
    #[error("{0}")]
    Sql(String),
    /// A statement could show more than an owner's threshold allows.
    #[error("{0}")]
    Disclosure(String),
    /// A statement names a table or a column that is not there.
    #[error("{}", .0.message)]
    Missing(Box<Missing>),
}

/// What a statement has named in vain.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Missing {
    pub(crate) object: Object,
    pub(crate) name: String,
    message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Object {
    Table,
    Column,
}

impl Error {
    pub(crate) fn missing(object: Object, name: &str, message: String) -> Self {
        Self::Missing(Box::new(Missing { object, name: name.into(), message }))
    }
}

/// What a function writes its text to has refused it.
impl From<core::fmt::Error> for Error {
    fn from(_: core::fmt::Error) -> Self {
        Self::Sql("a string would be longer than the limit of 256 MiB".into())
    }
}

/// Returns an [`Error::Sql`] with a formatted message.
macro_rules! refuse {
    ($($message:tt)+) => {
        return Err($crate::Error::Sql(alloc::format!($($message)+)))
    };
}

/// Refuses what the formatted text names.
macro_rules! unsupported {
    ($($name:tt)+) => {
        return Err($crate::Error::Unsupported(alloc::format!($($name)+)))
    };
}

pub(crate) use {refuse, unsupported};
