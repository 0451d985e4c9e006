//! The range scan of a long slice, at the speed of memory.
//!
//! One sequential read leaves the memory idle whenever the core does anything else. Reading four
//! distant parts of the column in turn keeps more requests in flight: on Zen it took 0.8 times as
//! long as reading one.

use super::Value;
use crate::prefetch::read_ahead_by;
use crate::streaming::LINE_BYTES;
use crate::vector::Vector;

pub(super) const STREAMS: usize = 4;
/// A cache line of masks.
pub(super) const LINE_WORDS: usize = LINE_BYTES / size_of::<u64>();
/// The rows of one step: a line of masks from each stream.
pub(super) const STEP_ROWS: usize = STREAMS * LINE_WORDS * 64;

/// Cuts `values`, a multiple of [`STEP_ROWS`], into equal streams, and calls `visit` with the next
/// masks of each. A mask has the values from `low` to `high` that are also in any `within`.
#[inline(always)]
pub(super) fn between<T: Value>(
    vector: impl Vector,
    values: &[T],
    [low, high]: [T; 2],
    within: Option<&[u64]>,
    mut visit: impl FnMut(&[[u64; LINE_WORDS]; STREAMS]),
) {
    let (lines, _) = values.as_chunks::<64>().0.as_chunks::<LINE_WORDS>();
    let (steps, mut masks) = (lines.len() / STREAMS, [[0; LINE_WORDS]; STREAMS]);
    for step in 0..steps {
        let lines: [_; STREAMS] = core::array::from_fn(|stream| &lines[stream * steps + step]);
        for word in 0..LINE_WORDS {
            for (masks, line) in masks.iter_mut().zip(lines) {
                read_ahead_by(&line[word], 512);
                masks[word] = vector.between(&line[word], low, high);
            }
        }
        if let Some((within, _)) = within.map(<[_]>::as_chunks::<LINE_WORDS>) {
            for (stream, masks) in masks.iter_mut().enumerate() {
                masks.iter_mut().zip(within[stream * steps + step]).for_each(|(a, b)| *a &= b);
            }
        }
        visit(&masks);
    }
}
