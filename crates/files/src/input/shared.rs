//! The form in which a column is shared with the enclave.

use arrow_array::{Array, ArrayRef};
use arrow_buffer::{NullBuffer, ScalarBuffer};
use arrow_schema::DataType;
use sealstone_protocol::{ColumnData, Layout, Span};

/// Keeps alive the memory that a [`ColumnData`] points to.
pub struct Shared {
    data: ColumnData,
    array: ArrayRef,
    _validity: Option<ScalarBuffer<u64>>,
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
        let validity = array.nulls().filter(|nulls| nulls.null_count() > 0).map(words);
        let data = ColumnData { layout, values, validity: validity.as_deref().map(Span::of) };
        Some(Self { data, array, _validity: validity })
    }

    /// The values.
    pub fn array(&self) -> &ArrayRef {
        &self.array
    }

    /// Valid for as long as `self` lives.
    pub fn data(&self) -> ColumnData {
        self.data
    }
}

/// The bits of `nulls` from the first on, with zeros after the last. Those of a column in files are laid
/// out so already, and are not copied.
fn words(nulls: &NullBuffer) -> ScalarBuffer<u64> {
    let len = nulls.len().div_ceil(64);
    let chunks = nulls.inner().bit_chunks();
    let padded = || chunks.iter_padded().take(len);
    match bytemuck::try_cast_slice::<u8, u64>(nulls.buffer()) {
        Ok(own) if own.iter().copied().eq(padded()) => nulls.buffer().clone().into(),
        _ => padded().collect(),
    }
}
