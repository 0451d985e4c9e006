//! Parquet files as tables. Only the columns and row groups that a statement needs are read.

mod values;

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use sealstone_operators::Context;
use sealstone_parquet::{RowGroup, Storage, Table, Weakness};
use sealstone_protocol::sql::{ColumnInfo, Keys, TableInfo};

use crate::outline::Outline;
use crate::{Column, Error, Result, Settings};

/// Tables in Parquet files, for one statement.
pub struct Files<'a> {
    tables: Vec<FileTable<'a>>,
    context: &'a Context<'a>,
}

struct FileTable<'a> {
    name: String,
    table: Table<'a>,
    /// Those that are to be read.
    groups: Vec<RowGroup>,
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

    /// Reads the footers of the table `name`.
    pub fn add(
        &mut self,
        name: &str,
        parts: impl IntoIterator<Item = &'a dyn Storage>,
        keys: Option<&Keys>,
    ) -> Result<()> {
        let table = Table::open(parts, keys, self.context.memory())
            .map_err(|error| unreadable(&format!("the table {name:?}"), error))?;
        self.tables.push(FileTable {
            name: name.into(),
            groups: table.row_groups().collect(),
            table,
        });
        Ok(())
    }

    /// Appends these tables to `others`, without the row groups in which the footers show that the
    /// statement `text`, if there is one, can find nothing.
    pub fn describe<C>(
        &mut self,
        text: Option<&str>,
        others: &mut Vec<TableInfo<C>>,
        wrap: impl Fn(FileColumn) -> C,
    ) -> Result<()> {
        if self.tables.is_empty() {
            return Ok(());
        }
        let first = others.len();
        others.extend(self.tables.iter().enumerate().map(|(table, file)| {
            let columns = file.table.fields().iter().enumerate().map(|(column, field)| {
                let kind = values::type_of(field.kind).map_err(|what| {
                    format!(
                        "column {:?} of {:?} holds {what}, which a query cannot use",
                        field.name, file.name
                    )
                });
                ColumnInfo::new(
                    &field.name,
                    kind.map(|kind| (kind, wrap(FileColumn { table, column }))),
                )
            });
            TableInfo { name: file.name.clone(), rows: 0, columns: columns.collect() }
        }));
        let outline =
            text.map(|text| Outline::of(text, others, Settings::new(self.context))).transpose()?;
        for (index, FileTable { table, groups, .. }) in (first..).zip(&mut self.tables) {
            // Metadata that cannot be read is an error once its column is.
            let range = |group, column| {
                values::cells(table.range(group, column).ok()??, table.fields()[column].kind)
            };
            groups.retain(|&group| {
                outline
                    .as_ref()
                    .is_none_or(|outline| outline.may_need(index, &|column| range(group, column)))
            });
            others[index].rows =
                groups.iter().fold(0, |rows, group| group.rows.saturating_add(rows));
        }
        Ok(())
    }

    /// Every column of every table.
    pub fn columns(&self) -> impl Iterator<Item = FileColumn> {
        self.tables.iter().enumerate().flat_map(|(table, file)| {
            (0..file.table.fields().len()).map(move |column| FileColumn { table, column })
        })
    }

    /// What messages call a column.
    pub fn name(&self, FileColumn { table, column }: FileColumn) -> String {
        let FileTable { name, table, .. } = &self.tables[table];
        format!("column {:?} of {name:?}", table.fields()[column].name)
    }

    /// Why anyone could have altered a column, despite its table's keys.
    pub fn weakness(&self, at: FileColumn) -> Result<Option<Weakness>> {
        let weakness = self.tables[at.table].table.weakness(at.column);
        weakness.map_err(|error| unreadable(&self.name(at), error))
    }

    /// Whether a column is neither compressed nor coded.
    pub fn is_stored_plainly(&self, at: FileColumn) -> Result<bool> {
        let is_plain = self.tables[at.table].table.is_stored_plainly(at.column);
        is_plain.map_err(|error| unreadable(&self.name(at), error))
    }

    /// Decrypts, decompresses and decodes a column.
    pub fn open(&self, at: FileColumn) -> Result<Column> {
        let FileTable { table, groups, .. } = &self.tables[at.table];
        let kind = table.fields()[at.column].kind;
        let (values, validity) = table
            .read(at.column, groups, self.context)
            .and_then(|read| Ok((values::convert(read.values, kind, self.context)?, read.validity)))
            .map_err(|error| unreadable(&self.name(at), error))?;
        Column::new(values, validity)
    }
}

fn unreadable(what: &str, error: sealstone_parquet::Error) -> Error {
    match error {
        sealstone_parquet::Error::Operator(error) => error.into(),
        error => Error::File(format!("cannot read {what}: {error}")),
    }
}
