//! Settles the type as which two key columns are compared.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Int64Type};
use arrow_array::{Array, ArrayRef, LargeBinaryArray};
use arrow_schema::{DataType, Field};
use sealstone_protocol::sql::MAX_DIGITS;
use sealstone_terminal::Notices;
use uuid::Uuid;

use super::bounds::nanos_per_unit;
use super::column::Typed;
use super::conversion::Conversion;
use super::fields::{Fields, is_blank};
use super::inference::{Example, Format};
use super::options::Kind;
use super::parsing::datetime::is_datetime;
use super::parsing::number::{Number, is_number};
use super::parsing::plain::plain_integer;
use super::{Column, Shared};
use crate::arrays::cast;
use crate::field_metadata::{is_uuid, type_name};
use crate::spill::Spill;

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
    let arrays = match [left.open_fields(), right.open_fields()] {
        [Some(a), Some(b)] => text_pair(columns, [a, b], notices)?,
        [Some(fields), None] => {
            let typed = right.typed()?;
            [like(left, fields, right, &typed)?, typed.array]
        }
        [None, Some(fields)] => {
            let typed = left.typed()?;
            [typed.array.clone(), like(right, fields, left, &typed)?]
        }
        [None, None] => {
            let [a, b] = [left.typed()?, right.typed()?];
            let classes = [required_class(left, &a.field)?, required_class(right, &b.field)?];
            if classes[0] != classes[1] && !classes.contains(&Class::Null) {
                let [its, other] = [type_name(&a.field), type_name(&b.field)];
                bail!("cannot join {left}, which is {its}, with {right}, which is {other}");
            }
            [a.array, b.array]
        }
    };
    let share = |side: usize| {
        let array = comparable(&arrays[side], arrays[1 - side].data_type(), &left.spill)
            .with_context(|| format!("cannot compare {}", columns[side]))?;
        anyhow::Ok(Shared::new(array).expect("every class has a layout"))
    };
    if arrays.iter().any(|array| array.data_type().is_null()) {
        let nulls = [left.spill.nulls_like(&arrays[0])?, right.spill.nulls_like(&arrays[1])?];
        return Ok(nulls.map(|nulls| Shared::new(nulls).expect("bytes have a layout")));
    }
    Ok([share(0)?, share(1)?])
}

fn class(field: &Field) -> Option<Class> {
    Some(match field.data_type() {
        DataType::Null => Class::Null,
        DataType::FixedSizeBinary(16) if is_uuid(field) => Class::Uuid,
        number if number.is_numeric() && !number.is_floating() => Class::Number,
        DataType::Date32 | DataType::Timestamp(..) => Class::Datetime,
        DataType::LargeUtf8 | DataType::LargeBinary | DataType::FixedSizeBinary(_) => Class::Text,
        _ => return None,
    })
}

fn required_class(column: &Column, field: &Field) -> Result<Class> {
    class(field).with_context(|| {
        format!(
            "{column} is {}, but a key must be an exact number, a date, a time, a UUID or text",
            type_name(field)
        )
    })
}

/// `array` in the same unit as its partner.
fn comparable(array: &ArrayRef, partner: &DataType, spill: &Spill) -> Result<ArrayRef> {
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
        _ if own.is_numeric() => spill.cast(array, &DataType::Decimal128(MAX_DIGITS, common)),
        DataType::FixedSizeBinary(_) => spill.cast(array, &DataType::LargeBinary),
        _ if own.is_temporal() && own != partner => spill.convert(array, |array| {
            let (unit, counts) = (nanos_per_unit(own), cast(array, &DataType::Int64)?);
            let counts = counts.as_primitive::<Int64Type>();
            Ok(Arc::new(counts.unary::<_, Decimal128Type>(|count| i128::from(count) * unit)))
        }),
        _ => Ok(array.clone()),
    }
}

/// Keys of two text files compare by value if both are numbers, dates or booleans, and otherwise as text.
fn text_pair(
    columns: [&Column; 2],
    fields: [&Fields; 2],
    notices: &Notices,
) -> Result<[ArrayRef; 2]> {
    let mut typed = [columns[0].typed()?, columns[1].typed()?];
    let types = typed.each_ref().map(|typed| typed.array.data_type().clone());
    if types == [DataType::Boolean, DataType::Boolean] {
        return Ok([
            columns[0].spill.cast(&typed[0].array, &DataType::UInt8)?,
            columns[1].spill.cast(&typed[1].array, &DataType::UInt8)?,
        ]);
    }
    // A key cannot be a float, but the digits that it is written with are exact.
    if types.iter().all(DataType::is_numeric)
        && types.iter().any(DataType::is_floating)
        && let [Ok(left), Ok(right)] =
            columns.map(|column| column.typed_as(Some(Kind::Decimal(None))))
    {
        typed = [left, right];
    }
    let classes = typed.each_ref().map(|typed| class(&typed.field));
    match classes {
        [Some(Class::Number), Some(Class::Number)] => check_places(columns, fields, &typed)?,
        [Some(Class::Datetime), Some(Class::Datetime)]
        | [Some(Class::Null), _]
        | [_, Some(Class::Null)] => {}
        _ => {
            for side in 0..2 {
                announce_text(
                    columns[side],
                    fields[side],
                    &typed[side],
                    classes[1 - side],
                    notices,
                )?;
            }
            let text = |side: usize| match classes[side] {
                Some(Class::Text) => Ok(typed[side].array.clone()),
                _ => Conversion::new(fields[side], &columns[side].spill).text(),
            };
            return Ok([text(0)?, text(1)?]);
        }
    }
    Ok(typed.map(|typed| typed.array))
}

/// Tells what may keep keys apart that are meant to be equal, when they are compared as text.
fn announce_text(
    column: &Column,
    fields: &Fields,
    typed: &Typed,
    partner: Option<Class>,
    notices: &Notices,
) -> Result<()> {
    let first = |holds: fn(&str) -> bool| {
        fields
            .iter()
            .enumerate()
            .find(|(_, field)| holds(field))
            .map(|(row, field)| Example::new(row, field))
    };
    match (class(&typed.field), partner, &typed.remarks.doubt) {
        // One date has many spellings.
        (_, Some(Class::Datetime), Some(doubt)) => bail!("{doubt}"),
        (.., Some(doubt)) => notices.give(format_args!("comparing keys as text, because {doubt}")),
        (Some(Class::Text) | None, Some(Class::Number | Class::Datetime), _) => {
            let example = first(|field| {
                !field.is_empty() && plain_integer::<i128>(field).is_none() && !is_datetime(field)
            });
            example.inspect(|example| {
                notices.give(format_args!("comparing keys as text, because in {column} {example}"))
            });
        }
        _ => {
            let example = first(|field| field.trim().len() < field.len());
            example.inspect(|example| {
                notices.give(format_args!(
                    "spaces count in keys, and in {column} {example}; --trim drops them"
                ))
            });
        }
    }
    Ok(())
}

/// Fails if a fraction has other places on the right than on the left, as `1.10` and `1.1` have. Those may
/// be one amount, or two codes.
fn check_places(columns: [&Column; 2], fields: [&Fields; 2], typed: &[Typed; 2]) -> Result<()> {
    let [
        Some(Format::Decimal { point: left, places: a @ 1.., .. }),
        Some(Format::Decimal { point: right, places: b @ 1.., .. }),
    ] = typed.each_ref().map(|typed| typed.format)
    else {
        return Ok(());
    };
    let read = |field, point| {
        let number = Number::parse(field, point)?;
        Some((number.exactly(a.max(b) as i8).filter(|&cell| cell != 0)?, number.fraction.len()))
    };
    let known: HashMap<_, _> = fields[0].iter().filter_map(|field| read(field, left)).collect();
    let differs = |field| {
        read(field, right)
            .is_some_and(|(cell, places)| known.get(&cell).is_some_and(|&own| own != places))
    };
    let Some(row) = fields[1].iter().position(differs) else { return Ok(()) };
    let [left, right] = columns.map(|column| &column.label);
    bail!(
        "in {right} {}, and {left} has that number with other places; {} makes them equal, and {} keeps them apart",
        Example::new(row, fields[1].get(row)),
        right.type_flag("decimal"),
        right.type_flag("text")
    )
}

/// Reads the `fields` of `column` as the class of a `partner` whose type is given.
fn like(column: &Column, fields: &Fields, partner: &Column, typed: &Typed) -> Result<ArrayRef> {
    let mismatch = |row: usize, advice: String| {
        let (example, wanted) = (Example::new(row, fields.get(row)), type_name(&typed.field));
        anyhow!(
            "cannot join {column}, which is text ({example}), with {partner}, which is {wanted}{advice}"
        )
    };
    match required_class(partner, &typed.field)? {
        Class::Number => {
            let own = column.typed()?;
            if matches!(class(&own.field), Some(Class::Number | Class::Null)) {
                return Ok(own.array);
            }
            let Some(row) = fields
                .iter()
                .position(|field| !is_blank(field) && plain_integer::<i128>(field).is_none())
            else {
                return Ok(column.typed_as(Some(Kind::Decimal(None)))?.array);
            };
            Err(match (own.remarks.doubt, is_number(fields.get(row))) {
                (Some(doubt), _) => anyhow!(doubt),
                (_, true) => mismatch(
                    row,
                    format!("; {} compares them as numbers", column.label.type_flag("decimal")),
                ),
                (_, false) => mismatch(row, String::new()),
            })
        }
        Class::Datetime => {
            let dates =
                column.typed().ok().filter(|own| class(&own.field) == Some(Class::Datetime));
            Ok(dates.map_or_else(|| column.typed_as(Some(Kind::Timestamp)), Ok)?.array)
        }
        Class::Uuid => {
            let bytes = |(row, field): (usize, &str)| match field.trim() {
                "" => Ok(None),
                text => Uuid::try_parse(text)
                    .map(|id| Some(id.into_bytes()))
                    .map_err(|_| mismatch(row, String::new())),
            };
            Conversion::new(fields, &column.spill).run(|fields, first_row| {
                let ids = (first_row..).zip(fields.iter()).map(bytes);
                Ok(Arc::new(ids.collect::<Result<LargeBinaryArray>>()?))
            })
        }
        Class::Text | Class::Null => Conversion::new(fields, &column.spill).text(),
    }
}
