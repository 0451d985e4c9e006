//! One worker's histogram and scatter of one chunk of input.

use core::ops::Range;

use super::histogram::histogram;
use super::scatter::scatter;
use super::{Partitioning, Radix};
use crate::unroll::with_factor;
use crate::{Buffer, Context, Error, Key, Result, Tuple, Unroll};

/// Where partition `index` lies in the output of a pass, given where each one ends.
pub(crate) fn rows_of(ends: &[u32], index: usize) -> Range<usize> {
    index.checked_sub(1).map_or(0, |previous| ends[previous] as usize)..ends[index] as usize
}

/// Calls its argument with each block of a chunk. A pass calls it twice.
pub(crate) type Blocks<'a, K> = &'a dyn Fn(&mut dyn FnMut(&[Tuple<K>]));

/// A worker's means of partitioning.
pub(crate) struct Pass<'a, K> {
    context: &'a Context<'a>,
    worker: usize,
    phases: [&'static str; 2],
    radix: Radix<K>,
    unroll: Unroll,
    cursors: Buffer<u32>,
}

impl<'a, K: Key> Pass<'a, K> {
    pub(crate) fn new(
        partitioning: Partitioning,
        context: &'a Context<'a>,
        worker: usize,
    ) -> Result<Self> {
        let Partitioning { used_bits, bits, unroll } = partitioning;
        let phases = match used_bits {
            0 => ["histogram", "scatter"],
            _ => ["histogram_2", "scatter_2"],
        };
        let radix = Radix::new(used_bits, bits);
        let cursors = context.memory().buffer(radix.fanout())?;
        Ok(Self { context, worker, phases, radix, unroll, cursors })
    }

    /// Partitions `blocks` into `output`, which has their length, and notes in `ends` where each
    /// partition ends.
    pub(crate) fn run(
        &mut self,
        blocks: Blocks<'_, K>,
        output: &mut [Tuple<K>],
        ends: &mut [u32],
    ) -> Result<()> {
        let Self { context, worker, phases, radix, unroll, .. } = *self;
        let cursors = &mut *self.cursors;

        let phase = context.phase(worker, phases[0]);
        cursors.fill(0);
        blocks(&mut |block| histogram(context.isa(), unroll, block, radix, cursors));
        let mut start = 0;
        for (cursor, end) in cursors.iter_mut().zip(&mut *ends) {
            (*cursor, *end) = (start, start + *cursor);
            start = *end;
        }
        drop(phase);

        let _phase = context.phase(worker, phases[1]);
        let kernel = with_factor!(unroll.scatter, UNROLL => scatter::<K, UNROLL>);
        let mut fitted = true;
        blocks(&mut |block| fitted &= kernel(block, radix, cursors, output).is_some());
        if fitted && cursors == ends { Ok(()) } else { Err(Error::InputChanged) }
    }
}
