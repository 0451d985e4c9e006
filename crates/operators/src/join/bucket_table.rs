//! The hash table of one partition.
//!
//! A bucket holds eight keys and their payloads: one cache line with 32-bit keys. A probe costs one
//! miss and one vector comparison, and takes no branch. What does not fit in its bucket is spilled
//! and sorted, so frequent keys and bad luck with the hash cost logarithmic time at worst.
//!
//! The paper chains single tuples instead, which on Zen 3 took 1.15 times as long to probe, and
//! 1.5 times without store bypass, even with all the chains of a batch followed in step.

use super::sink::BATCH_ROWS;
use super::sorted_table::SortedTable;
use super::{Index, Sink};
use crate::partition::Radix;
use crate::prefetch::read_ahead;
use crate::register::{Held, computed, each};
use crate::unroll::with_factor;
use crate::vector::{Vector, first_bits, ones, vectorise};
use crate::{Buffer, Context, Factor, Isa, Key, Memory, Result, Tuple};

const SLOTS: usize = 8;
/// The most tuples per bucket, on average. Then 3% of the probes meet a bucket that has spilled.
const MAX_LOAD: (usize, usize) = (7, 2);

/// The keys, then the payloads.
type Bucket<K> = [[K; SLOTS]; 2];

/// A worker's memory for one table after another.
pub(super) struct BucketTable<K> {
    isa: Isa,
    memory: Memory,
    radix: Radix<K>,
    buckets: Buffer<Bucket<K>>,
    /// The tuples that fell into each bucket. It stops counting at one more than fit.
    counts: Buffer<u8>,
    spill: Buffer<Tuple<K>>,
    spilled: usize,
    /// The left and right payloads of a batch's matches.
    pairs: Buffer<[[K; BATCH_ROWS]; 2]>,
}

impl<K: Key> BucketTable<K> {
    /// The most tuples for which a table takes no more than `bytes`, leaving a margin for
    /// partitions that turn out larger than the average.
    pub(super) fn rows_within(bytes: usize) -> usize {
        let buckets = (bytes / size_of::<Bucket<K>>()).clamp(2, 1 << Radix::<K>::MAX_BITS);
        (1 << buckets.ilog2()) * MAX_LOAD.0 / MAX_LOAD.1 * 19 / 20
    }

    pub(super) fn new(context: &Context<'_>) -> Result<Self> {
        let memory = context.memory();
        Ok(Self {
            isa: context.isa(),
            memory: memory.clone(),
            radix: Radix::new(0, 0),
            buckets: memory.buffer(0)?,
            counts: memory.buffer(0)?,
            spill: memory.buffer(0)?,
            spilled: 0,
            pairs: memory.buffer(1)?,
        })
    }

    /// Enters `rows` tuples by the bits of their hash after `used_bits`.
    pub(super) fn build<'a>(
        &mut self,
        fragments: impl Iterator<Item = &'a [Tuple<K>]>,
        rows: usize,
        used_bits: u32,
        factor: Factor,
    ) -> Result<()> {
        let bits = (rows * MAX_LOAD.1 / MAX_LOAD.0).next_power_of_two().ilog2();
        let radix = Radix::new(used_bits, bits.clamp(1, Radix::<K>::MAX_BITS));
        self.memory.grow(&mut self.buckets, radix.fanout())?;
        self.memory.grow(&mut self.counts, radix.fanout())?;
        self.memory.grow(&mut self.spill, rows)?;
        let (buckets, counts) = (&mut self.buckets[..radix.fanout()], &mut *self.counts);

        // A free slot holds a key of another bucket, which no probe of this one can have.
        buckets.iter_mut().for_each(|[keys, _]| *keys = [K::zeroed(); SLOTS]);
        buckets[radix.bin(K::zeroed())][0] = [radix.key_outside_bin_0(); SLOTS];
        counts.fill(0);

        let kernel = with_factor!(factor, UNROLL => insert::<K, UNROLL>);
        (self.radix, self.spilled) = (radix, 0);
        for fragment in fragments {
            self.spilled +=
                kernel(fragment, radix, counts, buckets, &mut self.spill[self.spilled..]);
        }
        SortedTable::sort(&mut self.spill[..self.spilled]);
        Ok(())
    }

    /// Looks up 64 probes at a time: first only loading, into fixed places, then sorting out the
    /// results. Appending each match as it is found would make the address of every store depend on
    /// the loads before it, which an enclave serialises.
    #[inline(always)]
    fn find_with(
        &mut self,
        vector: impl Vector,
        probes: &[Tuple<K>],
        matches: &mut dyn Sink<K>,
    ) -> Result<()> {
        let (radix, [lefts, rights]) = (self.radix, &mut self.pairs[0]);
        let (buckets, counts) = (&self.buckets[..radix.fanout()], &self.counts[..radix.fanout()]);
        let mut spill = SortedTable::new(&self.spill[..self.spilled]);
        let (mut payloads, mut partners) = ([K::zeroed(); 64], [K::zeroed(); 64]);
        let (mut bins, mut slot_masks, mut loads) = ([0; 64], [0_u8; 64], [0; 64]);
        let (mut padded, mut len) = ([Tuple { key: K::zeroed(), payload: K::zeroed() }; 64], 0);

        for probes in probes.chunks(64) {
            let group = probes.first_chunk().unwrap_or_else(|| {
                padded[..probes.len()].copy_from_slice(probes);
                &padded
            });
            read_ahead(group);
            for (index, probe) in group.iter().enumerate() {
                (bins[index], payloads[index]) = (radix.bin(probe.key) as u32, probe.payload);
            }
            for (index, probe) in group.iter().enumerate() {
                let bin = computed(bins[index] as usize);
                // SAFETY: a bin is below the fanout, which is the length of both slices.
                let ([keys, found], &load) =
                    unsafe { (buckets.get_unchecked(bin), counts.get_unchecked(bin)) };
                let slots = vector.find(keys, probe.key);
                partners[index] = found[u32::from(slots).trailing_zeros() as usize % SLOTS];
                (slot_masks[index], loads[index]) = (slots, load);
            }

            let in_use = first_bits(probes.len());
            if len > BATCH_ROWS - 64 {
                matches.pairs(&lefts[..len], &rights[..len])?;
                len = 0;
            }
            let hits = in_use & vector.between(&slot_masks, 1, u8::MAX);
            vector.compress(hits, &payloads, lefts[len..].first_chunk_mut().expect("made room"));
            vector.compress(hits, &partners, rights[len..].first_chunk_mut().expect("made room"));
            len += hits.count_ones() as usize;

            slot_masks.iter_mut().for_each(|slots| *slots &= slots.wrapping_sub(1));
            for index in ones(in_use & vector.between(&slot_masks, 1, u8::MAX)) {
                if len > BATCH_ROWS - SLOTS {
                    matches.pairs(&lefts[..len], &rights[..len])?;
                    len = 0;
                }
                for slot in ones(slot_masks[index].into()) {
                    (lefts[len], rights[len]) =
                        (payloads[index], buckets[bins[index] as usize][1][slot]);
                    len += 1;
                }
            }

            let mut overflowing = in_use & vector.between(&loads, SLOTS as u8 + 1, u8::MAX);
            while overflowing != 0 {
                // Neighbours go together, since equal keys among them share one search.
                let start = overflowing.trailing_zeros() as usize;
                let end = start + (overflowing >> start).trailing_ones() as usize;
                spill.find(&probes[start..end], matches)?;
                overflowing &= !first_bits(end);
            }
        }
        matches.pairs(&lefts[..len], &rights[..len])
    }
}

impl<K: Key> Index<K> for BucketTable<K> {
    fn find(&mut self, probes: &[Tuple<K>], matches: &mut dyn Sink<K>) -> Result<()> {
        vectorise!(self.isa, |vector| self.find_with(vector, probes, matches))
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
