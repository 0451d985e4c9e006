//! Medians and other percentiles.

use sealstone_columnar::cell::{NULL, float_cell, float_of};
use sealstone_operators::Buffer;
use sealstone_sql::expr::window::Bound;

use super::Rows;
use crate::Result;

/// Of `count` values in order, which `nth` gives.
fn percentile(
    is_continuous: bool,
    fraction: f64,
    count: usize,
    nth: impl Fn(usize) -> i128,
) -> i128 {
    if count == 0 {
        return NULL;
    }
    if !is_continuous {
        // The first value whose share of the rows reaches the fraction. A product such as 0.07 × 100
        // can come out just above its whole number.
        let position = fraction * count as f64 * (1.0 - 2.0 * f64::EPSILON);
        return nth((position as usize).min(count - 1));
    }
    let position = fraction * (count - 1) as f64;
    let (below, excess) = (position as usize, position - position as usize as f64);
    let [low, high] = [below, below + usize::from(excess > 0.0)].map(|at| float_of(nth(at)));
    float_cell(if low == high { low } else { low * (1.0 - excess) + high * excess })
}

/// A set of ranks, as a Fenwick tree of their counts.
struct Ranks {
    /// The first is not used.
    counts: Buffer<i32>,
    len: usize,
}

impl Ranks {
    /// Adds or removes `rank`, by a `change` of 1 or −1.
    fn update(&mut self, rank: usize, change: i32) {
        self.len = self.len.wrapping_add_signed(change as isize);
        let mut node = rank + 1;
        while node < self.counts.len() {
            self.counts[node] += change;
            node += node & node.wrapping_neg();
        }
    }

    /// The one that has `before` others below it.
    fn nth(&self, mut before: usize) -> usize {
        let mut rank = 0;
        for step in (0..=self.counts.len().ilog2()).rev().map(|bit| 1 << bit) {
            if let Some(&count) =
                self.counts.get(rank + step).filter(|&&count| count as usize <= before)
            {
                rank += step;
                before -= count as usize;
            }
        }
        rank
    }
}

impl Rows<'_> {
    pub(super) fn percentile(
        &self,
        is_continuous: bool,
        bounds: [Bound; 2],
        results: &mut [i128],
    ) -> Result<()> {
        let fraction = self.args[1].cells.first().map_or(0.0, |&cell| float_of(cell));
        if bounds != [Bound::Unbounded; 2] {
            return self.moving_percentile(is_continuous, fraction, bounds, results);
        }
        for partition in self.partitions() {
            let values = &self.args[0].cells[partition.clone()];
            let count = values.partition_point(|&cell| cell != NULL);
            results[partition].fill(percentile(is_continuous, fraction, count, |at| values[at]));
        }
        Ok(())
    }

    /// Each row enters and leaves the frame once, in logarithmic time.
    fn moving_percentile(
        &self,
        is_continuous: bool,
        fraction: f64,
        bounds: [Bound; 2],
        results: &mut [i128],
    ) -> Result<()> {
        let (memory, input, rows) = (self.context.memory(), &self.args[0], results.len());
        let mut sorted = memory.buffer::<u32>(rows)?;
        sorted.iter_mut().zip(0..).for_each(|(to, row)| *to = row);
        let cell = |row: u32| input.cells[row as usize];
        sorted.sort_unstable_by_key(|&row| (input.string(cell(row)), cell(row)));
        let mut rank_of = memory.buffer::<u32>(rows)?;
        sorted.iter().zip(0..).for_each(|(&row, rank)| rank_of[row as usize] = rank);

        let (mut ranks, mut held) = (Ranks { counts: memory.zeroed(rows + 1)?, len: 0 }, [0; 2]);
        for (result, &[start, end]) in results.iter_mut().zip(&*self.frames(bounds)?) {
            let frame = [start, end.max(start)];
            for (side, sign) in [(1, 1), (0, -1)] {
                let (from, to) = (held[side], frame[side]);
                let change = if from < to { sign } else { -sign };
                for row in (from.min(to)..from.max(to)).filter(|&row| cell(row) != NULL) {
                    ranks.update(rank_of[row as usize] as usize, change);
                }
            }
            held = frame;
            *result =
                percentile(is_continuous, fraction, ranks.len, |at| cell(sorted[ranks.nth(at)]));
        }
        Ok(())
    }
}
