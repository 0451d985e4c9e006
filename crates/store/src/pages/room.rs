//! Room for the next commit is made at each write, where a full disk can still fail a statement alone.

use alloc::vec;

use super::sealed_store::Area;
use super::{Pages, Segment, pieces};
use crate::{Cold, Error, Result};

/// No tree has more levels, and none has more nodes than these and one for so many pages.
const MOST_LEVELS: usize = 5;
const PAGES_PER_NODE: usize = 100;
/// For the lineage, and for a last page that is cut short.
const SPARE_SLOTS: usize = 6;

impl<C: Cold> Pages<C> {
    /// Whether writes make room, as they do unless told otherwise. Those that are not meant to be committed
    /// by themselves can do without, and so leave the file as it is.
    pub fn set_makes_room(&mut self, makes_room: bool) {
        self.makes_room = makes_room;
    }

    /// Makes sure that a commit would have room if these bytes of the data were written.
    pub(super) fn make_room(&mut self, offset: u64, len: usize) -> Result<()> {
        let added = pieces(offset, len).filter(|&(page, ..)| !self.has_changed(page)).count();
        let changed = self.changed_pages + added;
        if added > 0 && self.makes_room {
            let pages = self.maps[Segment::DATA.0].pages() as usize + added;
            let nodes = (changed * MOST_LEVELS).min(pages / PAGES_PER_NODE + MOST_LEVELS);
            let slots = self.sealed.slots(Area::Durable);
            slots.reserve(changed + nodes + SPARE_SLOTS).map_err(|_| Error::Full)?;
        }
        self.changed_pages = changed;
        Ok(())
    }

    /// Whether this page of the data has been written since the last commit.
    pub(super) fn has_changed(&mut self, page: u32) -> bool {
        let map = &mut self.maps[Segment::DATA.0];
        if page >= map.pages() {
            return false;
        }
        let (entry, slots) = (map.entry(page), self.sealed.slots(Area::Durable));
        (entry.frame != 0 && self.warm[entry.frame].is_dirty)
            || entry.seal.slot().is_some_and(|slot| !slots.is_committed(slot))
    }

    /// Whether the data has these very `bytes` at `offset`.
    pub(super) fn holds(&mut self, offset: u64, bytes: &[u8]) -> Result<bool> {
        let mut own = vec![0; bytes.len()];
        Ok(self.read(Segment::DATA, offset, &mut own)? == bytes.len() && own == bytes)
    }
}
