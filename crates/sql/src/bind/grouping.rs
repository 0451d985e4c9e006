//! Puts an aggregate under a `SELECT`, and has its expressions read the groups instead of the rows.

use alloc::vec;
use alloc::vec::Vec;

use sealstone_columnar::Type;

use super::Binder;
use crate::Result;
use crate::error::{refuse, unsupported};
use crate::expr::{Arithmetic, ColumnId, ColumnSet, Expr, Function, Op};
use crate::plan::{Aggregate, Node, Plan};

pub(super) fn has_aggregate(expr: &Expr) -> bool {
    expr.any(&mut |part| matches!(part.op, Op::Aggregate { .. }))
}

struct Grouping<'a> {
    /// Those of the rows.
    columns: ColumnSet,
    keys: Vec<(ColumnId, Expr)>,
    aggregates: Vec<Aggregate>,
    /// What is wrong with any other column.
    rule: &'a str,
}

impl Binder<'_> {
    /// Groups the rows of `plan` by `keys`, and changes `exprs` to match.
    pub(super) fn group(
        &mut self,
        plan: Plan,
        mut keys: Vec<Expr>,
        mut exprs: Vec<&mut Expr>,
        rule: &str,
    ) -> Result<Plan> {
        self.count_relation()?;
        keys.dedup();
        let plan = self.attach(plan, &Vec::from_iter(&keys));
        let keys = keys.into_iter().map(|key| (self.column_for(&key), key)).collect();
        let mut grouping = Grouping { columns: plan.columns(), keys, aggregates: Vec::new(), rule };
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
        Ok(plan.under(Node::Aggregate { keys, aggregates }))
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
    fn over_groups(&mut self, mut expr: Expr, grouping: &mut Grouping<'_>) -> Result<Expr> {
        let is_key = |(_, key): &&(ColumnId, Expr)| *key == expr && !key.is_literal();
        if let Some(&(id, _)) = grouping.keys.iter().find(is_key) {
            return Ok(Expr::column(id, expr.kind));
        }
        let (function, is_distinct) = match expr.op {
            Op::Aggregate { function, is_distinct } => (function, is_distinct),
            Op::Column(id) if grouping.columns.contains(&id) => {
                refuse!("{:?} {}", self.columns.name(id), grouping.rule)
            }
            _ => return expr.map_args(|arg| self.over_groups(arg, grouping)),
        };
        let input = expr.args.pop();
        let mut result =
            |function, kind| self.aggregate(function, is_distinct, input.as_ref(), kind, grouping);
        if function != Function::Average {
            return Ok(result(function, expr.kind));
        }
        let sum =
            result(Function::Sum, input.as_ref().map_or(Type::Null, |input| sum_type(input.kind)));
        let count = result(Function::Count, Type::Integer);
        let args = vec![self.cast(sum, Type::Float)?, self.cast(count, Type::Float)?];
        Ok(Expr::new(Op::Arithmetic(Arithmetic::Divide), args, Type::Float))
    }

    /// The column of an aggregate, which is added unless it is there.
    fn aggregate(
        &mut self,
        function: Function,
        is_distinct: bool,
        input: Option<&Expr>,
        kind: Type,
        grouping: &mut Grouping<'_>,
    ) -> Expr {
        let call = Expr::new(
            Op::Aggregate { function, is_distinct },
            Vec::from_iter(input.cloned()),
            kind,
        );
        let input = input.cloned().unwrap_or(Expr::of_cell(1, Type::Boolean));
        let is_it = |one: &&Aggregate| {
            (one.function, one.is_distinct, &one.input) == (function, is_distinct, &input)
        };
        let id = grouping.aggregates.iter().find(is_it).map(|one| one.id).unwrap_or_else(|| {
            let id = self.columns.add_for(&call);
            grouping.aggregates.push(Aggregate { id, function, input, is_distinct });
            id
        });
        Expr::column(id, kind)
    }
}

/// Integers are summed to 38 digits, and floats in 64 bits.
pub(super) fn sum_type(kind: Type) -> Type {
    match kind {
        Type::Integer => Type::Decimal(0),
        Type::Real => Type::Float,
        _ => kind,
    }
}
