//! Settles the type as which two key columns are compared.

use anyhow::{Result, anyhow, bail};
use arrow_array::{ArrayRef, new_null_array};
use arrow_schema::DataType;

use super::{Column, Shared, text};
use crate::terminal::notice;

/// Keys of one class compare by value. Keys of different classes do not compare.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Class {
    Integer,
    Date,
    Text,
    Uuid,
}

/// Prepares a left and a right column for the enclave to compare.
pub(crate) fn key_pair(columns: [&Column; 2]) -> Result<[Shared; 2]> {
    let arrays = match columns.map(Column::untyped) {
        [Some(left), Some(right)] => {
            // Exact integers are equal when their text is, so this choice changes only the speed.
            match [left, right].map(text::exact_integers) {
                [Ok(left), Ok(right)] => [left, right],
                [Err(_), Err(_)] => columns.map(|column| column.array.clone()),
                [Err(row), Ok(_)] => as_text(columns, 0, row),
                [Ok(_), Err(row)] => as_text(columns, 1, row),
            }
        }
        [Some(_), None] => {
            let (right, class) = typed(columns[1])?;
            [like(columns[0], class, columns[1])?, right]
        }
        [None, Some(_)] => {
            let (left, class) = typed(columns[0])?;
            [left, like(columns[1], class, columns[0])?]
        }
        [None, None] => {
            let [(left, left_class), (right, right_class)] =
                [typed(columns[0])?, typed(columns[1])?];
            match (left_class, right_class) {
                (Some(a), Some(b)) if a != b => bail!(
                    "cannot join {}, which is {}, with {}, which is {}",
                    columns[0],
                    columns[0].type_name(),
                    columns[1],
                    columns[1].type_name(),
                ),
                _ => [left, right],
            }
        }
    };
    Ok(agree(arrays).map(|array| Shared::new(array).expect("every class has a layout")))
}

/// Says why integers on one side are compared as text, since `1` then differs from `1.0`.
fn as_text(columns: [&Column; 2], side: usize, row: usize) -> [ArrayRef; 2] {
    let (column, other) = (columns[side], columns[1 - side]);
    if other.array.null_count() < other.array.len() {
        notice(format_args!("comparing keys as text, because in {column} {}", column.example(row)));
    }
    columns.map(|column| column.array.clone())
}

/// A typed column in a layout that the enclave knows, and its class unless its type is NULL.
fn typed(column: &Column) -> Result<(ArrayRef, Option<Class>)> {
    let (data_type, class) = match column.array.data_type() {
        DataType::Null => return Ok((column.array.clone(), None)),
        _ if column.is_uuid() => (DataType::LargeBinary, Class::Uuid),
        integer if integer.is_integer() => (integer.clone(), Class::Integer),
        DataType::Decimal32(_, 0) | DataType::Decimal64(_, 0) | DataType::Decimal128(_, 0) => {
            (DataType::Int64, Class::Integer)
        }
        DataType::Date32 => (DataType::Date32, Class::Date),
        DataType::LargeUtf8 => (DataType::LargeUtf8, Class::Text),
        DataType::LargeBinary | DataType::FixedSizeBinary(_) => {
            (DataType::LargeBinary, Class::Text)
        }
        _ => bail!(
            "{column} is {}, but a key must be an integer, a date, a UUID or text",
            column.type_name()
        ),
    };
    Ok((column.cast(&data_type)?, Some(class)))
}

/// Reads an untyped column as the class of its typed partner.
fn like(column: &Column, class: Option<Class>, partner: &Column) -> Result<ArrayRef> {
    let fields = column.untyped().expect("the caller has checked");
    let parsed = match class {
        Some(Class::Integer) => text::exact_integers(fields),
        Some(Class::Date) => text::dates(fields),
        Some(Class::Uuid) => text::uuids(fields),
        Some(Class::Text) | None => Ok(column.array.clone()),
    };
    parsed.map_err(|row| {
        let (example, wanted) = (column.example(row), partner.type_name());
        anyhow!(
            "cannot join {column}, which is text ({example}), with {partner}, which is {wanted}"
        )
    })
}

/// Gives a column of type NULL the type of its partner.
fn agree([left, right]: [ArrayRef; 2]) -> [ArrayRef; 2] {
    let types = [left.data_type(), right.data_type()];
    let data_type =
        types.into_iter().find(|found| !found.is_null()).unwrap_or(&DataType::Int8).clone();
    [left, right].map(|array| {
        if array.data_type().is_null() { new_null_array(&data_type, array.len()) } else { array }
    })
}
