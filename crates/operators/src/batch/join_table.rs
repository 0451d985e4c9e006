//! The side of a join that is stored.

use alloc::sync::Arc;
use core::sync::atomic::Ordering::Relaxed;

use super::index::Index;
use super::{Column, Probe};
use crate::vector::ones;
use crate::{AtomicWords, Context, Result};

/// Which rows a [`JoinTable`] gives. The table is the right side, and each batch is part of the left.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JoinType {
    /// Every pair of rows that match.
    Inner,
    /// The same, and each left row without a match.
    Left,
    /// The pairs, and each right row without a match.
    Right,
    /// The pairs, and each row of either side without a match.
    Full,
    /// Each left row with a match, once.
    LeftSemi,
    /// Each left row without a match.
    LeftAnti,
    /// Each right row with a match, once.
    RightSemi,
    /// Each right row without a match.
    RightAnti,
}

impl JoinType {
    pub(super) fn has_pairs(self) -> bool {
        matches!(self, Self::Inner | Self::Left | Self::Right | Self::Full)
    }

    /// If left rows come alone, whether it is those with a match.
    pub(super) fn lone_left(self) -> Option<bool> {
        matches!(self, Self::Left | Self::Full | Self::LeftSemi | Self::LeftAnti)
            .then_some(self == Self::LeftSemi)
    }

    /// The same of right rows.
    pub(super) fn lone_right(self) -> Option<bool> {
        matches!(self, Self::Right | Self::Full | Self::RightSemi | Self::RightAnti)
            .then_some(self == Self::RightSemi)
    }
}

/// The right side of one join, which any number of threads can probe. A clone is the same table.
///
/// It keeps what it needs of its keys, within the budget, and borrows nothing. It does not partition,
/// so if both sides are whole and far larger than the cache, a [`Join`](crate::Join) is faster.
#[derive(Clone)]
pub struct JoinTable(pub(super) Arc<Shared>);

pub(super) struct Shared {
    pub(super) kind: JoinType,
    pub(super) index: Index,
    rows: usize,
    /// A bit for each row that has had a match, if that matters.
    pub(super) matched: AtomicWords,
    /// Likewise for each group whose rows have been marked all at once.
    pub(super) matched_groups: AtomicWords,
}

impl JoinTable {
    /// For the rows whose keys have these columns, at most [`MAX_ROWS`](crate::MAX_ROWS) of them.
    pub fn new(kind: JoinType, keys: &[Column<'_>], context: &Context<'_>) -> Result<Self> {
        let rows = Column::rows_of(keys)?;
        let words = kind.lone_right().map_or(0, |_| rows.div_ceil(64));
        let matched = AtomicWords::zeroed(words, context.memory())?;
        let matched_groups = AtomicWords::zeroed(words, context.memory())?;
        Ok(Self(Arc::new(Shared {
            kind,
            index: Index::new(keys, context)?,
            rows,
            matched,
            matched_groups,
        })))
    }

    /// Looks up a batch of left rows. That takes 9 bytes for each, however many matches they have.
    pub fn probe(&self, keys: &[Column<'_>]) -> Result<Probe> {
        Probe::new(self.0.clone(), self.0.index.find(keys)?, Column::rows_of(keys)?)
    }

    /// The right rows that the result has without a left one, in order. Call it once every [`Probe`] has
    /// given its last rows.
    pub fn finish(&self) -> impl Iterator<Item = u32> + Send + use<> {
        let table = self.0.clone();
        let (flip, rows) =
            (if table.kind.lone_right() == Some(true) { 0 } else { u64::MAX }, table.rows);
        let of_word = move |index: usize| {
            ones(table.matched[index].load(Relaxed) ^ flip).map(move |bit| 64 * index + bit)
        };
        (0..self.0.matched.len())
            .flat_map(of_word)
            .take_while(move |&row| row < rows)
            .map(|row| row as u32)
    }
}
