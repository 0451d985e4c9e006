//! Writes Parquet.

use std::mem;

use anyhow::Result;
use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

use super::Encryption;

/// A reader takes a row group at a time on each thread, and best keeps one chunk in its cache.
const ROW_GROUP_ROWS: usize = 1 << 17;
/// A row group is held in memory until it is complete.
const MAX_ROW_GROUP_BYTES: usize = 128 << 20;

pub(super) struct Parquet(ArrowWriter<Vec<u8>>);

impl Parquet {
    pub(super) fn new(schema: SchemaRef, encryption: Option<Encryption>) -> Result<Self> {
        let properties =
            WriterProperties::builder().set_max_row_group_row_count(Some(ROW_GROUP_ROWS));
        let properties = match encryption {
            Some((compression, keys)) => properties
                .set_compression(compression)
                .set_dictionary_enabled(compression != Compression::UNCOMPRESSED)
                .with_file_encryption_properties(keys),
            None => properties.set_compression(Compression::SNAPPY),
        }
        .build();
        Ok(Self(ArrowWriter::try_new(Vec::new(), schema, Some(properties))?))
    }

    /// The bytes that are ready after `batch`. The writer counts what it has written, so they can be
    /// taken from under it.
    pub(super) fn encode(&mut self, batch: &RecordBatch) -> Result<Vec<u8>> {
        self.0.write(batch)?;
        if self.0.in_progress_size() > MAX_ROW_GROUP_BYTES {
            self.0.flush()?;
        }
        Ok(mem::take(self.0.inner_mut()))
    }

    pub(super) fn finish(&mut self) -> Result<Vec<u8>> {
        self.0.finish()?;
        Ok(mem::take(self.0.inner_mut()))
    }
}
