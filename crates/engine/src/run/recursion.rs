//! `WITH RECURSIVE`. Each round is an ordinary run of a plan, which reads the round before.

use alloc::format;
use alloc::sync::Arc;
use alloc::vec::Vec;

use sealstone_sql::expr::{ColumnId, Expr};
use sealstone_sql::plan::Plan;

use super::aggregate::Groups;
use super::collect::{ChunkBuilder, MAX_CHUNK_ROWS};
use super::key_filter::KeyFilters;
use super::pipeline::{Layout, Pipeline, in_order};
use super::spool::{Spool, SpoolScan};
use super::{Execution, Worker};
use crate::evaluate::Batch;
use crate::{Error, Result};

/// A row for each hour of ten years fits in these, and a cycle in the data is noticed soon.
const MAX_ROUNDS: usize = 100_000;
const MAX_ROWS: usize = 1_000_000_000;

/// Stores rows in chunks of the usual size, however few come at a time.
struct Appender<'e> {
    builder: ChunkBuilder,
    spool: Spool,
    execution: &'e Execution<'e>,
}

impl<'e> Appender<'e> {
    fn new(width: usize, execution: &'e Execution<'e>) -> Result<Self> {
        Ok(Self {
            builder: ChunkBuilder::new(width, execution)?,
            spool: Spool::default(),
            execution,
        })
    }

    fn append(&mut self, exprs: &[Expr], batch: &Batch<'_>, worker: &Worker<'_>) -> Result<()> {
        self.builder.append(exprs, batch, worker)?;
        let is_full = self.builder.rows >= MAX_CHUNK_ROWS
            || self.builder.bytes() >= self.execution.task_bytes;
        if is_full { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        let chunk = self.builder.finish(self.execution)?;
        self.spool.pieces.extend(chunk.map(|chunk| self.execution.store.put(chunk)).transpose()?);
        Ok(())
    }

    /// The rows since the last call.
    fn take(&mut self) -> Result<Spool> {
        self.flush().map(|()| core::mem::take(&mut self.spool))
    }
}

/// Keeps the rows of `batch` whose `exprs` have not been `seen`.
fn keep_new(
    seen: &mut Groups,
    exprs: &[Expr],
    batch: &mut Batch<'_>,
    worker: &Worker<'_>,
) -> Result<()> {
    let (evaluator, known) = (&worker.evaluator, seen.len());
    let groups = seen.find(evaluator.evaluate_all(exprs, batch)?, batch.len(), evaluator)?;
    let mut is_unclaimed = evaluator.pool.filled(seen.len() - known, 1_u8)?;
    let is_first = groups.iter().map(|&group| {
        (group as usize).checked_sub(known).map_or(0, |new| core::mem::take(&mut is_unclaimed[new]))
    });
    batch.keep(&evaluator.pool.positions(&evaluator.pool.collect(is_first)?, 1)?);
    Ok(())
}

impl Execution<'_> {
    pub(super) fn open_recursion<'e>(
        &'e self,
        plan: &'e Plan,
        columns: &[ColumnId],
        rows: &[Vec<Expr>],
        is_distinct: bool,
    ) -> Result<Pipeline<'e>> {
        let (id, width, meter) = (columns[0], columns.len(), self.meter(plan));
        let stored = Layout::of(in_order(columns)).bind_all(&self.columns(columns));
        let (worker, dependent) = (self.worker(), self.query.ctes_within(id));
        let mut seen =
            is_distinct.then(|| Groups::new(width, self.task_bytes, self.settings)).transpose()?;
        let (mut all, mut new, mut room) =
            (Appender::new(width, self)?, Appender::new(width, self)?, MAX_ROWS);
        for round in 0..=MAX_ROUNDS {
            let input = usize::from(round > 0);
            let pipeline = self.open(&plan.inputs[input], KeyFilters::default())?;
            let mut found = self.collect(pipeline, &rows[input], room + 1, meter)?;
            room = room.checked_sub(found.rows()).ok_or_else(|| runaway(MAX_ROWS, "rows"))?;
            for piece in &found.pieces {
                Batch::for_each_run(
                    &self.store.get(piece)?,
                    0..piece.rows,
                    &worker.evaluator.pool,
                    |batch| {
                        self.check()?;
                        if let Some(seen) = &mut seen {
                            keep_new(seen, &stored, batch, &worker)?;
                            if batch.len() == 0 {
                                return Ok(());
                            }
                            new.append(&stored, batch, &worker)?;
                        }
                        all.append(&stored, batch, &worker)
                    },
                )?;
            }
            if is_distinct {
                found = new.take()?;
            }
            self.ctes.lock().retain(|index, _| !dependent.contains(index));
            if found.rows() == 0 {
                self.rounds.lock().remove(&id);
                return Ok(SpoolScan::pipeline(
                    Arc::new(all.take()?),
                    in_order(columns),
                    meter,
                    self,
                ));
            }
            self.rounds.lock().insert(id, Arc::new(found));
        }
        Err(runaway(MAX_ROUNDS, "rounds"))
    }
}

fn runaway(limit: usize, what: &str) -> Error {
    Error::Value(format!(
        "a recursive query has more {what} than the limit of {limit}; end it with a condition, or use UNION if its data has a cycle"
    ))
}
