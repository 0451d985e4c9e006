//! Gives a column of any Arrow type one of SQL's.

use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use arrow_array::cast::AsArray;
use arrow_array::types::TimestampNanosecondType;
use arrow_array::{LargeStringArray, new_null_array};
use arrow_schema::{DataType, TimeUnit};
use sealstone_protocol::sql::{MAX_DIGITS, Type};
use uuid::Uuid;

use super::{Column, Shared, inference};

impl Column {
    /// Fails unless the values can be had without loss.
    pub(crate) fn share_for_sql(&self) -> Result<(Type, Shared)> {
        let with = |array| Self { array, is_untyped: false, ..self.clone() };
        if let Some(fields) = self.untyped() {
            return with(inference::infer(fields)).share_for_sql();
        }
        let (kind, array) = match *self.array.data_type() {
            DataType::Dictionary(_, ref values) => return with(self.cast(values)?).share_for_sql(),
            DataType::Null => (Type::Null, new_null_array(&DataType::Int8, self.array.len())),
            DataType::Boolean => (Type::Boolean, self.cast(&DataType::UInt8)?),
            DataType::UInt64 => (Type::Decimal(0), self.array.clone()),
            ref integer if integer.is_integer() => (Type::Integer, self.array.clone()),
            DataType::Decimal32(_, scale @ 0..)
            | DataType::Decimal64(_, scale @ 0..)
            | DataType::Decimal128(_, scale @ 0..) => {
                (Type::Decimal(scale as u8), self.array.clone())
            }
            DataType::Decimal32(_, scale)
            | DataType::Decimal64(_, scale)
            | DataType::Decimal128(_, scale)
            | DataType::Decimal256(_, scale @ ..=38) => (
                Type::Decimal(scale.max(0) as u8),
                self.cast(&DataType::Decimal128(MAX_DIGITS, scale.max(0)))?,
            ),
            DataType::Float16 => (Type::Float, self.cast(&DataType::Float32)?),
            DataType::Float32 | DataType::Float64 => (Type::Float, self.array.clone()),
            DataType::Date32 | DataType::Date64 => (Type::Date, self.cast(&DataType::Date32)?),
            DataType::Timestamp(_, ref zone) => {
                let nanoseconds = self.array.as_primitive_opt::<TimestampNanosecondType>();
                let is_finer = nanoseconds
                    .is_some_and(|all| all.iter().flatten().any(|time| time % 1000 != 0));
                ensure!(!is_finer, "{self} has nanoseconds, but a query keeps only microseconds");
                (
                    Type::Timestamp,
                    self.cast(&DataType::Timestamp(TimeUnit::Microsecond, zone.clone()))?,
                )
            }
            DataType::FixedSizeBinary(16) if self.is_uuid() => {
                let spell = |bytes: Option<&[u8]>| {
                    Uuid::from_slice(bytes?).ok().map(|uuid| uuid.to_string())
                };
                let text: LargeStringArray =
                    self.array.as_fixed_size_binary().iter().map(spell).collect();
                (Type::Text, Arc::new(text) as _)
            }
            DataType::Utf8
            | DataType::LargeUtf8
            | DataType::Utf8View
            | DataType::Binary
            | DataType::LargeBinary
            | DataType::BinaryView => (Type::Text, self.cast(&DataType::LargeUtf8)?),
            _ => bail!("{self} is {}, which a query cannot use", self.type_name()),
        };
        Ok((kind, Shared::new(array).expect("each of these types has a layout")))
    }
}
