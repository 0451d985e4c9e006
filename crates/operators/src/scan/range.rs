//! The range scan of a long slice, at the speed of memory.

use super::Value;
use crate::streams::{MAX_STREAMS, STEP_GROUPS, Streams};
use crate::vector::Vector;

/// A scan for the values from `low` to `high` that are also in any `within`.
#[derive(Clone, Copy)]
pub(super) struct RangeScan<'a, T> {
    pub(super) values: Streams<'a, T>,
    pub(super) low: T,
    pub(super) high: T,
    pub(super) within: Option<&'a [u64]>,
}

impl<T: Value> RangeScan<'_, T> {
    /// Calls `visit` with the next masks of each stream, until they end.
    #[inline(always)]
    pub(super) fn run(self, vector: impl Vector, mut visit: impl FnMut(&[[u64; STEP_GROUPS]])) {
        let Self { values, low, high, within } = self;
        let mut masks = [[0; STEP_GROUPS]; MAX_STREAMS];
        for step in 0..values.steps {
            values.read(
                step,
                #[inline(always)]
                |stream, index, group| masks[stream][index] = vector.between(group, low, high),
            );
            let masks = &mut masks[..values.count];
            if let Some((within, _)) = within.map(<[_]>::as_chunks::<STEP_GROUPS>) {
                for (stream, masks) in masks.iter_mut().enumerate() {
                    let within = within[stream * values.steps + step];
                    masks.iter_mut().zip(within).for_each(|(mask, within)| *mask &= within);
                }
            }
            visit(masks);
        }
    }
}
