//! The frame of each row, and aggregates of frames that slide.

use core::cmp::Ordering;
use core::ops::Range;

use sealstone_columnar::cell::NULL;
use sealstone_operators::Buffer;
use sealstone_sql::expr::window::Bound;

use super::{NEW_PEERS, Rows};
use crate::Result;
use crate::run::sort::Value;

/// The first row of a frame, and the one after its last. It is empty unless they ascend.
pub(super) type Frame = [u32; 2];

impl Rows<'_> {
    pub(super) fn frames(&self, bounds: [Bound; 2]) -> Result<Buffer<Frame>> {
        let mut frames = self.context.memory().buffer::<Frame>(self.starts.len())?;
        for partition in self.partitions() {
            for peers in self.runs(partition.clone(), NEW_PEERS) {
                for row in peers.clone() {
                    let end =
                        |side| self.position(bounds[side], side, row, &peers, &partition) as u32;
                    frames[row] = [end(0), end(1)];
                }
            }
        }
        Ok(frames)
    }

    /// Where the frame of `row` starts, for `side` 0, or ends, for `side` 1.
    #[inline]
    fn position(
        &self,
        bound: Bound,
        side: usize,
        row: usize,
        peers: &Range<usize>,
        partition: &Range<usize>,
    ) -> usize {
        match bound {
            Bound::Unbounded => [partition.start, partition.end][side],
            Bound::Peers => [peers.start, peers.end][side],
            Bound::Rows(offset) => (row + side)
                .saturating_add_signed(offset as isize)
                .clamp(partition.start, partition.end),
            Bound::Value(at) => {
                let key = self.key.expect("a range has an order");
                let wanted = Value(self.args[at + 1].cells[row], None);
                let last = [Ordering::Less, Ordering::Equal][side];
                let cells = &self.args[at].cells[partition.clone()];
                partition.start
                    + cells.partition_point(|&cell| key.compare(Value(cell, None), wanted) <= last)
            }
        }
    }

    /// Writes the combination of the `values` in each of `frames`, leaving out NULLs. `combine` must
    /// be associative.
    ///
    /// The frame is a queue of two stacks: the front keeps the result for each of its suffixes, and
    /// the back one for all of it. So a row costs three combinations however wide the frame is, and
    /// nothing is ever subtracted, which would let rounding errors outlive their rows.
    pub(super) fn slide(
        &self,
        frames: &[Frame],
        values: &[i128],
        combine: impl Fn(i128, i128) -> Result<i128>,
        results: &mut [i128],
    ) -> Result<()> {
        let merge = |a, b| match (a, b) {
            (NULL, only) | (only, NULL) => Ok(only),
            _ => combine(a, b),
        };
        let mut suffixes = self.context.memory().buffer(values.len())?;
        let (mut front, mut back_end, mut back) = (0..0, 0, NULL);
        for (result, frame) in results.iter_mut().zip(frames) {
            let [start, end] = frame.map(|end| end as usize);
            if start >= end {
                *result = NULL;
                continue;
            }
            if start < front.start || start > front.end || end < back_end {
                let mut suffix = NULL;
                for row in (start..end).rev() {
                    suffix = merge(values[row], suffix)?;
                    suffixes[row] = suffix;
                }
                (front, back_end, back) = (start..end, end, NULL);
            }
            back =
                values[back_end..end].iter().try_fold(back, |back, &value| merge(back, value))?;
            back_end = end;
            *result = merge(if front.contains(&start) { suffixes[start] } else { NULL }, back)?;
        }
        Ok(())
    }
}
