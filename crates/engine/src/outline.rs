//! What a statement can need of its tables, which is known before any is read.

use alloc::vec::Vec;

use sealstone_protocol::sql::{TableInfo, Type};

use crate::bind::{self, JoinGraph, Member, Source};
use crate::expr::{Expr, Op};
use crate::run::evaluate_constant;
use crate::store::{MadeText, NULL, Strings};
use crate::{Result, Settings};

/// For a column, its least and greatest cell in some rows, if those are known.
type Ranges<'a> = &'a dyn Fn(usize) -> Option<[i128; 2]>;

/// For a column, its one cell in some rows, if it is known to have only one.
type Cells<'a> = &'a dyn Fn(usize) -> Option<i128>;

/// Each use of a table, with the predicates that its rows must meet there.
pub(crate) struct Outline<'a> {
    uses: Vec<Use>,
    /// The statement's text constants, to which more can be added.
    pub(crate) text: MadeText,
    settings: Settings<'a>,
}

struct Use {
    table: usize,
    source: usize,
    predicates: Vec<Expr>,
}

impl<'a> Outline<'a> {
    pub(crate) fn of<C>(
        text: &str,
        tables: &[TableInfo<C>],
        settings: Settings<'a>,
    ) -> Result<Self> {
        let bound = bind::statement(text, tables, settings)?;
        let mut outline = Self { uses: Vec::new(), text: bound.text, settings };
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
                    self.uses.push(Use {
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
    pub(crate) fn may_need_range(&self, table: usize, ranges: Ranges<'_>) -> bool {
        self.may_need(table, &|test, source| may_hold(test, source, ranges))
    }

    /// Whether it can depend on rows of `table` in which some columns have these `cells` throughout.
    pub(crate) fn may_need_constants(&self, table: usize, cells: Cells<'_>) -> bool {
        let strings = Strings { loaded: &[], made: &self.text };
        self.may_need(table, &|test, source| {
            // A test that fails is left for the rows to fail.
            let outcome = with_cells(test, source, cells)
                .and_then(|test| evaluate_constant(&test, strings, self.settings).ok());
            outcome.is_none_or(|cell| cell == 1)
        })
    }

    /// `may_hold` takes a test that is neither `AND` nor `OR`, and the source that reads the table.
    fn may_need(&self, table: usize, may_hold: &dyn Fn(&Expr, usize) -> bool) -> bool {
        fn may_pass(test: &Expr, may_hold: &dyn Fn(&Expr) -> bool) -> bool {
            match test.op {
                Op::And => test.args.iter().all(|term| may_pass(term, may_hold)),
                Op::Or => test.args.iter().any(|term| may_pass(term, may_hold)),
                _ => may_hold(test),
            }
        }
        self.uses.iter().filter(|one| one.table == table).any(
            |Use { source, predicates, .. }| {
                predicates.iter().all(|test| may_pass(test, &|test| may_hold(test, *source)))
            },
        )
    }
}

/// `expr` with constants for its columns, if all of them are of `source` and have `cells`.
fn with_cells(expr: &Expr, source: usize, cells: Cells<'_>) -> Option<Expr> {
    if let Op::Column { source: own, column } = expr.op {
        return cells(column).filter(|_| own == source).map(|cell| Expr::of_cell(cell, expr.kind));
    }
    let args = expr.args.iter().map(|arg| with_cells(arg, source, cells)).collect::<Option<_>>()?;
    Some(Expr::new(expr.op.clone(), args, expr.kind))
}

fn may_hold(test: &Expr, source: usize, ranges: Ranges<'_>) -> bool {
    let range = |expr: &Expr| match expr.op {
        _ if matches!(expr.kind, Type::Text | Type::Real | Type::Float) => None,
        Op::Column { source: own, column } if own == source => ranges(column),
        Op::Constant(cell) if cell != NULL => Some([cell; 2]),
        _ => None,
    };
    match (&test.op, &test.args[..]) {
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
