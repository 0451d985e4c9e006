//! What a client and an enclave say to each other. All but the greeting goes through the channel,
//! one message a frame.

use alloc::collections::BTreeSet;
use alloc::string::String;
use alloc::vec::Vec;

use sealstone_crypto::Public;
use serde::{Deserialize, Serialize};

use crate::sql::{Keys, Sql};

/// The first frame from a server, in the clear. It changes whenever anything here does.
pub const BANNER: &[u8] = b"sealstone 4";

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

/// A table's name in statements, and its id.
pub type Pin = (String, Public);

/// What a client asks. A grant, a revocation and a list are answered with [`Reply::Policies`].
#[derive(Debug, Serialize, Deserialize)]
pub enum ClientRequest {
    /// Replaces whatever the client has granted under the same name.
    Grant(Grant),
    /// Brings the keys of some parts ahead of a grant, whose frame has no room for them all.
    Keys(Vec<Keys>),
    /// Takes back what the client has granted under this name.
    Revoke(String),
    /// Changes nothing.
    List,
    /// Runs a statement on exactly these tables.
    Query {
        /// What it says.
        sql: Sql,
        /// Those that it names.
        tables: Vec<Pin>,
    },
}

/// A table's keys, and what may be done with them. Whoever gives it is the table's owner.
#[derive(Debug, Serialize, Deserialize)]
pub struct Grant {
    /// Those that all parts share, or those of each part whose keys have not come ahead.
    pub keys: Vec<Keys>,
    /// The rest, which the owner can read back.
    pub policy: Policy,
}

/// Which table is granted, and who may run what on it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Policy {
    /// What the server and statements call the table.
    pub name: String,
    /// The digest of its files.
    pub digest: Public,
    /// Who may query it.
    pub analysts: BTreeSet<Public>,
    /// The statements that they may run, or `None` for any.
    pub statements: Option<Vec<Approval>>,
    /// The other tables that such a statement may read.
    pub others: Vec<Pin>,
    /// If given, a statement must be a join that can be run obliviously.
    pub oblivious: Option<Oblivious>,
}

/// An approved statement.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Approval {
    /// The hash of its canonical text.
    pub digest: Public,
    /// As much of that text as the frame has had room for. It is only shown to the owner.
    pub excerpt: String,
}

/// How an oblivious join is to be run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Oblivious {
    /// The rows that every result is to have, with its padding.
    pub padded_rows: Option<usize>,
}

/// What an enclave answers.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reply<'a> {
    /// The next bytes of a result, which counts only once it is done.
    Rows(&'a [u8]),
    /// The same, of a result in [fixed widths](crate::fixed).
    FixedRows(&'a [u8]),
    /// The next bytes of a list: each [`Policy`] that the client had granted before its request.
    Policies(&'a [u8]),
    /// The channel is open, or the request has been carried out.
    Done,
    /// It has not been, for this reason.
    Refused(&'a str),
}
