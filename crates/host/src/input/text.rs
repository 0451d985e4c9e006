//! Finds the type of a column of text, from all of its values.

use std::sync::Arc;

use arrow_array::types::{Date32Type, Float64Type, Int64Type, UInt64Type};
use arrow_array::{ArrayRef, ArrowPrimitiveType, LargeStringArray, PrimitiveArray};
use arrow_cast::parse::Parser;

/// A column, or the first row that does not fit its type.
pub(crate) type Parsed = Result<ArrayRef, usize>;

fn parse_all<T: ArrowPrimitiveType>(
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

/// The type by which the values can be put in order: integers, other numbers, or dates.
pub(super) fn ordered(text: &LargeStringArray) -> Parsed {
    let floats = || {
        parse_all::<Float64Type>(text, |field| {
            // Rounded to a float, a long identifier would equal its neighbours.
            let is_integer =
                field.trim_start_matches(['+', '-']).bytes().all(|b| b.is_ascii_digit());
            field.parse().ok().filter(|value: &f64| !is_integer || value.abs() < 2_f64.powi(53))
        })
    };
    or_else(or_else(integers_where(text, |_| true), floats), || dates(text))
}
