//! Whose values each column of a plan has.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::vec;
use alloc::vec::Vec;

use sealstone_columnar::Type;

use crate::expr::moments::PRODUCT;
use crate::expr::{ColumnId, Comparison, Expr, Function, Op};
use crate::plan::Aggregate;

/// Tells one use of a protected table from all others. Each use of a `WITH` query has its own.
pub(super) type Use = usize;
pub(super) type Scans = BTreeSet<Use>;

#[derive(Clone, Default)]
pub(super) struct Trace {
    /// Whether it is computed from a protected table,
    pub(super) is_protected: bool,
    /// and whether from any other, from `VALUES`, or from rows that have passed the threshold.
    pub(super) is_open: bool,
    /// Rows that are equal in it have the same person, if any, of each of these.
    pub(super) identifies: Scans,
    /// Whether it is computed from the values of a column that tells people apart.
    pub(super) names_people: bool,
    /// Whether it is as a table has it, or NULL.
    pub(super) is_stored: bool,
    /// The constants that it has in place of other values.
    pub(super) fillers: BTreeSet<i128>,
    /// If it is an aggregate, those whose people it has counted for itself.
    pub(super) counted: Scans,
    /// If only one row of each group has it, the values that it is chosen from.
    pub(super) chosen_from: Option<Expr>,
}

impl Trace {
    pub(super) fn open() -> Self {
        Self { is_open: true, ..Self::default() }
    }
}

#[derive(Default)]
pub(super) struct Traces(BTreeMap<ColumnId, Trace>);

impl Traces {
    pub(super) fn column(&mut self, id: ColumnId) -> &mut Trace {
        self.0.entry(id).or_default()
    }

    pub(super) fn of(&self, expr: &Expr) -> Trace {
        if let Some(id) = expr.as_column() {
            return self.0.get(&id).cloned().unwrap_or_default();
        }
        let mut trace = match expr.op {
            Op::Case | Op::Coalesce => {
                // Its conditions are not among its values.
                let conditions = expr.args.iter().step_by(2).take(if expr.op == Op::Case {
                    expr.args.len() / 2
                } else {
                    0
                });
                let step = if expr.op == Op::Case { 2 } else { 1 };
                let (tested, mut trace) = (
                    self.of_all(conditions),
                    self.of_choice(expr.args.chunks(step).filter_map(<[_]>::last)),
                );
                trace.is_protected |= tested.is_protected;
                trace.is_open |= tested.is_open;
                trace
            }
            _ => self.of_all(&expr.args),
        };
        trace.names_people &= expr.kind != Type::Boolean;
        trace
    }

    /// That of a value which is computed from all of `exprs`.
    pub(super) fn of_all<'e>(&self, exprs: impl IntoIterator<Item = &'e Expr>) -> Trace {
        mixed(&Vec::from_iter(exprs.into_iter().map(|expr| self.of(expr))))
    }

    /// That of a value which is any one of `exprs`.
    pub(super) fn of_choice<'e>(&self, exprs: impl Iterator<Item = &'e Expr>) -> Trace {
        let (literals, others): (Vec<_>, Vec<_>) =
            exprs.filter(|expr| !expr.is_null()).partition(|expr| expr.is_literal());
        let traces = Vec::from_iter(others.into_iter().map(|expr| self.of(expr)));
        let constants =
            literals.iter().filter(|_| !traces.is_empty()).filter_map(|literal| literal.constant());
        Trace {
            is_stored: literals.is_empty() && traces.iter().all(|trace| trace.is_stored),
            fillers: traces
                .iter()
                .flat_map(|trace| trace.fillers.iter().copied())
                .chain(constants)
                .collect(),
            ..mixed(&traces)
        }
    }

    /// Those of whom all rows that share their `keys` have one and the same person.
    pub(super) fn identified_by<'e>(&self, keys: impl IntoIterator<Item = &'e Expr>) -> Scans {
        keys.into_iter().flat_map(|key| self.of(key).identifies).collect()
    }

    /// Notes that two columns are equal in every row.
    pub(super) fn equate(&mut self, [a, b]: [ColumnId; 2]) {
        let both = &self.column(a).identifies.clone() | &self.column(b).identifies;
        for id in [a, b] {
            self.column(id).names_people |= !both.is_empty();
            self.column(id).identifies.clone_from(&both);
        }
    }

    /// What tells the rows that make a difference to `aggregate`, unless all do, and those that need no such test.
    ///
    /// Otherwise `sum(amount) FILTER (WHERE ward = 'maternity')` would cover everyone. A NULL makes no
    /// difference. Nor does a zero that the statement computes, or a constant that it puts in place of a value.
    pub(super) fn taking_part(&self, aggregate: &Aggregate) -> Option<(Expr, Scans)> {
        let mut input = uncast(if aggregate.input.op == Op::Call(&PRODUCT) {
            &aggregate.input.args[0]
        } else {
            &aggregate.input
        });
        let chosen_from = self.of(input).chosen_from;
        input = chosen_from.as_ref().map_or(input, uncast);
        let Trace { is_stored, mut fillers, counted, .. } = self.of(input);
        if input.is_literal() {
            return None;
        }
        match aggregate.function {
            Function::Count if !aggregate.is_distinct => fillers.clear(),
            Function::Count => {}
            _ => fillers.extend((!is_stored && input.kind != Type::Text).then_some(0)),
        }
        if fillers.is_empty() {
            return Some((input.clone().not_null(), counted));
        }
        let is_filler = Op::Within(fillers.into_iter().map(|cell| [cell; 2]).collect());
        Some((Expr::test(Op::Not, vec![Expr::test(is_filler, vec![input.clone()])]), counted))
    }
}

fn mixed(traces: &[Trace]) -> Trace {
    Trace {
        is_protected: traces.iter().any(|trace| trace.is_protected),
        is_open: traces.iter().any(|trace| trace.is_open),
        names_people: traces.iter().any(|trace| trace.names_people),
        ..Trace::default()
    }
}

/// `expr` before any casts but those from text, which can give NULL.
fn uncast(mut expr: &Expr) -> &Expr {
    while matches!(expr.op, Op::Cast { .. }) && expr.args[0].kind != Type::Text {
        expr = &expr.args[0];
    }
    expr
}

/// The pairs of columns that `predicates` say are equal, each both ways round.
pub(super) fn equalities(predicates: &[Expr]) -> Vec<[ColumnId; 2]> {
    // These casts keep all values apart.
    let column = |side: &Expr| match (&side.op, side.args.first().map(|arg| arg.kind), side.kind) {
        (Op::Cast { .. }, Some(Type::Null), _)
        | (Op::Cast { .. }, Some(Type::Integer), Type::Decimal(_)) => side.args[0].as_column(),
        _ => side.as_column(),
    };
    let all = predicates.iter().filter(|predicate| predicate.op == Op::Compare(Comparison::EQUAL));
    let pairs = Vec::from_iter(
        all.filter_map(|equality| Some([column(&equality.args[0])?, column(&equality.args[1])?])),
    );
    pairs.iter().copied().chain(pairs.iter().rev().map(|&[a, b]| [b, a])).collect()
}
