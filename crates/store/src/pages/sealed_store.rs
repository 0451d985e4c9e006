//! The cold stores, as places to put a page and get a seal for it.

use alloc::boxed::Box;

use super::seals::{Seal, Sealer};
use super::slots::Slots;
use crate::{Cold, Error, PAGE_BYTES, Page, Result};

/// One of the two cold stores.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Area {
    Durable,
    Scratch,
}

pub(super) struct SealedPageStore<C> {
    pub(super) sealer: Sealer,
    pub(super) areas: [Slots<C>; 2],
    /// A page is sealed here, out of the host's reach, and only then copied out.
    buffer: Box<Page>,
    pub(super) reads: u64,
    pub(super) writes: u64,
}

impl<C: Cold> SealedPageStore<C> {
    pub(super) fn new(stores: [C; 2], sealer: Sealer) -> Self {
        Self {
            sealer,
            areas: stores.map(Slots::new),
            buffer: Box::new([0; PAGE_BYTES]),
            reads: 0,
            writes: 0,
        }
    }

    pub(super) fn slots(&mut self, area: Area) -> &mut Slots<C> {
        &mut self.areas[area as usize]
    }

    pub(super) fn get(&mut self, area: Area, seal: &Seal, page: &mut Page) -> Result<()> {
        let Some(slot) = seal.slot() else {
            page.fill(0);
            return Ok(());
        };
        self.reads += 1;
        self.areas[area as usize].cold.read(slot, page)?;
        self.sealer.open_page(seal, page).map_err(|_| Error::Altered(slot))
    }

    /// Makes `seal` that of `page`. The version that it had is overwritten, unless it is committed.
    pub(super) fn put(&mut self, area: Area, seal: &mut Seal, page: &Page) -> Result<()> {
        let slots = &mut self.areas[area as usize];
        let slot = match seal.slot() {
            Some(slot) if !slots.is_committed(slot) => slot,
            old => {
                old.inspect(|&old| slots.release(old));
                slots.allocate()?
            }
        };
        *self.buffer = *page;
        *seal = self.sealer.seal_page(&mut *self.buffer);
        seal.set_slot(slot);
        self.writes += 1;
        slots.cold.write(slot, &self.buffer)
    }

    pub(super) fn release(&mut self, area: Area, seal: &Seal) {
        seal.slot().inspect(|&slot| self.slots(area).release(slot));
    }

    /// Moves a durable page to a lower slot, unopened, if it is at `limit` or beyond and one is free.
    pub(super) fn lower(&mut self, seal: &mut Seal, limit: u32) -> Result<()> {
        let slots = &mut self.areas[Area::Durable as usize];
        let free = slots.next_free()?;
        let Some(old) = seal.slot().filter(|&old| old >= limit && old > free) else {
            return Ok(());
        };
        slots.cold.read(old, &mut self.buffer)?;
        slots.cold.write(free, &self.buffer)?;
        slots.release(old);
        seal.set_slot(free);
        slots.take(free)
    }
}
