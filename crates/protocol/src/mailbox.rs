//! The layout of the mailbox, through which a running job reaches the host without leaving the
//! enclave.
//!
//! It is an array of [`WORDS`] 64-bit words in host memory that holds one message at a time. The
//! enclave waits until [`TAKEN`] equals the number of messages that it has posted, writes the next
//! and raises [`POSTED`]. Each side's words have their own cache line.

/// Enclave: how many messages it has posted.
pub const POSTED: usize = 0;
/// Enclave: the [`Kind`] of the last one.
pub const KIND: usize = 1;
/// Enclave: its length in bytes.
pub const LENGTH: usize = 2;
/// Enclave: if not zero, it has aborted and left this many bytes of text at [`LAST_WORDS`].
pub const ABORTED: usize = 3;

/// Host: how many messages it has copied out.
pub const TAKEN: usize = 16;
/// Host: if not zero, it wants no more messages.
pub const CANCELLED: usize = 17;
/// Host: if not zero, the workers are to leave.
pub const DISMISSED: usize = 18;

/// The start of the text that explains an abort.
pub const LAST_WORDS: usize = 32;
/// The longest such text.
pub const MAX_LAST_WORDS_BYTES: usize = 256;

/// The start of the message.
pub const MESSAGE: usize = LAST_WORDS + MAX_LAST_WORDS_BYTES / 8;
/// The longest message.
pub const MAX_MESSAGE_BYTES: usize = 512 << 10;

/// The size of the mailbox.
pub const WORDS: usize = MESSAGE + MAX_MESSAGE_BYTES / 8;

/// What a message holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Rows of a query: for each, a `u32` row id in every table of the result. Or a frame, or
    /// part of the result of a statement: its length as a `u64`, and its bytes, padded to whole words.
    Rows = 1,
    /// The encoded [`Response`](crate::Response), which ends the job.
    Response = 2,
}

/// In a message of rows, the id that a left join gives a table in which it found no match.
pub const NO_ROW: u32 = u32::MAX;
