//! Rows on their way through a pipeline: for each, an id in every source that it comes from.

use core::ops::Range;

use sealstone_operators::{Buffer, Memory};

use crate::Result;
use crate::expr::Sources;

/// Few enough that the values of an expression stay in the cache.
pub(crate) const BATCH_ROWS: usize = 2048;
/// Writing the ids of a word of bits can touch this many, however few are set.
const STRIDE: usize = BATCH_ROWS + 64;

/// The numbers of `sources`, in ascending order.
pub(super) fn each(mut sources: Sources) -> impl Iterator<Item = usize> + Clone {
    core::iter::from_fn(move || {
        let source = (sources != 0).then(|| sources.trailing_zeros() as usize);
        sources &= sources.wrapping_sub(1);
        source
    })
}

pub(crate) struct Batch {
    sources: Sources,
    /// Those of them in which a row can have [`NO_ROW`](crate::NO_ROW).
    pub(super) null_extended: Sources,
    /// A column for each source, and one more for a join to note where each row is from.
    ids: Buffer<u32>,
    len: usize,
    /// Whether there is one source, whose ids are consecutive.
    is_run: bool,
    pub(super) has_origins: bool,
}

impl Batch {
    pub(crate) fn new(sources: Sources, memory: &Memory) -> Result<Self> {
        let ids = memory.buffer((sources.count_ones() as usize + 1) * STRIDE)?;
        Ok(Self { sources, null_extended: 0, ids, len: 0, is_run: false, has_origins: false })
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn sources(&self) -> Sources {
        self.sources
    }

    /// The rows before this many are those that have been written.
    pub(super) fn set_len(&mut self, len: usize) {
        (self.len, self.is_run) = (len, false);
    }

    /// Replaces the rows of a batch that has one source.
    pub(crate) fn fill(&mut self, ids: impl ExactSizeIterator<Item = u32>) {
        self.set_len(ids.len());
        self.ids.iter_mut().zip(ids).for_each(|(to, id)| *to = id);
    }

    pub(super) fn fill_run(&mut self, rows: Range<usize>) {
        self.fill(rows.start as u32..rows.end as u32);
        self.is_run = true;
    }

    /// The ids as a range, if that is what they are.
    pub(super) fn as_run(&self) -> Option<Range<usize>> {
        self.is_run.then(|| self.ids[0] as usize..self.ids[0] as usize + self.len)
    }

    fn column_of(&self, source: usize) -> usize {
        debug_assert!(self.sources >> source & 1 == 1);
        (self.sources & ((1 << source) - 1)).count_ones() as usize
    }

    pub(super) fn ids(&self, source: usize) -> &[u32] {
        &self.ids[self.column_of(source) * STRIDE..][..self.len]
    }

    /// Where the ids of further rows go.
    pub(super) fn room(&mut self, source: usize) -> &mut [u32] {
        let start = self.column_of(source) * STRIDE;
        &mut self.ids[start + self.len..start + STRIDE]
    }

    pub(super) fn origins(&self) -> &[u32] {
        &self.ids[self.ids.len() - STRIDE..][..self.len]
    }

    pub(super) fn room_for_origins(&mut self) -> &mut [u32] {
        let start = self.ids.len() - STRIDE;
        &mut self.ids[start + self.len..]
    }

    /// Keeps the rows at `positions`, which ascend.
    pub(super) fn keep(&mut self, positions: &[u32]) {
        if positions.len() == self.len {
            return;
        }
        let columns = self.sources.count_ones() as usize + usize::from(self.has_origins);
        for ids in self.ids.as_chunks_mut::<STRIDE>().0.iter_mut().take(columns) {
            for (to, &from) in (0..BATCH_ROWS).zip(positions) {
                ids[to] = ids[from as usize % BATCH_ROWS];
            }
        }
        self.set_len(positions.len());
    }
}
