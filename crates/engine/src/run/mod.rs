//! Runs a plan as pipelines, each from a scan or from stored rows to a sink.
//!
//! To *open* a plan is to run all that must be complete before its first row, and gives the pipeline
//! that will produce its rows. A join's build side is opened first, so that a filter on its keys can
//! go down into the scans of the other side.

mod aggregate;
mod budget;
mod collect;
mod exchange;
pub(crate) mod explain;
mod join;
mod key_filter;
mod limit;
mod meter;
mod output;
mod partition;
mod pipeline;
mod project;
mod recursion;
mod scan;
mod sort;
mod spill;
mod spool;
mod union;
mod window;

use alloc::collections::BTreeMap;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::ptr;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use sealstone_operators::{Context, Memory, Serial};
use sealstone_sql::expr::ColumnId;
use sealstone_sql::plan::{Node, Plan};
use sealstone_sql::{Mode, Query};
use spin::mutex::SpinMutex;

use crate::error::{require, set_aside};
use crate::evaluate::Evaluator;
use crate::{Result, Settings};
pub(crate) use exchange::Exchange;
pub use exchange::{Packets, SendPacket};
pub use join::{Emit, MAX_BATCH_IDS};
use key_filter::KeyFilters;
use meter::{Meter, Stopwatch};
pub use output::OnChunk;
use pipeline::{Pipeline, in_order};
pub(crate) use scan::Loader;
use spool::{Spool, SpoolScan, Store};

/// One run of a query.
pub(crate) struct Execution<'a> {
    query: &'a Query,
    loader: &'a Loader<'a>,
    settings: Settings<'a>,
    /// For what a worker does within a task.
    serial: Context<'a>,
    store: Store<'a>,
    workers: usize,
    task_bytes: usize,
    /// The rows of those that have been computed.
    ctes: SpinMutex<BTreeMap<usize, Arc<Spool>>>,
    /// The last round of each recursion that is running, by its first column.
    rounds: SpinMutex<BTreeMap<ColumnId, Arc<Spool>>>,
    /// By the address of a plan, if they are wanted.
    meters: BTreeMap<usize, Meter>,
    has_failed: AtomicBool,
    /// In a cluster, which of the partitions of a stage this is.
    partition: usize,
    partitions: usize,
}

/// What one thread keeps from task to task.
struct Worker<'a> {
    evaluator: Evaluator,
    stopwatch: Stopwatch<'a>,
    probers: join::Probers,
}

impl<'a> Execution<'a> {
    pub(crate) fn new(query: &'a Query, loader: &'a Loader<'a>) -> Self {
        let (settings, mut meters) = (loader.settings, BTreeMap::new());
        for plan in query.ctes.iter().chain([&query.plan]).filter(|_| query.mode == Mode::Analyse) {
            plan.for_each(&mut |plan| {
                _ = meters.insert(ptr::from_ref(plan).addr(), Meter::default())
            });
        }
        Self {
            query,
            loader,
            settings,
            serial: settings.context.clone().with_workers(&Serial),
            store: Store::new(loader.budget(), settings),
            workers: settings.workers(),
            task_bytes: settings.shares().task_bytes,
            ctes: SpinMutex::default(),
            rounds: SpinMutex::default(),
            meters,
            has_failed: AtomicBool::new(false),
            partition: 0,
            partitions: 1,
        }
    }

    /// For the task that has one `partition` of so many.
    pub(crate) fn of_task(self, partition: usize, partitions: usize) -> Self {
        Self { partition, partitions, ..self }
    }

    /// The pipeline of `plan`. It may leave out any row that one of `filters` rejects.
    fn open<'e>(&'e self, plan: &'e Plan, filters: KeyFilters) -> Result<Pipeline<'e>> {
        let meter = self.meter(plan);
        match &plan.node {
            Node::OneRow => Ok(SpoolScan::pipeline(Spool::one_row().into(), [], meter, self)),
            Node::Scan(scan) => self.open_scan(scan, filters, meter),
            &Node::Cte { index, ref columns } => {
                let stored = &self.query.ctes[index];
                let known = self.ctes.lock().get(&index).cloned();
                let spool = match known {
                    Some(spool) => spool,
                    None => {
                        let rows = self.open(stored, KeyFilters::default())?;
                        let spool = Arc::new(self.collect_columns(rows, &stored.needed, meter)?);
                        self.ctes.lock().entry(index).or_insert(spool).clone()
                    }
                };
                let position =
                    |id: &ColumnId| stored.needed.binary_search(id).expect("it is needed here");
                let columns = columns.iter().map(|(own, theirs)| (*own, position(theirs)));
                Ok(SpoolScan::pipeline(spool, columns, meter, self).filter_keys(filters))
            }
            Node::Filter(predicates) => {
                Ok(self.open(&plan.inputs[0], filters)?.filter(predicates, meter))
            }
            Node::Project(columns) => self.open_project(plan, columns, filters),
            Node::Expand { columns, rows } => Ok(self
                .open(&plan.inputs[0], KeyFilters::default())?
                .expand(columns, rows, meter, self)),
            Node::Union { columns, rows } => self.open_union(plan, columns, rows, &filters),
            Node::Recursion { columns, rows, is_distinct } => {
                self.open_recursion(plan, columns, rows, *is_distinct)
            }
            Node::Previous { of, columns } => {
                let round = self.rounds.lock()[of].clone();
                Ok(SpoolScan::pipeline(round, in_order(columns), meter, self))
            }
            Node::Window(window) if window.columns.is_empty() => {
                self.open(&plan.inputs[0], filters)
            }
            Node::Window(window) => self.open_window(plan, window),
            Node::Join(join) => self.open_join(plan, join, filters),
            Node::Aggregate { keys, aggregates } => {
                self.open_aggregate(plan, keys, aggregates, filters)
            }
            Node::Sort { keys, top } => self.open_sort(plan, keys, *top),
            &Node::Limit { offset, limit } => self.open_limit(plan, offset, limit),
        }
    }

    fn meter(&self, plan: &Plan) -> Option<&Meter> {
        self.meters.get(&ptr::from_ref(plan).addr())
    }

    fn memory(&self) -> &Memory {
        self.settings.context.memory()
    }

    fn worker(&self) -> Worker<'_> {
        let stopwatch = Stopwatch::new(self.settings.clock);
        stopwatch.restart(!self.meters.is_empty());
        let evaluator = Evaluator::new(self.settings.context, self.settings.seed);
        Worker { evaluator, stopwatch, probers: join::Probers::default() }
    }

    /// Fails if there is no point in going on.
    #[inline]
    fn check(&self) -> Result<()> {
        require(!self.has_failed.load(Relaxed), "another worker has failed")?;
        self.settings.check_cancelled()
    }

    /// Runs `work` on every task, with the threads of `context`, and returns the results in order.
    fn map<T: Send, R: Send>(
        &self,
        context: &Context<'_>,
        tasks: impl IntoIterator<Item = T>,
        work: impl Fn(&Worker<'_>, T) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let tasks: Vec<_> =
            tasks.into_iter().map(|task| SpinMutex::<_>::new((Some(task), None))).collect();
        self.for_each(context, usize::MAX, tasks.len(), &|_, worker, index| {
            let (task, result) = &mut *tasks[index].lock();
            *result = Some(work(worker, task.take().expect("each task is run once"))?);
            Ok(())
        })?;
        Ok(tasks.into_iter().filter_map(|task| task.into_inner().1).collect())
    }

    /// Calls `work` with the number of a worker, that worker, and the number of each task in turn.
    fn for_each(
        &self,
        context: &Context<'_>,
        max_workers: usize,
        tasks: usize,
        work: &(dyn Fn(usize, &Worker<'_>, usize) -> Result<()> + Sync),
    ) -> Result<()> {
        let failure = SpinMutex::<_>::new(None);
        let workers = (0..context.threads().min(self.workers).min(max_workers).min(tasks))
            .map(|number| (number, self.worker()));
        let outcome = context.for_each_with(workers, 0..tasks, |(number, worker), task| {
            worker.stopwatch.restart(!self.meters.is_empty());
            self.check().and_then(|()| work(*number, worker, task)).map_err(|error| {
                let stopped = set_aside(error, &mut failure.lock());
                // Only the outermost run may tell the others, or their errors could come first.
                self.has_failed.fetch_or(!ptr::eq(context, &self.serial), Relaxed);
                stopped
            })
        });
        failure.into_inner().map_or_else(|| Ok(outcome?), Err)
    }
}
