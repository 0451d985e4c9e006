//! Values as a table stores them.

use alloc::sync::Arc;

use crate::Text;
use crate::cell::float_cell;

/// Some rows of a column, borrowed from whatever has read them.
#[derive(Clone, Copy)]
pub struct Array<'a> {
    /// One for each row, or a dictionary. A NULL has any value.
    pub values: Values<'a>,
    /// For each row the position of its value, unless that is the row's own. That of a NULL is 0.
    pub codes: Option<&'a [u32]>,
    /// A 1 for each row that is not NULL and a 0 for each other, unless none is NULL.
    pub validity: Option<&'a [u8]>,
}

/// Values of one physical type.
#[derive(Clone, Copy)]
#[expect(missing_docs, reason = "the numbers are named as in Rust")]
pub enum Values<'a> {
    I8(&'a [i8]),
    I16(&'a [i16]),
    I32(&'a [i32]),
    I64(&'a [i64]),
    I128(&'a [i128]),
    U8(&'a [u8]),
    U16(&'a [u16]),
    U32(&'a [u32]),
    U64(&'a [u64]),
    F32(&'a [f32]),
    F64(&'a [f64]),
    Text(&'a Arc<Text>),
}

/// Matches [`Values`], with one arm for all integers followed by any others.
macro_rules! match_integers {
    ($values:expr, $name:ident => $integers:expr, $($others:tt)*) => {
        match $values {
            Values::I8($name) => $integers,
            Values::I16($name) => $integers,
            Values::I32($name) => $integers,
            Values::I64($name) => $integers,
            Values::I128($name) => $integers,
            Values::U8($name) => $integers,
            Values::U16($name) => $integers,
            Values::U32($name) => $integers,
            Values::U64($name) => $integers,
            $($others)*
        }
    };
}

pub(crate) use match_integers;

impl<'a> Array<'a> {
    /// A row for each value, none of which is NULL.
    pub fn of(values: Values<'a>) -> Self {
        Self { values, codes: None, validity: None }
    }

    /// Its length.
    pub fn rows(&self) -> usize {
        self.codes.map_or(self.values.count(), <[_]>::len)
    }

    /// The position of the value of `row`.
    #[inline]
    pub fn position(&self, row: usize) -> usize {
        self.codes.map_or(row, |codes| codes[row] as usize)
    }

    /// Whether `row` is not NULL.
    #[inline]
    pub fn is_valid(&self, row: usize) -> bool {
        self.validity.is_none_or(|valid| valid[row] != 0)
    }
}

impl Values<'_> {
    /// Their number.
    pub fn count(self) -> usize {
        match_integers!(self,
            values => values.len(),
            Self::F32(values) => values.len(),
            Self::F64(values) => values.len(),
            Self::Text(text) => text.len(),
        )
    }

    /// The cell of the value at `position`, or 0 past the last.
    #[inline]
    #[allow(clippy::useless_conversion, reason = "one arm serves all widths")]
    pub fn cell(self, position: usize) -> i128 {
        match_integers!(self,
            values => values.get(position).map_or(0, |&value| value.into()),
            Self::F32(values) => values.get(position).map_or(0, |&value| float_cell(value.into())),
            Self::F64(values) => values.get(position).map_or(0, |&value| float_cell(value)),
            Self::Text(_) => position as i128,
        )
    }
}
