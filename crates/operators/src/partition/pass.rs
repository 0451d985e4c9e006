//! One worker's histogram and scatter of some tuples.

use core::ops::Range;

use super::scatter::scatter;
use super::{Partitioning, histogram};
use crate::unroll::with_factor;
use crate::{Buffer, Context, Error, Key, Result, Tuple};

/// Where partition `index` lies in the output of a pass, given where each one ends.
#[inline]
pub(crate) fn rows_of(ends: &[u32], index: usize) -> Range<usize> {
    index.checked_sub(1).map_or(0, |previous| ends[previous] as usize)..ends[index] as usize
}

/// Calls its argument with each block of the input. A pass calls it twice.
pub(super) type Blocks<'a, K> = &'a dyn Fn(&mut dyn FnMut(&[Tuple<K>]));

/// What a pass writes.
pub(super) struct Target<'a, K> {
    /// As long as the input.
    pub(super) tuples: &'a mut [Tuple<K>],
    /// Where each partition ends among them.
    pub(super) ends: &'a mut [u32],
    /// Scratch space of the same length.
    pub(super) cursors: &'a mut [u32],
}

pub(super) fn run<K: Key>(
    partitioning: Partitioning,
    blocks: Blocks<'_, K>,
    Target { tuples, ends, cursors }: Target<'_, K>,
    context: &Context<'_>,
    worker: usize,
) -> Result<()> {
    let (radix, Partitioning { unroll, phases, .. }) = (partitioning.radix(), partitioning);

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
    blocks(&mut |block| fitted &= kernel(block, radix, cursors, tuples).is_some());
    if fitted && cursors == ends { Ok(()) } else { Err(Error::InputChanged) }
}

/// Partitions one partition after another again, into memory that stays in the cache.
pub(crate) struct Splitter<K> {
    tuples: Buffer<Tuple<K>>,
    /// A zero, the ends, then the cursors.
    numbers: Buffer<u32>,
    rows: usize,
    fanout: usize,
}

impl<K: Key> Splitter<K> {
    pub(crate) fn new(context: &Context<'_>) -> Result<Self> {
        let memory = context.memory();
        Ok(Self { tuples: memory.buffer(0)?, numbers: memory.buffer(0)?, rows: 0, fanout: 0 })
    }

    pub(crate) fn split<'t>(
        &mut self,
        partitioning: Partitioning,
        fragments: impl Iterator<Item = &'t [Tuple<K>]> + Clone,
        context: &Context<'_>,
        worker: usize,
    ) -> Result<()> {
        (self.rows, self.fanout) = (fragments.clone().map(<[_]>::len).sum(), partitioning.fanout());
        context.memory().grow(&mut self.tuples, self.rows)?;
        context.memory().grow(&mut self.numbers, 1 + 2 * self.fanout)?;
        self.numbers[0] = 0;
        let (ends, cursors) = self.numbers[1..][..2 * self.fanout].split_at_mut(self.fanout);
        let target = Target { tuples: &mut self.tuples[..self.rows], ends, cursors };
        run(partitioning, &|visit| fragments.clone().for_each(visit), target, context, worker)
    }

    pub(crate) fn tuples(&self) -> &[Tuple<K>] {
        &self.tuples[..self.rows]
    }

    pub(crate) fn ends(&self) -> &[u32] {
        &self.bounds()[1..]
    }

    /// Where each part starts, and where the last one ends.
    pub(crate) fn bounds(&self) -> &[u32] {
        &self.numbers[..=self.fanout]
    }

    pub(crate) fn parts(&self) -> impl Iterator<Item = &[Tuple<K>]> {
        let (tuples, ends) = (self.tuples(), self.ends());
        (0..ends.len()).map(|index| &tuples[rows_of(ends, index)])
    }

    pub(crate) fn parts_mut(&mut self) -> impl Iterator<Item = &mut [Tuple<K>]> {
        let (mut rest, ends) = (&mut *self.tuples, &self.numbers[1..=self.fanout]);
        (0..ends.len()).map_while(move |index| rest.split_off_mut(..rows_of(ends, index).len()))
    }
}
