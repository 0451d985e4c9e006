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
use parquet::file::properties::{WriterProperties, WriterPropertiesBuilder};
use sealstone_engine::annotations;

use super::encodings;
use super::picks::distinct_names;
use crate::arrays::bytes_of;
use crate::field_metadata;

/// A reader takes a row group at a time on each thread, and best keeps one chunk in its cache.
const ROW_GROUP_ROWS: usize = 1 << 17;
/// A row group is held in memory until it is complete, and so is the sample that encodings are chosen from.
const MAX_ROW_GROUP_BYTES: usize = 64 << 20;

/// A folder of many parts can have a notice for each.
const MAX_DECISIONS: usize = 20;

/// How pages are encoded and compressed.
#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
#[expect(missing_docs, reason = "they are named as in Parquet")]
pub enum Codec {
    // For each column, what decodes fastest. A doc comment would turn `--help` into its long form.
    Auto,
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
    schema: SchemaRef,
    properties: WriterPropertiesBuilder,
    annotations: Vec<KeyValue>,
    /// Absent while the encodings are yet to be chosen.
    writer: Option<ArrowWriter<Vec<u8>>>,
    /// The rows so far, until then.
    sample: Vec<RecordBatch>,
    sample_rows: usize,
    sample_bytes: usize,
}

impl Parquet {
    /// A name that `schema` has twice is changed as a join would change it.
    pub(super) fn new(
        schema: &Schema,
        Pages { codec, encryption, decisions }: &Pages,
    ) -> Result<Self> {
        let compression = match codec {
            Codec::None => Compression::UNCOMPRESSED,
            // `Auto` chooses nothing for nested columns, which no query reads.
            Codec::Auto | Codec::Snappy => Compression::SNAPPY,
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
        let new_writer =
            || ArrowWriter::try_new(Vec::new(), schema.clone(), Some(properties.clone().build()));
        let writer = (*codec != Codec::Auto).then(new_writer).transpose()?;
        let numbers = schema.fields().iter().enumerate().filter_map(|(position, field)| {
            Some(annotations::line(position, field_metadata::number(field)?, ""))
        });
        let numbers = String::from_iter(numbers);
        let mut parquet = Self {
            schema,
            properties,
            annotations: Vec::new(),
            writer,
            sample: Vec::new(),
            sample_rows: 0,
            sample_bytes: 0,
        };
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
            self.annotations.push(KeyValue::new(key.into(), value));
        }
    }

    /// The bytes that are ready after `batch`. The writer counts what it has written, so they can be
    /// taken from under it.
    pub(super) fn encode(&mut self, batch: &RecordBatch) -> Result<Vec<u8>> {
        let mut batch = RecordBatch::try_new(self.schema.clone(), batch.columns().into())?;
        if self.writer.is_none() {
            let rows = batch.num_rows().min(ROW_GROUP_ROWS - self.sample_rows);
            let sampled = batch.slice(0, rows);
            batch = batch.slice(rows, batch.num_rows() - rows);
            self.sample_rows += rows;
            self.sample_bytes += sampled.columns().iter().map(bytes_of).sum::<usize>();
            self.sample.push(sampled);
            if self.sample_rows < ROW_GROUP_ROWS && self.sample_bytes < MAX_ROW_GROUP_BYTES {
                return Ok(Vec::new());
            }
        }
        let writer = self.writer(false)?;
        writer.write(&batch)?;
        if writer.in_progress_size() > MAX_ROW_GROUP_BYTES {
            writer.flush()?;
        }
        Ok(mem::take(writer.inner_mut()))
    }

    /// The bytes that are ready once the row group in progress has been ended.
    pub(super) fn flush(&mut self) -> Result<Vec<u8>> {
        let writer = self.writer(false)?;
        writer.flush()?;
        Ok(mem::take(writer.inner_mut()))
    }

    pub(super) fn finish(&mut self) -> Result<Vec<u8>> {
        let annotations = mem::take(&mut self.annotations);
        let writer = self.writer(true)?;
        annotations.into_iter().for_each(|pair| writer.append_key_value_metadata(pair));
        writer.finish()?;
        Ok(mem::take(writer.inner_mut()))
    }

    /// Ends the sampling, if that is still going on. `has_all_rows` says that no more will come.
    fn writer(&mut self, has_all_rows: bool) -> Result<&mut ArrowWriter<Vec<u8>>> {
        match &mut self.writer {
            Some(writer) => Ok(writer),
            absent => {
                let sample = mem::take(&mut self.sample);
                let properties = self.properties.clone();
                let properties =
                    encodings::choose(properties, &self.schema, &sample, has_all_rows)?.build();
                let mut writer =
                    ArrowWriter::try_new(Vec::new(), self.schema.clone(), Some(properties))?;
                sample.into_iter().try_for_each(|batch| writer.write(&batch))?;
                Ok(absent.insert(writer))
            }
        }
    }
}
