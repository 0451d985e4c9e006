//! Writes CSV, quoting only what needs it.

use std::borrow::Cow;

use anyhow::{Result, bail};
use arrow_array::{Array, RecordBatch};
use arrow_schema::{DataType, Schema};
use sealstone_terminal::{escape, quote};

use super::fields;
use crate::spreadsheet;

/// What the fields must not act on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Csv {
    /// For a spreadsheet.
    pub formulas: Formulas,
    /// Whether control characters are spelled out.
    pub is_for_terminal: bool,
}

/// What becomes of a field that a spreadsheet would run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Formulas {
    /// It is an error.
    Refuse,
    /// It gets a `'` before it.
    Escape,
    /// It is written as it is.
    Keep,
}

impl Csv {
    pub(super) fn header(self, schema: &Schema) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let names = schema.fields().iter().map(|field| (Some(field.name().as_str()), false));
        self.record(names, &mut bytes)?;
        Ok(bytes)
    }

    pub(super) fn rows(self, batch: &RecordBatch) -> Result<Vec<u8>> {
        let columns = fields::as_text(batch)?;
        // The text of these types needs no quotes, and is no formula.
        let is_plain = |kind: &DataType| {
            self.copies_plain_fields() && (kind.is_numeric() || *kind == DataType::Date32)
        };
        let are_plain =
            Vec::from_iter(batch.columns().iter().map(|column| is_plain(column.data_type())));
        let mut bytes = Vec::new();
        for row in 0..batch.num_rows() {
            let fields =
                columns.iter().map(|column| column.is_valid(row).then(|| column.value(row)));
            self.record(fields.zip(are_plain.iter().copied()), &mut bytes)?;
        }
        Ok(bytes)
    }

    /// Whether a field that needs no quotes, and is no formula, is always written as it is.
    pub(super) fn copies_plain_fields(self) -> bool {
        !self.is_for_terminal && self.formulas != Formulas::Escape
    }

    /// NULL is an empty field, and empty text is a pair of quotes. Each field comes with whether it is
    /// known to be plain.
    fn record<'a>(
        self,
        fields: impl Iterator<Item = (Option<&'a str>, bool)>,
        bytes: &mut Vec<u8>,
    ) -> Result<()> {
        let start = bytes.len();
        for (field, is_plain) in fields {
            match field {
                Some(field) if is_plain => bytes.extend_from_slice(field.as_bytes()),
                Some(field) => self.field(field, bytes)?,
                None => {}
            }
            bytes.push(b',');
        }
        end_record(bytes, start);
        Ok(())
    }

    pub(super) fn field(self, field: &str, bytes: &mut Vec<u8>) -> Result<()> {
        let mut field = if self.is_for_terminal { escape(field) } else { Cow::from(field) };
        match self.formulas {
            Formulas::Refuse if spreadsheet::is_formula(&field) => bail!(
                "a spreadsheet would run the field {} as a formula; \
                 --excel-safe puts ' before it, and --verbatim writes it as it is",
                quote(&field)
            ),
            Formulas::Escape => field = spreadsheet::escape(&field).map_or(field, Cow::from),
            Formulas::Refuse | Formulas::Keep => {}
        }
        // Without quotes, a row of blank fields would be read as an empty one.
        let needs_quotes = field.bytes().all(|byte| matches!(byte, b' ' | b'\t' | 0x1a))
            || field.bytes().any(|byte| matches!(byte, b',' | b'"' | b'\r' | b'\n'))
            || (self.formulas == Formulas::Escape && field.contains([';', '\t']));
        if !needs_quotes {
            bytes.extend_from_slice(field.as_bytes());
            return Ok(());
        }
        bytes.push(b'"');
        for piece in field.split_inclusive('"') {
            bytes.extend_from_slice(piece.as_bytes());
            bytes.extend(piece.ends_with('"').then_some(b'"'));
        }
        bytes.push(b'"');
        Ok(())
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

/// Takes the last record off `bytes` if it is of nothing but NULLs, and has more than one.
pub(super) fn take_null_record(bytes: &mut Vec<u8>) -> Vec<u8> {
    let record = bytes.strip_suffix(b"\n").unwrap_or_default();
    let start = record.iter().rposition(|&byte| byte != b',').map_or(0, |other| other + 1);
    let is_whole = start < record.len() && (start == 0 || record[start - 1] == b'\n');
    if is_whole { bytes.split_off(start) } else { Vec::new() }
}

/// Such a `record` as the last of a file. Bare separators there would be taken for the empty rows that
/// spreadsheets leave.
pub(super) fn last_null_record(record: &[u8]) -> Vec<u8> {
    record.iter().flat_map(|&after| [b'"', b'"', after]).collect()
}
