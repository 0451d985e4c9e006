//! Which slots of a cold store are in use.

use alloc::sync::{Arc, Weak};
use alloc::vec::Vec;

use super::header::COPIES;
use crate::{Cold, Error, Result};

/// A cold store grows by an eighth, within these bounds.
const LEAST_GROWTH: u32 = 16;
const MOST_GROWTH: u32 = 16 << 10;
/// One that is trimmed keeps this many to spare, so that small transactions never resize it.
const SPARE_SLOTS: usize = 1024;

pub(super) struct Slots<C> {
    pub(super) cold: C,
    /// A bit for each slot that is in use now.
    live: Vec<u64>,
    /// The same as of the last commit. None of those is written to before the next is durable.
    committed: Vec<u64>,
    /// The words of both that may differ. Some may be listed twice.
    changed: Vec<u32>,
    /// Those that snapshots read, which stay as they are until the last holder of the pin is gone.
    pinned: Vec<u64>,
    pin: Weak<()>,
    /// How many are committed or pinned.
    kept: usize,
    /// No word before this has a free slot.
    first_free: usize,
    pub(super) used: u32,
}

fn position(slot: u32) -> (usize, u64) {
    (slot as usize / 64, 1 << (slot % 64))
}

impl<C: Cold> Slots<C> {
    /// Only the header's are in use.
    pub(super) fn new(cold: C) -> Self {
        let header = || alloc::vec![(1 << COPIES) - 1];
        Self {
            cold,
            live: header(),
            committed: header(),
            changed: Vec::new(),
            pinned: Vec::new(),
            pin: Weak::new(),
            kept: COPIES as usize,
            first_free: 0,
            used: COPIES,
        }
    }

    /// The lowest that is free.
    pub(super) fn next_free(&mut self) -> Result<u32> {
        let taken = |word| {
            let bits = [&self.live, &self.committed, &self.pinned].map(|bits| bits.get(word));
            bits.into_iter().flatten().fold(0, |all, bits: &u64| all | bits)
        };
        while taken(self.first_free) == u64::MAX {
            self.first_free += 1;
        }
        let slot = self.first_free * 64 + taken(self.first_free).trailing_ones() as usize;
        u32::try_from(slot).ok().filter(|&slot| slot < u32::MAX).ok_or(Error::TooLarge)
    }

    pub(super) fn allocate(&mut self) -> Result<u32> {
        let slot = self.next_free()?;
        self.extend_to(slot)?;
        self.take(slot).map(|()| slot)
    }

    fn extend_to(&mut self, slot: u32) -> Result<()> {
        if slot < self.cold.slots() {
            return Ok(());
        }
        self.cold.resize(slot.saturating_add((slot / 8).clamp(LEAST_GROWTH, MOST_GROWTH)))
    }

    /// Makes room for so many pages beside those that are kept. On a full disk, for no more.
    pub(super) fn reserve(&mut self, pages: usize) -> Result<()> {
        self.unpin_if_over();
        let last = u32::try_from(self.kept + pages).map_err(|_| Error::TooLarge)?;
        self.extend_to(last).or_else(|_| self.cold.resize(last.saturating_add(1)))
    }

    /// Gives back most of the room that so many pages do not need, in a store that never commits.
    pub(super) fn trim(&mut self, pages: usize) {
        let slots = self.cold.slots() as usize;
        let is_wasteful = |needed: usize| slots > 2 * (needed + SPARE_SLOTS);
        if is_wasteful(pages)
            && let needed = pages.max(self.end() as usize)
            && is_wasteful(needed)
        {
            // If that fails, it is only longer than it need be.
            _ = self.cold.resize((needed + SPARE_SLOTS) as u32);
        }
    }

    pub(super) fn take(&mut self, slot: u32) -> Result<()> {
        let (word, bit) = position(slot);
        for bits in
            [&mut self.live, &mut self.committed].into_iter().filter(|bits| word >= bits.len())
        {
            bits.try_reserve(word + 1 - bits.len()).map_err(|_| Error::OutOfMemory)?;
            bits.resize(word + 1, 0);
        }
        self.set(word, self.live[word] | bit);
        self.used += 1;
        Ok(())
    }

    pub(super) fn release(&mut self, slot: u32) {
        let (word, bit) = position(slot);
        self.set(word, self.live[word] & !bit);
        self.used -= 1;
        if !self.is_committed(slot) {
            self.first_free = self.first_free.min(word);
        }
    }

    fn set(&mut self, word: usize, bits: u64) {
        if self.live[word] == self.committed[word] {
            if self.changed.len() > 2 * self.live.len() {
                self.changed.sort_unstable();
                self.changed.dedup();
            }
            self.changed.push(word as u32);
        }
        self.live[word] = bits;
    }

    pub(super) fn is_committed(&self, slot: u32) -> bool {
        let (word, bit) = position(slot);
        self.committed[word] & bit != 0
    }

    /// Frees those that only the commit before needed.
    pub(super) fn commit(&mut self) {
        for word in self.changed.drain(..).map(|word| word as usize) {
            self.committed[word] = self.live[word];
            self.first_free = self.first_free.min(word);
        }
        self.unpin_if_over();
        self.kept = self.used as usize + self.pinned_and_unused();
    }

    fn unpin_if_over(&mut self) {
        if self.is_pinned() && self.pin.strong_count() == 0 {
            (self.pinned, self.first_free) = (Vec::new(), 0);
            self.kept = self.committed.iter().map(|bits| bits.count_ones() as usize).sum();
        }
    }

    /// Keeps all that the last commit needs from being used again, while the result lives.
    pub(super) fn pin(&mut self) -> Arc<()> {
        self.unpin_if_over();
        self.pinned.resize(self.live.len(), 0);
        for ((pinned, live), committed) in
            self.pinned.iter_mut().zip(&self.live).zip(&self.committed)
        {
            *pinned |= live | committed;
        }
        self.kept = self.used as usize + self.pinned_and_unused();
        let pin = self.pin.upgrade().unwrap_or_default();
        self.pin = Arc::downgrade(&pin);
        pin
    }

    pub(super) fn is_pinned(&self) -> bool {
        !self.pinned.is_empty()
    }

    fn pinned_and_unused(&self) -> usize {
        let words = self.pinned.iter().zip(&self.live);
        words.map(|(pinned, live)| (pinned & !live).count_ones() as usize).sum()
    }

    /// One more than the last that is in use.
    pub(super) fn end(&self) -> u32 {
        let word = self.live.iter().rposition(|&bits| bits != 0).expect("the header's are in use");
        word as u32 * 64 + self.live[word].ilog2() + 1
    }
}
