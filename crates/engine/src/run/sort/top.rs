//! `ORDER BY` with `LIMIT`: each worker keeps only the first rows that it has seen.
//!
//! It gathers candidates, and now and then sorts them and drops all but the first. The last of those is
//! then the bar for later rows, whose other columns are not even read unless they pass it. Row groups
//! whose statistics promise most are read first, and those that cannot pass a bar are not read at all.

use alloc::vec::Vec;
use core::cmp::Ordering;

use sealstone_columnar::{Chunk, Vector};
use sealstone_sql::expr::Expr;
use spin::mutex::SpinMutex;

use super::Sorting;
use super::order::{Key, Value, compare_rows};
use crate::evaluate::{Batch, Evaluator};
use crate::run::Worker;
use crate::run::collect::ChunkBuilder;
use crate::run::meter::{Meter, note};
use crate::run::pipeline::{Pipeline, Sink};
use crate::run::spool::{Piece, Spool};
use crate::{Result, Zone};

/// Fewer candidates than this are not worth sorting.
const MIN_CANDIDATES: usize = 512;

struct Top<'e> {
    /// Its last key is a last column, which has each row's task.
    sorting: &'e Sorting<'e>,
    exprs: Vec<Expr>,
    rows: usize,
    /// For each task, what its first key is at best, if that is known.
    bounds: Vec<Option<Bound>>,
    /// The best bar of any worker.
    bar: SpinMutex<Option<Chunk>>,
}

enum Bound {
    Cell(i128),
    Text(Vec<u8>),
}

impl Bound {
    /// A zone says nothing of NULLs, so those must come last.
    fn of(zone: Zone<'_>, key: Key) -> Option<Self> {
        match zone {
            _ if key.nulls_first => None,
            Zone::Unknown => None,
            Zone::Constant(cell) => Some(Self::Cell(cell)),
            Zone::Text(text) => Some(Self::Text(text.into())),
            Zone::Range([min, max]) => Some(Self::Cell(if key.is_descending { max } else { min })),
            Zone::Strings([min, max]) => {
                Some(Self::Text(if key.is_descending { max } else { min }))
            }
        }
    }

    fn value(&self) -> Value<'_> {
        match self {
            &Self::Cell(cell) => Value(cell, None),
            Self::Text(text) => Value(0, Some(text)),
        }
    }
}

struct Candidates {
    builder: ChunkBuilder,
    /// One row, which as many as are wanted come before or tie with.
    bar: Option<Chunk>,
    /// Those for which there was no room.
    stored: Vec<Piece>,
}

impl Top<'_> {
    /// The tasks of which nothing is known, and then the others from the best.
    fn schedule(&self) -> Option<Vec<usize>> {
        let mut tasks = Vec::from_iter(0..self.bounds.len());
        tasks.sort_by(|&a, &b| match [&self.bounds[a], &self.bounds[b]] {
            [Some(a), Some(b)] => self.sorting.keys[0].compare(a.value(), b.value()),
            [a, b] => a.is_some().cmp(&b.is_some()),
        });
        (!tasks.is_empty()).then_some(tasks)
    }

    /// Keeps the rows of `batch`, from `task`, that come before `bar`.
    fn keep_before(
        &self,
        bar: &Chunk,
        task: usize,
        batch: &mut Batch<'_>,
        evaluator: &Evaluator,
    ) -> Result<()> {
        let (keys, pool) = (&self.sorting.keys[..self.sorting.keys.len() - 1], &evaluator.pool);
        // For each row 0 if it comes before, 1 if it ties so far, and otherwise 2.
        let mut orders = pool.filled(batch.len(), 1_u8)?;
        for key in keys {
            let (values, limit) =
                (evaluator.evaluate(&self.exprs[key.column], batch)?, key.value(bar, 0));
            match (values.as_narrow(), &values.valid, i64::try_from(limit.0), limit.1) {
                (Some(cells), None, Ok(limit), None) => {
                    let flip = -i64::from(key.is_descending);
                    let order = |cell: i64| {
                        u8::from(cell ^ flip >= limit ^ flip) + u8::from(cell ^ flip > limit ^ flip)
                    };
                    orders
                        .iter_mut()
                        .zip(cells)
                        .for_each(|(to, &cell)| *to = if *to == 1 { order(cell) } else { *to });
                }
                _ => {
                    let text = values.text.as_deref();
                    for (row, to) in orders.iter_mut().enumerate().filter(|(_, order)| **order == 1)
                    {
                        *to = (key.compare(Value::new(values.cell(row), text), limit) as i8
                            - Ordering::Less as i8) as u8;
                    }
                }
            }
            if !orders.contains(&1) {
                break;
            }
        }
        if (task as i128) < bar.columns[self.exprs.len()].cell(0) {
            orders.iter_mut().for_each(|order| *order &= 2);
        }
        batch.keep(&pool.positions(&orders, 0)?);
        Ok(())
    }

    /// Drops all but the first of the candidates.
    fn thin(&self, state: &mut Candidates, worker: &Worker<'_>) -> Result<()> {
        let (Some(first), execution) = (self.first_rows(state, worker)?, self.sorting.execution)
        else {
            return Ok(());
        };
        // As a builder holds them, they would soon fill it again.
        if first.bytes() + 8 * first.rows * first.columns.len() > execution.task_bytes / 2 {
            return execution.store.put(first).map(|piece| state.stored.push(piece));
        }
        state.builder.append_chunk(&first, &worker.evaluator.pool)
    }

    /// The first of the candidates in `state`, in order.
    fn first_rows(&self, state: &mut Candidates, worker: &Worker<'_>) -> Result<Option<Chunk>> {
        let (execution, pool) = (self.sorting.execution, &worker.evaluator.pool);
        let Some(all) = state.builder.finish(execution)? else { return Ok(None) };
        let order = self.sorting.order(&all, &execution.serial)?;
        let mut rows = execution.memory().buffer(all.rows.min(self.rows))?;
        rows.iter_mut().zip(&*order).for_each(|(to, row)| *to = row.payload as u32);
        if let Some(&last) = rows.get(self.rows - 1) {
            let (own, mut best) = (all.take(&[last], pool, &execution.serial)?, self.bar.lock());
            best.take_if(|best| compare_rows(&self.sorting.keys, (&own, 0), (best, 0)).is_lt());
            state.bar = Some(best.get_or_insert(own).clone());
        }
        Ok(Some(all.take(&rows, pool, &execution.serial)?))
    }
}

impl Sink for Top<'_> {
    type State = Candidates;

    fn new_state(&self) -> Result<Candidates> {
        Ok(Candidates {
            builder: ChunkBuilder::new(self.sorting.width, self.sorting.execution)?,
            bar: None,
            stored: Vec::new(),
        })
    }

    fn wants(&self, task: usize) -> bool {
        let (key, bar) = (self.sorting.keys[0], self.bar.lock());
        let known = self.bounds.get(task).and_then(Option::as_ref).zip(bar.as_ref());
        self.rows > 0
            && known
                .is_none_or(|(bound, bar)| key.compare(bound.value(), key.value(bar, 0)).is_le())
    }

    fn push(
        &self,
        state: &mut Candidates,
        task: usize,
        batch: &mut Batch<'_>,
        worker: &Worker<'_>,
    ) -> Result<()> {
        let (execution, pool) = (self.sorting.execution, &worker.evaluator.pool);
        state
            .bar
            .as_ref()
            .map_or(Ok(()), |bar| self.keep_before(bar, task, batch, &worker.evaluator))?;
        if batch.len() == 0 {
            return Ok(());
        }
        state.builder.append(&self.exprs, batch, worker)?;
        let tasks = Vector::narrow(pool.filled(batch.len(), task as i64)?, [task as i64; 2]);
        state.builder.columns[self.exprs.len()].append(&tasks)?;

        let is_many = state.builder.rows >= self.rows.saturating_mul(2).max(MIN_CANDIDATES);
        if is_many || state.builder.bytes() > execution.task_bytes {
            self.thin(state, worker)
        } else {
            Ok(())
        }
    }

    /// A better bar may spare the next task.
    fn end_task(&self, state: &mut Candidates, _: usize, worker: &Worker<'_>) -> Result<()> {
        let is_cheap = (self.rows..=MIN_CANDIDATES).contains(&state.builder.rows);
        if is_cheap { self.thin(state, worker) } else { Ok(()) }
    }
}

impl Sorting<'_> {
    /// Stores at least the first `rows` rows of `input`. They get a column for their tasks, by which this then breaks ties.
    pub(super) fn collect_top(
        &mut self,
        mut input: Pipeline<'_>,
        exprs: &[Expr],
        rows: usize,
        meter: Option<&Meter>,
    ) -> Result<Spool> {
        self.keys.push(Key { column: self.width, is_descending: false, nulls_first: false });
        self.width += 1;
        note(meter, "top rows");
        let (exprs, key, execution) = (input.layout.bind_all(exprs), self.keys[0], self.execution);
        let zones = exprs.get(key.column).and_then(|expr| input.zones(expr));
        let bounds = zones.into_iter().flatten().map(|zone| Bound::of(zone, key)).collect();
        let top = Top { sorting: self, exprs, rows, bounds, bar: SpinMutex::new(None) };
        input.schedule = top.schedule();
        let pieces = execution.map(
            execution.settings.context,
            input.run(&top, meter, execution)?,
            |worker, mut state| {
                let last = top.first_rows(&mut state, worker)?;
                state.stored.extend(last.map(|chunk| execution.store.put(chunk)).transpose()?);
                Ok(state.stored)
            },
        )?;
        Ok(Spool { pieces: pieces.into_iter().flatten().collect() })
    }
}
