//! Dates and timestamps.

use chrono::{DateTime, Datelike, Months, NaiveDate, NaiveDateTime, NaiveTime, Timelike};
use sealstone_columnar::Type;

use super::interval;
use super::number::overflow;
use crate::Result;

pub(crate) const MICROS_PER_DAY: i64 = 86_400_000_000;
const NANOS_PER_SECOND: i128 = 1_000_000_000;
/// The type whose cells are the finest.
const NANOSECONDS: Type = Type::Timestamp { has_nanos: true, is_utc: false };

/// The length of one unit of a date or a timestamp.
pub(crate) fn nanos_per_unit(kind: Type) -> i128 {
    match kind {
        Type::Timestamp { has_nanos: true, .. } => 1,
        Type::Timestamp { .. } => 1000,
        _ => 1000 * i128::from(MICROS_PER_DAY),
    }
}

/// What `EXTRACT` can give.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "they are named as in SQL")]
pub enum Part {
    Year,
    Quarter,
    Month,
    /// As in ISO 8601.
    Week,
    Day,
    /// From 0 for Sunday.
    DayOfWeek,
    DayOfYear,
    Hour,
    Minute,
    /// Without its fraction.
    Second,
    /// With the seconds, as in DuckDB and PostgreSQL.
    Millisecond,
    /// Likewise.
    Microsecond,
    /// From 1 for Monday.
    IsoDayOfWeek,
    /// The year of the ISO week.
    IsoYear,
}

impl Part {
    /// Each with its names, which may also be in the plural.
    pub(crate) const ALL: [(Self, &[&str]); 14] = [
        (Self::Year, &["year"]),
        (Self::Quarter, &["quarter"]),
        (Self::Month, &["month"]),
        (Self::Week, &["week", "isoweek", "weekofyear"]),
        (Self::Day, &["day", "dayofmonth"]),
        (Self::DayOfWeek, &["dayofweek", "dow"]),
        (Self::DayOfYear, &["dayofyear", "doy"]),
        (Self::Hour, &["hour"]),
        (Self::Minute, &["minute"]),
        (Self::Second, &["second"]),
        (Self::Millisecond, &["millisecond"]),
        (Self::Microsecond, &["microsecond"]),
        (Self::IsoDayOfWeek, &["isodow"]),
        (Self::IsoYear, &["isoyear"]),
    ];

    pub(crate) fn named(name: &str) -> Option<Self> {
        let name = name.to_lowercase();
        let singular = name.strip_suffix('s').unwrap_or(&name);
        Self::ALL.iter().find(|(_, names)| names.contains(&singular)).map(|&(part, _)| part)
    }

    /// How long it is, if it is a unit of time.
    pub(crate) fn unit(self) -> Option<Unit> {
        Some(match self {
            Self::Year => Unit::Months(12),
            Self::Quarter => Unit::Months(3),
            Self::Month => Unit::Months(1),
            Self::Week => Unit::Days(7),
            Self::Day => Unit::Days(1),
            Self::Hour => Unit::Micros(3_600_000_000),
            Self::Minute => Unit::Micros(60_000_000),
            Self::Second => Unit::Micros(1_000_000),
            Self::Millisecond => Unit::Micros(1000),
            Self::Microsecond => Unit::Micros(1),
            _ => return None,
        })
    }
}

/// A length of time.
#[derive(Clone, Copy)]
pub(crate) enum Unit {
    Months(i64),
    Days(i64),
    Micros(i64),
}

/// The datetime of a cell of `kind`, which is a date or a timestamp.
#[inline]
pub(crate) fn datetime(cell: i128, kind: Type) -> Result<NaiveDateTime> {
    let datetime = match kind {
        Type::Date => NaiveDate::from_epoch_days(cell as i32).map(NaiveDateTime::from),
        Type::Timestamp { has_nanos: true, .. } => {
            let seconds = cell.div_euclid(NANOS_PER_SECOND) as i64;
            let nanos = cell.rem_euclid(NANOS_PER_SECOND) as u32;
            DateTime::from_timestamp(seconds, nanos).map(|time| time.naive_utc())
        }
        _ => DateTime::from_timestamp_micros(cell as i64).map(|time| time.naive_utc()),
    };
    datetime.ok_or_else(|| overflow(kind))
}

pub(crate) fn cell_of(datetime: NaiveDateTime, kind: Type) -> i128 {
    match kind {
        Type::Date => datetime.date().to_epoch_days().into(),
        Type::Timestamp { has_nanos: true, .. } => {
            let seconds = i128::from(datetime.and_utc().timestamp());
            seconds * NANOS_PER_SECOND + i128::from(datetime.nanosecond())
        }
        _ => datetime.and_utc().timestamp_micros().into(),
    }
}

/// A part of the cell of a date, a timestamp or an interval.
#[inline]
pub fn extract(part: Part, cell: i128, kind: Type) -> Result<i128> {
    if kind.is_interval() {
        return Ok(interval::extract(part, cell, kind).expect("the binder takes no other part"));
    }
    let datetime = datetime(cell, kind)?;
    Ok(match part {
        Part::Year => return Ok(datetime.year().into()),
        Part::Quarter => datetime.quarter(),
        Part::Month => datetime.month(),
        Part::Week => datetime.iso_week().week(),
        Part::Day => datetime.day(),
        Part::DayOfWeek => datetime.weekday().num_days_from_sunday(),
        Part::DayOfYear => datetime.ordinal(),
        Part::Hour => datetime.hour(),
        Part::Minute => datetime.minute(),
        Part::Second => datetime.second(),
        Part::Millisecond => datetime.second() * 1000 + datetime.nanosecond() / 1_000_000,
        Part::Microsecond => datetime.second() * 1_000_000 + datetime.nanosecond() / 1000,
        Part::IsoDayOfWeek => datetime.weekday().number_from_monday(),
        Part::IsoYear => return Ok(datetime.iso_week().year().into()),
    }
    .into())
}

/// A day that the new month lacks becomes its last.
pub fn add_months([cell, months]: [i128; 2], kind: Type) -> Result<i128> {
    let datetime = datetime(cell, kind)?;
    let moved = u32::try_from(months.abs()).ok().map(Months::new).and_then(|count| {
        if months < 0 {
            datetime.checked_sub_months(count)
        } else {
            datetime.checked_add_months(count)
        }
    });
    moved.map(|moved| cell_of(moved, kind)).ok_or_else(|| overflow(kind))
}

/// The cell of `2024-02-29`, or for a timestamp also of `2024-02-29 13:00:00.5+01:00`.
pub(crate) fn parse(text: &str, kind: Type) -> Option<i128> {
    let (date, time) = text.split_once([' ', 'T']).unwrap_or((text, ""));
    // chrono would take `24-02-29` for a date in the year 24.
    let date = date
        .parse::<NaiveDate>()
        .ok()
        .filter(|_| date.find('-').is_none_or(|at| at == 0 || at >= 4))?;
    if time.is_empty() {
        return Some(cell_of(date.into(), kind));
    }
    let datetime = match time.parse::<NaiveTime>() {
        Ok(time) => date.and_time(time),
        Err(_) => text.parse::<DateTime<chrono::FixedOffset>>().ok()?.naive_utc(),
    };
    let is_exact = i128::from(datetime.nanosecond()) % nanos_per_unit(kind) == 0;
    (kind != Type::Date && is_exact).then(|| cell_of(datetime, kind))
}

/// The coarsest type that holds `text`, if it is a date or a timestamp.
pub fn type_of(text: &str) -> Option<Type> {
    [Type::Date, Type::TIMESTAMP, NANOSECONDS].into_iter().find(|&kind| parse(text, kind).is_some())
}
