//! What a database's client asks, and is answered.
//!
//! Messages are cut into [`Part`]s, and each side sends one part in turn. Between a server and its
//! clients, each part is a frame of the channel.

use alloc::collections::BTreeMap;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::fmt::Display;

use sealstone_crypto::{Key, Public};
use serde::{Deserialize, Serialize};

use super::bench::Step;
use super::{MAX_VALUE_BYTES, Protection, Role, Token, Usage, Value};

/// The most bytes in one part.
pub const PART_BYTES: usize = 62 << 10;

/// The longest message.
pub const MAX_MESSAGE_BYTES: usize = MAX_VALUE_BYTES + (1 << 20);

/// The most clients that an owner can admit.
pub const MAX_CLIENTS: usize = 1024;

/// Some bytes of a message.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Part<'a> {
    /// If it is not, the other side asks for the next with an empty part.
    pub is_last: bool,
    /// The bytes.
    #[serde(serialize_with = "super::value::at_once")]
    pub bytes: &'a [u8],
}

impl Part<'_> {
    /// Asks for the next.
    pub const GO_ON: Self = Self { is_last: false, bytes: &[] };
}

/// What a client asks.
#[derive(Debug, Serialize, Deserialize)]
pub enum Ask<'a> {
    /// Opens the database, or changes who may use it. Only the identity of its key may. Answered with `Opened`.
    Open(Opening),
    /// Has the enclave forget the key, and roll back all transactions. Only that identity may. Answered
    /// with `Closed`.
    Close,
    /// Answered with `Granted`.
    List,
    /// Comes before all that follow here.
    Enter {
        /// The database that the client expects.
        id: Public,
        /// States that it has seen.
        tokens: Vec<Token>,
    },
    /// Compiles one statement. Answered with `Prepared`.
    Prepare(&'a str),
    /// Runs one. Answered with `Rows`.
    Run {
        /// Its text.
        sql: &'a str,
        /// Its parameters.
        values: Vec<Value<'a>>,
        /// Whether the answer is to name the columns.
        wants_names: bool,
        /// The client's clock, in milliseconds since 1970.
        unix_ms: i64,
    },
    /// Runs one for each group of parameters, and drops any rows.
    Repeat {
        /// Its text.
        sql: &'a str,
        /// Encoded [`Value`]s.
        #[serde(serialize_with = "super::value::at_once")]
        values: &'a [u8],
        /// As above.
        unix_ms: i64,
    },
    /// Goes on with a statement that has not ended. Answered with `Rows`.
    Fetch,
    /// Ends it.
    Stop,
    /// Begins a copy of the last commit, which later ones do not change. Only an administrator may.
    Copy(CopyKind),
    /// Goes on with it. Answered with `Copied`.
    FetchCopy,
    /// Runs part of a benchmark. A server refuses. Answered with `Measured`.
    Bench(Step),
}

/// What a copy of a database is.
#[derive(Debug, Serialize, Deserialize)]
pub enum CopyKind {
    /// A file under the same key.
    Backup,
    /// A file under this key. A server refuses.
    Rekeyed(Key),
    /// A file of ordinary SQLite.
    Plain,
}

/// How to open a database.
#[derive(Debug, Serialize, Deserialize)]
pub struct Opening {
    /// The owner's.
    pub key: Key,
    /// That which it has, or is to have.
    pub protection: Protection,
    /// The client says this, so that no host can have commits skipped.
    pub origin: Origin,
    /// Which database it must be. A server demands this or a token, for one that exists.
    pub id: Option<Public>,
    /// States from which it must descend.
    pub tokens: Vec<Token>,
    /// Who may use it, beside the owner.
    pub clients: BTreeMap<Public, Role>,
    /// Whether the host is to be given all this, sealed, for when the enclave starts again.
    pub is_sealed: bool,
}

/// The grant under which a database is open.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Granted {
    /// Which database it is.
    pub id: Public,
    /// Who may use it, beside the owner.
    pub clients: BTreeMap<Public, Role>,
    /// Whether the host has been given a sealed copy.
    pub is_sealed: bool,
}

/// Where a database comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Origin {
    /// It is in the file.
    Existing,
    /// It is in the file, which is only to be read.
    ReadOnly,
    /// It is new.
    New,
    /// It is new, and ends with the enclave.
    Volatile,
}

impl Origin {
    /// Whether the database exists already.
    pub fn is_in_file(self) -> bool {
        matches!(self, Self::Existing | Self::ReadOnly)
    }
}

/// What an enclave answers.
#[derive(Debug, Serialize, Deserialize)]
pub struct Reply<'a> {
    /// What has come of it.
    #[serde(borrow)]
    pub outcome: Result<Answer<'a>, Refused>,
    /// The last commit of a durable database.
    pub token: Option<Token>,
    /// Whether the client now has a transaction open.
    pub is_in_transaction: bool,
}

/// The result of an [`Ask`].
#[derive(Debug, Serialize, Deserialize)]
pub enum Answer<'a> {
    /// It has been done.
    Done,
    /// The database is open.
    Opened {
        /// What clients know it by.
        id: Public,
        /// Whether one copy of its header had to be restored.
        was_repaired: bool,
    },
    /// The database has been closed, at this commit.
    Closed(Option<Token>),
    /// The client's own grant, if the enclave holds one.
    Granted(Option<Granted>),
    /// The statement is valid.
    Prepared {
        /// The names of its parameters, as they are written. That of a bare `?` is empty.
        parameters: Vec<String>,
        /// Those of its result's columns.
        names: Vec<String>,
    },
    /// The next rows.
    Rows {
        /// Those of the columns, if they were wanted.
        names: Vec<String>,
        /// The encoded [`Value`]s of whole rows.
        #[serde(serialize_with = "super::value::at_once")]
        values: &'a [u8],
        /// Given once it has ended.
        effect: Option<Effect>,
    },
    /// The next piece of a copy.
    Copied {
        /// Where it belongs in the file.
        offset: u64,
        /// Empty once the copy is whole.
        #[serde(serialize_with = "super::value::at_once")]
        bytes: &'a [u8],
    },
    /// The step has run.
    Measured {
        /// That of all the rows that it has read.
        checksum: u64,
        /// The pages' memory and traffic so far.
        usage: Usage,
        /// The most that an image's heap has grown to.
        heap_bytes: Option<usize>,
    },
}

/// What a statement has done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Effect {
    /// The rows that it has inserted, updated or deleted, not counting triggers.
    pub changes: u64,
    /// That of the connection's last insertion.
    pub last_row_id: i64,
}

/// Why something has not been done.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{reason}")]
pub struct Refused {
    /// The message.
    pub reason: String,
    /// What a caller can act on.
    pub kind: RefusalKind,
    /// Whether it is only a lock that is worth waiting for.
    pub may_pass: bool,
    /// Whether a commit has failed midway, and so may have been done after all.
    pub is_in_doubt: bool,
}

impl Refused {
    /// One of the kind `Request`.
    pub fn because(reason: impl Display) -> Self {
        Self::new(RefusalKind::Request, reason)
    }

    /// One that will not pass.
    pub fn new(kind: RefusalKind, reason: impl Display) -> Self {
        Self { reason: reason.to_string(), kind, may_pass: false, is_in_doubt: false }
    }
}

/// What is at fault when a database refuses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum RefusalKind {
    /// The statement, or whatever else was asked.
    Request,
    /// A change would break a constraint of the schema.
    Constraint,
    /// Another client holds a lock.
    Busy,
    /// The statement was cancelled.
    Interrupted,
    /// The memory of the enclave is exhausted.
    OutOfMemory,
    /// The host's file has failed, or is full.
    Storage,
    /// The file is not a database of the version and the protection that were expected.
    Format,
    /// The key is wrong, or the file has been altered.
    Integrity,
    /// The file does not descend from a state that has been seen.
    Rollback,
}
