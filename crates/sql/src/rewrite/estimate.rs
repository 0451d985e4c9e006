//! How many rows a step will have.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;

use crate::expr::{ColumnId, Expr};
use crate::plan::{JoinKind, Node, Plan};

/// The fraction of the rows that pass a predicate of which nothing is known.
const DEFAULT_SELECTIVITY: f64 = 0.4;
/// Guesses for a recursion. With few rows, a round is what its joins build on.
const ROWS_PER_ROUND: f64 = 10.0;
const ROUNDS: f64 = 10.0;

pub(super) fn default_selectivity(predicates: usize) -> f64 {
    (0..predicates.min(3)).map(|_| DEFAULT_SELECTIVITY).product()
}

/// What is known of the columns of the steps so far.
#[derive(Default)]
pub(super) struct Estimator {
    columns: BTreeMap<ColumnId, Origin>,
    relations: usize,
}

/// The table or the groups that values come from, before any filter.
#[derive(Clone, Copy)]
pub(super) struct Origin {
    relation: usize,
    rows: f64,
    /// A bound on the distinct values.
    distinct: f64,
    /// Whether they number the rows, and so are a key.
    is_serial: bool,
}

impl Estimator {
    /// That of the largest relation that `expr` reads.
    pub(super) fn origin(&self, expr: &Expr) -> Origin {
        let mut largest = Origin { relation: 0, rows: 1.0, distinct: 1.0, is_serial: false };
        expr.reads(|id| {
            let own = self.columns.get(&id).filter(|own| own.rows >= largest.rows);
            largest = own.copied().unwrap_or(largest);
            false
        });
        largest
    }

    fn add_relation(&mut self, rows: f64, columns: impl IntoIterator<Item = (ColumnId, f64)>) {
        self.relations += 1;
        let origin = |distinct: f64| Origin {
            relation: self.relations,
            rows,
            distinct: distinct.min(rows).max(1.0),
            is_serial: distinct == rows,
        };
        self.columns.extend(columns.into_iter().map(|(id, distinct)| (id, origin(distinct))));
    }

    /// The rows of `plan`, given those of its inputs and of `ctes`.
    pub(super) fn rows(&mut self, plan: &Plan, ctes: &[Plan]) -> f64 {
        let input = plan.inputs.first().map_or(1.0, |input| input.rows);
        let unknown = || plan.node.defined().into_iter().map(|id| (id, f64::INFINITY));
        match &plan.node {
            Node::OneRow => 1.0,
            Node::Scan(scan) => {
                let known = scan.statistics.distinct.iter().copied();
                self.add_relation(scan.statistics.rows, unknown().chain(known));
                scan.statistics.passing
            }
            Node::Cte { index, columns } => {
                let known = columns
                    .iter()
                    .filter_map(|&(own, theirs)| Some((own, self.columns.get(&theirs)?.distinct)));
                self.add_relation(ctes[*index].rows, unknown().chain(Vec::from_iter(known)));
                ctes[*index].rows
            }
            Node::Filter(predicates) => input * default_selectivity(predicates.len()),
            Node::Project(columns) => {
                let origins =
                    Vec::from_iter(columns.iter().map(|(id, expr)| (*id, self.origin(expr))));
                self.columns.extend(origins);
                input
            }
            Node::Expand { rows, .. } => {
                self.add_relation(input, unknown());
                input * rows.len() as f64
            }
            Node::Union { columns, rows } => {
                let origins = |at: usize| {
                    rows.iter().map(move |row| &row[at]).map(|value| self.origin(value))
                };
                let distinct = |at| origins(at).map(|origin| origin.distinct).fold(1.0, f64::max);
                let known =
                    Vec::from_iter(columns.iter().enumerate().map(|(at, &id)| (id, distinct(at))));
                let total = plan.inputs.iter().map(|input| input.rows).sum();
                self.add_relation(total, known);
                total
            }
            Node::Previous { .. } => {
                self.add_relation(ROWS_PER_ROUND, unknown());
                ROWS_PER_ROUND
            }
            Node::Recursion { .. } => {
                let rows = ROUNDS * input.max(plan.inputs[1].rows);
                self.add_relation(rows, unknown());
                rows
            }
            Node::Window(_) => {
                self.add_relation(input, unknown());
                input
            }
            Node::Join(join) => {
                let keys = join.keys.iter().map(|pair| pair.each_ref().map(|key| self.origin(key)));
                let matches = matches([input, plan.inputs[1].rows], keys)
                    * default_selectivity(join.predicates.len());
                match join.kind {
                    JoinKind::Inner => matches,
                    JoinKind::Left => matches.max(input),
                    JoinKind::Full => matches.max(input).max(plan.inputs[1].rows),
                    JoinKind::Semi => matches.min(input),
                    JoinKind::Single | JoinKind::Anti | JoinKind::Mark(_) => input,
                }
            }
            Node::Aggregate { keys, .. } => {
                let known =
                    Vec::from_iter(keys.iter().map(|(id, key)| (*id, self.origin(key).distinct)));
                let groups = known.iter().map(|key| key.1).product::<f64>().min(input).max(1.0);
                self.add_relation(groups, unknown().chain(known));
                groups
            }
            Node::Sort { top, .. } => input.min(top.unwrap_or(usize::MAX) as f64),
            Node::Limit { offset, limit } => {
                (input - *offset as f64).clamp(0.0, limit.unwrap_or(usize::MAX) as f64)
            }
        }
    }
}

/// The matches of two inputs with these `rows`, if the keys of each relation refer to rows of the smaller one.
pub(super) fn matches(rows: [f64; 2], keys: impl Iterator<Item = [Origin; 2]>) -> f64 {
    let mut values = BTreeMap::new();
    // A row matches no more than one of a table's keys, however few of those it can refer to.
    let mut least_values = 1.0_f64;
    for [a, b] in keys {
        for (key, rows) in [a, b].into_iter().zip(rows).filter(|(key, _)| key.is_serial) {
            least_values = least_values.max(rows.min(key.rows));
        }
        let pair = [a.relation.min(b.relation), a.relation.max(b.relation)];
        // The parts of a key between two tables have no more combinations than either has rows.
        let combinations: &mut f64 = values.entry(pair).or_insert(1.0);
        *combinations =
            (*combinations * a.distinct.min(b.distinct)).min(a.rows).min(b.rows).max(1.0);
    }
    (rows[0] * rows[1] / values.values().product::<f64>().max(least_values)).min(f64::MAX)
}
