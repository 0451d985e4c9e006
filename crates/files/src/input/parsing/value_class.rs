//! All that one field can contribute to the type of its column.

use super::datetimes::{self, Written};
use super::numbers::{self, Shape};
use super::{DateOrder, Point, TRUTH_WORDS};
use crate::input::fields::is_blank;

/// A column gets the same type, and each field the same value, however many fields of each
/// class it has. There are few classes, so one field of each can stand for a whole file.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(in crate::input) enum ValueClass {
    Blank {
        is_empty: bool,
    },
    /// Too short for a date, and written as it would be printed.
    SmallInteger {
        digits: usize,
        is_truth: bool,
    },
    IsoDate,
    Other {
        /// Whether it has a point, and a comma.
        marks: [bool; 2],
        /// Whether it is written as it would be printed, and fits `i32`, `i64` and `u64`.
        integer: [bool; 3],
        /// With a decimal point, and with a comma.
        number: [Option<(Shape, [bool; 2])>; 2],
        datetime: Option<[bool; 9]>,
        truth: Option<usize>,
    },
    /// It can be nothing else, and so its column cannot either.
    Text,
}

impl ValueClass {
    /// `is_date` says that the column is known to hold dates.
    pub(in crate::input) fn of(field: &str, is_date: bool) -> Self {
        match field.as_bytes() {
            _ if is_blank(field) => return Self::Blank { is_empty: field.is_empty() },
            [b'0' | b'1'] => return Self::SmallInteger { digits: 1, is_truth: true },
            all @ [b'1'..=b'9', ..] if all.len() < 8 && all.iter().all(u8::is_ascii_digit) => {
                return Self::SmallInteger { digits: all.len(), is_truth: false };
            }
            _ if datetimes::iso_date(field).is_some() => return Self::IsoDate,
            _ => {}
        }
        let number = [Point::Dot, Point::Comma].map(|point| numbers::value_class(field, point));
        let datetime = Written::parse(field, is_date).filter(Written::is_possible).map(|written| {
            let [day_first, month_first, year_first] =
                [DateOrder::Dmy, DateOrder::Mdy, DateOrder::Ymd]
                    .map(|order| written.nanos(Some(order)));
            let nanos = day_first.or(month_first).or(year_first).unwrap_or_default();
            [
                day_first.is_some(),
                month_first.is_some(),
                year_first.is_some(),
                day_first == month_first,
                written.nanos(None).is_some(),
                written.has_short_year(),
                written.time_nanos.is_some(),
                nanos % 1000 == 0,
                i64::try_from(nanos).is_ok(),
            ]
        });
        let truth = TRUTH_WORDS.iter().position(|word| field.trim().eq_ignore_ascii_case(word));
        if number == [None; 2] && datetime.is_none() && truth.is_none() {
            return Self::Text;
        }
        let plain = super::plain_integer::<i128>(field);
        let fits = |min: i128, max: i128| plain.is_some_and(|value| (min..=max).contains(&value));
        let integer = [
            fits(i32::MIN.into(), i32::MAX.into()),
            fits(i64::MIN.into(), i64::MAX.into()),
            fits(0, u64::MAX.into()),
        ];
        Self::Other {
            marks: ['.', ','].map(|mark| field.contains(mark)),
            integer,
            number,
            datetime,
            truth,
        }
    }
}
