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
    /// Those that it is computed from.
    pub(super) scans: Scans,
    /// Rows that are equal in it have the same person, if any, of each of these.
    pub(super) identifies: Scans,
    /// Whether it is computed from a column that tells people apart.
    pub(super) names_people: bool,
    /// Whether it is computed from a table that has no threshold, or from rows that have passed it.
    pub(super) is_open: bool,
    pub(super) nature: Nature,
    /// If only one row of each group has it, the values that it is chosen from.
    pub(super) chosen_from: Option<Expr>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Nature {
    /// As a table has it.
    Stored,
    /// As an aggregate has given it.
    Aggregated,
    #[default]
    Computed,
}

/// A column that it does not know has no protected value.
#[derive(Default)]
pub(super) struct Traces(BTreeMap<ColumnId, Trace>);

impl Traces {
    pub(super) fn column(&mut self, id: ColumnId) -> &mut Trace {
        self.0.entry(id).or_default()
    }

    pub(super) fn of(&self, expr: &Expr) -> Trace {
        match expr.op {
            Op::Column(id) => self.0.get(&id).cloned().unwrap_or_default(),
            _ => {
                let nature = match expr.op {
                    Op::Cast { .. } => self.nature(&expr.args),
                    Op::Case if self.nature(branches(expr)) == Nature::Stored => Nature::Stored,
                    _ => Nature::Computed,
                };
                Trace { nature, ..self.of_all(&expr.args) }
            }
        }
    }

    /// That of a value which is computed from all of `exprs`.
    pub(super) fn of_all<'e>(&self, exprs: impl IntoIterator<Item = &'e Expr>) -> Trace {
        let mut all = Trace::default();
        for expr in exprs {
            expr.reads(|id| {
                if let Some(own) = self.0.get(&id) {
                    all.scans.extend(&own.scans);
                    all.names_people |= own.names_people;
                    all.is_open |= own.is_open;
                }
                false
            });
        }
        all
    }

    /// That which all of `exprs` have, leaving aside NULL.
    pub(super) fn nature<'e>(&self, exprs: impl IntoIterator<Item = &'e Expr>) -> Nature {
        let natures =
            exprs.into_iter().filter(|expr| !expr.is_null()).map(|expr| self.of(expr).nature);
        natures.reduce(|a, b| if a == b { a } else { Nature::Computed }).unwrap_or_default()
    }

    /// Whether all rows that share their `keys` have the `values` of one and the same person.
    pub(super) fn are_personal<'e>(
        &self,
        values: impl IntoIterator<Item = &'e Expr>,
        keys: impl IntoIterator<Item = &'e Expr>,
    ) -> bool {
        let identified = keys.into_iter().flat_map(|key| self.of(key).identifies).collect();
        self.of_all(values).scans.is_subset(&identified)
    }

    /// Notes that columns which `predicates` equate identify the same people.
    pub(super) fn equate(&mut self, predicates: &[Expr]) {
        for predicate in predicates.iter().filter(|one| one.op == Op::Compare(Comparison::EQUAL)) {
            if let [Some(a), Some(b)] =
                [0, 1].map(|side| lossless(&predicate.args[side]).as_column())
            {
                let both = &self.column(a).identifies.clone() | &self.column(b).identifies;
                self.column(a).identifies.clone_from(&both);
                self.column(b).identifies = both;
            }
        }
    }

    /// What tells the rows that make a difference to `aggregate`, unless all do.
    ///
    /// Otherwise `sum(amount) FILTER (WHERE ward = 'maternity')` would cover everyone. A NULL makes no
    /// difference. Nor does a zero that the statement computes, or a constant that it puts in place of a value.
    pub(super) fn taking_part(&self, aggregate: &Aggregate) -> Option<Expr> {
        let mut input = &aggregate.input;
        if input.op == Op::Call(&PRODUCT) {
            input = &input.args[0];
        }
        while matches!(input.op, Op::Cast { .. }) && input.args[0].kind != Type::Text {
            input = &input.args[0];
        }
        let Trace { nature, chosen_from, .. } = self.of(input);
        // The aggregate that it reads has counted its own people.
        if input.is_literal() || nature == Nature::Aggregated {
            return None;
        }
        let input = chosen_from.as_ref().unwrap_or(input);
        let is_stored = self.of(input).nature == Nature::Stored;
        if is_stored || aggregate.function == Function::Count || input.kind == Type::Text {
            return Some(input.clone().not_null());
        }
        let mut fillers = BTreeSet::from([0]);
        if matches!(input.op, Op::Case | Op::Coalesce)
            && !branches(input).iter().all(|one| one.is_literal())
        {
            fillers.extend(
                branches(input)
                    .iter()
                    .filter(|one| !one.is_null())
                    .filter_map(|one| one.constant()),
            );
        }
        let is_filler = Op::Within(fillers.into_iter().map(|cell| [cell; 2]).collect());
        Some(Expr::test(Op::Not, vec![Expr::test(is_filler, vec![input.clone()])]))
    }
}

/// The values that a `CASE` or a `COALESCE` chooses from.
fn branches(choice: &Expr) -> Vec<&Expr> {
    let step = if choice.op == Op::Case { 2 } else { 1 };
    choice.args.chunks(step).filter_map(<[_]>::last).collect()
}

/// `expr` without a cast that keeps all values apart.
fn lossless(expr: &Expr) -> &Expr {
    match (&expr.op, expr.args.first().map(|arg| arg.kind), expr.kind) {
        (Op::Cast { .. }, Some(Type::Null), _)
        | (Op::Cast { .. }, Some(Type::Integer), Type::Decimal(_)) => &expr.args[0],
        _ => expr,
    }
}
