//! Parquet through the `parquet` crate.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use arrow_array::{RecordBatch, RecordBatchOptions};
use arrow_schema::{DataType, Field, Fields, Schema, TimeUnit};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use parquet::basic::{ConvertedType, Encoding, Type};
use parquet::encryption::decrypt::FileDecryptionProperties;
use parquet::file::metadata::ColumnChunkMetaData;
use sealstone_protocol::sql::Keys;
use sealstone_runtime::OnBatch;
use sealstone_terminal::Progress;

use super::Storage;
use crate::dictionary::cast_or_keep;
use crate::panics::as_error;
use crate::slices::{SLICE_BYTES, SLICE_ROWS};

/// The most rows of a batch, if nothing says how long they are.
const BLIND_BATCH_ROWS: usize = 256;

pub(in crate::input) struct Footer {
    metadata: ArrowReaderMetadata,
    /// As they are in the batches.
    pub(super) fields: Fields,
    has_keys: bool,
}

impl Footer {
    pub(super) fn read(file: &Storage, keys: Option<&Keys>) -> Result<Self> {
        let mut options = ArrowReaderOptions::new();
        if let Some(Keys { footer, columns, aad_prefix }) = keys {
            let mut all = FileDecryptionProperties::builder(footer.bytes().into());
            all = columns
                .iter()
                .fold(all, |all, (name, key)| all.with_column_key(name, key.bytes().into()));
            all = aad_prefix.iter().cloned().fold(all, |all, prefix| all.with_aad_prefix(prefix));
            options = options.with_file_decryption_properties(all.build()?);
        }
        let metadata = as_error("it is damaged", || {
            let found = ArrowReaderMetadata::load(file, options.clone())?;
            let roots = found.parquet_schema().root_schema().get_fields();
            let fields = found.schema().fields().iter().zip(roots).map(|(field, root)| {
                // Spark's timestamps reach years that nanoseconds cannot.
                let is_int96 = root.is_primitive() && root.get_physical_type() == Type::INT96;
                Field::clone(field).with_data_type(match field.data_type() {
                    DataType::Timestamp(_, zone) if is_int96 => {
                        DataType::Timestamp(TimeUnit::Microsecond, zone.clone())
                    }
                    other => decoded_type(other),
                })
            });
            let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
            Ok(ArrowReaderMetadata::try_new(found.metadata().clone(), options.with_schema(schema))?)
        })?;
        let fields = metadata.schema().fields().iter();
        let fields = fields
            .map(|field| Field::clone(field).with_data_type(writable_type(field.data_type())));
        Ok(Self { fields: fields.collect(), metadata, has_keys: keys.is_some() })
    }

    pub(super) fn annotation(&self, key: &str) -> Option<&str> {
        let all = self.metadata.metadata().file_metadata().key_value_metadata()?;
        all.iter().rfind(|pair| pair.key == key)?.value.as_deref()
    }

    pub(super) fn has_parquet_type(&self, position: usize) -> bool {
        use DataType::{Date64, Duration, FixedSizeBinary, Time32, Timestamp};
        !matches!(
            self.metadata.schema().field(position).data_type(),
            Date64 | Duration(_) | FixedSizeBinary(_) | Time32(_) | Timestamp(TimeUnit::Second, _)
        )
    }

    pub(super) fn read_rows(
        &self,
        file: Storage,
        wanted: &[bool],
        path: &Path,
        on_batch: OnBatch<'_>,
    ) -> Result<()> {
        let schema = self.metadata.parquet_schema();
        for (index, leaf) in schema.columns().iter().enumerate() {
            // Arrow would keep either the months or the days.
            let is_lossy = leaf.converted_type() == ConvertedType::INTERVAL;
            let is_wanted = wanted[schema.get_column_root_idx(index)];
            ensure!(
                !(is_lossy && is_wanted),
                "column {} holds intervals, which are not supported",
                leaf.path()
            );
            let mut groups = self.metadata.metadata().row_groups().iter();
            let is_encrypted = groups.any(|group| group.column(index).crypto_metadata().is_some());
            ensure!(
                self.has_keys || !(is_encrypted && is_wanted),
                "column {} is encrypted",
                leaf.path()
            );
        }
        let total = self.metadata.metadata().file_metadata().num_rows().try_into().ok();
        let progress = Progress::of_rows(format_args!("reading {}", path.display()), total);
        let roots = (0..wanted.len()).filter(|&index| wanted[index]);
        let projection = ProjectionMask::roots(schema, roots.clone());
        let batch_rows = self.batch_rows(&projection);
        let fault = if self.has_keys {
            "a key is wrong or missing, or it has been altered"
        } else {
            "it is damaged"
        };
        let mut batches = as_error(fault, || {
            let builder =
                ParquetRecordBatchReaderBuilder::new_with_metadata(file, self.metadata.clone());
            Ok(builder.with_projection(projection).with_batch_size(batch_rows).build()?)
        })?;
        let fields = Vec::from_iter(roots.map(|index| &self.fields[index]));
        let mut next = || match batches.next().transpose() {
            Err(error) if self.has_keys => Err(error).context(fault),
            batch => Ok(batch?),
        };
        while let Some(batch) = as_error(fault, &mut next)? {
            progress.advance(batch.num_rows());
            let arrays = batch
                .columns()
                .iter()
                .zip(&fields)
                .map(|(array, field)| cast_or_keep(array, field.data_type()));
            let arrays = arrays.collect::<Result<Vec<_>>>()?;
            let as_read = fields.iter().zip(&arrays).map(|(field, array)| {
                Field::clone(field).with_data_type(array.data_type().clone())
            });
            let schema = Arc::new(Schema::new(Fields::from_iter(as_read)));
            let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
            on_batch(RecordBatch::try_new_with_options(schema, arrays, &options)?)?;
        }
        Ok(())
    }

    /// The rows that make a slice, on average, in the row group where they are longest.
    fn batch_rows(&self, projection: &ProjectionMask) -> usize {
        let groups = self.metadata.metadata().row_groups().iter();
        let each = groups.filter(|group| group.num_rows() > 0).map(|group| {
            let rows = group.num_rows() as usize;
            let chunks = group.columns().iter().enumerate();
            let wanted = chunks.filter(|&(leaf, _)| projection.leaf_included(leaf));
            let row_bytes = wanted.map(|(_, chunk)| decoded_row_bytes(chunk, rows));
            SLICE_BYTES / row_bytes.fold(1, usize::saturating_add)
        });
        each.min().unwrap_or(1).clamp(1, SLICE_ROWS)
    }
}

/// The mean length of the `rows` of `chunk` once they are decoded, as far as the footer tells.
fn decoded_row_bytes(chunk: &ColumnChunkMetaData, rows: usize) -> usize {
    let size = |number: i64| usize::try_from(number).unwrap_or(0);
    let column = chunk.column_descr();
    let value_bytes = match column.physical_type() {
        Type::FIXED_LEN_BYTE_ARRAY => size(column.type_length().into()),
        _ => size_of::<u64>(),
    };
    let stored_bytes = size(chunk.uncompressed_size());
    let of_values = size(chunk.num_values()).saturating_mul(value_bytes);
    let row_bytes = stored_bytes.max(of_values).div_ceil(rows);
    // Views share a dictionary's values. Shared prefixes are copied, and so is the text within a list.
    let is_nested = column.max_rep_level() > 0 || column.path().parts().len() > 1;
    let is_copied = is_nested || chunk.encodings().any(|one| one == Encoding::DELTA_BYTE_ARRAY);
    if column.physical_type() != Type::BYTE_ARRAY || !is_copied {
        return row_bytes;
    }
    row_bytes.saturating_add(match chunk.unencoded_byte_array_data_bytes() {
        Some(bytes) => size(bytes) / rows,
        // No value is longer than its chunk.
        None => stored_bytes.min(SLICE_BYTES / BLIND_BATCH_ROWS),
    })
}

/// The type that holds a decoded column in one array of any size. For a type that only Arrow would know
/// for dates or times if it were written again, it is one that Parquet has.
fn writable_type(data_type: &DataType) -> DataType {
    match data_type {
        DataType::Utf8View => DataType::LargeUtf8,
        DataType::BinaryView => DataType::LargeBinary,
        DataType::Date64 => DataType::Date32,
        DataType::Timestamp(TimeUnit::Second, zone) => {
            DataType::Timestamp(TimeUnit::Millisecond, zone.clone())
        }
        other => other.clone(),
    }
}

/// The type to decode a column as. Views copy no value, however many rows share it.
fn decoded_type(data_type: &DataType) -> DataType {
    match data_type {
        DataType::Utf8 | DataType::LargeUtf8 => DataType::Utf8View,
        DataType::Binary | DataType::LargeBinary => DataType::BinaryView,
        DataType::Dictionary(_, values) => decoded_type(values),
        other => other.clone(),
    }
}
