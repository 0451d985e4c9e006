//! Sees an array as a [`Column`].

use alloc::boxed::Box;
use alloc::format;
use alloc::vec::Vec;

use arrow_array::cast::AsArray;
use arrow_array::types::{ByteArrayType, ByteViewType};
use arrow_array::{Array, GenericByteArray, GenericByteViewArray};
use arrow_buffer::{ArrowNativeType, NullBuffer, ScalarBuffer};
use arrow_schema::{ArrowError, DataType};

use crate::batch::{Column, Integer, Strings};

/// What all types that can be compared with `kind` have in common.
fn class(kind: &DataType) -> DataType {
    use DataType::*;
    match kind {
        Dictionary(_, values) => class(values),
        _ if kind.is_integer() => Int64,
        Decimal32(_, scale) | Decimal64(_, scale) | Decimal128(_, scale) => Decimal128(38, *scale),
        Timestamp(unit, _) => Timestamp(*unit, None),
        Utf8 | LargeUtf8 | Utf8View | LargeBinary | BinaryView => Binary,
        _ => kind.clone(),
    }
}

pub(super) fn check_comparable(kind: &DataType, other: &DataType) -> Result<(), ArrowError> {
    if class(kind) == class(other) {
        return Ok(());
    }
    Err(ArrowError::InvalidArgumentError(format!(
        "{kind} cannot be compared with {other}; cast one of them"
    )))
}

/// The values of an array. Only those of a dictionary of numbers are copied.
pub(super) struct Keys<'a> {
    pub(super) values: Box<dyn Values + 'a>,
    pub(super) nulls: Option<NullBuffer>,
}

pub(super) trait Values: Sync {
    fn column(&self) -> Column<'_>;

    /// That of a row that is not NULL, in a form that sorts as it does.
    fn value(&self, row: usize) -> (i128, &[u8]);
}

impl<T: Integer + ArrowNativeType> Values for ScalarBuffer<T> {
    fn column(&self) -> Column<'_> {
        Column::new(self)
    }

    fn value(&self, row: usize) -> (i128, &[u8]) {
        (self[row].into(), &[])
    }
}

/// Stands for a dictionary of strings.
struct Picked<'a>(Vec<usize>, Box<dyn Values + 'a>);

impl Strings for Picked<'_> {
    fn rows(&self) -> usize {
        self.0.len()
    }

    fn get(&self, row: usize) -> &[u8] {
        self.1.value(self.0[row]).1
    }
}

struct OfStrings<S>(S);

impl<S: Strings> Values for OfStrings<S> {
    fn column(&self) -> Column<'_> {
        Column::strings(&self.0)
    }

    fn value(&self, row: usize) -> (i128, &[u8]) {
        (0, self.0.get(row))
    }
}

impl<T: ByteArrayType> Strings for &GenericByteArray<T> {
    fn rows(&self) -> usize {
        self.len()
    }

    fn get(&self, row: usize) -> &[u8] {
        self.value(row).as_ref()
    }
}

impl<T: ByteViewType> Strings for &GenericByteViewArray<T> {
    fn rows(&self) -> usize {
        self.len()
    }

    fn get(&self, row: usize) -> &[u8] {
        self.value(row).as_ref()
    }
}

/// The buffer of a primitive array whose values are stored as `T`.
pub(super) fn numbers<T: ArrowNativeType>(array: &dyn Array) -> ScalarBuffer<T> {
    let data = array.to_data();
    ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len())
}

impl<'a> Keys<'a> {
    pub(super) fn of(array: &'a dyn Array) -> Result<Self, ArrowError> {
        use DataType::*;
        let nulls = array.logical_nulls().filter(|nulls| nulls.null_count() > 0);
        let values: Box<dyn Values> = match array.data_type() {
            Int8 => Box::new(numbers::<i8>(array)),
            Int16 => Box::new(numbers::<i16>(array)),
            Int32 | Date32 | Time32(_) | Decimal32(..) => Box::new(numbers::<i32>(array)),
            Int64 | Date64 | Time64(_) | Timestamp(..) | Duration(_) | Decimal64(..) => {
                Box::new(numbers::<i64>(array))
            }
            Decimal128(..) => Box::new(numbers::<i128>(array)),
            UInt8 => Box::new(numbers::<u8>(array)),
            UInt16 => Box::new(numbers::<u16>(array)),
            UInt32 => Box::new(numbers::<u32>(array)),
            UInt64 => Box::new(numbers::<u64>(array)),
            Utf8 => Box::new(OfStrings(array.as_string::<i32>())),
            LargeUtf8 => Box::new(OfStrings(array.as_string::<i64>())),
            Utf8View => Box::new(OfStrings(array.as_string_view())),
            Binary => Box::new(OfStrings(array.as_binary::<i32>())),
            LargeBinary => Box::new(OfStrings(array.as_binary::<i64>())),
            BinaryView => Box::new(OfStrings(array.as_binary_view())),
            Dictionary(..) => {
                let entries = Self::of(array.as_any_dictionary().values())?.values;
                // Without entries, every row is NULL.
                match (codes(array), class(array.data_type())) {
                    (codes, Binary) => Box::new(OfStrings(Picked(
                        codes.unwrap_or(alloc::vec![0; array.len()]),
                        entries,
                    ))),
                    (Some(codes), _) => Box::new(ScalarBuffer::from_iter(
                        codes.into_iter().map(|code| entries.value(code).0),
                    )),
                    (None, _) => Box::new(ScalarBuffer::from(alloc::vec![0_u8; array.len()])),
                }
            }
            other => {
                return Err(ArrowError::NotYetImplemented(format!("keys of the type {other}")));
            }
        };
        Ok(Self { values, nulls })
    }

    pub(super) fn column(&self) -> Column<'_> {
        let column = self.values.column();
        self.nulls
            .as_ref()
            .map_or(column, |nulls| column.with_validity(nulls.validity(), nulls.offset()))
    }
}

/// The position of each row among the entries of its dictionary, if there are any. That of a NULL is any.
pub(super) fn codes(array: &dyn Array) -> Option<Vec<usize>> {
    let dictionary = array.as_any_dictionary();
    (!dictionary.values().is_empty()).then(|| dictionary.normalized_keys())
}
