//! The result of a step of a plan, as row ids.

use alloc::vec::Vec;

use sealstone_operators::Buffer;

/// The row id that a left join gives a table in which it found no match.
pub const NO_ROW: u32 = u32::MAX;

pub(crate) struct Relation {
    pub(crate) rows: usize,
    pub(crate) parts: Vec<Part>,
}

/// Which row of one table each row of a relation comes from.
pub(crate) struct Part {
    pub(crate) table: usize,
    /// `None` stands for every row of the table, in order.
    pub(crate) ids: Option<Buffer<u32>>,
}

impl Part {
    /// The row of the table behind row `position` of the relation, which may be [`NO_ROW`].
    #[inline]
    pub(crate) fn id(&self, position: u32) -> u32 {
        match &self.ids {
            Some(ids) if position != NO_ROW => ids[position as usize],
            _ => position,
        }
    }
}
