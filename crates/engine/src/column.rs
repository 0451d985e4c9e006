//! Tables of typed, nullable columns.

use alloc::boxed::Box;
use alloc::vec::Vec;

use bytemuck::Pod;
use sealstone_operators::{BitVector, Buffer, Input, MAX_ROWS, Source};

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
}

/// Matches [`Values`], with one arm for all integers and dates followed by any others.
macro_rules! match_integers {
    ($values:expr, $data:ident => $integers:expr, $($others:tt)*) => {
        match $values {
            $crate::Values::I8($data) => $integers,
            $crate::Values::I16($data) => $integers,
            $crate::Values::I32($data) | $crate::Values::Date($data) => $integers,
            $crate::Values::I64($data) => $integers,
            $crate::Values::U8($data) => $integers,
            $crate::Values::U16($data) => $integers,
            $crate::Values::U32($data) => $integers,
            $crate::Values::U64($data) => $integers,
            $($others)*
        }
    };
}

pub(crate) use match_integers;

impl Values {
    /// The number of values.
    pub fn rows(&self) -> usize {
        match_integers!(self,
            data => data.input().len(),
            Self::I128(data) => data.input().len(),
            Self::F32(data) => data.input().len(),
            Self::F64(data) => data.input().len(),
            Self::Text(text) => text.len(),
        )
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

    #[inline]
    pub(crate) fn is_valid(&self, row: usize) -> bool {
        self.validity.as_ref().is_none_or(|validity| validity.contains(row))
    }
}

/// Columns of equal length.
pub struct Table {
    pub(crate) columns: Vec<Column>,
    pub(crate) rows: usize,
}

impl Table {
    /// There must be at least one column.
    pub fn new(columns: Vec<Column>) -> Result<Self> {
        require(!columns.is_empty(), "a table needs a column")?;
        let rows = columns[0].values.rows();
        let even = columns.iter().all(|column| column.values.rows() == rows);
        require(even, "the columns of a table must have the same length")?;
        if rows > MAX_ROWS {
            return Err(sealstone_operators::Error::TooManyRows { rows }.into());
        }
        Ok(Self { columns, rows })
    }
}
