//! Dates, with or without a time of day, as people write them.

use std::str::FromStr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use arrow_array::types::{
    Date32Type, Decimal128Type, TimestampMicrosecondType, TimestampNanosecondType,
};
use arrow_array::{ArrayRef, Decimal128Array};
use arrow_cast::parse::string_to_time_nanoseconds;
use chrono::{Month, NaiveDate};

use super::{Cause, ParseError};
use crate::input::fields::Fields;

pub(in crate::input) const NANOS_PER_DAY: i128 = 86_400 * NANOS_PER_SECOND;
const NANOS_PER_SECOND: i128 = 1_000_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DateOrder {
    Dmy,
    Mdy,
    Ymd,
}

impl FromStr for DateOrder {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match &*text.to_lowercase() {
            "dmy" => Ok(Self::Dmy),
            "mdy" => Ok(Self::Mdy),
            "ymd" => Ok(Self::Ymd),
            _ => Err("expected dmy, mdy or ymd"),
        }
    }
}

/// A date that has been split, but whose parts may not be known yet.
pub(in crate::input) struct Written<'a> {
    parts: [&'a str; 3],
    /// From midnight in UTC.
    pub(super) time_nanos: Option<i128>,
}

impl<'a> Written<'a> {
    /// `is_known` says that `text` is meant as a date, and so can also be like `20240229`, or be
    /// from a year that would otherwise make it look like an identifier.
    pub(in crate::input) fn parse(text: &'a str, is_known: bool) -> Option<Self> {
        let text = text.trim();
        if is_known && text.len() == 8 && text.bytes().all(|byte| byte.is_ascii_digit()) {
            return Some(Self { parts: [&text[..4], &text[4..6], &text[6..]], time_nanos: None });
        }
        let (mut rest, mut parts, mut gaps) = (text, [""; 3], [""; 3]);
        for (index, (part, gap)) in parts.iter_mut().zip(&mut gaps).enumerate() {
            let separators = rest.bytes().take_while(|byte| b"-/., ".contains(byte)).count();
            (*gap, rest) = rest.split_at(separators);
            let is_digit = rest.as_bytes().first()?.is_ascii_digit();
            let is_alike =
                |byte: &u8| byte.is_ascii_alphanumeric() && byte.is_ascii_digit() == is_digit;
            (*part, rest) = rest.split_at(rest.bytes().take_while(is_alike).count());
            (!part.is_empty() && gap.len() <= if index == 0 { 0 } else { 2 }).then_some(())?;
        }
        let is_regular = gaps[1] == gaps[2] && ["-", "/", ".", ". "].contains(&gaps[1]);
        let is_iso = gaps[1] == "-" && parts.map(str::len) == [4, 2, 2];
        let is_remote = |part: &&str| {
            part.len() == 4
                && part.parse().is_ok_and(|year: u32| !matches!(year, 1700..2300 | 9999))
        };
        let is_likely = is_known || is_iso || !parts.iter().any(is_remote);
        let time = rest.strip_prefix(['T', ',', ' ']).map(str::trim_start);
        let time_nanos = if rest.is_empty() { None } else { Some(time_of_day(time?)?) };
        (is_likely && (is_regular || parts.into_iter().any(is_name)))
            .then_some(Self { parts, time_nanos })
    }

    /// The parts as year, month and day, if their spelling alone says which is which.
    fn evident(&self) -> Option<[&'a str; 3]> {
        match self.parts {
            [year, month, day] if year.len() == 4 && !is_name(year) => Some([year, month, day]),
            [month, day, year] if is_name(month) => Some([year, month, day]),
            [day, month, year] if is_name(month) && year.len() == 4 => Some([year, month, day]),
            _ => None,
        }
    }

    pub(super) fn has_short_year(&self) -> bool {
        self.parts.iter().all(|part| is_name(part) || part.len() <= 2)
    }

    /// Nanoseconds since 1970. Without an `order`, only an evident date with a full year has them.
    pub(in crate::input) fn nanos(&self, order: Option<DateOrder>) -> Option<i128> {
        let [a, b, c] = self.parts;
        let [year, month, day] = self.evident().or(order.map(|order| match order {
            DateOrder::Mdy if !is_name(b) => [c, a, b],
            DateOrder::Dmy | DateOrder::Mdy => [c, b, a],
            DateOrder::Ymd => [a, b, c],
        }))?;
        let small = |part: &str| part.parse().ok().filter(|_| part.len() <= 2);
        let named = || month.replace("Sept", "Sep").parse().or_else(|_| month.parse()).ok();
        let month =
            small(month).or_else(|| named().map(|month: Month| month.number_from_month()))?;
        let year = match (year.len(), year.parse().ok()?) {
            (4, year) => year,
            // As POSIX has it.
            (2, year) if order.is_some() => year + if year < 69 { 2000 } else { 1900 },
            _ => return None,
        };
        let days = NaiveDate::from_ymd_opt(year, month, small(day)?)?.to_epoch_days();
        Some(i128::from(days) * NANOS_PER_DAY + self.time_nanos.unwrap_or(0))
    }

    /// Whether it is a date in some order.
    pub(super) fn is_possible(&self) -> bool {
        [DateOrder::Dmy, DateOrder::Mdy, DateOrder::Ymd]
            .iter()
            .any(|&order| self.nanos(Some(order)).is_some())
    }
}

fn is_name(part: &str) -> bool {
    !part.starts_with(|c: char| c.is_ascii_digit())
}

/// A time such as `13:00`, `1:00:30.5 PM` or `13:00:00+01:00`.
fn time_of_day(text: &str) -> Option<i128> {
    let text = text.strip_suffix(['Z', 'z']).or(text.strip_suffix("UTC")).unwrap_or(text);
    let (time, zone) = text.split_at(text.find(['+', '-']).unwrap_or(text.len()));
    let digits = zone.get(1..).unwrap_or("00").replacen(':', "", 1);
    let (hours, minutes) =
        digits.split_at_checked(2).filter(|(_, rest)| [0, 2].contains(&rest.len()))?;
    let part = |part: &str| part.parse::<u8>().ok().filter(|&part| part < 60).map(i128::from);
    let offset = 3600 * part(hours)? + 60 * if minutes.is_empty() { 0 } else { part(minutes)? };
    let nanos = string_to_time_nanoseconds(time.trim_end()).ok().filter(|_| time.contains(':'))?;
    Some(
        i128::from(nanos) + NANOS_PER_SECOND * if zone.starts_with('-') { offset } else { -offset },
    )
}

/// The days since 1970 of a date written as `2024-02-29`.
#[inline]
pub(in crate::input) fn iso_date(field: &str) -> Option<i32> {
    let &[a, b, c, d, b'-', e, f, b'-', g, h] = field.as_bytes() else { return None };
    let number = |digits: &[u8]| {
        digits.iter().try_fold(0, |sum, &digit| Some(10 * sum + char::from(digit).to_digit(10)?))
    };
    let date =
        NaiveDate::from_ymd_opt(number(&[a, b, c, d])? as i32, number(&[e, f])?, number(&[g, h])?);
    Some(date?.to_epoch_days())
}

/// A column of dates, or of timestamps if any has a time. Day and month are never guessed.
pub(in crate::input) fn column(
    fields: &Fields,
    order: Option<DateOrder>,
    is_known: bool,
) -> Result<ArrayRef, ParseError> {
    if let Ok(dates) = fields.parse::<Date32Type>(iso_date) {
        return Ok(Arc::new(dates));
    }
    let (has_time, needs_order) = (AtomicBool::new(false), AtomicBool::new(false));
    let note = |flag: &AtomicBool, holds: bool| {
        if holds && !flag.load(Relaxed) {
            flag.store(true, Relaxed);
        }
    };
    let read = |tried: DateOrder| {
        fields.parse::<Decimal128Type>(|field| {
            let written = Written::parse(field, is_known)?;
            note(&has_time, written.time_nanos.is_some());
            note(&needs_order, written.evident().is_none());
            written.nanos(Some(tried)).filter(|_| order.is_some() || !written.has_short_year())
        })
    };
    let first = read(order.unwrap_or(DateOrder::Dmy));
    let second = (order.is_none() && needs_order.load(Relaxed)).then(|| read(DateOrder::Mdy));
    let nanos = match (first, second) {
        (Ok(one), Some(Ok(other))) => match one.iter().zip(&other).position(|(a, b)| a != b) {
            Some(row) => return Err(ParseError { row, cause: Cause::EitherOrder }),
            None => one,
        },
        (Ok(nanos), _) | (_, Some(Ok(nanos))) => nanos,
        (Err(row), second) => {
            let row = second.and_then(Result::err).map_or(row, |other| row.max(other));
            let written = Written::parse(fields.get(row), is_known).filter(Written::is_possible);
            let cause = match written.filter(|_| order.is_none()) {
                Some(written) if written.has_short_year() => Cause::ShortYear,
                Some(_) => Cause::BothOrders,
                None => Cause::Other,
            };
            return Err(ParseError { row, cause });
        }
    };
    if !has_time.into_inner() {
        return Ok(Arc::new(nanos.unary::<_, Date32Type>(|nanos| (nanos / NANOS_PER_DAY) as i32)));
    }
    timestamps(&nanos)
}

/// In microseconds, unless one is finer.
fn timestamps(nanos: &Decimal128Array) -> Result<ArrayRef, ParseError> {
    if nanos.values().iter().all(|nanos| nanos % 1000 == 0) {
        return Ok(Arc::new(
            nanos.unary::<_, TimestampMicrosecondType>(|nanos| (nanos / 1000) as i64),
        ));
    }
    match nanos.values().iter().position(|&nanos| i64::try_from(nanos).is_err()) {
        Some(row) => Err(ParseError { row, cause: Cause::TooLong }),
        None => Ok(Arc::new(nanos.unary::<_, TimestampNanosecondType>(|nanos| nanos as i64))),
    }
}
