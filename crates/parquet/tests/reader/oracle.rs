//! A column as either reader gives it, in one form.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Float64Type};
use arrow_array::{Array, ArrayRef};
use arrow_cast::cast;
use arrow_schema::{DataType, Schema, TimeUnit};
use bytes::Bytes;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::basic::Type;
use parquet::encryption::decrypt::FileDecryptionProperties;
use sealstone_columnar::Values;
use sealstone_operators::Context;
use sealstone_parquet::{Result, Table};
use sealstone_protocol::sql::Keys;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Cell {
    Null,
    Exact(i128),
    /// The bits, which are the same for every NaN.
    Float(u64),
    Bytes(Vec<u8>),
}

impl Cell {
    pub(crate) fn float(value: f64) -> Self {
        Self::Float(if value.is_nan() { u64::MAX } else { value.to_bits() })
    }
}

pub(crate) fn open<'a>(
    file: &'a &'a [u8],
    keys: Option<&'a Keys>,
    context: &Context<'_>,
) -> Result<Table<'a>> {
    let mut table = Table::new(context.memory());
    table.push(file, keys).and(Ok(table))
}

/// Reading in stretches, and leaving some out, must give the same as reading at once.
pub(crate) fn ours(table: &Table<'_>, column: usize, context: &Context<'_>) -> Result<Vec<Cell>> {
    let mut all = Vec::new();
    for group in table.row_groups() {
        let whole = cells_of(table.reader(group, column, context.isa())?.read(0..group.rows)?);
        let step = group.rows / 7 + 1;
        let mut reader = table.reader(group, column, context.isa())?;
        for start in [0, 1, 4, 5, 6].map(|index| index * step) {
            let rows = start.min(group.rows)..group.rows.min(start + step);
            assert!(cells_of(reader.read(rows.clone())?) == whole[rows]);
        }
        all.extend(whole);
    }
    Ok(all)
}

fn cells_of(array: sealstone_columnar::Array<'_>) -> Vec<Cell> {
    let cell = |row: usize| match array.values {
        _ if !array.is_valid(row) => Cell::Null,
        Values::F32(all) => Cell::float(all[array.position(row)].into()),
        Values::F64(all) => Cell::float(all[array.position(row)]),
        Values::Text(all) => Cell::Bytes(all.get(array.position(row)).into()),
        exact => Cell::Exact(exact.cell(array.position(row))),
    };
    (0..array.rows()).map(cell).collect()
}

/// `None` if the `parquet` crate cannot read the column.
pub(crate) fn theirs(file: &[u8], keys: Option<&Keys>, column: usize) -> Option<Vec<Cell>> {
    let mut options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    if let Some(Keys { footer, columns, aad_prefix }) = keys {
        let mut builder = FileDecryptionProperties::builder(footer.bytes().into());
        builder = columns
            .iter()
            .fold(builder, |all, (name, key)| all.with_column_key(name, key.bytes().into()));
        builder =
            aad_prefix.iter().fold(builder, |all, prefix| all.with_aad_prefix(prefix.clone()));
        options = options.with_file_decryption_properties(builder.build().unwrap());
    }
    let open = |options| {
        ParquetRecordBatchReaderBuilder::try_new_with_options(Bytes::copy_from_slice(file), options)
    };
    let mut reader = open(options.clone()).ok()?;
    if reader.parquet_schema().root_schema().get_fields()[column].get_physical_type() == Type::INT96
    {
        let mut fields = reader.schema().fields().to_vec();
        let micros = DataType::Timestamp(TimeUnit::Microsecond, None);
        fields[column] = Arc::new((*fields[column]).clone().with_data_type(micros));
        reader = open(options.with_schema(Arc::new(Schema::new(fields)))).ok()?;
    }
    let projection = ProjectionMask::roots(reader.parquet_schema(), [column]);
    let batches =
        reader.with_projection(projection).build().ok()?.collect::<Result<Vec<_>, _>>().ok()?;
    Some(batches.iter().flat_map(|batch| cells(batch.column(0))).collect())
}

pub(crate) fn cells(array: &ArrayRef) -> Vec<Cell> {
    fn all<T>(values: impl IntoIterator<Item = Option<T>>, cell: impl Fn(T) -> Cell) -> Vec<Cell> {
        values.into_iter().map(|value| value.map_or(Cell::Null, &cell)).collect()
    }
    let exact = |scale| {
        all(
            cast(array, &DataType::Decimal128(38, scale)).unwrap().as_primitive::<Decimal128Type>(),
            Cell::Exact,
        )
    };
    match *array.data_type() {
        DataType::Null => vec![Cell::Null; array.len()],
        DataType::Boolean | DataType::Time32(_) => cells(&cast(array, &DataType::Int32).unwrap()),
        ref time if time.is_temporal() => cells(&cast(array, &DataType::Int64).unwrap()),
        DataType::Decimal32(_, scale)
        | DataType::Decimal64(_, scale)
        | DataType::Decimal128(_, scale)
        | DataType::Decimal256(_, scale) => exact(scale),
        ref integer if integer.is_integer() => exact(0),
        ref float if float.is_floating() => {
            all(cast(array, &DataType::Float64).unwrap().as_primitive::<Float64Type>(), Cell::float)
        }
        _ => all(cast(array, &DataType::Binary).unwrap().as_binary::<i32>(), |bytes| {
            Cell::Bytes(bytes.into())
        }),
    }
}
