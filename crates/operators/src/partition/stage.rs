//! Write combining: gathers each partition's tuples in the cache until a kilobyte can be written.
//!
//! The papers gather one cache line. Then every eighth tuple fills a stage, and that branch is
//! mispredicted: on Zen, partitioning took 1.2 times as long with two lines as with sixteen.

use super::Radix;
use crate::prefetch::read_ahead;
use crate::register::{HeldGroup, computed, each};
use crate::streaming::LINE_BYTES;
use crate::unroll::with_factor;
use crate::vector::{ones, with_bit_instructions};
use crate::{Buffer, Factor, Isa, Key, Memory, Result, Tuple};

/// What a full stage holds.
pub(crate) const STAGE_BYTES: usize = 1024;

/// A cursor has a position among all stages in its high bits, and the number of tuples in its own
/// stage below them. One addition advances both, and one bit tells whether the stage is full.
const COUNT_BITS: u32 = 8;
const ADVANCE: u32 = 1 << COUNT_BITS | 1;

/// Takes a partition's number and its full stage.
pub(super) type Flush<'a, K> = &'a mut dyn FnMut(usize, &[Tuple<K>]);

/// One worker's stage for each partition.
pub(super) struct Stages<K> {
    radix: Radix<K>,
    tuples: Buffer<Tuple<K>>,
    /// Between two groups, each is in its own stage and short of filling it.
    cursors: Buffer<u32>,
}

impl<K: Key> Stages<K> {
    pub(super) const ROWS: usize = STAGE_BYTES / size_of::<Tuple<K>>();
    /// A group may run over the end of a stage. The extra line makes their number odd, so that the
    /// stages start in different sets of the cache.
    const STRIDE: usize = Self::ROWS + Factor::MAX + LINE_BYTES / size_of::<Tuple<K>>();

    pub(super) fn new(radix: Radix<K>, memory: &Memory) -> Result<Self> {
        const { assert!(Self::ROWS + Factor::MAX < 1 << COUNT_BITS) };
        assert!(radix.fanout() * Self::STRIDE < 1 << (u32::BITS - COUNT_BITS));
        let mut cursors = memory.buffer(radix.fanout())?;
        for (cursor, start) in cursors.iter_mut().zip((0_u32..).step_by(Self::STRIDE)) {
            *cursor = start << COUNT_BITS;
        }
        Ok(Self { radix, tuples: memory.buffer(radix.fanout() * Self::STRIDE)?, cursors })
    }

    /// Adds `tuples` to their stages, and passes on each stage that fills.
    pub(super) fn push(&mut self, isa: Isa, factor: Factor, tuples: &[Tuple<K>], to: Flush<'_, K>) {
        let (groups, rest) = tuples.split_at(tuples.len() - tuples.len() % factor.get());
        for (mut tuples, factor) in [(groups, factor), (rest, Factor::ONE)] {
            let kernel = with_factor!(factor, UNROLL => fill::<K, UNROLL>);
            while let Some(left) = kernel(isa, tuples, self) {
                let (done, rest) = tuples.split_at(tuples.len() - left * factor.get());
                self.flush(&done[done.len() - factor.get()..], to);
                tuples = rest;
            }
        }
    }

    /// Each partition's whole stage, and how many of its tuples are in use.
    pub(super) fn remainders(&self) -> impl Iterator<Item = (&[Tuple<K>], usize)> {
        let stages = self.tuples.chunks(Self::STRIDE).map(|stage| &stage[..Self::ROWS]);
        stages.zip(self.cursors.iter().map(|&cursor| cursor as usize % Self::ROWS))
    }

    /// Empties the stages that `group` has filled.
    fn flush(&mut self, group: &[Tuple<K>], to: Flush<'_, K>) {
        let (radix, tuples, cursors) = (self.radix, &mut *self.tuples, &mut *self.cursors);
        // Found without a branch, since any of the group may be the one.
        let is_full = |tuple: &Tuple<K>| cursors[radix.bin(tuple.key)] as usize / Self::ROWS % 2;
        let full = group.iter().rev().fold(0, |mask, tuple| mask << 1 | is_full(tuple) as u64);
        for bin in ones(full).map(|index| radix.bin(group[index].key)) {
            if cursors[bin] as usize & Self::ROWS != 0 {
                let stage = &mut tuples[bin * Self::STRIDE..][..Self::STRIDE];
                let (full, overrun) = stage.split_at_mut(Self::ROWS);
                to(bin, full);
                cursors[bin] -= Self::ROWS as u32 * ADVANCE;
                full.iter_mut()
                    .zip(&overrun[..cursors[bin] as usize % Self::ROWS])
                    .for_each(|(a, b)| *a = *b);
            }
        }
    }
}

/// Stages groups of `tuples` until one fills a stage, and then returns how many groups are left. As
/// in the scatter, a group is loaded, then given its positions, and then stored.
fn fill<K: Key, const UNROLL: usize>(
    isa: Isa,
    tuples: &[Tuple<K>],
    stages: &mut Stages<K>,
) -> Option<usize> {
    let (radix, slots, cursors) = (stages.radix, &mut *stages.tuples, &mut *stages.cursors);
    with_bit_instructions(
        isa,
        #[inline(always)]
        move || {
            let mut groups = tuples.as_chunks::<UNROLL>().0.iter();
            for group in groups.by_ref() {
                read_ahead(group);
                let bins = each(group, |tuple| computed(radix.bin(tuple.key)));
                let (held, mut counts) = (HeldGroup::load(group), 0);
                let ends = each(&bins, |&bin| {
                    // SAFETY: a bin is below the fanout, and `new` made that many cursors.
                    let cursor = unsafe { cursors.get_unchecked_mut(bin) };
                    *cursor += ADVANCE;
                    // At once, or every cursor is kept in a register until after the stores.
                    counts = computed(counts | *cursor as usize);
                    computed((*cursor >> COUNT_BITS) as usize)
                });
                for (index, end) in ends.into_iter().enumerate() {
                    // SAFETY: the stage was not full before this group, and has room for one group
                    // more than that.
                    held.store(index, unsafe { slots.get_unchecked_mut(end - 1) });
                }
                if counts & Stages::<K>::ROWS != 0 {
                    return Some(groups.len());
                }
            }
            None
        },
    )
}
