//! Withholds each row that covers too few people.
//!
//! A scan of a protected table gives each row a *source*: the fingerprint of its person. Joins and
//! unions carry sources along, and a grouping makes sets of them, so rows that repeat a person add
//! nothing. Rows are *released*, by a filter on those sets, as late as they can be. That keeps every value
//! exact: an inner grouping loses no group. But one row's place or value can tell of others after a
//! limit or a window, so unless a grouping follows, rows are released before those.

mod grouping;
mod join;

use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use alloc::{format, vec};

use sealstone_columnar::Type;
use sealstone_protocol::sql::TableInfo;

use super::people::{Coverage, Source};
use super::trace::{Scans, Trace, Traces, Use, equalities};
use crate::error::refuse;
use crate::expr::{ColumnId, ColumnSet, Expr, Op};
use crate::plan::{Node, Plan, ROW_ID, Scan};
use crate::{Columns, Error, Query, Result};

/// Each condition of an aggregate copies all sources, and each use of a `WITH` query its own.
const MAX_SOURCES: usize = 2048;
const MAX_ADDED_EXPRESSIONS: usize = 100_000;

/// What a table with a threshold has.
pub(super) struct Protection {
    /// The column that tells people apart.
    pub(super) person: Option<usize>,
}

struct Rewriter<'a> {
    threshold: u32,
    tables: &'a [&'a TableInfo<()>],
    protections: &'a [Option<Protection>],
    columns: &'a mut Columns,
    traces: Traces,
    /// That of each common table expression that has been rewritten.
    ctes: BTreeMap<usize, Coverage>,
    scans: usize,
    added_expressions: usize,
}

pub(super) fn apply(
    query: &mut Query,
    threshold: u32,
    tables: &[&TableInfo<()>],
    protections: &[Option<Protection>],
) -> Result<()> {
    let order = query.ctes_in_order();
    let mut are_grouped = vec![false; query.ctes.len()];
    find_grouped_ctes(&query.plan, false, &mut are_grouped);
    for &index in order.iter().rev() {
        find_grouped_ctes(&query.ctes[index], are_grouped[index], &mut are_grouped);
    }
    let Query { plan, ctes, columns, .. } = query;
    let mut rewriter = Rewriter {
        threshold,
        tables,
        protections,
        columns,
        traces: Traces::default(),
        ctes: BTreeMap::new(),
        scans: 0,
        added_expressions: 0,
    };
    for index in order {
        let mut coverage = rewriter.follow(&mut ctes[index], are_grouped[index])?;
        coverage.materialise(&mut ctes[index], rewriter.columns);
        rewriter.ctes.insert(index, coverage);
    }
    let coverage = rewriter.follow(plan, false)?;
    rewriter.release(plan, coverage).map(drop)
}

/// Whether `node` passes on no single row of its input at `position`.
fn groups_input(node: &Node, position: usize) -> bool {
    match node {
        Node::Aggregate { .. } => true,
        Node::Join(join) => position == 1 && !join.kind.keeps_right(),
        _ => false,
    }
}

/// Marks the common table expressions of which a use in `plan` is grouped later.
fn find_grouped_ctes(plan: &Plan, is_grouped: bool, are_grouped: &mut [bool]) {
    if let Node::Cte { index, .. } = plan.node {
        are_grouped[index] |= is_grouped;
    }
    for (position, input) in plan.inputs.iter().enumerate() {
        find_grouped_ctes(input, is_grouped || groups_input(&plan.node, position), are_grouped);
    }
}

fn fingerprint(person: Expr) -> Expr {
    Expr::new(Op::Fingerprint, vec![person], Type::Integer)
}

impl Rewriter<'_> {
    /// Rewrites `plan`, whose rows a later step may group, and returns whom they cover.
    fn follow(&mut self, plan: &mut Plan, is_grouped_later: bool) -> Result<Coverage> {
        let must_release = !is_grouped_later
            && matches!(plan.node, Node::Limit { .. } | Node::Window(_) | Node::Union { .. });
        let mut inputs = Vec::new();
        for (position, input) in plan.inputs.iter_mut().enumerate() {
            let coverage =
                self.follow(input, is_grouped_later || groups_input(&plan.node, position))?;
            inputs.push(if must_release { self.release(input, coverage)? } else { coverage });
        }
        let coverage = self.step(plan, inputs)?;
        self.spend(&coverage, 0).map(|()| coverage)
    }

    /// The same for the node of `plan` alone. It is apart so that the recursion takes little of the stack.
    #[inline(never)]
    fn step(&mut self, plan: &mut Plan, mut inputs: Vec<Coverage>) -> Result<Coverage> {
        Ok(match &mut plan.node {
            Node::OneRow | Node::Previous { .. } => Coverage::default(),
            Node::Scan(scan) => self.scan(scan),
            Node::Cte { index, columns } => self.cte(*index, columns),
            Node::Sort { .. } | Node::Limit { .. } => inputs.remove(0),
            Node::Filter(predicates) => {
                self.filter(predicates, &plan.inputs[0].columns(), inputs.remove(0))
            }
            Node::Project(columns) => {
                columns
                    .iter()
                    .for_each(|(id, expr)| *self.traces.column(*id) = self.traces.of(expr));
                inputs.remove(0)
            }
            Node::Expand { columns, rows } => self.expand(columns, rows, inputs.remove(0))?,
            Node::Union { columns, rows } => self.union(columns, rows, inputs)?,
            Node::Recursion { columns, .. } => {
                if let Some(source) = inputs.iter().find_map(|input| input.sources.first()) {
                    return Err(self.refusal(source, "WITH RECURSIVE cannot read the rows"));
                }
                columns.iter().for_each(|&id| *self.traces.column(id) = Trace::open());
                Coverage::any_of(inputs)
            }
            Node::Window(window) => self.window(window, inputs.remove(0))?,
            Node::Aggregate { keys, aggregates } => {
                self.group(keys, aggregates, inputs.remove(0))?
            }
            Node::Join(_) => {
                let right = inputs.remove(1);
                self.join(plan, inputs.remove(0), right)?
            }
        })
    }

    /// Drops the rows of `plan` that cover too few people. What is left may be shown, and computed with.
    fn release(&mut self, plan: &mut Plan, coverage: Coverage) -> Result<Coverage> {
        if let Some(source) = coverage.sources.iter().find(|source| !source.is_grouped()) {
            return Err(self.refusal(source, "the result would show single rows or people"));
        }
        if coverage.is_empty() {
            return Ok(coverage);
        }
        plan.columns().into_iter().for_each(|id| *self.traces.column(id) = Trace::open());
        // A sort under a limit keeps only its first rows.
        let unsorted = if let Node::Sort { .. } = plan.node { &mut plan.inputs[0] } else { plan };
        unsorted.update(|plan| plan.filter(coverage.tests()));
        Ok(Coverage::partial())
    }

    fn refusal(&self, source: &Source, what: &str) -> Error {
        Error::Disclosure(format!(
            "{what} of {:?}, whose owner allows only aggregates of {} people or more",
            self.tables[source.table].name, self.threshold
        ))
    }

    /// Counts `each` more expressions for each source of `coverage` against the limits.
    fn spend(&mut self, coverage: &Coverage, each: usize) -> Result<()> {
        self.added_expressions += each * coverage.sources.len();
        if coverage.sources.len() > MAX_SOURCES || self.added_expressions > MAX_ADDED_EXPRESSIONS {
            refuse!(
                "the statement has too many aggregates for the people behind each to be counted"
            );
        }
        Ok(())
    }

    fn new_use(&mut self) -> Use {
        self.scans += 1;
        self.scans
    }

    fn scan(&mut self, scan: &mut Scan) -> Coverage {
        let protection = self.protections[scan.table].as_ref();
        let (own, person) = (
            protection.map(|_| self.new_use()),
            protection.and_then(|protection| protection.person),
        );
        for &(id, position) in &scan.columns {
            let names_people = Some(position) == person;
            *self.traces.column(id) = Trace {
                is_protected: own.is_some(),
                is_open: own.is_none(),
                identifies: own.filter(|_| names_people).into_iter().collect(),
                names_people,
                is_stored: true,
                ..Trace::default()
            };
        }
        let Some(own) = own else { return Coverage::default() };
        let id = match person {
            Some(position) => scan.columns[position].0,
            None => scan.columns.push_mut((self.columns.add("row", Type::Integer), ROW_ID)).0,
        };
        Coverage::of(Source {
            table: scan.table,
            scan: own,
            people: fingerprint(self.columns.expr(id)),
        })
    }

    fn cte(&mut self, index: usize, columns: &mut Vec<(ColumnId, ColumnId)>) -> Coverage {
        let mut coverage = self.ctes[&index].clone();
        let uses =
            BTreeMap::from_iter(coverage.scans().into_iter().map(|old| (old, self.new_use())));
        let renamed =
            |scans: &Scans| scans.iter().filter_map(|old| uses.get(old)).copied().collect();
        for &(own, theirs) in &*columns {
            let trace = self.traces.column(theirs).clone();
            let (identifies, counted) = (renamed(&trace.identifies), renamed(&trace.counted));
            *self.traces.column(own) = Trace { identifies, counted, chosen_from: None, ..trace };
        }
        for Source { scan, people, .. } in &mut coverage.sources {
            let own = self.columns.add_for(people);
            columns.push((own, people.as_column().expect("it has been materialised")));
            (*scan, *people) = (uses[scan], self.columns.expr(own));
        }
        coverage
    }

    /// Any column but the `own` of its input is that of an outer query, whose rows do not all pass.
    fn filter(&mut self, predicates: &[Expr], own: &ColumnSet, mut input: Coverage) -> Coverage {
        for [a, b] in equalities(predicates).into_iter().filter(|[a, _]| own.contains(a)) {
            if own.contains(&b) {
                self.traces.equate([a, b]);
            } else {
                input.fixed.extend(self.traces.column(a).identifies.iter().map(|&scan| (scan, b)));
            }
        }
        input
    }

    /// Traces `columns` that take their values from `rows`. `combine` joins the scans of two of those.
    fn trace_rows(
        &mut self,
        columns: &[ColumnId],
        rows: &[Vec<Expr>],
        combine: fn(&Scans, &Scans) -> Scans,
    ) {
        for (at, &id) in columns.iter().enumerate() {
            let values = rows.iter().map(|row| &row[at]);
            let all = |values: &mut dyn Iterator<Item = &Expr>, scans: fn(Trace) -> Scans| {
                values
                    .map(|value| scans(self.traces.of(value)))
                    .reduce(|a, b| combine(&a, &b))
                    .unwrap_or_default()
            };
            let identifies = all(&mut values.clone(), |trace| trace.identifies);
            let counted =
                all(&mut values.clone().filter(|value| !value.is_null()), |trace| trace.counted);
            let trace = self.traces.of_choice(values.clone());
            let is_open =
                trace.is_open || values.clone().any(|value| value.is_literal() && !value.is_null());
            *self.traces.column(id) = Trace { identifies, counted, is_open, ..trace };
        }
    }

    fn expand(
        &mut self,
        columns: &mut Vec<ColumnId>,
        rows: &mut [Vec<Expr>],
        mut input: Coverage,
    ) -> Result<Coverage> {
        self.spend(&input, rows.len())?;
        self.trace_rows(columns, rows, |a, b| a & b);
        for Source { people, .. } in &mut input.sources {
            rows.iter_mut().for_each(|row| row.push(people.clone()));
            let id = *columns.push_mut(self.columns.add_for(people));
            *people = self.columns.expr(id);
        }
        Ok(input)
    }

    fn union(
        &mut self,
        columns: &mut Vec<ColumnId>,
        rows: &mut [Vec<Expr>],
        mut inputs: Vec<Coverage>,
    ) -> Result<Coverage> {
        // No row has people of two inputs.
        self.trace_rows(columns, rows, |a, b| a | b);
        for (branch, input) in inputs.iter_mut().enumerate() {
            self.spend(input, rows.len())?;
            for Source { people, .. } in &mut input.sources {
                for (at, row) in rows.iter_mut().enumerate() {
                    row.push(if at == branch { people.clone() } else { Expr::null(people.kind) });
                }
                let id = *columns.push_mut(self.columns.add_for(people));
                *people = self.columns.expr(id);
            }
        }
        Ok(Coverage::any_of(inputs))
    }
}
