//! `ORDER BY`.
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
use sealstone_sql::plan::{Plan, SortKey};
use spin::mutex::SpinMutex;

use super::budget::Reservation;
use super::collect::include;
use super::key_filter::KeyFilters;
use super::meter::note;
use super::pipeline::{Layout, Next, Pipeline, Source, in_order};
use super::spool::Spool;
use super::{Execution, Worker};
use crate::Result;
use crate::evaluate::Batch;
use order::Key;

/// What sorting takes for each row, beside a second copy of its values.
const BYTES_PER_ROW: usize = 24;
/// A partition may take this many times a task's share.
const PARTITION_SHARES: usize = 4;
/// Each level makes partitions up to 256 times as small.
const MAX_LEVELS: usize = 4;

/// What is sorted by what.
struct Sorting<'e> {
    keys: Vec<Key>,
    width: usize,
    execution: &'e Execution<'e>,
}

fn bytes_to_sort(spool: &Spool) -> usize {
    spool.bytes() + spool.rows() * BYTES_PER_ROW
}

/// A chunk, and its rows in order.
struct Sorted {
    chunk: Chunk,
    order: Buffer<Tuple<u64>>,
    task_rows: usize,
    _reservation: Option<Reservation>,
}

impl Source for Sorted {
    fn tasks(&self) -> usize {
        self.order.len().div_ceil(self.task_rows)
    }

    fn run(&self, task: usize, worker: &Worker<'_>, next: Next<'_>) -> Result<()> {
        let rows = &self.order[task * self.task_rows..];
        rows[..rows.len().min(self.task_rows)].chunks(BATCH_ROWS).try_for_each(|rows| {
            let rows = worker.evaluator.pool.collect(rows.iter().map(|row| row.payload as u32))?;
            next(&mut Batch::of_rows(&self.chunk, rows))
        })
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

impl Sorting<'_> {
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
        Sorted { chunk, order, task_rows: usize::MAX, _reservation: None }.run(0, worker, next)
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
        let key = |key: &SortKey| Key {
            column: include(&mut exprs, &key.expr),
            is_descending: key.is_descending,
            nulls_first: key.nulls_first,
        };
        let keys = keys.iter().map(key).collect();
        let mut sorting = Sorting { keys, width: exprs.len(), execution: self };
        let spool = match top {
            Some(top) => sorting.collect_top(input, &exprs, top, meter)?,
            None => self.collect(input, &exprs, usize::MAX, meter)?,
        };

        let (context, worker, layout) =
            (self.settings.context, self.worker(), Layout::of(in_order(&plan.needed)));
        let reservation =
            (!spool.has_spilled()).then(|| self.store.try_reserve(bytes_to_sort(&spool))).flatten();
        let pipeline =
            if reservation.is_some() || bytes_to_sort(&spool) <= sorting.partition_bytes() {
                let chunk = self.concatenate(spool.pieces, sorting.width, context)?;
                let order = sorting.order(&chunk, context)?;
                Pipeline::new(
                    Sorted { chunk, order, task_rows: 8 * BATCH_ROWS, _reservation: reservation },
                    layout,
                    meter,
                )
            } else {
                let partitions = sorting.partition(spool, context)?;
                note(meter, format_args!("{} partitions", partitions.0.len()));
                note(meter.filter(|_| partitions.has_spilled()), "spilled");
                let partitions = partitions.0.into_iter().map(SpinMutex::new).collect();
                Pipeline::new(Partitioned { sorting, partitions }, layout, meter)
            };
        worker.stopwatch.charge(meter, 0);
        Ok(pipeline)
    }
}
