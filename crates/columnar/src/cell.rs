//! Values as integers.
//!
//! A decimal's cell is its digits, a date's its days, a float's an integer that sorts as it does, and
//! that of text its position in a [`Text`](crate::Text).

use crate::{MAX_DIGITS, Type};

/// The cell of NULL, which has more digits than any value.
pub const NULL: i128 = i128::MIN;

/// The cell of a float. Cells sort as floats do, with one zero, and one NaN above all numbers.
#[inline]
pub fn float_cell(value: f64) -> i128 {
    let magnitude = if value.is_nan() { 0x7ff8 << 48 } else { value.abs().to_bits() as i64 };
    (if value < 0.0 { -magnitude } else { magnitude }).into()
}

/// The float of a cell.
#[inline]
pub fn float_of(cell: i128) -> f64 {
    let cell = cell as i64;
    f64::from_bits(cell.unsigned_abs() | (cell & i64::MIN) as u64)
}

/// Whether `kind` has a value with this cell.
#[inline]
pub fn fits(cell: i128, kind: Type) -> bool {
    match kind {
        Type::Null => false,
        Type::Boolean => cell == 0 || cell == 1,
        Type::Decimal(_) => cell.unsigned_abs() < const { 10_u128.pow(MAX_DIGITS as u32) },
        Type::Date => i32::try_from(cell).is_ok(),
        // The same years as in microseconds, so that it compares with any other timestamp.
        Type::Timestamp { has_nanos: true, .. } => cell.unsigned_abs() <= 1000 << 63,
        _ => i64::try_from(cell).is_ok(),
    }
}
