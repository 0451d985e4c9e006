//! The page engine.

mod commit;
mod header;
mod map;
mod paging;
mod room;
mod sealed_store;
mod seals;
mod slots;
mod snapshot;
mod warm;

use alloc::sync::Arc;
use alloc::vec;
use alloc::vec::Vec;
use core::iter;
use core::ops::Range;

use bytemuck::Zeroable;
use sealstone_crypto::Key;
use sealstone_protocol::store::DEFAULT_WARM_BYTES;

use crate::{Cold, Error, Mode, PAGE_BYTES, Protection, Result, Usage};
use header::Root;
pub use header::{GrantName, MAGIC, NO_GRANT, digest_of_header};
use map::{Map, pages_of};
use sealed_store::{Area, SealedPageStore};
use seals::Sealer;
pub use snapshot::Snapshot;
pub use warm::PaddedPage;
use warm::Warm;

/// How [`Pages`] are kept.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// Fixed when a store is created. To open it, the same must be given.
    pub protection: Protection,
    /// How the warm store is used.
    pub mode: Mode,
    /// Its size.
    pub warm_bytes: usize,
    /// The limit of that together with the map, which takes 46 bytes for each page.
    pub memory_bytes: usize,
}

impl Default for Options {
    fn default() -> Self {
        let (protection, mode) = Default::default();
        Self { protection, mode, warm_bytes: DEFAULT_WARM_BYTES, memory_bytes: usize::MAX }
    }
}

/// Names an array of bytes. A temporary one must not be used after it is removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Segment(usize);

impl Segment {
    /// The one that commits make durable.
    pub const DATA: Self = Self(0);
    const LINEAGE: Self = Self(1);

    fn is_durable(self) -> bool {
        self.0 <= Self::LINEAGE.0
    }
}

/// Arrays of bytes, whose pages lie sealed in cold stores, or plain in a warm one.
///
/// Once a page is found altered or a cold store has failed, every call fails, until it is opened again.
/// A lack of room only fails the write that needs it.
pub struct Pages<C> {
    sealed: SealedPageStore<C>,
    warm: Warm,
    maps: Vec<Map>,
    removed: Vec<Segment>,
    /// In all segments.
    pages: usize,
    options: Options,
    /// That of the last commit.
    root: Root,
    /// For the next one.
    data_version: u8,
    grant: GrantName,
    has_changes: bool,
    /// The pages of the data that have changed since the last commit, each of which needs a new slot.
    changed_pages: usize,
    makes_room: bool,
    was_repaired: bool,
    failure: Option<Error>,
}

/// Cuts `len` bytes from `offset` on into pieces: a page, the start in it, and a range of the bytes.
fn pieces(offset: u64, len: usize) -> impl Iterator<Item = (u32, usize, Range<usize>)> {
    let mut done = 0;
    iter::from_fn(move || {
        let at = offset + done as u64;
        let (start, from) = ((at % PAGE_BYTES as u64) as usize, done);
        done = len.min(done + PAGE_BYTES - start);
        (from < len).then_some(((at / PAGE_BYTES as u64) as u32, start, from..done))
    })
}

impl<C: Cold> Pages<C> {
    fn new(stores: [C; 2], key: &Key, random: &[u8; 32], options: Options) -> Result<Self> {
        let pages = Self {
            sealed: SealedPageStore::new(stores, Sealer::new(key, random, options.protection)),
            warm: Warm::new(),
            maps: vec![Map::new(Area::Durable), Map::new(Area::Durable)],
            removed: Vec::new(),
            pages: 0,
            options,
            root: Root::zeroed(),
            data_version: 0,
            grant: NO_GRANT,
            has_changes: false,
            changed_pages: 0,
            makes_room: true,
            was_repaired: false,
            failure: None,
        };
        pages.check_memory(options, 0).map(|()| pages)
    }

    /// A new, empty segment, which is as well protected as the data, and is lost on closing.
    pub fn add_temporary(&mut self) -> Segment {
        self.removed.pop().unwrap_or_else(|| {
            self.maps.push(Map::new(Area::Scratch));
            Segment(self.maps.len() - 1)
        })
    }

    /// Frees a temporary segment.
    pub fn remove(&mut self, segment: Segment) {
        if !segment.is_durable() && self.set_len(segment, 0).is_ok() {
            self.removed.push(segment);
        }
    }

    /// The length of `segment` in bytes.
    pub fn len(&self, segment: Segment) -> u64 {
        self.maps[segment.0].bytes
    }

    /// Cuts it short, or extends it with zeros.
    pub fn set_len(&mut self, segment: Segment, bytes: u64) -> Result<()> {
        if bytes >= self.len(segment) {
            return self.grow(segment, bytes).map(|()| self.has_changes |= segment.is_durable());
        }
        self.guard(|pages| {
            let (kept, all) = (pages_of(bytes)?, pages.maps[segment.0].pages());
            if let start @ 1.. = (bytes % PAGE_BYTES as u64) as usize {
                pages.write_page(segment, kept - 1, start, &[0; PAGE_BYTES][start..])?;
            }
            (kept..all).for_each(|page| pages.discard(segment, page));
            pages.pages -= (all - kept) as usize;
            pages.has_changes |= segment.is_durable();
            pages.maps[segment.0].resize(bytes)?;
            let temporary = pages.temporary_pages();
            pages.sealed.slots(Area::Scratch).trim(temporary);
            Ok(())
        })
    }

    /// Fills `to` from `offset` on, with zeros beyond the end. Returns how many bytes were before that.
    pub fn read(&mut self, segment: Segment, offset: u64, to: &mut [u8]) -> Result<usize> {
        let len = self.len(segment).saturating_sub(offset).min(to.len() as u64) as usize;
        let read = self.guard(|pages| {
            pieces(offset, len).try_for_each(|(page, start, part)| {
                pages.read_page(segment, page, start, &mut to[part])
            })
        });
        // What has failed its check is not passed on.
        to[if read.is_ok() { len } else { 0 }..].fill(0);
        read.map(|()| len)
    }

    /// Writes `from` at `offset`, extending the segment if need be.
    pub fn write(&mut self, segment: Segment, offset: u64, from: &[u8]) -> Result<()> {
        let end = offset.checked_add(from.len() as u64).ok_or(Error::TooLarge)?;
        if segment == Segment::DATA
            && let Err(error) = self.make_room(offset, from.len())
        {
            // A rollback also writes pages that have never changed, and must not fail for those.
            return self.holds(offset, from)?.then_some(()).ok_or(error);
        }
        if end > self.len(segment) {
            self.grow(segment, end)?;
        }
        self.has_changes |= segment.is_durable();
        self.guard(|pages| {
            pieces(offset, from.len()).try_for_each(|(page, start, part)| {
                pages.write_page(segment, page, start, &from[part])
            })
        })
    }

    /// Lends a page of the warm store, which stays there until the loan is dropped. Later writes do
    /// not change what was lent.
    ///
    /// Returns `None` unless the mode is [`Mode::Pinning`], the page exists, and some frame is not pinned.
    pub fn fetch(&mut self, segment: Segment, page: u32) -> Result<Option<Arc<PaddedPage>>> {
        if self.options.mode != Mode::Pinning || page >= self.maps[segment.0].pages() {
            return Ok(None);
        }
        let frame = self.guard(|pages| pages.frame_for(segment, page, &(0..PAGE_BYTES), true))?;
        Ok(frame.map(|index| self.warm[index].bytes().clone()))
    }

    /// Those now in force.
    pub fn options(&self) -> Options {
        self.options
    }

    /// Switches the mode, and resizes the warm store.
    pub fn reconfigure(&mut self, mode: Mode, warm_bytes: usize) -> Result<()> {
        let options = Options { mode, warm_bytes, ..self.options };
        self.check_memory(options, self.pages)?;
        self.options = options;
        self.guard(|pages| pages.evict_down_to(pages.capacity()))
    }

    /// Empties the warm store, and frees its memory.
    pub fn purge(&mut self) -> Result<()> {
        self.guard(|pages| pages.evict_down_to(0))
    }

    /// What memory is held, and how much has been paged.
    pub fn usage(&self) -> Usage {
        Usage {
            data_bytes: self.len(Segment::DATA),
            warm_bytes: self.warm.len * Warm::BYTES_PER_FRAME,
            map_bytes: self.pages * Map::BYTES_PER_PAGE,
            cold_reads: self.sealed.reads,
            cold_writes: self.sealed.writes,
        }
    }

    /// The error with which every call now fails, if there is one.
    pub fn failure(&self) -> Option<Error> {
        self.failure
    }

    /// Gives back the cold stores. What has not been committed is lost.
    pub fn close(self) -> [C; 2] {
        self.sealed.areas.map(|slots| slots.cold)
    }

    fn grow(&mut self, segment: Segment, bytes: u64) -> Result<()> {
        let added = (pages_of(bytes)? - self.maps[segment.0].pages()) as usize;
        self.check_memory(self.options, self.pages + added)?;
        if !segment.is_durable() {
            // Now, while only the writer is affected. Later it would be whoever evicts one of its pages.
            let temporary = self.temporary_pages() + added;
            self.sealed.slots(Area::Scratch).reserve(temporary).map_err(|_| Error::ScratchFull)?;
        }
        self.pages += added;
        self.guard(|pages| pages.maps[segment.0].resize(bytes))
    }

    fn temporary_pages(&self) -> usize {
        let durable = [Segment::DATA, Segment::LINEAGE].map(|segment| self.maps[segment.0].pages());
        self.pages - durable[0] as usize - durable[1] as usize
    }

    fn check_memory(&self, options: Options, pages: usize) -> Result<()> {
        let warm_bytes = if options.mode == Mode::Direct { 0 } else { options.warm_bytes };
        let fits = warm_bytes.saturating_add(pages * Map::BYTES_PER_PAGE) <= options.memory_bytes;
        fits.then_some(()).ok_or(Error::OutOfMemory)
    }

    fn guard<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.failure
            .map_or_else(|| work(self).inspect_err(|&error| self.failure = Some(error)), Err)
    }
}
