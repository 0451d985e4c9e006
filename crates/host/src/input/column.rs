//! A column of a file, and the form in which it is shared with the enclave.

use std::fmt;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, LargeStringArray};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::{DataType, Field, FieldRef};
use sealstone_protocol::{ColumnData, Layout, Span};

use crate::terminal::quote;

#[derive(Clone)]
pub(crate) struct Column {
    pub(super) path: PathBuf,
    /// The name, and any annotation of the type.
    pub(crate) field: FieldRef,
    pub(crate) array: ArrayRef,
    /// Whether it is text only because its file has no types.
    pub(super) is_untyped: bool,
}

impl Column {
    /// A typed column of the table `table`, which is no file.
    pub(crate) fn in_memory(table: &str, field: FieldRef, array: ArrayRef) -> Self {
        Self { path: table.into(), field, array, is_untyped: false }
    }

    /// The rows of all `parts`, of which there is at least one.
    pub(crate) fn concatenate(parts: &[&Self]) -> Result<Self> {
        let typed =
            parts.iter().find(|part| !part.array.data_type().is_null()).unwrap_or(&parts[0]);
        let data_type = typed.array.data_type();
        let arrays = parts.iter().map(|part| {
            let is_alike =
                part.array.data_type() == data_type && part.is_untyped == typed.is_untyped;
            let [its, other] = [part, typed]
                .map(|one| if one.is_untyped { "CSV".into() } else { one.type_name() });
            ensure!(
                is_alike || part.array.data_type().is_null(),
                "{part} is {its}, but {typed} is {other}"
            );
            part.cast(data_type)
        });
        let arrays = arrays.collect::<Result<Vec<_>>>()?;
        let array =
            arrow_select::concat::concat(&arrays.iter().map(|array| &**array).collect::<Vec<_>>())?;
        Ok(Self { array, ..Self::clone(typed) })
    }

    pub(crate) fn name(&self) -> &str {
        self.field.name()
    }

    pub(super) fn is_uuid(&self) -> bool {
        is_uuid(&self.field)
    }

    /// The fields, if they are from a file that has no types.
    pub(crate) fn untyped(&self) -> Option<&LargeStringArray> {
        self.is_untyped.then(|| self.array.as_string())
    }

    /// Shows one field of an untyped column.
    pub(super) fn example(&self, row: usize) -> String {
        format!("row {} has {}", row + 1, quote(self.array.as_string::<i64>().value(row)))
    }

    /// The values as `data_type`, all of which must fit.
    pub(super) fn cast(&self, data_type: &DataType) -> Result<ArrayRef> {
        let strict = CastOptions { safe: false, ..CastOptions::default() };
        cast_with_options(&self.array, data_type, &strict)
            .with_context(|| format!("cannot read {self} as {data_type}"))
    }

    pub(super) fn type_name(&self) -> String {
        match self.array.data_type() {
            _ if self.is_uuid() => "uuid".into(),
            DataType::LargeUtf8 => "text".into(),
            DataType::LargeBinary | DataType::FixedSizeBinary(_) => "binary".into(),
            DataType::Date32 => "date".into(),
            other => other.to_string().to_lowercase(),
        }
    }
}

pub(crate) fn is_uuid(field: &Field) -> bool {
    field.extension_type_name() == Some("arrow.uuid")
}

impl fmt::Display for Column {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "column {} of {}", quote(self.name()), self.path.display())
    }
}

/// Keeps alive the memory that a [`ColumnData`] points to.
pub(crate) struct Shared {
    data: ColumnData,
    _array: ArrayRef,
    _validity: Option<Vec<u64>>,
}

impl Shared {
    /// Returns `None` for a type that the enclave does not know.
    pub(super) fn new(array: ArrayRef) -> Option<Self> {
        let parts = array.to_data();
        let buffer = |index: usize| parts.buffers()[index].as_slice();
        let layout = match array.data_type() {
            DataType::Int8 => Layout::I8,
            DataType::Int16 => Layout::I16,
            DataType::Int32 | DataType::Decimal32(..) => Layout::I32,
            DataType::Int64 | DataType::Decimal64(..) | DataType::Timestamp(..) => Layout::I64,
            DataType::Decimal128(..) => Layout::I128,
            DataType::UInt8 => Layout::U8,
            DataType::UInt16 => Layout::U16,
            DataType::UInt32 => Layout::U32,
            DataType::UInt64 => Layout::U64,
            DataType::Float32 => Layout::F32,
            DataType::Float64 => Layout::F64,
            DataType::Date32 => Layout::Date,
            DataType::LargeUtf8 | DataType::LargeBinary => {
                Layout::Text { offsets: Span::of(buffer(0)) }
            }
            _ => return None,
        };
        let values = Span::of(buffer(parts.buffers().len() - 1));
        let validity = array.nulls().filter(|nulls| nulls.null_count() > 0).map(|nulls| {
            let words = nulls.inner().bit_chunks();
            words.iter_padded().take(array.len().div_ceil(64)).collect::<Vec<u64>>()
        });
        let data = ColumnData { layout, values, validity: validity.as_deref().map(Span::of) };
        Some(Self { data, _array: array, _validity: validity })
    }

    /// Valid for as long as `self` lives.
    pub(crate) fn data(&self) -> ColumnData {
        self.data
    }
}
