//! Encrypted Parquet through the enclave's reader, for the files that the `parquet` crate cannot
//! read: those with CTR, with keys of 192 bits, or with checksums.

use std::sync::Arc;

use anyhow::{Context as _, Result, bail};
use arrow_array::{
    ArrayRef, BooleanArray, LargeBinaryArray, PrimitiveArray, RecordBatch, make_array, types,
};
use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::{DataType, TimeUnit};
use sealstone_operators::Context;
use sealstone_parquet::{Column, Kind, Strings, Table, Values};
use sealstone_runtime::OnBatch;
use sealstone_terminal::quote;

/// Passes on an empty batch, and one for each row group.
pub(super) fn stream(
    table: &Table<'_>,
    context: &Context<'_>,
    on_batch: OnBatch<'_>,
) -> Result<()> {
    let groups: Vec<_> = table.row_groups().collect();
    for group in [&[][..]].into_iter().chain(groups.chunks(1)) {
        let column = |(index, field): (usize, &sealstone_parquet::Field)| {
            let read = || to_arrow(table.read(index, group, context)?, field.kind);
            Ok((
                field.name.clone(),
                read().with_context(|| format!("cannot read column {}", quote(&field.name)))?,
                true,
            ))
        };
        let columns = table.fields().iter().enumerate().map(column).collect::<Result<Vec<_>>>()?;
        on_batch(RecordBatch::try_from_iter_with_nullable(columns)?)?;
    }
    Ok(())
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
        (Kind::Timestamp { nanos_per_unit: 1 }, _) => {
            DataType::Timestamp(TimeUnit::Nanosecond, None)
        }
        (Kind::Timestamp { nanos_per_unit: 1000 }, _) => {
            DataType::Timestamp(TimeUnit::Microsecond, None)
        }
        (Kind::Timestamp { .. }, _) => DataType::Timestamp(TimeUnit::Millisecond, None),
        (Kind::Decimal { precision: precision @ 1..=38, scale }, stored) if scale <= precision => {
            match stored {
                DataType::Int32 => DataType::Decimal32(precision.min(9), scale as i8),
                DataType::Int64 => DataType::Decimal64(precision.min(18), scale as i8),
                _ => DataType::Decimal128(precision, scale as i8),
            }
        }
        (Kind::Decimal { .. } | Kind::Time | Kind::Interval, _) => {
            bail!(
                "times of day, intervals and decimals of over 38 digits are not supported with this cipher"
            )
        }
        (_, same) => same.clone(),
    };
    let nulls = validity.map(|bits| {
        NullBuffer::new(BooleanBuffer::new(Buffer::from_slice_ref(bits.words()), 0, bits.len()))
    });
    let array =
        make_array(stored.to_data().into_builder().data_type(data_type).nulls(nulls).build()?);
    let strict = CastOptions { safe: false, ..CastOptions::default() };
    Ok(if kind == Kind::Text {
        cast_with_options(&array, &DataType::LargeUtf8, &strict)?
    } else {
        array
    })
}
