//! Numbers the groups that one worker meets, in the order in which it does.

use core::hash::{BuildHasher, Hasher};

use bytemuck::Pod;
use foldhash::quality::FixedState;
use sealstone_operators::{Buffer, Error, Memory};

use super::keys::{Layout, Place};
use crate::Result;
use crate::run::evaluate::Vector;
use crate::run::lanes::{Lanes, vectorise};
use crate::run::{Evaluator, View};
use crate::store::NULL;

/// With at most this many possible keys, neighbouring rows would often wait for each other's sums.
const FEW_KEYS: usize = 64;
/// So each key is then this many groups, which take its rows in turn until they are merged.
const COPIES: usize = 4;

/// Makes `values` at least `len` long, with zeros after what it holds.
pub(super) fn grow<T: Pod>(values: &mut Buffer<T>, len: usize, memory: &Memory) -> Result<()> {
    if values.len() < len {
        let mut longer = memory.zeroed(len.max(2 * values.len()))?;
        longer[..values.len()].copy_from_slice(values);
        *values = longer;
    }
    Ok(())
}

pub(super) struct Groups<'a> {
    layout: &'a Layout,
    /// Each has the number of a group plus one, or zero. A key's slot is its first word, or else is
    /// found from its hash by linear probing.
    slots: Buffer<u32>,
    copies: usize,
    /// The words of each group, followed by those of the rows that are being looked up.
    keys: Buffer<u64>,
    /// Of each group, if the slots go by hash.
    hashes: Buffer<u64>,
    len: usize,
    view: View<'a>,
}

impl<'a> Groups<'a> {
    /// With `is_exact`, a key has only one group.
    pub(super) fn new(layout: &'a Layout, is_exact: bool, view: View<'a>) -> Result<Self> {
        let (memory, has_copies) =
            (view.memory(), !is_exact && layout.slots.is_some_and(|slots| slots <= FEW_KEYS));
        let copies = if has_copies { COPIES } else { 1 };
        let slots = memory.zeroed(layout.slots.unwrap_or(0) * copies)?;
        Ok(Self {
            layout,
            slots,
            copies,
            keys: memory.buffer(0)?,
            hashes: memory.buffer(0)?,
            len: 0,
            view,
        })
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn keys(&self) -> usize {
        self.layout.places.len()
    }

    /// The cell of one key of a group.
    #[inline]
    pub(super) fn cell(&self, group: usize, key: usize) -> i128 {
        self.layout.places[key].cell(&self.keys[group * self.layout.words..])
    }

    /// Which of `shares` a group belongs to, the same for equal keys in any table of this layout.
    #[inline]
    pub(super) fn share_of(&self, group: usize, shares: usize) -> usize {
        match self.layout.slots {
            Some(slots) => self.keys[group] as usize * shares / slots,
            None => (((self.hashes[group] >> 32) * shares as u64) >> 32) as usize,
        }
    }

    /// The group of each of `rows` rows with these `keys`.
    pub(super) fn assign<'p>(
        &mut self,
        keys: &[Vector<'_>],
        rows: usize,
        evaluator: &'p Evaluator<'_>,
    ) -> Result<Lanes<'p, u32>> {
        let (layout, mut words) = (self.layout, evaluator.pool.lanes(rows)?);
        let digits = &mut *words;
        vectorise!(evaluator.isa, layout.write_digits(keys, digits));
        let incoming = self.make_room(rows)?;
        if layout.slots.is_some() {
            return self.find_directly(&words, evaluator);
        }
        layout.write_rows(keys, &words, &mut self.keys[incoming..][..rows * layout.words]);
        let hashes = self.keys[incoming..]
            .chunks_exact(layout.words)
            .take(rows)
            .map(|words| self.hash(words));
        self.find_by_hash(&evaluator.pool.collect(hashes)?, evaluator)
    }

    /// The group here for each of `groups` of `other`.
    pub(super) fn adopt<'p>(
        &mut self,
        other: &Self,
        groups: &[u32],
        evaluator: &'p Evaluator<'_>,
    ) -> Result<Lanes<'p, u32>> {
        let (incoming, width) = (self.make_room(groups.len())?, self.layout.words);
        let from = |values: &[u64]| {
            evaluator.pool.collect(groups.iter().map(|&group| values[group as usize]))
        };
        if self.layout.slots.is_some() {
            return self.find_directly(&from(&other.keys)?, evaluator);
        }
        for (to, &group) in self.keys[incoming..].chunks_exact_mut(width).zip(groups) {
            to.copy_from_slice(&other.keys[group as usize * width..][..width]);
        }
        self.find_by_hash(&from(&other.hashes)?, evaluator)
    }

    /// Prepares for `rows` new groups, and returns where their words would start.
    fn make_room(&mut self, rows: usize) -> Result<usize> {
        let (most, memory) = (self.len + rows, self.view.memory());
        if u32::try_from(most).is_err() {
            return Err(Error::TooManyRows { rows: most }.into());
        }
        grow(&mut self.keys, most * self.layout.words, memory)?;
        if self.layout.slots.is_none() {
            grow(&mut self.hashes, most, memory)?;
            if self.slots.len() < 2 * most {
                self.slots = memory.zeroed((3 * most).next_power_of_two())?;
                let slots = &mut *self.slots;
                for (&hash, entry) in self.hashes[..self.len].iter().zip(1..) {
                    let free = probes(hash, slots.len()).find(|&slot| slots[slot] == 0);
                    slots[free.expect("the probes never end")] = entry;
                }
            }
        }
        Ok(self.len * self.layout.words)
    }

    /// All rows are looked up before any group is added, so that no load waits for a store.
    fn find_directly<'p>(
        &mut self,
        words: &[u64],
        evaluator: &'p Evaluator<'_>,
    ) -> Result<Lanes<'p, u32>> {
        let (slots, keys, copies) = (&mut *self.slots, &mut *self.keys, self.copies);
        let slot_of = |(row, &word): (usize, &u64)| word as usize * copies + (row & (copies - 1));
        let mut ids = evaluator
            .pool
            .collect(words.iter().enumerate().map(|row| slots[slot_of(row)].wrapping_sub(1)))?;
        if vectorise!(evaluator.isa, ids.iter().fold(0, |most, &id| id.max(most))) == u32::MAX {
            for (row, id) in
                words.iter().enumerate().zip(&mut *ids).filter(|(_, id)| **id == u32::MAX)
            {
                let slot = &mut slots[slot_of(row)];
                if *slot == 0 {
                    keys[self.len] = *row.1;
                    self.len += 1;
                    *slot = self.len as u32;
                }
                *id = *slot - 1;
            }
        }
        Ok(ids)
    }

    /// The rows' words follow those of the groups.
    fn find_by_hash<'p>(
        &mut self,
        hashes: &[u64],
        evaluator: &'p Evaluator<'_>,
    ) -> Result<Lanes<'p, u32>> {
        let (layout, strings, first) = (self.layout, self.view.strings, self.len);
        let (slots, keys, known) = (&mut *self.slots, &mut *self.keys, &mut *self.hashes);
        let words_of = |group: usize| group * layout.words..(group + 1) * layout.words;
        let is_same = |a: &[u64], b: &[u64]| {
            let is_equal = |place: &Place| match (place, [a, b].map(|words| place.cell(words))) {
                (Place::Words { is_text: true, .. }, [a, b]) if a != NULL && b != NULL => {
                    strings.get(a) == strings.get(b)
                }
                (_, [a, b]) => a == b,
            };
            a.iter().zip(b).all(|(a, b)| a == b)
                || (a[0] == b[0] && layout.places.iter().all(is_equal))
        };
        // A first look at every row's slot lets their cache misses overlap.
        let look = |&hash: &u64| {
            known
                .get(slots[hash as usize & (slots.len() - 1)].wrapping_sub(1) as usize)
                .map_or(0, |&seen| seen as u32)
        };
        let mut ids = core::hint::black_box(evaluator.pool.collect(hashes.iter().map(look))?);
        for ((row, &hash), id) in (first..).zip(hashes).zip(&mut *ids) {
            let ends_search = |&slot: &usize| match slots[slot].checked_sub(1) {
                Some(group) => {
                    known[group as usize] == hash
                        && is_same(&keys[words_of(group as usize)], &keys[words_of(row)])
                }
                None => true,
            };
            let slot = probes(hash, slots.len()).find(ends_search).expect("the probes never end");
            if slots[slot] == 0 {
                keys.copy_within(words_of(row), words_of(self.len).start);
                known[self.len] = hash;
                self.len += 1;
                slots[slot] = self.len as u32;
            }
            *id = slots[slot] - 1;
        }
        Ok(ids)
    }

    #[inline]
    fn hash(&self, words: &[u64]) -> u64 {
        let mut hasher = FixedState::with_seed(self.view.settings.seed).build_hasher();
        hasher.write_u64(words[0]);
        for place in self.layout.places.iter().filter(|place| matches!(place, Place::Words { .. }))
        {
            match (place, place.cell(words)) {
                (Place::Words { is_text: true, .. }, cell) if cell != NULL => {
                    hasher.write(self.view.strings.get(cell))
                }
                (_, cell) => hasher.write_i128(cell),
            }
        }
        hasher.finish()
    }
}

/// The slots to try, of `len`, which is a power of two.
#[inline]
fn probes(hash: u64, len: usize) -> impl Iterator<Item = usize> {
    (hash as usize & (len - 1)..).map(move |slot| slot & (len - 1))
}
