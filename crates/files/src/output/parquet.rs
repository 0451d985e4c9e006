//! Writes Parquet.

use std::mem;
use std::sync::Arc;

use anyhow::Result;
use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use clap::ValueEnum;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::encryption::encrypt::FileEncryptionProperties;
use parquet::file::properties::WriterProperties;

/// A reader takes a row group at a time on each thread, and best keeps one chunk in its cache.
const ROW_GROUP_ROWS: usize = 1 << 17;
/// A row group is held in memory until it is complete.
const MAX_ROW_GROUP_BYTES: usize = 128 << 20;

/// How pages are compressed.
#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
#[expect(missing_docs, reason = "they are named as in Parquet")]
pub enum Codec {
    None,
    #[default]
    Snappy,
    Lz4,
    Zstd,
    Gzip,
}

/// How pages are stored.
#[derive(Clone, Default)]
pub struct Pages {
    /// Their compression.
    pub codec: Codec,
    /// Their keys, unless they are plain.
    pub encryption: Option<Arc<FileEncryptionProperties>>,
}

impl Pages {
    /// A whole file that holds `batch`.
    pub fn file_of(&self, batch: &RecordBatch) -> Result<Vec<u8>> {
        let mut parquet = Parquet::new(batch.schema(), self)?;
        Ok([parquet.encode(batch)?, parquet.finish()?].concat())
    }
}

pub(super) struct Parquet(ArrowWriter<Vec<u8>>);

impl Parquet {
    pub(super) fn new(schema: SchemaRef, Pages { codec, encryption }: &Pages) -> Result<Self> {
        let compression = match codec {
            Codec::None => Compression::UNCOMPRESSED,
            Codec::Snappy => Compression::SNAPPY,
            Codec::Lz4 => Compression::LZ4_RAW,
            Codec::Zstd => Compression::ZSTD(Default::default()),
            Codec::Gzip => Compression::GZIP(Default::default()),
        };
        let mut properties = WriterProperties::builder()
            .set_max_row_group_row_count(Some(ROW_GROUP_ROWS))
            .set_compression(compression)
            .set_dictionary_enabled(*codec != Codec::None);
        if let Some(keys) = encryption {
            properties = properties.with_file_encryption_properties(keys.clone());
        }
        Ok(Self(ArrowWriter::try_new(Vec::new(), schema, Some(properties.build()))?))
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
