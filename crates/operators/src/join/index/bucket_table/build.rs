//! Fills the buckets of a [`BucketTable`](super::BucketTable).
//!
//! A free slot holds a *foreign* key, one of another bucket, which no probe of this one can have.
//! That is key 0, except in the bucket of key 0.

use bytemuck::Zeroable;

use crate::join::index::{BLOCK_ROWS, Fragments, Site};
use crate::partition::Radix;
use crate::prefetch::{blocks, read_ahead_by};
use crate::register::{Held, computed, each};
use crate::unroll::with_factor;
use crate::vector::{BUCKET_SLOTS, Bucket, Locate, Vector, first_bits, positions, vectorise};
use crate::{Isa, Key, Tuple};

/// Puts each tuple in its bucket or else in `spill`, which has room for all. Returns how many are
/// spilled, or `None` as soon as more than `max_displaced` have not fitted.
pub(super) fn fill<'t, K: Key>(
    tuples: impl Fragments<'t, K>,
    radix: Radix<K>,
    buckets: &mut [Bucket<K>],
    spill: &mut [Tuple<K>],
    max_displaced: usize,
    site: Site<'_>,
) -> Option<usize> {
    assert_eq!(buckets.len(), radix.fanout());
    bytemuck::fill_zeroes(buckets);
    buckets[0] = [foreign(0, radix); BUCKET_SLOTS];

    let (isa, mut spilled) = (site.context.isa(), 0);
    let kernel = with_factor!(site.unroll.build, UNROLL => insert::<K, UNROLL>);
    let (mut bins, mut displaced) = ([0; BLOCK_ROWS + 64], [Tuple::zeroed(); BLOCK_ROWS]);
    for (block, ahead_bytes) in blocks(tuples, BLOCK_ROWS) {
        vectorise!(isa, |vector| radix.locate(vector, block, &mut bins));
        // SAFETY: a bin is below the fanout, which is the number of buckets.
        unsafe { kernel(isa, block, ahead_bytes, &bins, buckets, &mut displaced) };
        spilled += vectorise!(isa, |vector| {
            keep_real(vector, radix, block.len(), &displaced, &mut bins, &mut spill[spilled..])
        });
        if spilled > max_displaced {
            return None;
        }
    }
    Some(settle(buckets, radix, spill, spilled))
}

/// A tuple whose key is not in `bin`. Nor is it 0, so a bucket that starts with it counts as full.
fn foreign<K: Key>(bin: usize, radix: Radix<K>) -> Tuple<K> {
    let key = (1..).map(K::from).find(|&key| radix.bin(key) != bin);
    Tuple { key: key.expect("there are at least two bins"), payload: K::zeroed() }
}

/// Copies those of the first `rows` of `displaced` to `spill` that did not come from a free slot of
/// their bin, and returns their number. `bins` is overwritten.
#[inline(always)]
fn keep_real<K: Key>(
    vector: impl Vector,
    radix: Radix<K>,
    rows: usize,
    displaced: &[Tuple<K>; BLOCK_ROWS],
    bins: &mut [u32; BLOCK_ROWS + 64],
    spill: &mut [Tuple<K>],
) -> usize {
    let mut real = [0; BLOCK_ROWS / 64];
    let groups = displaced.as_chunks::<64>().0.iter().zip(bins.as_chunks::<64>().0);
    for ((start, real), (displaced, bins)) in (0..rows).step_by(64).zip(&mut real).zip(groups) {
        let mut differences = [0; 64];
        radix.locate(vector, displaced, &mut differences);
        differences.iter_mut().zip(bins).for_each(|(difference, bin)| *difference ^= bin);
        *real = vector.between(&differences, 0, 0) & first_bits(rows - start);
    }
    let len = positions(vector, &real, 0, bins);
    for (to, &row) in spill[..len].iter_mut().zip(&*bins) {
        *to = displaced[row as usize % BLOCK_ROWS];
    }
    len
}

/// Shifts each tuple into the end of its bucket, and writes what leaves the first slot to
/// `displaced`. That takes no count and no branch.
///
/// # Safety
///
/// Each tuple's bin must have a bucket.
#[inline(never)]
#[expect(clippy::undocumented_unsafe_blocks, reason = "it does not look into the macro")]
unsafe fn insert<K: Key, const UNROLL: usize>(
    isa: Isa,
    tuples: &[Tuple<K>],
    ahead_bytes: usize,
    bins: &[u32],
    buckets: &mut [Bucket<K>],
    displaced: &mut [Tuple<K>],
) {
    let (groups, rest) = tuples.as_chunks::<UNROLL>();
    let steps = groups.iter().zip(bins.as_chunks::<UNROLL>().0);
    let steps = steps.zip(displaced.as_chunks_mut::<UNROLL>().0);
    vectorise!(isa, |vector| {
        // Copies stay in registers. What a closure borrows is read again after each store.
        let (buckets, ahead_bytes) = (&mut *buckets, ahead_bytes);
        for ((group, bins), displaced) in steps {
            read_ahead_by(group, ahead_bytes);
            // A group is loaded before any of it is stored.
            let bins = each(bins, |&bin| computed(bin as usize));
            let held = each(group, Held::load);
            for index in 0..UNROLL {
                // SAFETY: the caller vouches for the bin.
                let bucket = unsafe { buckets.get_unchecked_mut(bins[index]) };
                vector.shift_in(bucket, held[index], &mut displaced[index]);
            }
        }
    });
    if !rest.is_empty() {
        let done = groups.len() * UNROLL;
        // SAFETY: the same condition holds.
        unsafe { insert::<K, 1>(isa, rest, 0, &bins[done..], buckets, &mut displaced[done..]) };
    }
}

/// Finishes a table whose first `displaced` tuples of `spill` did not fit, and returns how many are
/// spilled then. Their buckets give up any tuple with the same key, and are made to count as full.
fn settle<K: Key>(
    buckets: &mut [Bucket<K>],
    radix: Radix<K>,
    spill: &mut [Tuple<K>],
    displaced: usize,
) -> usize {
    let mut spilled = displaced;
    for index in 0..displaced {
        let key = spill[index].key;
        let bin = radix.bin(key);
        for tuple in buckets[bin].iter_mut().filter(|tuple| tuple.key == key) {
            spill[spilled] = core::mem::replace(tuple, foreign(bin, radix));
            spilled += 1;
        }
    }
    // Key 0 is in bucket 0. In the first slot it would pass for a free one.
    if buckets[0][0].key == K::zeroed() {
        for tuple in buckets[0].iter_mut().filter(|tuple| tuple.key == K::zeroed()) {
            spill[spilled] = core::mem::replace(tuple, foreign(0, radix));
            spilled += 1;
        }
    }
    spilled
}
