//! The operators that work on each row alone.

use alloc::sync::Arc;
use alloc::vec::Vec;

use sealstone_columnar::{Chunk, Column};
use sealstone_sql::expr::{ColumnId, Expr};
use sealstone_sql::plan::Plan;

use super::key_filter::{Bits, KeyFilter, KeyFilters};
use super::meter::Meter;
use super::pipeline::{Layout, Next, Operator, Pipeline, in_order};
use super::{Execution, Worker};
use crate::Result;
use crate::evaluate::{Batch, Place};

struct Filter(Vec<Expr>);

impl Operator for Filter {
    fn push(&self, batch: &mut Batch<'_>, worker: &Worker<'_>, next: Next<'_>) -> Result<()> {
        worker.evaluator.filter(&self.0, batch)?;
        next(batch)
    }

    fn extends_rows(&self) -> bool {
        true
    }
}

struct KeyTest(Place, Arc<KeyFilter>);

impl Operator for KeyTest {
    fn push(&self, batch: &mut Batch<'_>, worker: &Worker<'_>, next: Next<'_>) -> Result<()> {
        if !self.1.is_useless() {
            self.1.apply(self.0, batch, &worker.evaluator)?;
        }
        next(batch)
    }

    fn extends_rows(&self) -> bool {
        true
    }
}

/// Passes on a batch of computed columns for each of its lists of expressions.
struct Expand<'e> {
    rows: Vec<Vec<Expr>>,
    execution: &'e Execution<'e>,
}

impl Operator for Expand<'_> {
    fn push(&self, batch: &mut Batch<'_>, worker: &Worker<'_>, next: Next<'_>) -> Result<()> {
        for exprs in &self.rows {
            let column = |expr| {
                let vector = worker.evaluator.evaluate(expr, batch)?;
                Ok(Arc::new(Column::of_vector(vector, &self.execution.serial)?))
            };
            let chunk = Chunk {
                rows: batch.len(),
                columns: exprs.iter().map(column).collect::<Result<_>>()?,
            };
            next(&mut Batch::of_run(&chunk, 0..chunk.rows, &worker.evaluator.pool)?)?;
        }
        Ok(())
    }
}

impl<'e> Pipeline<'e> {
    pub(super) fn filter(self, predicates: &[Expr], meter: Option<&'e Meter>) -> Self {
        let (filter, layout) = (Filter(self.layout.bind_all(predicates)), self.layout.clone());
        self.then(filter, layout, meter)
    }

    /// Applies those of `filters` that are for its columns.
    pub(super) fn filter_keys(self, filters: KeyFilters) -> Self {
        filters.0.into_iter().fold(self, |pipeline, (id, filter)| {
            match pipeline.layout.places.get(&id) {
                Some(&place) if !matches!(filter.bits, Bits::None) => {
                    let layout = pipeline.layout.clone();
                    pipeline.then(KeyTest(place, filter), layout, None)
                }
                _ => pipeline,
            }
        })
    }

    pub(super) fn expand(
        self,
        columns: &[ColumnId],
        rows: &[Vec<Expr>],
        meter: Option<&'e Meter>,
        execution: &'e Execution<'e>,
    ) -> Self {
        let rows = rows.iter().map(|row| self.layout.bind_all(row)).collect();
        self.then(Expand { rows, execution }, Layout::of(in_order(columns)), meter)
    }
}

impl Execution<'_> {
    pub(super) fn open_project<'e>(
        &'e self,
        plan: &'e Plan,
        columns: &[(ColumnId, Expr)],
        filters: KeyFilters,
    ) -> Result<Pipeline<'e>> {
        let definition =
            |id: ColumnId| columns.iter().find(|column| column.0 == id).map(|column| &column.1);
        let filters = filters.renamed(|id| definition(id).map_or(Some(id), Expr::as_column));
        let mut pipeline = self.open(&plan.inputs[0], filters)?;
        let renamed = columns
            .iter()
            .map(|(id, expr)| Some((*id, pipeline.layout.places[&expr.as_column()?])));
        if let Some(renamed) = renamed.collect::<Option<Vec<_>>>() {
            pipeline.layout.places.extend(renamed);
            return Ok(if self.meters.is_empty() {
                pipeline
            } else {
                pipeline.filter(&[], self.meter(plan))
            });
        }
        let row = plan
            .needed
            .iter()
            .map(|&id| definition(id).cloned().unwrap_or_else(|| self.query.columns.expr(id)));
        Ok(pipeline.expand(&plan.needed, &[row.collect()], self.meter(plan), self))
    }
}
