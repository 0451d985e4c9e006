//! What a host says to an enclave that serves. None of it is secret, and none of it is trusted.

use alloc::string::String;
use alloc::vec::Vec;

use sealstone_crypto::Public;
use serde::{Deserialize, Serialize};

use crate::Span;
use crate::sql::Parts;

/// Connections have numbers below this.
pub const MAX_CONNECTIONS: usize = 256;

/// No client has this number. A frame on it is the host's time, in microseconds since 1970, as 8 bytes
/// in little-endian order. The enclave then posts each entry of an [audit log](crate::log) that is to
/// be stored, after the ids of its log and its segment.
pub const LOG_CONNECTION: usize = MAX_CONNECTIONS;

/// A step of serving that is a job. Frames come through [`Entry::Receive`](crate::Entry::Receive) instead,
/// so that none waits for a statement.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Relay {
    /// Makes the enclave serve, for the rest of its life.
    Start {
        /// Mixed into its own randomness, which only hardware makes good.
        entropy: [u8; 32],
        /// The `sgx_target_info_t` of the enclave that is to read its report, if one is wanted.
        target: Option<Vec<u8>>,
    },
    /// Follows [`Relayed::Needs`] or [`Relayed::NeedsPackets`]. The enclave posts the frames that are to go back.
    Files {
        /// The one that was waiting.
        connection: usize,
        /// For each table that was named, its files if the host has any.
        tables: Vec<Option<Offer>>,
        /// The [`Span`] of each packet that the client has sent, in the order of their labels.
        packets: Span,
        /// The rate of the time-stamp counter, for `EXPLAIN ANALYZE`.
        ticks_per_second: f64,
        /// The host's time, in microseconds since 1970, for agreements that expire.
        now_micros: i64,
    },
}

/// What a host claims to be the files of a table.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Offer {
    /// The files.
    pub parts: Parts,
    /// The hash of each block of each.
    pub blocks: Span,
}

/// All that the host learns from a step, beside the frames.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Relayed {
    /// The enclave serves.
    Started {
        /// The key of its channels.
        public: Public,
        /// The `sgx_report_t` that carries that key's hash.
        report: Option<Vec<u8>>,
    },
    /// The connection is ready for another frame.
    Open,
    /// It waits for the files of these tables.
    Needs(Vec<String>),
    /// It waits for the same, and for the [packets](crate::cluster) that its client sends next.
    NeedsPackets(Vec<String>),
    /// It waits for the audit log that has this id, and is then ready for another frame.
    WantsLog(Public),
    /// It has entered a database, and its other frames go to the [call area](crate::store::switchless).
    Entered,
    /// It has ended.
    Closed,
}
