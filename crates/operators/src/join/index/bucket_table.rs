//! The hash table of one partition, built by one worker.

use super::buckets::{self, Bucket, Buckets, MAX_LOAD, SLOTS};
use crate::join::radix::{Fragments, Site};
use crate::partition::Radix;
use crate::prefetch::prefetching;
use crate::register::{Held, computed, each};
use crate::unroll::with_factor;
use crate::{Buffer, Key, Memory, Result, Tuple};

/// A partition that would need more buckets owes its size to a few frequent keys.
const MAX_BITS: u32 = 16;

/// A worker's memory for one table after another.
pub(in crate::join) struct BucketTable<K> {
    buckets: Buffer<Bucket<K>>,
    counts: Buffer<u8>,
    spill: Buffer<Tuple<K>>,
}

impl<K: Key> BucketTable<K> {
    /// The most tuples for which a table takes no more than `bytes`, leaving a margin for
    /// partitions that turn out larger than the average.
    pub(in crate::join) fn rows_within(bytes: usize) -> usize {
        let buckets = (bytes / size_of::<Bucket<K>>()).clamp(2, 1 << MAX_BITS);
        (1 << buckets.ilog2()) * MAX_LOAD.0 / MAX_LOAD.1 * 19 / 20
    }

    pub(in crate::join) fn new(memory: &Memory) -> Result<Self> {
        Ok(Self { buckets: memory.buffer(0)?, counts: memory.buffer(0)?, spill: memory.buffer(0)? })
    }

    pub(in crate::join) fn build<'t>(
        &mut self,
        tuples: impl Fragments<'t, K>,
        site: Site<'_>,
    ) -> Result<Buckets<'_, K>> {
        let (rows, memory) = (tuples.rows(), site.context.memory());
        let radix = buckets::radix_for(rows, site.used_bits, MAX_BITS);
        memory.grow(&mut self.buckets, radix.fanout())?;
        memory.grow(&mut self.counts, radix.fanout())?;
        memory.grow(&mut self.spill, rows)?;
        let (buckets, counts) =
            (&mut self.buckets[..radix.fanout()], &mut self.counts[..radix.fanout()]);
        buckets::clear(buckets, 0, radix);
        counts.fill(0);

        let kernel = with_factor!(site.unroll.build, UNROLL => insert::<K, UNROLL>);
        let mut spilled = 0;
        for fragment in prefetching(tuples) {
            spilled += kernel(fragment, radix, counts, buckets, &mut self.spill[spilled..]);
        }
        let spill = &mut self.spill[..spilled];
        spill.sort_unstable_by_key(|tuple| tuple.key);
        Ok(Buckets { radix, buckets, counts, spill, exceeds_cache: false })
    }
}

/// Puts each tuple in the next free slot of its bucket, or else in `spill`, and returns how many
/// went there. As in the scatter, a group is loaded, then given its slots, and then stored.
#[inline(never)]
fn insert<K: Key, const UNROLL: usize>(
    tuples: &[Tuple<K>],
    radix: Radix<K>,
    counts: &mut [u8],
    buckets: &mut [Bucket<K>],
    spill: &mut [Tuple<K>],
) -> usize {
    assert!(counts.len() >= radix.fanout() && buckets.len() >= radix.fanout());
    let (groups, rest) = tuples.as_chunks::<UNROLL>();
    let (words, mut free) = (buckets.as_flattened_mut().as_flattened_mut(), spill.iter_mut());
    for group in groups {
        let bins = each(group, |tuple| computed(radix.bin(tuple.key)));
        let held = each(group, Held::load);
        // The place of the key among all words. For a full bucket it is that of a payload.
        let places = each(&bins, |&bin| {
            // SAFETY: a bin is below the fanout, which `counts` was checked to cover.
            let count = unsafe { counts.get_unchecked_mut(bin) };
            let slot = usize::from(*count).min(SLOTS);
            *count = slot as u8 + 1;
            computed(bin * 2 * SLOTS + slot)
        });
        for (tuple, place) in held.into_iter().zip(places) {
            if place & SLOTS == 0 {
                // SAFETY: both words are in the bucket of a bin, and `buckets` covers those.
                unsafe {
                    *words.get_unchecked_mut(place) = tuple.get().key;
                    *words.get_unchecked_mut(place + SLOTS) = tuple.get().payload;
                }
            } else {
                *free.next().expect("there is room to spill every tuple") = tuple.get();
            }
        }
    }
    let room = free.len();
    let spilled = spill.len() - room;
    if rest.is_empty() {
        return spilled;
    }
    spilled + insert::<K, 1>(rest, radix, counts, buckets, &mut spill[spilled..])
}
