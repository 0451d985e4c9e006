//! `UNION`, `INTERSECT`, `EXCEPT` and `VALUES`.
//!
//! All three operations are a `UNION ALL`, which is then grouped. So two NULLs count as equal.

use alloc::vec::Vec;
use alloc::{format, vec};

use sealstone_columnar::Type;
use sqlparser::ast::{self, SetExpr, SetOperator, SetQuantifier};

use super::Binder;
use super::expression::{Outer, Place};
use super::scope::Scope;
use super::select::Select;
use super::window::Specification;
use crate::Result;
use crate::error::{refuse, unsupported};
use crate::expr::window::WindowFunction;
use crate::expr::{ColumnId, Expr, Function, Op};
use crate::plan::{Node, Plan};

/// Whether the operation keeps the copies of a row.
pub(super) fn is_all(op: SetOperator, quantifier: SetQuantifier) -> Result<bool> {
    match quantifier {
        SetQuantifier::All => Ok(true),
        SetQuantifier::Distinct | SetQuantifier::None => Ok(false),
        _ => unsupported!("{op} BY NAME"),
    }
}

impl Binder<'_> {
    /// A query without its `WITH`, `ORDER BY` and `LIMIT`.
    #[inline(never)]
    pub(super) fn set_expression(
        &mut self,
        mut body: &SetExpr,
        outer: Outer<'_>,
    ) -> Result<Select> {
        // A chain can be too long for recursion.
        let mut steps = Vec::new();
        while let SetExpr::SetOperation { left, op, set_quantifier, right } = body {
            steps.push((*op, is_all(*op, *set_quantifier)?, &**right));
            body = left;
        }
        let mut select = match body {
            SetExpr::Select(select) => self.select(select, &[], outer, true)?,
            SetExpr::Query(query) => self.query(query, outer)?,
            SetExpr::Values(values) => self.values(values, outer)?,
            _ => unsupported!("anything but SELECT"),
        };
        steps.reverse();
        for run in steps.chunk_by(|a, b| a.0 == SetOperator::Union && (a.0, a.1) == (b.0, b.1)) {
            let mut sides = vec![select];
            for (.., right) in run {
                sides.push(self.set_expression(right, outer)?);
            }
            select = self.combine(run[0].0, run[0].1, sides)?;
        }
        Ok(select)
    }

    #[inline(never)]
    pub(super) fn combine(
        &mut self,
        op: SetOperator,
        is_all: bool,
        mut sides: Vec<Select>,
    ) -> Result<Select> {
        let width = sides[0].outputs.len();
        if let Some(other) = sides.iter().find(|side| side.outputs.len() != width) {
            refuse!("the sides of {op} have {width} and {} columns", other.outputs.len());
        }
        let name = &format!("{op}");
        if op == SetOperator::Union {
            let all = self.union(name, sides)?;
            return if is_all { Ok(all) } else { self.distinct(all, width, Vec::new()) };
        }
        // Values must have their common type before it can be told which are equal.
        let rows = self.aligned(
            name,
            sides.iter_mut().map(|side| core::mem::take(&mut side.outputs)).collect(),
        )?;
        for (index, (side, outputs)) in sides.iter_mut().zip(rows).enumerate() {
            side.outputs = outputs;
            if is_all {
                // The second copy of a row matches only a second copy.
                let equal = Specification::of_partitions(side.outputs.clone());
                let mut copy =
                    self.over(WindowFunction::RowNumber, Vec::new(), Type::Integer, &equal)?;
                side.plan =
                    self.compute_windows(core::mem::take(&mut side.plan), vec![&mut copy], &[])?;
                side.outputs.push(copy);
            }
            side.outputs.push(Expr::of_cell((index == 0).into(), Type::Boolean));
        }
        let mut all = self.union(name, sides)?;
        let is_left = all.outputs.pop().expect("it was pushed");
        let [all_left, any_left] = [Function::Min, Function::Max].map(|function| {
            Expr::test(Op::Aggregate { function, is_distinct: false }, vec![is_left.clone()])
        });
        let having = match op {
            SetOperator::Intersect => vec![any_left, Expr::test(Op::Not, vec![all_left])],
            _ => vec![all_left],
        };
        self.distinct(all, width, having)
    }

    /// The first `width` columns of each distinct row for whose copies `having` is true.
    fn distinct(&mut self, select: Select, width: usize, mut having: Vec<Expr>) -> Result<Select> {
        let Select { plan, names, mut outputs } = select;
        let keys = outputs.clone();
        outputs.truncate(width);
        let plan =
            self.group(plan, keys, None, outputs.iter_mut().chain(&mut having).collect(), "")?;
        Ok(Select { plan: plan.filter(having), names, outputs })
    }

    fn union(&mut self, name: &str, mut sides: Vec<Select>) -> Result<Select> {
        self.count_relation()?;
        let names = core::mem::take(&mut sides[0].names);
        let (inputs, rows) = sides.into_iter().map(|side| (side.plan, side.outputs)).unzip();
        let rows = self.aligned(name, rows)?;
        let (columns, outputs) = self.columns_of(&rows);
        Ok(Select {
            plan: Plan { inputs, ..Plan::leaf(Node::Union { columns, rows }) },
            names,
            outputs,
        })
    }

    fn values(&mut self, values: &ast::Values, outer: Outer<'_>) -> Result<Select> {
        self.count_relation()?;
        let (scope, mut rows) = (Scope::default(), Vec::<Vec<_>>::new());
        for row in &values.rows {
            let row = Vec::from_iter(&row.content);
            rows.push(self.arguments(&row, Place::new(&scope, "VALUES", outer))?);
        }
        let width = rows.first().map_or(0, Vec::len);
        if width == 0 || rows.iter().any(|row| row.len() != width) {
            refuse!("the rows of VALUES must have the same number of columns, and at least one");
        }
        let rows = self.aligned("VALUES", rows)?;
        let (columns, outputs) = self.columns_of(&rows);
        let node = Node::Expand { columns, rows };
        let plan = self.attach(Plan::default(), &node.exprs()).under(node);
        Ok(Select { plan, names: (0..width).map(|at| format!("col{at}")).collect(), outputs })
    }

    /// Gives each column of `rows` one type.
    fn aligned(&self, name: &str, mut rows: Vec<Vec<Expr>>) -> Result<Vec<Vec<Expr>>> {
        for at in 0..rows[0].len() {
            let column = self.unify(rows.iter_mut().map(|row| row[at].take()).collect(), name)?;
            rows.iter_mut().zip(column).for_each(|(row, value)| row[at] = value);
        }
        Ok(rows)
    }

    /// A new column for each of those of `rows`, and its expression.
    pub(super) fn columns_of(&mut self, rows: &[Vec<Expr>]) -> (Vec<ColumnId>, Vec<Expr>) {
        let column = |at: usize| {
            // A doubt about the meaning of one side's text is a doubt about them all.
            let mut values = rows.iter().map(|row| &row[at]);
            let doubted = values.find(|value| self.check_undoubted(value).is_err());
            let id = match doubted {
                Some(value) => self.column_for(value),
                None => self.columns.add_for(&rows[0][at]),
            };
            (id, self.columns.expr(id))
        };
        (0..rows[0].len()).map(column).unzip()
    }
}
