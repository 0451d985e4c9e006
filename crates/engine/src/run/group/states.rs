//! What has been accumulated for each group. Every state starts as zero.

use alloc::vec::Vec;

use sealstone_operators::Buffer;
use sealstone_operators::pipelined::add_to_groups;
use sealstone_protocol::sql::Type;

use super::table::grow;
use crate::Result;
use crate::bind::{Accumulator, Fold};
use crate::expr::Arithmetic;
use crate::expr::number::calculate;
use crate::run::evaluate::{Cells, Vector};
use crate::run::{Evaluator, View};
use crate::store::NULL;

pub(super) struct States<'a> {
    accumulators: &'a [Accumulator],
    rows: Buffer<i128>,
    /// For each accumulator, its sum, or its extreme cell with the bits of NULL flipped.
    values: Vec<Buffer<i128>>,
    /// For each accumulator, its count less `rows`, or for distinct values its count. Without NULLs
    /// the first is never written.
    counts: Vec<Buffer<i128>>,
    view: View<'a>,
}

impl<'a> States<'a> {
    pub(super) fn new(accumulators: &'a [Accumulator], view: View<'a>) -> Result<Self> {
        let empty =
            || accumulators.iter().map(|_| view.memory().buffer(0)).collect::<Result<Vec<_>, _>>();
        Ok(Self {
            accumulators,
            rows: view.memory().buffer(0)?,
            values: empty()?,
            counts: empty()?,
            view,
        })
    }

    /// Makes room for `groups`.
    pub(super) fn grow(&mut self, groups: usize) -> Result<()> {
        let values =
            self.values.iter_mut().zip(self.accumulators).filter(|(_, one)| one.fold.is_some());
        values
            .map(|(values, _)| values)
            .chain([&mut self.rows])
            .try_for_each(|states| grow(states, groups, self.view.memory()))
    }

    /// Counts a row for each of `ids`, which are below `groups`.
    pub(super) fn count_rows(
        &mut self,
        ids: &[u32],
        groups: usize,
        evaluator: &Evaluator<'_>,
    ) -> Result<()> {
        self.grow(groups)?;
        add_to_groups(
            self.view.settings.unroll,
            ids,
            &evaluator.pool.filled(ids.len(), 1)?,
            &mut self.rows,
        );
        Ok(())
    }

    /// Gives accumulator `index` of each of the groups `ids` its one of `values`.
    pub(super) fn add(
        &mut self,
        index: usize,
        ids: &[u32],
        mut values: Vector<'_>,
        evaluator: &Evaluator<'_>,
    ) -> Result<()> {
        let (accumulator, unroll) = (&self.accumulators[index], self.view.settings.unroll);
        if accumulator.is_distinct || values.valid.is_some() {
            let counted =
                |row| i64::from(values.cell(row) != NULL) - i64::from(!accumulator.is_distinct);
            grow(&mut self.counts[index], self.rows.len(), self.view.memory())?;
            add_to_groups(
                unroll,
                ids,
                &evaluator.pool.collect((0..ids.len()).map(counted))?,
                &mut self.counts[index],
            );
        }
        let states = &mut *self.values[index];
        match (accumulator.fold, &mut values.cells) {
            (None, _) => {}
            // It would take 2^63 of these to go from the largest decimal past the largest cell.
            (Some(Fold::Sum), Cells::Narrow(cells)) if !accumulator.input.kind.is_float() => {
                let valid = values.valid.as_deref().unwrap_or_default();
                cells.iter_mut().zip(valid).for_each(|(cell, &valid)| *cell &= -i64::from(valid));
                add_to_groups(unroll, ids, cells, states);
            }
            _ => {
                let mut cells = evaluator.pool.lanes(ids.len())?;
                values.write_to(&mut cells);
                for (&id, &cell) in ids.iter().zip(&*cells) {
                    fold(accumulator, &mut states[id as usize], cell, evaluator)?;
                }
            }
        }
        Ok(())
    }

    /// Adds the states of `their` groups in `other` to those of `ours`.
    pub(super) fn merge(
        &mut self,
        ours: &[u32],
        other: &Self,
        theirs: &[u32],
        evaluator: &Evaluator<'_>,
    ) -> Result<()> {
        let pairs = ours.iter().zip(theirs).map(|(&our, &their)| (our as usize, their as usize));
        let add = |to: &mut [i128], from: &[i128]| {
            pairs.clone().for_each(|(our, their)| to[our] += from.get(their).unwrap_or(&0))
        };
        add(&mut self.rows, &other.rows);
        for (index, accumulator) in self.accumulators.iter().enumerate() {
            if !other.counts[index].is_empty() {
                grow(&mut self.counts[index], self.rows.len(), self.view.memory())?;
                add(&mut self.counts[index], &other.counts[index]);
            }
            let (to, from) = (&mut *self.values[index], &*other.values[index]);
            for (our, their) in pairs.clone().filter(|_| accumulator.fold.is_some()) {
                fold(accumulator, &mut to[our], value_of(accumulator, from[their]), evaluator)?;
            }
        }
        Ok(())
    }

    /// A group's number of rows, or from `result` 1 on each accumulator's value and then its count.
    #[inline]
    pub(super) fn cell(&self, group: usize, result: usize) -> i128 {
        let Some(index) = result.checked_sub(1).map(|column| column / 2) else {
            return self.rows[group];
        };
        let accumulator = &self.accumulators[index];
        let count = self.counts[index].get(group).unwrap_or(&0)
            + if accumulator.is_distinct { 0 } else { self.rows[group] };
        match result % 2 {
            0 => count,
            _ if count == 0 => NULL,
            _ => value_of(accumulator, self.values[index][group]),
        }
    }
}

#[inline]
fn value_of(accumulator: &Accumulator, state: i128) -> i128 {
    if accumulator.fold == Some(Fold::Sum) { state } else { state ^ NULL }
}

#[inline]
fn fold(
    accumulator: &Accumulator,
    state: &mut i128,
    cell: i128,
    evaluator: &Evaluator<'_>,
) -> Result<()> {
    let (kind, old) = (accumulator.input.kind, value_of(accumulator, *state));
    match accumulator.fold {
        _ if cell == NULL => {}
        Some(Fold::Sum) => {
            *state = calculate(
                Arithmetic::Add,
                [old, cell],
                if kind.is_float() { Type::Float } else { Type::Decimal(0) },
            )?
        }
        fold if old == NULL
            || evaluator.order(kind, [cell, old]).is_lt() == (fold == Some(Fold::Min)) =>
        {
            *state = cell ^ NULL
        }
        _ => {}
    }
    Ok(())
}
