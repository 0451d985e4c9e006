//! A hash table that one worker builds, and that is searched for sixteen keys at a time.
//!
//! A bucket holds four tuples. Those that do not fit are spilled to a [`HistogramTable`], so
//! frequent keys and bad luck with the hash cost logarithmic time at worst. The tuples of a key are
//! either all in its bucket or all spilled, so only a miss in a full bucket looks further.
//!
//! Buckets of eight, as in the shared table, spill less. On Ice Lake, searching them took 1.15
//! times as long with AVX-512, and 1.3 times with AVX2.

mod build;

use bytemuck::Zeroable;

use super::{Fragments, HistogramTable, Lookup, Site};
use crate::join::batch::{
    BATCH_ROWS, BatchMask, Entries, GROUP_ROWS, GroupMasks, for_each_group, rows_in,
};
use crate::join::pairs::Pairs;
use crate::partition::Radix;
use crate::vector::{BUCKET_SLOTS, Bucket, Vector, positions, vectorise};
use crate::{Buffer, Context, Isa, Key, Result, Tuple};

/// A partition that would need more buckets owes its size to a few frequent keys.
const MAX_BITS: u32 = 20;
/// The most tuples in four buckets, on average. Then 2.6% of them are spilled.
const MAX_LOAD_OF_FOUR: usize = 7;

/// A worker's memory for one table after another.
pub(in crate::join) struct BucketTable<K> {
    radix: Radix<K>,
    buckets: Buffer<Bucket<K>>,
    /// The spilled tuples, while the table is built.
    displaced: Buffer<Tuple<K>>,
    spill: HistogramTable<K>,
    exceeds_cache: bool,
}

impl<K: Key> BucketTable<K> {
    /// The most tuples for which a table takes no more than `bytes`, leaving a margin for
    /// partitions that turn out larger than the average.
    pub(in crate::join) fn rows_within(bytes: usize) -> usize {
        let buckets = (bytes / size_of::<Bucket<K>>()).clamp(4, 1 << MAX_BITS);
        (1 << buckets.ilog2()) / 4 * MAX_LOAD_OF_FOUR * 49 / 50
    }

    pub(in crate::join) fn new(context: &Context<'_>) -> Result<Self> {
        Ok(Self {
            radix: Radix::new(0, 1),
            buckets: context.memory().buffer(0)?,
            displaced: context.memory().buffer(0)?,
            spill: HistogramTable::new(context)?,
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
        let phase = site.context.phase(site.worker, "build");
        let (rows, memory) = (tuples.rows(), site.context.memory());
        let bits = (4 * rows).div_ceil(MAX_LOAD_OF_FOUR).next_power_of_two().ilog2();
        let radix = Radix::new(site.used_bits, bits.clamp(1, MAX_BITS));
        memory.grow(&mut self.buckets, radix.fanout())?;
        memory.grow(&mut self.displaced, rows)?;
        let buckets = &mut self.buckets[..radix.fanout()];
        let spill = &mut *self.displaced;
        let Some(spilled) = build::fill(tuples, radix, buckets, spill, max_spilled, site) else {
            return Ok(false);
        };
        (self.radix, self.exceeds_cache) = (radix, site.exceeds_cache(size_of_val(buckets)));
        drop(phase);
        self.spill.build([&self.displaced[..spilled]].into_iter(), site)?;
        Ok(true)
    }

    /// Keeps the candidates that are matches, and adds the further ones, in a bucket or spilled.
    #[inline(always)]
    fn look_up_with(
        &self,
        vector: impl Vector,
        isa: Isa,
        probes: &[Tuple<K>],
        pairs: &mut Pairs<'_, K>,
    ) -> Result<()> {
        const WORDS: usize = 2 * BUCKET_SLOTS;
        let buckets = Entries::<_, _, WORDS>::hashed(&self.buckets, self.radix, self.exceeds_cache);
        let [lefts, rights] = pairs.candidates()?;
        let [mut once, mut again, mut open] = [GroupMasks::EMPTY; 3];
        for_each_group(
            vector,
            buckets,
            probes,
            lefts,
            #[inline(always)]
            |index, keys, group| {
                let rights = &mut rights.as_chunks_mut::<GROUP_ROWS>().0[index];
                let found = vector.search(|lane| group.entry(lane), keys, rights);
                once.set(index, found.once);
                again.set(index, found.again);
                open.set(index, found.open);
            },
        );
        let mut misses = once.complement(probes.len());
        let mut unsettled = open.complement(probes.len());
        unsettled.iter_mut().zip(misses).for_each(|(unsettled, misses)| *unsettled &= misses);

        // A single match in the spill takes the place that its probe has among the candidates.
        // The rows that are harder than that move to the front of the list.
        let (spill, mut rows, mut hard) = (self.spill.columns(), [0; BATCH_ROWS + 64], 0);
        for index in 0..positions(vector, &unsettled, 0, &mut rows) {
            let row = rows[index] as usize % BATCH_ROWS;
            if let Some((is_found, payload)) = spill.only_match(vector, probes[row].key) {
                rights[row] = payload;
                misses[row / 64] ^= u64::from(is_found) << (row % 64);
            } else {
                rows[hard] = row as u32;
                hard += 1;
            }
        }
        let again = again.first(probes.len());
        misses.iter_mut().zip(again).for_each(|(misses, again)| *misses |= again);
        pairs.keep(vector, probes.len(), &misses);

        if again != BatchMask::default() {
            self.push_repeated(probes, &again, pairs)?;
        }
        for rows in rows[..hard].chunks(64) {
            let mut picked = [Tuple::zeroed(); 64];
            picked.iter_mut().zip(rows).for_each(|(to, &row)| *to = probes[row as usize]);
            self.spill.look_up(isa, &picked[..rows.len()], pairs)?;
        }
        Ok(())
    }

    /// Adds the matches of `rows` in their buckets.
    fn push_repeated(
        &self,
        probes: &[Tuple<K>],
        rows: &BatchMask,
        pairs: &mut Pairs<'_, K>,
    ) -> Result<()> {
        for probe in rows_in(rows).map(|row| probes[row]) {
            let bucket = &self.buckets[self.radix.bin(probe.key)];
            for tuple in bucket.iter().filter(|tuple| tuple.key == probe.key) {
                pairs.push(probe.payload, tuple.payload)?;
            }
        }
        Ok(())
    }
}

impl<K: Key> Lookup<K> for BucketTable<K> {
    fn look_up(&self, isa: Isa, probes: &[Tuple<K>], pairs: &mut Pairs<'_, K>) -> Result<()> {
        vectorise!(isa, |vector| self.look_up_with(vector, isa, probes, pairs))
    }
}

#[cfg(test)]
mod tests {
    use alloc::vec::Vec;

    use super::*;
    use crate::Join;
    use crate::generate::random::below;
    use crate::join::Method;

    /// Few buckets for keys that include 0 and the foreign ones, so that every way of filling a
    /// bucket, of overflowing it and of splitting a key occurs.
    #[test]
    fn crowded_buckets_match_a_nested_loop() {
        fn check<K: Key>(seed: u64) {
            let distinct = [3, 12, 40, 400][seed as usize % 4];
            let key = |row| K::truncate(below(seed, row, distinct));
            let build = Tuple::from_keys(&(0..seed % 29).map(key).collect::<Vec<_>>());
            let probe = Tuple::from_keys(&(0..distinct).map(K::truncate).collect::<Vec<_>>());
            let one_table = Method::RadixHash.tuned().with_radix_bits(0, 0);
            // A left join builds on its right side.
            let join = Join::new(&probe, &build).kind(crate::JoinKind::Left);
            let expected = join.clone().algorithm(&Method::NestedLoop).summary();
            for isa in Isa::available() {
                let context = Context::default().with_workers(&crate::Serial).with_isa(isa);
                let found = join.clone().algorithm(&one_table).using(&context).summary();
                assert_eq!(found, expected, "seed {seed}, {isa:?}");
            }
        }
        for seed in 0..1500 {
            check::<u32>(seed);
            check::<u64>(seed);
        }
    }
}
