//! Runs the stages of a statement, one after another.
//!
//! Rows travel as ids, in batches, from a scan through filters and joins. A column is read only
//! where an expression needs it, and only for the rows that have come that far.

mod batch;
mod emit;
mod evaluate;
mod explain;
mod group;
mod join;
mod lanes;
mod meter;
mod output;
mod pipeline;
mod relation;
mod scan;
mod sort;
mod view;

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::mem;

use super::Settings;
use super::bind::{self, Bound, Selection, Source, Stage};
use super::plan::{self, Node, with_ranges};
use super::store::{Heap, Strings, Table};
use super::syntax::Mode;
use crate::Result;
pub(crate) use batch::{BATCH_ROWS, Batch};
pub(crate) use emit::emit_rows;
pub use emit::{Emit, MAX_BATCH_IDS};
pub(crate) use evaluate::{Evaluator, evaluate_constant};
use explain::Explainer;
pub(crate) use join::WholeJoin;
pub(crate) use lanes::vectorise;
pub(crate) use meter::Meter;
pub(crate) use output::Output;
use output::Selected;
use relation::Relation;
pub(crate) use view::View;

pub(crate) struct Execution<'a> {
    heaps: &'a [Heap],
    settings: Settings<'a>,
}

/// A stage with its plan.
struct Planned {
    node: Node,
    output: bind::Output,
    /// Of what follows the plan's last join.
    meter: Meter,
}

impl Planned {
    fn new(Stage { input, mut output }: Stage, view: View<'_>) -> Result<Self> {
        let exprs: Vec<_> = match &mut output {
            bind::Output::Rows(rows) => rows
                .columns
                .iter_mut()
                .chain(rows.order.iter_mut().map(|key| &mut key.expr))
                .collect(),
            bind::Output::Groups { keys, accumulators } => {
                keys.iter_mut().chain(accumulators.iter_mut().map(|one| &mut one.input)).collect()
            }
        };
        exprs.into_iter().for_each(|expr| *expr = with_ranges(expr.clone(), view));
        Ok(Self { node: plan::plan(input, view)?, output, meter: Meter::default() })
    }

    /// The ids of the rows of `selection`, in its order.
    fn select(&self, selection: &Selection, view: View<'_>) -> Result<Relation> {
        let end = selection.offset.saturating_add(selection.limit.unwrap_or(usize::MAX));
        let all = Relation::collect(
            &self.node,
            if selection.order.is_empty() { end } else { usize::MAX },
            view,
        )?;
        let wanted = selection.offset.min(all.rows())..end.min(all.rows());
        let stopwatch = view.stopwatch();
        let rows = sort::arrange(all, &selection.order, wanted, view)?;
        stopwatch.charge(&self.meter, rows.rows());
        Ok(rows)
    }

    /// The stage's rows, with those columns for which `is_used` holds.
    fn materialise(&self, is_used: &dyn Fn(usize) -> bool, view: View<'_>) -> Result<Table> {
        match &self.output {
            bind::Output::Groups { keys, accumulators } => {
                group::run(&self.node, keys, accumulators, is_used, &self.meter, view)
            }
            bind::Output::Rows(selection) => {
                let rows = self.select(selection, view)?;
                let columns = selection.columns.iter().enumerate().map(|(index, column)| {
                    is_used(index).then(|| rows.store(column, view).map(Arc::new)).transpose()
                });
                Ok(Table { rows: rows.rows(), columns: columns.collect::<Result<_>>()? })
            }
        }
    }
}

impl<'a> Execution<'a> {
    pub(crate) fn new(heaps: &'a [Heap], settings: Settings<'a>) -> Self {
        Self { heaps, settings }
    }

    /// Each stage is planned when those before it have run, and so knows their true size.
    pub(crate) fn run(self, bound: Bound, loaded: &[Table]) -> Result<Output<'a>> {
        let (Self { heaps, settings }, Bound { sources, result, fields, mode, used, names, text }) =
            (self, bound);
        let (strings, is_timed) = (Strings { loaded: heaps, made: &text }, mode == Mode::Analyse);
        let mut explainer = Explainer::new(&names, strings, mode);
        let mut tables = Vec::new();
        for (index, source) in sources.into_iter().enumerate() {
            let view = View { tables: &tables, strings, settings, is_timed };
            explainer.add_source(&source);
            let table = match source {
                Source::Table { table, .. } => loaded[table].clone(),
                Source::OneRow => Table::unloaded(1, 0),
                Source::Stage(stage) => {
                    let stage = Planned::new(stage, view)?;
                    let table = match mode {
                        Mode::Explain => {
                            Table::unloaded(explain::expected_rows(&stage, view) as usize, 0)
                        }
                        _ => stage.materialise(&|column| used.contains(&(index, column)), view)?,
                    };
                    explainer.add_stage(&stage, view);
                    table
                }
            };
            tables.push(table);
        }

        let view = View { tables: &tables, strings, settings, is_timed };
        let mut stage = Planned::new(result, view)?;
        let bind::Output::Rows(selection) = &stage.output else {
            unreachable!("the last stage never groups")
        };
        let rows = (mode != Mode::Explain).then(|| stage.select(selection, view)).transpose()?;
        let lines = explainer.finish(&stage, view);
        match (rows, &mut stage.output) {
            (Some(rows), bind::Output::Rows(selection)) if mode == Mode::Run => {
                let columns = mem::take(&mut selection.columns);
                Ok(Output::of_rows(
                    fields,
                    Selected { columns, rows, tables, text, heaps, settings },
                ))
            }
            _ => Ok(Output::of_plan(lines, mode)),
        }
    }
}
