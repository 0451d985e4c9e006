//! The probes that are looked up at once, and masks over them.

use core::slice;

use bytemuck::Zeroable;

use crate::partition::Radix;
use crate::prefetch::{prefetch_all, read_ahead_by};
use crate::register::{computed, each};
use crate::scan::Value;
use crate::vector::{Locate, Vector, first_bits, ones};
use crate::{Key, Tuple};

/// Enough to hide the calls, few enough for the L1 cache.
pub(super) const BATCH_ROWS: usize = 1024;
/// The probes of one step.
pub(super) const GROUP_ROWS: usize = 16;
/// The steps of a batch.
const GROUPS: usize = BATCH_ROWS / GROUP_ROWS;
/// How many steps before their search the entries of a group are located.
const GROUPS_AHEAD: usize = 4;
/// The quickest probes get through half of this while memory answers one request.
const AHEAD_BYTES: usize = 2048;

/// A bit for each probe of a batch.
pub(super) type BatchMask = [u64; BATCH_ROWS / 64];

/// Marks those of the first `rows` values that are from `low` to `high`.
#[inline(always)]
pub(super) fn mask_between<T: Value>(
    vector: impl Vector,
    values: &[T; BATCH_ROWS],
    rows: usize,
    low: T,
    high: T,
) -> BatchMask {
    let mut mask = BatchMask::default();
    for (start, (word, group)) in
        (0..rows).step_by(64).zip(mask.iter_mut().zip(values.as_chunks().0))
    {
        *word = vector.between(group, low, high) & first_bits(rows - start);
    }
    mask
}

#[inline(always)]
pub(super) fn count(mask: &BatchMask) -> usize {
    let mut count = 0;
    for word in mask {
        count += word.count_ones() as usize;
    }
    count
}

/// The marked rows, in ascending order.
#[inline(always)]
pub(super) fn rows_in(mask: &BatchMask) -> impl Iterator<Item = usize> {
    // Skipping the empty words by a mask of their own saves a mispredicted branch for many.
    let mut words = 0;
    for (index, &word) in mask.iter().enumerate() {
        words |= u64::from(word != 0) << index;
    }
    ones(words).flat_map(|word| ones(mask[word]).map(move |bit| word * 64 + bit))
}

/// A table with one entry to look at for each key.
///
/// An address can scale an index by 8 at most. So that larger entries cost no shift for each probe,
/// positions are multiplied by `SCALE` while they are still in a vector.
#[derive(Clone, Copy)]
pub(super) struct Entries<'a, T, L, const SCALE: usize> {
    entries: &'a [T],
    locator: L,
    exceeds_cache: bool,
}

impl<'a, T, L, const SCALE: usize> Entries<'a, T, L, SCALE> {
    /// # Safety
    ///
    /// `locator` must give a position within `entries` for every key.
    #[inline(always)]
    pub(super) unsafe fn new(entries: &'a [T], locator: L, exceeds_cache: bool) -> Self {
        const { assert!(size_of::<T>().is_multiple_of(SCALE)) };
        assert!(u32::try_from((entries.len() - 1) * SCALE).is_ok());
        Self { entries, locator, exceeds_cache }
    }

    /// Finds the entries of `tuples`, and asks for them if they are unlikely to be in the cache.
    #[inline(always)]
    fn locate<K: Key>(&self, vector: impl Vector, tuples: &[Tuple<K>; GROUP_ROWS], to: &mut Offsets)
    where
        L: Locate<K>,
    {
        read_ahead_by(tuples, AHEAD_BYTES);
        *to = each(&self.locator.positions(vector, tuples), |position| position * SCALE as u32);
        if self.exceeds_cache {
            let group = Group::<T, SCALE> { entries: self.entries, offsets: to };
            for lane in 0..GROUP_ROWS {
                prefetch_all(group.entry(lane));
            }
        }
    }
}

impl<'a, K: Key, T, const SCALE: usize> Entries<'a, T, Radix<K>, SCALE> {
    /// A hash table, with a bucket for each bin.
    #[inline(always)]
    pub(super) fn hashed(buckets: &'a [T], radix: Radix<K>, exceeds_cache: bool) -> Self {
        // SAFETY: a bin is below the fanout.
        unsafe { Self::new(&buckets[..radix.fanout()], radix, exceeds_cache) }
    }
}

/// Positions of [`Entries`], times their `SCALE`.
type Offsets = [u32; GROUP_ROWS];

/// The entries of [`GROUP_ROWS`] probes.
pub(super) struct Group<'a, T, const SCALE: usize> {
    entries: &'a [T],
    offsets: &'a Offsets,
}

impl<'a, T, const SCALE: usize> Group<'a, T, SCALE> {
    #[inline(always)]
    pub(super) fn entry(&self, lane: usize) -> &'a T {
        // `computed` rules out gather instructions.
        let offset = computed(self.offsets[lane] as usize) * (size_of::<T>() / SCALE);
        // SAFETY: the offset is 0, or was made from a position in `entries`, which is not empty.
        unsafe { &*self.entries.as_ptr().byte_add(offset) }
    }
}

/// Copies the payloads of `probes` to `lefts`, and calls `search` with each group's number, keys and
/// entries. The last group is padded.
///
/// Every store goes to a fixed place, so no load waits for one. Reading the probes, locating and
/// searching in one loop lets memory and arithmetic overlap.
#[inline(always)]
pub(super) fn for_each_group<K: Key, T, const SCALE: usize>(
    vector: impl Vector,
    table: Entries<'_, T, impl Locate<K>, SCALE>,
    probes: &[Tuple<K>],
    lefts: &mut [K; BATCH_ROWS],
    mut search: impl FnMut(usize, &[K; GROUP_ROWS], Group<'_, T, SCALE>),
) {
    assert!(probes.len() <= BATCH_ROWS);
    let (whole, rest) = probes.as_chunks::<GROUP_ROWS>();
    let mut last = [Tuple::zeroed(); GROUP_ROWS];
    last[..rest.len()].copy_from_slice(rest);
    let last = if rest.is_empty() { &[] } else { slice::from_ref(&last) };
    let lefts = lefts.as_chunks_mut::<GROUP_ROWS>().0;

    let mut ring = [[0; GROUP_ROWS]; GROUPS_AHEAD];
    for (first, groups) in [(0, whole), (whole.len(), last)] {
        for (offsets, tuples) in ring.iter_mut().zip(groups) {
            table.locate(vector, tuples, offsets);
        }
        for (step, (tuples, lefts)) in groups.iter().zip(&mut lefts[first..]).enumerate() {
            let offsets = &mut ring[step % GROUPS_AHEAD];
            let keys;
            [keys, *lefts] = vector.unzip_sixteen(tuples);
            search(first + step, &keys, Group { entries: table.entries, offsets });
            if let Some(later) = groups.get(step + GROUPS_AHEAD) {
                table.locate(vector, later, offsets);
            }
        }
    }
}

/// A mask that is written a group at a time.
#[derive(Clone, Copy)]
pub(super) struct GroupMasks([[u8; 2]; GROUPS]);

impl GroupMasks {
    pub(super) const EMPTY: Self = Self([[0; 2]; GROUPS]);

    #[inline(always)]
    pub(super) fn set(&mut self, group: usize, mask: u16) {
        self.0[group] = mask.to_le_bytes();
    }

    /// Those of the first `rows` probes that are marked.
    #[inline(always)]
    pub(super) fn first(&self, rows: usize) -> BatchMask {
        self.toggled(rows, 0)
    }

    /// Those of the first `rows` probes that are not.
    #[inline(always)]
    pub(super) fn complement(&self, rows: usize) -> BatchMask {
        self.toggled(rows, u64::MAX)
    }

    #[inline(always)]
    fn toggled(&self, rows: usize, toggle: u64) -> BatchMask {
        let (mut mask, words) = (BatchMask::default(), self.0.as_flattened().as_chunks().0);
        for (index, (word, &bytes)) in mask.iter_mut().zip(words).enumerate() {
            *word =
                (u64::from_le_bytes(bytes) ^ toggle) & first_bits(rows.saturating_sub(index * 64));
        }
        mask
    }
}
