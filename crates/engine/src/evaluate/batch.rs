//! Rows on their way through a pipeline: for each, its position in every chunk that it comes from.
//!
//! A column is read only where an expression needs it, and only for the rows that have come that far.

use alloc::sync::Arc;
use alloc::vec;
use alloc::vec::Vec;
use core::ops::Range;

use sealstone_columnar::{BATCH_ROWS, Chunk, Column, Lanes, Pool, Vector};
use sealstone_sql::expr::ColumnId;

use crate::Result;

/// Columns of one length, which may be decoded only when they are first asked for.
pub(crate) trait Columns {
    fn column(&self, index: usize) -> Result<&Arc<Column>>;
}

impl Columns for Chunk {
    fn column(&self, index: usize) -> Result<&Arc<Column>> {
        Ok(&self.columns[index])
    }
}

/// Where a column is in a batch. In an expression that is evaluated, a [`ColumnId`] is one of these.
#[derive(Clone, Copy)]
pub(crate) struct Place {
    pub(crate) input: usize,
    pub(crate) column: usize,
}

impl Place {
    const COLUMN_BITS: u32 = 20;

    pub(crate) fn id(self) -> ColumnId {
        ColumnId((self.input << Self::COLUMN_BITS | self.column) as u32)
    }

    pub(crate) fn of(ColumnId(id): ColumnId) -> Self {
        Self {
            input: (id >> Self::COLUMN_BITS) as usize,
            column: id as usize % (1 << Self::COLUMN_BITS),
        }
    }
}

/// A selection vector over some columns.
pub(crate) struct Input<'b> {
    /// Without them, every value is NULL.
    pub(crate) columns: Option<&'b dyn Columns>,
    pub(crate) rows: Lanes<'b, u32>,
    /// Whether a row can be [`NO_ROW`](crate::NO_ROW).
    pub(crate) is_null_extended: bool,
}

pub(crate) struct Batch<'b> {
    /// There is at least one.
    pub(crate) inputs: Vec<Input<'b>>,
    /// Whether the rows of the first are consecutive.
    is_run: bool,
}

impl<'b> Input<'b> {
    pub(crate) fn new(columns: &'b dyn Columns, rows: Lanes<'b, u32>) -> Self {
        Self { columns: Some(columns), rows, is_null_extended: false }
    }
}

impl<'b> Batch<'b> {
    pub(crate) fn of_inputs(inputs: Vec<Input<'b>>) -> Self {
        Self { inputs, is_run: false }
    }

    pub(crate) fn of_rows(columns: &'b dyn Columns, rows: Lanes<'b, u32>) -> Self {
        Self::of_inputs(vec![Input::new(columns, rows)])
    }

    pub(crate) fn of_run(
        columns: &'b dyn Columns,
        rows: Range<usize>,
        pool: &'b Pool,
    ) -> Result<Self> {
        Ok(Self {
            is_run: true,
            ..Self::of_rows(columns, pool.collect(rows.start as u32..rows.end as u32)?)
        })
    }

    /// Calls `visit` with each batch of `rows`.
    pub(crate) fn for_each_run(
        columns: &dyn Columns,
        rows: Range<usize>,
        pool: &Pool,
        mut visit: impl FnMut(&mut Batch<'_>) -> Result<()>,
    ) -> Result<()> {
        rows.clone().step_by(BATCH_ROWS).try_for_each(|start| {
            visit(&mut Batch::of_run(columns, start..rows.end.min(start + BATCH_ROWS), pool)?)
        })
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.inputs[0].rows.len()
    }

    /// Its first row's position in its first input.
    pub(crate) fn first_row(&self) -> usize {
        self.inputs[0].rows.first().map_or(0, |&row| row as usize)
    }

    pub(crate) fn read<'p>(
        &self,
        Place { input, column }: Place,
        pool: &'p Pool,
    ) -> Result<Vector<'p>> {
        let Input { columns, rows, is_null_extended } = &self.inputs[input];
        let Some(columns) = columns else { return super::null(self.len(), pool) };
        let (column, first) = (columns.column(column)?, self.first_row());
        Ok(match input {
            0 if self.is_run => column.slice(first..first + rows.len(), pool),
            _ => column.gather(rows, *is_null_extended, pool),
        }?)
    }

    /// Keeps the rows at `positions`, which ascend.
    pub(crate) fn keep(&mut self, positions: &[u32]) {
        if positions.len() == self.len() {
            return;
        }
        for Input { rows, .. } in &mut self.inputs {
            rows.set_len(BATCH_ROWS);
            let all: &mut [u32; BATCH_ROWS] = rows.first_chunk_mut().expect("it has that length");
            for (to, &from) in (0..BATCH_ROWS).zip(positions) {
                all[to] = all[from as usize % BATCH_ROWS];
            }
            rows.set_len(positions.len());
        }
        self.is_run = false;
    }

    /// A batch of its rows at `positions`.
    pub(crate) fn take<'t>(&'t self, positions: &[u32], pool: &'t Pool) -> Result<Batch<'t>> {
        let mut inputs = Vec::with_capacity(self.inputs.len() + 2);
        for Input { columns, rows, is_null_extended } in &self.inputs {
            let all = &**rows;
            let rows = pool.collect(positions.iter().map(|&position| all[position as usize]))?;
            inputs.push(Input { columns: *columns, rows, is_null_extended: *is_null_extended });
        }
        Ok(Batch::of_inputs(inputs))
    }
}
