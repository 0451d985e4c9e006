//! `GROUP BY`, `DISTINCT` and aggregates.
//!
//! Each worker groups its own rows. Their groups are then merged, by all workers if there are many.
//! An aggregate of distinct values first groups by the keys and its input together.

mod keys;
mod states;
mod table;

use alloc::sync::Arc;
use alloc::vec::Vec;

use sealstone_operators::{Error, MAX_ROWS};

use super::evaluate::Vector;
use super::pipeline::{Pipeline, Sink};
use super::{BATCH_ROWS, Batch, Evaluator, Meter, View};
use crate::Result;
use crate::bind::Accumulator;
use crate::expr::Expr;
use crate::plan::Node;
use crate::store::{Stored, Table};
use keys::Layout;
use states::States;
use table::Groups;

/// Fewer groups than this are merged by one worker.
const FEW_GROUPS: usize = 1 << 15;

/// Some groups, and what has been accumulated for them.
struct Part<'a> {
    groups: Groups<'a>,
    states: States<'a>,
}

impl<'a> Part<'a> {
    fn new(
        layout: &'a Layout,
        accumulators: &'a [Accumulator],
        is_merging: bool,
        view: View<'a>,
    ) -> Result<Self> {
        Ok(Self {
            groups: Groups::new(layout, is_merging, view)?,
            states: States::new(accumulators, view)?,
        })
    }
}

struct Grouping<'a> {
    keys: &'a [Expr],
    accumulators: &'a [Accumulator],
    layout: Layout,
    /// For each accumulator of distinct values: its number, and the layout of the keys and its input.
    distinct: Vec<(usize, Layout)>,
    view: View<'a>,
}

impl<'a> Sink for &'a Grouping<'a> {
    /// The groups, and then those of each accumulator of distinct values.
    type State = Vec<Part<'a>>;

    fn new_state(&self) -> Result<Self::State> {
        let distinct =
            self.distinct.iter().map(|(_, layout)| Part::new(layout, &[], false, self.view));
        [Part::new(&self.layout, self.accumulators, false, self.view)]
            .into_iter()
            .chain(distinct)
            .collect()
    }

    fn push(
        &self,
        parts: &mut Self::State,
        _: usize,
        batch: &Batch,
        evaluator: &Evaluator<'_>,
    ) -> Result<()> {
        let mut keys = self
            .keys
            .iter()
            .map(|key| evaluator.evaluate(key, batch))
            .collect::<Result<Vec<Vector<'_>>>>()?;
        for ((index, _), part) in self.distinct.iter().zip(&mut parts[1..]) {
            keys.push(evaluator.evaluate(&self.accumulators[*index].input, batch)?);
            part.groups.assign(&keys, batch.len(), evaluator)?;
            keys.pop();
        }
        let Part { groups, states } = &mut parts[0];
        let ids = groups.assign(&keys, batch.len(), evaluator)?;
        states.count_rows(&ids, groups.len(), evaluator)?;
        for (index, accumulator) in
            self.accumulators.iter().enumerate().filter(|(_, one)| !one.is_distinct)
        {
            states.add(index, &ids, evaluator.evaluate(&accumulator.input, batch)?, evaluator)?;
        }
        Ok(())
    }
}

/// The table of a stage that groups, with the columns for which `is_used` holds.
pub(super) fn run(
    node: &Node,
    keys: &[Expr],
    accumulators: &[Accumulator],
    is_used: &dyn Fn(usize) -> bool,
    meter: &Meter,
    view: View<'_>,
) -> Result<Table> {
    let distinct = accumulators.iter().enumerate().filter(|(_, one)| one.is_distinct);
    let distinct = distinct
        .map(|(index, one)| (index, Layout::new(keys.iter().chain([&one.input]), node.rows, view)))
        .collect();
    let grouping = &Grouping {
        keys,
        accumulators,
        layout: Layout::new(keys.iter(), node.rows, view),
        distinct,
        view,
    };
    meter.note(format_args!("{}", grouping.layout));
    let mut workers = Pipeline::new(node, view)?.run(&grouping, meter)?;

    let (stopwatch, evaluator) = (view.stopwatch(), Evaluator::new(view));
    let mut own = Part::new(&grouping.layout, accumulators, true, view)?;
    if keys.is_empty() {
        // Without keys there is a group even if there is no row.
        own.groups.assign(&[], 1, &evaluator)?;
    }
    for (index, layout) in grouping.distinct.iter().rev() {
        let parts = merge(workers.iter_mut().filter_map(Vec::pop).collect(), layout, &[], view)?;
        parts
            .iter()
            .try_for_each(|part| add_distinct(&part.groups, *index, &mut own, &evaluator))?;
    }
    own.states.grow(own.groups.len())?;
    let parts = merge(
        workers.into_iter().flatten().chain([own]).collect(),
        &grouping.layout,
        accumulators,
        view,
    )?;
    let table = store(&parts, keys.len(), 1 + 2 * accumulators.len(), is_used, view)?;
    stopwatch.charge(meter, table.rows);
    Ok(table)
}

/// Accumulates the last key of each of `distinct` into the group of its other keys.
fn add_distinct(
    distinct: &Groups<'_>,
    accumulator: usize,
    to: &mut Part<'_>,
    evaluator: &Evaluator<'_>,
) -> Result<()> {
    for start in (0..distinct.len()).step_by(BATCH_ROWS) {
        let rows = start..distinct.len().min(start + BATCH_ROWS);
        let key = |key| {
            Vector::of(
                evaluator.pool.collect(rows.clone().map(|group| distinct.cell(group, key)))?,
                &evaluator.pool,
            )
        };
        let mut keys = (0..distinct.keys()).map(key).collect::<Result<Vec<_>>>()?;
        let values = keys.pop().expect("the input is the last key");
        let ids = to.groups.assign(&keys, rows.len(), evaluator)?;
        to.states.grow(to.groups.len())?;
        to.states.add(accumulator, &ids, values, evaluator)?;
    }
    Ok(())
}

/// Parts with the same groups as `parts`, each of which is in only one.
fn merge<'a>(
    parts: Vec<Part<'a>>,
    layout: &'a Layout,
    accumulators: &'a [Accumulator],
    view: View<'a>,
) -> Result<Vec<Part<'a>>> {
    let groups: usize = parts.iter().map(|part| part.groups.len()).sum();
    let shares = (groups / FEW_GROUPS).clamp(1, view.context().threads());
    let mut merged = (0..shares)
        .map(|_| Part::new(layout, accumulators, true, view))
        .collect::<Result<Vec<_>>>()?;
    let new_state = || Ok(Evaluator::new(view));
    view.for_each(
        &mut Vec::new(),
        new_state,
        merged.iter_mut().enumerate(),
        |evaluator, (share, to)| {
            for (from, start) in parts.iter().flat_map(|part| {
                (0..part.groups.len()).step_by(BATCH_ROWS).map(move |start| (part, start))
            }) {
                let rows = start..from.groups.len().min(start + BATCH_ROWS);
                let is_ours = evaluator.pool.collect(
                    rows.map(|group| u8::from(from.groups.share_of(group, shares) == share)),
                )?;
                let mut theirs = evaluator.positions(&is_ours)?;
                theirs.iter_mut().for_each(|group| *group += start as u32);
                let ours = to.groups.adopt(&from.groups, &theirs, evaluator)?;
                to.states.grow(to.groups.len())?;
                to.states.merge(&ours, &from.states, &theirs, evaluator)?;
            }
            Ok(())
        },
    )?;
    Ok(merged)
}

fn store(
    parts: &[Part<'_>],
    keys: usize,
    results: usize,
    is_used: &dyn Fn(usize) -> bool,
    view: View<'_>,
) -> Result<Table> {
    let rows = parts.iter().map(|part| part.groups.len()).sum();
    if rows > MAX_ROWS {
        return Err(Error::TooManyRows { rows }.into());
    }
    let column = |column: usize| {
        let cells = |mut start: usize, mut to: &mut [i128]| {
            for Part { groups, states } in parts {
                let now = to
                    .split_off_mut(..to.len().min(groups.len().saturating_sub(start)))
                    .expect("within the length");
                match column.checked_sub(keys) {
                    None => {
                        (start..).zip(now).for_each(|(group, to)| *to = groups.cell(group, column))
                    }
                    Some(result) => {
                        (start..).zip(now).for_each(|(group, to)| *to = states.cell(group, result))
                    }
                }
                start = start.saturating_sub(groups.len());
            }
        };
        Stored::new(rows, &cells, view.context()).map(Arc::new)
    };
    let columns =
        (0..keys + results).map(|index| is_used(index).then(|| column(index)).transpose());
    Ok(Table { rows, columns: columns.collect::<Result<_>>()? })
}
