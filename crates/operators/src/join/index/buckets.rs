//! The layout and the probing of a hash table, whoever has built it.
//!
//! A bucket holds eight keys and their payloads: one cache line with 32-bit keys. A probe costs one
//! miss and one vector comparison, and takes no branch. What does not fit in its bucket is spilled
//! and sorted, so frequent keys and bad luck with the hash cost logarithmic time at worst.
//!
//! The paper chains single tuples instead, which on Zen 3 took 1.15 times as long to probe, and
//! 1.5 times without store bypass, even with all the chains of a batch followed in step.

use bytemuck::Zeroable;

use super::{Lookup, Sorted, group_of};
use crate::join::pairs::Pairs;
use crate::partition::Radix;
use crate::prefetch::{prefetch, read_ahead};
use crate::register::computed;
use crate::vector::{Vector, first_bits, ones, vectorise};
use crate::{Isa, Key, Result, Tuple};

pub(super) const SLOTS: usize = 8;
/// The most tuples per bucket, on average. Then 3% of the probes meet a bucket that has spilled.
pub(super) const MAX_LOAD: (usize, usize) = (7, 2);

/// The keys, then the payloads.
pub(super) type Bucket<K> = [[K; SLOTS]; 2];

/// Chooses among enough buckets for `rows` tuples, but at most 2^`max_bits`.
pub(super) fn radix_for<K: Key>(rows: usize, used_bits: u32, max_bits: u32) -> Radix<K> {
    let bits = (rows * MAX_LOAD.1 / MAX_LOAD.0).next_power_of_two().ilog2();
    Radix::new(used_bits, bits.clamp(1, max_bits))
}

/// Empties the buckets from number `first` on. A free slot holds a key of another bucket, which no
/// probe of this one can have.
pub(super) fn clear<K: Key>(buckets: &mut [Bucket<K>], first: usize, radix: Radix<K>) {
    buckets.iter_mut().for_each(|[keys, _]| *keys = [K::zeroed(); SLOTS]);
    if first == 0 {
        buckets[0][0] = [radix.key_outside_bin_0(); SLOTS];
    }
}

#[derive(Clone, Copy)]
pub(in crate::join) struct Buckets<'a, K> {
    pub(super) radix: Radix<K>,
    pub(super) buckets: &'a [Bucket<K>],
    /// The tuples that fell into each bucket. It stops counting at one more than fit.
    pub(super) counts: &'a [u8],
    pub(super) spill: &'a [Tuple<K>],
    pub(super) exceeds_cache: bool,
}

impl<K: Key> Lookup<K> for Buckets<'_, K> {
    fn look_up(&self, isa: Isa, probes: &[Tuple<K>], pairs: &mut Pairs<'_, K>) -> Result<()> {
        if self.exceeds_cache {
            vectorise!(isa, |vector| self.look_up_with::<true>(vector, isa, probes, pairs))
        } else {
            vectorise!(isa, |vector| self.look_up_with::<false>(vector, isa, probes, pairs))
        }
    }
}

impl<K: Key> Buckets<'_, K> {
    /// Looks up 64 probes at a time: first only loading, into fixed places, then sorting out the
    /// results. Appending each match as it is found would make the address of every store depend on
    /// the loads before it, which an enclave serialises.
    #[inline(always)]
    fn look_up_with<const EXCEEDS_CACHE: bool>(
        self,
        vector: impl Vector,
        isa: Isa,
        probes: &[Tuple<K>],
        pairs: &mut Pairs<'_, K>,
    ) -> Result<()> {
        let radix = self.radix;
        let (buckets, counts) = (&self.buckets[..radix.fanout()], &self.counts[..radix.fanout()]);
        let (mut payloads, mut partners) = ([K::zeroed(); 64], [K::zeroed(); 64]);
        let (mut bins, mut slot_masks, mut loads) = ([0; 64], [0_u8; 64], [0; 64]);
        let mut padded = [Tuple::zeroed(); 64];
        let fetch =
            |probe: &Tuple<K>| prefetch(buckets.as_ptr().wrapping_add(radix.bin(probe.key)));
        probes.iter().take(if EXCEEDS_CACHE { 64 } else { 0 }).for_each(fetch);

        let mut rest = probes;
        while let Some(probes) =
            rest.split_off(..rest.len().min(64)).filter(|some| !some.is_empty())
        {
            let group = group_of(probes, &mut padded);
            read_ahead(group);
            for (index, probe) in group.iter().enumerate() {
                (bins[index], payloads[index]) = (radix.bin(probe.key) as u32, probe.payload);
            }
            for (index, probe) in group.iter().enumerate() {
                rest.get(index).filter(|_| EXCEEDS_CACHE).inspect(|later| fetch(later));
                // This rules out gather instructions, which microcode against Downfall has made
                // slower than plain loads on the first SGXv2 servers.
                let bin = computed(bins[index] as usize);
                // SAFETY: a bin is below the fanout, which is the length of both slices.
                let ([keys, found], count) =
                    unsafe { (buckets.get_unchecked(bin), counts.get_unchecked(bin)) };
                let slots = vector.find(keys, probe.key);
                partners[index] = found[u32::from(slots).trailing_zeros() as usize % SLOTS];
                // Only a full bucket can have spilled, which is worth knowing before a second miss.
                let has_room = EXCEEDS_CACHE && keys[SLOTS - 1] == K::zeroed() && bin != 0;
                (slot_masks[index], loads[index]) = (slots, if has_room { 0 } else { *count });
            }

            let in_use = first_bits(probes.len());
            let hits = in_use & vector.between(&slot_masks, 1, u8::MAX);
            pairs.push_masked(vector, hits, &payloads, &partners)?;

            slot_masks.iter_mut().for_each(|slots| *slots &= slots.wrapping_sub(1));
            for index in ones(in_use & vector.between(&slot_masks, 1, u8::MAX)) {
                for slot in ones(slot_masks[index].into()) {
                    pairs.push(payloads[index], buckets[bins[index] as usize][1][slot])?;
                }
            }

            let mut overflowing = in_use & vector.between(&loads, SLOTS as u8 + 1, u8::MAX);
            while overflowing != 0 {
                // Neighbours go together, since equal keys among them share one search.
                let start = overflowing.trailing_zeros() as usize;
                let end = start + (overflowing >> start).trailing_ones() as usize;
                Sorted(self.spill).look_up(isa, &probes[start..end], pairs)?;
                overflowing &= !first_bits(end);
            }
        }
        Ok(())
    }
}
