//! A join whose sides are both partitioned by the hash of their keys, in memory or on the host's disk.
//!
//! Each partition is a task. One that is still too large, as when many rows share a key, has its build
//! side taken a block at a time, and its probe side read once for each block.

use alloc::vec::Vec;
use core::mem;

use sealstone_columnar::Growing;
use sealstone_sql::expr::Expr;
use spin::mutex::SpinMutex;

use super::table::JoinTable;
use super::{Side, Spec, TABLE_BYTES_PER_ROW};
use crate::Result;
use crate::evaluate::{Batch, Evaluator};
use crate::run::collect::ChunkBuilder;
use crate::run::meter::note;
use crate::run::partition::{Assignment, MAX_PARTITIONS, Partitions, assign, key_of};
use crate::run::pipeline::{Next, Pipeline, Sink, Source};
use crate::run::spool::{Piece, Spool};
use crate::run::{Execution, Worker};

/// A block of the build side may take this many times a task's share.
const BLOCK_SHARES: usize = 4;
/// A partition is aimed at this many private caches.
const PARTITION_CACHES: usize = 4;

pub(super) struct Partitioned<'e> {
    spec: Spec<'e>,
    /// The build and the probe side of each partition.
    partitions: Vec<SpinMutex<[Spool; 2]>>,
    build_width: usize,
}

fn table_bytes(piece: &Piece) -> usize {
    piece.bytes + piece.rows * TABLE_BYTES_PER_ROW
}

fn assign_by(
    keys: &[Expr],
    batch: &Batch<'_>,
    evaluator: &Evaluator,
    to: &mut Assignment,
) -> Result<()> {
    let hashes = evaluator.hash(&evaluator.evaluate_all(keys, batch)?, batch.len())?;
    // An aggregate above may partition by the same keys, and then goes by other bits.
    assign(hashes.iter().map(|&hash| key_of(hash, 3)), to)
}

/// Stores the rows of a pipeline in partitions.
struct Partitioner<'e> {
    exprs: Vec<Expr>,
    keys: Vec<Expr>,
    count: usize,
    execution: &'e Execution<'e>,
}

struct Partitioning {
    builder: ChunkBuilder,
    assignment: Assignment,
    partitions: Partitions,
}

impl Partitioner<'_> {
    fn flush(&self, state: &mut Partitioning, worker: &Worker<'_>) -> Result<()> {
        if let Some(chunk) = state.builder.finish(self.execution)? {
            state.partitions.add(chunk, &state.assignment, worker, self.execution)?;
        }
        state.assignment.truncate(0);
        Ok(())
    }

    fn run(&self, pipeline: Pipeline<'_>, spec: &Spec<'_>) -> Result<Partitions> {
        let states = pipeline.run(self, spec.meter, self.execution)?;
        let parts =
            self.execution.map(self.execution.settings.context, states, |worker, mut state| {
                self.flush(&mut state, worker).map(|()| state.partitions)
            });
        Ok(Partitions::merge(parts?, self.count))
    }
}

impl Sink for Partitioner<'_> {
    type State = Partitioning;

    fn new_state(&self) -> Result<Partitioning> {
        Ok(Partitioning {
            builder: ChunkBuilder::new(self.exprs.len(), self.execution)?,
            assignment: Growing::new(self.execution.memory())?,
            partitions: Partitions::new(self.count),
        })
    }

    fn push(
        &self,
        state: &mut Partitioning,
        _: usize,
        batch: &mut Batch<'_>,
        worker: &Worker<'_>,
    ) -> Result<()> {
        state.builder.append(&self.exprs, batch, worker)?;
        assign_by(&self.keys, batch, &worker.evaluator, &mut state.assignment)?;
        let bytes = state.builder.bytes() + size_of_val(&*state.assignment);
        if bytes >= self.execution.task_bytes { self.flush(state, worker) } else { Ok(()) }
    }
}

impl Execution<'_> {
    pub(super) fn partition_sides<'e>(
        &'e self,
        spec: Spec<'e>,
        (spool, build): (Spool, &Side),
        (open_probe, probe): (impl FnOnce() -> Result<Pipeline<'e>>, &Side),
    ) -> Result<Partitioned<'e>> {
        let bytes: usize = spool.pieces.iter().map(table_bytes).sum();
        let wanted_bytes = (PARTITION_CACHES * self.settings.context.cache_bytes())
            .clamp(1, BLOCK_SHARES / 2 * self.task_bytes);
        let count = bytes
            .div_ceil(wanted_bytes)
            .max(4 * self.settings.context.threads())
            .next_power_of_two();
        let count = if build.keys.is_empty() { 1 } else { count.min(MAX_PARTITIONS) };

        let stored = (0..build.exprs.len()).map(|at| build.stored(at)).collect();
        let partitioner =
            Partitioner { exprs: stored, keys: spec.build_keys.clone(), count, execution: self };
        let builds = partitioner.run(spool.into_pipeline(self), &spec)?;
        let input = open_probe()?;
        let exprs = input.layout.bind_all(&probe.exprs);
        let keys = probe.keys.iter().map(|&at| exprs[at].clone()).collect();
        let probes = Partitioner { exprs, keys, count, execution: self }.run(input, &spec)?;

        note(spec.meter, format_args!("{count} partitions"));
        note(spec.meter.filter(|_| builds.has_spilled() || probes.has_spilled()), "spilled");
        let partitions =
            builds.0.into_iter().zip(probes.0).map(|sides| SpinMutex::new(sides.into())).collect();
        Ok(Partitioned { spec, partitions, build_width: build.exprs.len() })
    }
}

impl Source for Partitioned<'_> {
    fn tasks(&self) -> usize {
        self.partitions.len()
    }

    fn run(&self, task: usize, worker: &Worker<'_>, next: Next<'_>) -> Result<()> {
        let (&Spec { execution, preserves_build, .. }, pool) = (&self.spec, &worker.evaluator.pool);
        let [mut build, probe] = mem::take(&mut *self.partitions[task].lock());
        let words = probe.pieces.iter().map(|piece| piece.rows.div_ceil(64)).sum();
        let mut matched = execution.memory().zeroed::<u64>(words)?;
        while !probe.pieces.is_empty() || preserves_build {
            let mut room = BLOCK_SHARES * execution.task_bytes;
            let fits = |piece: &&Piece| {
                room.checked_sub(table_bytes(piece)).map(|left| room = left).is_some()
            };
            let count = build.pieces.iter().take_while(fits).count().max(1).min(build.pieces.len());
            let block = execution.concatenate(
                build.pieces.drain(..count).collect(),
                self.build_width,
                &execution.serial,
            )?;
            let (table, is_last) = (
                JoinTable::new(block, &self.spec, &execution.serial, worker)?,
                build.pieces.is_empty(),
            );
            let mut rest = &mut *matched;
            for piece in &probe.pieces {
                Batch::for_each_run(&execution.store.get(piece)?, 0..piece.rows, pool, |batch| {
                    let own =
                        rest.split_off_mut(..batch.len().div_ceil(64)).expect("they were counted");
                    self.spec.probe(&table, batch, own, is_last, worker, next)
                })?;
            }
            if preserves_build {
                self.spec.push_unmatched(&table, 0..table.chunk.rows, worker, next)?;
            }
            if is_last {
                break;
            }
        }
        Ok(())
    }
}
