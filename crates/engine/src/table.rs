//! What the engine reads.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::ops::Range;

use sealstone_columnar::Array;
use sealstone_operators::Context;
use sealstone_protocol::sql::TableInfo;

use crate::Result;

/// Stands for the values of a table: no two tables that differ have the same.
pub type TableId = [u8; 32];

/// Rows in groups, each column of which can be read alone.
#[expect(unused_variables, reason = "by default, nothing is known")]
pub trait Table: Sync {
    /// Its name and its columns.
    fn info(&self) -> &TableInfo<()>;

    /// The length of each row group.
    fn groups(&self) -> &[usize];

    /// Starts to read a column that has a type.
    fn open(
        &self,
        group: usize,
        column: usize,
        context: &Context<'_>,
    ) -> Result<Box<dyn Reader + '_>>;

    /// What its columns can be cached under.
    fn id(&self) -> Option<TableId> {
        None
    }

    /// Fails if a statement may not read `column`, not even from the cache.
    fn check(&self, column: usize) -> Result<()> {
        Ok(())
    }

    /// Fails if reading `column` would show more of its values than their lengths, and which are NULL.
    fn check_oblivious(&self, column: usize) -> Result<()> {
        Ok(())
    }

    /// What can be told of a column in one group without reading it.
    fn zone(&self, group: usize, column: usize) -> Zone<'_> {
        Zone::Unknown
    }

    /// About the memory that a reader of a column in one group holds, beside the rows that it gives.
    fn reader_bytes(&self, group: usize, column: usize) -> usize {
        0
    }

    /// About the length of all the strings of a column of text in one group.
    fn text_bytes(&self, group: usize, column: usize) -> usize {
        0
    }
}

/// One column of one row group.
pub trait Reader {
    /// The values of `rows`, as cells of the column's type. Each call is for later rows than the last.
    fn read(&mut self, rows: Range<usize>) -> Result<Array<'_>>;
}

/// What is known of some values.
pub enum Zone<'a> {
    /// Nothing.
    Unknown,
    /// Those that are not NULL have cells from the first to the second.
    Range([i128; 2]),
    /// Those that are not NULL are strings from the first to the second.
    Strings([Vec<u8>; 2]),
    /// All have this cell, which can be that of NULL.
    Constant(i128),
    /// All are this string.
    Text(&'a str),
}
