//! What to compute.

use alloc::boxed::Box;
use alloc::vec::Vec;

use sealstone_operators::JoinKind;

use crate::Range;

/// A tree of scans and joins, in which each table appears once.
#[derive(Clone, Debug)]
pub enum Plan {
    /// The rows of a table that pass every filter, in order.
    Scan {
        /// The table's position among those of the [`Executor`](crate::Executor).
        table: usize,
        /// Conditions on its columns.
        filters: Vec<Filter>,
    },
    /// A join. It covers the tables of its left input and, unless it is a semi or anti join, then
    /// those of its right input.
    Join {
        /// Which rows it returns.
        kind: JoinKind,
        /// The left and the right input.
        inputs: Box<[Plan; 2]>,
        /// Pairs of a left and a right column that must all be equal. NULL equals nothing.
        on: Vec<[ColumnId; 2]>,
    },
}

impl Plan {
    /// Every row of `table`.
    pub fn all(table: usize) -> Self {
        Self::Scan { table, filters: Vec::new() }
    }
}

/// Keeps the rows whose value is within a range, and so never a NULL.
#[derive(Clone, Copy, Debug)]
pub struct Filter {
    /// The column's position in its table.
    pub column: usize,
    /// The values to keep.
    pub range: Range,
}

/// A column of one of the executor's tables.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ColumnId {
    /// The table's position.
    pub table: usize,
    /// The column's position in it.
    pub column: usize,
}
