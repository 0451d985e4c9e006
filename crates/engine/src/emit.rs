//! Hands a plan's rows to the caller in bounded batches.

use sealstone_operators::join::Sink;
use sealstone_operators::{Buffer, Key, Memory, Result};

use crate::NO_ROW;
use crate::relation::Part;

/// The most row ids in one batch.
pub const MAX_BATCH_IDS: usize = 128 << 10;

/// Takes a batch of whole rows, each a row id in every table that the plan covers. Several workers
/// call it at once. An error ends the plan.
pub type Emit<'a> = &'a (dyn Fn(&[u32]) -> Result<()> + Sync);

/// Translates positions in a left and a right relation into row ids, and batches them.
pub(crate) struct Emitter<'a> {
    parts: [&'a [Part]; 2],
    emit: Emit<'a>,
    memory: &'a Memory,
    /// Reserved on the first row, which most workers of a small join never see.
    batch: Option<Buffer<u32>>,
    len: usize,
    rows: u64,
}

impl<'a> Emitter<'a> {
    pub(crate) fn new(parts: [&'a [Part]; 2], emit: Emit<'a>, memory: &'a Memory) -> Self {
        Self { parts, emit, memory, batch: None, len: 0, rows: 0 }
    }

    pub(crate) fn extend(&mut self, rows: impl Iterator<Item = [u32; 2]>) -> Result<()> {
        let batch = &mut **match &mut self.batch {
            Some(batch) => batch,
            absent => absent.insert(self.memory.buffer(MAX_BATCH_IDS)?),
        };
        let width = self.parts[0].len() + self.parts[1].len();
        for positions in rows {
            if self.len + width > batch.len() {
                (self.emit)(&batch[..self.len])?;
                self.len = 0;
            }
            for (parts, position) in self.parts.into_iter().zip(positions) {
                for part in parts {
                    batch[self.len] = part.id(position);
                    self.len += 1;
                }
            }
            self.rows += 1;
        }
        Ok(())
    }

    /// Emits what is left, and returns the number of all rows emitted.
    pub(crate) fn finish(self) -> Result<u64> {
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
