//! Reads the bounds of a scan as values of its column.

use std::num::IntErrorKind;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Int64Type};
use arrow_array::{ArrayRef, StringArray};
use arrow_schema::{DataType, TimeUnit};
use sealstone_protocol::Bounds;

use super::{Column, Shared, text};
use crate::terminal::quote;

/// Prepares `column` for the enclave to scan between `--min` and `--max`.
pub(crate) fn scan_column(column: &Column, limits: [Option<&str>; 2]) -> Result<(Shared, Bounds)> {
    let array = match column.untyped() {
        Some(fields) => text::ordered(fields).map_err(|row| {
            let example = column.example(row);
            if text::is_too_long(fields.value(row)) {
                return anyhow!("{column} has too many digits to compare exactly: {example}");
            }
            anyhow!("{column} must hold only numbers, only dates or only times, but {example}")
        })?,
        None => column.array.clone(),
    };
    let column = &Column { array, ..column.clone() };
    let (array, bounds) = match *column.array.data_type() {
        // No value says what type the bounds should have, and none can be selected.
        _ if column.array.logical_null_count() == column.array.len() => (
            arrow_array::new_null_array(&DataType::Int8, column.array.len()),
            Bounds::Integers(0, 0),
        ),
        ref integer if integer.is_integer() => {
            (column.array.clone(), fixed_point(column, limits, 0)?)
        }
        DataType::Decimal32(_, scale)
        | DataType::Decimal64(_, scale)
        | DataType::Decimal128(_, scale) => {
            let (array, scale) = unscaled(column, scale)?;
            (array, fixed_point(column, limits, scale)?)
        }
        DataType::Float16 | DataType::Float32 => {
            // A bound of 0.1 is meant to include the column's own 0.1.
            let parse = |text: &str| text.parse::<f32>().ok().map(f64::from);
            (column.cast(&DataType::Float32)?, floats(column, limits, parse)?)
        }
        DataType::Float64 => {
            (column.array.clone(), floats(column, limits, |text| text.parse().ok())?)
        }
        DataType::Date32 => {
            let parse = |text: &str, _| text::date(text).map(i128::from);
            (column.array.clone(), integers(column, limits, "a date such as 2024-02-29", parse)?)
        }
        DataType::Timestamp(unit, _) => {
            let parse = |text: &str, is_min| timestamp(text, unit, is_min);
            let bounds = integers(column, limits, "a time such as 2024-02-29T13:00:00", parse)?;
            (column.cast(&DataType::Int64)?, bounds)
        }
        _ => bail!("{column} is {}, but a scan needs numbers, dates or times", column.type_name()),
    };
    Ok((Shared::new(array).expect("each of these types has a layout"), bounds))
}

/// Parses the bounds that are given. `parse` is told whether it has the lower one.
fn parse_both<T>(
    column: &Column,
    limits: [Option<&str>; 2],
    expected: &str,
    parse: impl Fn(&str, bool) -> Option<T>,
) -> Result<[Option<T>; 2]> {
    let one = |limit: Option<&str>, flag: &str| {
        let parse = |text: &str| {
            parse(text.trim(), flag == "--min").with_context(|| {
                format!("{flag} must be {expected} for {column}, not {}", quote(text))
            })
        };
        limit.map(parse).transpose()
    };
    Ok([one(limits[0], "--min")?, one(limits[1], "--max")?])
}

fn integers(
    column: &Column,
    limits: [Option<&str>; 2],
    expected: &str,
    parse: impl Fn(&str, bool) -> Option<i128>,
) -> Result<Bounds> {
    let [low, high] = parse_both(column, limits, expected, parse)?;
    Ok(Bounds::Integers(low.unwrap_or(i128::MIN), high.unwrap_or(i128::MAX)))
}

fn floats(
    column: &Column,
    limits: [Option<&str>; 2],
    parse: impl Fn(&str) -> Option<f64>,
) -> Result<Bounds> {
    let number = |text: &str, _| parse(text).filter(|value| !value.is_nan());
    let [low, high] = parse_both(column, limits, "a number", number)?;
    Ok(Bounds::Floats(low.unwrap_or(f64::NEG_INFINITY), high.unwrap_or(f64::INFINITY)))
}

fn fixed_point(column: &Column, limits: [Option<&str>; 2], scale: i8) -> Result<Bounds> {
    integers(column, limits, "a number", |text, is_min| scaled(text, scale, is_min))
}

/// A decimal number times 10^`scale`, exactly, rounded up or down to an integer.
fn scaled(text: &str, scale: i8, round_up: bool) -> Option<i128> {
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let is_negative = mantissa.starts_with('-');
    let unsigned = mantissa.strip_prefix(['+', '-']).unwrap_or(mantissa);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let digits = [whole, fraction].concat();
    if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let shift = isize::from(exponent.parse::<i16>().ok()?) + isize::from(scale);
    let point = whole.len().saturating_add_signed(shift);
    let digits = format!("{digits:0<point$}");
    let (kept, dropped) = digits.split_at(point);
    let magnitude = match kept.parse::<i128>() {
        Err(error) if *error.kind() == IntErrorKind::PosOverflow => i128::MAX,
        parsed => parsed.unwrap_or(0),
    };
    let away_from_zero = round_up != is_negative && dropped.bytes().any(|digit| digit != b'0');
    let magnitude = magnitude.saturating_add(away_from_zero.into());
    Some(if is_negative { -magnitude } else { magnitude })
}

/// The integers behind a column of decimals, and their scale once the zeros in which they all end
/// are dropped. Spark pads to 18 decimal places, which leaves 64 bits no room for anything else.
fn unscaled(column: &Column, scale: i8) -> Result<(ArrayRef, i8)> {
    let wide = column.cast(&DataType::Decimal128(38, scale))?;
    let wide = wide.as_primitive::<Decimal128Type>();
    let mut zeros = scale.max(0) as u32;
    for value in wide.iter().flatten() {
        while value % 10_i128.pow(zeros) != 0 {
            zeros -= 1;
        }
    }
    let narrow =
        wide.try_unary::<_, Int64Type, _>(|value| i64::try_from(value / 10_i128.pow(zeros)));
    let narrow = narrow.map_err(|_| anyhow!("{column} needs more than 18 significant digits"))?;
    Ok((Arc::new(narrow), scale - zeros as i8))
}

/// A time in `unit`s since 1970, rounded up or down. Without an offset it is taken as UTC.
fn timestamp(text: &str, unit: TimeUnit, round_up: bool) -> Option<i128> {
    let in_unit = |unit| {
        let time =
            arrow_cast::cast(&StringArray::from(vec![text]), &DataType::Timestamp(unit, None));
        let time = arrow_cast::cast(&time.ok()?, &DataType::Int64).ok()?;
        time.as_primitive::<Int64Type>().iter().next()?.map(i128::from)
    };
    // Nanoseconds reach only from 1677 to 2262.
    let nanoseconds =
        in_unit(TimeUnit::Nanosecond).or(in_unit(TimeUnit::Microsecond).map(|t| t * 1000))?;
    let per_unit = match unit {
        TimeUnit::Second => 1_000_000_000,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Microsecond => 1_000,
        TimeUnit::Nanosecond => 1,
    };
    Some((nanoseconds + if round_up { per_unit - 1 } else { 0 }).div_euclid(per_unit))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decimal_bounds_round_inwards() {
        for (text, scale, down, up) in [
            ("7", 0, 7, 7),
            ("1.5", 0, 1, 2),
            ("-1.5", 0, -2, -1),
            ("+.25", 2, 25, 25),
            ("-0.001", 2, -1, 0),
            ("1e3", 1, 10_000, 10_000),
            ("25e-4", 0, 0, 1),
            ("150", -2, 1, 2),
            ("18446744073709551615.0", 0, u64::MAX.into(), u64::MAX.into()),
            ("1e99", 0, i128::MAX, i128::MAX),
        ] {
            assert_eq!(
                [false, true].map(|up| scaled(text, scale, up)),
                [Some(down), Some(up)],
                "{text}"
            );
        }
        for text in ["", "-", ".", "1,5", "1.2.3", "e5", "1e", "--1", "0x10"] {
            assert_eq!(scaled(text, 0, true), None, "{text}");
        }
    }
}
