//! Joins and subqueries, whose rows cover the people of both sides.

use alloc::vec;
use alloc::vec::Vec;
use core::mem;

use sealstone_columnar::Type;

use super::Rewriter;
use crate::Result;
use crate::disclosure::people::Coverage;
use crate::disclosure::trace::{Trace, equalities};
use crate::expr::{ColumnSet, Comparison, Expr, Function, Op};
use crate::plan::{Aggregate, Join, JoinKind, Node, Plan};

impl Rewriter<'_> {
    pub(super) fn join(
        &mut self,
        plan: &mut Plan,
        mut left: Coverage,
        mut right: Coverage,
    ) -> Result<Coverage> {
        let Plan { node: Node::Join(join), inputs, .. } = plan else {
            unreachable!("it is a join")
        };
        let kind = join.kind;
        if kind == JoinKind::Inner {
            return Ok(left.and(right));
        }
        // That nobody matches may show only of protected rows, which have their own threshold. Of other
        // values, it would tell which of them are in the table, one by one.
        let deciding = [0, 1].map(|side| self.deciding(join, inputs, side));
        let may_lack_match = deciding.each_ref().map(|traces| {
            !traces.is_empty() && traces.iter().all(|trace| trace.is_protected && !trace.is_open)
        });
        match kind {
            JoinKind::Semi | JoinKind::Anti | JoinKind::Mark(_) if right.is_empty() => {
                if let JoinKind::Mark(mark) = kind {
                    *self.traces.column(mark) = Trace {
                        is_protected: may_lack_match[0],
                        is_open: !may_lack_match[0],
                        ..Trace::default()
                    };
                }
                return Ok(left);
            }
            JoinKind::Anti if may_lack_match[0] => return Ok(left),
            JoinKind::Anti => {
                let what = "NOT EXISTS or NOT IN, on values that have no threshold, would show who is not one of the people";
                return Err(self.refusal(&right.sources[0], what));
            }
            JoinKind::Full => {}
            _ => self.identify_matches(join, inputs, &mut right),
        }
        match kind {
            JoinKind::Semi | JoinKind::Mark(_) => right = self.count_matches(plan, right)?,
            _ => {
                let sides = [&mut left, &mut right]
                    .into_iter()
                    .enumerate()
                    .skip(usize::from(kind != JoinKind::Full));
                let tests = sides
                    .filter_map(|(side, coverage)| {
                        self.null_extend(&mut plan.inputs[side], coverage)
                    })
                    .collect();
                plan.update(|plan| plan.filter(tests));
            }
        }
        Ok(match (kind, may_lack_match) {
            (JoinKind::Full, [true, true]) => Coverage::any_of([left, right]),
            (JoinKind::Full | JoinKind::Semi, _) | (_, [false, _]) => left.and(right),
            _ => left.and(right.optional()),
        })
    }

    /// The columns of the input at `side` that decide what one of its rows matches.
    fn deciding(&self, join: &Join, inputs: &[Plan], side: usize) -> Vec<Trace> {
        let (mut read, mut exprs) = (ColumnSet::new(), Vec::from_iter(&join.predicates));
        inputs[1 - side].for_each(&mut |plan| exprs.extend(plan.node.exprs()));
        exprs.into_iter().for_each(|expr| expr.add_columns_to(&mut read));
        read.intersection(&inputs[side].columns())
            .map(|&id| self.traces.of(&self.columns.expr(id)))
            .collect()
    }

    /// Notes which left columns settle the person of a match. They say nothing more of the left's own rows, which all stay.
    fn identify_matches(&mut self, join: &Join, inputs: &[Plan], right: &mut Coverage) {
        let [of_left, of_right] = [0, 1].map(|side| inputs[side].columns());
        let mut settled =
            Vec::from_iter(right.fixed.extract_if(.., |(_, column)| of_left.contains(column)));
        for [own, other] in equalities(&join.predicates) {
            if of_left.contains(&own) && of_right.contains(&other) {
                settled
                    .extend(self.traces.column(other).identifies.iter().map(|&scan| (scan, own)));
            }
        }
        settled
            .into_iter()
            .for_each(|(scan, column)| _ = self.traces.column(column).identifies.insert(scan));
    }

    /// Prepares the rows of `plan` for a join that can put NULL in their place. If that could stand for a row
    /// that has been withheld, it would pass for an absent one: then this returns a test that it has not.
    fn null_extend(&mut self, plan: &mut Plan, coverage: &mut Coverage) -> Option<Expr> {
        // A column that copies one of an outer query would lump together all of its people who have no match.
        let own = coverage.scans();
        for id in plan.columns() {
            self.traces.column(id).identifies.retain(|scan| own.contains(scan));
        }
        coverage.materialise(plan, self.columns);
        coverage.is_partial.then(|| {
            let id = self.columns.add("released", Type::Boolean);
            plan.update(|plan| plan.project(vec![(id, Expr::of_cell(1, Type::Boolean))]));
            self.columns.expr(id)
        })
    }

    /// Turns `EXISTS (…)` into `(SELECT count(*) …) > 0`, which can collect the people who match.
    fn count_matches(&mut self, plan: &mut Plan, right: Coverage) -> Result<Coverage> {
        let Plan { node: Node::Join(join), inputs, .. } = plan else {
            unreachable!("it is a join")
        };
        let (id, input) =
            (self.columns.add("count(*)", Type::Integer), Expr::of_cell(1, Type::Boolean));
        let mut aggregates =
            vec![Aggregate { id, function: Function::Count, input, is_distinct: false }];
        let coverage = self.group(&[], &mut aggregates, right)?;
        let (kind, predicates) =
            (mem::replace(&mut join.kind, JoinKind::Single), mem::take(&mut join.predicates));
        inputs[1].update(|rows| {
            rows.filter(predicates).under(Node::Aggregate { keys: Vec::new(), aggregates })
        });
        let operands = vec![self.columns.expr(id), Expr::of_cell(0, Type::Integer)];
        let has_match = Expr::test(Op::Compare(Comparison::GREATER), operands);
        match kind {
            JoinKind::Mark(mark) => {
                *self.traces.column(mark) = self.traces.of(&has_match);
                plan.update(|plan| plan.project(vec![(mark, has_match)]));
            }
            _ => plan.update(|plan| plan.filter(vec![has_match])),
        }
        Ok(coverage)
    }
}
