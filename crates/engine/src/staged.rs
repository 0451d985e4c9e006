//! A statement that has been cut into stages, of which each enclave of a cluster runs some tasks.
//!
//! No plan is sent. Every enclave makes it anew from the statement and the lead's [`Blueprint`].

use alloc::vec::Vec;

use sealstone_columnar::Field;
use sealstone_crypto::Key;
use sealstone_crypto::sealed::StreamId;
use sealstone_protocol::cluster::{self, Blueprint, Estimate, MAX_PARTITIONS};
use sealstone_sql::Query;
use sealstone_sql::expr::ColumnId;
use sealstone_sql::plan::Statistics;
use sealstone_sql::stages::Stages;

use crate::error::require;
use crate::run::{Exchange, Loader, OnChunk, Packets, SendPacket};
use crate::{Error, Result, Settings, Statement, Table};

/// The plan of one run on a cluster.
pub struct Staged<'a> {
    statement: Statement<'a>,
    stages: Stages,
    partitions: usize,
    key: &'a Key,
}

impl<'a> Staged<'a> {
    /// Samples the tables of a bound `query`, as only the lead does.
    pub fn blueprint(
        mut query: Query,
        tables: &[&dyn Table],
        settings: Settings<'_>,
        partitions: usize,
        small_rows: u64,
    ) -> Result<Blueprint> {
        query.normalise();
        Loader::new(tables, settings).describe(&mut query)?;
        let estimates = query.scans_mut().into_iter().map(|(scan, _)| {
            let Statistics { distinct, passing, .. } = &scan.statistics;
            Estimate {
                rows: tables[scan.table].info().rows as f64,
                passing: *passing,
                distinct: distinct.iter().map(|&(id, values)| (id.0, values)).collect(),
            }
        });
        Ok(Blueprint { partitions, small_rows, estimates: estimates.collect() })
    }

    /// Plans that query again. `key` is the run's, and also chooses its hashes.
    pub fn new(
        mut query: Query,
        tables: &'a [&'a dyn Table],
        settings: Settings<'a>,
        blueprint: &Blueprint,
        key: &'a Key,
    ) -> Result<Self> {
        let &Blueprint { partitions, small_rows, ref estimates } = blueprint;
        query.normalise();
        let scans = query.scans_mut();
        let fits = scans.len() == estimates.len() && (1..=MAX_PARTITIONS).contains(&partitions);
        require(fits, "the blueprint is not one of this statement")?;
        for ((scan, _), &Estimate { rows, passing, ref distinct }) in
            scans.into_iter().zip(estimates)
        {
            let distinct = distinct.iter().map(|&(id, values)| (ColumnId(id), values)).collect();
            scan.statistics = Statistics { rows, passing, distinct };
        }
        query.optimise();
        let stages =
            Stages::cut(&mut query, partitions, small_rows).map_err(Error::of_statement)?;
        let loader = Loader::new(tables, Settings { seed: Settings::seed_of(key), ..settings });
        Ok(Self { statement: Statement { query, loader }, stages, partitions, key })
    }

    /// What a scheduler must know of each stage. The last is that of [`finish`](Self::finish).
    pub fn stages(&self) -> Vec<cluster::Stage> {
        let stages = self.stages.stages.iter().map(|stage| (stage.tasks, &stage.inputs));
        let all = stages.chain([(1, &self.stages.last_inputs)]);
        all.map(|(tasks, inputs)| cluster::Stage { tasks, inputs: inputs.clone() }).collect()
    }

    /// The columns of its result.
    pub fn fields(&self) -> Vec<Field> {
        self.statement.fields()
    }

    /// Runs a `task` of a `stage` on the `packets` that were sent to it. `attempt` must be random.
    ///
    /// If the task fails, that is what it sends, and so only the last stage tells why.
    pub fn run_task(
        &self,
        stage: usize,
        task: usize,
        attempt: StreamId,
        packets: &dyn Packets,
        send: SendPacket<'_>,
    ) -> Result<()> {
        let exists = self.stages.stages.get(stage).is_some_and(|stage| task < stage.tasks);
        require(exists, "the run has no such task")?;
        let execution = self.statement.execution().of_task(task, self.partitions);
        self.exchange().run_task(&execution, stage, attempt, packets, send)
    }

    /// Runs the last stage, and passes on the result.
    pub fn finish(&self, packets: &dyn Packets, on_chunk: OnChunk<'_>) -> Result<()> {
        let execution = self.statement.execution();
        self.exchange().receive(&execution, &self.stages.last_inputs, packets)?;
        self.statement.run_in(&execution, on_chunk)
    }

    fn exchange(&self) -> Exchange<'_> {
        Exchange { stages: &self.stages, key: self.key }
    }
}
