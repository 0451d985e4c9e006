//! Splits stored rows into partitions, each of which can then be worked on alone.

use alloc::vec;
use alloc::vec::Vec;

use sealstone_columnar::{Chunk, Growing};
use sealstone_operators::Tuple;
use sealstone_operators::batch::partition;

use super::spool::Spool;
use super::{Execution, Worker};
use crate::Result;

/// With more, the part of a chunk that each gets would be too small.
pub(super) const MAX_PARTITIONS: usize = 256;

/// The spool of each partition. Their number is a power of two.
pub(super) struct Partitions(pub(super) Vec<Spool>);

/// For each row of a chunk, a key whose lowest bits are its partition, and the row's own number.
pub(super) type Assignment = Growing<Tuple<u32>>;

/// The key of a hash at the `level` of a recursion. Hash tables use the other half.
#[inline]
pub(super) fn key_of(hash: u64, level: u32) -> u32 {
    ((hash >> 32) as u32).rotate_right(8 * level)
}

pub(super) fn assign(keys: impl ExactSizeIterator<Item = u32>, to: &mut Assignment) -> Result<()> {
    let first = to.len() as u32;
    let tuples = to.append(keys.len())?;
    tuples
        .iter_mut()
        .zip(keys)
        .zip(first..)
        .for_each(|((to, key), payload)| *to = Tuple { key, payload });
    Ok(())
}

impl Partitions {
    pub(super) fn new(count: usize) -> Self {
        Self((0..count).map(|_| Spool::default()).collect())
    }

    /// All of `parts`, each partition with its rows in the order of those.
    pub(super) fn merge(parts: impl IntoIterator<Item = Self>, count: usize) -> Self {
        let mut all = Self::new(count);
        parts.into_iter().for_each(|part| all.extend(part));
        all
    }

    pub(super) fn extend(&mut self, later: Self) {
        self.0.iter_mut().zip(later.0).for_each(|(own, later)| own.pieces.extend(later.pieces));
    }

    pub(super) fn has_spilled(&self) -> bool {
        self.0.iter().any(Spool::has_spilled)
    }

    /// Adds the rows of `chunk`, which keep their order.
    pub(super) fn add(
        &mut self,
        chunk: Chunk,
        assignment: &[Tuple<u32>],
        worker: &Worker<'_>,
        execution: &Execution<'_>,
    ) -> Result<()> {
        let mut ends = vec![0; self.0.len()];
        let mut keep = |partition: usize, chunk| {
            execution.store.put(chunk).map(|piece| self.0[partition].pieces.push(piece))
        };
        if let [_] = ends[..] {
            return keep(0, chunk);
        }
        let mut tuples = execution.memory().buffer(assignment.len())?;
        partition(
            worker.evaluator.isa,
            execution.settings.unroll,
            assignment,
            &mut tuples,
            &mut ends,
        );
        let mut rows = execution.memory().buffer(tuples.len())?;
        rows.iter_mut().zip(&*tuples).for_each(|(row, tuple)| *row = tuple.payload);
        let mut start = 0;
        for (partition, end) in ends.into_iter().map(|end| end as usize).enumerate() {
            if end > start {
                keep(
                    partition,
                    chunk.take(&rows[start..end], &worker.evaluator.pool, &execution.serial)?,
                )?;
            }
            start = end;
        }
        Ok(())
    }
}
