//! Arithmetic on one cell at a time.

use sealstone_columnar::Type;
use sealstone_columnar::cell::{fits, float_cell, float_of};

use super::Arithmetic;
use crate::error::refuse;
use crate::{Error, Result};

/// The nearest value of `kind`, which is a float.
#[inline]
pub(crate) fn round_to(kind: Type, value: f64) -> f64 {
    if kind == Type::Real { f64::from(value as f32) } else { value }
}

/// The places after the point of an exact number.
pub fn scale_of(kind: Type) -> Option<u8> {
    match kind {
        Type::Integer => Some(0),
        Type::Decimal(scale) => Some(scale),
        _ => None,
    }
}

/// At most 38 `digits`.
pub fn power_of_ten(digits: u8) -> i128 {
    10_i128.pow(digits.into())
}

#[inline]
pub(crate) fn checked(cell: Option<i128>, kind: Type) -> Result<i128> {
    cell.filter(|&cell| fits(cell, kind)).ok_or_else(|| overflow(kind))
}

/// The error for a result that `kind` cannot hold.
#[cold]
pub fn overflow(kind: Type) -> Error {
    Error::Sql(match kind {
        Type::Integer => {
            "integer overflow: a result needs more than 64 bits; CAST an operand to DECIMAL(38)"
                .into()
        }
        Type::Decimal(_) => {
            "decimal overflow: a result needs more than 38 digits; CAST an operand to DOUBLE".into()
        }
        _ => alloc::format!("{kind} overflow: a result is out of range"),
    })
}

/// `a` and `b` combined into a value of `kind`.
#[inline]
pub fn calculate(op: Arithmetic, [a, b]: [i128; 2], kind: Type) -> Result<i128> {
    if b == 0 && matches!(op, Arithmetic::Divide | Arithmetic::Remainder) {
        refuse!("division by zero; NULLIF(divisor, 0) gives NULL instead");
    }
    if kind.is_float() {
        let (a, b) = (float_of(a), float_of(b));
        let result = match op {
            Arithmetic::Add => a + b,
            Arithmetic::Subtract => a - b,
            Arithmetic::Multiply => a * b,
            Arithmetic::Divide => a / b,
            Arithmetic::Remainder => libm::fmod(a, b),
        };
        let result = round_to(kind, result);
        let has_overflowed = result.is_infinite() && a.is_finite() && b.is_finite();
        return checked((!has_overflowed).then(|| float_cell(result)), kind);
    }
    let result = match op {
        Arithmetic::Add => a.checked_add(b),
        Arithmetic::Subtract => a.checked_sub(b),
        Arithmetic::Multiply => a.checked_mul(b),
        Arithmetic::Divide => a.checked_div(b),
        Arithmetic::Remainder => a.checked_rem(b),
    };
    checked(result, kind)
}

/// The same number with `to` places instead of `from`. A half is rounded away from zero.
pub(crate) fn rescale(cell: i128, from: u8, to: u8) -> Option<i128> {
    if to >= from {
        return cell.checked_mul(power_of_ten(to - from));
    }
    let unit = power_of_ten(from - to);
    Some(cell / unit + cell.signum() * i128::from((cell % unit).abs() >= unit / 2))
}

/// The cell of a float, rounded to `places`.
pub fn round_float(cell: i128, places: u8) -> i128 {
    let value = float_of(cell);
    let scaled = value * power_of_ten(places) as f64;
    if scaled.abs() < 4.5e15 {
        float_cell(libm::round(scaled) / power_of_ten(places) as f64)
    } else {
        cell
    }
}

/// The cell of a number written as `-12.5` or `1e3`, with `scale` places.
pub(crate) fn parse_exact(text: &str, scale: u8) -> Option<i128> {
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let unsigned = mantissa.strip_prefix(['+', '-']).unwrap_or(mantissa);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let digits = whole.bytes().chain(fraction.bytes());
    if whole.len() + fraction.len() == 0 || !digits.clone().all(|digit| digit.is_ascii_digit()) {
        return None;
    }
    let kept = whole.len() as i64 + i64::from(exponent.parse::<i16>().ok()?) + i64::from(scale);
    let Ok(kept) = usize::try_from(kept) else { return Some(0) };
    let mut digits = digits.map(|digit| i128::from(digit - b'0')).chain(core::iter::repeat(0));
    let magnitude = digits
        .by_ref()
        .take(kept)
        .try_fold(0_i128, |sum, digit| sum.checked_mul(10)?.checked_add(digit))?;
    let magnitude = magnitude.checked_add((digits.next() >= Some(5)).into())?;
    Some(if mantissa.starts_with('-') { -magnitude } else { magnitude })
}
