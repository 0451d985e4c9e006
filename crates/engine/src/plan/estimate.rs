//! How many rows a step will have.

use alloc::collections::BTreeMap;

use super::Node;
use crate::Result;
use crate::expr::{Expr, Op, Sources};
use crate::run::{BATCH_ROWS, Batch, Evaluator, View};

/// The fraction of the rows that pass a predicate of which nothing is known.
const DEFAULT_SELECTIVITY: f64 = 0.4;

pub(super) fn default_selectivity(predicates: &[Expr]) -> f64 {
    predicates.iter().take(3).map(|_| DEFAULT_SELECTIVITY).product()
}

/// The fraction of a table's rows that pass `filters`, from trying them on a sample.
pub(super) fn sampled_selectivity(source: usize, filters: &[Expr], view: View<'_>) -> Result<f64> {
    let (table, len) = (&view.tables[source], view.tables[source].rows.min(BATCH_ROWS / 2));
    if filters.is_empty() || len == 0 || table.columns.is_empty() {
        return Ok(default_selectivity(filters));
    }
    let (mut batch, stride) = (Batch::new(1 << source, view.memory())?, table.rows / len);
    // An offset that varies, or periodic data would be seen at one phase only.
    let ids = (0..len).map(|index| {
        (index * table.rows / len + index.wrapping_mul(0x9e37_79b9) / 256 % stride) as u32
    });
    batch.fill(ids);
    match Evaluator::new(view).filter(filters, &mut batch) {
        Err(error @ crate::Error::Operator(_)) => Err(error),
        // If a row makes it fail, the statement will say so if that row is reached.
        Err(_) => Ok(DEFAULT_SELECTIVITY),
        Ok(()) => Ok((batch.len() as f64).max(0.3) / len as f64),
    }
}

/// The rows of the tables behind `sources`, of which there is usually one.
fn table_rows(sources: Sources, view: View<'_>) -> f64 {
    let tables = view.tables.iter().enumerate().filter(|(source, _)| sources >> source & 1 == 1);
    tables.map(|(_, table)| table.rows as f64).fold(1.0, f64::max)
}

/// A bound on the distinct values of `key`, before any filter.
fn distinct(key: &Expr, view: View<'_>) -> f64 {
    let range = matches!(key.op, Op::Column { .. }).then(|| view.range_of(key)).flatten();
    range
        .map_or(f64::INFINITY, |[min, max]| max.abs_diff(min) as f64 + 1.0)
        .min(table_rows(key.sources, view))
}

/// The matches of two inputs, if the keys of each table refer to rows of the smaller one.
pub(super) fn joined([a, b]: [&Node; 2], keys: &[[&Expr; 2]], view: View<'_>) -> f64 {
    let mut values = BTreeMap::new();
    for pair in keys {
        let (tables, least) =
            (pair.map(|key| key.sources), distinct(pair[0], view).min(distinct(pair[1], view)));
        // The parts of a key between two tables have no more combinations than either has rows.
        let combinations: &mut f64 = values.entry(tables).or_insert(1.0);
        *combinations = tables
            .iter()
            .fold(*combinations * least, |bound, &table| bound.min(table_rows(table, view)));
    }
    (a.rows * b.rows / values.values().product::<f64>()).min(f64::MAX)
}
