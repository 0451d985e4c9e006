//! Writes Parquet.

use std::mem;
use std::sync::Arc;

use anyhow::Result;
use arrow_array::RecordBatch;
use arrow_schema::{Field, Schema, SchemaRef};
use clap::ValueEnum;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::encryption::encrypt::FileEncryptionProperties;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::WriterProperties;
use sealstone_engine::annotations;

use super::picks::distinct_names;
use crate::field_metadata;

/// A reader takes a row group at a time on each thread, and best keeps one chunk in its cache.
const ROW_GROUP_ROWS: usize = 1 << 17;
/// A row group is held in memory until it is complete.
const MAX_ROW_GROUP_BYTES: usize = 128 << 20;

/// A folder of many parts can have a notice for each.
const MAX_DECISIONS: usize = 20;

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
    /// What has been decided about the files that the rows come from.
    pub decisions: Vec<String>,
}

impl Pages {
    /// A whole file that holds `batch`.
    pub fn file_of(&self, batch: &RecordBatch) -> Result<Vec<u8>> {
        let mut parquet = Parquet::new(batch.schema_ref(), self)?;
        Ok([parquet.encode(batch)?, parquet.finish()?].concat())
    }
}

pub(super) struct Parquet {
    writer: ArrowWriter<Vec<u8>>,
    schema: SchemaRef,
}

impl Parquet {
    /// A name that `schema` has twice is changed as a join would change it.
    pub(super) fn new(
        schema: &Schema,
        Pages { codec, encryption, decisions }: &Pages,
    ) -> Result<Self> {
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
        let names = distinct_names(&Vec::from_iter(
            schema.fields().iter().map(|field| (&**field.name(), true)),
        ));
        let fields = schema
            .fields()
            .iter()
            .zip(names)
            .map(|(field, name)| Field::clone(field).with_name(name));
        let schema = Arc::new(Schema::new(Vec::from_iter(fields)));
        let writer = ArrowWriter::try_new(Vec::new(), schema.clone(), Some(properties.build()))?;
        let numbers = schema.fields().iter().enumerate().filter_map(|(position, field)| {
            Some(annotations::line(position, field_metadata::number(field)?, ""))
        });
        let numbers = String::from_iter(numbers);
        let mut parquet = Self { writer, schema };
        parquet.annotate(annotations::NUMBERS, numbers);
        parquet.annotate(
            field_metadata::NOTE,
            decisions[..decisions.len().min(MAX_DECISIONS)].join("\n"),
        );
        Ok(parquet)
    }

    /// Leaves `value` in the footer, unless it is empty.
    pub(super) fn annotate(&mut self, key: &str, value: String) {
        if !value.is_empty() {
            self.writer.append_key_value_metadata(KeyValue::new(key.into(), value));
        }
    }

    /// The bytes that are ready after `batch`. The writer counts what it has written, so they can be
    /// taken from under it.
    pub(super) fn encode(&mut self, batch: &RecordBatch) -> Result<Vec<u8>> {
        self.writer.write(&RecordBatch::try_new(self.schema.clone(), batch.columns().into())?)?;
        if self.writer.in_progress_size() > MAX_ROW_GROUP_BYTES {
            self.writer.flush()?;
        }
        Ok(mem::take(self.writer.inner_mut()))
    }

    /// The bytes that are ready once the row group in progress has been ended.
    pub(super) fn flush(&mut self) -> Result<Vec<u8>> {
        self.writer.flush()?;
        Ok(mem::take(self.writer.inner_mut()))
    }

    pub(super) fn finish(&mut self) -> Result<Vec<u8>> {
        self.writer.finish()?;
        Ok(mem::take(self.writer.inner_mut()))
    }
}
