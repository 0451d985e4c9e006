//! The switchless call area: words in host memory at which the host hands a database's enclave one frame at a time.
//!
//! The host fills in its words, and raises [`POSTED`]. The enclave does the work, either in a call of
//! its own or on a thread that [`STAYS`] inside, and raises [`ANSWERED`]. Meanwhile it may ask for
//! [`HostCall`]s. The call area begins as a [`mailbox`] does, for the words of an abort.

use serde::{Deserialize, Serialize};

use super::Mode;
use crate::{Span, mailbox};

const HOST: usize = mailbox::MESSAGE;
const ENCLAVE: usize = HOST + 16;
const HOST_CALLS: usize = ENCLAVE + 16;

/// Host: how many requests it has made.
pub const POSTED: usize = HOST;
/// Host: the [`Action`] of the last.
pub const ACTION: usize = HOST + 1;
/// Host: the number of its connection.
pub const CONNECTION: usize = HOST + 2;
/// Host: the address of its frame, and in the next word the length.
pub const FRAME: usize = HOST + 3;
/// Host: the address of [`REPLY_BYTES`] for the frame that is to go back.
pub const REPLY: usize = HOST + 5;
/// Host: while it is not zero, the enclave waits for more requests instead of leaving.
pub const STAYS: usize = HOST + 6;
/// Host: the number of a request whose statement is to fail.
pub const CANCELLED: usize = HOST + 7;

/// Enclave: how many requests it has answered.
pub const ANSWERED: usize = ENCLAVE;
/// Enclave: the [`Standing`] of the last one's connection.
pub const STANDING: usize = ENCLAVE + 1;
/// Enclave: the length of the frame that is to go back.
pub const REPLY_LENGTH: usize = ENCLAVE + 2;

/// The enclave sets a [`HostCall`], and waits until the host has cleared it.
pub const HOST_CALL: usize = HOST_CALLS;
/// Enclave: the cold store that it concerns, 0 for the durable one and 1 for the other.
pub const STORE: usize = HOST_CALLS + 1;
/// Enclave: its amount.
pub const AMOUNT: usize = HOST_CALLS + 2;
/// Host: if not zero, it has failed.
pub const HAS_FAILED: usize = HOST_CALLS + 3;
/// Host: the slots of the durable store.
pub const SLOTS: usize = HOST_CALLS + 4;
/// Enclave: the start of a sealed grant.
pub const SEALED: usize = HOST_CALLS + 16;

/// The longest of those.
pub const MAX_SEALED_BYTES: usize = 40 << 10;
/// The size of the call area.
pub const WORDS: usize = SEALED + MAX_SEALED_BYTES / 8;
/// The room for a frame.
pub const REPLY_BYTES: usize = 64 << 10;

/// What the host wants.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// A frame has come. In a server, its connection must have entered the database.
    Frame = 1,
    /// The connection has ended.
    HangUp = 2,
    /// The frame is a sealed grant. If it is of no use, the reply says why, in the clear.
    Unseal = 3,
}

/// All that the host is told of a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// It has ended.
    Closed = 0,
    /// It has not been admitted, or is in the middle of something, and so must not be idle for long.
    Engaged = 1,
    /// It keeps nobody waiting.
    Resting = 2,
}

/// What only the host can do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HostCall {
    /// Give a store this many slots.
    Resize = 1,
    /// Make what has been written to it durable.
    Sync = 2,
    /// Keep this many bytes at [`SEALED`] in place of any that came before.
    Keep = 3,
}

/// Makes an enclave hold a database, and do nothing else, for the rest of its life.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Setup {
    /// The [`WORDS`] of the call area.
    pub call_area: u64,
    /// The addresses into which each cold store can grow.
    pub stores: [Span; 2],
    /// Whether they are files. If not, the host need not be asked to resize or to sync them.
    pub has_files: bool,
    /// How the warm store is used at first.
    pub mode: Mode,
    /// Its size at first.
    pub warm_bytes: usize,
    /// Mixed into the enclave's own randomness, which only hardware makes good.
    pub entropy: [u8; 32],
    /// Whether frames belong to channels. If not, the host is the only client.
    pub serves: bool,
    /// As in [`Relay::Start`](crate::relay::Relay::Start).
    pub target: Option<alloc::vec::Vec<u8>>,
}
