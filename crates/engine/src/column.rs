//! Typed, nullable columns, as the engine is given them.

use alloc::boxed::Box;

use bytemuck::Pod;
use sealstone_operators::{BitVector, Buffer, Input, Source};

use crate::error::{Result, require};

/// The values of a column of fixed width.
pub enum Data<T> {
    /// In the engine's own memory.
    Owned(Buffer<T>),
    /// Somewhere else, where they may change between two reads.
    External(Box<dyn Source<Item = T>>),
}

impl<T: Pod> Data<T> {
    /// The values, for an operator to read.
    pub fn input(&self) -> Input<'_, T> {
        match self {
            Self::Owned(buffer) => buffer.into(),
            Self::External(source) => (&**source).into(),
        }
    }
}

/// Strings of bytes, which are equal only if their bytes are.
pub struct Text {
    offsets: Buffer<u64>,
    bytes: Buffer<u8>,
}

impl Text {
    /// String `i` is `bytes[offsets[i]..offsets[i + 1]]`.
    pub fn new(offsets: Buffer<u64>, bytes: Buffer<u8>) -> Result<Self> {
        let ends_within = offsets.last().is_some_and(|&end| end <= bytes.len() as u64);
        require(ends_within && offsets.is_sorted(), "text offsets must ascend within the text")?;
        Ok(Self { offsets, bytes })
    }

    pub(crate) fn len(&self) -> usize {
        self.offsets.len() - 1
    }

    #[inline]
    pub(crate) fn get(&self, row: usize) -> &[u8] {
        &self.bytes[self.offsets[row] as usize..self.offsets[row + 1] as usize]
    }
}

/// The values of a column, by type.
#[expect(missing_docs, reason = "the numbers are named as in Rust")]
pub enum Values {
    I8(Data<i8>),
    I16(Data<i16>),
    I32(Data<i32>),
    I64(Data<i64>),
    I128(Data<i128>),
    U8(Data<u8>),
    U16(Data<u16>),
    U32(Data<u32>),
    U64(Data<u64>),
    F32(Data<f32>),
    F64(Data<f64>),
    /// Days since 1970.
    Date(Data<i32>),
    Text(Text),
    /// Strings, and for each row the number of one.
    Coded(Text, Buffer<u32>),
}

impl Values {
    /// The number of values.
    pub fn rows(&self) -> usize {
        match self {
            Self::I8(data) => data.input().len(),
            Self::I16(data) => data.input().len(),
            Self::I64(data) => data.input().len(),
            Self::I128(data) => data.input().len(),
            Self::U8(data) => data.input().len(),
            Self::U16(data) => data.input().len(),
            Self::U32(data) => data.input().len(),
            Self::U64(data) => data.input().len(),
            Self::F32(data) => data.input().len(),
            Self::F64(data) => data.input().len(),
            Self::I32(data) | Self::Date(data) => data.input().len(),
            Self::Text(text) => text.len(),
            Self::Coded(_, codes) => codes.len(),
        }
    }
}

/// Values, and which of them are not NULL.
pub struct Column {
    pub(crate) values: Values,
    pub(crate) validity: Option<BitVector>,
}

impl Column {
    /// Without `validity`, no value is NULL.
    pub fn new(values: Values, validity: Option<BitVector>) -> Result<Self> {
        let fits = validity.as_ref().is_none_or(|validity| validity.len() == values.rows());
        require(fits, "a column needs one validity bit for each row")?;
        Ok(Self { values, validity })
    }
}
