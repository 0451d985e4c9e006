//! What a statement can need of its tables, which is known before any is read.

use alloc::vec::Vec;

use sealstone_protocol::sql::{TableInfo, Type};

use crate::bind::{self, JoinGraph, Member, Source};
use crate::expr::{Expr, Op};
use crate::store::NULL;
use crate::{Result, Settings};

/// For a column, its least and greatest cell in some rows, if those are known.
type Ranges<'a> = &'a dyn Fn(usize) -> Option<[i128; 2]>;

/// Each use of a table, with the predicates that its rows must meet there.
pub(crate) struct Outline(Vec<Use>);

struct Use {
    table: usize,
    source: usize,
    predicates: Vec<Expr>,
}

impl Outline {
    pub(crate) fn of<C>(
        text: &str,
        tables: &[TableInfo<C>],
        settings: Settings<'_>,
    ) -> Result<Self> {
        let (bound, mut outline) = (bind::statement(text, tables, settings)?, Self(Vec::new()));
        let stages = bound.sources.iter().filter_map(Source::as_stage);
        stages
            .chain([&bound.result])
            .for_each(|stage| outline.add(&stage.input, &[], &bound.sources));
        Ok(outline)
    }

    fn add(&mut self, graph: &JoinGraph, outer: &[&Expr], sources: &[Source]) {
        let all: Vec<_> = outer.iter().copied().chain(&graph.predicates).collect();
        for member in &graph.members {
            match member {
                &Member::Source(source) => {
                    let Source::Table { table, .. } = sources[source] else { continue };
                    let own = all.iter().filter(|predicate| predicate.sources >> source & 1 == 1);
                    self.0.push(Use {
                        table,
                        source,
                        predicates: own.map(|&one| one.clone()).collect(),
                    });
                }
                // To drop a right row is to give its partners NULLs, which `all` might let through.
                Member::LeftJoin { left, right, on } => {
                    self.add(left, &all, sources);
                    self.add(right, &Vec::from_iter(on), sources);
                }
            }
        }
    }

    /// Whether the result can depend on rows of `table` that are within `ranges`.
    pub(crate) fn may_need(&self, table: usize, ranges: Ranges<'_>) -> bool {
        let mut uses = self.0.iter().filter(|one| one.table == table);
        uses.any(|one| one.predicates.iter().all(|test| may_hold(test, one.source, ranges)))
    }
}

fn may_hold(test: &Expr, source: usize, ranges: Ranges<'_>) -> bool {
    let range = |expr: &Expr| match expr.op {
        _ if matches!(expr.kind, Type::Text | Type::Float) => None,
        Op::Column { source: own, column } if own == source => ranges(column),
        Op::Constant(cell) if cell != NULL => Some([cell; 2]),
        _ => None,
    };
    match (&test.op, &test.args[..]) {
        (Op::And, terms) => terms.iter().all(|term| may_hold(term, source, ranges)),
        (Op::Or, terms) => terms.iter().any(|term| may_hold(term, source, ranges)),
        (Op::Compare(comparison), [a, b]) => range(a).zip(range(b)).is_none_or(|(a, b)| {
            let possible = [a[0] < b[1], a[0] <= b[1] && b[0] <= a[1], a[1] > b[0]];
            comparison.0.into_iter().zip(possible).any(|(holds, is_possible)| holds && is_possible)
        }),
        (Op::Within(wanted), [value]) => range(value).is_none_or(|[min, max]| {
            wanted.iter().any(|&[low, high]| min <= high.into() && max >= low.into())
        }),
        _ => true,
    }
}
