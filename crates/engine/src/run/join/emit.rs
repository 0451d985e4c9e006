//! Hands row ids to the caller in bounded batches.

use sealstone_operators::join::Sink;
use sealstone_operators::{Buffer, Key, Memory, Result};

use crate::NO_ROW;

/// The most row ids in one batch.
pub const MAX_BATCH_IDS: usize = 128 << 10;

/// Takes a batch of whole rows: each a row id in the left table and, if the result has both, one in
/// the right. Several workers call it at once. An error ends the command.
pub type Emit<'a> = &'a (dyn Fn(&[u32]) -> Result<()> + Sync);

pub(super) struct Emitter<'a> {
    /// The ids of a row.
    width: usize,
    emit: Emit<'a>,
    memory: &'a Memory,
    /// Reserved on the first row, which most workers of a small join never see.
    batch: Option<Buffer<u32>>,
    len: usize,
    rows: u64,
}

impl<'a> Emitter<'a> {
    pub(super) fn new(has_right: bool, emit: Emit<'a>, memory: &'a Memory) -> Self {
        Self { width: 1 + usize::from(has_right), emit, memory, batch: None, len: 0, rows: 0 }
    }

    fn extend(&mut self, rows: impl ExactSizeIterator<Item = [u32; 2]>) -> Result<()> {
        let batch = &mut **match &mut self.batch {
            Some(batch) => batch,
            absent => absent.insert(self.memory.buffer(MAX_BATCH_IDS)?),
        };
        self.rows += rows.len() as u64;
        for ids in rows {
            if self.len + ids.len() > batch.len() {
                (self.emit)(&batch[..self.len])?;
                self.len = 0;
            }
            batch[self.len..][..ids.len()].copy_from_slice(&ids);
            self.len += self.width;
        }
        Ok(())
    }

    /// Emits what is left, and returns the number of all rows emitted.
    pub(super) fn finish(self) -> Result<u64> {
        if let Some(batch) = self.batch.filter(|_| self.len > 0) {
            (self.emit)(&batch[..self.len])?;
        }
        Ok(self.rows)
    }
}

impl<K: Key> Sink<K> for Emitter<'_> {
    fn pairs(&mut self, left: &[K], right: &[K]) -> Result<()> {
        self.extend(left.iter().zip(right).map(|(&l, &r)| [l.into() as u32, r.into() as u32]))
    }

    fn lone(&mut self, left: &[K]) -> Result<()> {
        self.extend(left.iter().map(|&left| [left.into() as u32, NO_ROW]))
    }
}
