//! Columns as statements read them.
//!
//! Every value is an integer, called its *cell*: a float is one that sorts as it does, and text is
//! a reference into [`Strings`]. A column keeps each cell's offset from the least, in as few bytes
//! as that takes. Grouping, joining and sorting thus hardly need to know of types.

mod dictionary;
mod load;
mod pack;
mod strings;

use alloc::sync::Arc;
use alloc::vec;
use alloc::vec::Vec;
use core::ops::Range;

use sealstone_operators::pipelined::mark_between;
use sealstone_operators::{BitVector, Buffer, Isa};

pub(crate) use strings::{Heap, MadeText, Strings, TextBuilder};

/// The cell of NULL, which has more digits than any value.
pub(crate) const NULL: i128 = i128::MIN;

/// The columns of a source. Only those that are used are there.
#[derive(Clone)]
pub(crate) struct Table {
    pub(crate) rows: usize,
    pub(crate) columns: Vec<Option<Arc<Stored>>>,
}

impl Table {
    pub(crate) fn unloaded(rows: usize, columns: usize) -> Self {
        Self { rows, columns: vec![None; columns] }
    }
}

pub(crate) struct Stored {
    pub(crate) packed: Packed,
    /// The least and the greatest cell. For `Wide` these mean nothing.
    pub(crate) range: [i64; 2],
    pub(crate) validity: Option<BitVector>,
}

/// Offsets from the least cell. A NULL has the offset 0.
pub(crate) enum Packed {
    U8(Buffer<u8>),
    U16(Buffer<u16>),
    U32(Buffer<u32>),
    U64(Buffer<u64>),
    /// Each row's offset is its number.
    Sequence,
    /// The cells themselves, some of which need more than 64 bits.
    Wide(Buffer<i128>),
}

/// Matches [`Packed`], with one arm for all widths of offset followed by any others.
macro_rules! match_offsets {
    ($packed:expr, $values:ident => $offsets:expr, $($others:tt)*) => {
        match $packed {
            $crate::store::Packed::U8($values) => $offsets,
            $crate::store::Packed::U16($values) => $offsets,
            $crate::store::Packed::U32($values) => $offsets,
            $crate::store::Packed::U64($values) => $offsets,
            $($others)*
        }
    };
}

pub(crate) use match_offsets;

impl Stored {
    /// The cell of `row`, which means nothing if that is NULL.
    pub(crate) fn cell(&self, row: usize) -> i128 {
        match_offsets!(&self.packed,
            offsets => i128::from(self.range[0]) + i128::from(offsets[row]),
            Packed::Sequence => i128::from(self.range[0]) + row as i128,
            Packed::Wide(cells) => cells[row],
        )
    }

    /// The least and the greatest cell, if all fit in 64 bits.
    pub(crate) fn narrow_range(&self) -> Option<[i64; 2]> {
        (!matches!(self.packed, Packed::Wide(_))).then_some(self.range)
    }

    /// Whether [`mark_between`](Self::mark_between) can be used.
    pub(crate) fn is_scannable(&self) -> bool {
        !matches!(self.packed, Packed::Sequence | Packed::Wide(_))
    }

    /// Sets the bit in `words` of each of `rows` whose cell is within `bounds`, or perhaps is NULL.
    pub(crate) fn mark_between(
        &self,
        isa: Isa,
        rows: Range<usize>,
        bounds: [i64; 2],
        words: &mut [u64],
    ) {
        let bounds = [bounds[0].max(self.range[0]), bounds[1].min(self.range[1])];
        if bounds[0] <= bounds[1] {
            let offsets = bounds.map(|bound| bound.abs_diff(self.range[0]));
            match_offsets!(&self.packed,
                values => mark_between(isa, &values[rows], offsets.map(|bound| bound as _), words),
                _ => unreachable!("the column was found to be scannable"),
            );
        }
    }
}
