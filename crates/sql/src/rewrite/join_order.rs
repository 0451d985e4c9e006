//! Puts inner joins in order, and finds the keys and the strategy of every join.
//!
//! The two inputs whose join is expected to be the smallest are joined, again and again, each time
//! building on the smaller one (Fegaras, 1998).

use alloc::vec::Vec;
use core::mem;

use super::estimate::{self, Estimator, Origin};
use super::predicates::prepare;
use crate::Query;
use crate::expr::{ColumnSet, Comparison, Expr, Fallibility, Op};
use crate::plan::{Join, JoinKind, Node, Plan, Strategy};

/// A subquery is filtered by the keys of the rows that it is for if it reads this many times as many.
const MIN_REDUCTION: f64 = 4.0;

/// A bit for each input of some inner joins.
type Inputs = u128;

pub(crate) fn run(query: &mut Query) {
    let mut estimator = Estimator::default();
    for index in query.ctes_in_order() {
        let cte = mem::take(&mut query.ctes[index]);
        query.ctes[index] = Orderer { estimator: &mut estimator, ctes: &query.ctes }.order(cte);
    }
    query.plan.update(|plan| Orderer { estimator: &mut estimator, ctes: &query.ctes }.order(plan));
}

struct Orderer<'a> {
    estimator: &'a mut Estimator,
    ctes: &'a [Plan],
}

/// A predicate of some inner joins.
struct Edge {
    predicate: Expr,
    inputs: Inputs,
    /// If it is an equality, what each side reads.
    sides: Option<[(Inputs, Origin); 2]>,
}

impl Edge {
    /// Where its sides come from, in the order of `pair`, if it equates one of those with the other.
    fn as_key(&self, pair: [Inputs; 2]) -> Option<[Origin; 2]> {
        let [(a, of_a), (b, of_b)] = self.sides?;
        let fits = |[first, second]: [Inputs; 2]| a & !first == 0 && b & !second == 0;
        match pair {
            _ if a == 0 || b == 0 => None,
            _ if fits(pair) => Some([of_a, of_b]),
            [first, second] => fits([second, first]).then_some([of_b, of_a]),
        }
    }
}

impl Orderer<'_> {
    fn order(&mut self, mut plan: Plan) -> Plan {
        if is_inner(&plan) {
            let (mut inputs, mut predicates) = (Vec::new(), Vec::new());
            flatten(plan, &mut inputs, &mut predicates);
            let inputs = inputs.into_iter().map(|input| self.order(input)).collect();
            return self.order_inner(inputs, predicates);
        }
        plan.inputs.iter_mut().for_each(|input| input.update(|input| self.order(input)));
        self.finish(plan)
    }

    fn order_inner(&mut self, inputs: Vec<Plan>, predicates: Vec<Expr>) -> Plan {
        let columns: Vec<_> = inputs.iter().map(Plan::columns).collect();
        let inputs_of = |expr: &Expr| {
            let read =
                columns.iter().enumerate().filter(|(_, own)| expr.reads(|id| own.contains(&id)));
            read.fold(0, |all: Inputs, (at, _)| all | 1 << at)
        };
        let edge = |predicate: Expr| {
            let side = |at: usize| {
                (inputs_of(&predicate.args[at]), self.estimator.origin(&predicate.args[at]))
            };
            let sides = (predicate.op == Op::Compare(Comparison::EQUAL)).then(|| [0, 1].map(side));
            Edge { inputs: inputs_of(&predicate), sides, predicate }
        };
        let mut edges: Vec<_> = predicates.into_iter().map(edge).collect();
        let mut trees: Vec<_> =
            inputs.into_iter().enumerate().map(|(at, plan)| (1 << at, plan)).collect();
        while trees.len() > 1 {
            let pairs =
                (0..trees.len()).flat_map(|second| (0..second).map(move |first| [first, second]));
            let costs = pairs.map(|pair| {
                let mut keys = edges
                    .iter()
                    .filter_map(|edge| edge.as_key(pair.map(|at| trees[at].0)))
                    .peekable();
                let ([first, second], rows) =
                    (pair.map(|at| trees[at].0), pair.map(|at| trees[at].1.rows));
                let is_between = |edge: &Edge| {
                    edge.inputs & first != 0
                        && edge.inputs & second != 0
                        && edge.inputs & !(first | second) == 0
                };
                // A comparison with one row is as good as a filter.
                let is_filter =
                    rows.iter().any(|&rows| rows <= 1.0) && edges.iter().any(is_between);
                (keys.peek().is_none() && !is_filter, estimate::matches(rows, keys), pair)
            });
            // A product comes only when no pair is left that has a key.
            let best = costs.min_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
            let (.., [first, second]) = best.expect("there are two trees");
            let ((of_right, right), (of_left, left)) = (trees.remove(second), trees.remove(first));
            // One that can fail waits for the last join, since any other may guard it.
            let applies = |edge: &mut Edge| {
                let is_safe = edge.predicate.fallibility < Fallibility::Partial || trees.is_empty();
                edge.as_key([of_left, of_right]).is_some()
                    || is_safe && edge.inputs & !(of_left | of_right) == 0
            };
            let predicates = edges.extract_if(.., applies).map(|edge| edge.predicate).collect();
            trees.push((
                of_left | of_right,
                self.finish(left.join(JoinKind::Inner, right, predicates)),
            ));
        }
        trees.pop().expect("a join has inputs").1
    }

    /// Completes a step whose inputs are complete.
    fn finish(&mut self, mut plan: Plan) -> Plan {
        if let (Node::Join(join), [left, right]) = (&mut plan.node, &plan.inputs[..]) {
            find_keys(join, [left, right].map(Plan::columns));
            join.strategy = match join.kind {
                JoinKind::Inner | JoinKind::Left | JoinKind::Full if left.rows < right.rows => {
                    Strategy::BuildLeft
                }
                JoinKind::Inner | JoinKind::Left | JoinKind::Full => Strategy::BuildRight,
                _ if !join.keys.is_empty() && left.rows * MIN_REDUCTION < right.rows_read() => {
                    Strategy::ReduceRight
                }
                _ => Strategy::BuildRight,
            };
        }
        Plan { rows: self.estimator.rows(&plan, self.ctes), ..plan }
    }
}

fn is_inner(plan: &Plan) -> bool {
    matches!(plan.node, Node::Join(Join { kind: JoinKind::Inner, .. }))
}

/// Takes apart the inner joins at the top of `plan`, as far as [`Inputs`] has bits.
fn flatten(plan: Plan, inputs: &mut Vec<Plan>, predicates: &mut Vec<Expr>) {
    let mut pending = alloc::vec![plan];
    while let Some(plan) = pending.pop() {
        let has_room = inputs.len() + pending.len() + 2 <= Inputs::BITS as usize;
        match plan.node {
            Node::Join(Join { kind: JoinKind::Inner, predicates: own, .. }) if has_room => {
                predicates.splice(..0, own);
                pending.extend(plan.inputs.into_iter().rev());
            }
            _ => inputs.push(plan),
        }
    }
}

fn find_keys(join: &mut Join, sides: [ColumnSet; 2]) {
    let are_sides = |args: [&Expr; 2]| {
        (0..2).all(|side| args[side].reads(|_| true) && args[side].is_over(&sides[side]))
    };
    let mut others = Vec::new();
    for predicate in mem::take(&mut join.predicates) {
        match (&predicate.op, &predicate.args[..]) {
            (Op::Compare(Comparison::EQUAL), [a, b])
                if let Some(key) = [[a, b], [b, a]].into_iter().find(|&args| are_sides(args)) =>
            {
                join.keys.push(key.map(Expr::clone));
            }
            _ => others.push(predicate),
        }
    }
    join.predicates = prepare(others);
}
