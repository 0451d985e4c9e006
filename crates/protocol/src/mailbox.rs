//! The layout of the mailbox, through which a running job reaches the host without leaving the
//! enclave.
//!
//! It is an array of [`WORDS`] 64-bit words in host memory. The enclave writes a message after those
//! that the host has yet to take, describes it in a [`Header`], and raises [`POSTED`]. If there is
//! no room, it waits for [`TAKEN`] to rise. So a job with a short result never waits for the host.
//! Each side's words have their own cache lines.

/// Enclave: how many messages it has posted.
pub const POSTED: usize = 0;
/// Enclave: if not zero, it has aborted and left this many bytes of text at [`LAST_WORDS`].
pub const ABORTED: usize = 1;
/// Enclave: the [`Header`]s of the last [`MAX_MESSAGES`], in a ring.
const HEADERS: usize = 8;
/// The most messages that can wait to be taken.
pub const MAX_MESSAGES: u64 = 8;

/// Host: how many messages it has copied out.
pub const TAKEN: usize = 16;
/// Host: if not zero, it wants no more messages.
pub const CANCELLED: usize = 17;
/// Host: if not zero, the workers are to leave.
pub const DISMISSED: usize = 18;
/// Host: the address of the job's [write queue](crate::disk), or zero if it has no disk.
pub const WRITE_QUEUE: usize = 19;

/// The start of the text that explains an abort.
pub const LAST_WORDS: usize = 32;
/// The longest such text.
pub const MAX_LAST_WORDS_BYTES: usize = 256;

/// The start of the messages.
pub const MESSAGE: usize = LAST_WORDS + MAX_LAST_WORDS_BYTES / 8;
/// The longest message, and the room for all.
pub const MAX_MESSAGE_BYTES: usize = 512 << 10;

/// The size of the mailbox.
pub const WORDS: usize = MESSAGE + MAX_MESSAGE_BYTES / 8;

const _: () = assert!(HEADERS + MAX_MESSAGES as usize <= TAKEN);

/// Describes a message, in one word.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    /// What it holds.
    pub kind: Kind,
    /// Its first word, counted from [`MESSAGE`].
    pub start: usize,
    /// Its length.
    pub bytes: usize,
}

impl Header {
    /// The word for that of message `number`, counted from 0.
    pub const fn index(number: u64) -> usize {
        HEADERS + (number % MAX_MESSAGES) as usize
    }

    /// The word that holds it.
    pub const fn pack(self) -> u64 {
        (self.bytes as u64) << 32 | (self.start as u64) << 8 | self.kind as u64
    }

    /// The header in `word`, cut to lie within the mailbox.
    pub fn unpack(word: u64) -> Self {
        let kind = if word as u8 == Kind::Response as u8 { Kind::Response } else { Kind::Rows };
        let start = (word as u32 >> 8).min(MAX_MESSAGE_BYTES as u32 / 8) as usize;
        Self { kind, start, bytes: ((word >> 32) as usize).min(MAX_MESSAGE_BYTES - 8 * start) }
    }
}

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
pub use sealstone_operators::batch::NO_ROW;
