//! What can go wrong with pages.

use crate::Protection;

/// The result of the page engine.
pub type Result<T, E = Error> = core::result::Result<T, E>;

const ACCEPT: &str = "if it is a backup or a copy that you mean to use, pass --accept-rollback";

/// Why pages cannot be opened, read or written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The file does not start as ours do.
    #[error("it is not a Sealstone database")]
    Foreign,
    /// The file has this version of the format.
    #[error("its format has version {0}, which needs a later Sealstone")]
    Version(u32),
    /// The file has this protection, and another was asked for.
    #[error("{}", match .0 {
        Protection::Encrypted => "it is encrypted, but was expected to be integrity-only",
        Protection::IntegrityOnly => "it is integrity-only, but was expected to be encrypted",
    })]
    Protection(Protection),
    /// Neither copy of the header is authentic.
    #[error("the key is wrong, or its header has been altered")]
    Key,
    /// The file is shorter than its header says.
    #[error("it has been cut short")]
    Truncated,
    /// This slot does not hold what was last written to it.
    #[error("the page in slot {0} has been altered, moved or replaced by an older one")]
    Altered(u32),
    /// The file lacks commits that a token has seen.
    #[error(
        "it has been rolled back: it is at commit {found}, and the token at {expected}; {ACCEPT}"
    )]
    RolledBack {
        /// The file's last commit.
        found: u64,
        /// That of the token.
        expected: u64,
    },
    /// The file does not descend from a token's state.
    #[error(
        "it does not descend from the token's state: it is a fork, or another database; {ACCEPT}"
    )]
    Forked,
    /// The cold store has failed to grow, read, write or sync.
    #[error("its storage has failed or is full")]
    Cold,
    /// The cold store has no room for a change, which has not been made.
    #[error("there is no room for the changes in the database's file")]
    Full,
    /// The cold store of temporary segments cannot grow.
    #[error("there is no room for the statement's temporary files; free some, or set TMPDIR")]
    ScratchFull,
    /// The warm store and the map of the pages would exceed the memory that they may use.
    #[error("the cache and the map of the pages do not fit in memory")]
    OutOfMemory,
    /// A segment or a cold store would have more than 2^32 − 1 pages.
    #[error("it would be larger than 16 TiB")]
    TooLarge,
}
