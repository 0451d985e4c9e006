//! What an owner demands of every result that draws on a table.

use alloc::string::String;
use alloc::vec::Vec;

use serde::{Deserialize, Serialize};

/// The people that a row must cover unless an owner says otherwise.
pub const DEFAULT_MIN_GROUP: u32 = 10;
/// The most that an owner can demand. Until a group has so many, each of its people is remembered.
pub const MAX_MIN_GROUP: u32 = 10_000;

/// The rules of one table. By default there are none.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rules {
    /// The people that each row of a result must cover, or `None` if single rows may be shown.
    pub min_group: Option<u32>,
    /// The column that tells people apart. Without one, each row is a person.
    pub person: Option<String>,
    /// The columns that can only be joined on and counted.
    pub join_only: Vec<String>,
}

/// The threshold of a statement on tables with these `rules`: that of the strictest.
pub fn threshold<'a>(rules: impl IntoIterator<Item = &'a Rules>) -> Option<u32> {
    rules.into_iter().filter_map(|rules| rules.min_group).max()
}
