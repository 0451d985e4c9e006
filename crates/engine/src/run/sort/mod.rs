//! Sorting, for `ORDER BY` and for window functions.
//!
//! Rows that fit in the budget are sorted where they are, by all workers. Any others are first
//! partitioned by ranges of their keys, and each partition is then sorted by one worker.

mod order;
mod ranges;
mod top;

use alloc::vec::Vec;
use core::mem;

use sealstone_columnar::{BATCH_ROWS, Chunk};
use sealstone_operators::{Buffer, Tuple};
use sealstone_sql::expr::Expr;
use sealstone_sql::plan::{Plan, SortKey};
use spin::mutex::SpinMutex;

use super::budget::Reservation;
use super::collect::include;
use super::key_filter::KeyFilters;
use super::meter::{Meter, note};
use super::pipeline::{Layout, Next, Pipeline, Source, in_order};
use super::spool::Spool;
use super::window::Windows;
use super::{Execution, Worker};
use crate::Result;
use crate::evaluate::{Batch, Input};
pub(super) use order::{Key, Value, compare_rows};

/// What sorting takes for each row, beside a second copy of its values.
const BYTES_PER_ROW: usize = 24;
/// A partition may take this many times a task's share.
const PARTITION_SHARES: usize = 4;
/// Each level makes partitions up to 256 times as small.
const MAX_LEVELS: usize = 4;
const TASK_ROWS: usize = 8 * BATCH_ROWS;

/// What is sorted by what.
pub(super) struct Sorting<'e> {
    pub(super) keys: Vec<Key>,
    pub(super) width: usize,
    /// What is computed from the sorted rows, as a second input of their batches.
    pub(super) windows: Option<Windows>,
    pub(super) execution: &'e Execution<'e>,
}

fn bytes_to_sort(spool: &Spool) -> usize {
    spool.bytes() + spool.rows() * BYTES_PER_ROW
}

/// A chunk, and its rows in order.
struct Sorted<'e> {
    sorting: Sorting<'e>,
    chunk: Chunk,
    order: Buffer<Tuple<u64>>,
    /// Where each task starts in `order`, and then its length.
    bounds: Vec<usize>,
    _reservation: Option<Reservation>,
}

impl Source for Sorted<'_> {
    fn tasks(&self) -> usize {
        self.bounds.len() - 1
    }

    fn run(&self, task: usize, worker: &Worker<'_>, next: Next<'_>) -> Result<()> {
        let rows = &self.order[self.bounds[task]..self.bounds[task + 1]];
        self.sorting.emit(&self.chunk, rows, worker, next)
    }
}

/// Partitions, the rows of each of which come before those of the next.
struct Partitioned<'e> {
    sorting: Sorting<'e>,
    partitions: Vec<SpinMutex<Spool>>,
}

impl Source for Partitioned<'_> {
    fn tasks(&self) -> usize {
        self.partitions.len()
    }

    fn run(&self, task: usize, worker: &Worker<'_>, next: Next<'_>) -> Result<()> {
        self.sorting.pass_on(mem::take(&mut self.partitions[task].lock()), 1, worker, next)
    }
}

impl<'e> Sorting<'e> {
    /// The keys whose ties must stay together, if any must.
    fn binding_keys(&self) -> Option<&[Key]> {
        self.windows.as_ref().map(|windows| &self.keys[..windows.partition_keys])
    }

    /// The pipeline of the rows of `spool`, in order.
    pub(super) fn open(
        self,
        spool: Spool,
        layout: Layout,
        meter: Option<&'e Meter>,
    ) -> Result<Pipeline<'e>> {
        let (execution, bytes) = (self.execution, bytes_to_sort(&spool));
        let (context, worker) = (execution.settings.context, execution.worker());
        let reservation =
            (!spool.has_spilled()).then(|| execution.store.try_reserve(bytes)).flatten();
        let is_indivisible = self.binding_keys().is_some_and(<[_]>::is_empty);
        let pipeline = if reservation.is_some() || bytes <= self.partition_bytes() || is_indivisible
        {
            let chunk = execution.concatenate(spool.pieces, self.width, context)?;
            let order = self.order(&chunk, context)?;
            let bounds = self.task_bounds(&chunk, &order);
            Pipeline::new(
                Sorted { sorting: self, chunk, order, bounds, _reservation: reservation },
                layout,
                meter,
            )
        } else {
            let partitions = self.partition(spool, context)?;
            note(meter, format_args!("{} partitions", partitions.0.len()));
            note(meter.filter(|_| partitions.has_spilled()), "spilled");
            let partitions = partitions.0.into_iter().map(SpinMutex::new).collect();
            Pipeline::new(Partitioned { sorting: self, partitions }, layout, meter)
        };
        worker.stopwatch.charge(meter, 0);
        Ok(pipeline)
    }

    /// Cuts sorted `rows` into stretches that can be passed on alone.
    fn task_bounds(&self, chunk: &Chunk, rows: &[Tuple<u64>]) -> Vec<usize> {
        let (mut bounds, mut end) = (alloc::vec![0], 0);
        while end < rows.len() {
            end = rows.len().min(end + TASK_ROWS);
            if let Some(keys) = self.binding_keys() {
                let last = (chunk, rows[end - 1].payload as usize);
                end += rows[end..].partition_point(|row| {
                    compare_rows(keys, (chunk, row.payload as usize), last).is_eq()
                });
            }
            bounds.push(end);
        }
        bounds
    }

    /// Passes on a stretch of sorted `rows`.
    fn emit(
        &self,
        chunk: &Chunk,
        rows: &[Tuple<u64>],
        worker: &Worker<'_>,
        next: Next<'_>,
    ) -> Result<()> {
        let compute = |windows: &Windows| windows.compute(chunk, rows, &self.keys, self.execution);
        let (computed, pool) =
            (self.windows.as_ref().map(compute).transpose()?, &worker.evaluator.pool);
        for (first, rows) in (0..).step_by(BATCH_ROWS).zip(rows.chunks(BATCH_ROWS)) {
            let mut batch =
                Batch::of_rows(chunk, pool.collect(rows.iter().map(|row| row.payload as u32))?);
            if let Some(computed) = &computed {
                batch
                    .inputs
                    .push(Input::new(computed, pool.collect(first..first + rows.len() as u32)?));
            }
            next(&mut batch)?;
        }
        Ok(())
    }

    fn partition_bytes(&self) -> usize {
        PARTITION_SHARES * self.execution.task_bytes
    }

    fn pass_on(
        &self,
        spool: Spool,
        level: usize,
        worker: &Worker<'_>,
        next: Next<'_>,
    ) -> Result<()> {
        let context = &self.execution.serial;
        if bytes_to_sort(&spool) > self.partition_bytes()
            && spool.pieces.len() > 1
            && level < MAX_LEVELS
        {
            let mut partitions = self.partition(spool, context)?.0.into_iter();
            return partitions.try_for_each(|spool| self.pass_on(spool, level + 1, worker, next));
        }
        let chunk = self.execution.concatenate(spool.pieces, self.width, context)?;
        let order = self.order(&chunk, context)?;
        let bounds = self.task_bounds(&chunk, &order);
        bounds
            .windows(2)
            .try_for_each(|ends| self.emit(&chunk, &order[ends[0]..ends[1]], worker, next))
    }
}

impl Execution<'_> {
    pub(super) fn open_sort<'e>(
        &'e self,
        plan: &'e Plan,
        keys: &[SortKey],
        top: Option<usize>,
    ) -> Result<Pipeline<'e>> {
        let (input, meter) = (self.open(&plan.inputs[0], KeyFilters::default())?, self.meter(plan));
        let mut exprs = self.columns(&plan.needed);
        let keys = keys.iter().map(|key| Key::stored(key, &mut exprs)).collect();
        let mut sorting = Sorting { keys, width: exprs.len(), windows: None, execution: self };
        let spool = match top {
            Some(top) => sorting.collect_top(input, &exprs, top, meter)?,
            None => self.collect(input, &exprs, usize::MAX, meter)?,
        };
        sorting.open(spool, Layout::of(in_order(&plan.needed)), meter)
    }
}

impl Key {
    /// `key` as one of the `stored` columns, to which it is added if need be.
    pub(super) fn stored(key: &SortKey, stored: &mut Vec<Expr>) -> Self {
        let &SortKey { ref expr, is_descending, nulls_first } = key;
        Self { column: include(stored, expr), is_descending, nulls_first }
    }
}
