//! Writes Parquet.

use anyhow::Result;
use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

use super::Encoder;

/// A row group is held in memory until it is complete.
const MAX_ROW_GROUP_BYTES: usize = 128 << 20;

pub(super) struct Parquet(ArrowWriter<Vec<u8>>);

impl Parquet {
    pub(super) fn new(schema: SchemaRef) -> Result<Self> {
        let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
        Ok(Self(ArrowWriter::try_new(Vec::new(), schema, Some(properties))?))
    }
}

// The writer counts the bytes that it has written, so they can be taken from under it.
impl Encoder for Parquet {
    fn encode(&mut self, batch: &RecordBatch, bytes: &mut Vec<u8>) -> Result<()> {
        self.0.write(batch)?;
        if self.0.in_progress_size() > MAX_ROW_GROUP_BYTES {
            self.0.flush()?;
        }
        bytes.append(self.0.inner_mut());
        Ok(())
    }

    fn finish(&mut self, bytes: &mut Vec<u8>) -> Result<()> {
        self.0.finish()?;
        bytes.append(self.0.inner_mut());
        Ok(())
    }
}
