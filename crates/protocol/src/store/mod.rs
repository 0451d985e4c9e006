//! What is said to and by an enclave that holds a database.

pub mod bench;
mod messages;
pub mod switchless;
mod token;
pub(crate) mod value;

use serde::{Deserialize, Serialize};

pub use messages::*;
pub use token::{OpeningName, Token};
pub use value::Value;

/// The warm store's size unless another is given.
pub const DEFAULT_WARM_BYTES: usize = 70 << 20;

/// The longest statement, value or row.
pub const MAX_VALUE_BYTES: usize = 64 << 20;

/// What the host cannot do to a store's pages.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Protection {
    /// It can neither read them nor alter them unnoticed.
    #[default]
    Encrypted,
    /// **It can read them**, but not alter them unnoticed.
    IntegrityOnly,
}

/// What a client of a database may do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    /// Read all tables.
    #[default]
    Reader,
    /// Also insert, update and delete rows.
    Writer,
    /// Also change the schema and the settings, and copy the file.
    Administrator,
}

/// How a store uses its cache of plain pages inside the enclave, the warm store.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Mode {
    /// Not at all: a page is opened at each read, and sealed at each write.
    Direct,
    /// Pages are copied from and to the cache, which drops the one that was used longest ago.
    Cache,
    /// The same, but readers pin a page in the cache, and use it there.
    #[default]
    Pinning,
}

impl Mode {
    /// All, with the names that flags and pragmas use.
    pub const NAMES: &[(&str, Self)] =
        &[("direct", Self::Direct), ("cache", Self::Cache), ("pinning", Self::Pinning)];
}

/// What a store holds, and has done since it was opened.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    /// The length of its data.
    pub data_bytes: u64,
    /// The memory of the pages in the warm store.
    pub warm_bytes: usize,
    /// The memory of what it knows about all pages.
    pub map_bytes: usize,
    /// Pages opened from a cold store.
    pub cold_reads: u64,
    /// Pages sealed to one.
    pub cold_writes: u64,
}
