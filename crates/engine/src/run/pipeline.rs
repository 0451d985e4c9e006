//! A source, and the operators that its rows pass through without being stored.

use alloc::boxed::Box;
use alloc::collections::BTreeMap;
use alloc::vec::Vec;

use sealstone_columnar::Chunk;
use sealstone_operators::Error::Stopped;
use sealstone_sql::expr::{ColumnId, Expr};
use spin::mutex::SpinMutex;

use super::meter::Meter;
use super::{Execution, Worker};
use crate::evaluate::{Batch, Place};
use crate::{Error, Result, Zone};

/// Takes the rows that leave a step.
pub(super) type Next<'n> = &'n mut dyn FnMut(&mut Batch<'_>) -> Result<()>;

/// Where rows start. Tasks are numbered in the order of their rows.
pub(super) trait Source: Sync {
    fn tasks(&self) -> usize;

    fn run(&self, task: usize, worker: &Worker<'_>, next: Next<'_>) -> Result<()>;

    /// How many of its tasks have room to run at once.
    fn max_workers(&self) -> usize {
        usize::MAX
    }

    /// What is known of a `column` in the rows of `task`.
    fn zone(&self, _task: usize, _column: usize) -> Zone<'_> {
        Zone::Unknown
    }

    /// Itself, if all its rows are whole chunks.
    fn as_chunks(&self) -> Option<&dyn ChunkSource> {
        None
    }
}

struct NoRows;

impl Source for NoRows {
    fn tasks(&self) -> usize {
        0
    }

    fn run(&self, _: usize, _: &Worker<'_>, _: Next<'_>) -> Result<()> {
        Ok(())
    }
}

/// A source whose columns can be shared, with no copy.
pub(super) trait ChunkSource: Sync {
    /// Passes on these `columns` for the rows of `task`.
    fn chunks(
        &self,
        task: usize,
        columns: &[usize],
        next: &mut dyn FnMut(Chunk) -> Result<()>,
    ) -> Result<()>;
}

/// Makes any number of batches of each batch.
pub(super) trait Operator: Sync {
    fn push(&self, batch: &mut Batch<'_>, worker: &Worker<'_>, next: Next<'_>) -> Result<()>;

    /// Whether each row that it gives extends one that it was given, and depends on no other.
    fn extends_rows(&self) -> bool {
        false
    }

    /// What gives its remaining rows, once all others have passed it.
    fn rest(&self) -> Option<&dyn Source> {
        None
    }
}

/// Where rows end up.
pub(super) trait Sink: Sync {
    /// One worker's part.
    type State: Send;

    fn new_state(&self) -> Result<Self::State>;

    fn push(
        &self,
        state: &mut Self::State,
        task: usize,
        batch: &mut Batch<'_>,
        worker: &Worker<'_>,
    ) -> Result<()>;

    fn end_task(&self, _state: &mut Self::State, _task: usize, _worker: &Worker<'_>) -> Result<()> {
        Ok(())
    }

    /// Whether the rows of `task` are wanted at all.
    fn wants(&self, _task: usize) -> bool {
        true
    }

    /// Whether it wants no more rows of the task that `state` is in.
    fn is_satisfied(&self, _state: &Self::State) -> bool {
        false
    }
}

/// Where the columns of a plan are in its batches.
#[derive(Clone, Default)]
pub(super) struct Layout {
    pub(super) places: BTreeMap<ColumnId, Place>,
    pub(super) inputs: usize,
}

impl Layout {
    /// With one input, which has `columns` at these positions.
    pub(super) fn of(columns: impl IntoIterator<Item = (ColumnId, usize)>) -> Self {
        Self::default().with_input(columns)
    }

    pub(super) fn with_input(
        mut self,
        columns: impl IntoIterator<Item = (ColumnId, usize)>,
    ) -> Self {
        let input = self.inputs;
        self.places.extend(columns.into_iter().map(|(id, column)| (id, Place { input, column })));
        Self { inputs: input + 1, ..self }
    }

    /// `expr` as it is evaluated.
    pub(super) fn bind(&self, expr: &Expr) -> Expr {
        expr.clone().substitute(&|id, kind| Some(Expr::column(self.places[&id].id(), kind)))
    }

    pub(super) fn bind_all<'x>(&self, exprs: impl IntoIterator<Item = &'x Expr>) -> Vec<Expr> {
        exprs.into_iter().map(|expr| self.bind(expr)).collect()
    }
}

/// Each of `ids` with its position.
pub(super) fn in_order(ids: &[ColumnId]) -> impl Iterator<Item = (ColumnId, usize)> {
    ids.iter().copied().zip(0..)
}

type Step<'e> = (Box<dyn Operator + 'e>, Option<&'e Meter>);

pub(super) struct Pipeline<'e> {
    /// Pipelines whose rows come before those of `source`, and pass through the same steps.
    branches: Vec<Self>,
    pub(super) source: Box<dyn Source + 'e>,
    meter: Option<&'e Meter>,
    steps: Vec<Step<'e>>,
    pub(super) layout: Layout,
    /// The order in which the source's tasks start, unless it is that of their numbers.
    pub(super) schedule: Option<Vec<usize>>,
}

impl<'e> Pipeline<'e> {
    pub(super) fn new(source: impl Source + 'e, layout: Layout, meter: Option<&'e Meter>) -> Self {
        let (branches, steps) = (Vec::new(), Vec::new());
        Self { branches, source: Box::new(source), meter, steps, layout, schedule: None }
    }

    /// The rows of one of `branches` after another. They must all have `layout`.
    pub(super) fn of_branches(
        branches: Vec<Self>,
        layout: Layout,
        meter: Option<&'e Meter>,
    ) -> Self {
        Self { branches, ..Self::new(NoRows, layout, meter) }
    }

    /// With `operator` at its end, whose batches have `layout`.
    pub(super) fn then(
        mut self,
        operator: impl Operator + 'e,
        layout: Layout,
        meter: Option<&'e Meter>,
    ) -> Self {
        self.steps.push((Box::new(operator), meter));
        Self { layout, ..self }
    }

    /// Its source and that one's meter, if its rows are just that source's chunks.
    pub(super) fn as_chunks(&self) -> Option<(&dyn ChunkSource, Option<&Meter>)> {
        Some((self.source.as_chunks().filter(|_| self.steps.is_empty())?, self.meter))
    }

    /// What is known of a bound `expr` in each task, if that is a column of the source.
    pub(super) fn zones(&self, expr: &Expr) -> Option<impl Iterator<Item = Zone<'_>>> {
        let Place { input, column } = Place::of(expr.as_column()?);
        (input == 0
            && self.branches.is_empty()
            && self.steps.iter().all(|(operator, _)| operator.extends_rows()))
        .then(|| (0..self.source.tasks()).map(move |task| self.source.zone(task, column)))
    }

    /// Returns the states of the workers that took part. The sink's time goes to `meter`.
    pub(super) fn run<S: Sink>(
        self,
        sink: &S,
        meter: Option<&Meter>,
        execution: &Execution<'_>,
    ) -> Result<Vec<S::State>> {
        let states: Vec<_> =
            (0..execution.settings.context.threads()).map(|_| SpinMutex::<_>::new(None)).collect();
        self.for_each_task(execution, 0, &|number, worker, task, produce| {
            if !sink.wants(task) {
                return Ok(());
            }
            let mut state = states[number].lock();
            let state = match &mut *state {
                Some(state) => state,
                absent => absent.insert(sink.new_state()?),
            };
            let outcome = produce(&mut |batch| {
                sink.push(state, task, batch, worker)?;
                worker.stopwatch.charge(meter, 0);
                if sink.is_satisfied(state) { Err(Stopped.into()) } else { Ok(()) }
            });
            match outcome {
                Err(Error::Operator(Stopped)) if sink.is_satisfied(state) => {}
                outcome => outcome?,
            }
            sink.end_task(state, task, worker).map(|()| worker.stopwatch.charge(meter, 0))
        })?;
        Ok(states.into_iter().filter_map(SpinMutex::into_inner).collect())
    }

    /// Gives `work` each task's number, and what sends that task's rows to the end of the pipeline.
    /// The numbers start at `first_task`, and the next after them is returned.
    fn for_each_task(
        &self,
        execution: &Execution<'_>,
        mut first_task: usize,
        work: &TaskRunner<'_>,
    ) -> Result<usize> {
        for branch in &self.branches {
            first_task =
                branch.for_each_task(execution, first_task, &|number, worker, task, produce| {
                    work(number, worker, task, &|sink| {
                        let mut flow = Flow { execution, worker, sink };
                        produce(&mut |batch| flow.push(self.meter, &self.steps, batch))
                    })
                })?;
        }
        let rests = self
            .steps
            .iter()
            .enumerate()
            .filter_map(|(at, (operator, meter))| Some((operator.rest()?, *meter, at + 1)));
        for (source, meter, start) in [(&*self.source, self.meter, 0)].into_iter().chain(rests) {
            execution.for_each(
                execution.settings.context,
                source.max_workers(),
                source.tasks(),
                &|number, worker, turn| {
                    let schedule = self.schedule.as_ref().filter(|_| start == 0);
                    let task = schedule.map_or(turn, |schedule| schedule[turn]);
                    work(number, worker, first_task + task, &|sink| {
                        let mut flow = Flow { execution, worker, sink };
                        source.run(task, worker, &mut |batch| {
                            flow.push(meter, &self.steps[start..], batch)
                        })?;
                        worker.stopwatch.charge(meter, 0);
                        Ok(())
                    })
                },
            )?;
            first_task += source.tasks();
        }
        Ok(first_task)
    }
}

type TaskRunner<'a> =
    dyn Fn(usize, &Worker<'_>, usize, &dyn Fn(Next<'_>) -> Result<()>) -> Result<()> + Sync + 'a;

struct Flow<'f> {
    execution: &'f Execution<'f>,
    worker: &'f Worker<'f>,
    sink: Next<'f>,
}

impl Flow<'_> {
    /// Takes a batch from the step that has the meter `from` through `steps`.
    fn push(
        &mut self,
        from: Option<&Meter>,
        steps: &[Step<'_>],
        batch: &mut Batch<'_>,
    ) -> Result<()> {
        let worker = self.worker;
        self.execution.check()?;
        worker.stopwatch.charge(from, batch.len());
        match steps {
            _ if batch.len() == 0 => Ok(()),
            [(operator, meter), later @ ..] => {
                operator.push(batch, worker, &mut |batch| self.push(*meter, later, batch))?;
                worker.stopwatch.charge(*meter, 0);
                Ok(())
            }
            [] => (self.sink)(batch),
        }
    }
}
