//! Partitions rows by ranges of their keys, which come from a sample.
//!
//! Rows that tie are told apart by their positions, so no key is too frequent to be split. Only
//! the partition of a window is never split.

use alloc::vec::Vec;

use sealstone_columnar::{Chunk, Growing};
use sealstone_operators::Context;

use super::order::compare_rows;
use super::{Sorting, bytes_to_sort};
use crate::Result;
use crate::run::partition::{MAX_PARTITIONS, Partitions, assign};
use crate::run::spool::{Piece, Spool};

const SAMPLES_PER_PARTITION: usize = 16;

/// The rows at which partitions start, in order.
struct Splitters {
    sample: Chunk,
    /// Each with its row in the sample, and its position among all rows.
    rows: Vec<(usize, usize)>,
}

impl Sorting<'_> {
    pub(super) fn partition(&self, spool: Spool, context: &Context<'_>) -> Result<Partitions> {
        let execution = self.execution;
        let count = (2 * bytes_to_sort(&spool))
            .div_ceil(self.partition_bytes())
            .next_power_of_two()
            .clamp(2, MAX_PARTITIONS);
        let splitters = self.splitters(&spool, count, context)?;
        let firsts = Vec::from_iter(first_rows(&spool.pieces));
        let parts = execution.map(
            context,
            spool.pieces.into_iter().zip(firsts),
            |worker, (piece, first)| {
                let (chunk, mut assignment) =
                    (execution.store.get(&piece)?, Growing::new(context.memory())?);
                drop(piece);
                let partition = |row: usize| {
                    splitters.rows.partition_point(|&(sampled, position)| {
                        let compare =
                            |keys| compare_rows(keys, (&splitters.sample, sampled), (&chunk, row));
                        match self.binding_keys() {
                            Some(keys) => compare(keys).is_le(),
                            None => compare(&self.keys).then(position.cmp(&(first + row))).is_le(),
                        }
                    }) as u32
                };
                assign((0..chunk.rows).map(partition), &mut assignment)?;
                let mut partitions = Partitions::new(count);
                partitions.add(chunk, &assignment, worker, execution).map(|()| partitions)
            },
        )?;
        Ok(Partitions::merge(parts, count))
    }

    fn splitters(&self, spool: &Spool, count: usize, context: &Context<'_>) -> Result<Splitters> {
        let (execution, step) =
            (self.execution, (spool.rows() / (count * SAMPLES_PER_PARTITION)).max(1));
        let samples = execution.map(
            context,
            spool.pieces.iter().zip(first_rows(&spool.pieces)),
            |worker, (piece, first)| {
                let rows = Vec::from_iter(
                    ((first.next_multiple_of(step) - first) as u32..piece.rows as u32)
                        .step_by(step),
                );
                let sample = execution.store.get(piece)?.take(
                    &rows,
                    &worker.evaluator.pool,
                    &execution.serial,
                )?;
                execution.store.put(sample)
            },
        )?;
        let sample = execution.concatenate(samples, self.width, context)?;
        let order = self.order(&sample, context)?;
        let rows = (1..count).filter_map(|partition| order.get(partition * sample.rows / count));
        Ok(Splitters {
            rows: rows.map(|row| (row.payload as usize, row.payload as usize * step)).collect(),
            sample,
        })
    }
}

/// The position of each piece's first row.
fn first_rows(pieces: &[Piece]) -> impl Iterator<Item = usize> {
    pieces.iter().scan(0, |first, piece| Some(core::mem::replace(first, *first + piece.rows)))
}
