//! Puts an aggregate under a `SELECT`, and has its expressions read the groups instead of the rows.

use alloc::vec::Vec;

use sealstone_columnar::Type;

use super::Binder;
use super::grouping_sets::Sets;
use crate::Result;
use crate::error::{refuse, unsupported};
use crate::expr::{ColumnId, ColumnSet, Expr, Op};
use crate::plan::{Aggregate, Node, Plan};

pub(super) fn has_aggregate(expr: &Expr) -> bool {
    expr.any(&mut |part| matches!(part.op, Op::Aggregate { .. } | Op::Grouping))
}

struct Grouping<'a> {
    /// Those of the rows.
    columns: ColumnSet,
    keys: Vec<(ColumnId, Expr)>,
    aggregates: Vec<Aggregate>,
    sets: Option<&'a Sets>,
    /// What is wrong with any other column.
    rule: &'a str,
}

impl Binder<'_> {
    /// Groups the rows of `plan` by `keys`, or by each of some `sets` of them, and changes `exprs` to match.
    pub(super) fn group(
        &mut self,
        plan: Plan,
        mut keys: Vec<Expr>,
        sets: Option<&Sets>,
        mut exprs: Vec<&mut Expr>,
        rule: &str,
    ) -> Result<Plan> {
        self.count_relation()?;
        keys.dedup();
        let plan = self.attach(plan, &Vec::from_iter(&keys));
        let keys = keys.into_iter().map(|key| (self.column_for(&key), key)).collect();
        let mut grouping =
            Grouping { columns: plan.columns(), keys, aggregates: Vec::new(), sets, rule };
        for expr in &mut exprs {
            **expr = self.over_groups(expr.take(), &mut grouping)?;
        }
        self.subqueries_over_groups(
            exprs.iter().map(|expr| (**expr).clone()).collect(),
            &mut grouping,
        )?;

        let Grouping { keys, aggregates, .. } = grouping;
        let plan = self.attach(plan, &Vec::from_iter(aggregates.iter().map(|one| &one.input)));
        let below = plan.columns();
        if exprs.iter().any(|expr| expr.reads(|id| below.contains(&id))) {
            unsupported!("one subquery both within and outside an aggregate");
        }
        match sets {
            Some(sets) => self.aggregate_sets(plan, sets, keys, aggregates),
            None => self.aggregate(plan, keys, aggregates),
        }
    }

    /// The groups of `plan`, after any windows that their `aggregates` need.
    pub(super) fn aggregate(
        &mut self,
        plan: Plan,
        keys: Vec<(ColumnId, Expr)>,
        mut aggregates: Vec<Aggregate>,
    ) -> Result<Plan> {
        let groups = Vec::from_iter(keys.iter().map(|(_, key)| key.clone()));
        let inputs = aggregates.iter_mut().map(|one| &mut one.input).collect();
        Ok(self.compute_windows(plan, inputs, &groups)?.under(Node::Aggregate { keys, aggregates }))
    }

    /// Changes the subqueries that `exprs` read, which will be attached to the groups.
    fn subqueries_over_groups(
        &mut self,
        mut exprs: Vec<Expr>,
        grouping: &mut Grouping<'_>,
    ) -> Result<()> {
        // One reads only those that were bound before it.
        for at in (0..self.subqueries.len()).rev() {
            if !exprs.iter().any(|expr| self.subqueries[at].is_read_by(expr)) {
                continue;
            }
            let (mut subquery, mut outcome) = (self.subqueries.remove(at), Ok(()));
            let mut change = |expr: &mut Expr| match self.over_groups(expr.take(), grouping) {
                Ok(changed) => *expr = changed,
                Err(error) => outcome = Err(error),
            };
            subquery.predicates.iter_mut().for_each(&mut change);
            subquery
                .plan
                .for_each_mut(&mut |plan| plan.node.exprs_mut().into_iter().for_each(&mut change));
            outcome?;
            exprs.extend(subquery.predicates.iter().cloned());
            self.subqueries.insert(at, subquery);
        }
        Ok(())
    }

    /// The same expression in terms of the columns of the groups.
    fn over_groups(&mut self, expr: Expr, grouping: &mut Grouping<'_>) -> Result<Expr> {
        let is_key = |(_, key): &&(ColumnId, Expr)| *key == expr && !key.is_literal();
        if let Some(&(id, _)) = grouping.keys.iter().find(is_key) {
            return Ok(Expr::column(id, expr.kind));
        }
        match expr.op {
            Op::Aggregate { function, is_distinct } => {
                let input = expr.args.first().cloned().unwrap_or(Expr::of_cell(1, Type::Boolean));
                let is_it = |one: &&Aggregate| {
                    (one.function, one.is_distinct, &one.input) == (function, is_distinct, &input)
                };
                let known = grouping.aggregates.iter().find(is_it).map(|one| one.id);
                let id = known.unwrap_or_else(|| {
                    let id = self.columns.add_for(&expr);
                    grouping.aggregates.push(Aggregate { id, function, input, is_distinct });
                    id
                });
                Ok(Expr::column(id, expr.kind))
            }
            Op::Grouping => {
                let position = |arg| grouping.keys.iter().position(|(_, key)| key == arg);
                let Some(keys) = expr.args.iter().map(position).collect::<Option<Vec<_>>>() else {
                    refuse!("GROUPING takes only keys of GROUP BY");
                };
                let flags =
                    grouping.sets.map_or(Expr::of_cell(0, Type::Integer), |sets| sets.flags(&keys));
                self.copy(&flags)
            }
            Op::Column(id) if grouping.columns.contains(&id) => {
                refuse!("{:?} {}", self.columns.name(id), grouping.rule)
            }
            _ => expr.map_args(|arg| self.over_groups(arg, grouping)),
        }
    }
}
