//! Reads Parquet files into Arrow columns.

use std::io::Read;
use std::iter;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use arrow_array::{ArrayRef, RecordBatch, RecordBatchOptions, RecordBatchReader};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::{DataType, Field, Fields, Schema, TimeUnit};
use bytes::Bytes;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use parquet::basic::{ConvertedType, Type};
use parquet::encryption::decrypt::FileDecryptionProperties;
use parquet::file::reader::{ChunkReader, Length};
use sealstone_operators::MAX_ROWS;
use sealstone_protocol::sql::Keys;
use sealstone_terminal::Progress;

use super::watched::WatchedFile;
use crate::arrays::concat;
use crate::panics::as_error;

const BATCH_ROWS: usize = 1 << 16;

/// Parquet is read from its end, so what comes as a stream is first held whole.
pub(super) enum Storage {
    File(WatchedFile),
    Memory(Bytes),
}

impl Length for Storage {
    fn len(&self) -> u64 {
        match self {
            Self::File(watched) => watched.file.len(),
            Self::Memory(bytes) => Length::len(bytes),
        }
    }
}

impl ChunkReader for Storage {
    type T = Box<dyn Read>;

    fn get_read(&self, start: u64) -> parquet::errors::Result<Self::T> {
        Ok(match self {
            Self::File(watched) => Box::new(watched.file.get_read(start)?),
            Self::Memory(bytes) => Box::new(bytes.get_read(start)?),
        })
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<Bytes> {
        match self {
            Self::File(watched) => watched.file.get_bytes(start, length),
            Self::Memory(bytes) => bytes.get_bytes(start, length),
        }
    }
}

pub(super) struct Reader {
    file: Storage,
    metadata: ArrowReaderMetadata,
    has_keys: bool,
}

impl Reader {
    pub(super) fn open(file: Storage, keys: Option<&Keys>) -> Result<Self> {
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
            let found = ArrowReaderMetadata::load(&file, options.clone())?;
            let roots = found.parquet_schema().root_schema().get_fields();
            let fields = found.schema().fields().iter().zip(roots).map(|(field, root)| {
                // Spark's timestamps reach years that nanoseconds cannot.
                let is_int96 = root.is_primitive() && root.get_physical_type() == Type::INT96;
                Field::clone(field).with_data_type(match field.data_type() {
                    DataType::Timestamp(_, zone) if is_int96 => {
                        DataType::Timestamp(TimeUnit::Microsecond, zone.clone())
                    }
                    other => whole_column_type(other),
                })
            });
            let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
            Ok(ArrowReaderMetadata::try_new(found.metadata().clone(), options.with_schema(schema))?)
        })?;
        Ok(Self { file, metadata, has_keys: keys.is_some() })
    }

    pub(super) fn fields(&self) -> &Fields {
        self.metadata.schema().fields()
    }

    /// The number of rows, and the wanted columns.
    pub(super) fn read(self, wanted: &[bool], path: &Path) -> Result<(usize, Vec<ArrayRef>)> {
        let batches = self.batches(wanted, path)?.collect::<Result<Vec<_>>>()?;
        let rows = batches.iter().map(RecordBatch::num_rows).sum();
        let concatenate = |column| {
            let parts: Vec<_> = batches.iter().map(|batch| &**batch.column(column)).collect();
            concat(&parts)
        };
        Ok((
            rows,
            as_error("it is damaged", || (0..batches[0].num_columns()).map(concatenate).collect())?,
        ))
    }

    /// The wanted columns, starting with a batch that has no rows.
    pub(super) fn batches(
        self,
        wanted: &[bool],
        path: &Path,
    ) -> Result<impl Iterator<Item = Result<RecordBatch>> + use<>> {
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
        let projection = ProjectionMask::roots(self.metadata.parquet_schema(), roots);
        let fault = if self.has_keys {
            "a key is wrong or missing, or it has been altered"
        } else {
            "it is damaged"
        };
        let watched = match &self.file {
            Storage::File(watched) => Some(watched.clone()),
            Storage::Memory(_) => None,
        };
        let mut batches = as_error(fault, || {
            let builder =
                ParquetRecordBatchReaderBuilder::new_with_metadata(self.file, self.metadata);
            Ok(builder.with_projection(projection).with_batch_size(BATCH_ROWS).build()?)
        })?;
        let (empty, mut rows) = (RecordBatch::new_empty(batches.schema()), 0);
        let next = move || {
            let batch = as_error(fault, || match batches.next().transpose() {
                Err(error) if self.has_keys => Err(error).context(fault),
                batch => Ok(batch?),
            });
            let checked = watched.iter().try_for_each(WatchedFile::check);
            checked.map_err(Into::into).and(batch).transpose().map(|batch| {
                let batch = batch?;
                rows += batch.num_rows();
                ensure!(rows <= MAX_ROWS, "it has more rows than the limit of {MAX_ROWS}");
                progress.advance(batch.num_rows());
                Ok(batch)
            })
        };
        Ok([Ok(empty)]
            .into_iter()
            .chain(iter::from_fn(next))
            .map(|batch| with_parquet_types(batch?)))
    }
}

/// Converts the columns that only Arrow would know for dates or times if they were written again.
fn with_parquet_types(batch: RecordBatch) -> Result<RecordBatch> {
    let convert = |(field, array): (&Arc<Field>, &ArrayRef)| {
        let data_type = match field.data_type() {
            DataType::Date64 => DataType::Date32,
            DataType::Timestamp(TimeUnit::Second, zone) => {
                DataType::Timestamp(TimeUnit::Millisecond, zone.clone())
            }
            _ => return Ok((field.clone(), array.clone())),
        };
        let array = cast_with_options(
            array,
            &data_type,
            &CastOptions { safe: false, ..CastOptions::default() },
        )?;
        Ok((Arc::new(Field::clone(field).with_data_type(data_type)), array))
    };
    let pairs = batch.schema_ref().fields().iter().zip(batch.columns());
    let (fields, arrays): (Vec<_>, _) = pairs.map(convert).collect::<Result<_>>()?;
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(Arc::new(Schema::new(fields)), arrays, &options)?)
}

/// The Arrow type that holds the same Parquet column in one array of any size.
fn whole_column_type(data_type: &DataType) -> DataType {
    match data_type {
        DataType::Utf8 | DataType::Utf8View => DataType::LargeUtf8,
        DataType::Binary | DataType::BinaryView => DataType::LargeBinary,
        DataType::Dictionary(_, values) => whole_column_type(values),
        other => other.clone(),
    }
}
