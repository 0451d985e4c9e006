//! The seals of a segment's pages. All are kept in memory.
//!
//! A durable segment stores them as a tree. Level 0 has the seals of the pages; each run of
//! [`FANOUT`] of one level is stored as a page, whose seal is on the next; the last level has one.

use alloc::collections::BTreeSet;
use alloc::vec::Vec;
use core::mem;

use bytemuck::Zeroable;

use super::sealed_store::{Area, SealedPageStore};
use super::seals::Seal;
use crate::{Cold, Error, PAGE_BYTES, Result};

pub(super) const FANOUT: usize = PAGE_BYTES / size_of::<Seal>();

/// What is known of a page.
#[derive(Clone, Copy, Zeroable)]
pub(super) struct Entry {
    /// Out of date while the page is dirty in the warm store.
    pub(super) seal: Seal,
    /// Its frame in the warm store, or 0.
    pub(super) frame: u32,
}

pub(super) struct Map {
    pub(super) area: Area,
    pub(super) bytes: u64,
    /// In runs of `FANOUT`, so that growing copies nothing, and wastes little.
    runs: Vec<Vec<Entry>>,
    /// From level 1 up, as of the last save.
    levels: Vec<Vec<Seal>>,
    /// The runs that have changed since then.
    changed: BTreeSet<usize>,
}

pub(super) fn pages_of(bytes: u64) -> Result<u32> {
    bytes.div_ceil(PAGE_BYTES as u64).try_into().map_err(|_| Error::TooLarge)
}

/// The number of seals on each level of the tree of so many pages, from 1 up.
pub(super) fn level_lengths(pages: u32) -> impl Iterator<Item = usize> {
    let above = |&len: &usize| (len > 1).then(|| len.div_ceil(FANOUT));
    core::iter::successors(Some((pages as usize).div_ceil(FANOUT).max(1)), above)
}

impl Map {
    /// With its share of the upper levels and of the slots' bits.
    pub(super) const BYTES_PER_PAGE: usize = size_of::<Entry>() + 2;

    pub(super) fn new(area: Area) -> Self {
        Self { area, bytes: 0, runs: Vec::new(), levels: Vec::new(), changed: BTreeSet::new() }
    }

    pub(super) fn pages(&self) -> u32 {
        self.bytes.div_ceil(PAGE_BYTES as u64) as u32
    }

    pub(super) fn entry(&mut self, page: u32) -> &mut Entry {
        &mut self.runs[page as usize / FANOUT][page as usize % FANOUT]
    }

    pub(super) fn seal_to_change(&mut self, page: u32) -> &mut Seal {
        if self.area == Area::Durable {
            self.changed.insert(page as usize / FANOUT);
        }
        &mut self.entry(page).seal
    }

    /// The entries of pages that are cut off must have been cleared.
    pub(super) fn resize(&mut self, bytes: u64) -> Result<()> {
        let runs = (pages_of(bytes)? as usize).div_ceil(FANOUT);
        self.runs.truncate(runs);
        while self.runs.len() < runs {
            let mut run = Vec::new();
            run.try_reserve_exact(FANOUT)
                .and(self.runs.try_reserve(1))
                .map_err(|_| Error::OutOfMemory)?;
            run.resize(FANOUT, Entry::zeroed());
            self.runs.push(run);
        }
        self.bytes = bytes;
        Ok(())
    }

    /// Writes the parts of the tree that have changed, and returns its root.
    pub(super) fn save<C: Cold>(&mut self, sealed: &mut SealedPageStore<C>) -> Result<Seal> {
        let (mut changed, mut page) = (mem::take(&mut self.changed), [0; PAGE_BYTES]);
        let height = level_lengths(self.pages()).count();
        for level in self.levels.drain(height.min(self.levels.len())..) {
            level.iter().for_each(|seal| sealed.release(self.area, seal));
        }
        self.levels.resize(height, Vec::new());
        for (height, len) in level_lengths(self.pages()).enumerate() {
            let (below, rest) = self.levels.split_at_mut(height);
            let (level, mut above) = (&mut rest[0], BTreeSet::new());
            if level.len() != len {
                changed.extend(level.len().min(len - 1)..len);
                level
                    .drain(len.min(level.len())..)
                    .for_each(|seal| sealed.release(self.area, &seal));
                level.resize(len, Seal::zeroed());
            }
            for &node in changed.range(..len) {
                page.fill(0);
                let seals = seals_in(&mut page).iter_mut();
                match below.last() {
                    Some(below) => {
                        seals.zip(&below[node * FANOUT..]).for_each(|(to, seal)| *to = *seal)
                    }
                    None => seals
                        .zip(self.runs.get(node).into_iter().flatten())
                        .for_each(|(to, entry)| *to = entry.seal),
                }
                sealed.put(self.area, &mut level[node], &page)?;
                above.insert(node / FANOUT);
            }
            changed = above;
        }
        Ok(self.levels[height - 1][0])
    }

    /// Reads the tree of an empty map that has been resized, and takes the slots that it names.
    pub(super) fn load<C: Cold>(
        &mut self,
        root: Seal,
        sealed: &mut SealedPageStore<C>,
    ) -> Result<()> {
        let take = |sealed: &mut SealedPageStore<C>, seal: &Seal| {
            seal.slot().map_or(Ok(()), |slot| sealed.slots(Area::Durable).take(slot))
        };
        self.levels =
            level_lengths(self.pages()).map(|len| alloc::vec![Seal::zeroed(); len]).collect();
        self.levels.last_mut().expect("there is a level")[0] = root;
        let mut page = [0; PAGE_BYTES];
        for height in (0..self.levels.len()).rev() {
            let (below, rest) = self.levels.split_at_mut(height);
            for (node, seal) in rest[0].iter().enumerate() {
                take(sealed, seal)?;
                sealed.get(self.area, seal, &mut page)?;
                let seals = seals_in(&mut page).iter();
                match below.last_mut() {
                    Some(below) => {
                        seals.zip(&mut below[node * FANOUT..]).for_each(|(seal, to)| *to = *seal)
                    }
                    None => seals
                        .zip(self.runs.get_mut(node).into_iter().flatten())
                        .for_each(|(seal, to)| to.seal = *seal),
                }
            }
        }
        self.runs.iter().flatten().try_for_each(|entry| take(sealed, &entry.seal))
    }

    /// Moves pages from `limit` on to lower slots, and has the next save do so with the tree.
    pub(super) fn lower<C: Cold>(
        &mut self,
        limit: u32,
        sealed: &mut SealedPageStore<C>,
    ) -> Result<()> {
        for (index, run) in self.runs.iter_mut().enumerate() {
            run.iter_mut().try_for_each(|entry| sealed.lower(&mut entry.seal, limit))?;
            self.changed.insert(index);
        }
        self.changed.insert(0);
        Ok(())
    }
}

pub(super) fn seals_in(page: &mut [u8; PAGE_BYTES]) -> &mut [Seal] {
    bytemuck::cast_slice_mut(&mut page[..FANOUT * size_of::<Seal>()])
}
