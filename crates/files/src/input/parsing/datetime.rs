//! Dates, with or without a time of day, as people write them.

use std::str::FromStr;

use arrow_cast::parse::string_to_time_nanoseconds;
use chrono::{Month, NaiveDate, Weekday};

pub(in crate::input) const NANOS_PER_DAY: i128 = 86_400 * NANOS_PER_SECOND;
const NANOS_PER_SECOND: i128 = 1_000_000_000;

/// The earliest year that two digits stand for, as POSIX has it.
pub(in crate::input) const DEFAULT_EARLIEST_YEAR: i32 = 1969;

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
    pub(in crate::input) time_nanos: Option<i128>,
    /// Whether its time says how it stands to UTC.
    pub(in crate::input) has_offset: bool,
    /// Whether it is like `1.2.10`, as the number of a version is too.
    pub(in crate::input) may_be_version: bool,
}

/// Whether `text` has the form of a date or timestamp, even if no calendar has that day.
pub(in crate::input) fn is_datetime(text: &str) -> bool {
    Written::parse(text, false).is_some()
}

impl<'a> Written<'a> {
    /// `is_known` says that `text` is meant as a date, and so can also be like `20240229`, or be
    /// from a year that would otherwise make it look like an identifier.
    pub(in crate::input) fn parse(text: &'a str, is_known: bool) -> Option<Self> {
        let (date, rest) = Self::split(text.trim(), is_known)?;
        if rest.is_empty() {
            return Some(date);
        }
        let (nanos, has_offset) =
            time_of_day(rest.strip_prefix(['T', 't', ',', ' ', ':'])?.trim_start())?;
        Some(Self { time_nanos: Some(nanos), has_offset, may_be_version: false, ..date })
    }

    /// Whether `text` is plainly a date, perhaps with a time that cannot be read, such as `10:00 EST`.
    pub(in crate::input) fn resembles(text: &str) -> bool {
        Written::split(text.trim(), false).is_some_and(|(date, rest)| {
            let is_time = rest.len() < 48 && rest.get(..5).is_some_and(|start| start.contains(':'));
            date.is_possible() && !date.may_be_version && (rest.is_empty() || is_time)
        })
    }

    /// The date at the start of `text`, and what follows it.
    fn split(text: &'a str, is_known: bool) -> Option<(Self, &'a str)> {
        let of_parts = |parts, may_be_version| Self {
            parts,
            time_nanos: None,
            has_offset: false,
            may_be_version,
        };
        if is_known && text.len() == 8 && text.bytes().all(|byte| byte.is_ascii_digit()) {
            return Some((of_parts([&text[..4], &text[4..6], &text[6..]], false), ""));
        }
        let text = match text.split_once(' ').filter(|_| is_name(text)) {
            Some((day, rest)) if day.trim_end_matches(',').parse::<Weekday>().is_ok() => rest,
            _ => text,
        };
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
        let may_be_version = gaps[1] == "." && parts.iter().any(|part| part.len() == 1);
        (is_likely && (is_regular || parts.into_iter().any(is_name)))
            .then(|| (of_parts(parts, may_be_version), rest))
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

    pub(in crate::input) fn is_evident(&self) -> bool {
        self.evident().is_some()
    }

    /// Whether it has all the digits of a date, which may yet be none, like `0000-00-00`.
    pub(in crate::input) fn is_full(&self) -> bool {
        matches!(self.parts.map(str::len), [4, 2, 2] | [2, 2, 4])
    }

    pub(in crate::input) fn has_short_year(&self) -> bool {
        self.parts.iter().all(|part| is_name(part) || part.len() <= 2)
    }

    /// Nanoseconds since 1970. Without an `order`, only an evident date with a full year has them.
    pub(in crate::input) fn nanos(
        &self,
        order: Option<DateOrder>,
        earliest_year: i32,
    ) -> Option<i128> {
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
        let year = match (year.len(), year.parse::<i32>().ok()?) {
            (4, year) => year,
            (2, year) if order.is_some() => earliest_year + (year - earliest_year).rem_euclid(100),
            _ => return None,
        };
        let days = NaiveDate::from_ymd_opt(year, month, small(day)?)?.to_epoch_days();
        Some(i128::from(days) * NANOS_PER_DAY + self.time_nanos.unwrap_or(0))
    }

    /// Whether it is a date in some order.
    pub(in crate::input) fn is_possible(&self) -> bool {
        [DateOrder::Dmy, DateOrder::Mdy, DateOrder::Ymd]
            .iter()
            .any(|&order| self.nanos(Some(order), DEFAULT_EARLIEST_YEAR).is_some())
    }
}

fn is_name(part: &str) -> bool {
    !part.starts_with(|c: char| c.is_ascii_digit())
}

/// The nanoseconds of a time such as `13:00`, `1:00:30.5 PM` or `13:00:00+01:00`, and whether it has an
/// offset.
fn time_of_day(text: &str) -> Option<(i128, bool)> {
    let local =
        ["Z", "z", "UTC", "GMT"].iter().find_map(|utc| text.strip_suffix(utc)).unwrap_or(text);
    let (time, zone) = local.split_at(local.find(['+', '-']).unwrap_or(local.len()));
    let (hours, minutes) = zone.get(1..).unwrap_or("00").split_at_checked(2)?;
    let minutes =
        if minutes.is_empty() { "00" } else { minutes.strip_prefix(':').unwrap_or(minutes) };
    let part =
        |part: &str| part.parse::<u8>().ok().filter(|&number| number < 60 && part.len() == 2);
    let offset = 3600 * i128::from(part(hours)?) + 60 * i128::from(part(minutes)?);
    let nanos = string_to_time_nanoseconds(time.trim_end()).ok().filter(|_| time.contains(':'))?;
    let to_utc = NANOS_PER_SECOND * if zone.starts_with('-') { offset } else { -offset };
    Some((i128::from(nanos) + to_utc, time.len() < text.len()))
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
