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

use crate::expr::window::{Bound, WindowCall, WindowFunction};
use crate::expr::{ColumnId, ColumnSet, Comparison, Expr, Fallibility, Function, Op};
use crate::plan::{JoinKind, Node, Plan, Window, WindowColumn};
use crate::{Columns, Query};

pub(crate) fn run(query: &mut Query) {
    let Query { plan, ctes, columns, .. } = query;
    let mut decorrelator = Decorrelator { outer: Vec::new(), ctes, columns };
    for index in 0..decorrelator.ctes.len() {
        let mut cte = mem::take(&mut decorrelator.ctes[index]);
        decorrelator.lift(&mut cte);
        decorrelator.ctes[index] = cte;
    }
    decorrelator.lift(plan);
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
    fn lift(&mut self, plan: &mut Plan) -> Vec<Expr> {
        if matches!(plan.node, Node::Expand { .. } | Node::Union { .. }) {
            return self.lift_new_rows(plan);
        }
        let Plan { node, inputs, .. } = plan;
        let mut lifted = inputs.first_mut().map_or(Vec::new(), |input| self.lift(input));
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
                lifted.extend(self.lift(&mut inputs[1]))
            }
            Node::Recursion { .. } => lifted.extend(self.lift(&mut inputs[1])),
            Node::Join(join) if join.kind == JoinKind::Full => {
                return self.lift_full_join(plan, lifted);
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
                    return domain.equalities;
                }
            }
            Node::Window(_) => return self.lift_window(plan, lifted),
            &mut Node::Limit { offset, limit } if !lifted.is_empty() => {
                return self.lift_limit(plan, lifted, offset, limit);
            }
            _ if node.exprs().iter().any(|expr| self.is_correlated(expr)) => {
                return self.localise(&mut inputs[0], lifted, node.exprs_mut());
            }
            _ => {}
        }
        lifted
    }

    /// What has been lifted from its right input becomes part of what makes a match.
    fn lift_join(&mut self, plan: &mut Plan, mut lifted: Vec<Expr>) -> Vec<Expr> {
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
            predicates = self.lift(&mut right.inputs[0]);
            predicates = self.lift_aggregate(right, predicates);
            if !predicates.is_empty() {
                counts = self.zero_counts(right);
            }
        } else {
            predicates = self.lift(right);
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
        lifted
    }

    /// Each side is joined with the same domain, whose values must then match too.
    fn lift_full_join(&mut self, plan: &mut Plan, of_left: Vec<Expr>) -> Vec<Expr> {
        let Plan { node: Node::Join(join), inputs, .. } = plan else {
            unreachable!("it is a join")
        };
        let of_right = self.lift(&mut inputs[1]);
        let outer = self.outer_columns(of_left.iter().chain(&of_right).chain(&join.predicates));
        if outer.is_empty() {
            return Vec::new();
        }
        let (mut left, mut right) = (outer.clone(), outer.clone());
        self.localise(
            &mut inputs[0],
            of_left,
            left.iter_mut().chain(&mut join.predicates).collect(),
        );
        self.localise(&mut inputs[1], of_right, right.iter_mut().collect());
        let (mut merged, mut equalities) = (Vec::new(), Vec::new());
        for ((left, right), outer) in left.into_iter().zip(right).zip(outer) {
            join.predicates.extend(Expr::sameness([left.clone(), right.clone()]));
            let id = self.columns.add_for(&outer);
            merged.push((id, Expr::new(Op::Coalesce, vec![left, right], outer.kind)));
            equalities.extend(Expr::sameness([self.columns.expr(id), outer]));
        }
        plan.update(|join| join.project(merged));
        equalities
    }

    /// Those that `exprs` read.
    fn outer_columns<'e>(&self, exprs: impl Iterator<Item = &'e Expr>) -> Vec<Expr> {
        let mut read = ColumnSet::new();
        exprs.for_each(|expr| expr.add_columns_to(&mut read));
        read.into_iter().filter(|&id| self.is_outer(id)).map(|id| self.columns.expr(id)).collect()
    }

    /// Makes equalities of `lifted`, and leaves the node of `plan` without outer columns.
    fn equalities(&mut self, plan: &mut Plan, lifted: Vec<Expr>) -> Vec<Expr> {
        let Plan { node, inputs, .. } = plan;
        if lifted.iter().any(|predicate| self.inner_side(predicate).is_none())
            || node.exprs().iter().any(|expr| self.is_correlated(expr))
        {
            return self.localise(&mut inputs[0], lifted, node.exprs_mut());
        }
        lifted
    }

    /// The rows of each outer value get partitions of their own.
    fn lift_window(&mut self, plan: &mut Plan, lifted: Vec<Expr>) -> Vec<Expr> {
        let lifted = self.equalities(plan, lifted);
        let Node::Window(window) = &mut plan.node else { unreachable!("it is a window") };
        for equality in &lifted {
            let inner = self.inner_side(equality).expect("all are equalities");
            window.partition.push(equality.args[inner].clone());
        }
        lifted
    }

    /// The rows of each outer value are numbered, in the order of any sort below.
    fn lift_limit(
        &mut self,
        plan: &mut Plan,
        lifted: Vec<Expr>,
        offset: usize,
        limit: Option<usize>,
    ) -> Vec<Expr> {
        let (mut input, mut order) = (plan.inputs.remove(0), Vec::new());
        if let Node::Sort { keys, .. } = &mut input.node {
            order = mem::take(keys);
            input = input.inputs.remove(0);
        }
        let id = self.columns.add("row number", Type::Integer);
        let call = WindowCall {
            function: WindowFunction::RowNumber,
            frame: [Bound::Unbounded; 2],
            is_once: false,
        };
        let columns = vec![WindowColumn { id, call, args: Vec::new() }];
        *plan = input.under(Node::Window(Window { partition: Vec::new(), order, columns }));
        let lifted = self.lift_window(plan, lifted);
        let [first, last] =
            [1, limit.unwrap_or(usize::MAX)].map(|count| offset as i128 + count as i128);
        let kept = Vec::from_iter((first <= last).then_some([first, last]));
        plan.update(|plan| {
            plan.filter(vec![Expr::test(Op::Within(kept), vec![self.columns.expr(id)])])
        });
        lifted
    }

    /// An expansion or a union drops the columns of its inputs. So each input is joined with the same
    /// domain, whose values become more columns.
    fn lift_new_rows(&mut self, plan: &mut Plan) -> Vec<Expr> {
        let Plan {
            node: Node::Expand { columns, rows } | Node::Union { columns, rows },
            inputs,
            ..
        } = plan
        else {
            unreachable!("it is one of them")
        };
        let lifted = inputs.iter_mut().map(|input| self.lift(input)).collect::<Vec<_>>();
        let outer = self.outer_columns(lifted.iter().chain(&*rows).flatten());
        if outer.is_empty() {
            return Vec::new();
        }
        rows.iter_mut().for_each(|row| row.extend(outer.iter().cloned()));
        let rows_per_input = rows.len() / inputs.len();
        for ((input, lifted), rows) in
            inputs.iter_mut().zip(lifted).zip(rows.chunks_mut(rows_per_input))
        {
            self.localise(input, lifted, rows.iter_mut().flatten().collect());
        }
        let equalities = outer.into_iter().flat_map(|outer| {
            let id = self.columns.add_for(&outer);
            columns.push(id);
            Expr::sameness([self.columns.expr(id), outer])
        });
        equalities.collect()
    }

    fn lift_aggregate(&mut self, plan: &mut Plan, lifted: Vec<Expr>) -> Vec<Expr> {
        let (lifted, node) = (self.equalities(plan, lifted), &mut plan.node);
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
                (mem::replace(&mut count.id, new), self.columns.expr(new).or_zero())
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
        let equalities = copies.iter().flat_map(|(&outer, &copy)| {
            Expr::sameness([copy, outer].map(|id| self.columns.expr(id)))
        });
        Domain { plan: plan.unwrap_or_default(), equalities: equalities.collect() }
    }
}

struct Domain {
    plan: Plan,
    /// That its columns have the values of the outer ones.
    equalities: Vec<Expr>,
}
