//! The layout and the probing of the shared hash table.
//!
//! A bucket holds eight keys and their payloads: one cache line with 32-bit keys. A probe costs one
//! miss and one vector comparison, and takes no branch. What does not fit in its bucket is spilled
//! and sorted, so frequent keys and bad luck with the hash cost logarithmic time at worst. The
//! tuples of a key are either all in its bucket or all spilled, so only a miss looks further.
//!
//! The paper chains single tuples instead, which on Zen 3 took 1.15 times as long to probe, and
//! 1.5 times without store bypass, even with all the chains of a batch followed in step.

use core::iter;

use crate::join::batch::{
    BATCH_ROWS, Entries, GROUP_ROWS, count, for_each_group, mask_between, rows_in,
};
use crate::join::index::{Lookup, Sorted, marker};
use crate::join::pairs::Pairs;
use crate::partition::Radix;
use crate::register::computed;
use crate::vector::{Vector, vectorise};
use crate::{Isa, Key, Result, Tuple};

pub(super) const SLOTS: usize = 8;
/// The most tuples per bucket, on average. Then 1.4% of them are spilled.
const MAX_LOAD: usize = 4;

/// The keys, then the payloads.
pub(super) type Bucket<K> = [[K; SLOTS]; 2];

/// Chooses among enough buckets for `rows` tuples.
pub(super) fn radix_for<K: Key>(rows: usize) -> Radix<K> {
    Radix::new(0, rows.div_ceil(MAX_LOAD).next_power_of_two().ilog2().max(1))
}

/// What a free slot holds: a key of another bucket, which no probe of this one can have.
fn foreign_key<K: Key>(bin: usize, radix: Radix<K>) -> K {
    if bin == 0 { radix.key_outside_bin_0() } else { K::zeroed() }
}

/// Empties the buckets from number `first` on.
pub(super) fn clear<K: Key>(buckets: &mut [Bucket<K>], first: usize, radix: Radix<K>) {
    buckets.fill([[K::zeroed(); SLOTS]; 2]);
    buckets[0][0] = [foreign_key(first, radix); SLOTS];
}

/// Finishes a table whose first `overflowed` tuples of `spill` did not fit, and returns how many are
/// spilled then: at most `SLOTS` more for each bucket that has overflowed, and so was full.
///
/// Such a bucket gives up its first slot, where a miss will find the [`marker`], and any tuple
/// whose key has been spilled.
pub(super) fn settle<K: Key>(
    buckets: &mut [Bucket<K>],
    radix: Radix<K>,
    spill: &mut [Tuple<K>],
    overflowed: usize,
) -> usize {
    let mut spilled = overflowed;
    for index in 0..overflowed {
        let (key, bin) = (spill[index].key, radix.bin(spill[index].key));
        let ([keys, payloads], foreign) = (&mut buckets[bin], foreign_key(bin, radix));
        let first = keys[0];
        for (stored, &payload) in keys.iter_mut().zip(&*payloads) {
            if *stored == key || (*stored == first && first != foreign) {
                spill[spilled] = Tuple { key: core::mem::replace(stored, foreign), payload };
                spilled += 1;
            }
        }
        payloads[0] = marker();
    }
    spilled
}

#[derive(Clone, Copy)]
pub(in crate::join) struct Buckets<'a, K> {
    pub(super) radix: Radix<K>,
    pub(super) buckets: &'a [Bucket<K>],
    pub(super) spill: &'a [Tuple<K>],
    pub(super) exceeds_cache: bool,
}

impl<K: Key> Lookup<K> for Buckets<'_, K> {
    fn look_up(&self, isa: Isa, probes: &[Tuple<K>], pairs: &mut Pairs<'_, K>) -> Result<()> {
        // For each probe, the slots that have its key.
        let mut masks = [0; BATCH_ROWS];
        vectorise!(isa, |vector| {
            let [lefts, rights] = pairs.candidates()?;
            for_each_group(
                vector,
                Entries::<_, _, 1>::hashed(self.buckets, self.radix, self.exceeds_cache),
                probes,
                lefts,
                #[inline(always)]
                |index, probe_keys, group| {
                    for (lane, &key) in probe_keys.iter().enumerate() {
                        let ([keys, payloads], row) =
                            (group.entry(lane), index * GROUP_ROWS + lane);
                        masks[row] = vector.find(keys, key);
                        // The first slot that has the key, or else slot 0.
                        let slot = computed(masks[row].into()).trailing_zeros() as usize % SLOTS;
                        rights[row] = payloads[slot];
                    }
                },
            );
            self.sort_out(vector, isa, probes, &mut masks, pairs)
        })
    }
}

impl<K: Key> Buckets<'_, K> {
    /// Keeps the candidates that are matches, and adds the further ones, in a bucket or spilled.
    #[inline(always)]
    fn sort_out(
        self,
        vector: impl Vector,
        isa: Isa,
        probes: &[Tuple<K>],
        slot_masks: &mut [u8; BATCH_ROWS],
        pairs: &mut Pairs<'_, K>,
    ) -> Result<()> {
        let rows = probes.len();
        let misses = mask_between(vector, slot_masks, rows, 0, 0);
        let mut unsettled = misses;
        // A few misses are quicker to look up than to sift.
        if count(&misses) > rows / 32 {
            let marked = pairs.candidates_with(vector, rows, marker());
            unsettled.iter_mut().zip(marked).for_each(|(misses, marked)| *misses &= marked);
        }
        pairs.keep(vector, rows, &misses);

        let further = |slots: u8| slots & slots.wrapping_sub(1);
        if slot_masks[..rows].iter().fold(0, |any, &slots| any | further(slots)) != 0 {
            slot_masks.iter_mut().for_each(|slots| *slots = further(*slots));
            for row in rows_in(&mask_between(vector, slot_masks, rows, 1, u8::MAX)) {
                let [_, payloads] = &self.buckets[self.radix.bin(probes[row].key)];
                pairs.push_eights(
                    vector,
                    iter::once((probes[row].payload, payloads, slot_masks[row])),
                )?;
            }
        }

        // Neighbours go together, since equal keys among them share one search.
        let mut unsettled = rows_in(&unsettled).peekable();
        while let Some(start) = unsettled.next() {
            let mut end = start + 1;
            while unsettled.next_if_eq(&end).is_some() {
                end += 1;
            }
            Sorted(self.spill).look_up(isa, &probes[start..end], pairs)?;
        }
        Ok(())
    }
}
