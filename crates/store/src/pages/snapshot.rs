//! Copies of a commit, which are made while others go on committing.
//!
//! A snapshot pins the commit's slots, and walks its trees depth first, checking each page. A sealed copy
//! gets each page and then its node in the next slot, so it has no gaps. Its header comes last.

use alloc::sync::Arc;
use alloc::vec::Vec;

use sealstone_protocol::store::CopyKind;

use super::Pages;
use super::header::{COPIES, NO_GRANT, Root};
use super::map::{FANOUT, level_lengths, pages_of, seals_in};
use super::sealed_store::{Area, SealedPageStore};
use super::seals::{Seal, Sealer};
use crate::{Cold, PAGE_BYTES, Page, Result};

/// A copy that is under way. Until it is dropped, the file keeps its commit beside the later ones.
pub struct Snapshot {
    _pin: Arc<()>,
    /// The copy's. A tree has its old seal until it has been copied.
    root: Root,
    /// Without one, the copy is the data alone, in the clear.
    sealer: Option<Sealer>,
    /// The tree that is being copied, and how many of its pages have been.
    tree: usize,
    pages: u32,
    /// The nodes from its root down, each with the number of its children that have been copied.
    path: Vec<(Page, usize)>,
    /// Where the next page goes.
    offset: u64,
    has_header: bool,
}

impl<C: Cold> Pages<C> {
    /// Begins a copy of the last commit. `random` is as for [`create`](Self::create).
    ///
    /// A sealed copy has the tokens of the original, and names no sealed grant.
    pub fn snapshot(&mut self, kind: &CopyKind, random: &[u8; 32]) -> Snapshot {
        let key = match kind {
            CopyKind::Backup => Some(&self.sealed.sealer.key),
            CopyKind::Rekeyed(key) => Some(key),
            CopyKind::Plain => None,
        };
        let sealer = key.map(|key| Sealer::new(key, random, self.options.protection));
        Snapshot {
            _pin: self.sealed.slots(Area::Durable).pin(),
            root: Root { grant: NO_GRANT, ..self.root },
            tree: 0,
            pages: 0,
            path: Vec::new(),
            offset: sealer.as_ref().map_or(0, |_| u64::from(COPIES) * PAGE_BYTES as u64),
            has_header: sealer.is_none(),
            sealer,
        }
    }

    /// Fills `piece` with the next `pages` of a snapshot of these, and returns their offset in the copy.
    /// It is left empty once the copy is whole.
    pub fn copy(&mut self, from: &mut Snapshot, pages: usize, piece: &mut Vec<u8>) -> Result<u64> {
        piece.clear();
        let offset = from.offset;
        while piece.len() < pages * PAGE_BYTES && from.has_more() {
            self.guard(|own| from.step(&mut own.sealed, piece))?;
        }
        match &mut from.sealer {
            Some(sealer) if piece.is_empty() && !from.has_header => {
                from.root.slots = ((offset / PAGE_BYTES as u64) as u32).to_le_bytes();
                piece.extend(from.root.seal(sealer).repeat(COPIES as usize));
                from.has_header = true;
                Ok(0)
            }
            _ => Ok(offset),
        }
    }
}

impl Snapshot {
    fn has_more(&self) -> bool {
        self.tree < if self.sealer.is_some() { self.root.trees.len() } else { 1 }
    }

    /// Enters a node, copies a page, or leaves a node.
    fn step<C: Cold>(&mut self, from: &mut SealedPageStore<C>, piece: &mut Vec<u8>) -> Result<()> {
        let bytes = u64::from_le_bytes(self.root.trees[self.tree].bytes);
        let pages = pages_of(bytes)?;
        let is_whole = |(_, done): &mut (Page, usize)| *done == FANOUT || self.pages == pages;
        let mut page = [0; PAGE_BYTES];
        if let Some((node, _)) = self.path.pop_if(is_whole) {
            page = node;
        } else {
            from.get(Area::Durable, self.next_seal(), &mut page)?;
            if self.path.len() < level_lengths(pages).count() {
                self.path.push((page, 0));
                return Ok(());
            }
            self.pages += 1;
            if self.sealer.is_none() {
                let len = (bytes - self.offset).min(PAGE_BYTES as u64);
                piece.extend(&page[..len as usize]);
                self.offset += len;
            }
        }
        if let Some(sealer) = &mut self.sealer {
            let mut seal = sealer.seal_page(&mut page);
            seal.set_slot((self.offset / PAGE_BYTES as u64) as u32);
            *self.next_seal() = seal;
            piece.extend(&page);
            self.offset += PAGE_BYTES as u64;
        }
        match self.path.last_mut() {
            Some((_, done)) => *done += 1,
            None => (self.tree, self.pages) = (self.tree + 1, 0),
        }
        Ok(())
    }

    /// That of the child at which the walk stands.
    fn next_seal(&mut self) -> &mut Seal {
        match self.path.last_mut() {
            Some((node, done)) => &mut seals_in(node)[*done],
            None => &mut self.root.trees[self.tree].seal,
        }
    }
}
