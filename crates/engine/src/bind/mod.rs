//! Resolves names and types, and refuses whatever is not supported.
//!
//! A statement becomes a list of *sources*, each after those that it reads. A `SELECT` that groups,
//! sorts or limits its rows is a source of its own, a [`Stage`]; any other is merged into the query
//! around it.

mod call;
mod expression;
mod from;
mod grouping;
mod literal;
mod lookalikes;
mod scope;
mod select;
mod typing;

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::string::String;
use alloc::vec::Vec;

use sealstone_protocol::sql::{Field, TableInfo, Type};

use super::Settings;
use super::expr::{Expr, Op, Sources};
use super::store::{MadeText, Strings, TextBuilder};
use super::syntax::{self, Mode, Parsed};
use crate::Result;
use crate::error::refuse;

/// Expressions are evaluated by recursion.
const MAX_DEPTH: usize = 200;
/// Bounds a statement's expressions, which `BETWEEN`, aliases and derived tables can multiply.
const MAX_EXPRESSIONS: usize = 30_000;

pub(crate) struct Bound {
    pub(crate) sources: Vec<Source>,
    /// The stage that gives the statement's rows.
    pub(crate) result: Stage,
    pub(crate) fields: Vec<Field>,
    pub(crate) mode: Mode,
    /// The source and column of everything that is read.
    pub(crate) used: BTreeSet<(usize, usize)>,
    /// What `EXPLAIN` calls those.
    pub(crate) names: BTreeMap<(usize, usize), String>,
    pub(crate) text: MadeText,
}

pub(crate) enum Source {
    /// One of the database's tables.
    Table {
        table: usize,
        name: String,
    },
    /// What a `SELECT` without `FROM` reads.
    OneRow,
    Stage(Stage),
}

pub(crate) struct Stage {
    pub(crate) input: JoinGraph,
    pub(crate) output: Output,
}

pub(crate) enum Output {
    Rows(Selection),
    /// Its columns are the keys, the number of rows, and each accumulator's value and count.
    Groups {
        keys: Vec<Expr>,
        accumulators: Vec<Accumulator>,
    },
}

#[derive(Default)]
pub(crate) struct Selection {
    pub(crate) columns: Vec<Expr>,
    pub(crate) order: Vec<SortKey>,
    pub(crate) offset: usize,
    pub(crate) limit: Option<usize>,
}

pub(crate) struct SortKey {
    pub(crate) expr: Expr,
    pub(crate) is_descending: bool,
    pub(crate) nulls_first: bool,
}

/// Counts the values of `input` that are not NULL, and perhaps folds them into one.
#[derive(PartialEq)]
pub(crate) struct Accumulator {
    pub(crate) input: Expr,
    pub(crate) fold: Option<Fold>,
    pub(crate) is_distinct: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fold {
    Sum,
    Min,
    Max,
}

/// The rows of the product of `members` for which all `predicates` hold: inner joins, in any order.
#[derive(Default)]
pub(crate) struct JoinGraph {
    pub(crate) members: Vec<Member>,
    pub(crate) predicates: Vec<Expr>,
}

pub(crate) enum Member {
    Source(usize),
    LeftJoin { left: JoinGraph, right: JoinGraph, on: Vec<Expr> },
}

impl Source {
    pub(crate) fn as_stage(&self) -> Option<&Stage> {
        if let Self::Stage(stage) = self { Some(stage) } else { None }
    }
}

impl JoinGraph {
    pub(crate) fn of(source: usize) -> Self {
        Self { members: alloc::vec![Member::Source(source)], predicates: Vec::new() }
    }

    pub(crate) fn sources(&self) -> Sources {
        self.members.iter().fold(0, |all, member| all | member.sources())
    }

    fn for_each_expr(&self, visit: &mut dyn FnMut(&Expr)) {
        self.predicates.iter().for_each(&mut *visit);
        for member in &self.members {
            if let Member::LeftJoin { left, right, on } = member {
                [left, right].iter().for_each(|side| side.for_each_expr(visit));
                on.iter().for_each(&mut *visit);
            }
        }
    }
}

impl Member {
    pub(crate) fn sources(&self) -> Sources {
        match self {
            Self::Source(source) => 1 << source,
            Self::LeftJoin { left, right, .. } => left.sources() | right.sources(),
        }
    }
}

impl Stage {
    fn for_each_expr(&self, visit: &mut dyn FnMut(&Expr)) {
        self.input.for_each_expr(visit);
        match &self.output {
            Output::Rows(rows) => {
                rows.columns.iter().chain(rows.order.iter().map(|key| &key.expr)).for_each(visit)
            }
            Output::Groups { keys, accumulators } => {
                keys.iter().chain(accumulators.iter().map(|one| &one.input)).for_each(visit);
            }
        }
    }
}

struct Schema<'a> {
    name: &'a str,
    columns: Vec<Heading<'a>>,
}

#[derive(Clone, Copy)]
struct Heading<'a> {
    name: &'a str,
    /// Or why it has none.
    kind: Result<Type, &'a str>,
    number: Option<Type>,
    doubt: Option<&'a str>,
}

struct Binder<'a> {
    schemas: Vec<Schema<'a>>,
    settings: Settings<'a>,
    sources: Vec<Source>,
    names: BTreeMap<(usize, usize), String>,
    text: MadeText,
    /// Equal literals have one cell, so that expressions with them are seen to be equal.
    literals: BTreeMap<String, i128>,
    expressions: usize,
    depth: usize,
}

/// Parses `text`, and binds it.
pub(crate) fn statement<C>(
    text: &str,
    tables: &[TableInfo<C>],
    settings: Settings<'_>,
) -> Result<Bound> {
    // Not generic, or each caller's crate would compile the code that drops a syntax tree.
    #[inline(never)]
    fn parse_and_bind(
        text: &str,
        schemas: Vec<Schema<'_>>,
        settings: Settings<'_>,
    ) -> Result<Bound> {
        bind_to(&syntax::parse(text)?, schemas, settings)
    }
    parse_and_bind(text, schemas(tables), settings)
}

pub(crate) fn bind<C>(
    parsed: &Parsed,
    tables: &[TableInfo<C>],
    settings: Settings<'_>,
) -> Result<Bound> {
    bind_to(parsed, schemas(tables), settings)
}

fn schemas<C>(tables: &[TableInfo<C>]) -> Vec<Schema<'_>> {
    let schemas = tables.iter().map(|table| {
        let columns = table.columns.iter().map(|column| Heading {
            name: &column.name,
            kind: column.contents.as_ref().map(|contents| contents.0).map_err(|reason| &**reason),
            number: column.number,
            doubt: column.doubt.as_deref(),
        });
        Schema { name: &table.name, columns: columns.collect() }
    });
    schemas.collect()
}

fn bind_to(parsed: &Parsed, schemas: Vec<Schema<'_>>, settings: Settings<'_>) -> Result<Bound> {
    let mut binder = Binder {
        schemas,
        settings,
        sources: Vec::new(),
        names: BTreeMap::new(),
        text: MadeText::default(),
        literals: BTreeMap::new(),
        expressions: 0,
        depth: 0,
    };
    let select::Select { input, names: headings, rows } = binder.query(&parsed.query)?;
    let fields =
        headings.into_iter().zip(&rows.columns).map(|(name, expr)| Field { name, kind: expr.kind });
    let (fields, result) = (fields.collect(), Stage { input, output: Output::Rows(rows) });

    let Binder { sources, names, text, .. } = binder;
    let stages = sources.iter().filter_map(Source::as_stage);
    let mut used = BTreeSet::new();
    for stage in stages.chain([&result]) {
        stage.for_each_expr(&mut |expr| {
            expr.any(&mut |part| {
                if let Op::Column { source, column } = part.op {
                    used.insert((source, column));
                }
                false
            });
        });
    }
    Ok(Bound { sources, result, fields, mode: parsed.mode, used, names, text })
}

impl Binder<'_> {
    fn add_source(&mut self, source: Source) -> Result<usize> {
        if self.sources.len() == Sources::BITS as usize {
            refuse!(
                "the statement has more tables and groupings than the limit of {}",
                Sources::BITS
            );
        }
        self.sources.push(source);
        Ok(self.sources.len() - 1)
    }

    fn strings(&self) -> Strings<'_> {
        Strings { loaded: &[], made: &self.text }
    }

    fn text(&mut self, text: &str) -> Result<Expr> {
        if !self.literals.contains_key(text) {
            let one = TextBuilder::collect(
                [text.as_bytes()].into_iter(),
                self.settings.context.memory(),
            )?;
            self.literals.insert(text.into(), self.text.add(one)?.into());
        }
        Ok(Expr::of_cell(self.literals[text], Type::Text))
    }

    /// A copy of `expr`, counted against the limit.
    fn copy(&mut self, expr: &Expr) -> Result<Expr> {
        self.spend(expr.size).map(|()| expr.clone())
    }

    fn spend(&mut self, expressions: usize) -> Result<()> {
        self.expressions += expressions;
        if self.expressions > MAX_EXPRESSIONS {
            refuse!(
                "written out, the statement has more columns and expressions than the limit of {MAX_EXPRESSIONS}"
            );
        }
        Ok(())
    }
}

fn check_depth(depth: usize) -> Result<()> {
    if depth > MAX_DEPTH {
        refuse!(
            "an expression has more operations within one another than the limit of {MAX_DEPTH}"
        );
    }
    Ok(())
}
