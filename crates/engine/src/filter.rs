//! Range conditions on a column of any numeric type.

use sealstone_operators::scan::Value;
use sealstone_operators::{BitVector, Context, Scan};

use crate::column::match_integers;
use crate::{Column, Data, Error, Result, Values};

/// A lowest and a highest value, both included. They need not be values of the column's type.
#[derive(Clone, Copy, Debug)]
pub enum Range {
    /// For integers and dates.
    Integers(i128, i128),
    /// For floats. NaN is in no range.
    Floats(f64, f64),
}

pub(crate) fn select(column: &Column, range: Range, context: &Context<'_>) -> Result<BitVector> {
    const MISMATCH: Error = Error::Invalid("a range must have the type of its column");
    let mut selected = match (&column.values, range) {
        (Values::F64(data), Range::Floats(low, high)) => scan(data, Some((low, high)), context),
        (Values::F32(data), Range::Floats(low, high)) => {
            scan(data, Some((round_up(low), -round_up(-high))), context)
        }
        (_, Range::Floats(..)) => Err(MISMATCH),
        (values, Range::Integers(low, high)) => match_integers!(values,
            data => scan(data, narrow(low, high), context),
            _ => Err(MISMATCH),
        ),
    }?;
    if let Some(validity) = &column.validity {
        selected.and(validity);
    }
    Ok(selected)
}

fn scan<T: Value>(
    data: &Data<T>,
    bounds: Option<(T, T)>,
    context: &Context<'_>,
) -> Result<BitVector> {
    Ok(match bounds {
        Some((low, high)) => Scan::new(data.input()).between(low, high).using(context).bitvector(),
        None => BitVector::filled(false, data.input().len(), context.memory()),
    }?)
}

/// The part of a range that `T` can hold, if there is one.
fn narrow<T: TryFrom<i128>>(low: i128, high: i128) -> Option<(T, T)> {
    let values = 1_i128 << (8 * size_of::<T>());
    let min = if T::try_from(-1).is_ok() { -values / 2 } else { 0 };
    T::try_from(low.max(min)).ok().zip(T::try_from(high.min(min + values - 1)).ok())
}

/// The least `f32` that is not below `value`.
fn round_up(value: f64) -> f32 {
    let nearest = value as f32;
    if f64::from(nearest) < value { nearest.next_up() } else { nearest }
}
