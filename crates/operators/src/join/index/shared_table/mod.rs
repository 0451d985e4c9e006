//! A hash table that all workers build together, with a latch for each bucket.

mod buckets;

use alloc::vec::Vec;
use core::hint::spin_loop;
use core::sync::atomic::AtomicU8;
use core::sync::atomic::Ordering::{Acquire, Release};

use bytemuck::Zeroable;

use crate::partition::Radix;
use crate::prefetch::prefetch;
use crate::register::{Held, computed, each};
use crate::segments::Segments;
use crate::source::split;
use crate::unroll::with_factor;
use crate::{Buffer, Context, Factor, Input, Key, Result, Tuple, sort};
use buckets::{Bucket, Buckets, SLOTS};

/// The count of a bucket that a worker is writing.
const LATCHED: u8 = u8::MAX;
/// While this many tuples are inserted, the buckets of as many more are on their way.
const PART_ROWS: usize = 24;

pub(in crate::join) struct SharedTable<K> {
    radix: Radix<K>,
    buckets: Buffer<Bucket<K>>,
    spill: Buffer<Tuple<K>>,
    spilled: usize,
    exceeds_cache: bool,
}

/// The table while it is being built. Both pointers lead to as many entries as `radix` has bins.
#[derive(Clone, Copy)]
struct Latched<K> {
    radix: Radix<K>,
    buckets: *mut Bucket<K>,
    counts: *const AtomicU8,
}

// SAFETY: a bucket is written only under its latch.
unsafe impl<K: Key> Sync for Latched<K> {}

impl<K: Key> SharedTable<K> {
    pub(in crate::join) fn build(
        tuples: Input<'_, Tuple<K>>,
        factor: Factor,
        context: &Context<'_>,
    ) -> Result<Self> {
        let (memory, radix) = (context.memory(), buckets::radix_for(tuples.len()));
        let mut buckets = memory.buffer(radix.fanout())?;
        let mut counts = memory.zeroed::<u8>(radix.fanout())?;
        let task_rows = context.task_rows(radix.fanout());
        let tasks = (0..).step_by(task_rows).zip(buckets.chunks_mut(task_rows));
        context.for_each_in("build", tasks, |(first, buckets)| {
            buckets::clear(buckets, first, radix);
            Ok(())
        })?;

        let table =
            &Latched { radix, buckets: buckets.as_mut_ptr(), counts: counts.as_mut_ptr().cast() };
        let kernel = with_factor!(factor, UNROLL => insert::<K, UNROLL>);
        let mut spills: Vec<_> = (0..context.threads()).map(|_| Segments::new()).collect();
        let tasks = split(0..tuples.len(), context.task_rows(tuples.len()));
        context.for_each_with(spills.iter_mut().enumerate(), tasks, |(worker, spill), rows| {
            let _phase = context.phase(*worker, "build");
            let mut spilled = [Tuple::zeroed(); PART_ROWS];
            tuples.try_for_each_block(rows, |block| {
                let mut parts = block.chunks(PART_ROWS).peekable();
                while let Some(part) = parts.next() {
                    for bin in parts
                        .peek()
                        .into_iter()
                        .copied()
                        .flatten()
                        .map(|tuple| radix.bin(tuple.key))
                    {
                        prefetch(table.buckets.wrapping_add(bin));
                        prefetch(table.counts.wrapping_add(bin));
                    }
                    // SAFETY: the buffers are alive, and touched in no other way until all is done.
                    let len = unsafe { kernel(part, *table, &mut spilled) };
                    spill.extend(&spilled[..len], memory)?;
                }
                Ok(())
            })
        })?;

        let spilled = spills.iter().map(Segments::len).sum::<usize>();
        let mut spill = memory.buffer(tuples.len().min(spilled * (1 + SLOTS)))?;
        spill.iter_mut().zip(spills.iter().flat_map(Segments::iter)).for_each(|(to, t)| *to = t);
        drop(spills);
        let spilled = buckets::settle(&mut buckets, radix, &mut spill, spilled);
        sort::in_parallel(&mut spill[..spilled], context, "build")?;
        let exceeds_cache = size_of_val(&*buckets) > context.cache_bytes();
        Ok(Self { radix, buckets, spill, spilled, exceeds_cache })
    }

    pub(in crate::join) fn buckets(&self) -> Buckets<'_, K> {
        let (radix, exceeds_cache) = (self.radix, self.exceeds_cache);
        Buckets { radix, buckets: &self.buckets, spill: &self.spill[..self.spilled], exceeds_cache }
    }
}

/// Puts each tuple in the next free slot of its bucket, or else in `spill`, and returns how many
/// went there. A group is loaded, and its buckets computed, before the first latch is taken.
///
/// # Safety
///
/// The pointers of `table` must be valid, and meanwhile be used by nothing but this function.
#[inline(never)]
unsafe fn insert<K: Key, const UNROLL: usize>(
    tuples: &[Tuple<K>],
    table: Latched<K>,
    spill: &mut [Tuple<K>],
) -> usize {
    let (groups, rest) = tuples.as_chunks::<UNROLL>();
    let mut free = spill.iter_mut();
    for group in groups {
        let bins = each(group, |tuple| computed(table.radix.bin(tuple.key)));
        let held = each(group, Held::load);
        for (tuple, bin) in held.into_iter().zip(bins) {
            // SAFETY: a bin is below the fanout, and the caller vouches for the table.
            let latch = unsafe { &*table.counts.add(bin) };
            let count = loop {
                match latch.swap(LATCHED, Acquire) {
                    LATCHED => spin_loop(),
                    count => break usize::from(count),
                }
            };
            if count < SLOTS {
                // SAFETY: as above, and the latch makes this thread the bucket's only writer.
                let [keys, payloads] = unsafe { &mut *table.buckets.add(bin) };
                (keys[count], payloads[count]) = (tuple.get().key, tuple.get().payload);
                latch.store(count as u8 + 1, Release);
            } else {
                latch.store(SLOTS as u8 + 1, Release);
                tuple.store(free.next().expect("there is room to spill every tuple"));
            }
        }
    }
    let room = free.len();
    let spilled = spill.len() - room;
    if rest.is_empty() {
        return spilled;
    }
    // SAFETY: the same conditions hold.
    spilled + unsafe { insert::<K, 1>(rest, table, &mut spill[spilled..]) }
}
