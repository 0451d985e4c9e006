//! Row ids that wait to be put in order.

use rayon::prelude::*;

/// The rows of one bucket are sorted in the cache, unless the left table is huge.
const MIN_BUCKET_BITS: u32 = 13;
const MAX_BUCKETS: usize = 1024;

/// A row of a result: its id in the left table above that in the right.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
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
    pub(super) len: usize,
}

impl Window {
    pub(super) fn new(left_rows: usize) -> Self {
        let shift = MIN_BUCKET_BITS.max((left_rows / MAX_BUCKETS).next_power_of_two().ilog2());
        Self { buckets: vec![Vec::new(); (left_rows >> shift) + 1], shift, len: 0 }
    }

    /// `left` must be a row of the left table.
    #[inline]
    pub(super) fn push(&mut self, left: u32, right: u32) {
        self.buckets[left as usize >> self.shift]
            .push(Ids(u64::from(left) << 32 | u64::from(right)));
        self.len += 1;
    }

    /// Takes out all rows, in order.
    pub(super) fn take(&mut self) -> Vec<Vec<Ids>> {
        self.len = 0;
        self.buckets.par_iter_mut().for_each(|rows| rows.sort_unstable());
        self.buckets.iter_mut().map(std::mem::take).collect()
    }
}
