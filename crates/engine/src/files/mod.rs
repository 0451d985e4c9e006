//! Parquet files as tables. Only the columns and row groups that a statement needs are read.

mod values;

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use sealstone_operators::Context;
use sealstone_parquet::{RowGroup, Storage, Table};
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
            .map_err(|error| unreadable(format_args!("the table {name:?}"), error))?;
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

    /// The name of a column's table, and why anyone could have altered that column, despite its keys.
    pub fn weakness(
        &self,
        FileColumn { table, column }: FileColumn,
    ) -> Option<(&str, &'static str)> {
        Some((&self.tables[table].name, self.tables[table].table.weakness(column)?))
    }

    /// Decrypts, decompresses and decodes a column.
    pub fn open(&self, FileColumn { table, column }: FileColumn) -> Result<Column> {
        let FileTable { name, table, groups } = &self.tables[table];
        let field = &table.fields()[column];
        let read = table.read(column, groups, self.context);
        let (values, validity) = read
            .and_then(|read| {
                Ok((values::convert(read.values, field.kind, self.context)?, read.validity))
            })
            .map_err(|error| {
                unreadable(format_args!("column {:?} of {name:?}", field.name), error)
            })?;
        Column::new(values, validity)
    }
}

fn unreadable(what: core::fmt::Arguments<'_>, error: sealstone_parquet::Error) -> Error {
    match error {
        sealstone_parquet::Error::Operator(error) => error.into(),
        error => Error::File(format!("cannot read {what}: {error}")),
    }
}
