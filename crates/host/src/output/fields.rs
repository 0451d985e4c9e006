//! Shows values of any type as text.

use anyhow::Result;
use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, LargeStringArray, RecordBatch};
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_schema::DataType;

/// The columns of `batch` as text, in which NULL stays NULL.
pub(super) fn as_text(batch: &RecordBatch) -> Result<Vec<LargeStringArray>> {
    batch.columns().iter().map(column_as_text).collect()
}

fn column_as_text(column: &ArrayRef) -> Result<LargeStringArray> {
    let column = match column.data_type() {
        DataType::LargeUtf8 => return Ok(column.as_string().clone()),
        // Older writers store text without saying that it is. Other bytes are shown in hex.
        DataType::LargeBinary => {
            match LargeStringArray::try_from_binary(column.as_binary().clone()) {
                Ok(text) => return Ok(text),
                Err(_) => column,
            }
        }
        _ => column,
    };
    let formatter = ArrayFormatter::try_new(column, &FormatOptions::new())?;
    let nulls = column.logical_nulls();
    let mut builder = arrow_array::builder::LargeStringBuilder::new();
    for row in 0..column.len() {
        if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            builder.append_null();
        } else {
            formatter.value(row).write(&mut builder)?;
            builder.append_value("");
        }
    }
    Ok(builder.finish())
}
