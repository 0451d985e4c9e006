//! An array of payloads with the key as its index, for keys that are dense and distinct.

use super::{Fragments, Lookup, Site, marker};
use crate::join::batch::{BATCH_ROWS, Entries, search_each};
use crate::join::pairs::Pairs;
use crate::prefetch::prefetching;
use crate::register::{Held, computed, each};
use crate::unroll::with_factor;
use crate::vector::vectorise;
use crate::{Buffer, Isa, Key, Memory, Result, Tuple};

/// Maps keys to slots. All keys that it meets agree in their lowest `shift` bits.
#[derive(Clone, Copy)]
struct Slots {
    min: u64,
    shift: u32,
    /// The slot after that of the greatest key. It stays empty, and takes every key out of range.
    outside: usize,
}

impl Slots {
    #[inline(always)]
    fn of<K: Key>(self, key: K) -> usize {
        // `computed` also rules out gather instructions, which microcode against Downfall has made
        // slower than plain loads on the first SGXv2 servers.
        computed((key.into().wrapping_sub(self.min) >> self.shift).min(self.outside as u64) as usize)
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
        span < FEW_SLOTS.max(MAX_SLOTS_PER_ROW * rows as u64)
    }

    pub(in crate::join) fn new(memory: &Memory) -> Result<Self> {
        let slots = Slots { min: 0, shift: 0, outside: 0 };
        Ok(Self { slots, payloads: memory.buffer(0)?, exceeds_cache: false })
    }

    /// The keys of `tuples`, and those of later probes, must agree in their lowest `shift` bits.
    ///
    /// Returns `false`, and is then of no use, if the keys are too sparse, if one occurs twice, or
    /// if a payload is the marker.
    pub(in crate::join) fn build<'t>(
        &mut self,
        tuples: impl Fragments<'t, K>,
        shift: u32,
        site: Site<'_>,
    ) -> Result<bool> {
        let (context, rows) = (site.context, tuples.rows());
        let _phase = context.phase(site.worker, "build");
        let mut range = (K::MAX, K::MIN);
        for fragment in prefetching(tuples.clone()) {
            range = vectorise!(context.isa(), |_| widen(range, fragment));
        }
        let (min, max) = (range.0.into(), range.1.into());
        let last = max.saturating_sub(min) >> shift;
        if !Self::takes(last, rows) || last + 1 < rows as u64 {
            return Ok(false);
        }

        let slots = Slots { min, shift, outside: last as usize + 1 };
        context.memory().grow(&mut self.payloads, slots.outside + 1)?;
        let payloads = &mut self.payloads[..=slots.outside];
        payloads.fill(marker());
        let kernel = with_factor!(site.unroll.build, UNROLL => place::<K, UNROLL>);
        tuples.for_each(|fragment| kernel(fragment, slots, payloads));
        (self.slots, self.exceeds_cache) = (slots, site.exceeds_cache(size_of_val(payloads) / 2));
        Ok(vectorise!(context.isa(), |_| count_filled(payloads)) == rows)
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

/// Writes each payload to the slot of its key. A group is loaded before any of it is stored.
#[inline(never)]
fn place<K: Key, const UNROLL: usize>(tuples: &[Tuple<K>], slots: Slots, payloads: &mut [K]) {
    assert!(payloads.len() > slots.outside);
    let (groups, rest) = tuples.as_chunks::<UNROLL>();
    for group in groups {
        let (slots, held) = (each(group, |tuple| slots.of(tuple.key)), each(group, Held::load));
        for (tuple, slot) in held.into_iter().zip(slots) {
            // SAFETY: no slot is past `outside`, which `payloads` was checked to cover.
            unsafe { *payloads.get_unchecked_mut(slot) = tuple.get().payload };
        }
    }
    rest.iter().for_each(|tuple| payloads[slots.of(tuple.key)] = tuple.payload);
}

/// The payloads as [`Entries`]. They end with the slot `outside`.
#[derive(Clone, Copy)]
struct Searcher<'a, K>(Slots, &'a [K]);

impl<'a, K: Key> Entries<'a, K> for Searcher<'a, K> {
    type Entry = K;
    type Note = ();

    #[inline(always)]
    fn entry(self, key: K) -> &'a K {
        // SAFETY: no slot is past `outside`.
        unsafe { self.1.get_unchecked(self.0.of(key)) }
    }

    #[inline(always)]
    fn search(self, &payload: &K, _: K) -> (K, ()) {
        (payload, ())
    }
}

impl<K: Key> Lookup<K> for DirectTable<K> {
    fn look_up(&self, isa: Isa, probes: &[Tuple<K>], pairs: &mut Pairs<'_, K>) -> Result<()> {
        let searcher = Searcher(self.slots, &self.payloads[..=self.slots.outside]);
        let (to, notes) = (pairs.candidates()?, &mut [(); BATCH_ROWS]);
        if self.exceeds_cache {
            vectorise!(isa, |vector| search_each::<K, _, true>(
                vector, searcher, probes, to, notes
            ));
        } else {
            vectorise!(isa, |vector| search_each::<K, _, false>(
                vector, searcher, probes, to, notes
            ));
        }
        vectorise!(isa, |vector| {
            pairs.keep(vector, probes.len(), &pairs.candidates_with(vector, probes.len(), marker()))
        });
        Ok(())
    }
}
