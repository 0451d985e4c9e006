//! Reads a column of text as numbers, dates or truth values. All of its fields decide how.

pub(super) mod datetimes;
pub(super) mod number;
mod numbers;
mod value_class;

use std::sync::Arc;

use arrow_array::types::{Date32Type, Int32Type, Int64Type, UInt8Type, UInt64Type};
use arrow_array::{ArrayRef, BooleanArray};

use super::fields::Fields;
pub(super) use datetimes::DateOrder;
use datetimes::Written;
pub(super) use number::Point;
pub(super) use numbers::{LocaleHints, Numbers};
pub(super) use value_class::ValueClass;

/// Pairs of one for false and one for true.
pub(super) const TRUTH_WORDS: [&str; 10] =
    ["false", "true", "f", "t", "no", "yes", "n", "y", "0", "1"];

/// What is known of how a file writes its values.
#[derive(Clone, Copy, Default)]
pub(super) struct ParseRules {
    pub(super) point: Option<Point>,
    pub(super) date_order: Option<DateOrder>,
    pub(super) hints: LocaleHints,
}

/// The first row that keeps a column from having a type.
#[derive(Clone, Copy, Debug)]
pub(super) struct ParseError {
    pub(super) row: usize,
    pub(super) cause: Cause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Cause {
    /// It is no such value.
    Other,
    /// It has too many digits to be kept exactly.
    TooLong,
    /// Every number can have a decimal point or a decimal comma.
    EitherMark,
    /// Every date can start with its day or with its month.
    EitherOrder,
    /// Some dates start with their day, and others with their month.
    BothOrders,
    ShortYear,
}

impl From<usize> for ParseError {
    fn from(row: usize) -> Self {
        Self { row, cause: Cause::Other }
    }
}

impl ParseError {
    /// Whether all the fields are values, and only their meaning is open.
    pub(super) fn is_ambiguity(self) -> bool {
        matches!(self.cause, Cause::EitherMark | Cause::EitherOrder | Cause::BothOrders)
    }

    /// Of two attempts at a type, the one that came nearer.
    pub(super) fn nearer(self, other: Self) -> Self {
        std::cmp::max_by_key(other, self, |parse_error| {
            (parse_error.cause != Cause::Other, parse_error.row)
        })
    }
}

/// Whether `text` is a number or a date, in any spelling.
pub(super) fn is_value(text: &str) -> bool {
    number::is_number(text) || Written::parse(text, false).is_some_and(|date| date.is_possible())
}

/// Integers that are written as they would be printed, so that equal values mean equal text.
/// `01001` and `+7` are not.
pub(super) fn plain_integers(fields: &Fields) -> Result<ArrayRef, usize> {
    let is_wide = |row| plain_integer::<i128>(fields.get(row)).is_some();
    match fields.parse_where::<Int32Type>(str::is_empty, plain_integer) {
        Err(row) if is_wide(row) => {
            match fields.parse_where::<Int64Type>(str::is_empty, plain_integer) {
                Err(row) if is_wide(row) => {
                    Ok(Arc::new(fields.parse_where::<UInt64Type>(str::is_empty, plain_integer)?))
                }
                signed => Ok(Arc::new(signed?)),
            }
        }
        narrow => Ok(Arc::new(narrow?)),
    }
}

#[inline]
fn plain_integer<T: TryFrom<u64> + std::str::FromStr>(field: &str) -> Option<T> {
    match field.as_bytes() {
        digits @ ([b'0'] | [b'1'..=b'9', ..]) if digits.len() < 20 => {
            let append = |sum: u64, digit: &u8| {
                digit.is_ascii_digit().then(|| 10 * sum + u64::from(digit - b'0'))
            };
            digits.iter().try_fold(0, append)?.try_into().ok()
        }
        [b'1'..=b'9', ..] | [b'-', b'1'..=b'9', ..] => field.parse().ok(),
        _ => None,
    }
}

/// Integers or dates, if that loses nothing of how they are written.
pub(super) fn lossless(fields: &Fields) -> Option<ArrayRef> {
    let dates = || fields.parse_where::<Date32Type>(str::is_empty, datetimes::iso_date);
    plain_integers(fields).ok().or_else(|| Some(Arc::new(dates().ok()?)))
}

/// Numbers, or else dates or times: the values by which the fields can be put in order.
pub(super) fn ordered(fields: &Fields, rules: ParseRules) -> Result<ArrayRef, ParseError> {
    let numbers = plain_integers(fields).or_else(|_| Numbers::survey(fields, rules)?.values());
    numbers.or_else(|parse_error| {
        datetimes::column(fields, rules.date_order, false)
            .map_err(|other| parse_error.nearer(other))
    })
}

/// `words` are pairs of one for false and one for true.
pub(super) fn booleans(fields: &Fields, words: &[&str]) -> Result<ArrayRef, ParseError> {
    let positions = fields.parse::<UInt8Type>(|field| {
        words.iter().position(|word| field.trim().eq_ignore_ascii_case(word)).map(|at| at as u8)
    })?;
    Ok(Arc::new(BooleanArray::from_unary(&positions, |position| position % 2 == 1)))
}
