//! Moves single pages between the stores.

use core::ops::Range;

use bytemuck::Zeroable;

use super::map::Entry;
use super::warm::Warm;
use super::{Pages, Segment};
use crate::{Cold, Mode, PAGE_BYTES, Result};

/// Even without a cache, pages that are used only in part stay for a moment. SQLite appends to its
/// journal four bytes at a time.
const LEAST_FRAMES: usize = 8;

impl<C: Cold> Pages<C> {
    pub(super) fn capacity(&self) -> usize {
        match self.options.mode {
            Mode::Direct => LEAST_FRAMES,
            _ => (self.options.warm_bytes / Warm::BYTES_PER_FRAME)
                .clamp(LEAST_FRAMES, u32::MAX as usize / 2),
        }
    }

    /// Copies `to.len()` bytes from `start` on.
    pub(super) fn read_page(
        &mut self,
        segment: Segment,
        page: u32,
        start: usize,
        to: &mut [u8],
    ) -> Result<()> {
        let part = start..start + to.len();
        if let Some(index) = self.frame_for(segment, page, &part, true)? {
            to.copy_from_slice(&self.warm[index].bytes()[part]);
            return Ok(());
        }
        let map = &mut self.maps[segment.0];
        match to.as_mut_array() {
            Some(whole) => self.sealed.get(map.area, &map.entry(page).seal, whole),
            None => {
                let mut whole = [0; PAGE_BYTES];
                self.sealed.get(map.area, &map.entry(page).seal, &mut whole)?;
                to.copy_from_slice(&whole[part]);
                Ok(())
            }
        }
    }

    pub(super) fn write_page(
        &mut self,
        segment: Segment,
        page: u32,
        start: usize,
        from: &[u8],
    ) -> Result<()> {
        let part = start..start + from.len();
        if let Some(index) = self.frame_for(segment, page, &part, from.len() < PAGE_BYTES)? {
            self.warm[index].bytes_mut()[part].copy_from_slice(from);
            self.warm.mark_dirty(index);
            return Ok(());
        }
        let map = &mut self.maps[segment.0];
        match from.as_array() {
            Some(whole) => self.sealed.put(map.area, map.seal_to_change(page), whole),
            None => {
                let mut whole = [0; PAGE_BYTES];
                self.sealed.get(map.area, &map.entry(page).seal, &mut whole)?;
                whole[part].copy_from_slice(from);
                self.sealed.put(map.area, map.seal_to_change(page), &whole)
            }
        }
    }

    /// The page's frame, unless it is to be reached directly, or all frames are pinned.
    pub(super) fn frame_for(
        &mut self,
        segment: Segment,
        page: u32,
        part: &Range<usize>,
        needs_bytes: bool,
    ) -> Result<Option<u32>> {
        match self.maps[segment.0].entry(page).frame {
            0 if self.options.mode == Mode::Direct && part.len() == PAGE_BYTES => Ok(None),
            0 => self.bring_in(segment, page, needs_bytes),
            index => {
                self.warm.touch(index);
                Ok(Some(index))
            }
        }
    }

    fn bring_in(&mut self, segment: Segment, page: u32, needs_bytes: bool) -> Result<Option<u32>> {
        if self.warm.len >= self.capacity() {
            let Some(victim) = self.warm.oldest_unpinned() else { return Ok(None) };
            self.evict(victim)?;
        }
        let (index, map) = (self.warm.add(segment, page), &mut self.maps[segment.0]);
        map.entry(page).frame = index;
        if needs_bytes {
            self.sealed.get(map.area, &map.entry(page).seal, self.warm[index].bytes_mut())?;
        }
        Ok(Some(index))
    }

    pub(super) fn clean(&mut self, index: u32) -> Result<()> {
        let frame = &mut self.warm[index];
        if core::mem::take(&mut frame.is_dirty) {
            let map = &mut self.maps[frame.segment.0];
            self.sealed.put(map.area, map.seal_to_change(frame.page), frame.bytes())?;
        }
        Ok(())
    }

    fn evict(&mut self, index: u32) -> Result<()> {
        self.clean(index)?;
        let frame = &self.warm[index];
        self.maps[frame.segment.0].entry(frame.page).frame = 0;
        self.warm.remove(index);
        Ok(())
    }

    /// Even pinned pages go; their holders keep what they have.
    pub(super) fn evict_down_to(&mut self, frames: usize) -> Result<()> {
        while self.warm.len > frames {
            self.evict(self.warm.oldest())?;
        }
        self.warm.shrink();
        Ok(())
    }

    /// Makes it a page of zeros, which is in neither store.
    pub(super) fn discard(&mut self, segment: Segment, page: u32) {
        if segment == Segment::DATA && self.has_changed(page) {
            self.changed_pages = self.changed_pages.saturating_sub(1);
        }
        let map = &mut self.maps[segment.0];
        self.sealed.release(map.area, map.seal_to_change(page));
        let Entry { frame, .. } = core::mem::replace(map.entry(page), Entry::zeroed());
        if frame != 0 {
            self.warm.remove(frame);
        }
    }
}
