//! Reads Parquet files into Arrow columns.

use std::fs::File;
use std::sync::Arc;

use anyhow::{Result, ensure};
use arrow_array::{ArrayRef, RecordBatchReader, new_empty_array};
use arrow_schema::{DataType, Field, Fields, Schema, TimeUnit};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use parquet::basic::{ConvertedType, Type};

use crate::panics::as_error;

const BATCH_ROWS: usize = 1 << 16;

pub(super) struct Reader {
    file: File,
    metadata: ArrowReaderMetadata,
}

impl Reader {
    pub(super) fn open(file: File) -> Result<Self> {
        ensure!(file.metadata()?.is_file(), "Parquet must be a file, not a pipe");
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

    pub(super) fn fields(&self) -> Fields {
        self.metadata.schema().fields().clone()
    }

    pub(super) fn read(self, wanted: &[bool]) -> Result<Vec<ArrayRef>> {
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
        }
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
            for batch in batches {
                columns
                    .iter_mut()
                    .zip(batch?.columns())
                    .for_each(|(all, part)| all.push(part.clone()));
            }
            let concatenate = |parts: Vec<ArrayRef>| {
                let parts: Vec<_> = parts.iter().map(|part| &**part).collect();
                let whole = arrow_select::concat::concat(&parts)?;
                // Only Arrow would know these for dates if they were written out again.
                let is_date64 = whole.data_type() == &DataType::Date64;
                Ok(if is_date64 { arrow_cast::cast(&whole, &DataType::Date32)? } else { whole })
            };
            columns.into_iter().map(concatenate).collect()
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
