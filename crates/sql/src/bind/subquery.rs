//! Subqueries in expressions.
//!
//! Each becomes the right input of a join, whose columns stand for it in the expression. The clause
//! around it then *attaches* it to its rows.

use alloc::vec;
use alloc::vec::Vec;

use sealstone_columnar::Type;
use sqlparser::ast;

use super::Binder;
use super::expression::Place;
use super::select::Select;
use super::window::has_window;
use crate::Result;
use crate::error::{refuse, unsupported};
use crate::expr::{ColumnSet, Comparison, Expr, Fallibility, Function, Op};
use crate::plan::{Aggregate, JoinKind, Node, Plan};

pub(super) struct Subquery {
    kind: JoinKind,
    pub(super) plan: Plan,
    pub(super) predicates: Vec<Expr>,
    /// The columns that stand for it.
    results: ColumnSet,
}

impl Subquery {
    pub(super) fn is_read_by(&self, expr: &Expr) -> bool {
        expr.reads(|id| self.results.contains(&id))
    }

    /// If it is the same value for every row, makes it a table of one row, whose join can be put anywhere.
    fn make_inner(&mut self) {
        if self.kind == JoinKind::Single && !self.plan.is_correlated() {
            self.kind = JoinKind::Inner;
            if !is_total(&self.plan) {
                self.plan.update(|rows| Plan::default().join(JoinKind::Single, rows, Vec::new()));
            }
        }
    }

    fn reads(&self, columns: &ColumnSet) -> bool {
        let mut exprs = Vec::from_iter(&self.predicates);
        self.plan.for_each(&mut |plan| exprs.extend(plan.node.exprs()));
        exprs.iter().any(|expr| expr.reads(|id| columns.contains(&id)))
    }
}

/// Whether it has exactly one row.
fn is_total(plan: &Plan) -> bool {
    matches!(&plan.node, Node::Aggregate { keys, .. } if keys.is_empty())
}

impl Binder<'_> {
    fn one_column(&mut self, query: &ast::Query, place: &Place<'_>) -> Result<Select> {
        let select = self.query(query, Some(place))?;
        match select.outputs.len() {
            1 => Ok(select),
            count => refuse!("a subquery in {} must have one column, not {count}", place.clause),
        }
    }

    fn add_single(&mut self, plan: Plan) {
        let results = plan.columns();
        self.subqueries.push(Subquery {
            kind: JoinKind::Single,
            plan,
            predicates: Vec::new(),
            results,
        });
    }

    pub(super) fn add_mark(&mut self, plan: Plan, predicates: Vec<Expr>) -> Expr {
        let mark = self.columns.add("EXISTS(…)", Type::Boolean);
        self.subqueries.push(Subquery {
            kind: JoinKind::Mark(mark),
            plan,
            predicates,
            results: [mark].into(),
        });
        self.columns.expr(mark)
    }

    #[inline(never)]
    pub(super) fn scalar_subquery(
        &mut self,
        query: &ast::Query,
        place: &Place<'_>,
    ) -> Result<Expr> {
        let mut select = self.one_column(query, place)?;
        // Without a row, any expression must be NULL.
        if !is_total(&select.plan) {
            select = self.materialise(select);
        }
        self.add_single(select.plan);
        Ok(select.outputs.remove(0))
    }

    #[inline(never)]
    pub(super) fn exists(
        &mut self,
        query: &ast::Query,
        is_negated: bool,
        place: &Place<'_>,
    ) -> Result<Expr> {
        let mut plan = self.query_for_rows(query, place)?.plan;
        while let Node::Sort { .. } | Node::Limit { offset: 0, limit: None | Some(1..) } = plan.node
        {
            plan = plan.inputs.remove(0);
        }
        let mark = self.add_mark(plan, Vec::new());
        Ok(if is_negated { Expr::test(Op::Not, vec![mark]) } else { mark })
    }

    /// `ANY`, and so `IN`. Without a match this is NULL if there are rows, and either the value or one of them is NULL.
    /// A second pass counts those, unless [`restrict`](Self::restrict) finds that it is not needed.
    #[inline(never)]
    pub(super) fn any(
        &mut self,
        value: &ast::Expr,
        comparison: Comparison,
        query: &ast::Query,
        place: &Place<'_>,
    ) -> Result<Expr> {
        let value = self.expression(value, *place)?;
        if has_window(&value) {
            unsupported!("a window function before IN, ANY or ALL");
        }
        let Select { plan, mut outputs, .. } = self.one_column(query, place)?;
        let copy = self.copy(&value)?;
        let is_match = self.compare(comparison, copy, outputs.remove(0))?;
        let has_match = self.add_mark(plan, vec![is_match]);

        let Select { plan, mut outputs, .. } = self.one_column(query, place)?;
        let counts =
            [("count(*)", Expr::of_cell(1, Type::Boolean)), ("count(…)", outputs.remove(0))];
        let counts = counts.map(|(name, input)| {
            let id = self.columns.add(name, Type::Integer);
            Aggregate { id, function: Function::Count, input, is_distinct: false }
        });
        let [rows, values] = counts.each_ref().map(|count| self.columns.expr(count.id));
        self.add_single(
            plan.under(Node::Aggregate { keys: Vec::new(), aggregates: counts.into() }),
        );
        let less = |a, b| Expr::test(Op::Compare(Comparison::LESS), vec![a, b]);
        let has_null = Expr::test(
            Op::Or,
            vec![Expr::test(Op::IsNull, vec![value]), less(values, rows.clone())],
        );
        let terms =
            vec![Expr::null(Type::Boolean), less(Expr::of_cell(0, Type::Integer), rows), has_null];
        Ok(Expr::test(Op::Or, vec![has_match, Expr::test(Op::And, terms)]))
    }

    /// Takes the first waiting subquery that one of `exprs` reads.
    fn take_subquery<'e>(
        &mut self,
        exprs: impl IntoIterator<Item = &'e Expr> + Clone,
    ) -> Option<Subquery> {
        let is_read = |one: &Subquery| exprs.clone().into_iter().any(|expr| one.is_read_by(expr));
        self.subqueries.iter().position(is_read).map(|at| self.subqueries.remove(at))
    }

    fn join_subquery(&mut self, plan: Plan, subquery: Subquery) -> Plan {
        let Subquery { kind, plan: right, predicates, .. } = subquery;
        self.attach(plan, &Vec::from_iter(&predicates)).join(kind, right, predicates)
    }

    /// Joins `plan` with each subquery that `exprs` read.
    pub(super) fn attach(&mut self, mut plan: Plan, exprs: &[&Expr]) -> Plan {
        while let Some(subquery) = self.take_subquery(exprs.iter().copied()) {
            plan = self.join_subquery(plan, subquery);
        }
        plan
    }

    /// The same for the `ON` clause of an outer join, in which a subquery can be for one side only.
    pub(super) fn attach_to_sides(
        &mut self,
        mut sides: [Plan; 2],
        on: &[Expr],
    ) -> Result<[Plan; 2]> {
        while let Some(subquery) = self.take_subquery(on) {
            let reads = sides.each_ref().map(|side| subquery.reads(&side.columns()));
            let waits =
                |other: &Subquery| subquery.predicates.iter().any(|expr| other.is_read_by(expr));
            if reads == [true; 2] || self.subqueries.iter().any(waits) {
                unsupported!("a subquery that is about both sides of an outer join");
            }
            sides[usize::from(!reads[0])].update(|side| self.join_subquery(side, subquery));
        }
        Ok(sides)
    }

    /// The rows of `plan` for which all `predicates` are true. Nothing else may read their subqueries.
    pub(super) fn restrict(&mut self, plan: Plan, mut predicates: Vec<Expr>) -> Plan {
        // What needs no subquery comes first, unless one may guard it.
        let mut is_guarded = false;
        let plain = predicates.extract_if(.., |predicate| {
            let has_subquery = self.subqueries.iter().any(|one| one.is_read_by(predicate));
            is_guarded |= has_subquery;
            !(has_subquery || is_guarded && predicate.fallibility == Fallibility::Partial)
        });
        let plan = plan.filter(plain.collect());
        predicates.into_iter().fold(plan, |plan, predicate| self.restrict_by(plan, predicate))
    }

    fn restrict_by(&mut self, plan: Plan, mut predicate: Expr) -> Plan {
        let is_negated = predicate.op == Op::Not;
        let test = if is_negated { &mut predicate.args[0] } else { &mut predicate };
        let is_never_true = |term: &Expr| term.op == Op::And && term.args[0].is_null();
        let is_in =
            test.op == Op::Or && matches!(&test.args[..], [_, unknown] if is_never_true(unknown));
        let mark = if is_in { &test.args[0] } else { &*test }.as_column().map(JoinKind::Mark);
        let Some(at) = self.subqueries.iter().position(|one| Some(one.kind) == mark) else {
            for one in self.subqueries.iter_mut().filter(|one| one.is_read_by(&predicate)) {
                one.make_inner();
            }
            return self.attach(plan, &[&predicate]).filter(vec![predicate]);
        };
        let kind = if is_negated { JoinKind::Anti } else { JoinKind::Semi };
        let subquery = Subquery { kind, ..self.subqueries.remove(at) };
        let plan = self.join_subquery(plan, subquery);
        if is_in && is_negated {
            let is_known = Expr::test(Op::Not, vec![test.args.remove(1)]);
            return self.attach(plan, &[&is_known]).filter(vec![is_known]);
        }
        plan
    }
}
