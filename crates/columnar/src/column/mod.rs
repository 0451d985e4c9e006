//! Columns as statements read them: each cell's offset from the least, in as few bytes as that takes.

mod concatenate;
mod gather;
mod pack;

use alloc::sync::Arc;
use core::ops::Range;

use sealstone_operators::batch::mark_between;
use sealstone_operators::{Buffer, Isa};

use crate::Text;
use crate::cell::NULL;

/// The values of some rows.
pub struct Column {
    pub(crate) rows: usize,
    pub(crate) packed: Packed,
    /// No cell is outside it, not even that of a NULL. For `Wide` it means nothing.
    pub(crate) range: [i64; 2],
    pub(crate) validity: Option<Buffer<u8>>,
    pub(crate) text: Option<Arc<Text>>,
}

/// Offsets from the least cell.
#[expect(missing_docs, reason = "the numbers are named as in Rust")]
pub enum Packed {
    /// Each offset is 0.
    Constant,
    /// Each row's offset is its number.
    Sequence,
    U8(Buffer<u8>),
    U16(Buffer<u16>),
    U32(Buffer<u32>),
    U64(Buffer<u64>),
    /// The cells themselves, some of which need more than 64 bits.
    Wide(Buffer<i128>),
}

/// Matches [`Packed`], with one arm for all widths of offset followed by any others.
#[macro_export]
macro_rules! match_offsets {
    ($packed:expr, $values:ident => $offsets:expr, $($others:tt)*) => {
        match $packed {
            $crate::Packed::U8($values) => $offsets,
            $crate::Packed::U16($values) => $offsets,
            $crate::Packed::U32($values) => $offsets,
            $crate::Packed::U64($values) => $offsets,
            $($others)*
        }
    };
}

impl Packed {
    pub(crate) fn bytes(&self) -> &[u8] {
        match_offsets!(self,
            offsets => bytemuck::cast_slice(offsets),
            Self::Wide(cells) => bytemuck::cast_slice(cells),
            Self::Constant | Self::Sequence => &[],
        )
    }

    pub(crate) fn bytes_mut(&mut self) -> &mut [u8] {
        match_offsets!(self,
            offsets => bytemuck::cast_slice_mut(offsets),
            Self::Wide(cells) => bytemuck::cast_slice_mut(cells),
            Self::Constant | Self::Sequence => &mut [],
        )
    }
}

impl Column {
    /// The cells `first`, `first + 1` and so on.
    pub fn sequence(first: i64, rows: usize) -> Self {
        let range = [first, first + rows.saturating_sub(1) as i64];
        Self { rows, packed: Packed::Sequence, range, validity: None, text: None }
    }

    /// A row for each string of `text`.
    pub fn of_text(text: Arc<Text>) -> Self {
        Self { text: Some(text.clone()), ..Self::sequence(0, text.len()) }
    }

    /// Its length.
    #[inline]
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// Its offsets.
    #[inline]
    pub fn packed(&self) -> &Packed {
        &self.packed
    }

    /// Bounds on its cells, if all fit in 64 bits. Offsets count from the lower.
    #[inline]
    pub fn range(&self) -> Option<[i64; 2]> {
        (!matches!(self.packed, Packed::Wide(_))).then_some(self.range)
    }

    /// A 0 for each NULL and a 1 for each other row, if there can be any NULL.
    #[inline]
    pub fn validity(&self) -> Option<&[u8]> {
        self.validity.as_deref()
    }

    /// What its cells refer to, if they are text.
    #[inline]
    pub fn text(&self) -> Option<&Arc<Text>> {
        self.text.as_ref()
    }

    /// The memory that it takes.
    pub fn bytes(&self) -> usize {
        let text_bytes = self.text.as_ref().map_or(0, |text| text.reserved_bytes());
        self.packed.bytes().len() + self.validity().map_or(0, <[_]>::len) + text_bytes
    }

    /// The cell of `row`, which can be [`NULL`].
    #[inline]
    pub fn cell(&self, row: usize) -> i128 {
        if self.validity().is_some_and(|valid| valid[row] == 0) {
            return NULL;
        }
        let least = i128::from(self.range[0]);
        match_offsets!(&self.packed,
            offsets => least + i128::from(offsets[row]),
            Packed::Constant => least,
            Packed::Sequence => least + row as i128,
            Packed::Wide(cells) => cells[row],
        )
    }

    /// The string that `cell` refers to.
    #[inline]
    pub fn string(&self, cell: i128) -> &[u8] {
        self.text.as_ref().map_or(&[], |text| text.get(cell as usize))
    }

    /// Sets the bit in `words` of each of `rows` whose cell is within `bounds`, or perhaps is NULL.
    pub fn mark_between(&self, isa: Isa, rows: Range<usize>, bounds: [i64; 2], words: &mut [u64]) {
        let range = self.range().unwrap_or(bounds);
        let [low, high] = [bounds[0].max(range[0]), bounds[1].min(range[1])];
        if low > high {
            return;
        }
        let offsets = [low, high].map(|bound| bound.abs_diff(range[0]));
        match_offsets!(&self.packed,
            values => mark_between(isa, &values[rows], offsets.map(|bound| bound as _), words),
            _ => for (bit, row) in rows.enumerate() {
                let is_within = (low.into()..=high.into()).contains(&self.cell(row));
                words[bit / 64] |= u64::from(is_within) << (bit % 64);
            },
        );
    }

    /// Overwrites its values, and its text unless another column shares that.
    pub fn wipe(&mut self) {
        self.packed.bytes_mut().fill(0);
        self.validity.iter_mut().for_each(|valid| valid.fill(0));
        self.text.as_mut().and_then(Arc::get_mut).into_iter().for_each(Text::wipe);
        // The stores would otherwise be dead.
        core::hint::black_box(self);
    }
}
