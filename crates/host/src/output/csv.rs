//! Writes CSV, quoting only what needs it.

use anyhow::Result;
use arrow_array::{Array, RecordBatch};
use arrow_schema::SchemaRef;

use super::{Encoder, fields};

pub(super) struct Csv {
    /// Present until the header is written.
    header: Option<SchemaRef>,
}

impl Csv {
    pub(super) fn new(schema: SchemaRef) -> Self {
        Self { header: Some(schema) }
    }

    fn header(&mut self, bytes: &mut Vec<u8>) {
        if let Some(schema) = self.header.take() {
            record(schema.fields().iter().map(|field| Some(field.name().as_str())), bytes);
        }
    }
}

impl Encoder for Csv {
    fn encode(&mut self, batch: &RecordBatch, bytes: &mut Vec<u8>) -> Result<()> {
        self.header(bytes);
        let columns = fields::as_text(batch)?;
        for row in 0..batch.num_rows() {
            record(
                columns.iter().map(|column| column.is_valid(row).then(|| column.value(row))),
                bytes,
            );
        }
        Ok(())
    }

    fn finish(&mut self, bytes: &mut Vec<u8>) -> Result<()> {
        self.header(bytes);
        Ok(())
    }
}

/// NULL is an empty field, and empty text is a pair of quotes. So is a NULL alone on its line,
/// which many readers would otherwise skip.
fn record<'a>(fields: impl ExactSizeIterator<Item = Option<&'a str>>, bytes: &mut Vec<u8>) {
    let is_alone = fields.len() == 1;
    for (index, field) in fields.enumerate() {
        if index > 0 {
            bytes.push(b',');
        }
        let Some(field) = field.or(is_alone.then_some("")) else { continue };
        if field.is_empty() || field.bytes().any(|byte| matches!(byte, b',' | b'"' | b'\r' | b'\n'))
        {
            bytes.push(b'"');
            for byte in field.bytes() {
                bytes.extend(std::iter::repeat_n(byte, if byte == b'"' { 2 } else { 1 }));
            }
            bytes.push(b'"');
        } else {
            bytes.extend_from_slice(field.as_bytes());
        }
    }
    bytes.push(b'\n');
}
