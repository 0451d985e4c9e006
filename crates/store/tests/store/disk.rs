//! A cold store that remembers what has not been synced, and can fail.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};

use sealstone_store::sqlite::{AnyPages, Connection, Database};
use sealstone_store::{Cold, Error, Key, Options, PAGE_BYTES, Page, Pages, Result};

use crate::Random;

#[derive(Clone, Default)]
pub(crate) struct Disk(Arc<Mutex<State>>);

#[derive(Default)]
pub(crate) struct State {
    pub(crate) pages: Vec<Page>,
    /// Each write since the last sync, with what it has replaced.
    unsynced: Vec<(usize, Page)>,
    /// The writes, resizes and syncs that will still succeed. The next write is torn.
    pub(crate) life: Option<usize>,
    /// The most slots that it can grow to.
    pub(crate) room: Option<u32>,
    /// Whether any write has held this.
    pub(crate) watched: Option<(&'static [u8], bool)>,
}

pub(crate) fn key() -> Key {
    Key::of(&[7; 32])
}

pub(crate) fn fresh() -> [u8; 32] {
    static COUNT: AtomicU64 = AtomicU64::new(0);
    COUNT.fetch_add(1, Relaxed).to_le_bytes().repeat(4).try_into().unwrap()
}

impl Disk {
    pub(crate) fn of(pages: Vec<Page>) -> Self {
        Self(Arc::new(State { pages, ..State::default() }.into()))
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    pub(crate) fn copy(&self) -> Self {
        Self::of(self.state().pages.clone())
    }

    /// What a loss of power could leave: of what was not synced, any sector in any of its versions.
    pub(crate) fn after_blackout(&self, random: &mut Random) -> Self {
        let state = self.state();
        let mut pages = state.pages.clone();
        for (slot, old) in state.unsynced.iter().rev().filter(|(slot, _)| *slot < state.pages.len())
        {
            let lost = [0..0, 0..PAGE_BYTES, 512..PAGE_BYTES, 0..1024][random.below(4)].clone();
            pages[*slot][lost.clone()].copy_from_slice(&old[lost]);
        }
        Self::of(pages)
    }

    /// Creates a store if there is nothing yet.
    pub(crate) fn pages_with(&self, scratch: Self, options: Options) -> Result<AnyPages> {
        let stores = [self.clone(), scratch].map(|disk| Box::new(disk) as Box<dyn Cold + Send>);
        let start = if self.slots() == 0 { Pages::create } else { Pages::open };
        start(stores, &key(), &fresh(), options)
    }

    pub(crate) fn pages(&self, options: Options) -> Result<AnyPages> {
        self.pages_with(Self::default(), options)
    }

    pub(crate) fn database(&self, options: Options) -> Database {
        Database::new(self.pages(options).unwrap(), Key::of(&fresh()), true).unwrap()
    }

    /// With SQLite's own cache as small as the warm store can be, so that it spills.
    pub(crate) fn connect(&self, options: Options, is_sole: bool) -> Connection {
        let mut connection = self.database(options).connect(is_sole).unwrap();
        crate::script(&mut connection, "PRAGMA cache_size = 5");
        connection
    }
}

impl State {
    fn age(&mut self) -> Result<()> {
        self.life = self.life.map(|life| life.checked_sub(1).ok_or(Error::Cold)).transpose()?;
        Ok(())
    }
}

impl Cold for Disk {
    fn slots(&self) -> u32 {
        self.state().pages.slots()
    }

    fn resize(&mut self, slots: u32) -> Result<()> {
        let state = &mut *self.state();
        if state.room.is_some_and(|room| slots > room) {
            return Err(Error::Cold);
        }
        state.age().and_then(|()| Cold::resize(&mut state.pages, slots))
    }

    fn read(&mut self, slot: u32, page: &mut Page) -> Result<()> {
        self.state().pages.read(slot, page)
    }

    fn write(&mut self, slot: u32, page: &Page) -> Result<()> {
        let (state, slot) = (&mut *self.state(), slot as usize);
        if let Some((marker, is_seen @ false)) = &mut state.watched {
            *is_seen = page.windows(marker.len()).any(|bytes| bytes == *marker);
        }
        state.unsynced.push((slot, state.pages[slot]));
        let aged = state.age();
        let len = if aged.is_ok() { PAGE_BYTES } else { 100 };
        state.pages[slot][..len].copy_from_slice(&page[..len]);
        aged
    }

    fn sync(&mut self) -> Result<()> {
        let state = &mut *self.state();
        state.age().map(|()| state.unsynced.clear())
    }
}
