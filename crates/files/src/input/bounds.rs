//! Reads the bounds of a scan as values of its column.

use anyhow::{Context, Result, bail};
use arrow_schema::{DataType, TimeUnit};
use sealstone_protocol::Bounds;
use sealstone_protocol::sql::MAX_DIGITS;
use sealstone_terminal::quote;

use super::column::Typed;
use super::inference::Remarks;
use super::options::Kind;
use super::parsing::datetime::{DEFAULT_EARLIEST_YEAR, NANOS_PER_DAY, Written, is_datetime};
use super::parsing::number::{Number, Point};
use super::{Column, Shared};
use crate::field_metadata::type_name;

/// `--min` and `--max`, as they were typed.
#[derive(Clone, Copy)]
struct Limits<'a> {
    texts: [Option<&'a str>; 2],
    column: &'a Column,
}

/// Prepares `column` for the enclave to scan between `--min` and `--max`.
pub fn scan_column(column: &Column, texts: [Option<&str>; 2]) -> Result<(Shared, Bounds)> {
    let Typed { field, array, .. } =
        ordered(column, texts.into_iter().flatten().any(|text| datetime(text).is_some()))?;
    let limits = Limits { texts, column };
    let cast = |data_type| {
        column
            .spill
            .cast(&array, &data_type)
            .with_context(|| format!("cannot read {column} as {data_type}"))
    };
    let (array, bounds) = match *array.data_type() {
        // No value says what type the bounds should have, and none can be selected.
        _ if array.logical_null_count() == array.len() => {
            (column.spill.nulls_like(&array)?, Bounds::Integers(0, 0))
        }
        ref integer if integer.is_integer() => (array.clone(), limits.fixed_point(0)?),
        DataType::Decimal32(_, scale)
        | DataType::Decimal64(_, scale)
        | DataType::Decimal128(_, scale) => (array.clone(), limits.fixed_point(scale)?),
        DataType::Decimal256(_, scale) => {
            (cast(DataType::Decimal128(MAX_DIGITS, scale))?, limits.fixed_point(scale)?)
        }
        DataType::Float16 | DataType::Float32 => {
            // A bound of 0.1 is meant to include the column's own 0.1.
            let parse = |text: &str| text.parse::<f32>().ok().map(f64::from);
            (cast(DataType::Float32)?, limits.floats(parse)?)
        }
        DataType::Float64 => (array.clone(), limits.floats(|text| text.parse().ok())?),
        ref data_type @ (DataType::Date32 | DataType::Timestamp(..)) => {
            let unit = nanos_per_unit(data_type);
            let parse = |text: &str, is_min| {
                Some((datetime(text)? + if is_min { unit - 1 } else { 0 }).div_euclid(unit))
            };
            (array.clone(), limits.integers("like 2024-02-29 or 2024-02-29T13:00:00", parse)?)
        }
        _ => bail!("{column} is {}, but a scan needs numbers, dates or times", type_name(&field)),
    };
    Ok((Shared::new(array).expect("each of these types has a layout"), bounds))
}

/// `column` with its type. Where that is text, as for `007`, it is read as what the scan needs, and so is
/// `20240229` if the scan `needs_dates`.
fn ordered(column: &Column, needs_dates: bool) -> Result<Typed> {
    let typed = column.typed()?;
    match (typed.array.data_type(), &typed.remarks) {
        (_, Remarks { doubt: Some(doubt), number: None, .. }) => bail!("{doubt}"),
        (own, _) if needs_dates && !own.is_temporal() => column.typed_as(Some(Kind::Timestamp)),
        (DataType::LargeUtf8, _) => {
            // Where dates come before a word, that word is what is wrong.
            let first = column.open_fields().and_then(|fields| fields.values().flatten().next());
            let kind = if first.is_some_and(is_datetime) { Kind::Timestamp } else { Kind::Number };
            column.typed_as(Some(kind))
        }
        _ => Ok(typed),
    }
}

/// The unit of a timestamp, or else a day.
pub(super) fn nanos_per_unit(data_type: &DataType) -> i128 {
    match data_type {
        DataType::Timestamp(TimeUnit::Second, _) => 1_000_000_000,
        DataType::Timestamp(TimeUnit::Millisecond, _) => 1_000_000,
        DataType::Timestamp(TimeUnit::Microsecond, _) => 1_000,
        DataType::Timestamp(TimeUnit::Nanosecond, _) => 1,
        _ => NANOS_PER_DAY,
    }
}

/// The nanoseconds since 1970 of a date that has one reading.
fn datetime(text: &str) -> Option<i128> {
    Written::parse(text, false)?.nanos(None, DEFAULT_EARLIEST_YEAR)
}

impl Limits<'_> {
    /// Parses those that are given. `parse` is told whether it has the lower one.
    fn parse<T>(
        self,
        expected: &str,
        parse: impl Fn(&str, bool) -> Option<T>,
    ) -> Result<[Option<T>; 2]> {
        let one = |limit: Option<&str>, flag: &str| {
            let parse = |text: &str| {
                parse(text.trim(), flag == "--min").with_context(|| {
                    format!("{flag} must be {expected} for {}, not {}", self.column, quote(text))
                })
            };
            limit.map(parse).transpose()
        };
        Ok([one(self.texts[0], "--min")?, one(self.texts[1], "--max")?])
    }

    fn integers(
        self,
        expected: &str,
        parse: impl Fn(&str, bool) -> Option<i128>,
    ) -> Result<Bounds> {
        let [low, high] = self.parse(expected, parse)?;
        Ok(Bounds::Integers(low.unwrap_or(i128::MIN), high.unwrap_or(i128::MAX)))
    }

    fn floats(self, parse: impl Fn(&str) -> Option<f64>) -> Result<Bounds> {
        let [low, high] =
            self.parse("a number", |text, _| parse(text).filter(|value| !value.is_nan()))?;
        Ok(Bounds::Floats(low.unwrap_or(f64::NEG_INFINITY), high.unwrap_or(f64::INFINITY)))
    }

    /// A bound has a decimal point, whatever the file has, and so `1,500` is refused.
    fn fixed_point(self, scale: i8) -> Result<Bounds> {
        self.integers("a number", |text, is_min| {
            let number = Number::parse(text, Point::Dot)
                .filter(|number| !number.is_grouped && number.unit.is_none());
            Some(number?.scaled(scale, is_min))
        })
    }
}
