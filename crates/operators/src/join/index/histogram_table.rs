//! A hash table whose tuples are ordered by bucket, so that their histogram says where each bucket
//! is (Kim et al., 2009). A bucket can have any length, which suits keys that repeat.

use core::iter;

use super::{Fragments, Lookup, Site, Sorted};
use crate::join::pairs::Pairs;
use crate::partition::{Partitioning, Radix, Splitter};
use crate::prefetch::{prefetch, read_ahead};
use crate::register::computed;
use crate::vector::{Vector, first_bits, vectorise};
use crate::{Buffer, Context, Isa, Key, Result, Tuple};

/// The keys that one comparison covers.
const LANES: usize = 8;
/// A longer bucket is sorted and searched.
const MAX_SCANNED: usize = 4 * LANES;
/// A table that would need more buckets owes its size to a few frequent keys.
const MAX_BITS: u32 = 24;

/// A worker's memory for one table after another.
pub(in crate::join) struct HistogramTable<K> {
    radix: Radix<K>,
    tuples: Splitter<K>,
    /// The same tuples as two columns, each followed by `LANES` values that mean nothing.
    columns: Buffer<K>,
}

impl<K: Key> HistogramTable<K> {
    pub(in crate::join) fn new(context: &Context<'_>) -> Result<Self> {
        let (tuples, columns) = (Splitter::new(context)?, context.memory().buffer(0)?);
        Ok(Self { radix: Radix::new(0, 0), tuples, columns })
    }

    pub(in crate::join) fn build<'t>(
        &mut self,
        tuples: impl Fragments<'t, K>,
        Site { context, worker, unroll, used_bits }: Site<'_>,
    ) -> Result<()> {
        let rows = tuples.rows();
        let bits = (rows / 2).next_power_of_two().ilog2().min(MAX_BITS);
        let by_bucket = Partitioning::into_buckets(bits).with_unroll(unroll).after(used_bits);
        self.tuples.split(by_bucket, tuples, context, worker)?;
        self.radix = by_bucket.radix();

        let _phase = context.phase(worker, "build");
        for bucket in self.tuples.parts_mut().filter(|bucket| bucket.len() > MAX_SCANNED) {
            bucket.sort_unstable_by_key(|tuple| tuple.key);
        }
        context.memory().grow(&mut self.columns, 2 * (rows + LANES))?;
        let (keys, payloads) = self.columns.split_at_mut(rows + LANES);
        for ((key, payload), tuple) in keys.iter_mut().zip(payloads).zip(self.tuples.tuples()) {
            (*key, *payload) = (tuple.key, tuple.payload);
        }
        Ok(())
    }

    /// A view for looking up single keys.
    #[inline(always)]
    pub(super) fn columns(&self) -> Columns<'_, K> {
        let rows = self.tuples.tuples().len();
        let (keys, payloads) = self.columns[..2 * (rows + LANES)].split_at(rows + LANES);
        let starts = &self.tuples.bounds()[..=self.radix.fanout()];
        Columns { radix: self.radix, starts, keys, payloads }
    }

    /// Takes 64 probes through each step, so that their misses overlap and no search waits for an
    /// append: find the buckets, compare their first keys, and append what matched.
    #[inline(always)]
    fn look_up_with(
        &self,
        vector: impl Vector,
        isa: Isa,
        probes: &[Tuple<K>],
        pairs: &mut Pairs<'_, K>,
    ) -> Result<()> {
        let Columns { radix, starts, keys, payloads } = self.columns();
        let tuples = self.tuples.tuples();
        let (mut firsts, mut lens, mut masks) = ([0; 64], [0; 64], [0; 64]);
        for probes in probes.chunks(64) {
            probes.as_chunks::<8>().0.iter().for_each(read_ahead);
            for ((probe, first), len) in probes.iter().zip(&mut firsts).zip(&mut lens) {
                let bin = computed(radix.bin(probe.key));
                (*first, *len) = (starts[bin], starts[bin + 1] - starts[bin]);
            }
            for ((mask, &first), probe) in masks.iter_mut().zip(&firsts).zip(probes) {
                prefetch(payloads.as_ptr().wrapping_add(first as usize));
                *mask = vector.find(eight(keys, first as usize), probe.key);
            }
            for (mask, &len) in masks.iter_mut().zip(&lens) {
                *mask &= if len <= MAX_SCANNED as u32 { first_lanes(len) } else { 0 };
            }
            let rows = probes.iter().zip(&firsts).zip(&masks);
            pairs.push_eights(
                vector,
                rows.map(|((probe, &first), &mask)| {
                    (probe.payload, eight(payloads, first as usize), mask)
                }),
            )?;

            let mut long =
                vector.between(&lens, LANES as u32 + 1, u32::MAX) & first_bits(probes.len());
            while long != 0 {
                let (row, mut alike) = (long.trailing_zeros() as usize, 1);
                let (start, probe) = (firsts[row] as usize, probes[row]);
                let end = start + lens[row] as usize;
                if end - start > MAX_SCANNED {
                    alike = probes[row..].iter().take_while(|next| next.key == probe.key).count();
                    Sorted(&tuples[start..end]).look_up(isa, &probes[row..][..alike], pairs)?;
                } else {
                    for start in (start + LANES..end).step_by(LANES) {
                        let mask = vector.find(eight(keys, start), probe.key)
                            & first_lanes((end - start) as u32);
                        pairs.push_eights(
                            vector,
                            iter::once((probe.payload, eight(payloads, start), mask)),
                        )?;
                    }
                }
                long &= !first_bits(row + alike);
            }
        }
        Ok(())
    }
}

/// The buckets of a [`HistogramTable`]. Bucket `i` has the rows from `starts[i]` to `starts[i + 1]`.
pub(super) struct Columns<'a, K> {
    radix: Radix<K>,
    starts: &'a [u32],
    keys: &'a [K],
    payloads: &'a [K],
}

impl<K: Key> Columns<'_, K> {
    /// Whether `key` occurs, and if so its payload. `None` if one comparison cannot tell, or if the
    /// key occurs more than once.
    #[inline(always)]
    pub(super) fn only_match(&self, vector: impl Vector, key: K) -> Option<(bool, K)> {
        let bin = self.radix.bin(key);
        let (first, len) = (self.starts[bin] as usize, self.starts[bin + 1] - self.starts[bin]);
        let lanes = vector.find(eight(self.keys, first), key) & first_lanes(len);
        let payload = eight(self.payloads, first)[lanes.trailing_zeros() as usize % LANES];
        (len <= LANES as u32 && lanes.count_ones() <= 1).then_some((lanes != 0, payload))
    }
}

#[inline(always)]
fn eight<K>(column: &[K], start: usize) -> &[K; LANES] {
    column[start..start + LANES].first_chunk().expect("it is that long")
}

/// The mask of the first `count` lanes, or of all.
#[inline(always)]
fn first_lanes(count: u32) -> u8 {
    ((1_u32 << count.min(LANES as u32)) - 1) as u8
}

impl<K: Key> Lookup<K> for HistogramTable<K> {
    fn look_up(&self, isa: Isa, probes: &[Tuple<K>], pairs: &mut Pairs<'_, K>) -> Result<()> {
        vectorise!(isa, |vector| self.look_up_with(vector, isa, probes, pairs))
    }
}
