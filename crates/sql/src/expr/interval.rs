//! Lengths of time.
//!
//! As in the SQL standard, an interval counts either months or microseconds. So two are equal just if
//! their cells are.

use alloc::format;
use alloc::vec::Vec;
use core::fmt::{self, Write};

use sealstone_columnar::Type;

use super::calendar::{MICROS_PER_DAY, Part, Unit};
use super::number::parse_exact;

const SECOND: i128 = 1_000_000;
const MINUTE: i128 = 60 * SECOND;
const HOUR: i128 = 60 * MINUTE;
const DAY: i128 = MICROS_PER_DAY as i128;

/// The months, days and microseconds of text such as `1 year 2.5 days 03:00:00`, where it has any.
pub(crate) fn amounts(text: &str) -> Option<[Option<i64>; 3]> {
    const MILLION: i128 = 1_000_000;
    let (mut words, mut amounts) = (text.split_whitespace(), [None::<i64>; 3]);
    let mut add = |index: usize, amount: i128| {
        amounts[index] = Some(amounts[index].unwrap_or(0).checked_add(amount.try_into().ok()?)?);
        Some(())
    };
    while let Some(word) = words.next() {
        if word.contains(':') {
            add(2, time_of_day(word)?)?;
            continue;
        }
        let millionths = |size: i64| parse_exact(word, 6)?.checked_mul(size.into());
        match Part::named(words.next()?)?.unit()? {
            Unit::Months(size) => {
                add(0, millionths(size).filter(|all| all % MILLION == 0)? / MILLION)
            }
            Unit::Days(size) => match millionths(size)? {
                all if all % MILLION == 0 => add(1, all / MILLION),
                all => add(2, all.checked_mul(DAY / MILLION)?),
            },
            Unit::Micros(size) => add(2, millionths(size)? / MILLION),
        }?;
    }
    amounts.iter().any(Option::is_some).then_some(amounts)
}

/// The microseconds of `-36:30` or `01:02:03.5`.
fn time_of_day(text: &str) -> Option<i128> {
    let (sign, text) = text.strip_prefix('-').map_or((1, text), |text| (-1, text));
    let (hours, minutes, seconds) = match Vec::from_iter(text.splitn(3, ':'))[..] {
        [hours, minutes] => (hours, minutes, "0"),
        [hours, minutes, seconds] => (hours, minutes, seconds),
        _ => return None,
    };
    let whole = |digits: &str| digits.parse::<u32>().ok().map(i128::from);
    let seconds = parse_exact(seconds, 6).filter(|micros| (0..MINUTE).contains(micros))?;
    Some(
        sign * (whole(hours)? * HOUR
            + whole(minutes).filter(|&count| count < 60)? * MINUTE
            + seconds),
    )
}

/// The cell of `text`, if it has only units that `kind` counts.
pub(crate) fn parse(text: &str, kind: Type) -> Option<i128> {
    match (amounts(text)?, kind) {
        ([months, None, None], Type::MONTHS) => months.map(i128::from),
        ([None, days, micros], Type::DURATION) => {
            Some(i128::from(days.unwrap_or(0)) * DAY + i128::from(micros.unwrap_or(0)))
        }
        _ => None,
    }
}

/// Writes `1 year 2 months` or `3 days 04:05:06.7`, as DuckDB does.
pub(crate) fn write(to: &mut dyn Write, cell: i128, kind: Type) -> fmt::Result {
    let (counts, micros) = match kind {
        Type::MONTHS => ([(cell / 12, "year"), (cell % 12, "month")], 0),
        _ => ([(cell / DAY, "day"), (0, "")], cell % DAY),
    };
    let mut separator = "";
    for (count, unit) in counts.into_iter().filter(|&(count, _)| count != 0) {
        write!(to, "{separator}{count} {unit}{}", if count.abs() == 1 { "" } else { "s" })?;
        separator = " ";
    }
    if micros == 0 && cell != 0 {
        return Ok(());
    }
    let (sign, micros) = (if micros < 0 { "-" } else { "" }, micros.abs());
    let [hours, minutes, seconds] = [HOUR, MINUTE, SECOND].map(|unit| micros / unit % 60);
    let fraction = format!(".{:06}", micros % SECOND);
    let fraction = fraction.trim_end_matches('0').trim_end_matches('.');
    write!(to, "{separator}{sign}{hours:02}:{minutes:02}:{seconds:02}{fraction}")
}

/// A part of an interval as it is written, if intervals have such a part.
pub(crate) fn extract(part: Part, cell: i128, kind: Type) -> Option<i128> {
    let (months, micros) = if kind == Type::MONTHS { (cell, 0) } else { (0, cell) };
    Some(match part {
        Part::Year => months / 12,
        Part::Month => months % 12,
        Part::Day => micros / DAY,
        Part::Hour => micros % DAY / HOUR,
        Part::Minute => micros % HOUR / MINUTE,
        Part::Second => micros % MINUTE / SECOND,
        Part::Millisecond => micros % MINUTE / 1000,
        Part::Microsecond => micros % MINUTE,
        _ => return None,
    })
}
