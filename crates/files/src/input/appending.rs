//! Rows that are to become further parts of a table.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use arrow_array::RecordBatch;
use arrow_schema::{DataType, Schema};
use sealstone_engine::{Place, folder_name};
use sealstone_protocol::sql::Type;
use sealstone_terminal::{Notices, quote};

use super::selection::Selection;
use super::widening::{common_field, widened};
use super::{Kind, TableFile};
use crate::field_metadata::{self, sql_type};

/// The columns of some new rows that the table will read in a wider type, by position.
#[derive(Default)]
pub struct Widenings(Vec<(usize, DataType)>);

impl Widenings {
    /// Fails if a value of `batch` could not be read so.
    pub fn check(&self, batch: &RecordBatch) -> Result<()> {
        self.0.iter().try_for_each(|(position, wider)| {
            let name = batch.schema_ref().field(*position).name();
            widened(batch.column(*position), wider).map(drop).with_context(|| no_common_type(name))
        })
    }
}

fn no_common_type(name: &str) -> String {
    format!("no type holds both the old and the new values of column {}", quote(name))
}

impl TableFile {
    /// The types that columns of text must be given to go with its own. Numbers are widened anyway.
    pub fn expected_kinds(&self) -> Vec<(String, Kind)> {
        let expected = |(index, name): (usize, &String)| {
            let field = self.stored_field(index).ok()??;
            let kind = match sql_type(&field)? {
                Type::Text if field_metadata::number(&field).is_some() => Kind::Identifier,
                Type::Text => Kind::Text,
                Type::Timestamp { .. } => Kind::Timestamp,
                _ => return None,
            };
            Some((name.clone(), kind))
        };
        self.names().all().iter().enumerate().filter_map(expected).collect()
    }

    /// The names of the columns that are stored in folders, from the outermost to the innermost.
    pub fn partition_columns(&self) -> Result<Vec<&str>> {
        let mut by_depth = BTreeMap::new();
        for (index, name) in self.names().all().iter().enumerate() {
            if let Place::Folders(_) = self.place(index) {
                let start = folder_name(name, Some(""));
                let depth = self.parts[0]
                    .at
                    .within
                    .split('/')
                    .position(|folder| folder.starts_with(&start));
                let outside = || {
                    format!(
                        "it has no folders {start}…, so it is within a table; name that table's folder"
                    )
                };
                by_depth.insert(depth.with_context(outside)?, &**name);
            }
        }
        Ok(by_depth.into_values().collect())
    }

    /// Fails unless the table's own rows could still be read beside a part that has `schema`.
    pub fn check_addable(&self, schema: &Schema, notices: &Notices) -> Result<Widenings> {
        let names = self.names().all().iter().enumerate();
        let mut unmatched =
            BTreeMap::from_iter(names.map(|(index, name)| (name.to_lowercase(), index)));
        let (mut shares_column, mut new, mut widenings) = (false, None, Widenings::default());
        for (position, field) in schema.fields().iter().enumerate() {
            let Some(index) = unmatched.remove(&field.name().to_lowercase()) else {
                new = new.or(Some(field.name()));
                continue;
            };
            let own = self.stored_field(index)?.context("it is not Parquet")?.into();
            let common =
                common_field(field.name(), &[("the table", &own), ("the new rows", field)])?;
            if common.data_type() != own.data_type() {
                self.check_widening(index, common.data_type())
                    .with_context(|| no_common_type(field.name()))?;
            }
            widenings.0.push((position, common.data_type().clone()));
            shares_column |= matches!(self.place(index), Place::Files(_));
        }
        ensure!(shares_column, "the new rows have no column in common with it");
        if let Some(name) =
            new.or(unmatched.values().next().map(|&index| &self.names().all()[index]))
        {
            notices.give(format_args!(
                "the table and the new rows differ in the column {}, which is NULL where it is missing",
                quote(name)
            ));
        }
        Ok(widenings)
    }

    /// Reads the column at `index`, and fails unless `wider` holds each of its values.
    fn check_widening(&self, index: usize, wider: &DataType) -> Result<()> {
        let selection = Selection::new(self, |own| own == index)?;
        for part in 0..self.parts.len() {
            selection.read_part(part, usize::MAX, &mut |piece| {
                let (_, columns) = selection.assemble(vec![piece])?;
                widened(&columns[0].typed()?.array, wider).map(drop)
            })?;
        }
        Ok(())
    }
}
