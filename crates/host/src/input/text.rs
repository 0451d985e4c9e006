//! Finds the type of a column of text, from all of its values.

use std::sync::Arc;

use arrow_array::types::{
    Date32Type, Float64Type, Int64Type, TimestampMicrosecondType, TimestampNanosecondType,
    UInt64Type,
};
use arrow_array::{
    ArrayRef, ArrowPrimitiveType, LargeBinaryArray, LargeStringArray, PrimitiveArray,
};
use arrow_cast::parse::Parser;
use uuid::Uuid;

/// A column, or the first row that does not fit its type.
pub(crate) type Parsed = Result<ArrayRef, usize>;

pub(super) fn parse_all<T: ArrowPrimitiveType>(
    text: &LargeStringArray,
    parse: impl Fn(&str) -> Option<T::Native>,
) -> Parsed {
    let value = |(row, field): (usize, Option<&str>)| {
        field.map_or(Ok(T::Native::default()), |field| parse(field).ok_or(row))
    };
    let values = text.iter().enumerate().map(value).collect::<Result<Vec<_>, _>>()?;
    Ok(Arc::new(PrimitiveArray::<T>::new(values.into(), arrow_array::Array::nulls(text).cloned())))
}

/// `second` if `first` has failed. If both fail, the one that got further says where.
fn or_else(first: Parsed, second: impl FnOnce() -> Parsed) -> Parsed {
    first.or_else(|row| second().map_err(|other_row| row.max(other_row)))
}

fn integers_where(text: &LargeStringArray, accept: impl Fn(&str) -> bool) -> Parsed {
    let signed = parse_all::<Int64Type>(text, |field| field.parse().ok().filter(|_| accept(field)));
    or_else(signed, || {
        parse_all::<UInt64Type>(text, |field| field.parse().ok().filter(|_| accept(field)))
    })
}

/// Integers that are written as they would be printed, so that equal values mean equal text.
/// `01001` and `+7` are not.
pub(crate) fn exact_integers(text: &LargeStringArray) -> Parsed {
    integers_where(text, |field| {
        field == "0" || matches!(field.as_bytes(), [b'1'..=b'9', ..] | [b'-', b'1'..=b'9', ..])
    })
}

/// Dates written as `2024-02-29`.
pub(crate) fn dates(text: &LargeStringArray) -> Parsed {
    parse_all::<Date32Type>(text, date)
}

pub(super) fn date(field: &str) -> Option<i32> {
    let has_shape = matches!(field.as_bytes(), [_, _, _, _, b'-', _, _, b'-', _, _]);
    has_shape.then(|| Date32Type::parse(field)).flatten()
}

/// The type that loses nothing of how the values are written.
pub(crate) fn exact(text: &LargeStringArray) -> Parsed {
    or_else(exact_integers(text), || dates(text))
}

/// UUIDs, in any of the usual spellings, as 16 bytes each.
pub(super) fn uuids(text: &LargeStringArray) -> Parsed {
    let bytes = |(row, field): (usize, Option<&str>)| {
        field.map(|field| Uuid::try_parse(field).map(Uuid::into_bytes).map_err(|_| row)).transpose()
    };
    Ok(Arc::new(text.iter().enumerate().map(bytes).collect::<Result<LargeBinaryArray, _>>()?))
}

/// The type by which the values can be put in order: integers, other numbers, dates or times.
pub(super) fn ordered(text: &LargeStringArray) -> Parsed {
    let floats = || {
        parse_all::<Float64Type>(text, |f| {
            f.parse().ok().filter(|_| f.len() < 16 || !is_too_long(f))
        })
    };
    let times = || {
        let in_nanoseconds =
            parse_all::<TimestampNanosecondType>(text, TimestampNanosecondType::parse);
        or_else(in_nanoseconds, || {
            parse_all::<TimestampMicrosecondType>(text, TimestampMicrosecondType::parse)
        })
    };
    let numbers = or_else(integers_where(text, |_| true), floats);
    or_else(or_else(numbers, || dates(text)), times)
}

/// Whether a number has more digits than a float keeps, and so would equal its neighbours.
pub(super) fn is_too_long(field: &str) -> bool {
    let mantissa = field.split(['e', 'E']).next().unwrap_or_default();
    let digits =
        mantissa.trim_matches(['+', '-', '0', '.']).bytes().filter(u8::is_ascii_digit).count();
    let is_integer = !field.contains(['.', 'e', 'E']);
    field.parse::<f64>().is_ok_and(|value| {
        digits > 17 || (is_integer && value.is_finite() && value.abs() >= 2_f64.powi(53))
    })
}
