//! The ways in which a file can be unreadable. None of them quotes a value.

/// The result of reading something.
pub type Result<T, E = Error> = core::result::Result<T, E>;

/// Why something cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// There is not memory enough.
    #[error(transparent)]
    Operator(#[from] sealstone_operators::Error),
    /// This part of the file breaks the format.
    #[error("it is damaged, in {0}")]
    Damaged(&'static str),
    /// The file uses this, which may be valid.
    #[error("it has {0}, which is not supported")]
    Unsupported(&'static str),
    /// This part of the file fails its authentication.
    #[error("{0} fails its check: a key is wrong or missing, or the file has been altered")]
    Forged(&'static str),
    /// The file is not the one that its storage was made for.
    #[error("the server's file is not what its owner has granted")]
    Altered,
    /// The file and the keys do not go together, for this reason.
    #[error("{0}")]
    Keys(&'static str),
}

/// Turns an absent value, or a condition that does not hold, into an [`Error::Damaged`].
pub(crate) trait OrDamaged<T> {
    fn or_damaged(self, part: &'static str) -> Result<T>;
}

impl<T> OrDamaged<T> for Option<T> {
    #[inline]
    fn or_damaged(self, part: &'static str) -> Result<T> {
        self.ok_or(Error::Damaged(part))
    }
}

impl OrDamaged<()> for bool {
    #[inline]
    fn or_damaged(self, part: &'static str) -> Result<()> {
        self.then_some(()).or_damaged(part)
    }
}
