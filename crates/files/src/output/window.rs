//! Row ids that wait to be put in order.

use std::mem;

use anyhow::Result;
use bytemuck::{Pod, Zeroable};
use rayon::prelude::*;

use crate::spill::{SortedRuns, Spill};

/// The rows of one bucket are sorted in the cache, unless the left table is huge.
const MIN_BUCKET_BITS: u32 = 13;
const MAX_BUCKETS: usize = 1024;
/// So many rows are always kept in memory.
const RUN_ROWS: usize = if cfg!(test) { 50 } else { 1 << 20 };

/// A row of a result: its id in the left table above that in the right.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(transparent)]
pub(super) struct Ids(u64);

impl Ids {
    #[inline]
    pub(super) fn of(self, side: usize) -> u32 {
        (self.0 >> (32 * (1 - side))) as u32
    }
}

pub(super) struct Window {
    /// Each for consecutive rows of the left table.
    buckets: Vec<Vec<Ids>>,
    shift: u32,
    /// The rows that the buckets may still take.
    room: usize,
    /// The rows that there was no room for.
    runs: SortedRuns<Ids>,
    spill: Spill,
    pub(super) len: usize,
}

impl Window {
    pub(super) fn new(left_rows: usize, spill: Spill) -> Self {
        let shift = MIN_BUCKET_BITS.max((left_rows / MAX_BUCKETS).next_power_of_two().ilog2());
        let buckets = vec![Vec::new(); (left_rows >> shift) + 1];
        Self { buckets, shift, room: RUN_ROWS, runs: SortedRuns::default(), spill, len: 0 }
    }

    /// `left` must be a row of the left table.
    #[inline]
    pub(super) fn push(&mut self, left: u32, right: u32) -> Result<()> {
        if self.room == 0 {
            self.make_room()?;
        }
        self.buckets[left as usize >> self.shift]
            .push(Ids(u64::from(left) << 32 | u64::from(right)));
        self.room -= 1;
        self.len += 1;
        Ok(())
    }

    #[cold]
    fn make_room(&mut self) -> Result<()> {
        // A bucket that has just grown is half empty.
        if self.spill.reserve(2 * RUN_ROWS * size_of::<Ids>()) {
            self.room += RUN_ROWS;
            return Ok(());
        }
        let sorted = self.take_buckets();
        self.runs.push(&sorted, &self.spill)
    }

    fn take_buckets(&mut self) -> Vec<Vec<Ids>> {
        self.room += self.buckets.iter().map(Vec::len).sum::<usize>();
        self.buckets.par_iter_mut().for_each(|rows| rows.sort_unstable());
        self.buckets.iter_mut().map(mem::take).collect()
    }

    /// Takes out all rows, and passes them on in order, some lists of them at a time.
    pub(super) fn drain(
        &mut self,
        mut on_rows: impl FnMut(&[Vec<Ids>]) -> Result<()>,
    ) -> Result<()> {
        self.len = 0;
        let mut runs = mem::take(&mut self.runs);
        if runs.is_empty() {
            return on_rows(&self.take_buckets());
        }
        runs.push(&self.take_buckets(), &self.spill)?;
        let mut merged = runs.merged().peekable();
        while merged.peek().is_some() {
            on_rows(&[merged.by_ref().take(RUN_ROWS).collect()])?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_come_out_in_order_whatever_the_allowance() {
        for allowance_bytes in [0, 5 * RUN_ROWS * size_of::<Ids>(), usize::MAX] {
            let mut window = Window::new(100_000, Spill::after(allowance_bytes));
            for rows in [1000, 0, RUN_ROWS as u32, 333] {
                let mut expected =
                    Vec::from_iter((0..rows).map(|row| [row % 97 * 1000, row * 7 % 13]));
                expected.iter().for_each(|&[left, right]| window.push(left, right).unwrap());
                let mut found = Vec::new();
                let drained = window.drain(|lists| {
                    found.extend(lists.iter().flatten().map(|ids| [ids.of(0), ids.of(1)]));
                    Ok(())
                });
                drained.unwrap();
                expected.sort_unstable();
                assert_eq!(found, expected);
            }
        }
    }
}
