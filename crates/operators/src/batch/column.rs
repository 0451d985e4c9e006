//! The columns of a key, as an engine has them.

use alloc::vec::Vec;

use crate::{Error, Result};

/// A signed or unsigned integer of 8 to 64 bits, or `i128`. Two of different types are equal if their values are.
pub trait Integer: Copy + Ord + Into<i128> + TryFrom<i128> + Sync + sealed::Integer {}

pub(super) mod sealed {
    pub trait Integer: Sized {
        const MIN: Self;
        const MAX: Self;

        fn values(values: &[Self]) -> super::Values<'_>;
    }
}

macro_rules! integers {
    ($($variant:ident: $type:ty),+) => {
        // Public only for the sealed trait.
        #[derive(Clone, Copy)]
        pub enum Values<'a> {
            $($variant(&'a [$type]),)+
            Strings(&'a dyn Strings),
        }

        $(impl Integer for $type {}

        impl sealed::Integer for $type {
            const MIN: Self = <$type>::MIN;
            const MAX: Self = <$type>::MAX;

            fn values(values: &[Self]) -> Values<'_> {
                Values::$variant(values)
            }
        })+
    };
}

integers!(I8: i8, I16: i16, I32: i32, I64: i64, I128: i128, U8: u8, U16: u16, U32: u32, U64: u64);

/// Evaluates `$body` for a slice of any [`Integer`], or else `$text`.
macro_rules! match_values {
    ($values:expr, $slice:ident => $body:expr, $strings:pat => $text:expr) => {{
        use $crate::batch::column::Values::*;
        match $values {
            I8($slice) => $body,
            I16($slice) => $body,
            I32($slice) => $body,
            I64($slice) => $body,
            I128($slice) => $body,
            U8($slice) => $body,
            U16($slice) => $body,
            U32($slice) => $body,
            U64($slice) => $body,
            Strings($strings) => $text,
        }
    }};
}

pub(super) use match_values;

/// Strings of bytes, in any layout.
pub trait Strings: Sync {
    /// Their number.
    fn rows(&self) -> usize;

    /// That of `row`, which is below their number and is not NULL.
    fn get(&self, row: usize) -> &[u8];
}

impl<S: AsRef<[u8]> + Sync> Strings for Vec<S> {
    fn rows(&self) -> usize {
        self.len()
    }

    fn get(&self, row: usize) -> &[u8] {
        self[row].as_ref()
    }
}

impl<S: AsRef<[u8]> + Sync, const N: usize> Strings for [S; N] {
    fn rows(&self) -> usize {
        N
    }

    fn get(&self, row: usize) -> &[u8] {
        self[row].as_ref()
    }
}

/// One part of a key, for each of some rows. It borrows the values. NULL equals nothing.
#[derive(Clone, Copy)]
pub struct Column<'a> {
    pub(super) values: Values<'a>,
    /// A bitmap, and the bit of the first row.
    validity: Option<(&'a [u8], usize)>,
}

impl<'a> Column<'a> {
    /// Of integers, or of what they stand for, such as dates or decimals.
    pub fn new<T: Integer>(values: &'a [T]) -> Self {
        Self { values: T::values(values), validity: None }
    }

    /// Of text or other bytes.
    pub fn strings(values: &'a dyn Strings) -> Self {
        Self { values: Values::Strings(values), validity: None }
    }

    /// With NULL in each row whose bit is clear. As in Arrow, row `i` has bit `offset + i` of `bitmap`,
    /// counting from the lowest of the first byte.
    ///
    /// # Panics
    ///
    /// Unless there is a bit for each row.
    #[must_use]
    pub fn with_validity(self, bitmap: &'a [u8], offset: usize) -> Self {
        assert!(
            (offset + self.rows()).div_ceil(8) <= bitmap.len(),
            "a bitmap is too short for its column"
        );
        Self { validity: Some((bitmap, offset)), ..self }
    }

    fn rows(&self) -> usize {
        match_values!(self.values, values => values.len(), strings => strings.rows())
    }

    pub(super) fn is_text(&self) -> bool {
        matches!(self.values, Values::Strings(_))
    }

    /// The rows of `columns`, which must be at least one and of one length.
    pub(super) fn rows_of(columns: &[Self]) -> Result<usize> {
        let rows = columns.first().ok_or(Error::KeysDiffer)?.rows();
        columns.iter().try_for_each(|column| Error::check_lengths(rows, column.rows()))?;
        Error::check_rows(rows).map(|()| rows)
    }

    /// Clears each of `flags`, which are for the rows from `first` on, whose row is NULL.
    pub(super) fn clear_nulls(&self, first: usize, flags: &mut [u8]) {
        let Some((bitmap, offset)) = self.validity else { return };
        for (flag, bit) in flags.iter_mut().zip(offset + first..) {
            *flag &= bitmap[bit / 8] >> (bit % 8);
        }
    }

    /// The least and the greatest of its integers. Whatever lies beneath a NULL does not count.
    pub(super) fn range(&self, isa: crate::Isa) -> Option<[i128; 2]> {
        #[inline(always)]
        fn range<T: Integer>(values: impl Iterator<Item = T>) -> [i128; 2] {
            let (min, max) =
                values.fold((T::MAX, T::MIN), |(min, max), value| (min.min(value), max.max(value)));
            [min.min(max).into(), max.into()]
        }
        Some(match_values!(self.values,
            values => match self.validity {
                None => isa.enable(#[inline(always)] || range(values.iter().copied())),
                Some((bitmap, offset)) => {
                    let valid = values.iter().zip(offset..).filter(|(_, bit)| bitmap[bit / 8] >> (bit % 8) & 1 == 1);
                    range(valid.map(|(&value, _)| value))
                }
            },
            _ => return None
        ))
    }
}
