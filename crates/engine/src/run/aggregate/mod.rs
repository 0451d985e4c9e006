//! `GROUP BY`, `DISTINCT` and aggregates.
//!
//! Each worker groups its own rows in a table that fits the processor's cache. When that is full, its
//! groups are partitioned by their hash and stored, and it starts again. Each partition is then merged
//! by one worker, in the same way, and passed on. Input that is in the order of a key skips most of that:
//! see [`runs`].

mod by_rows;
mod direct;
mod groups;
mod people;
mod runs;
mod states;

use alloc::vec::Vec;
use core::mem;
use core::ops::Range;

use sealstone_columnar::{Chunk, Growing, Lanes, Type};
use sealstone_sql::expr::{ColumnId, Expr, Function};
use sealstone_sql::plan::{Aggregate, Plan};
use spin::mutex::SpinMutex;

use super::key_filter::KeyFilters;
use super::meter::{Meter, note};
use super::partition::{Partitions, assign, key_of};
use super::pipeline::{Layout, Next, Pipeline, Sink, Source, in_order};
use super::spool::{Piece, Spool};
use super::{Execution, Worker};
use crate::Result;
use crate::evaluate::{Batch, Evaluator, Place};
use by_rows::ByRows;
pub(super) use groups::Groups;
use runs::Run;
use states::States;

const PARTITIONS: usize = 64;
/// Each level has another byte of the hash.
const LEVELS: u32 = 4;
/// Fewer groups than this are merged by one worker, in its cache.
const FEW_GROUPS: usize = 1 << 14;

/// What to make of some batches.
struct Grouping<'e> {
    keys: Vec<Expr>,
    aggregates: Vec<(Function, Expr)>,
    /// The size at which a table is emptied.
    limit_bytes: usize,
    level: u32,
    makes_runs: bool,
    execution: &'e Execution<'e>,
}

/// Some groups, and what has been accumulated for them.
struct Table {
    groups: Groups,
    by_rows: Option<ByRows>,
    states: States,
    /// Those that it had no room for.
    emptied: Option<Partitions>,
    runs: Vec<Run>,
}

impl Grouping<'_> {
    /// The group of each row of `batch`.
    fn find<'p>(
        &self,
        Table { groups, by_rows, .. }: &mut Table,
        batch: &Batch<'_>,
        evaluator: &'p Evaluator,
    ) -> Result<Lanes<'p, u32>> {
        let pool = &evaluator.pool;
        let mut find = |batch: &Batch<'_>| {
            groups.find(evaluator.evaluate_all(&self.keys, batch)?, batch.len(), evaluator)
        };
        if batch.inputs.len() == 1 || self.keys.iter().all(|key| key.kind != Type::Text) {
            return find(batch);
        }
        if let Some(by_rows) = by_rows
            && let Some(ids) = by_rows.find(&self.keys, batch, evaluator, &mut find)?
        {
            return Ok(ids);
        }
        // A join repeats a probing row for each of its matches, and its strings need be looked up only once.
        let mut are_new = pool.filled(batch.len(), 0_u8)?;
        are_new[0] = 1;
        for (index, input) in batch.inputs.iter().enumerate() {
            if self.keys.iter().any(|key| key.reads(|id| Place::of(id).input == index)) {
                let steps = are_new[1..].iter_mut().zip(input.rows.iter().zip(&input.rows[1..]));
                steps.for_each(|(is_new, (before, row))| *is_new |= u8::from(before != row));
            }
        }
        let firsts = pool.positions(&are_new, 1)?;
        if 2 * firsts.len() > batch.len() {
            return find(batch);
        }
        let (ids, mut seen) = (find(&batch.take(&firsts, pool)?)?, 0);
        Ok(pool.collect(are_new.iter().map(|&is_new| {
            seen += usize::from(is_new);
            ids[seen - 1]
        }))?)
    }

    /// The groups of `table` so far, with their keys and then their aggregates.
    fn finish(&self, table: &mut Table) -> Result<Chunk> {
        let (rows, context) = (table.groups.len(), &self.execution.serial);
        let mut columns = table.groups.finish(context)?;
        table.by_rows.iter_mut().for_each(ByRows::clear);
        columns.extend(table.states.finish(rows, context)?);
        Ok(Chunk { rows, columns })
    }

    fn empty(&self, table: &mut Table, partitions: usize, worker: &Worker<'_>) -> Result<()> {
        let mut assignment = Growing::new(self.execution.memory())?;
        assign(
            table.groups.hashes(&worker.evaluator)?.iter().map(|&hash| key_of(hash, self.level)),
            &mut assignment,
        )?;
        let chunk = self.finish(table)?;
        let partitions = table.emptied.get_or_insert_with(|| Partitions::new(partitions));
        partitions.add(chunk, &assignment, worker, self.execution)
    }

    /// Passes on the groups of `spool`, in which each can be several times.
    fn merge(self, spool: Spool, worker: &Worker<'_>, next: Next<'_>) -> Result<()> {
        let (mut table, pool) = (self.new_state()?, &worker.evaluator.pool);
        for piece in spool.pieces {
            let chunk = self.execution.store.get(&piece)?;
            self.execution.check()?;
            Batch::for_each_run(&chunk, 0..chunk.rows, pool, |batch| {
                self.push(&mut table, 0, batch, worker)
            })?;
        }
        if table.emptied.is_none() {
            let chunk = self.finish(&mut table)?;
            drop(table);
            return Batch::for_each_run(&chunk, 0..chunk.rows, pool, next);
        }
        self.empty(&mut table, PARTITIONS, worker)?;
        let partitions = table.emptied.take().into_iter().flat_map(|partitions| partitions.0);
        drop(table);
        partitions
            .filter(|spool| !spool.pieces.is_empty())
            .try_for_each(|spool| self.merging(self.level + 1).merge(spool, worker, next))
    }

    /// What combines the results of this, at `level`.
    fn merging(&self, level: u32) -> Self {
        let column =
            |position: usize, expr: &Expr| Expr::column(ColumnId(position as u32), expr.kind);
        let aggregates = self.aggregates.iter().zip(self.keys.len()..);
        Self {
            keys: self
                .keys
                .iter()
                .enumerate()
                .map(|(position, key)| column(position, key))
                .collect(),
            aggregates: aggregates
                .map(|((function, input), at)| (function.merging(), column(at, input)))
                .collect(),
            limit_bytes: if level < LEVELS { 3 * self.execution.task_bytes } else { usize::MAX },
            level,
            makes_runs: false,
            execution: self.execution,
        }
    }
}

impl Sink for Grouping<'_> {
    type State = Table;

    fn new_state(&self) -> Result<Table> {
        let (settings, is_total) = (self.execution.settings, self.keys.is_empty());
        Ok(Table {
            groups: Groups::new(self.keys.len(), self.execution.task_bytes, settings)?,
            by_rows: ByRows::new(&self.keys, self.execution.task_bytes, settings)?,
            states: States::new(&self.aggregates, is_total, settings)?,
            emptied: None,
            runs: Vec::new(),
        })
    }

    fn push(
        &self,
        table: &mut Table,
        _: usize,
        batch: &mut Batch<'_>,
        worker: &Worker<'_>,
    ) -> Result<()> {
        let evaluator = &worker.evaluator;
        let ids = self.find(table, batch, evaluator)?;
        table.states.add(&ids, table.groups.len(), &self.aggregates, batch, evaluator)?;
        let is_full = table.groups.bytes() + table.states.bytes() > self.limit_bytes;
        // With one group there is nothing to split, unless it has collected strings that are not its least.
        let can_shrink = table.groups.len() > PARTITIONS || self.level == 0;
        if is_full && can_shrink && !self.try_run(table, false, worker)? {
            self.empty(table, PARTITIONS, worker)?;
        }
        Ok(())
    }

    fn end_task(&self, table: &mut Table, _: usize, worker: &Worker<'_>) -> Result<()> {
        self.try_run(table, false, worker).map(drop)
    }
}

/// The groups of each partition, and then those that are complete already.
struct Merged<'e> {
    grouping: Grouping<'e>,
    partitions: Vec<SpinMutex<Spool>>,
    complete: Vec<(Piece, Range<usize>)>,
}

impl Source for Merged<'_> {
    fn tasks(&self) -> usize {
        self.partitions.len() + self.complete.len()
    }

    fn run(&self, task: usize, worker: &Worker<'_>, next: Next<'_>) -> Result<()> {
        if let Some(index) = task.checked_sub(self.partitions.len()) {
            let (piece, rows) = &self.complete[index];
            let chunk = self.grouping.execution.store.get(piece)?;
            return Batch::for_each_run(&chunk, rows.clone(), &worker.evaluator.pool, next);
        }
        let spool = mem::take(&mut *self.partitions[task].lock());
        self.grouping.merging(1).merge(spool, worker, next)
    }
}

impl Execution<'_> {
    pub(super) fn open_aggregate<'e>(
        &'e self,
        plan: &'e Plan,
        keys: &[(ColumnId, Expr)],
        aggregates: &[Aggregate],
        filters: KeyFilters,
    ) -> Result<Pipeline<'e>> {
        let filters = filters.renamed(|id| keys.iter().find(|key| key.0 == id)?.1.as_column());
        let (input, meter) = (self.open(&plan.inputs[0], filters)?, self.meter(plan));
        let grouping = Grouping {
            keys: input.layout.bind_all(keys.iter().map(|key| &key.1)),
            aggregates: aggregates
                .iter()
                .map(|one| (one.function, input.layout.bind(&one.input)))
                .collect(),
            limit_bytes: 2 * self.task_bytes,
            level: 0,
            makes_runs: true,
            execution: self,
        };
        let mut tables = input.run(&grouping, meter, self)?;
        let (mut partitions, complete) = match self.take_runs(&grouping, &mut tables, meter)? {
            Some(runs) => {
                note(meter, "runs of groups in order");
                let (pieces, complete) =
                    runs.into_iter().map(|run| (run.ends, (run.groups, run.inner))).unzip();
                (alloc::vec![Spool { pieces }], complete)
            }
            None => (self.partition_groups(&grouping, tables, meter)?, Vec::new()),
        };
        // Without keys there is a group even if there is no row.
        partitions.retain(|spool| !spool.pieces.is_empty());
        partitions.extend((keys.is_empty() && partitions.is_empty()).then(Spool::default));
        let merged = Merged {
            grouping,
            complete,
            partitions: partitions.into_iter().map(SpinMutex::new).collect(),
        };
        Ok(Pipeline::new(merged, Layout::of(in_order(&plan.node.defined())), meter))
    }

    /// All groups of `tables` as runs that are apart. If that cannot be, any runs become more tables.
    fn take_runs(
        &self,
        grouping: &Grouping<'_>,
        tables: &mut Vec<Table>,
        meter: Option<&Meter>,
    ) -> Result<Option<Vec<Run>>> {
        if tables.iter().all(|table| table.runs.is_empty()) {
            return Ok(None);
        }
        let (mut runs, mut are_all) = (Vec::new(), true);
        for table in &mut *tables {
            grouping.try_run(table, true, &self.worker())?;
            are_all &= table.groups.len() == 0 && table.emptied.is_none();
            runs.append(&mut table.runs);
        }
        if are_all && runs::are_apart(&mut runs) {
            return Ok(Some(runs));
        }
        let spool = Spool { pieces: runs.into_iter().map(|run| run.groups).collect() };
        let merging = Grouping { limit_bytes: self.task_bytes, ..grouping.merging(0) };
        tables.extend(spool.into_pipeline(self).run(&merging, meter, self)?);
        Ok(None)
    }

    /// The groups of all `tables`, with each key in only one partition.
    fn partition_groups(
        &self,
        grouping: &Grouping<'_>,
        mut tables: Vec<Table>,
        meter: Option<&Meter>,
    ) -> Result<Vec<Spool>> {
        note(meter, if grouping.keys.is_empty() { "one group" } else { "hash table of groups" });
        note(
            meter.filter(|_| tables.iter().any(|table| table.groups.is_direct())),
            "array of keys",
        );
        let groups: usize = tables.iter().map(|table| table.groups.len()).sum();
        let are_whole = tables.iter().all(|table| table.emptied.is_none());
        if groups < FEW_GROUPS && are_whole {
            let pieces = tables.iter_mut().map(|table| self.store.put(grouping.finish(table)?));
            return Ok(alloc::vec![Spool { pieces: pieces.collect::<Result<_>>()? }]);
        }
        let enough =
            (groups / FEW_GROUPS).max(2 * self.settings.context.threads()).next_power_of_two();
        let count = if are_whole { enough.min(PARTITIONS) } else { PARTITIONS };
        let parts = self.map(self.settings.context, tables, |worker, mut table| {
            grouping.empty(&mut table, count, worker)?;
            worker.stopwatch.charge(meter, 0);
            Ok(table.emptied)
        })?;
        let partitions = Partitions::merge(parts.into_iter().flatten(), count);
        note(meter, if partitions.has_spilled() { "spilled" } else { "partitioned" });
        Ok(partitions.0)
    }
}
