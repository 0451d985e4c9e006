//! What a client and an enclave say to each other. All but the greeting goes through the channel,
//! one message a frame.

use alloc::boxed::Box;
use alloc::collections::BTreeMap;
use alloc::string::String;
use alloc::vec::Vec;

use sealstone_crypto::{Key, Public};
use serde::{Deserialize, Serialize};

use crate::cluster::Ticket;
use crate::log::{Findings, Mark, Version};
use crate::policy::{Pin, Policy};
use crate::sql::{Keys, Sql};
use crate::store::value::at_once;

/// The first frame from a server, in the clear. It changes whenever anything here does.
pub const BANNER: &[u8] = b"sealstone 6";

/// Every reply is padded with zeros to a multiple of this, which only those with rows exceed.
pub const PADDED_REPLY_BYTES: usize = 1024;

/// The second frame from a server, in the clear.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Greeting {
    /// The runtime that the host says it has.
    pub runtime: String,
    /// The key of the enclave's channels.
    pub public: Public,
    /// The DCAP quote that vouches for that key.
    pub quote: Option<Vec<u8>>,
    /// The frames that follow, which together hold the quote's collateral in JSON.
    pub collateral_frames: u8,
    /// Whether it says that it serves a [database](crate::store), and not tables.
    pub has_database: bool,
}

/// What a client asks. A grant, a revocation and a list are answered with [`Reply::Policies`].
#[derive(Debug, Serialize, Deserialize)]
pub enum ClientRequest {
    /// Replaces whatever the client has granted under the same name, for the same study.
    Grant(Box<Grant>),
    /// Brings the keys of some parts ahead of a grant, whose frame has no room for them all.
    Keys(Vec<Keys>),
    /// Takes back what the client has granted.
    Revoke {
        /// Under this name,
        name: String,
        /// and for this study, or else for any or none.
        study: Option<String>,
    },
    /// Changes nothing.
    List,
    /// Runs a statement.
    Query(Query),
    /// Asks for the client's audit log of this study. After the enclave's answer, the host sends it.
    Log(String),
    /// Starts a statement on a [cluster](crate::cluster), with this many partitions.
    Distribute(Query, usize),
    /// Runs a task. Whoever asks this need not be known.
    ///
    /// The enclave answers twice: once that it is willing, after which the host takes the packets of the
    /// task's inputs, and once with the task's own.
    Task {
        /// That of its run.
        ticket: Ticket,
        /// The position of its stage.
        stage: usize,
        /// Its number in that.
        task: usize,
    },
    /// Runs the last stage of this run, in the same two steps, and so ends it.
    Collect(Public),
    /// Ends this run without a result.
    Abandon(Public),
}

/// A table's keys, and what may be done with them. Whoever gives it is the table's owner.
#[derive(Debug, Serialize, Deserialize)]
pub struct Grant {
    /// Those that all parts share, or those of each part whose keys have not come ahead.
    pub keys: Vec<Keys>,
    /// The rest, which the owner can read back.
    pub policy: Policy,
    /// That of the owner's audit log.
    pub log_key: Key,
    /// What the owner has found in that log.
    pub history: History,
}

/// What an enclave cannot remember, or check, by itself.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct History {
    /// What is to be recorded of it.
    pub findings: Findings,
    /// How often each statement of the study has been run.
    pub runs: BTreeMap<String, u32>,
    /// If given, the partners' tables are pinned at once: to the versions that have been granted, or else to these.
    pub pins: Option<BTreeMap<String, Public>>,
}

impl Grant {
    /// The most [`items`](Self::items), each of which takes far more memory than its encoding.
    pub const MAX_ITEMS: usize = 4096;

    /// The length of all lists in its policy and its history, but for those of keys and ids.
    pub fn items(&self) -> usize {
        self.policy.items() + self.history.runs.len()
    }
}

/// A statement, and exactly the tables that it reads.
#[derive(Debug, Serialize, Deserialize)]
pub struct Query {
    /// What it says.
    pub sql: Sql,
    /// Those that it names.
    pub tables: Tables,
}

/// How an analyst knows tables.
#[derive(Debug, Serialize, Deserialize)]
pub enum Tables {
    /// By their ids.
    Pinned(Vec<Pin>),
    /// By their owners, as an agreement has them.
    Agreed {
        /// Its name.
        study: String,
        /// Its [digest](crate::policy::Terms::digest).
        digest: Public,
        /// What it calls the statement.
        statement: String,
        /// Those that this reads.
        tables: Vec<OwnedTable>,
    },
}

/// A table of an agreement.
#[derive(Debug, Serialize, Deserialize)]
pub struct OwnedTable {
    /// Its name.
    pub name: String,
    /// Who must have granted it.
    pub owner: Public,
    /// What messages call that owner.
    pub party: String,
}

impl Tables {
    /// The name of each.
    pub fn names(&self) -> Vec<String> {
        match self {
            Self::Pinned(pins) => pins.iter().map(|(name, _)| name.clone()).collect(),
            Self::Agreed { tables, .. } => tables.iter().map(|table| table.name.clone()).collect(),
        }
    }
}

/// What an enclave answers.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reply<'a> {
    /// The next bytes of a result, which counts only once it is done.
    Rows(#[serde(serialize_with = "at_once")] &'a [u8]),
    /// The same, of a result in [fixed widths](crate::fixed).
    FixedRows(#[serde(serialize_with = "at_once")] &'a [u8]),
    /// The next bytes of a list: each [`Policy`] that the client had granted before its request.
    Policies(&'a [u8]),
    /// Rows that cover fewer people than this are withheld from the result that follows.
    Threshold(u32),
    /// The enclave has written so much of the client's log of this study.
    Logged(&'a str, Mark),
    /// A table that another owner has granted, and that a new grant allows to be read with its own.
    Partner(Version),
    /// The next bytes of a [`Schedule`](crate::cluster::Schedule).
    Schedule(&'a [u8]),
    /// One that a task has sealed for another.
    Packet(#[serde(serialize_with = "at_once")] &'a [u8]),
    /// The channel is open, or the request has been carried out.
    Done,
    /// It has not been, for this reason.
    Refused(&'a str),
}
