//! A hash table of [`Buckets`] that one worker builds.

use super::buckets::{self, Bucket, Buckets, MAX_LOAD, SLOTS};
use super::{Fragments, Lookup, Site};
use crate::join::pairs::Pairs;
use crate::partition::Radix;
use crate::prefetch::{prefetching, read_ahead};
use crate::register::{Held, computed, each};
use crate::unroll::with_factor;
use crate::{Buffer, Isa, Key, Memory, Result, Tuple};

/// A partition that would need more buckets owes its size to a few frequent keys.
const MAX_BITS: u32 = 19;

/// A worker's memory for one table after another.
pub(in crate::join) struct BucketTable<K> {
    radix: Radix<K>,
    buckets: Buffer<Bucket<K>>,
    /// The tuples that fell into each bucket. It stops counting at one more than fit.
    counts: Buffer<u8>,
    spill: Buffer<Tuple<K>>,
    spilled: usize,
    exceeds_cache: bool,
}

impl<K: Key> BucketTable<K> {
    /// The most tuples for which a table takes no more than `bytes`, leaving a margin for
    /// partitions that turn out larger than the average.
    pub(in crate::join) fn rows_within(bytes: usize) -> usize {
        let buckets = (bytes / size_of::<Bucket<K>>()).clamp(2, 1 << MAX_BITS);
        (1 << buckets.ilog2()) * MAX_LOAD * 49 / 50
    }

    pub(in crate::join) fn new(memory: &Memory) -> Result<Self> {
        Ok(Self {
            radix: Radix::new(0, 1),
            buckets: memory.buffer(0)?,
            counts: memory.buffer(0)?,
            spill: memory.buffer(0)?,
            spilled: 0,
            exceeds_cache: false,
        })
    }

    /// Returns `false`, and is then of no use, if more than `max_spilled` tuples do not fit.
    pub(in crate::join) fn build<'t>(
        &mut self,
        tuples: impl Fragments<'t, K>,
        max_spilled: usize,
        site: Site<'_>,
    ) -> Result<bool> {
        let _phase = site.context.phase(site.worker, "build");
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
            if spilled > max_spilled {
                return Ok(false);
            }
        }
        self.spilled = buckets::settle(buckets, radix, &mut self.spill, spilled);
        self.spill[..self.spilled].sort_unstable_by_key(|tuple| tuple.key);
        (self.radix, self.exceeds_cache) = (radix, site.exceeds_cache(size_of_val(buckets)));
        Ok(true)
    }
}

impl<K: Key> Lookup<K> for BucketTable<K> {
    fn look_up(&self, isa: Isa, probes: &[Tuple<K>], pairs: &mut Pairs<'_, K>) -> Result<()> {
        let (radix, exceeds_cache) = (self.radix, self.exceeds_cache);
        Buckets { radix, buckets: &self.buckets, spill: &self.spill[..self.spilled], exceeds_cache }
            .look_up(isa, probes, pairs)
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
        read_ahead(group);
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
