//! A column's type together with how its values are written, which is all that converting it takes.

use std::sync::Arc;

use arrow_array::types::{
    Date32Type, Decimal64Type, Decimal128Type, Float64Type, Int64Type, TimestampMicrosecondType,
    TimestampNanosecondType, UInt8Type,
};
use arrow_array::{ArrayRef, BooleanArray, NullArray};
use arrow_schema::DataType;
use sealstone_protocol::sql::Type;
use sealstone_runtime::data_type;

use crate::input::fields::Fields;
use crate::input::parsing::datetime::{self, DateOrder, NANOS_PER_DAY, Written};
use crate::input::parsing::number::{self, Number, Point};
use crate::input::parsing::plain::PlainNumber;
use crate::input::parsing::{self, TRUTH_WORDS};

/// The digits that always fit in 64 bits.
pub(super) const NARROW_DIGITS: u8 = 18;

#[derive(Clone, Copy)]
pub(in crate::input) enum Format {
    Null,
    Text,
    Boolean,
    Integer(Point),
    Decimal {
        point: Point,
        digits: u8,
        places: u8,
    },
    Float(Point),
    /// `kind` is a date or a timestamp.
    Datetime {
        kind: Type,
        order: DateOrder,
        earliest_year: i32,
    },
}

impl Format {
    pub(in crate::input) fn sql_type(self) -> Type {
        match self {
            Self::Null => Type::Null,
            Self::Text => Type::Text,
            Self::Boolean => Type::Boolean,
            Self::Integer(_) => Type::Integer,
            Self::Decimal { places, .. } => Type::Decimal(places),
            Self::Float(_) => Type::Float,
            Self::Datetime { kind, .. } => kind,
        }
    }

    pub(in crate::input) fn data_type(self) -> DataType {
        match self {
            Self::Decimal { digits: digits @ ..=NARROW_DIGITS, places, .. } => {
                DataType::Decimal64(digits, places as i8)
            }
            Self::Decimal { digits, places, .. } => DataType::Decimal128(digits, places as i8),
            _ => data_type(self.sql_type()),
        }
    }

    /// The values of `fields`, or the first row that has none of this type. Only a float is ever rounded.
    pub(in crate::input) fn convert(self, fields: &Fields) -> Result<ArrayRef, usize> {
        let data_type = self.data_type();
        Ok(match self {
            Self::Null => match fields.values().position(|value| value.is_some()) {
                Some(row) => return Err(row),
                None => Arc::new(NullArray::new(fields.len())),
            },
            Self::Text => Arc::new(fields.to_strings()),
            Self::Boolean => {
                let bits = fields.parse::<UInt8Type>(|field| {
                    parsing::truth(field, &TRUTH_WORDS).map(u8::from)
                })?;
                Arc::new(BooleanArray::from_unary(&bits, |bit| bit == 1))
            }
            Self::Integer(point) => Arc::new(fields.parse::<Int64Type>(|field| {
                field
                    .parse()
                    .ok()
                    .or_else(|| Number::parse(field, point)?.exactly(0)?.try_into().ok())
            })?),
            Self::Decimal { point, digits, places } => {
                let limit = 10_i128.pow(digits.into());
                let cell = |field: &str| {
                    let plain = || PlainNumber::parse(field)?.exactly(places).map(i128::from);
                    let cell = (point == Point::Dot).then(plain).flatten();
                    cell.or_else(|| Number::parse(field, point)?.exactly(places as i8))
                        .filter(|cell| cell.abs() < limit)
                };
                if digits <= NARROW_DIGITS {
                    let cells = fields.parse::<Decimal64Type>(|field| Some(cell(field)? as i64))?;
                    Arc::new(cells.with_data_type(data_type))
                } else {
                    Arc::new(fields.parse::<Decimal128Type>(cell)?.with_data_type(data_type))
                }
            }
            Self::Float(point) => {
                Arc::new(fields.parse::<Float64Type>(|field| number::float(field, point))?)
            }
            Self::Datetime { kind, order, earliest_year } => {
                let count = |field: &str, unit_nanos: i128| {
                    let nanos = Written::parse(field, true)?.nanos(Some(order), earliest_year)?;
                    i64::try_from(nanos / unit_nanos).ok().filter(|_| nanos % unit_nanos == 0)
                };
                match kind {
                    Type::Timestamp { has_nanos: true, .. } => Arc::new(
                        fields
                            .parse::<TimestampNanosecondType>(|field| count(field, 1))?
                            .with_data_type(data_type),
                    ),
                    Type::Timestamp { .. } => Arc::new(
                        fields
                            .parse::<TimestampMicrosecondType>(|field| count(field, 1000))?
                            .with_data_type(data_type),
                    ),
                    _ => Arc::new(fields.parse::<Date32Type>(|field| {
                        datetime::iso_date(field)
                            .or_else(|| Some(count(field, NANOS_PER_DAY)? as i32))
                    })?),
                }
            }
        })
    }
}
