//! Reads Parquet files into Arrow columns.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};
use arrow_array::{ArrayRef, RecordBatchReader, new_empty_array};
use arrow_schema::{DataType, Field, Fields, Schema, TimeUnit};
use bytes::Bytes;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use parquet::basic::{ConvertedType, Type};
use parquet::file::reader::{ChunkReader, Length};
use sealstone_operators::MAX_ROWS;

use crate::panics::as_error;
use crate::progress::Progress;

const BATCH_ROWS: usize = 1 << 16;

/// Parquet is read from its end, so what comes as a stream is first held whole.
pub(super) enum Storage {
    File(File),
    Memory(Bytes),
}

impl Length for Storage {
    fn len(&self) -> u64 {
        match self {
            Self::File(file) => file.len(),
            Self::Memory(bytes) => Length::len(bytes),
        }
    }
}

impl ChunkReader for Storage {
    type T = Box<dyn Read>;

    fn get_read(&self, start: u64) -> parquet::errors::Result<Self::T> {
        Ok(match self {
            Self::File(file) => Box::new(file.get_read(start)?),
            Self::Memory(bytes) => Box::new(bytes.get_read(start)?),
        })
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<Bytes> {
        match self {
            Self::File(file) => file.get_bytes(start, length),
            Self::Memory(bytes) => bytes.get_bytes(start, length),
        }
    }
}

pub(super) struct Reader {
    file: Storage,
    metadata: ArrowReaderMetadata,
}

impl Reader {
    pub(super) fn open(file: Storage) -> Result<Self> {
        let metadata = as_error("it is damaged", || {
            let found = ArrowReaderMetadata::load(&file, ArrowReaderOptions::new())?;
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
            let options = ArrowReaderOptions::new().with_schema(schema);
            Ok(ArrowReaderMetadata::try_new(found.metadata().clone(), options)?)
        })?;
        Ok(Self { file, metadata })
    }

    pub(super) fn fields(&self) -> &Fields {
        self.metadata.schema().fields()
    }

    /// The number of rows, and the wanted columns.
    pub(super) fn read(self, wanted: &[bool], path: &Path) -> Result<(usize, Vec<ArrayRef>)> {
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
            ensure!(!(is_encrypted && is_wanted), "column {} is encrypted", leaf.path());
        }
        let total = self.metadata.metadata().file_metadata().num_rows().try_into().ok();
        let progress = Progress::of_rows(format_args!("reading {}", path.display()), total);
        let roots = (0..wanted.len()).filter(|&index| wanted[index]);
        let projection = ProjectionMask::roots(self.metadata.parquet_schema(), roots);
        as_error("it is damaged", || {
            let batches =
                ParquetRecordBatchReaderBuilder::new_with_metadata(self.file, self.metadata)
                    .with_projection(projection)
                    .with_batch_size(BATCH_ROWS)
                    .build()?;
            let schema = batches.schema();
            let start = |field: &Arc<Field>| vec![new_empty_array(field.data_type())];
            let mut columns: Vec<_> = schema.fields().iter().map(start).collect();
            let mut rows = 0;
            for batch in batches {
                let batch = batch?;
                columns
                    .iter_mut()
                    .zip(batch.columns())
                    .for_each(|(all, part)| all.push(part.clone()));
                rows += batch.num_rows();
                ensure!(rows <= MAX_ROWS, "it has more rows than the limit of {MAX_ROWS}");
                progress.advance(batch.num_rows());
            }
            let concatenate = |parts: Vec<ArrayRef>| {
                let parts: Vec<_> = parts.iter().map(|part| &**part).collect();
                let whole = arrow_select::concat::concat(&parts)?;
                // Only Arrow would know these for dates if they were written out again.
                let is_date64 = whole.data_type() == &DataType::Date64;
                Ok(if is_date64 { arrow_cast::cast(&whole, &DataType::Date32)? } else { whole })
            };
            Ok((rows, columns.into_iter().map(concatenate).collect::<Result<_>>()?))
        })
    }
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
