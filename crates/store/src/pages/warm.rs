//! The warm store: plain pages inside the enclave, in the order of their last use.

use alloc::sync::Arc;
use alloc::vec;
use alloc::vec::Vec;
use core::ops::{Deref, Index, IndexMut};

use super::Segment;
use crate::{PAGE_BYTES, Page};

/// The head of the ring of frames. It holds no page.
const HEAD: u32 = 0;

/// SQLite may read a little beyond a page that is corrupt, and so leaves this much after those that it maps.
const SLACK_BYTES: usize = 256;

/// A page of the warm store, and zeros after it, so that it can be lent to SQLite.
#[derive(Clone, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct PaddedPage {
    page: Page,
    slack: [u8; SLACK_BYTES],
}

impl Deref for PaddedPage {
    type Target = Page;

    fn deref(&self) -> &Page {
        &self.page
    }
}

pub(super) struct Frame {
    pub(super) segment: Segment,
    pub(super) page: u32,
    pub(super) is_dirty: bool,
    /// Whether it is in `unsaved`.
    is_listed: bool,
    newer: u32,
    older: u32,
    /// It is pinned for as long as this is shared.
    bytes: Option<Arc<PaddedPage>>,
}

impl Frame {
    const EMPTY: Self = Self {
        segment: Segment::DATA,
        page: 0,
        is_dirty: false,
        is_listed: false,
        newer: HEAD,
        older: HEAD,
        bytes: None,
    };

    pub(super) fn bytes(&self) -> &Arc<PaddedPage> {
        self.bytes.as_ref().expect("the frame is in use")
    }

    /// Whoever has pinned the page keeps it as it was.
    pub(super) fn bytes_mut(&mut self) -> &mut Page {
        &mut Arc::make_mut(self.bytes.as_mut().expect("the frame is in use")).page
    }
}

pub(super) struct Warm {
    frames: Vec<Frame>,
    /// Frames outside the ring. Those that still have their memory are last.
    free: Vec<u32>,
    /// Frames that may hold a change which the next commit needs.
    unsaved: Vec<u32>,
    /// The number in the ring.
    pub(super) len: usize,
}

impl Warm {
    /// With the counts of its `Arc`, the allocator's header, and lists that are half empty.
    pub(super) const BYTES_PER_FRAME: usize =
        size_of::<PaddedPage>() + 32 + 2 * (size_of::<Frame>() + 8);

    pub(super) fn new() -> Self {
        Self { frames: vec![Frame::EMPTY], free: Vec::new(), unsaved: Vec::new(), len: 0 }
    }

    /// A clean frame, whose bytes are stale.
    pub(super) fn add(&mut self, segment: Segment, page: u32) -> u32 {
        let index = self.free.pop().unwrap_or_else(|| {
            self.frames.push(Frame::EMPTY);
            self.frames.len() as u32 - 1
        });
        let frame = &mut self[index];
        (frame.segment, frame.page) = (segment, page);
        frame.bytes.get_or_insert_with(|| {
            Arc::new(PaddedPage { page: [0; PAGE_BYTES], slack: [0; SLACK_BYTES] })
        });
        self.len += 1;
        self.link(index);
        index
    }

    pub(super) fn remove(&mut self, index: u32) {
        self.unlink(index);
        self[index].is_dirty = false;
        self.free.push(index);
        self.len -= 1;
    }

    /// Gives back the memory of the frames that are not in use.
    pub(super) fn shrink(&mut self) {
        self.free.iter().for_each(|&index| self.frames[index as usize].bytes = None);
    }

    pub(super) fn touch(&mut self, index: u32) {
        self.unlink(index);
        self.link(index);
    }

    pub(super) fn oldest(&self) -> u32 {
        self[HEAD].newer
    }

    pub(super) fn oldest_unpinned(&self) -> Option<u32> {
        let ring = core::iter::successors(Some(self.oldest()), |&index| Some(self[index].newer));
        ring.take(self.len).find(|&index| Arc::strong_count(self[index].bytes()) == 1)
    }

    pub(super) fn mark_dirty(&mut self, index: u32) {
        let frame = &mut self[index];
        frame.is_dirty = true;
        if frame.segment.is_durable() && !frame.is_listed {
            frame.is_listed = true;
            self.unsaved.push(index);
        }
    }

    /// The dirty frames of durable segments, in the order of their pages.
    pub(super) fn take_unsaved(&mut self) -> Vec<u32> {
        let mut unsaved = core::mem::take(&mut self.unsaved);
        unsaved.iter().for_each(|&index| self[index].is_listed = false);
        unsaved.retain(|&index| self[index].is_dirty && self[index].segment.is_durable());
        unsaved.sort_unstable_by_key(|&index| self[index].page);
        unsaved
    }

    fn link(&mut self, index: u32) {
        let newest = self[HEAD].older;
        (self[index].newer, self[index].older) = (HEAD, newest);
        self[newest].newer = index;
        self[HEAD].older = index;
    }

    fn unlink(&mut self, index: u32) {
        let Frame { newer, older, .. } = self[index];
        self[newer].older = older;
        self[older].newer = newer;
    }
}

impl Index<u32> for Warm {
    type Output = Frame;

    fn index(&self, index: u32) -> &Frame {
        &self.frames[index as usize]
    }
}

impl IndexMut<u32> for Warm {
    fn index_mut(&mut self, index: u32) -> &mut Frame {
        &mut self.frames[index as usize]
    }
}
