//! Rows that have been stored, as an id in each of their sources.

use alloc::vec;
use alloc::vec::Vec;
use core::ops::Range;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use sealstone_operators::{Buffer, Error, MAX_ROWS, Memory};

use super::batch::each;
use super::pipeline::{Pipeline, Sink};
use super::{BATCH_ROWS, Batch, Evaluator, View};
use crate::Result;
use crate::expr::{Expr, Sources};
use crate::plan::{Node, Step};
use crate::store::Stored;

pub(super) struct Relation {
    rows: usize,
    pub(super) sources: Sources,
    pub(super) null_extended: Sources,
    /// One for each source, or none for the first rows of a single one.
    ids: Vec<Buffer<u32>>,
}

/// Keeps each batch, with its task. A task stops when it alone has `wanted` rows.
struct Collector<'a> {
    wanted: usize,
    first_full: AtomicUsize,
    total: AtomicUsize,
    memory: &'a Memory,
}

#[derive(Default)]
struct Collected {
    /// One column after another.
    batches: Vec<(usize, Buffer<u32>)>,
    task_rows: usize,
}

impl Sink for Collector<'_> {
    type State = Collected;

    fn new_state(&self) -> Result<Collected> {
        Ok(Collected::default())
    }

    fn wants(&self, task: usize) -> bool {
        task < self.first_full.load(Relaxed)
    }

    fn push(
        &self,
        state: &mut Collected,
        task: usize,
        batch: &Batch,
        _: &Evaluator<'_>,
    ) -> Result<()> {
        let rows = self.total.fetch_add(batch.len(), Relaxed) + batch.len();
        if rows > MAX_ROWS {
            return Err(Error::TooManyRows { rows }.into());
        }
        let mut ids = self.memory.buffer(batch.len() * batch.sources().count_ones() as usize)?;
        ids.chunks_mut(batch.len())
            .zip(each(batch.sources()))
            .for_each(|(to, source)| to.copy_from_slice(batch.ids(source)));
        let is_same_task = state.batches.last().is_some_and(|last| last.0 == task);
        state.task_rows = batch.len() + if is_same_task { state.task_rows } else { 0 };
        // The list is outside the budget, and may be refused first.
        let refusal = Error::OutOfMemory {
            requested_bytes: size_of_val(&*state.batches),
            used_bytes: self.memory.used_bytes(),
        };
        state.batches.try_reserve(1).map_err(|_| refusal)?;
        state.batches.push((task, ids));
        if state.task_rows >= self.wanted {
            self.first_full.fetch_min(task, Relaxed);
            return Err(Error::Stopped.into());
        }
        Ok(())
    }
}

impl Relation {
    /// All rows of one source.
    pub(super) fn whole(source: usize, view: View<'_>) -> Self {
        Self {
            rows: view.tables[source].rows,
            sources: 1 << source,
            null_extended: 0,
            ids: Vec::new(),
        }
    }

    /// The rows of `node` in the order of its scan: all, or at least the first `wanted`.
    pub(super) fn collect(node: &Node, wanted: usize, view: View<'_>) -> Result<Self> {
        let (sources, memory) = (node.sources, view.memory());
        if let (&Step::Scan(source), []) = (&node.step, &node.filters[..]) {
            view.stopwatch().charge(&node.meter, view.tables[source].rows);
            return Ok(Self::whole(source, view));
        }
        let pipeline = Pipeline::new(node, view)?;
        let collector =
            Collector { wanted, first_full: usize::MAX.into(), total: 0.into(), memory };
        let states = pipeline.run(&collector, &node.meter)?;
        let (rows, width) = (collector.total.into_inner(), sources.count_ones() as usize);

        // One worker has all the batches of a task.
        let mut tasks: Vec<_> =
            states.iter().flat_map(|state| state.batches.chunk_by(|a, b| a.0 == b.0)).collect();
        tasks.sort_unstable_by_key(|batches| batches[0].0);
        let mut ids = (0..width).map(|_| memory.buffer(rows)).collect::<Result<Vec<_>, _>>()?;
        view.context().for_each(ids.iter_mut().enumerate(), |(column, to)| {
            let mut to = &mut **to;
            for (_, batch) in tasks.iter().copied().flatten() {
                let len = batch.len() / width;
                to.split_off_mut(..len)
                    .expect("they were counted")
                    .copy_from_slice(&batch[column * len..][..len]);
            }
            Ok(())
        })?;
        Ok(Self { rows, sources, null_extended: pipeline.null_extended, ids })
    }

    pub(super) fn rows(&self) -> usize {
        self.rows
    }

    /// Writes the ids of the rows at `positions` after those of `batch`, whose length stays.
    #[inline]
    pub(super) fn write_ids(
        &self,
        positions: impl Iterator<Item = u32> + Clone,
        batch: &mut Batch,
    ) {
        for (column, source) in each(self.sources).enumerate() {
            let pairs = batch.room(source).iter_mut().zip(positions.clone());
            match self.ids.get(column).map(|ids| &**ids) {
                Some(ids) => pairs.for_each(|(to, position)| *to = ids[position as usize]),
                None => pairs.for_each(|(to, position)| *to = position),
            }
        }
    }

    /// The rows at `positions`, in that order.
    pub(super) fn pick(
        &self,
        positions: impl ExactSizeIterator<Item = u32> + Clone,
        memory: &Memory,
    ) -> Result<Self> {
        let mut ids = vec![];
        for column in 0..self.sources.count_ones() as usize {
            let (mut picked, all) = (memory.buffer(positions.len())?, self.ids.get(column));
            picked
                .iter_mut()
                .zip(positions.clone())
                .for_each(|(to, at)| *to = all.map_or(at, |all| all[at as usize]));
            ids.push(picked);
        }
        Ok(Self { rows: positions.len(), ids, ..*self })
    }

    pub(super) fn new_batch(&self, memory: &Memory) -> Result<Batch> {
        let mut batch = Batch::new(self.sources, memory)?;
        batch.null_extended = self.null_extended;
        Ok(batch)
    }

    /// Calls `visit` with each batch of `rows`, and the position of its first.
    pub(super) fn for_each_batch(
        &self,
        rows: Range<usize>,
        batch: &mut Batch,
        mut visit: impl FnMut(usize, &Batch) -> Result<()>,
    ) -> Result<()> {
        rows.clone().step_by(BATCH_ROWS).try_for_each(|start| {
            let end = rows.end.min(start + BATCH_ROWS);
            if self.ids.is_empty() {
                batch.fill_run(start..end);
            } else {
                batch.set_len(0);
                self.write_ids(start as u32..end as u32, batch);
                batch.set_len(end - start);
            }
            visit(start, batch)
        })
    }

    /// Calls `visit`, in parallel, with each batch, its position, and its part of `values`, which has
    /// one for each row.
    pub(super) fn in_parallel<T: Send>(
        &self,
        values: &mut [T],
        view: View<'_>,
        visit: impl Fn(&Evaluator<'_>, usize, &Batch, &mut [T]) -> Result<()> + Sync,
    ) -> Result<()> {
        let step = view.context().task_rows(self.rows);
        let new_state = || Ok((Evaluator::new(view), self.new_batch(view.memory())?));
        view.for_each(
            &mut Vec::new(),
            new_state,
            (0..).step_by(step).zip(values.chunks_mut(step)),
            |(evaluator, batch), (first, values)| {
                self.for_each_batch(first..first + values.len(), batch, |start, batch| {
                    visit(evaluator, start, batch, &mut values[start - first..][..batch.len()])
                })
            },
        )
    }

    /// The cell of `expr` for each row.
    pub(super) fn cells(&self, expr: &Expr, view: View<'_>) -> Result<Buffer<i128>> {
        let mut cells = view.memory().buffer(self.rows)?;
        self.in_parallel(&mut cells, view, |evaluator, _, batch, to| {
            evaluator.evaluate(expr, batch).map(|values| values.write_to(to))
        })?;
        Ok(cells)
    }

    pub(super) fn store(&self, expr: &Expr, view: View<'_>) -> Result<Stored> {
        let cells = self.cells(expr, view)?;
        Stored::new(
            self.rows,
            &|start, to| to.copy_from_slice(&cells[start..][..to.len()]),
            view.context(),
        )
    }
}
