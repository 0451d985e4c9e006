//! Settles the type as which two key columns are compared.

use std::sync::Arc;

use anyhow::{Result, anyhow, bail};
use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, ArrayRef, LargeBinaryArray, new_null_array};
use arrow_schema::DataType;
use sealstone_protocol::sql::MAX_DIGITS;
use sealstone_terminal::Notices;
use uuid::Uuid;

use super::bounds::nanos_per_unit;
use super::column::{Values, example, is_uuid, shell_word};
use super::fields::Fields;
use super::parsing::{self, Cause, Numbers, datetimes};
use super::{Column, Shared};

/// Keys of one class compare by value. Keys of different classes do not compare.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Class {
    Number,
    Datetime,
    Text,
    Uuid,
    /// Nothing but NULL, which goes with any class.
    Null,
}

/// Prepares a left and a right column for the enclave to compare.
pub fn key_pair(columns: [&Column; 2], notices: &Notices) -> Result<[Shared; 2]> {
    let [left, right] = columns;
    let arrays = match [left.settled()?, right.settled()?] {
        [Values::Untyped(a), Values::Untyped(b)] => untyped_pair(columns, [&a, &b], notices)?,
        [Values::Untyped(fields), Values::Typed(array)] => {
            [like(left, &fields, right, &array)?, array]
        }
        [Values::Typed(array), Values::Untyped(fields)] => {
            [array.clone(), like(right, &fields, left, &array)?]
        }
        [Values::Typed(a), Values::Typed(b)] => {
            let classes = [class(left, &a)?, class(right, &b)?];
            if classes[0] != classes[1] && !classes.contains(&Class::Null) {
                let [its, other] = [left.type_name(&a), right.type_name(&b)];
                bail!("cannot join {left}, which is {its}, with {right}, which is {other}");
            }
            [a, b]
        }
    };
    let share = |side: usize| {
        let array = comparable(columns[side], &arrays[side], arrays[1 - side].data_type())?;
        anyhow::Ok(Shared::new(array).expect("every class has a layout"))
    };
    if arrays.iter().any(|array| array.data_type().is_null()) {
        let nulls = |array: ArrayRef| Shared::new(new_null_array(&DataType::Int8, array.len()));
        return Ok(arrays.map(|array| nulls(array).expect("bytes have a layout")));
    }
    Ok([share(0)?, share(1)?])
}

fn class(column: &Column, array: &ArrayRef) -> Result<Class> {
    Ok(match array.data_type() {
        DataType::Null => Class::Null,
        DataType::FixedSizeBinary(16) if is_uuid(&column.field) => Class::Uuid,
        number if number.is_numeric() && !number.is_floating() => Class::Number,
        DataType::Date32 | DataType::Timestamp(..) => Class::Datetime,
        DataType::LargeUtf8 | DataType::LargeBinary | DataType::FixedSizeBinary(_) => Class::Text,
        _ => bail!(
            "{column} is {}, but a key must be an exact number, a date, a time, a UUID or text",
            column.type_name(array)
        ),
    })
}

/// `array` in the same unit as its partner.
fn comparable(column: &Column, array: &ArrayRef, partner: &DataType) -> Result<ArrayRef> {
    let scale = |data_type: &DataType| match *data_type {
        DataType::Decimal32(_, scale)
        | DataType::Decimal64(_, scale)
        | DataType::Decimal128(_, scale)
        | DataType::Decimal256(_, scale) => scale,
        _ => 0,
    };
    let (own, common) = (array.data_type(), scale(array.data_type()).max(scale(partner)));
    match own {
        _ if own.is_integer() && common == 0 => Ok(array.clone()),
        _ if own.is_numeric() => column.cast(array, &DataType::Decimal128(MAX_DIGITS, common)),
        DataType::FixedSizeBinary(_) => column.cast(array, &DataType::LargeBinary),
        _ if own.is_temporal() && own != partner => {
            let (unit, counts) = (nanos_per_unit(own), column.cast(array, &DataType::Int64)?);
            let counts = counts.as_primitive::<Int64Type>();
            Ok(Arc::new(
                counts.unary::<_, arrow_array::types::Decimal128Type>(|count| {
                    i128::from(count) * unit
                }),
            ))
        }
        _ => Ok(array.clone()),
    }
}

/// Keys of two text files are equal when their text is, unless both are numbers or both dates.
fn untyped_pair(
    columns: [&Column; 2],
    fields: [&Fields; 2],
    notices: &Notices,
) -> Result<[ArrayRef; 2]> {
    // Plain integers are equal when their text is, so this changes only the speed.
    let odd_rows = match fields.map(parsing::plain_integers) {
        [Ok(left), Ok(right)] => return Ok([left, right]),
        sides => sides.map(Result::err),
    };
    if columns.iter().all(|column| column.has_values()) {
        if let Some(numbers) = number_pair(columns, fields, notices)? {
            return Ok(numbers);
        }
        if let Some(datetimes) = datetime_pair(columns, fields, notices)? {
            return Ok(datetimes);
        }
        for (side, (column, fields)) in columns.into_iter().zip(fields).enumerate() {
            let unpadded =
                fields.survey(|(), field| (field.trim().len() == field.len()).then_some(()));
            if let (Some(row), None) = (odd_rows[side], odd_rows[1 - side]) {
                notices.give(format_args!(
                    "comparing keys as text, because in {column} {}",
                    example(fields, row)
                ));
            } else if let Err(row) = unpadded {
                let example = example(fields, row);
                notices.give(format_args!(
                    "spaces count in keys, and in {column} {example}; --trim drops them"
                ));
            }
        }
    }
    Ok(fields.map(|fields| Arc::new(fields.to_strings()) as _))
}

/// Numbers that no identifier would be written as. Within a column all have the same places, so that
/// `1.1` and `1.10` stay different keys.
fn number_pair(
    columns: [&Column; 2],
    fields: [&Fields; 2],
    notices: &Notices,
) -> Result<Option<[ArrayRef; 2]>> {
    let surveys = [0, 1].map(|side| Numbers::survey(fields[side], columns[side].rules));
    let places = surveys.each_ref().map(|numbers| {
        numbers.as_ref().ok().filter(|numbers| !numbers.may_be_codes())?.shape.fixed_places()
    });
    match (surveys, places) {
        ([Ok(left), Ok(right)], [Some(a), Some(b)]) if a == b || a == 0 || b == 0 => {
            Ok(left.exact().ok().zip(right.exact().ok()).map(Into::into))
        }
        ([Err(parse_error), _], [_, Some(_)]) | ([_, Err(parse_error)], [Some(_), _])
            if parse_error.is_ambiguity() =>
        {
            let side = usize::from(places[0].is_some());
            Err(columns[side].explain(fields[side], parse_error, "only numbers"))
        }
        ([Ok(left), Ok(right)], _) if !left.may_be_codes() && !right.may_be_codes() => {
            let flag = shell_word(&format!("{}=decimal", columns[0].name()));
            notices.give(format_args!(
                "keys such as 1.5 and 1.50 differ, unless they are given --type {flag}"
            ));
            Ok(None)
        }
        _ => Ok(None),
    }
}

fn datetime_pair(
    columns: [&Column; 2],
    fields: [&Fields; 2],
    notices: &Notices,
) -> Result<Option<[ArrayRef; 2]>> {
    let read = |side: usize| datetimes::column(fields[side], columns[side].rules.date_order, false);
    let (side, parse_error) = match [read(0), read(1)] {
        [Ok(left), Ok(right)] => return Ok(Some([left, right])),
        [Err(left), Err(right)] if left.is_ambiguity() && right.is_ambiguity() => (0, left),
        [Err(parse_error), Ok(_)] => (0, parse_error),
        [Ok(_), Err(parse_error)] => (1, parse_error),
        [Err(_), Err(_)] => return Ok(None),
    };
    if parse_error.cause != Cause::Other {
        return Err(columns[side].explain(fields[side], parse_error, "only dates"));
    }
    let example = example(fields[side], parse_error.row);
    notices.give(format_args!("comparing keys as text, because in {} {example}", columns[side]));
    Ok(None)
}

/// Reads the `fields` of `column` as the class of a typed partner.
fn like(column: &Column, fields: &Fields, partner: &Column, typed: &ArrayRef) -> Result<ArrayRef> {
    let (rules, mut advice) = (column.rules, String::new());
    let parsed = match class(partner, typed)? {
        Class::Number => parsing::plain_integers(fields).or_else(|row| {
            let numbers = Numbers::survey(fields, rules)?;
            if numbers.may_be_codes() || numbers.shape.has_exponent {
                let flag = shell_word(&format!("{}=decimal", column.name()));
                advice = format!("; --type {flag} compares them as numbers");
                return Err(row.into());
            }
            numbers.exact()
        }),
        Class::Datetime => datetimes::column(fields, rules.date_order, true),
        Class::Uuid => {
            let bytes = |(row, field): (usize, &str)| match field.trim() {
                "" => Ok(None),
                text => {
                    Uuid::try_parse(text).map(|id| Some(id.into_bytes())).map_err(|_| row.into())
                }
            };
            let ids: Result<LargeBinaryArray, _> = fields.iter().enumerate().map(bytes).collect();
            ids.map(|ids| Arc::new(ids) as _)
        }
        Class::Text | Class::Null => Ok(Arc::new(fields.to_strings()) as _),
    };
    parsed.map_err(|parse_error| match (parse_error.cause, partner.type_name(typed)) {
        (Cause::Other, wanted) => anyhow!(
            "cannot join {column}, which is text ({}), with {partner}, which is {wanted}{advice}",
            example(fields, parse_error.row)
        ),
        (_, wanted) => column.explain(fields, parse_error, &wanted),
    })
}
