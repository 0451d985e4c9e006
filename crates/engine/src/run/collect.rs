//! Stores the rows of a pipeline.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::mem;

use sealstone_columnar::{BATCH_ROWS, Builder, Chunk, Pool};
use sealstone_sql::expr::{ColumnId, Expr};
use spin::mutex::SpinMutex;

use super::meter::{Meter, note};
use super::pipeline::{Pipeline, Sink};
use super::spool::{Piece, Spool};
use super::{Execution, Worker};
use crate::Result;
use crate::evaluate::{Batch, Place};

/// More would only take the builders out of the processor's cache.
pub(super) const MAX_CHUNK_ROWS: usize = 1 << 16;

/// The position of `expr` among the `stored` ones, to which it is added if need be.
pub(super) fn include(stored: &mut Vec<Expr>, expr: &Expr) -> usize {
    stored.iter().position(|own| own == expr).unwrap_or_else(|| {
        stored.push(expr.clone());
        stored.len() - 1
    })
}

/// Rows that will be a chunk.
pub(super) struct ChunkBuilder {
    pub(super) columns: Vec<Builder>,
    pub(super) rows: usize,
}

impl ChunkBuilder {
    pub(super) fn new(width: usize, execution: &Execution<'_>) -> Result<Self> {
        let columns = (0..width).map(|_| Builder::new(execution.memory()));
        Ok(Self { columns: columns.collect::<Result<_, _>>()?, rows: 0 })
    }

    /// Adds the values of `exprs` to its first columns.
    pub(super) fn append(
        &mut self,
        exprs: &[Expr],
        batch: &Batch<'_>,
        worker: &Worker<'_>,
    ) -> Result<()> {
        self.rows += batch.len();
        for (column, expr) in self.columns.iter_mut().zip(exprs) {
            column.append(&worker.evaluator.evaluate(expr, batch)?)?;
        }
        Ok(())
    }

    pub(super) fn append_chunk(&mut self, chunk: &Chunk, pool: &Pool) -> Result<()> {
        self.rows += chunk.rows;
        for (own, column) in self.columns.iter_mut().zip(&chunk.columns) {
            for start in (0..chunk.rows).step_by(BATCH_ROWS) {
                own.append(&column.slice(start..chunk.rows.min(start + BATCH_ROWS), pool)?)?;
            }
        }
        Ok(())
    }

    pub(super) fn bytes(&self) -> usize {
        self.columns.iter().map(Builder::bytes).sum()
    }

    /// The rows so far, if there are any.
    pub(super) fn finish(&mut self, execution: &Execution<'_>) -> Result<Option<Chunk>> {
        if self.rows == 0 {
            return Ok(None);
        }
        let columns =
            self.columns.iter_mut().map(|column| column.finish(&execution.serial).map(Arc::new));
        Ok(Some(Chunk {
            columns: columns.collect::<Result<_, _>>()?,
            rows: mem::take(&mut self.rows),
        }))
    }
}

/// Keeps the rows in their order: all, or at least the first `wanted`.
struct Collector<'e> {
    exprs: Vec<Expr>,
    wanted: usize,
    /// The rows of the tasks that have ended, and the latest of those tasks.
    ended: SpinMutex<(usize, usize)>,
    execution: &'e Execution<'e>,
}

struct Collected {
    builder: ChunkBuilder,
    /// Each with its task.
    pieces: Vec<(usize, Piece)>,
    task_rows: usize,
}

impl Collector<'_> {
    fn flush(&self, state: &mut Collected, task: usize) -> Result<()> {
        if let Some(chunk) = state.builder.finish(self.execution)? {
            state.pieces.push((task, self.execution.store.put(chunk)?));
        }
        Ok(())
    }
}

impl Sink for Collector<'_> {
    type State = Collected;

    fn new_state(&self) -> Result<Collected> {
        Ok(Collected {
            builder: ChunkBuilder::new(self.exprs.len(), self.execution)?,
            pieces: Vec::new(),
            task_rows: 0,
        })
    }

    fn push(
        &self,
        state: &mut Collected,
        task: usize,
        batch: &mut Batch<'_>,
        worker: &Worker<'_>,
    ) -> Result<()> {
        state.builder.append(&self.exprs, batch, worker)?;
        state.task_rows += batch.len();
        let is_full = state.builder.rows >= MAX_CHUNK_ROWS
            || state.builder.bytes() >= self.execution.task_bytes;
        if is_full { self.flush(state, task) } else { Ok(()) }
    }

    fn end_task(&self, state: &mut Collected, task: usize, _: &Worker<'_>) -> Result<()> {
        let mut ended = self.ended.lock();
        *ended = (ended.0 + mem::take(&mut state.task_rows), ended.1.max(task));
        drop(ended);
        self.flush(state, task)
    }

    fn wants(&self, task: usize) -> bool {
        let (rows, latest) = *self.ended.lock();
        rows < self.wanted || task < latest
    }

    fn is_satisfied(&self, state: &Collected) -> bool {
        state.task_rows >= self.wanted
    }
}

impl Execution<'_> {
    /// The values of `exprs` for the rows of `pipeline`, in order: all, or at least the first `wanted`.
    pub(super) fn collect(
        &self,
        pipeline: Pipeline<'_>,
        exprs: &[Expr],
        wanted: usize,
        meter: Option<&Meter>,
    ) -> Result<Spool> {
        let exprs = pipeline.layout.bind_all(exprs);
        let shared = if wanted == usize::MAX { self.share(&pipeline, &exprs)? } else { None };
        let mut pieces = match shared {
            Some(pieces) => pieces,
            None => {
                let collector =
                    Collector { exprs, wanted, ended: SpinMutex::new((0, 0)), execution: self };
                pipeline
                    .run(&collector, meter, self)?
                    .into_iter()
                    .flat_map(|state| state.pieces)
                    .collect()
            }
        };
        // One worker has made all the pieces of a task, in their order.
        pieces.sort_by_key(|&(task, _)| task);
        let spool = Spool { pieces: pieces.into_iter().map(|(_, piece)| piece).collect() };
        note(meter.filter(|_| spool.has_spilled()), "spilled");
        Ok(spool)
    }

    pub(super) fn collect_columns(
        &self,
        pipeline: Pipeline<'_>,
        ids: &[ColumnId],
        meter: Option<&Meter>,
    ) -> Result<Spool> {
        self.collect(pipeline, &self.columns(ids), usize::MAX, meter)
    }

    pub(super) fn columns(&self, ids: &[ColumnId]) -> Vec<Expr> {
        ids.iter().map(|&id| self.query.columns.expr(id)).collect()
    }

    /// The source's own columns, if that is what `exprs` are and no row is dropped. Each piece is
    /// with its task.
    fn share(
        &self,
        pipeline: &Pipeline<'_>,
        exprs: &[Expr],
    ) -> Result<Option<Vec<(usize, Piece)>>> {
        let columns = exprs
            .iter()
            .map(|expr| Some(Place::of(expr.as_column()?).column))
            .collect::<Option<Vec<_>>>();
        let (Some(columns), Some((source, meter))) = (columns, pipeline.as_chunks()) else {
            return Ok(None);
        };
        let (pieces, context) = (SpinMutex::<_>::new(Vec::new()), self.settings.context);
        self.for_each(
            context,
            pipeline.source.max_workers(),
            pipeline.source.tasks(),
            &|_, worker, task| {
                source.chunks(task, &columns, &mut |chunk| {
                    worker.stopwatch.charge(meter, chunk.rows);
                    self.store.put(chunk).map(|piece| pieces.lock().push((task, piece)))
                })
            },
        )?;
        Ok(Some(pieces.into_inner()))
    }
}
