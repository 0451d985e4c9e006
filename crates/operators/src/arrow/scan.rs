//! Masks of the rows that satisfy a condition.

use alloc::vec::Vec;
use core::slice;

use arrow_array::cast::AsArray;
use arrow_array::{Array, BooleanArray, Datum};
use arrow_buffer::{ArrowNativeType, BooleanBuffer, BooleanBufferBuilder, Buffer};
use arrow_schema::{ArrowError, DataType};

use super::JoinType;
use super::keys::{Keys, check_comparable, codes, numbers};
use crate::batch::JoinTable;
use crate::scan::Value;
use crate::{Context, Scan};

/// Whether each value of `array` is from `low` to `high`, both included. Text compares by its bytes, and
/// floats as in a [`Scan`].
pub fn between(
    array: &dyn Array,
    low: &dyn Datum,
    high: &dyn Datum,
    context: &Context<'_>,
) -> Result<BooleanArray, ArrowError> {
    use DataType::*;
    let bounds = [low.get().0, high.get().0];
    for bound in bounds {
        check_comparable(array.data_type(), bound.data_type())?;
        crate::Error::check_lengths(bound.len(), 1)?;
    }
    let is_alike = bounds.iter().all(|bound| bound.data_type() == array.data_type());
    let bits = match array.data_type() {
        _ if bounds.iter().any(|bound| bound.logical_null_count() > 0) => {
            BooleanBuffer::new_unset(array.len())
        }
        Dictionary(..) => {
            let entries = between(array.as_any_dictionary().values(), low, high, context)?;
            let codes = codes(array).unwrap_or_default();
            BooleanBuffer::collect_bool(array.len(), |row| {
                codes.get(row).is_some_and(|&code| entries.value(code))
            })
        }
        Int8 if is_alike => scan::<i8>(array, bounds, context)?,
        Int16 if is_alike => scan::<i16>(array, bounds, context)?,
        Int32 | Date32 | Time32(_) | Decimal32(..) if is_alike => {
            scan::<i32>(array, bounds, context)?
        }
        Int64 | Date64 | Time64(_) | Timestamp(..) | Duration(_) | Decimal64(..) if is_alike => {
            scan::<i64>(array, bounds, context)?
        }
        UInt8 if is_alike => scan::<u8>(array, bounds, context)?,
        UInt16 if is_alike => scan::<u16>(array, bounds, context)?,
        UInt32 if is_alike => scan::<u32>(array, bounds, context)?,
        UInt64 if is_alike => scan::<u64>(array, bounds, context)?,
        Float32 if is_alike => scan::<f32>(array, bounds, context)?,
        Float64 if is_alike => scan::<f64>(array, bounds, context)?,
        _ => {
            let [values, low, high] =
                [Keys::of(array)?, Keys::of(bounds[0])?, Keys::of(bounds[1])?]
                    .map(|keys| keys.values);
            let range = low.value(0)..=high.value(0);
            BooleanBuffer::collect_bool(array.len(), |row| range.contains(&values.value(row)))
        }
    };
    Ok(array.logical_nulls().map_or(bits.clone(), |nulls| &bits & nulls.inner()).into())
}

fn scan<T: Value + ArrowNativeType>(
    array: &dyn Array,
    bounds: [&dyn Array; 2],
    context: &Context<'_>,
) -> Result<BooleanBuffer, ArrowError> {
    let ([low, high], values) = (bounds.map(|bound| numbers::<T>(bound)[0]), numbers::<T>(array));
    let bits = Scan::new(&*values).between(low, high).using(context).bitvector()?;
    let words = Vec::from_iter(bits.words().iter().map(|word| word.to_le()));
    Ok(BooleanBuffer::new(Buffer::from_vec(words), 0, array.len()))
}

/// Whether each value of `array` is among those of `set`, which can be many.
pub fn one_of(
    array: &dyn Array,
    set: &dyn Array,
    context: &Context<'_>,
) -> Result<BooleanArray, ArrowError> {
    check_comparable(array.data_type(), set.data_type())?;
    let table =
        JoinTable::new(JoinType::LeftSemi, slice::from_ref(&Keys::of(set)?.column()), context)?;
    let mut probe = table.probe(slice::from_ref(&Keys::of(array)?.column()))?;
    let (mut bits, mut rows, mut unused) =
        (BooleanBufferBuilder::new(array.len()), [0; 1024], [0; 1024]);
    bits.append_n(array.len(), false);
    while let len @ 1.. = probe.next(&mut rows, &mut unused) {
        rows[..len].iter().for_each(|&row| bits.set_bit(row as usize, true));
    }
    Ok(bits.finish().into())
}
