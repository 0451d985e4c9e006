//! An array of payloads with the key as its index, for keys that are dense and distinct.

use super::{BLOCK_ROWS, Fragments, Lookup, Site, marker};
use crate::join::batch::{Entries, GROUP_ROWS, for_each_group};
use crate::join::pairs::Pairs;
use crate::prefetch::{blocks, prefetch_for_store, prefetching, read_ahead_by};
use crate::register::{computed, computed_word, each};
use crate::unroll::with_factor;
use crate::vector::{Locate, vectorise};
use crate::{Buffer, Isa, Key, Memory, Result, Tuple};

/// Maps keys to slots. All keys that it meets agree in their lowest `shift` bits.
#[derive(Clone, Copy)]
struct Slots {
    /// The lowest `shift` bits are 0.
    min: u64,
    shift: u32,
    /// The slot after that of the greatest key. It stays empty, and takes every key out of range.
    outside: u32,
}

impl<K: Key> Locate<K> for Slots {
    #[inline(always)]
    fn position(self, key: K) -> u32 {
        if K::BITS == 32 {
            ((key.into() as u32).wrapping_sub(self.min as u32) >> self.shift).min(self.outside)
        } else {
            (key.into().wrapping_sub(self.min) >> self.shift).min(self.outside.into()) as u32
        }
    }
}

/// A worker's memory for one table after another. An empty slot holds the [`marker`].
pub(in crate::join) struct DirectTable<K> {
    slots: Slots,
    payloads: Buffer<K>,
    exceeds_cache: bool,
}

impl<K: Key> DirectTable<K> {
    /// Whether `rows` keys, with `span` between the least and the greatest, are dense enough.
    pub(in crate::join) fn takes(span: u64, rows: usize) -> bool {
        /// With more slots than this to a tuple, a hash table is smaller.
        const MAX_SLOTS_PER_ROW: u64 = 8;
        /// So few slots are cleared in no time, and stay in the L1 cache.
        const FEW_SLOTS: u64 = 4096;
        span < (MAX_SLOTS_PER_ROW * rows as u64).clamp(FEW_SLOTS, u32::MAX.into())
    }

    pub(in crate::join) fn new(memory: &Memory) -> Result<Self> {
        let slots = Slots { min: 0, shift: 0, outside: 0 };
        Ok(Self { slots, payloads: memory.buffer(0)?, exceeds_cache: false })
    }

    /// The keys of `tuples`, and those of later probes, must agree in their lowest `shift` bits. If
    /// they lie within `guess`, that saves a pass over them.
    ///
    /// Returns `false`, and is then of no use, if the keys are too sparse, if one occurs twice, or
    /// if a payload is the marker.
    pub(in crate::join) fn build<'t>(
        &mut self,
        tuples: impl Fragments<'t, K>,
        shift: u32,
        guess: (K, K),
        site: Site<'_>,
    ) -> Result<bool> {
        let _phase = site.context.phase(site.worker, "build");
        if self.fill(tuples.clone(), shift, guess, site)? {
            return Ok(true);
        }
        let mut range = (K::MAX, K::MIN);
        for fragment in prefetching(tuples.clone()) {
            range = vectorise!(site.context.isa(), |_| widen(range, fragment));
        }
        self.fill(tuples, shift, range, site)
    }

    /// Returns whether every tuple has got a slot of its own, in a table for keys in `range`.
    fn fill<'t>(
        &mut self,
        tuples: impl Fragments<'t, K>,
        shift: u32,
        range: (K, K),
        site: Site<'_>,
    ) -> Result<bool> {
        let (rows, isa) = (tuples.rows(), site.context.isa());
        let min = range.0.into() >> shift << shift;
        let last = range.1.into().saturating_sub(min) >> shift;
        if !Self::takes(last, rows) || last + 1 < rows as u64 {
            return Ok(false);
        }

        let slots = Slots { min, shift, outside: last as u32 + 1 };
        site.context.memory().grow(&mut self.payloads, slots.outside as usize + 1)?;
        let payloads = &mut self.payloads[..=slots.outside as usize];
        vectorise!(isa, |_| payloads.fill(marker()));
        let kernel = with_factor!(site.unroll.build, UNROLL => place::<K, UNROLL>);
        let mut positions = [0; BLOCK_ROWS];
        for (block, ahead_bytes) in blocks(tuples, BLOCK_ROWS) {
            vectorise!(isa, |vector| slots.locate(vector, block, &mut positions));
            // SAFETY: no slot is past `outside`, with which `payloads` ends.
            unsafe { kernel(block, ahead_bytes, &positions, payloads) };
        }
        (self.slots, self.exceeds_cache) = (slots, site.exceeds_cache(size_of_val(payloads) / 2));
        Ok(vectorise!(isa, |_| count_filled(&payloads[..slots.outside as usize])) == rows)
    }
}

/// The least and the greatest of `min`, `max` and the keys of `tuples`.
#[inline(always)]
fn widen<K: Key>((mut min, mut max): (K, K), tuples: &[Tuple<K>]) -> (K, K) {
    for tuple in tuples {
        (min, max) = (min.min(tuple.key), max.max(tuple.key));
    }
    (min, max)
}

#[inline(always)]
fn count_filled<K: Key>(payloads: &[K]) -> usize {
    // No more are filled than there are rows, and those fit in 32 bits.
    let mut filled = 0_u32;
    for &payload in payloads {
        filled += u32::from(payload != marker());
    }
    filled as usize
}

/// Writes each payload to its position. A group is loaded before any of it is stored.
///
/// # Safety
///
/// Each tuple's position must be within `payloads`.
#[inline(never)]
unsafe fn place<K: Key, const UNROLL: usize>(
    tuples: &[Tuple<K>],
    ahead_bytes: usize,
    positions: &[u32],
    payloads: &mut [K],
) {
    let (groups, rest) = tuples.as_chunks::<UNROLL>();
    for (group, positions) in groups.iter().zip(positions.as_chunks::<UNROLL>().0) {
        read_ahead_by(group, ahead_bytes);
        let positions = each(positions, |&position| computed(position as usize));
        let values = each(group, |tuple| computed_word(tuple.payload.into()));
        for (value, position) in values.into_iter().zip(positions) {
            // SAFETY: the caller vouches for the position.
            let slot = unsafe { payloads.get_unchecked_mut(position) };
            prefetch_for_store(slot);
            *slot = K::truncate(value);
        }
    }
    for (tuple, &position) in rest.iter().zip(&positions[groups.len() * UNROLL..]) {
        payloads[position as usize] = tuple.payload;
    }
}

impl<K: Key> Lookup<K> for DirectTable<K> {
    fn look_up(&self, isa: Isa, probes: &[Tuple<K>], pairs: &mut Pairs<'_, K>) -> Result<()> {
        let payloads = &self.payloads[..=self.slots.outside as usize];
        // SAFETY: no slot is past `outside`.
        let entries = unsafe { Entries::<_, _, 1>::new(payloads, self.slots, self.exceeds_cache) };
        vectorise!(isa, |vector| {
            let [lefts, rights] = pairs.candidates()?;
            let rights = rights.as_chunks_mut::<GROUP_ROWS>().0;
            for_each_group(
                vector,
                entries,
                probes,
                lefts,
                #[inline(always)]
                |index, _, group| {
                    for (lane, right) in rights[index].iter_mut().enumerate() {
                        *right = *group.entry(lane);
                    }
                },
            );
            let misses = pairs.candidates_with(vector, probes.len(), marker());
            pairs.keep(vector, probes.len(), &misses);
            Ok(())
        })
    }
}
