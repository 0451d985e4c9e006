//! Dates and timestamps as text, in the formats of DuckDB's `strftime`.

use alloc::vec::Vec;
use core::fmt::Write;

use chrono::format::{self, Item, Parsed, StrftimeItems};
use chrono::{NaiveDateTime, TimeDelta, Timelike};
use sealstone_columnar::Type;
use sealstone_columnar::cell::NULL;

use super::Parameter::{Format, Text, Timestamp};
use super::{Argument, Scalar};
use crate::Result;
use crate::error::refuse;
use crate::expr::calendar::{cell_of, datetime};
use crate::expr::cast::Quoted;

pub(super) static ALL: &[Scalar] = &[
    Scalar::new(&["strftime"], &[Timestamp, Format], Type::Text, |args, to| {
        write(datetime(args[0].cell, Type::TIMESTAMP)?, args[1].text, to)
    }),
    Scalar::new(&["strptime"], &[Text, Format], Type::TIMESTAMP, |args, _| match read(args)? {
        NULL => {
            let [text, format] = [0, 1].map(|index| Quoted(args[index].text.as_bytes()));
            refuse!("cannot read {text} in the format {format}")
        }
        cell => Ok(cell),
    })
    .partial(),
    Scalar::new(&["try_strptime"], &[Text, Format], Type::TIMESTAMP, |args, _| read(args)),
    Scalar::new(&["dayname"], &[Timestamp], Type::Text, |args, to| {
        write(datetime(args[0].cell, Type::TIMESTAMP)?, "%A", to)
    }),
    Scalar::new(&["monthname"], &[Timestamp], Type::Text, |args, to| {
        write(datetime(args[0].cell, Type::TIMESTAMP)?, "%B", to)
    }),
];

pub(crate) fn check_format(format: &str) -> Result<()> {
    items(format, false).map(drop)
}

/// `format` as chrono has it.
fn items(mut format: &str, is_for_reading: bool) -> Result<Vec<Item<'_>>> {
    let mut items = Vec::new();
    while let Some(start) = format.find('%') {
        let (mut text, rest) = format.split_at(start);
        let letter = rest.char_indices().skip(1).find(|&(at, c)| (at, c) != (1, '-'));
        let specifier;
        (specifier, format) = rest.split_at(letter.map_or(rest.len(), |(at, c)| at + c.len_utf8()));
        let translated = match specifier {
            // This takes any number of digits.
            "%f" | "%g" | "%n" if is_for_reading && text.ends_with('.') => {
                text = &text[..text.len() - 1];
                "%.f"
            }
            "%f" => "%6f",
            "%g" => "%3f",
            "%n" => "%9f",
            "%c" => "%F %T",
            "%x" => "%F",
            "%X" => "%T",
            "%z" => {
                if is_for_reading {
                    "%#z"
                } else {
                    "+00"
                }
            }
            // This takes a name in full or in short.
            "%b" | "%h" if is_for_reading => "%B",
            "%a" if is_for_reading => "%A",
            _ if specifier
                .strip_prefix("%-")
                .is_some_and(|letter| letter.len() == 1 && "dHIjmMSy".contains(letter)) =>
            {
                specifier
            }
            _ if specifier.len() == 2 && "aAbBdFGhHIjmMpSTuUVwWyY%".contains(&specifier[1..]) => {
                specifier
            }
            _ => {
                refuse!("{} is not supported in the format of a date", Quoted(specifier.as_bytes()))
            }
        };
        items.extend(StrftimeItems::new(text).chain(StrftimeItems::new(translated)));
    }
    items.extend(StrftimeItems::new(format));
    Ok(items)
}

fn write(datetime: NaiveDateTime, format: &str, mut to: &mut dyn Write) -> Result<i128> {
    datetime.format_with_items(items(format, false)?.iter()).write_to(&mut to)?;
    Ok(0)
}

/// The timestamp of some text in a format, or NULL.
fn read(args: &[Argument<'_>]) -> Result<i128> {
    let (items, mut parsed) = (items(args[1].text.trim(), true)?, Parsed::new());
    let datetime = format::parse(&mut parsed, args[0].text.trim(), items.iter())
        .ok()
        .and_then(|()| complete(parsed));
    Ok(datetime.map_or(NULL, |datetime| cell_of(datetime, Type::TIMESTAMP)))
}

/// Takes what is missing from the start of 1900.
fn complete(mut parsed: Parsed) -> Option<NaiveDateTime> {
    // Each of these fails, and changes nothing, if that field has been read.
    let short_year = parsed.year_mod_100().map(|year| year + if year < 69 { 2000 } else { 1900 });
    if parsed.isoyear().is_none() {
        _ = parsed.set_year(short_year.unwrap_or(1900).into());
    }
    let weeks = [parsed.isoweek(), parsed.week_from_mon(), parsed.week_from_sun()];
    if weeks.iter().any(Option::is_some) {
        _ = parsed.set_weekday(chrono::Weekday::Mon);
    } else if parsed.ordinal().is_none() {
        _ = (parsed.set_month(1), parsed.set_day(1));
    }
    _ = (parsed.set_ampm(false), parsed.set_hour12(12), parsed.set_minute(0), parsed.set_second(0));
    let local = parsed.to_naive_date().ok()?.and_time(parsed.to_naive_time().ok()?);
    let is_leap_second = local.nanosecond() >= 1_000_000_000;
    local
        .checked_sub_signed(TimeDelta::seconds(parsed.offset().unwrap_or(0).into()))
        .filter(|_| !is_leap_second)
}
