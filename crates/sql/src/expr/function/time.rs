//! Functions of dates and timestamps.

use chrono::{Datelike, NaiveDate};
use sealstone_columnar::Type;
use sealstone_columnar::cell::float_cell;

use super::Parameter::{self, Integer, Timestamp};
use super::{Argument, Scalar};
use crate::Result;
use crate::error::refuse;
use crate::expr::calendar::{MICROS_PER_DAY, Part, Unit, cell_of, datetime};
use crate::expr::number::{checked, overflow};

const DAY: i128 = MICROS_PER_DAY as i128;

pub(super) static ALL: &[Scalar] = &[
    Scalar::new(
        &["date_trunc", "datetrunc"],
        &[Parameter::Unit, Timestamp],
        Type::TIMESTAMP,
        |args, _| truncate(unit(args[0]), args[1].cell),
    ),
    Scalar::new(
        &["date_diff", "datediff"],
        &[Parameter::Unit, Timestamp, Timestamp],
        Type::Integer,
        |args, _| difference(unit(args[0]), args[1].cell, args[2].cell),
    ),
    Scalar::new(&["epoch"], &[Timestamp], Type::Float, |args, _| {
        Ok(float_cell(args[0].cell as f64 / 1e6))
    }),
    Scalar::new(&["to_timestamp"], &[Parameter::Float], Type::TIMESTAMP, |args, _| {
        let micros = libm::round(args[0].float() * 1e6);
        checked(micros.is_finite().then_some(micros as i128), Type::TIMESTAMP)
    }),
    Scalar::new(&["last_day"], &[Timestamp], Type::Date, |args, _| {
        Ok(start_of_month(month(args[0].cell)? + 1)? / DAY - 1)
    }),
    Scalar::new(&["make_date"], &[Integer; 3], Type::Date, |args, _| {
        let [year, month, day] = [0, 1, 2].map(|index| args[index].cell);
        match date(year, month, day) {
            Some(date) => Ok(date.to_epoch_days().into()),
            None => refuse!("there is no day {day} in month {month} of {year}"),
        }
    })
    .partial(),
];

/// The whole months from the second argument to the first.
pub(crate) static AGE: Scalar = Scalar::new(&["age"], &[Timestamp; 2], Type::MONTHS, |args, _| {
    let (end, start) = (args[0].cell, args[1].cell);
    let within_month = |micros| Ok::<_, crate::Error>(micros - start_of_month(month(micros)?)?);
    let sign = (end - start).signum();
    let is_incomplete = sign * within_month(end)? < sign * within_month(start)?;
    Ok(month(end)? - month(start)? - sign * i128::from(is_incomplete))
});

fn unit(argument: Argument<'_>) -> Unit {
    Part::ALL[argument.cell as usize].0.unit().expect("the binder takes only units")
}

fn date(year: i128, month: i128, day: i128) -> Option<NaiveDate> {
    NaiveDate::from_ymd_opt(year.try_into().ok()?, month.try_into().ok()?, day.try_into().ok()?)
}

/// The months from the start of year 0.
fn month(micros: i128) -> Result<i128> {
    let datetime = datetime(micros, Type::TIMESTAMP)?;
    Ok(i128::from(datetime.year()) * 12 + i128::from(datetime.month0()))
}

fn start_of_month(month: i128) -> Result<i128> {
    let date = date(month.div_euclid(12), month.rem_euclid(12) + 1, 1);
    date.map(|date| cell_of(date.into(), Type::TIMESTAMP)).ok_or_else(|| overflow(Type::TIMESTAMP))
}

fn truncate(unit: Unit, micros: i128) -> Result<i128> {
    /// The first Monday of 1970.
    const MONDAY: i128 = 4 * DAY;
    let excess = match unit {
        Unit::Months(size) => {
            let month = month(micros)?;
            return start_of_month(month - month.rem_euclid(size.into()));
        }
        Unit::Days(size) => (micros - MONDAY).rem_euclid(i128::from(size) * DAY),
        Unit::Micros(size) => micros.rem_euclid(size.into()),
    };
    checked(Some(micros - excess), Type::TIMESTAMP)
}

/// The starts of a unit that lie between the two. As in DuckDB, weeks are whole ones of seven days.
fn difference(unit: Unit, start: i128, end: i128) -> Result<i128> {
    let crossed =
        |start: i128, end: i128, size: i128| end.div_euclid(size) - start.div_euclid(size);
    let count = match unit {
        Unit::Months(size) => crossed(month(start)?, month(end)?, size.into()),
        Unit::Days(size) => crossed(start, end, DAY) / i128::from(size),
        Unit::Micros(size) => crossed(start, end, size.into()),
    };
    checked(Some(count), Type::Integer)
}
