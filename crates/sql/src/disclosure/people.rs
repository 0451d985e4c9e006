//! Whom the rows of one step of a plan cover.

use alloc::collections::BTreeSet;
use alloc::vec;
use alloc::vec::Vec;

use sealstone_columnar::Type;

use super::trace::{Scans, Use};
use crate::Columns;
use crate::expr::{ColumnId, ENOUGH_PEOPLE, Expr, Op};
use crate::plan::Plan;

/// Some of the people behind a row, all from one use of one table.
#[derive(Clone)]
pub(super) struct Source {
    pub(super) table: usize,
    pub(super) scan: Use,
    /// One person's fingerprint or, once rows have been grouped, a set. NULL is nobody.
    pub(super) people: Expr,
}

/// Which sources must have enough people, by their positions. Any other may also have nobody.
#[derive(Clone)]
enum Demand {
    Source(usize),
    All(Vec<Self>),
    Any(Vec<Self>),
}

/// Rows that have no source owe nothing to a protected table, or have passed the threshold already.
#[derive(Clone, Default)]
pub(super) struct Coverage {
    pub(super) sources: Vec<Source>,
    demands: Vec<Demand>,
    /// In a subquery, those of which all rows have the one person that a column of an outer query has.
    pub(super) fixed: Vec<(Use, ColumnId)>,
    /// Whether some rows may have been withheld already.
    pub(super) is_partial: bool,
}

impl Source {
    pub(super) fn is_grouped(&self) -> bool {
        self.people.kind == Type::Text
    }

    fn has_enough(&self) -> Expr {
        Expr::equality(self.people.clone(), Expr::of_text(ENOUGH_PEOPLE))
    }
}

impl Demand {
    fn shift(&mut self, by: usize) {
        match self {
            Self::Source(position) => *position += by,
            Self::All(parts) | Self::Any(parts) => parts.iter_mut().for_each(|part| part.shift(by)),
        }
    }

    fn test(&self, sources: &[Source]) -> Expr {
        let tests = |parts: &[Self]| Vec::from_iter(parts.iter().map(|part| part.test(sources)));
        match self {
            &Self::Source(position) => sources[position].has_enough(),
            Self::All(parts) => Expr::connect(Op::And, tests(parts)),
            Self::Any(parts) => Expr::connect(Op::Or, tests(parts)),
        }
    }
}

impl Coverage {
    pub(super) fn of(source: Source) -> Self {
        Self { sources: vec![source], demands: vec![Demand::Source(0)], ..Self::default() }
    }

    /// Of rows that have passed the threshold.
    pub(super) fn partial() -> Self {
        Self { is_partial: true, ..Self::default() }
    }

    /// Of rows that come from any one of `branches`.
    pub(super) fn any_of(branches: impl IntoIterator<Item = Self>) -> Self {
        let (mut all, mut options) = (Self::default(), Vec::new());
        for branch in branches {
            let is_option = !branch.is_empty();
            all = all.and(branch);
            options.extend(is_option.then(|| Demand::All(core::mem::take(&mut all.demands))));
        }
        all.demands.extend((!options.is_empty()).then_some(Demand::Any(options)));
        all
    }

    /// Of rows that come from both.
    pub(super) fn and(mut self, mut other: Self) -> Self {
        other.demands.iter_mut().for_each(|demand| demand.shift(self.sources.len()));
        self.sources.append(&mut other.sources);
        self.demands.append(&mut other.demands);
        self.fixed.append(&mut other.fixed);
        self.is_partial |= other.is_partial;
        self
    }

    /// The same sources, which a row can also do without.
    pub(super) fn optional(self) -> Self {
        Self { demands: Vec::new(), ..self }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.sources.is_empty()
    }

    pub(super) fn scans(&self) -> Scans {
        BTreeSet::from_iter(self.sources.iter().map(|source| source.scan))
    }

    /// A source in which rows can have different people, even if they have the same of those that are `identified`.
    pub(super) fn varying(&self, identified: &Scans) -> Option<&Source> {
        let is_fixed =
            |scan| identified.contains(&scan) || self.fixed.iter().any(|fixed| fixed.0 == scan);
        self.sources.iter().find(|source| !is_fixed(source.scan))
    }

    /// Makes each source a column of `plan`, so that it can be stored, or become NULL with its row.
    pub(super) fn materialise(&mut self, plan: &mut Plan, columns: &mut Columns) {
        let mut computed = Vec::new();
        for Source { people, .. } in &mut self.sources {
            if people.as_column().is_none() {
                let id = columns.add_for(people);
                computed.push((id, core::mem::replace(people, columns.expr(id))));
            }
        }
        plan.update(|plan| plan.project(computed));
    }

    /// What a row must pass to be released, once all sources are grouped.
    pub(super) fn tests(&self) -> Vec<Expr> {
        let is_demanded = |position| {
            self.demands
                .iter()
                .any(|demand| matches!(*demand, Demand::Source(own) if own == position))
        };
        let others =
            self.sources.iter().enumerate().filter(|&(position, _)| !is_demanded(position));
        let none_or_enough = others.map(|(_, source)| {
            let is_nobody = Expr::test(Op::IsNull, vec![source.people.clone()]);
            Expr::test(Op::Or, vec![is_nobody, source.has_enough()])
        });
        self.demands.iter().map(|demand| demand.test(&self.sources)).chain(none_or_enough).collect()
    }
}
