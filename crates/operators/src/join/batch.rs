//! The probes that are looked up at once, and masks over them.

use core::hint::black_box;
use core::mem;

use crate::prefetch::{prefetch_all, read_ahead};
use crate::scan::Value;
use crate::vector::{Vector, first_bits, ones};
use crate::{Key, Tuple};

/// Enough to hide the calls, few enough for the L1 cache.
pub(super) const BATCH_ROWS: usize = 1024;
/// The probes of one unrolled step.
const GROUP_ROWS: usize = 8;
/// How many steps before its probe an entry is prefetched.
const GROUPS_AHEAD: usize = 4;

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

/// A table with one entry to look at for each key, and one candidate in it.
pub(super) trait Entries<'a, K>: Copy {
    type Entry: 'a;
    /// What the table wants to remember of a search.
    type Note;

    fn entry(self, key: K) -> &'a Self::Entry;

    /// The payload of the candidate for `key`.
    fn search(self, entry: &Self::Entry, key: K) -> (K, Self::Note);
}

/// Finds each probe's candidate. With `PREFETCH`, an entry is located and asked for well before it
/// is searched.
///
/// Every store goes to a fixed place, so no load waits for one. Reading the probes, hashing and
/// searching in one loop lets memory and arithmetic overlap: on Zen, computing the buckets in a
/// vector loop of their own took 1.2 times as long.
#[inline(always)]
pub(super) fn search_each<'a, K: Key, E: Entries<'a, K>, const PREFETCH: bool>(
    vector: impl Vector,
    entries: E,
    probes: &[Tuple<K>],
    [lefts, rights]: [&mut [K; BATCH_ROWS]; 2],
    notes: &mut [E::Note; BATCH_ROWS],
) {
    assert!(probes.len() <= BATCH_ROWS);
    let (groups, rest) = probes.as_chunks::<GROUP_ROWS>();
    let fetch = |probe: &Tuple<K>| {
        let entry = entries.entry(probe.key);
        prefetch_all(entry);
        entry
    };
    let mut ring = [[entries.entry(K::zeroed()); GROUP_ROWS]; GROUPS_AHEAD];
    if PREFETCH {
        ring.as_flattened_mut().iter_mut().zip(probes).for_each(|(to, probe)| *to = fetch(probe));
    }
    // Not knowing that these are the same, the compiler broadcasts a key straight from memory, and
    // not through the register that it is hashed in.
    let again = &black_box(groups)[..groups.len()];
    let [left_groups, right_groups] =
        [&mut *lefts, &mut *rights].map(|side| side.as_chunks_mut::<GROUP_ROWS>().0);
    let note_groups = notes.as_chunks_mut::<GROUP_ROWS>().0;
    for (index, (group, again)) in
        groups.iter().zip(again).enumerate().take(BATCH_ROWS / GROUP_ROWS)
    {
        read_ahead(group);
        [_, left_groups[index]] = vector.unzip(group);
        let (rights, notes) = (&mut right_groups[index], &mut note_groups[index]);
        let ring = &mut ring[index % GROUPS_AHEAD];
        let later = &groups[(index + GROUPS_AHEAD).min(groups.len() - 1)];
        for lane in 0..GROUP_ROWS {
            let entry = if PREFETCH {
                mem::replace(&mut ring[lane], fetch(&later[lane]))
            } else {
                entries.entry(group[lane].key)
            };
            (rights[lane], notes[lane]) = entries.search(entry, again[lane].key);
        }
    }
    for (row, probe) in (groups.len() * GROUP_ROWS..).zip(rest) {
        (rights[row], notes[row]) = entries.search(entries.entry(probe.key), probe.key);
        lefts[row] = probe.payload;
    }
}
