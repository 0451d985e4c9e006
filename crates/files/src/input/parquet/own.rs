//! Parquet through the enclave's reader.

use std::sync::Arc;

use anyhow::{Context as _, Result, bail};
use arrow_array::{
    ArrayRef, BooleanArray, LargeBinaryArray, PrimitiveArray, RecordBatch, RecordBatchOptions,
    make_array, types,
};
use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow_schema::{DataType, Field, Fields, Schema, TimeUnit};
use sealstone_operators::Context;
use sealstone_parquet::{Column, Kind, RowGroup, Strings, Table, Values};
use sealstone_runtime::OnBatch;
use sealstone_terminal::quote;

use crate::arrays::cast;

/// `table` has one file.
pub(super) fn fields(table: &Table<'_>) -> Result<Fields> {
    Ok(batch(table, &[], &vec![true; table.schemas()[0].len()])?.schema_ref().fields().clone())
}

/// Passes on a batch for each row group.
pub(super) fn read_rows(table: &Table<'_>, wanted: &[bool], on_batch: OnBatch<'_>) -> Result<()> {
    table.row_groups().try_for_each(|group| on_batch(batch(table, &[group], wanted)?))
}

fn batch(table: &Table<'_>, groups: &[RowGroup], wanted: &[bool]) -> Result<RecordBatch> {
    let (mut fields, mut arrays) = (Vec::new(), Vec::new());
    for (index, field) in table.schemas()[0].iter().enumerate().filter(|&(index, _)| wanted[index])
    {
        let read = || to_arrow(table.read(0, index, groups, &Context::default())?, field.kind);
        let array = read().with_context(|| format!("cannot read column {}", quote(&field.name)))?;
        fields.push(Field::new(&field.name, array.data_type().clone(), true));
        arrays.push(array);
    }
    let options =
        RecordBatchOptions::new().with_row_count(Some(groups.iter().map(|group| group.rows).sum()));
    Ok(RecordBatch::try_new_with_options(Arc::new(Schema::new(fields)), arrays, &options)?)
}

fn to_arrow(Column { values, validity }: Column, kind: Kind) -> Result<ArrayRef> {
    fn numbers<T: arrow_array::ArrowPrimitiveType>(values: &[T::Native]) -> ArrayRef {
        Arc::new(PrimitiveArray::<T>::from_iter_values(values.iter().copied()))
    }
    let stored = match values {
        Values::Boolean(values) => Arc::new(BooleanArray::from(BooleanBuffer::from_iter(
            values.iter().map(|&bit| bit == 1),
        ))),
        Values::I32(values) => numbers::<types::Int32Type>(&values),
        Values::I64(values) => numbers::<types::Int64Type>(&values),
        Values::I128(values) => numbers::<types::Decimal128Type>(&values),
        Values::U32(values) => numbers::<types::UInt32Type>(&values),
        Values::U64(values) => numbers::<types::UInt64Type>(&values),
        Values::F32(values) => numbers::<types::Float32Type>(&values),
        Values::F64(values) => numbers::<types::Float64Type>(&values),
        Values::Strings(Strings { codes, offsets, bytes }) => {
            let string = |row: usize| {
                let index = codes.as_ref().map_or(row, |codes| codes[row] as usize);
                &bytes[offsets[index] as usize..offsets[index + 1] as usize]
            };
            let rows = codes.as_ref().map_or(offsets.len() - 1, |codes| codes.len());
            Arc::new(LargeBinaryArray::from_iter_values((0..rows).map(string)))
        }
    };
    let data_type = match (kind, stored.data_type()) {
        (Kind::Date, _) => DataType::Date32,
        (Kind::Timestamp { nanos_per_unit, is_utc }, _) => {
            let unit = match nanos_per_unit {
                1 => TimeUnit::Nanosecond,
                1000 => TimeUnit::Microsecond,
                _ => TimeUnit::Millisecond,
            };
            DataType::Timestamp(unit, is_utc.then(|| "UTC".into()))
        }
        (Kind::Decimal { precision: precision @ 1..=38, scale }, stored) if scale <= precision => {
            match stored {
                DataType::Int32 => DataType::Decimal32(precision.min(9), scale as i8),
                DataType::Int64 => DataType::Decimal64(precision.min(18), scale as i8),
                _ => DataType::Decimal128(precision, scale as i8),
            }
        }
        (Kind::Decimal { .. } | Kind::Time | Kind::Interval, _) => {
            bail!("it holds times of day, intervals or decimals of over 38 digits")
        }
        (_, same) => same.clone(),
    };
    let nulls = validity.map(|bits| {
        NullBuffer::new(BooleanBuffer::new(Buffer::from_slice_ref(bits.words()), 0, bits.len()))
    });
    let array =
        make_array(stored.to_data().into_builder().data_type(data_type).nulls(nulls).build()?);
    if kind == Kind::Text { cast(&array, &DataType::LargeUtf8) } else { Ok(array) }
}
