//! A scan, and the filters and joins that its rows pass through without being stored.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::ops::Range;

use super::join::{HashJoin, Probing};
use super::meter::Stopwatch;
use super::scan::Scan;
use super::{Batch, Evaluator, Meter, View};
use crate::Result;
use crate::expr::{Expr, Sources};
use crate::plan::{Node, Step};

/// Takes the rows that leave a step.
pub(super) type Next<'a> = &'a mut dyn FnMut(&mut Batch) -> Result<()>;

/// Where the rows of a pipeline end up. Tasks are numbered in the order of their rows.
pub(super) trait Sink: Sync {
    type State: Send;

    fn new_state(&self) -> Result<Self::State>;

    /// Whether the rows of `task` are wanted at all.
    fn wants(&self, _task: usize) -> bool {
        true
    }

    /// [`Stopped`](sealstone_operators::Error::Stopped) ends this task, and then no later one may
    /// be wanted.
    fn push(
        &self,
        state: &mut Self::State,
        task: usize,
        batch: &Batch,
        evaluator: &Evaluator<'_>,
    ) -> Result<()>;
}

/// What follows a scan or a join: its filters, and then the next join or the sink.
struct Link<'a> {
    filters: &'a [Expr],
    meter: &'a Meter,
    join: Option<Box<HashJoin<'a>>>,
}

pub(super) struct Pipeline<'a> {
    scan: Scan<'a>,
    links: Vec<Link<'a>>,
    /// Those in which its rows can have no row.
    pub(super) null_extended: Sources,
    view: View<'a>,
}

struct Worker<'a, S> {
    evaluator: Evaluator<'a>,
    batch: Batch,
    /// One for each join.
    joins: Vec<Probing>,
    sink: S,
}

impl<'a> Pipeline<'a> {
    /// Runs the build side of each join.
    pub(super) fn new(node: &'a Node, view: View<'a>) -> Result<Self> {
        let (mut pipeline, filters) = match &node.step {
            &Step::Scan(source) => {
                let (scan, filters) = Scan::new(source, &node.filters, &node.meter, view);
                (Self { scan, links: Vec::new(), null_extended: 0, view }, filters)
            }
            Step::Join(join) => {
                let mut pipeline = Self::new(&join.probe, view)?;
                let join = HashJoin::build(join, pipeline.null_extended, &node.meter, view)?;
                pipeline.null_extended = join.null_extended;
                pipeline.links.last_mut().expect("a pipeline has a link").join =
                    Some(Box::new(join));
                (pipeline, &node.filters[..])
            }
        };
        if !filters.is_empty() {
            node.meter.note(format_args!("batch filter"));
        }
        pipeline.links.push(Link { filters, meter: &node.meter, join: None });
        Ok(pipeline)
    }

    /// Returns the states of the workers that took part. The sink's time goes to `meter`.
    pub(super) fn run<S: Sink>(&self, sink: &S, meter: &Meter) -> Result<Vec<S::State>> {
        let (view, mut workers, mut tasks) = (self.view, Vec::new(), 0..0);
        let joins = || self.links.iter().filter_map(|link| link.join.as_deref());
        let new_worker = || {
            Ok(Worker {
                evaluator: Evaluator::new(view),
                batch: Batch::new(1 << self.scan.source, view.memory())?,
                joins: joins().map(|join| join.new_state(view)).collect::<Result<_>>()?,
                sink: sink.new_state()?,
            })
        };
        // After the scan, each join that keeps its build side starts rows of its own.
        let starts = [view.tables[self.scan.source].rows]
            .into_iter()
            .chain(joins().map(HashJoin::kept_rows));
        for (link, rows) in starts.enumerate() {
            let step = view.context().task_rows(rows);
            tasks = tasks.end..tasks.end + rows.div_ceil(step);
            let ranges = (0..rows).step_by(step).map(|start| start..rows.min(start + step));
            view.for_each(
                &mut workers,
                new_worker,
                tasks.clone().zip(ranges),
                |worker, (task, rows)| match sink
                    .wants(task)
                    .then(|| self.run_task(link, task, rows, worker, sink, meter))
                {
                    None
                    | Some(Err(crate::Error::Operator(sealstone_operators::Error::Stopped))) => {
                        Ok(())
                    }
                    Some(result) => result,
                },
            )?;
        }
        Ok(workers.into_iter().flatten().map(|worker| worker.sink).collect())
    }

    /// Sends `rows` of the scan, or of the join before `link`, to the end.
    fn run_task<S: Sink>(
        &self,
        link: usize,
        task: usize,
        rows: Range<usize>,
        worker: &mut Worker<'a, S::State>,
        sink: &S,
        meter: &Meter,
    ) -> Result<()> {
        let (Worker { evaluator, batch, joins, sink: state }, stopwatch) =
            (worker, &self.view.stopwatch());
        let mut to_sink = |batch: &mut Batch| {
            sink.push(state, task, batch, evaluator)?;
            stopwatch.charge(meter, 0);
            Ok(())
        };
        let mut flow = Flow { evaluator, stopwatch, sink: &mut to_sink };
        let (earlier, later) = joins.split_at_mut(link);
        let mut next = |batch: &mut Batch| flow.push(&self.links[link..], later, batch);
        match earlier.last_mut().zip(self.links[..link].last().and_then(|link| link.join.as_ref()))
        {
            Some((state, join)) => join.push_unmatched(rows, state, &mut next)?,
            None => self.scan.run(rows, batch, &mut next)?,
        }
        // Each join holds back its last matches, for a fuller batch.
        for (index, link) in self.links.iter().enumerate().skip(link) {
            if let (Some(join), [state, later @ ..]) = (&link.join, &mut joins[index..]) {
                join.flush(state, evaluator, &mut |batch| {
                    flow.push(&self.links[index + 1..], later, batch)
                })?;
            }
        }
        Ok(())
    }
}

struct Flow<'a> {
    evaluator: &'a Evaluator<'a>,
    stopwatch: &'a Stopwatch<'a>,
    sink: Next<'a>,
}

impl Flow<'_> {
    fn push(&mut self, links: &[Link<'_>], joins: &mut [Probing], batch: &mut Batch) -> Result<()> {
        let (Link { filters, meter, join }, evaluator) = (&links[0], self.evaluator);
        evaluator.view.settings.check_cancelled()?;
        evaluator.filter(filters, batch)?;
        self.stopwatch.charge(meter, batch.len());
        match (join, joins) {
            _ if batch.len() == 0 => Ok(()),
            (Some(join), [state, later @ ..]) => {
                join.probe(batch, state, evaluator, &mut |batch| {
                    self.push(&links[1..], later, batch)
                })?;
                self.stopwatch.charge(links[1].meter, 0);
                Ok(())
            }
            _ => (self.sink)(batch),
        }
    }
}
