//! Rows of a fixed number of words.

use super::lanes::Eight;
use crate::{Buffer, Context, Error, Memory, Result};

/// Rows of equally many 64-bit words, which can be sorted, compacted and expanded obliviously.
///
/// The numbers of rows and columns that its methods take are public, and out of range they panic.
pub struct Records {
    /// For each group of eight rows, a vector for each column. The last group is filled up.
    pub(super) words: Buffer<Eight>,
    pub(super) rows: usize,
    pub(super) width: usize,
}

impl Records {
    /// The most rows.
    pub const MAX_ROWS: usize = (1 << 31) - 1;

    /// Rows of zeros.
    ///
    /// # Panics
    ///
    /// If `width` is 0.
    pub fn new(rows: usize, width: usize, memory: &Memory) -> Result<Self> {
        Ok(Self { words: memory.zeroed(Self::vectors(rows, width)?)?, rows, width })
    }

    /// Rows for the caller to overwrite, with those that fill up the last group.
    pub(super) fn unwritten(rows: usize, width: usize, memory: &Memory) -> Result<Self> {
        Ok(Self { words: memory.buffer(Self::vectors(rows, width)?)?, rows, width })
    }

    fn vectors(rows: usize, width: usize) -> Result<usize> {
        assert!(width > 0, "a record has a word");
        if rows > Self::MAX_ROWS {
            return Err(Error::TooManyRecords { rows: rows as u64 });
        }
        Ok(rows.div_ceil(8).saturating_mul(width))
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The number of words in each.
    pub fn width(&self) -> usize {
        self.width
    }

    /// Keeps at most the first `rows`.
    pub fn truncate(&mut self, rows: usize) {
        self.rows = self.rows.min(rows);
        self.words.truncate(self.rows.div_ceil(8) * self.width);
    }

    /// One word.
    #[inline(always)]
    pub fn get(&self, row: usize, column: usize) -> u64 {
        self.words[self.place(row, column)][row % 8]
    }

    /// Replaces one word.
    #[inline(always)]
    pub fn set(&mut self, row: usize, column: usize, word: u64) {
        let place = self.place(row, column);
        self.words[place][row % 8] = word;
    }

    #[inline(always)]
    fn place(&self, row: usize, column: usize) -> usize {
        assert!(row < self.rows && column < self.width);
        row / 8 * self.width + column
    }

    /// Calls `change` with the number and the word of each row, in order.
    #[inline(always)]
    pub(super) fn change_column(&mut self, column: usize, mut change: impl FnMut(usize, &mut u64)) {
        assert!(column < self.width);
        for (first, group) in (0..).step_by(8).zip(self.words.chunks_exact_mut(self.width)) {
            (first..self.rows).zip(&mut group[column]).for_each(|(row, word)| change(row, word));
        }
    }

    /// Calls `write` with the number of each group and its vectors, in parallel.
    pub(super) fn write_groups(
        &mut self,
        phase: &'static str,
        context: &Context<'_>,
        write: impl Fn(usize, &mut [Eight]) + Sync,
    ) -> Result<()> {
        let (width, task_groups) = (self.width, context.task_rows(self.rows) / 8);
        let tasks = (0..).step_by(task_groups).zip(self.words.chunks_mut(task_groups * width));
        context.for_each_in(phase, tasks, |(first, groups)| {
            (first..)
                .zip(groups.chunks_exact_mut(width))
                .for_each(|(index, group)| write(index, group));
            Ok(())
        })
    }

    pub(super) fn group(&self, index: usize) -> &[Eight] {
        &self.words[index * self.width..][..self.width]
    }

    /// Writes `word` to `column` of the rows that fill up the last group.
    pub(super) fn pad(&mut self, column: usize, word: u64) {
        assert!(column < self.width);
        if let Some(last) = self.words.get_mut(self.rows / 8 * self.width + column) {
            last[self.rows % 8..].fill(word);
        }
    }
}
