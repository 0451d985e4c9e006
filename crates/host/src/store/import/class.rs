//! How the values of a file's column become SQLite's.

use std::sync::Arc;

use anyhow::{Context, Result};
use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type};
use arrow_array::{Array, ArrayRef, LargeStringArray};
use arrow_schema::{DataType, Field};
use sealstone_files::output::column_as_text;
use sealstone_protocol::store::Value;
use sealstone_terminal::quote;

/// How a column's values are stored.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Class {
    Integer,
    Real,
    /// As integers, though its type could hold more than 64 bits.
    WideInteger,
    /// As floats, each of which must be written with the same digits again.
    Decimal,
    Text,
    Date,
    /// As SQLite's `datetime()` writes them, in UTC, so that they compare with that as text.
    Timestamp,
    Blob,
}

impl Class {
    pub(super) fn of(kind: &DataType) -> Self {
        use DataType::{Decimal32, Decimal64, Decimal128, Decimal256};
        match kind {
            DataType::UInt64 => Self::WideInteger,
            Decimal32(_, scale)
            | Decimal64(_, scale)
            | Decimal128(_, scale)
            | Decimal256(_, scale) => {
                if *scale > 0 {
                    Self::Decimal
                } else {
                    Self::WideInteger
                }
            }
            DataType::Binary | DataType::LargeBinary => Self::Blob,
            DataType::Date32 => Self::Date,
            DataType::Timestamp(..) => Self::Timestamp,
            _ if kind.is_integer() || *kind == DataType::Boolean => Self::Integer,
            _ if kind.is_floating() => Self::Real,
            _ => Self::Text,
        }
    }

    /// Without the word `TEXT`, SQLite would compare a date with `'2024'` as with a number.
    pub(super) fn declaration(self) -> &'static str {
        match self {
            Self::Integer | Self::WideInteger => "INTEGER",
            Self::Real | Self::Decimal => "REAL",
            Self::Text => "TEXT",
            Self::Date => "DATE TEXT",
            Self::Timestamp => "TIMESTAMP TEXT",
            Self::Blob => "BLOB",
        }
    }

    /// The array that [`value`](Self::value) reads.
    pub(super) fn convert(self, field: &Field, column: &ArrayRef) -> Result<ArrayRef> {
        Ok(match (self, column.data_type()) {
            (Self::Integer, _) => arrow_cast::cast(column, &DataType::Int64)?,
            (Self::Real, _) => arrow_cast::cast(column, &DataType::Float64)?,
            (Self::Blob, _) => arrow_cast::cast(column, &DataType::LargeBinary)?,
            (_, &DataType::Timestamp(unit, _)) => {
                let in_utc = arrow_cast::cast(column, &DataType::Timestamp(unit, None))?;
                let text = column_as_text(field, &in_utc)?;
                let spaced = text.iter().map(|text| Some(text?.replace('T', " ")));
                Arc::new(spaced.collect::<LargeStringArray>())
            }
            _ => Arc::new(column_as_text(field, column)?),
        })
    }

    /// Fails where SQLite would have to alter the value.
    pub(super) fn value<'a>(
        self,
        name: &str,
        column: &'a ArrayRef,
        row: usize,
    ) -> Result<Value<'a>> {
        let text = || column.as_string::<i64>().value(row);
        let too_long = || {
            format!(
                "column {} has {}, with more digits than SQLite's numbers keep; \
                 --type {name}=float rounds it, and --type {name}=text keeps it as text",
                quote(name),
                text()
            )
        };
        Ok(match self {
            _ if column.is_null(row) => Value::Null,
            Self::Integer => column.as_primitive::<Int64Type>().value(row).into(),
            Self::Real => column.as_primitive::<Float64Type>().value(row).into(),
            Self::WideInteger => Value::Integer(text().parse().ok().with_context(too_long)?),
            Self::Decimal => lossless_float(text()).with_context(too_long)?.into(),
            Self::Text | Self::Date | Self::Timestamp => text().into(),
            Self::Blob => column.as_binary::<i64>().value(row).into(),
        })
    }
}

/// The float whose shortest spelling is `decimal`, but for zeros at the end of its fraction.
pub(super) fn lossless_float(decimal: &str) -> Option<f64> {
    let float: f64 = decimal.parse().ok()?;
    let digits = if decimal.contains('.') {
        decimal.trim_end_matches('0').trim_end_matches('.')
    } else {
        decimal
    };
    (digits.len() <= f64::DIGITS as usize || float.to_string() == digits).then_some(float)
}
