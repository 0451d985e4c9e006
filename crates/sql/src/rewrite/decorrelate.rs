//! Turns a subquery that reads the columns of the rows around it into a plain input of a join.
//!
//! Predicates on such *outer* columns are lifted to that join. An equality passes an aggregate as one
//! more key. Wherever that is not enough, the subquery is joined with the *domain*, the distinct values
//! that the outer columns have, and reads that instead. All that is then left to lift is that the
//! domain's values are the outer ones (Neumann and Kemper, "Unnesting Arbitrary Queries", 2015).

use alloc::collections::BTreeMap;
use alloc::vec;
use alloc::vec::Vec;
use core::mem;

use sealstone_columnar::Type;

use crate::error::unsupported;
use crate::expr::{ColumnId, ColumnSet, Comparison, Expr, Fallibility, Function, Op};
use crate::plan::{JoinKind, Node, Plan};
use crate::{Columns, Query, Result};

pub(crate) fn run(query: &mut Query) -> Result<()> {
    let Query { plan, ctes, columns, .. } = query;
    let mut decorrelator = Decorrelator { outer: Vec::new(), ctes, columns };
    for index in 0..decorrelator.ctes.len() {
        let mut cte = mem::take(&mut decorrelator.ctes[index]);
        decorrelator.lift(&mut cte)?;
        decorrelator.ctes[index] = cte;
    }
    decorrelator.lift(plan).map(drop)
}

struct Decorrelator<'a> {
    /// The left input of each join whose subquery is being worked on.
    outer: Vec<Outer>,
    ctes: &'a mut Vec<Plan>,
    columns: &'a mut Columns,
}

struct Outer {
    plan: Plan,
    columns: ColumnSet,
    /// Where its rows have been moved, once a domain has needed them.
    cte: Option<usize>,
}

impl Decorrelator<'_> {
    fn is_outer(&self, id: ColumnId) -> bool {
        self.outer.iter().any(|outer| outer.columns.contains(&id))
    }

    fn is_correlated(&self, expr: &Expr) -> bool {
        !self.outer.is_empty() && expr.reads(|id| self.is_outer(id))
    }

    /// Leaves `plan` without outer columns, and returns what its rows must then be tested for.
    fn lift(&mut self, plan: &mut Plan) -> Result<Vec<Expr>> {
        let Plan { node, inputs, .. } = plan;
        let mut lifted = inputs.first_mut().map_or(Ok(Vec::new()), |input| self.lift(input))?;
        match node {
            Node::Filter(predicates) => {
                for predicate in mem::take(predicates) {
                    let is_guarded =
                        !lifted.is_empty() && predicate.fallibility == Fallibility::Partial;
                    let stays = !is_guarded && !self.is_correlated(&predicate);
                    if stays { &mut *predicates } else { &mut lifted }.push(predicate);
                }
            }
            Node::Join(join) if join.kind == JoinKind::Inner => {
                lifted.extend(self.lift(&mut inputs[1])?)
            }
            Node::Join(_) => return self.lift_join(plan, lifted),
            Node::Aggregate { keys, .. } => {
                let is_total = keys.is_empty();
                lifted = self.lift_aggregate(plan, lifted);
                if is_total && !lifted.is_empty() {
                    // Outer values that no row has must have their group too.
                    let mut domain = self.domain(&mut Vec::from_iter(&mut lifted));
                    let counts = self.zero_counts(plan);
                    plan.update(|groups| {
                        mem::take(&mut domain.plan)
                            .join(JoinKind::Left, groups, lifted)
                            .project(counts)
                    });
                    return Ok(domain.equalities);
                }
            }
            Node::Limit { .. } if !lifted.is_empty() => {
                unsupported!("LIMIT in a correlated subquery")
            }
            _ if node.exprs().iter().any(|expr| self.is_correlated(expr)) => {
                return Ok(self.localise(&mut inputs[0], lifted, node.exprs_mut()));
            }
            _ => {}
        }
        Ok(lifted)
    }

    /// What has been lifted from its right input becomes part of what makes a match.
    fn lift_join(&mut self, plan: &mut Plan, mut lifted: Vec<Expr>) -> Result<Vec<Expr>> {
        let Plan { node: Node::Join(join), inputs, .. } = plan else {
            unreachable!("it is a join")
        };
        let left = mem::take(&mut inputs[0]);
        self.outer.push(Outer { columns: left.columns(), plan: left, cte: None });
        let (right, mut counts) = (&mut inputs[1], Vec::new());
        let mut predicates;
        if join.kind == JoinKind::Single
            && matches!(&right.node, Node::Aggregate { keys, .. } if keys.is_empty())
        {
            // The join itself gives NULLs where there is no group, so this needs no domain.
            predicates = self.lift(&mut right.inputs[0])?;
            predicates = self.lift_aggregate(right, predicates);
            if !predicates.is_empty() {
                counts = self.zero_counts(right);
            }
        } else {
            predicates = self.lift(right)?;
        }
        inputs[0] = self.outer.pop().expect("it was pushed").plan;
        if predicates.is_empty() && join.predicates.is_empty() && !join.kind.keeps_right() {
            inputs[1].update(|right| right.under(Node::Limit { offset: 0, limit: Some(1) }));
        }
        join.predicates.splice(..0, predicates);
        if join.predicates.iter().any(|predicate| self.is_correlated(predicate)) {
            lifted = self.localise(&mut inputs[0], lifted, join.predicates.iter_mut().collect());
        }
        plan.update(|join| join.project(counts));
        Ok(lifted)
    }

    fn lift_aggregate(&mut self, plan: &mut Plan, mut lifted: Vec<Expr>) -> Vec<Expr> {
        let Plan { node, inputs, .. } = plan;
        if lifted.iter().any(|predicate| self.inner_side(predicate).is_none())
            || node.exprs().iter().any(|expr| self.is_correlated(expr))
        {
            lifted = self.localise(&mut inputs[0], lifted, node.exprs_mut());
        }
        let Node::Aggregate { keys, .. } = node else { unreachable!("it is an aggregate") };
        let mut by_key = |mut equality: Expr| {
            let inner = self.inner_side(&equality).expect("all are equalities");
            let (inner, outer) = (equality.args.remove(inner), equality.args.remove(0));
            let key = self.columns.add_for(&inner);
            keys.push((key, inner));
            Expr::equality(self.columns.expr(key), outer)
        };
        lifted.into_iter().map(&mut by_key).collect()
    }

    /// If `predicate` equates something inner with something outer, the position of the first.
    fn inner_side(&self, predicate: &Expr) -> Option<usize> {
        let is_it = |&side: &usize| {
            !self.is_correlated(&predicate.args[side])
                && !predicate.args[1 - side].reads(|id| !self.is_outer(id))
        };
        (0..2).filter(|_| predicate.op == Op::Compare(Comparison::EQUAL)).find(is_it)
    }

    /// Renames the counts of an aggregate, and returns what gives the old names 0 in place of NULL.
    fn zero_counts(&mut self, plan: &mut Plan) -> Vec<(ColumnId, Expr)> {
        let Node::Aggregate { aggregates, .. } = &mut plan.node else {
            unreachable!("it is an aggregate")
        };
        let counts =
            aggregates.iter_mut().filter(|one| one.function == Function::Count).map(|count| {
                let new = self.columns.add_for(&self.columns.expr(count.id));
                (mem::replace(&mut count.id, new), or_zero(self.columns.expr(new)))
            });
        counts.collect()
    }

    /// Joins `input` with the domain of `lifted` and `exprs`, which then read that.
    fn localise(
        &mut self,
        input: &mut Plan,
        mut lifted: Vec<Expr>,
        exprs: Vec<&mut Expr>,
    ) -> Vec<Expr> {
        let Domain { plan, equalities } = self.domain(&mut Vec::from_iter(
            exprs.into_iter().map(|expr| &mut *expr).chain(&mut lifted),
        ));
        input.update(|input| input.join(JoinKind::Inner, plan, Vec::new()).filter(lifted));
        equalities
    }

    /// The domain of the outer columns of `exprs`, which are changed to read it.
    fn domain(&mut self, exprs: &mut [&mut Expr]) -> Domain {
        let (mut read, mut copies, mut plan) = (ColumnSet::new(), BTreeMap::new(), None);
        exprs.iter().for_each(|expr| expr.add_columns_to(&mut read));
        for outer in self.outer.iter_mut().filter(|outer| !outer.columns.is_disjoint(&read)) {
            let index = *outer.cte.get_or_insert_with(|| {
                let columns = outer.columns.iter().map(|&id| (id, id)).collect();
                let shared = Plan::leaf(Node::Cte { index: self.ctes.len(), columns });
                self.ctes.push(mem::replace(&mut outer.plan, shared));
                self.ctes.len() - 1
            });
            let (mut columns, mut keys) = (Vec::new(), Vec::new());
            for &id in outer.columns.intersection(&read) {
                let [stored, key] = [(); 2].map(|()| self.columns.add_for(&self.columns.expr(id)));
                columns.push((stored, id));
                keys.push((key, self.columns.expr(stored)));
                copies.insert(id, key);
            }
            let own = Plan::leaf(Node::Cte { index, columns })
                .under(Node::Aggregate { keys, aggregates: Vec::new() });
            plan = Some(match plan {
                Some(others) => own.join(JoinKind::Inner, others, Vec::new()),
                None => own,
            });
        }
        for expr in exprs {
            **expr =
                expr.take().substitute(&|id, kind| Some(Expr::column(*copies.get(&id)?, kind)));
        }
        // Together these say `IS NOT DISTINCT FROM`, in a form that any join takes as keys.
        let equalities = copies.iter().flat_map(|(&outer, &copy)| {
            let sides = [copy, outer].map(|id| self.columns.expr(id));
            let nulls = sides.clone().map(|side| Expr::test(Op::IsNull, vec![side]));
            [nulls, sides.map(or_zero)].map(|[copy, outer]| Expr::equality(copy, outer))
        });
        Domain { plan: plan.unwrap_or_default(), equalities: equalities.collect() }
    }
}

struct Domain {
    plan: Plan,
    /// That its columns have the values of the outer ones.
    equalities: Vec<Expr>,
}

fn or_zero(expr: Expr) -> Expr {
    let kind = expr.kind;
    let zero = if kind == Type::Text { Expr::of_text(&[]) } else { Expr::of_cell(0, kind) };
    Expr::new(Op::Coalesce, vec![expr, zero], kind)
}
