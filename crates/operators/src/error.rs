//! The ways in which an operator can fail.

use crate::MAX_ROWS;
use crate::oblivious::Records;

/// The result of an operator.
pub type Result<T, E = Error> = core::result::Result<T, E>;

/// Why an operator gave no answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub enum Error {
    /// The [`Memory`](crate::Memory) budget, or the allocator behind it, refused a reservation.
    #[error("out of memory: {requested_bytes} more bytes are needed, with {used_bytes} in use")]
    OutOfMemory {
        /// The size of the refused reservation.
        requested_bytes: usize,
        /// What was already reserved.
        used_bytes: usize,
    },
    /// An input has more than [`MAX_ROWS`] rows.
    #[error("{rows} rows are more than the limit of {MAX_ROWS}")]
    TooManyRows {
        /// The length of the input.
        rows: usize,
    },
    /// Two columns or bit vectors that must be of one length are not.
    #[error("{rows} rows cannot be matched up with {other_rows}")]
    LengthsDiffer {
        /// The length of one.
        rows: usize,
        /// The length of the other.
        other_rows: usize,
    },
    /// A [`Source`](crate::Source) gave different rows when it was read again.
    #[error("the input changed while it was being read")]
    InputChanged,
    /// A [`Sink`](crate::join::Sink) wanted no more rows.
    #[error("the receiver of the rows stopped the operator")]
    Stopped,
    /// A join for a primary and a foreign key was given neither.
    #[error("this algorithm needs one side whose keys are distinct; oblivious takes any")]
    NoPrimaryKey,
    /// A result has more rows than it was to be padded to.
    #[error("the result has more rows than the {bound} that it is padded to")]
    OverPadding {
        /// The rows allowed.
        bound: usize,
    },
    /// An oblivious operator would need more than [`Records::MAX_ROWS`].
    #[error("{rows} rows are more than an oblivious operator's limit of {}", Records::MAX_ROWS)]
    TooManyRecords {
        /// The length of its input or its result.
        rows: u64,
    },
    /// The context has no [entropy](crate::Context::with_entropy).
    #[error("there is no source of randomness")]
    NoEntropy,
    /// An [`Oram`](crate::oblivious::Oram) has had more bad luck than anyone should expect.
    #[error("the stash of an ORAM has overflowed")]
    StashOverflow,
    /// The keys of a join's two sides cannot be compared.
    #[error(
        "both sides of a join need the same number of keys, at least one, with text opposite text"
    )]
    KeysDiffer,
}

impl Error {
    pub(crate) fn check_lengths(rows: usize, other_rows: usize) -> Result<()> {
        if rows == other_rows { Ok(()) } else { Err(Self::LengthsDiffer { rows, other_rows }) }
    }

    pub(crate) fn check_rows(rows: usize) -> Result<()> {
        if u32::try_from(rows).is_ok() { Ok(()) } else { Err(Self::TooManyRows { rows }) }
    }
}
