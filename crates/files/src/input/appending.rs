//! Rows that are to become further parts of a table.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use arrow_schema::Schema;
use sealstone_engine::Place;
use sealstone_protocol::sql::Type;
use sealstone_terminal::{Notices, quote};

use super::widening::common_field;
use super::{Kind, TableFile};
use crate::field_metadata::sql_type;

impl TableFile {
    /// The types that columns of text must be given to go with its own. Numbers are widened anyway.
    pub fn expected_kinds(&self) -> Vec<(String, Kind)> {
        let expected = |(index, name): (usize, &String)| {
            let kind = match sql_type(&self.stored_field(index).ok()??)? {
                Type::Text => Kind::Text,
                Type::Timestamp { .. } => Kind::Timestamp,
                _ => return None,
            };
            Some((name.clone(), kind))
        };
        self.names().all().iter().enumerate().filter_map(expected).collect()
    }

    /// Fails unless the table could still be read with a part that has `schema`.
    pub fn check_addable(&self, schema: &Schema, notices: &Notices) -> Result<()> {
        let names = self.names().all().iter().enumerate();
        let mut unmatched =
            BTreeMap::from_iter(names.map(|(index, name)| (name.to_lowercase(), index)));
        let (mut shares_column, mut new) = (false, None);
        for field in schema.fields() {
            let Some(index) = unmatched.remove(&field.name().to_lowercase()) else {
                new = new.or(Some(field.name()));
                continue;
            };
            let own = self.stored_field(index)?.context("it is not Parquet")?.into();
            common_field(field.name(), &[("the table", &own), ("the new rows", field)])?;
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
        Ok(())
    }
}
