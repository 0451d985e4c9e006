//! What an Arrow field says of its column beside its type, and how that type is called in SQL.
//!
//! Parquet files keep this metadata, so it is a stored format, whose version is in its keys.

use arrow_schema::{DataType, Field, TimeUnit};
use sealstone_engine::annotations::{type_of_word, type_word};
use sealstone_protocol::sql::{MAX_DIGITS, Type};

const NUMBER: &str = "sealstone.1.number";
/// The key of what was decided about a column. In a footer, it is of what was decided about the file.
pub(crate) const NOTE: &str = "sealstone.1.note";

pub(crate) fn is_uuid(field: &Field) -> bool {
    field.extension_type_name() == Some("arrow.uuid")
}

/// For text such as `007`, its type where a number is needed.
pub(crate) fn number(field: &Field) -> Option<Type> {
    type_of_word(field.metadata().get(NUMBER)?)
}

pub(crate) fn with_number(mut field: Field, number: Option<Type>) -> Field {
    match number {
        Some(kind) => field.metadata_mut().insert(NUMBER, type_word(kind)),
        None => field.metadata_mut().remove(NUMBER),
    };
    field
}

/// The type that the column has in a statement, if it can be used in one.
pub(crate) fn sql_type(field: &Field) -> Option<Type> {
    use DataType::*;
    let stored =
        if let Dictionary(_, values) = field.data_type() { values } else { field.data_type() };
    Some(match *stored {
        Null => Type::Null,
        Boolean => Type::Boolean,
        UInt64 => Type::Decimal(0),
        ref integer if integer.is_integer() => Type::Integer,
        Decimal32(_, scale) | Decimal64(_, scale) | Decimal128(_, scale) | Decimal256(_, scale) => {
            Type::Decimal(Some(scale.max(0) as u8).filter(|&scale| scale <= MAX_DIGITS)?)
        }
        Float16 | Float32 => Type::Real,
        Float64 => Type::Float,
        Date32 | Date64 => Type::Date,
        Timestamp(unit, ref zone) => {
            Type::Timestamp { has_nanos: unit == TimeUnit::Nanosecond, is_utc: zone.is_some() }
        }
        Utf8 | LargeUtf8 | Utf8View | Binary | LargeBinary | BinaryView => Type::Text,
        FixedSizeBinary(16) if is_uuid(field) => Type::Text,
        _ => return None,
    })
}

/// The type of the column, in the words of `--type` as far as it has one for it.
pub(crate) fn type_name(field: &Field) -> String {
    use DataType::*;
    match (field.data_type(), sql_type(field)) {
        (FixedSizeBinary(_), Some(_)) => "uuid".into(),
        (Binary | LargeBinary | BinaryView | FixedSizeBinary(_), _) => "binary".into(),
        (
            Decimal32(digits, places)
            | Decimal64(digits, places)
            | Decimal128(digits, places)
            | Decimal256(digits, places),
            _,
        ) => {
            format!("decimal({digits},{places})")
        }
        (UInt64, _) => "decimal(20,0)".into(),
        (_, Some(kind)) => kind.to_string(),
        (other, None) => other.to_string().to_lowercase(),
    }
}
