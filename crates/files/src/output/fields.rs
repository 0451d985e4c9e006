//! Shows values of any type as text.

use std::fmt::Write;

use anyhow::{Context, Result};
use arrow_array::builder::LargeStringBuilder;
use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, LargeStringArray, RecordBatch};
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_schema::{DataType, Field};
use sealstone_terminal::quote;
use uuid::Uuid;

use crate::field_metadata::is_uuid;

/// The columns of `batch` as text, in which NULL stays NULL.
pub(super) fn as_text(batch: &RecordBatch) -> Result<Vec<LargeStringArray>> {
    let convert = |(field, column): (&arrow_schema::FieldRef, _)| {
        column_as_text(field, column).with_context(|| format!("column {}", quote(field.name())))
    };
    batch.schema_ref().fields().iter().zip(batch.columns()).map(convert).collect()
}

/// The values of `column` as they are written to CSV, with NULL still NULL.
pub fn column_as_text(field: &Field, column: &ArrayRef) -> Result<LargeStringArray> {
    if let Some(text) = column.as_string_opt() {
        return Ok(text.clone());
    }
    // Both options apply only within lists and structs, whose elements could not be told apart.
    let options = FormatOptions::new().with_null("NULL").with_quoted_strings(true);
    let (formatter, nulls) = (ArrayFormatter::try_new(column, &options)?, column.logical_nulls());
    let (mut builder, is_uuid) = (LargeStringBuilder::new(), is_uuid(field));
    for row in 0..column.len() {
        if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            builder.append_null();
            continue;
        }
        match column.data_type() {
            DataType::FixedSizeBinary(16) if is_uuid => {
                let bytes = column.as_fixed_size_binary().value(row).try_into()?;
                write!(builder, "{}", Uuid::from_bytes(bytes))?;
            }
            // Older writers store text without saying that it is.
            DataType::LargeBinary => match str::from_utf8(column.as_binary::<i64>().value(row)) {
                Ok(text) => builder.write_str(text)?,
                Err(_) => write!(builder, "\\x{}", formatter.value(row))?,
            },
            _ => {
                if let Err(error) = formatter.value(row).write(&mut builder) {
                    builder.write_str(infinity(column, row).ok_or(error)?)?;
                }
            }
        }
        builder.append_value("");
    }
    Ok(builder.finish())
}

/// DuckDB writes an infinite date or time as the greatest number, or its negative.
fn infinity(column: &ArrayRef, row: usize) -> Option<&'static str> {
    let number = arrow_cast::cast(&column.slice(row, 1), &DataType::Int64).ok()?;
    let number = number.as_primitive::<Int64Type>().value(0);
    let is_extreme = [i32::MAX.into(), i64::MAX].contains(&number.saturating_abs());
    is_extreme.then_some(if number > 0 { "infinity" } else { "-infinity" })
}
