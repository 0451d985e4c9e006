//! Gives a column one of SQL's types.

use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use arrow_array::cast::AsArray;
use arrow_array::types::TimestampNanosecondType;
use arrow_array::{Array, ArrayRef, LargeStringArray, NullArray, new_null_array};
use arrow_schema::{DataType, TimeUnit};
use sealstone_protocol::sql::{MAX_DIGITS, Type};
use uuid::Uuid;

use super::column::{Values, is_uuid, shell_word};
use super::fields::{Fields, is_blank};
use super::parsing::{self, Cause, Numbers, ParseError, datetimes};
use super::{Column, Shared};

/// So many of its first fields tell whether a column of text deserves a warning.
pub(super) const SAMPLE_FIELDS: usize = 100;

/// Values that the enclave can read, or why there are none.
pub type Contents = Result<(Type, Shared)>;

/// A column for a statement.
pub struct ForSql {
    /// Its type and values.
    pub contents: Contents,
    /// For text that looks like numbers or dates, what it is where a statement needs those.
    pub reading: Option<Contents>,
    /// Why such a column is text, if that may surprise whoever sorts by it.
    pub warning: Option<String>,
}

impl Column {
    /// Gives it the type that it has in a statement.
    pub fn for_sql(&self) -> ForSql {
        let (values, reading) = self.typed();
        let (warning, share) =
            (self.warning(&reading), |values: Result<ArrayRef>| self.share(&values?));
        ForSql { contents: share(values), reading: reading.map(share), warning }
    }

    /// The values for a file that queries are to read in this one's place, and any warning.
    pub(super) fn for_storing(&self) -> Result<(ArrayRef, Option<String>)> {
        let (values, reading) = self.typed();
        if matches!(reading, Some(Err(_))) && self.has_overlong_fractions() {
            bail!(
                "{self} has numbers with more digits than any type keeps; --type {} rounds them, \
                 and --type {} keeps them as text",
                shell_word(&format!("{}=float", self.name())),
                shell_word(&format!("{}=text", self.name())),
            );
        }
        let array = match values? {
            // Another part of the same table may need more.
            narrow if narrow.data_type() == &DataType::Int32 => {
                self.cast(&narrow, &DataType::Int64)?
            }
            array => array,
        };
        Ok((array, self.warning(&reading)))
    }

    /// Whether it is plainly of quantities, and yet no type holds them. Whole numbers may be identifiers.
    fn has_overlong_fractions(&self) -> bool {
        let Values::Untyped(fields) = &self.values else { return false };
        Numbers::survey(fields, self.rules).is_ok_and(|numbers| {
            !numbers.may_be_codes()
                && numbers.shape.fixed_places() != Some(0)
                && numbers.values().is_err()
        })
    }

    fn typed(&self) -> (Result<ArrayRef>, Option<Result<ArrayRef>>) {
        match self.settled() {
            Ok(Values::Typed(array)) => (Ok(array), None),
            Ok(Values::Untyped(fields)) => self.infer(&fields),
            Err(error) => (Err(error), None),
        }
    }

    fn warning(&self, reading: &Option<Result<ArrayRef>>) -> Option<String> {
        match (reading, &self.values) {
            (Some(Err(reason)), _) => Some(format!("For any other type, {reason:#}")),
            (Some(Ok(_)), Values::Untyped(fields)) if !sorts_as_values(fields) => {
                let flag = shell_word(&format!("{}=decimal", self.name()));
                Some(format!("It may hold identifiers; to sort it by number, pass --type {flag}"))
            }
            _ => None,
        }
    }

    /// A column is text unless every value is plainly written as one other type, so `01001` and `+7`
    /// are never altered.
    fn infer(&self, fields: &Fields) -> (Result<ArrayRef>, Option<Result<ArrayRef>>) {
        let explain = |parse_error| {
            self.explain(fields, parse_error, "only numbers, only dates or only times")
        };
        let text = || Ok(Arc::new(fields.to_strings()) as _);
        if fields.iter().all(is_blank) {
            return (
                if self.has_values() { text() } else { Ok(Arc::new(NullArray::new(fields.len()))) },
                None,
            );
        }
        if let Some(array) = parsing::lossless(fields) {
            return (Ok(array), None);
        }
        let as_numbers = match Numbers::survey(fields, self.rules) {
            Ok(numbers) => match numbers.values() {
                Ok(array) if !numbers.may_be_codes() => return (Ok(array), None),
                reading => return (text(), Some(reading.map_err(explain))),
            },
            Err(parse_error) => parse_error,
        };
        let parse_error = match datetimes::column(fields, self.rules.date_order, false) {
            Ok(array) if array.as_primitive_opt::<TimestampNanosecondType>().is_some() => {
                return (text(), Some(Ok(array)));
            }
            Ok(array) => return (Ok(array), None),
            Err(as_datetimes) => as_numbers.nearer(as_datetimes),
        };
        if parse_error.is_ambiguity() {
            return (Err(explain(parse_error)), None);
        }
        match parsing::booleans(fields, &parsing::TRUTH_WORDS[..2]) {
            Ok(array) => (Ok(array), None),
            Err(_) => {
                (text(), is_nearly_typed(fields, parse_error).then(|| Err(explain(parse_error))))
            }
        }
    }

    /// Fails unless the values can be had without loss.
    fn share(&self, array: &ArrayRef) -> Contents {
        let cast = |data_type| self.cast(array, &data_type);
        let (kind, array) = match *array.data_type() {
            DataType::Dictionary(_, ref values) => return self.share(&self.cast(array, values)?),
            DataType::Null => (Type::Null, new_null_array(&DataType::Int8, array.len())),
            DataType::Boolean => (Type::Boolean, cast(DataType::UInt8)?),
            DataType::UInt64 => (Type::Decimal(0), array.clone()),
            ref integer if integer.is_integer() => (Type::Integer, array.clone()),
            DataType::Decimal32(_, scale @ 0..)
            | DataType::Decimal64(_, scale @ 0..)
            | DataType::Decimal128(_, scale @ 0..) => (Type::Decimal(scale as u8), array.clone()),
            DataType::Decimal32(_, scale)
            | DataType::Decimal64(_, scale)
            | DataType::Decimal128(_, scale)
            | DataType::Decimal256(_, scale @ ..=38) => (
                Type::Decimal(scale.max(0) as u8),
                cast(DataType::Decimal128(MAX_DIGITS, scale.max(0)))?,
            ),
            DataType::Float16 => (Type::Float, cast(DataType::Float32)?),
            DataType::Float32 | DataType::Float64 => (Type::Float, array.clone()),
            DataType::Date32 | DataType::Date64 => (Type::Date, cast(DataType::Date32)?),
            DataType::Timestamp(_, ref zone) => {
                let nanoseconds = array.as_primitive_opt::<TimestampNanosecondType>();
                let is_finer = nanoseconds
                    .is_some_and(|all| all.iter().flatten().any(|time| time % 1000 != 0));
                ensure!(!is_finer, "{self} has nanoseconds, but a query keeps only microseconds");
                (Type::Timestamp, cast(DataType::Timestamp(TimeUnit::Microsecond, zone.clone()))?)
            }
            DataType::FixedSizeBinary(16) if is_uuid(&self.field) => {
                let spell = |bytes: Option<&[u8]>| {
                    Uuid::from_slice(bytes?).ok().map(|uuid| uuid.to_string())
                };
                let text: LargeStringArray =
                    array.as_fixed_size_binary().iter().map(spell).collect();
                (Type::Text, Arc::new(text) as _)
            }
            DataType::Utf8
            | DataType::LargeUtf8
            | DataType::Utf8View
            | DataType::Binary
            | DataType::LargeBinary
            | DataType::BinaryView => (Type::Text, cast(DataType::LargeUtf8)?),
            _ => bail!("{self} is {}, which a query cannot use", self.type_name(array)),
        };
        Ok((kind, Shared::new(array).expect("each of these types has a layout")))
    }
}

/// Whether at least half of the first fields are numbers or dates, perhaps with a unit.
fn is_nearly_typed(fields: &Fields, parse_error: ParseError) -> bool {
    let first: Vec<_> =
        fields.iter().filter(|field| !is_blank(field)).take(SAMPLE_FIELDS).collect();
    let is_unit = |c: char| "$€£¥%".contains(c) || c.is_whitespace();
    let values = first.iter().filter(|field| parsing::is_value(field.trim_matches(is_unit)));
    parse_error.cause != Cause::Other || 2 * values.count() >= first.len()
}

/// Whether numbers are all equally long, and have no sign.
fn sorts_as_values(fields: &Fields) -> bool {
    let len = fields.iter().find(|field| !is_blank(field)).map_or(0, str::len);
    let is_even =
        |field: &str| field.len() == len && field.starts_with(|c: char| c.is_ascii_digit());
    fields.survey(|(), field| is_even(field).then_some(())).is_ok()
}
