//! The type that SQL gives a column of a CSV file, from all of its values.
//!
//! A column is text unless every value is plainly written as one other type, so `01001` and `+7`
//! are never altered.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Float64Type, TimestampMicrosecondType};
use arrow_array::{Array, ArrayRef, BooleanArray, LargeStringArray, NullArray};
use arrow_cast::parse::{Parser, parse_decimal};
use sealstone_protocol::sql::MAX_DIGITS;

use super::text::{self, parse_all};

/// Numbers with more places were most likely floats when they were written.
const MAX_USUAL_PLACES: usize = 9;

pub(super) fn infer(fields: &LargeStringArray) -> ArrayRef {
    if fields.null_count() == fields.len() {
        return Arc::new(NullArray::new(fields.len()));
    }
    (text::exact(fields).ok())
        .or_else(|| decimals(fields, MAX_USUAL_PLACES))
        .or_else(|| floats(fields))
        .or_else(|| decimals(fields, MAX_DIGITS.into()))
        .or_else(|| timestamps(fields))
        .or_else(|| booleans(fields))
        .unwrap_or_else(|| Arc::new(fields.clone()))
}

/// The digits before and after the point of a number such as `-12.50`, with no zeros in front.
fn digits(field: &str) -> Option<[usize; 2]> {
    let unsigned = field.strip_prefix('-').unwrap_or(field);
    let (whole, fraction) =
        unsigned.split_once('.').map_or((unsigned, None), |(w, f)| (w, Some(f)));
    let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    let is_plain = is_digits(whole)
        && fraction.is_none_or(is_digits)
        && (whole == "0" || !whole.starts_with('0'));
    is_plain.then_some([whole.len(), fraction.map_or(0, str::len)])
}

fn decimals(fields: &LargeStringArray, max_places: usize) -> Option<ArrayRef> {
    let widen = |[a, b]: [usize; 2], field| {
        digits(field).map(|[whole, places]| [a.max(whole), b.max(places)])
    };
    let [whole, places] = fields.iter().flatten().try_fold([0; 2], widen)?;
    if places > max_places || whole + places > MAX_DIGITS.into() {
        return None;
    }
    let parse = |field: &str| parse_decimal::<Decimal128Type>(field, MAX_DIGITS, places as i8).ok();
    let cells =
        parse_all::<Decimal128Type>(fields, parse).ok()?.as_primitive::<Decimal128Type>().clone();
    Some(Arc::new(cells.with_precision_and_scale(MAX_DIGITS, places as i8).ok()?))
}

fn floats(fields: &LargeStringArray) -> Option<ArrayRef> {
    let is_plain =
        |field: &str| digits(field.split(['e', 'E']).next().unwrap_or_default()).is_some();
    let parse = |field: &str| {
        let is_word = !field.bytes().any(|byte| byte.is_ascii_digit());
        field.parse().ok().filter(|value: &f64| {
            is_word || (is_plain(field) && value.is_finite() && !text::is_too_long(field))
        })
    };
    // `Nan` alone may be a name, and `1e5` alone a code.
    parse_all::<Float64Type>(fields, parse).ok().filter(|_| {
        fields.iter().flatten().any(|field| {
            field.contains(['.', '-', '+']) && is_plain(field) || digits(field).is_some()
        })
    })
}

fn timestamps(fields: &LargeStringArray) -> Option<ArrayRef> {
    let parse = |field: &str| {
        let fraction = field.split_once('.').map_or("", |(_, fraction)| fraction);
        let is_finer =
            fraction.bytes().take_while(u8::is_ascii_digit).skip(6).any(|digit| digit != b'0');
        text::date(field.get(..10)?)
            .and(TimestampMicrosecondType::parse(field))
            .filter(|_| !is_finer)
    };
    parse_all::<TimestampMicrosecondType>(fields, parse).ok()
}

fn booleans(fields: &LargeStringArray) -> Option<ArrayRef> {
    let truth = |field: &str| {
        ["false", "true"].iter().position(|word| field.eq_ignore_ascii_case(word)).map(|at| at == 1)
    };
    let values =
        fields.iter().map(|field| field.map_or(Some(None), |field| truth(field).map(Some)));
    Some(Arc::new(values.collect::<Option<BooleanArray>>()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_type_must_suit_every_value() {
        for (values, expected) in [
            (&["1", "-20"][..], "Int64"),
            (&["1", "01001"], "LargeUtf8"),
            (&["1.5", "007.5"], "LargeUtf8"),
            (&["1", "2.50"], "Decimal128(38, 2)"),
            (&["123456789012345678901", "1"], "Decimal128(38, 0)"),
            (&["0.30000000000000004", "NaN"], "Float64"),
            (&["1e-7", "2"], "Float64"),
            (&["1e5", "2E4"], "LargeUtf8"),
            (&["Nan", "Inf"], "LargeUtf8"),
            (&["0.12345678901234567890123"], "Decimal128(38, 23)"),
            (&["2024-02-29"], "Date32"),
            (&["2024-02-29", "2024-03-01 13:00:00.25"], "Timestamp(µs)"),
            (&["2024-03-01 13:00:00.123456789"], "LargeUtf8"),
            (&["TRUE", "false"], "Boolean"),
            (&[], "Null"),
        ] {
            let fields: LargeStringArray = values.iter().copied().map(Some).chain([None]).collect();
            assert_eq!(infer(&fields).data_type().to_string(), expected, "{values:?}");
        }
    }
}
