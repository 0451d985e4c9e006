//! Reads a long slice at the speed of memory.
//!
//! One sequential read leaves the memory idle at each new page, and whenever the core does anything
//! else. Reading distant parts of the slice in turn keeps more requests in flight. On Ice Lake,
//! sixteen such streams took 0.75 times as long as one, and more gained nothing. On Zen 3, sixteen
//! took 1.3 times as long as four. An enclave cannot ask which processor it is on, but it is told the
//! size of its L2 cache, which exceeds 1 MiB in Intel's servers since Ice Lake, and in no Zen.

use crate::Context;
use crate::prefetch::read_ahead_by;

pub(crate) const MAX_STREAMS: usize = 16;
const MIN_STREAMS: usize = 4;
/// A shorter stream is over too soon to repay its start.
const MIN_STREAM_BYTES: usize = 64 << 10;
/// The groups of 64 values in one step of a stream. Their masks fill a cache line.
pub(crate) const STEP_GROUPS: usize = 8;
const AHEAD_BYTES: usize = 512;

/// The front of a slice, cut into equal streams. The rest is too short for that.
#[derive(Clone, Copy)]
pub(crate) struct Streams<'a, T> {
    /// The steps of one stream after another.
    values: &'a [[[T; 64]; STEP_GROUPS]],
    pub(crate) count: usize,
    /// Of each stream.
    pub(crate) steps: usize,
}

impl<'a, T: Copy> Streams<'a, T> {
    pub(crate) fn new(values: &'a [T], context: &Context<'_>) -> Self {
        let count = if context.cache_bytes() > 1 << 20 {
            (size_of_val(values) / MIN_STREAM_BYTES).clamp(MIN_STREAMS, MAX_STREAMS)
        } else {
            MIN_STREAMS
        };
        let (values, _) = values.as_chunks::<64>().0.as_chunks::<STEP_GROUPS>();
        let steps = values.len() / count;
        Self { values: &values[..count * steps], count, steps }
    }

    /// The values in all streams.
    pub(crate) fn rows(self) -> usize {
        self.values.len() * STEP_GROUPS * 64
    }

    /// Calls `visit` with each group of a step, after its stream and its number in the step.
    #[inline(always)]
    pub(crate) fn read(self, step: usize, mut visit: impl FnMut(usize, usize, &[T; 64])) {
        for index in 0..STEP_GROUPS {
            for stream in 0..self.count.min(MAX_STREAMS) {
                let group = &self.values[stream * self.steps + step][index];
                read_ahead_by(group, AHEAD_BYTES);
                visit(stream, index, group);
            }
        }
    }
}
