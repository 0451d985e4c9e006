//! Writes aligned columns for a terminal.

use std::io::Write;

use anyhow::Result;
use arrow_array::{Array, LargeStringArray, RecordBatch};
use arrow_schema::SchemaRef;
use sealstone_terminal::escape;
use unicode_width::UnicodeWidthStr;

use super::fields;

/// A longer value is shown whole, and pushes the rest of its own row aside.
const MAX_WIDTH: usize = 48;

/// Rows stream, so the first batch alone decides how each column is laid out.
pub(super) struct Table {
    schema: SchemaRef,
    layouts: Option<Vec<Layout>>,
}

struct Layout {
    width: usize,
    is_numeric: bool,
}

impl Layout {
    fn of(name: &str, column: &LargeStringArray) -> Self {
        let widest = column.iter().flatten().map(|field| escape(field).width()).max().unwrap_or(0);
        let is_numeric = column.iter().flatten().all(|field| field.parse::<f64>().is_ok());
        Self { width: widest.min(MAX_WIDTH).max(escape(name).width()), is_numeric }
    }
}

impl Table {
    pub(super) fn new(schema: SchemaRef) -> Self {
        Self { schema, layouts: None }
    }

    pub(super) fn encode(&mut self, batch: &RecordBatch) -> Result<Vec<u8>> {
        let (columns, mut bytes) = (fields::as_text(batch)?, Vec::new());
        let layouts = match &mut self.layouts {
            Some(layouts) => layouts,
            absent => {
                let names = || self.schema.fields().iter().map(|field| field.name());
                let layouts = names().zip(&columns).map(|(name, column)| Layout::of(name, column));
                let layouts = absent.insert(layouts.collect());
                line(layouts, names(), &mut bytes)?;
                line(layouts, layouts.iter().map(|layout| "-".repeat(layout.width)), &mut bytes)?;
                layouts
            }
        };
        (0..batch.num_rows()).try_for_each(|row| {
            let fields = columns.iter().map(|c| if c.is_valid(row) { c.value(row) } else { "" });
            line(layouts, fields, &mut bytes)
        })?;
        Ok(bytes)
    }

    pub(super) fn finish(&mut self) -> Result<Vec<u8>> {
        self.encode(&RecordBatch::new_empty(self.schema.clone()))
    }
}

fn line(
    layouts: &[Layout],
    fields: impl Iterator<Item = impl AsRef<str>>,
    bytes: &mut Vec<u8>,
) -> Result<()> {
    let mut line = String::new();
    for (layout, field) in layouts.iter().zip(fields) {
        let field = escape(field.as_ref());
        let padding = " ".repeat(layout.width.saturating_sub(field.width()));
        line.extend(if layout.is_numeric {
            [&*padding, &field, "  "]
        } else {
            [&field, &*padding, "  "]
        });
    }
    Ok(writeln!(bytes, "{}", line.trim_end())?)
}
