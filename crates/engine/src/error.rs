//! The ways in which a plan can fail.

/// The result of a step of a plan.
pub type Result<T, E = Error> = core::result::Result<T, E>;

/// Why a plan gave no answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// An operator failed.
    #[error(transparent)]
    Operator(#[from] sealstone_operators::Error),
    /// The plan or its tables break this rule.
    #[error("{0}")]
    Invalid(&'static str),
}

pub(crate) fn require(holds: bool, rule: &'static str) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::Invalid(rule)) }
}
