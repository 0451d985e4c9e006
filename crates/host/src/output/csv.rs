//! Writes CSV, quoting only what needs it.

use std::borrow::Cow;

use anyhow::Result;
use arrow_array::{Array, RecordBatch};
use arrow_schema::Schema;

use super::fields;
use crate::terminal::escape;

/// What the fields must not act on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Csv {
    pub(crate) is_for_spreadsheet: bool,
    pub(crate) is_for_terminal: bool,
}

impl Csv {
    pub(super) fn header(self, schema: &Schema) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.record(schema.fields().iter().map(|field| Some(field.name().as_str())), &mut bytes);
        bytes
    }

    pub(super) fn rows(self, batch: &RecordBatch) -> Result<Vec<u8>> {
        let (columns, mut bytes) = (fields::as_text(batch)?, Vec::new());
        for row in 0..batch.num_rows() {
            let fields =
                columns.iter().map(|column| column.is_valid(row).then(|| column.value(row)));
            self.record(fields, &mut bytes);
        }
        Ok(bytes)
    }

    /// NULL is an empty field, and empty text is a pair of quotes.
    fn record<'a>(self, fields: impl Iterator<Item = Option<&'a str>>, bytes: &mut Vec<u8>) {
        let start = bytes.len();
        for field in fields {
            match field {
                Some("") => bytes.extend(b"\"\""),
                Some(field) => self.field(field, bytes),
                None => {}
            }
            bytes.push(b',');
        }
        end_record(bytes, start);
    }

    pub(super) fn field(self, field: &str, bytes: &mut Vec<u8>) {
        let mut field = if self.is_for_terminal { escape(field) } else { Cow::from(field) };
        if self.is_for_spreadsheet && is_formula(&field) {
            field.to_mut().insert(0, '\'');
        }
        // In much of the world, a spreadsheet starts a new cell after a semicolon.
        let needs_quotes = field.bytes().any(|byte| matches!(byte, b',' | b'"' | b'\r' | b'\n'))
            || (self.is_for_spreadsheet && field.contains([';', '\t']));
        if !needs_quotes {
            return bytes.extend_from_slice(field.as_bytes());
        }
        bytes.push(b'"');
        for piece in field.split_inclusive('"') {
            bytes.extend_from_slice(piece.as_bytes());
            bytes.extend(piece.ends_with('"').then_some(b'"'));
        }
        bytes.push(b'"');
    }
}

/// Ends the record that begins at `start`, and has a comma after each field. A NULL that is alone on
/// its line gets quotes, or many readers would skip it.
#[inline]
pub(super) fn end_record(bytes: &mut Vec<u8>, start: usize) {
    bytes.pop();
    if bytes.len() == start {
        bytes.extend(b"\"\"");
    }
    bytes.push(b'\n');
}

/// Whether a spreadsheet might run `field`. A number with a sign is only a number.
fn is_formula(field: &str) -> bool {
    let signs = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];
    let is_number =
        || field.contains(char::is_numeric) && field.trim().replace(',', "").parse::<f64>().is_ok();
    field.starts_with(['\t', '\r', '\n']) || (field.trim_start().starts_with(signs) && !is_number())
}
