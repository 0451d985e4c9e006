//! Gathers, concatenates and casts Arrow arrays.
//!
//! `arrow-select` has the first two, but is built unoptimised: to optimise all of its kernels for them would
//! take a twentieth of a cold build.

use std::sync::Arc;

use anyhow::Result;
use arrow_array::builder::GenericByteBuilder;
use arrow_array::cast::AsArray;
use arrow_array::types::ByteArrayType;
use arrow_array::{Array, ArrayRef, BooleanArray, GenericByteArray, make_array};
use arrow_buffer::{ArrowNativeType, BooleanBuffer, NullBuffer, ScalarBuffer};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_data::ArrayData;
use arrow_data::transform::MutableArrayData;
use arrow_schema::DataType;
use sealstone_protocol::mailbox::NO_ROW;

/// The values of `array` as `data_type`. All of them must fit.
pub(crate) fn cast(array: &ArrayRef, data_type: &DataType) -> Result<ArrayRef> {
    if array.data_type() == data_type {
        return Ok(array.clone());
    }
    Ok(cast_with_options(array, data_type, &CastOptions { safe: false, ..CastOptions::default() })?)
}

/// The memory that the rows of `array` take, without the rest of any array that it is a slice of.
pub(crate) fn bytes_of(array: &ArrayRef) -> usize {
    array.to_data().get_slice_memory_size().unwrap_or_else(|_| array.get_array_memory_size())
}

/// The values of `parts`, which have one type, one after another. There must be a part.
pub(crate) fn concat(parts: &[&dyn Array]) -> Result<ArrayRef> {
    // A single part needs no copy, and dictionaries must be merged.
    if parts.len() == 1 || has_dictionary(&parts[0].to_data()) {
        return Ok(arrow_select::concat::concat(parts)?);
    }
    let parts = Vec::from_iter(parts.iter().map(|part| part.to_data()));
    let rows = parts.iter().map(ArrayData::len).sum();
    let mut whole = MutableArrayData::try_new(parts.iter().collect(), false, rows)?;
    for (index, part) in parts.iter().enumerate() {
        whole.try_extend(index, 0, part.len())?;
    }
    Ok(make_array(whole.freeze()))
}

fn has_dictionary(data: &ArrayData) -> bool {
    matches!(data.data_type(), DataType::Dictionary(..))
        || data.child_data().iter().any(has_dictionary)
}

/// The value of each of `rows`, which is NULL for [`NO_ROW`].
pub(crate) fn take(array: &dyn Array, rows: &[u32]) -> Result<ArrayRef> {
    match (array.data_type(), array.data_type().primitive_width()) {
        (DataType::LargeUtf8, _) => Ok(take_bytes(array.as_string::<i64>(), rows)),
        (DataType::LargeBinary, _) => Ok(take_bytes(array.as_binary::<i64>(), rows)),
        (DataType::Boolean, _) => Ok(take_booleans(array.as_boolean(), rows)),
        (_, Some(1)) => take_fixed::<u8>(array, rows),
        (_, Some(2)) => take_fixed::<u16>(array, rows),
        (_, Some(4)) => take_fixed::<u32>(array, rows),
        (_, Some(8)) => take_fixed::<u64>(array, rows),
        (DataType::Decimal128(..), _) => take_fixed::<i128>(array, rows),
        _ => take_any(array, rows),
    }
}

fn take_fixed<T: ArrowNativeType>(array: &dyn Array, rows: &[u32]) -> Result<ArrayRef> {
    let data = array.to_data();
    let values = &data.buffer::<T>(0)[..array.len()];
    let taken = rows.iter().map(|&row| values.get(row as usize).copied().unwrap_or_default());
    let builder = ArrayData::builder(array.data_type().clone())
        .len(rows.len())
        .add_buffer(ScalarBuffer::from_iter(taken).into_inner())
        .nulls(take_nulls(array, rows));
    Ok(make_array(builder.build()?))
}

fn take_booleans(array: &BooleanArray, rows: &[u32]) -> ArrayRef {
    let is_true = |index: usize| rows[index] != NO_ROW && array.value(rows[index] as usize);
    let values = BooleanBuffer::collect_bool(rows.len(), is_true);
    Arc::new(BooleanArray::new(values, take_nulls(array, rows)))
}

fn take_nulls(array: &dyn Array, rows: &[u32]) -> Option<NullBuffer> {
    let nulls = array.nulls();
    let is_valid =
        |&row: &u32| row != NO_ROW && nulls.is_none_or(|nulls| nulls.is_valid(row as usize));
    let has_nulls = nulls.is_some() || rows.contains(&NO_ROW);
    has_nulls.then(|| NullBuffer::from_iter(rows.iter().map(is_valid)))
}

fn take_bytes<T: ByteArrayType>(array: &GenericByteArray<T>, rows: &[u32]) -> ArrayRef {
    // All offsets are read before any value, so that their cache misses overlap.
    let value = |&row: &u32| {
        (row != NO_ROW && array.is_valid(row as usize)).then(|| array.value(row as usize))
    };
    let values = Vec::from_iter(rows.iter().map(value));
    let bytes = values.iter().flatten().map(|value| size_of_val(*value)).sum();
    let mut taken = GenericByteBuilder::<T>::with_capacity(rows.len(), bytes);
    taken.extend(values);
    Arc::new(taken.finish())
}

fn take_any(array: &dyn Array, rows: &[u32]) -> Result<ArrayRef> {
    let data = array.to_data();
    let mut taken = MutableArrayData::try_new(vec![&data], true, rows.len())?;
    for &row in rows {
        match row {
            NO_ROW => taken.try_extend_nulls(1)?,
            _ => taken.try_extend(0, row as usize, row as usize + 1)?,
        }
    }
    Ok(make_array(taken.freeze()))
}

#[cfg(test)]
pub(crate) mod tests {
    use arrow_array::types::Int32Type;
    use arrow_array::{
        FixedSizeBinaryArray, FixedSizeListArray, Int64Array, ListArray, NullArray, StructArray,
        UInt32Array,
    };
    use arrow_schema::{Field, TimeUnit};
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// An array of each layout, with a value for each of `numbers`.
    pub(crate) fn arrays(numbers: &[Option<i8>]) -> Vec<ArrayRef> {
        let plain = Int64Array::from_iter(numbers.iter().map(|number| number.map(i64::from)));
        let types = [
            DataType::Boolean,
            DataType::Int8,
            DataType::Int16,
            DataType::Date32,
            DataType::Float64,
            DataType::Timestamp(TimeUnit::Microsecond, Some("+01:00".into())),
            DataType::Decimal128(12, 2),
            DataType::Utf8,
            DataType::LargeUtf8,
            DataType::LargeBinary,
        ];
        let mut all = Vec::from(types.map(|kind| arrow_cast::cast(&plain, &kind).unwrap()));
        let list = |number: &Option<i8>| number.map(|len| vec![Some(1); len as usize % 4]);
        all.push(Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>(
            numbers.iter().map(list),
        )));
        let field = Arc::new(Field::new("text", DataType::LargeUtf8, true));
        all.push(Arc::new(StructArray::from(vec![(field, all[8].clone())])));
        let pair = |number: &Option<i8>| number.map(|number| [Some(i32::from(number)), None]);
        all.push(Arc::new(FixedSizeListArray::from_iter_primitive::<Int32Type, _, _>(
            numbers.iter().map(pair),
            2,
        )));
        let bytes = numbers.iter().map(|number| number.map(|number| [number as u8; 3]));
        all.push(Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(bytes, 3).unwrap()));
        all.push(Arc::new(NullArray::new(numbers.len())));
        all
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 200,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn both_agree_with_arrow_select(
            numbers in prop_oneof![vec(any::<Option<i8>>(), 12), vec(any::<i8>().prop_map(Some), 12)],
            rows in prop_oneof![vec(proptest::option::of(0..9_u32), 0..20), vec((0..9_u32).prop_map(Some), 0..20)],
            start in 0..3_usize,
        ) {
            let ids = Vec::from_iter(rows.iter().map(|row| row.unwrap_or(NO_ROW)));
            for whole in arrays(&numbers) {
                let part = whole.slice(start, 9);
                let expected = arrow_select::take::take(&part, &UInt32Array::from(rows.clone()), None);
                prop_assert_eq!(&take(&part, &ids).unwrap(), &expected.unwrap());
                let empty = whole.slice(0, 0);
                let parts = &[&*part, &*whole, &*empty][..=start];
                prop_assert_eq!(&concat(parts).unwrap(), &arrow_select::concat::concat(parts).unwrap());
            }
        }
    }
}
