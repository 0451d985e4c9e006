//! Where pages lie while they are not in use.

use alloc::boxed::Box;
use alloc::vec::Vec;

use crate::{Error, Result};

/// The unit of paging, and SQLite's default.
pub const PAGE_BYTES: usize = 4096;

/// The bytes of a page.
pub type Page = [u8; PAGE_BYTES];

/// An array of slots for pages, which is trusted with nothing.
///
/// Commits are durable if what was written before a [`sync`](Self::sync) survives a crash, and if a
/// crash spoils no slot but those written since.
pub trait Cold {
    /// How many slots there are.
    fn slots(&self) -> u32;

    /// Changes that.
    fn resize(&mut self, slots: u32) -> Result<()>;

    /// Copies from a slot that exists.
    fn read(&mut self, slot: u32, page: &mut Page) -> Result<()>;

    /// Copies to a slot that exists.
    fn write(&mut self, slot: u32, page: &Page) -> Result<()>;

    /// Returns once all that has been written is durable.
    fn sync(&mut self) -> Result<()>;
}

impl Cold for Vec<Page> {
    fn slots(&self) -> u32 {
        self.len().try_into().unwrap_or(u32::MAX)
    }

    fn resize(&mut self, slots: u32) -> Result<()> {
        let more = (slots as usize).saturating_sub(self.len());
        self.try_reserve(more).map_err(|_| Error::Cold)?;
        self.resize(slots as usize, [0; PAGE_BYTES]);
        Ok(())
    }

    fn read(&mut self, slot: u32, page: &mut Page) -> Result<()> {
        *page = self[slot as usize];
        Ok(())
    }

    fn write(&mut self, slot: u32, page: &Page) -> Result<()> {
        self[slot as usize] = *page;
        Ok(())
    }

    fn sync(&mut self) -> Result<()> {
        Ok(())
    }
}

impl<C: Cold + ?Sized> Cold for Box<C> {
    fn slots(&self) -> u32 {
        (**self).slots()
    }

    fn resize(&mut self, slots: u32) -> Result<()> {
        (**self).resize(slots)
    }

    fn read(&mut self, slot: u32, page: &mut Page) -> Result<()> {
        (**self).read(slot, page)
    }

    fn write(&mut self, slot: u32, page: &Page) -> Result<()> {
        (**self).write(slot, page)
    }

    fn sync(&mut self) -> Result<()> {
        (**self).sync()
    }
}
