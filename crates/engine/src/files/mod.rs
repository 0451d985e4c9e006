//! Parquet files as tables. Only the columns and row groups that a statement needs are read.

pub mod annotations;
mod layout;
mod partitions;
mod pieces;
mod table;
mod values;

use alloc::string::String;
use alloc::vec::Vec;

use sealstone_operators::Context;
use sealstone_parquet::{Storage, Weakness};
use sealstone_protocol::sql::{Keys, TableInfo};

use crate::outline::Outline;
use crate::{Column, Result, Settings};
pub use layout::{Layout, PartInfo, Place, widen};
pub use partitions::{Partition, folder_name};
use table::{FileTable, unreadable};

/// Tables in Parquet files, for one statement.
pub struct Files<'a> {
    tables: Vec<FileTable<'a>>,
    context: &'a Context<'a>,
}

/// A column of one of some [`Files`].
#[derive(Clone, Copy)]
pub struct FileColumn {
    table: usize,
    column: usize,
}

impl<'a> Files<'a> {
    /// None yet.
    pub fn new(context: &'a Context<'a>) -> Self {
        Self { tables: Vec::new(), context }
    }

    /// Reads the footers of the table `name`, each of whose `parts` comes with its path within the table.
    /// `keys` are none for plain files, and otherwise those that all parts share, or those of each.
    pub fn add(
        &mut self,
        name: &str,
        parts: &[(&str, &'a dyn Storage)],
        keys: &'a [Keys],
    ) -> Result<()> {
        self.tables.push(FileTable::open(name, parts, keys, self.context)?);
        Ok(())
    }

    /// Appends these tables to `others`, without the row groups in which the folders or the footers show
    /// that the statement `text`, if there is one, can find nothing.
    pub fn describe<C>(
        &mut self,
        text: Option<&str>,
        others: &mut Vec<TableInfo<C>>,
        wrap: impl Fn(FileColumn) -> C,
    ) -> Result<()> {
        let first = others.len();
        others.extend(self.tables.iter().enumerate().map(|(table, file)| {
            let info = TableInfo {
                name: file.name.clone(),
                rows: file.rows(),
                columns: file.columns.clone(),
            };
            info.map(|&column| wrap(FileColumn { table, column }))
        }));
        let Some(text) = text.filter(|_| !self.tables.is_empty()) else { return Ok(()) };
        let outline = Outline::of(text, others, Settings::new(self.context))?;
        for (index, table) in (first..).zip(&mut self.tables) {
            table.prune(&outline, index, self.context)?;
            others[index].rows = table.rows();
        }
        Ok(())
    }

    /// Every column of every table.
    pub fn columns(&self) -> impl Iterator<Item = FileColumn> {
        self.tables.iter().enumerate().flat_map(|(table, file)| {
            (0..file.columns.len()).map(move |column| FileColumn { table, column })
        })
    }

    /// What messages call a column.
    pub fn name(&self, at: FileColumn) -> String {
        self.tables[at.table].column_name(at.column)
    }

    /// Why anyone could have altered a column, despite its table's keys. The worst reason counts.
    pub fn weakness(&self, at: FileColumn) -> Result<Option<Weakness>> {
        let table = &self.tables[at.table];
        let worst = table.chunks(at.column).try_fold(None, |worst, (group, position)| {
            table.footers.weakness(group, position).map(|own| own.max(worst))
        });
        worst.map_err(|error| unreadable(&self.name(at), error))
    }

    /// Whether a column is neither compressed nor coded, nor has to be widened.
    pub fn is_stored_plainly(&self, at: FileColumn) -> Result<bool> {
        let table = &self.tables[at.table];
        let is_plain = table.chunks(at.column).try_fold(
            !table.is_widened(at.column),
            |so_far, (group, position)| {
                table.footers.is_stored_plainly(group, position).map(|own| own && so_far)
            },
        );
        is_plain.map_err(|error| unreadable(&self.name(at), error))
    }

    /// Decrypts, decompresses and decodes a column.
    pub fn open(&self, at: FileColumn) -> Result<Column> {
        self.tables[at.table].read(at.column, self.context)
    }
}
