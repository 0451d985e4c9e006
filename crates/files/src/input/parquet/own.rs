//! Parquet through the enclave's reader.

use std::sync::Arc;

use anyhow::{Context as _, Result, bail};
use arrow_array::{
    ArrayRef, BooleanArray, DictionaryArray, LargeBinaryArray, PrimitiveArray, RecordBatch,
    RecordBatchOptions, make_array, types,
};
use arrow_buffer::{BooleanBuffer, NullBuffer};
use arrow_schema::{DataType, Field, Fields, Schema, TimeUnit};
use sealstone_columnar::{Array, Text, Values};
use sealstone_operators::{Isa, Memory};
use sealstone_parquet::{Kind, Table};
use sealstone_runtime::OnBatch;
use sealstone_terminal::quote;

use crate::arrays::cast;
use crate::slices::{SLICE_BYTES, SLICE_ROWS};

/// `table` has one file.
pub(super) fn fields(table: &Table<'_>) -> Result<Fields> {
    let no_text = Arc::new(Text::collect([].into_iter(), &Memory::unlimited())?);
    let field = |field: &sealstone_parquet::Field| {
        let empty = field
            .no_values(&no_text)
            .map_err(Into::into)
            .and_then(|none| to_arrow(Array::of(none), field.kind));
        Ok(Field::new(
            &field.name,
            empty.with_context(|| cannot_read(&field.name))?.data_type().clone(),
            true,
        ))
    };
    table.schemas()[0].iter().map(field).collect()
}

fn cannot_read(name: &str) -> String {
    format!("cannot read column {}", quote(name))
}

/// Passes on batches of about a slice.
pub(super) fn read_rows(table: &Table<'_>, wanted: &[bool], on_batch: OnBatch<'_>) -> Result<()> {
    let fields =
        Vec::from_iter(table.schemas()[0].iter().enumerate().filter(|&(index, _)| wanted[index]));
    for group in table.row_groups() {
        let (mut readers, mut bytes) = (Vec::new(), 1_usize);
        for &(index, field) in &fields {
            readers.push(
                table
                    .reader(group, index, Isa::best())
                    .with_context(|| cannot_read(&field.name))?,
            );
            bytes = bytes.saturating_add(table.plain_bytes(group, index)?);
        }
        let step = (SLICE_BYTES / bytes.div_ceil(group.rows)).clamp(1, SLICE_ROWS);
        for rows in (0..group.rows).step_by(step).map(|start| start..group.rows.min(start + step)) {
            let (mut schema, mut arrays) = (Vec::new(), Vec::new());
            for (reader, (_, field)) in readers.iter_mut().zip(&fields) {
                let mut read = || to_arrow(reader.read(rows.clone())?, field.kind);
                let array = arrays.push_mut(read().with_context(|| cannot_read(&field.name))?);
                schema.push(Field::new(&field.name, array.data_type().clone(), true));
            }
            let options = RecordBatchOptions::new().with_row_count(Some(rows.len()));
            on_batch(RecordBatch::try_new_with_options(
                Arc::new(Schema::new(schema)),
                arrays,
                &options,
            )?)?;
        }
    }
    Ok(())
}

/// Text keeps its dictionary if its rows would be too long without.
fn to_arrow(array: Array<'_>, kind: Kind) -> Result<ArrayRef> {
    fn numbers<T: arrow_array::ArrowPrimitiveType>(
        values: &[T::Native],
        array: Array<'_>,
    ) -> ArrayRef {
        let value = |row| values.get(array.position(row)).copied().unwrap_or_default();
        Arc::new(PrimitiveArray::<T>::from_iter_values((0..array.rows()).map(value)))
    }
    let nulls =
        array.validity.map(|valid| NullBuffer::from_iter(valid.iter().map(|&flag| flag == 1)));
    let rows = 0..array.rows();
    let stored = match array.values {
        Values::I32(values) => numbers::<types::Int32Type>(values, array),
        Values::I64(values) => numbers::<types::Int64Type>(values, array),
        Values::I128(values) => numbers::<types::Decimal128Type>(values, array),
        Values::U32(values) => numbers::<types::UInt32Type>(values, array),
        Values::U64(values) => numbers::<types::UInt64Type>(values, array),
        Values::F32(values) => numbers::<types::Float32Type>(values, array),
        Values::F64(values) => numbers::<types::Float64Type>(values, array),
        Values::Text(text) => {
            let strings = rows.map(|row| text.get(array.position(row)));
            if let Some(codes) = array
                .codes
                .filter(|_| strings.clone().map(<[u8]>::len).sum::<usize>() > 2 * SLICE_BYTES)
            {
                let values = to_arrow(Array::of(array.values), kind)?;
                let keys = PrimitiveArray::<types::UInt32Type>::new(codes.to_vec().into(), nulls);
                return Ok(Arc::new(DictionaryArray::try_new(keys, values)?));
            }
            Arc::new(LargeBinaryArray::from_iter_values(strings))
        }
        flags => Arc::new(BooleanArray::from(BooleanBuffer::from_iter(
            rows.map(|row| flags.cell(array.position(row)) == 1),
        ))),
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
    let array =
        make_array(stored.to_data().into_builder().data_type(data_type).nulls(nulls).build()?);
    if kind == Kind::Text { cast(&array, &DataType::LargeUtf8) } else { Ok(array) }
}
