//! Withholds each row that covers too few people.
//!
//! A scan of a protected table gives each row a *source*: the fingerprint of its person. Joins and
//! unions carry sources along, and a grouping makes sets of them, so rows that repeat a person add
//! nothing. Rows are *released*, by a filter on those sets, as late as they can be. That keeps every value
//! exact: an inner grouping loses no group. But one row's place or value can tell of others after a
//! sort, a limit or a window, so unless a grouping follows, rows are released before those.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use alloc::{format, vec};
use core::mem;

use sealstone_columnar::Type;
use sealstone_protocol::sql::TableInfo;

use super::people::{Coverage, Source};
use super::trace::{Nature, Scans, Trace, Traces, Use};
use crate::error::refuse;
use crate::expr::window::WindowFunction;
use crate::expr::{ColumnId, ColumnSet, Comparison, Expr, Function, Op};
use crate::plan::{Aggregate, Join, JoinKind, Node, Plan, ROW_ID, Scan, Window};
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
    rewriter.release(plan, coverage)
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
            && matches!(
                plan.node,
                Node::Sort { .. } | Node::Limit { .. } | Node::Window(_) | Node::Union { .. }
            );
        let mut inputs = Vec::new();
        for (position, input) in plan.inputs.iter_mut().enumerate() {
            let mut coverage =
                self.follow(input, is_grouped_later || groups_input(&plan.node, position))?;
            if must_release {
                self.release(input, mem::take(&mut coverage))?;
            }
            inputs.push(coverage);
        }
        let coverage = self.step(plan, inputs)?;
        if coverage.sources.len() > MAX_SOURCES || self.added_expressions > MAX_ADDED_EXPRESSIONS {
            refuse!(
                "the statement has too many aggregates for the people behind each to be counted"
            );
        }
        Ok(coverage)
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
                self.traces.equate(predicates);
                inputs.remove(0)
            }
            Node::Project(columns) => {
                columns
                    .iter()
                    .for_each(|(id, expr)| *self.traces.column(*id) = self.traces.of(expr));
                inputs.remove(0)
            }
            Node::Expand { columns, rows } => self.expand(columns, rows, inputs.remove(0)),
            Node::Union { columns, rows } => self.union(columns, rows, inputs),
            Node::Recursion { columns, .. } => {
                if let Some(source) = inputs.iter().find_map(|input| input.sources.first()) {
                    return Err(self.refusal(source.table, "WITH RECURSIVE cannot read the rows"));
                }
                columns.iter().for_each(|&id| self.traces.column(id).is_open = true);
                Coverage::default()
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
    fn release(&mut self, plan: &mut Plan, coverage: Coverage) -> Result<()> {
        if let Some(source) = coverage.sources.iter().find(|source| !source.is_grouped()) {
            return Err(self.refusal(source.table, "the result would show single rows or people"));
        }
        if !coverage.is_empty() {
            for id in plan.columns() {
                *self.traces.column(id) = Trace { is_open: true, ..Trace::default() };
            }
            plan.update(|plan| plan.filter(coverage.tests()));
        }
        Ok(())
    }

    fn refusal(&self, table: usize, what: &str) -> Error {
        Error::Disclosure(format!(
            "{what} of {:?}, whose owner allows only aggregates of {} people or more",
            self.tables[table].name, self.threshold
        ))
    }

    /// The same for the table that one of `scans` reads.
    fn refusal_of(&self, scans: &Scans, coverage: &Coverage, what: &str) -> Error {
        let read = coverage.sources.iter().find(|source| scans.contains(&source.scan));
        let protected = || self.protections.iter().position(Option::is_some);
        let table = read.map(|source| source.table).or_else(protected);
        self.refusal(table.expect("a table has the threshold"), what)
    }

    fn new_use(&mut self) -> Use {
        self.scans += 1;
        self.scans
    }

    fn scan(&mut self, scan: &mut Scan) -> Coverage {
        let protection = self.protections[scan.table].as_ref();
        let own = Scans::from_iter(protection.map(|_| self.new_use()));
        let person = protection.and_then(|protection| protection.person);
        for &(id, position) in &scan.columns {
            let names_people = Some(position) == person;
            *self.traces.column(id) = Trace {
                scans: own.clone(),
                identifies: if names_people { own.clone() } else { Scans::new() },
                names_people,
                is_open: own.is_empty(),
                nature: Nature::Stored,
                chosen_from: None,
            };
        }
        let Some(&own) = own.first() else { return Coverage::default() };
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
            let (scans, identifies) = (renamed(&trace.scans), renamed(&trace.identifies));
            *self.traces.column(own) = Trace { scans, identifies, chosen_from: None, ..trace };
        }
        for Source { scan, people, .. } in &mut coverage.sources {
            let own = self.columns.add_for(people);
            columns.push((own, people.as_column().expect("it has been materialised")));
            (*scan, *people) = (uses[scan], self.columns.expr(own));
        }
        coverage
    }

    /// Traces `columns` that take their values from `rows`. `combine` joins whom two of those identify.
    fn trace_rows(
        &mut self,
        columns: &[ColumnId],
        rows: &[Vec<Expr>],
        combine: fn(&Scans, &Scans) -> Scans,
    ) {
        for (at, &id) in columns.iter().enumerate() {
            let values = rows.iter().map(|row| &row[at]);
            let identified = values.clone().map(|value| self.traces.of(value).identifies);
            *self.traces.column(id) = Trace {
                identifies: identified.reduce(|a, b| combine(&a, &b)).unwrap_or_default(),
                nature: self.traces.nature(values.clone()),
                ..self.traces.of_all(values)
            };
        }
    }

    fn expand(
        &mut self,
        columns: &mut Vec<ColumnId>,
        rows: &mut [Vec<Expr>],
        mut input: Coverage,
    ) -> Coverage {
        self.trace_rows(columns, rows, |a, b| a & b);
        for Source { people, .. } in &mut input.sources {
            rows.iter_mut().for_each(|row| row.push(people.clone()));
            let id = *columns.push_mut(self.columns.add_for(people));
            *people = self.columns.expr(id);
        }
        self.added_expressions += rows.len() * input.sources.len();
        input
    }

    fn union(
        &mut self,
        columns: &mut Vec<ColumnId>,
        rows: &mut [Vec<Expr>],
        mut inputs: Vec<Coverage>,
    ) -> Coverage {
        // No row has values of two inputs.
        self.trace_rows(columns, rows, |a, b| a | b);
        for (branch, input) in inputs.iter_mut().enumerate() {
            for Source { people, .. } in &mut input.sources {
                for (at, row) in rows.iter_mut().enumerate() {
                    row.push(if at == branch { people.clone() } else { Expr::null(people.kind) });
                }
                let id = *columns.push_mut(self.columns.add_for(people));
                *people = self.columns.expr(id);
            }
            self.added_expressions += rows.len() * input.sources.len();
        }
        Coverage::any_of(inputs)
    }

    /// A window may number any rows, but must not hand one person's value to the rows of others.
    fn window(&mut self, window: &Window, input: Coverage) -> Result<Coverage> {
        use WindowFunction::*;
        let keys = window.partition.iter().chain(window.order.iter().map(|key| &key.expr));
        for column in &window.columns {
            let trace = self.traces.of_all(keys.clone().chain(&column.args));
            let is_percentile = matches!(column.call.function, PercentileCont | PercentileDisc);
            let is_of_group = is_percentile && column.call.is_once;
            if !is_of_group && !self.traces.are_personal(&column.args, &window.partition) {
                let what = match column.call.is_once {
                    true => {
                        "string_agg, first, last, mode, arg_min and arg_max would show single values"
                    }
                    false => {
                        "a window that is not partitioned by the person would pass on single values"
                    }
                };
                return Err(self.refusal_of(&trace.scans, &input, what));
            }
            let chosen_from = column.args.first().filter(|_| column.call.is_once).cloned();
            *self.traces.column(column.id) = Trace { chosen_from, ..trace };
        }
        Ok(input)
    }

    fn group(
        &mut self,
        keys: &[(ColumnId, Expr)],
        aggregates: &mut Vec<Aggregate>,
        mut input: Coverage,
    ) -> Result<Coverage> {
        keys.iter().for_each(|(id, key)| *self.traces.column(*id) = self.traces.of(key));
        let mut conditions = Vec::new();
        for aggregate in &*aggregates {
            let mut trace = self.traces.of_all([&aggregate.input]);
            let is_choice = matches!(aggregate.function, Function::Min | Function::Max);
            trace.names_people &= is_choice;
            if is_choice
                && (aggregate.input.kind == Type::Text || trace.names_people)
                && !self.traces.are_personal([&aggregate.input], keys.iter().map(|key| &key.1))
            {
                let what =
                    "min, max or any_value of text, or of the person, would show a single value";
                return Err(self.refusal_of(&trace.scans, &input, what));
            }
            trace.scans.extend(input.scans());
            *self.traces.column(aggregate.id) = Trace { nature: Nature::Aggregated, ..trace };
            let condition = self.traces.taking_part(aggregate).filter(|_| !input.is_empty());
            conditions.extend(condition.filter(|condition| !conditions.contains(condition)));
        }
        self.added_expressions +=
            input.sources.len() * conditions.iter().map(|one| one.size).sum::<usize>();
        if self.added_expressions > MAX_ADDED_EXPRESSIONS {
            return Ok(input);
        }

        let mut taking_part = Vec::new();
        for source in &mut input.sources {
            for condition in &conditions {
                let kind = source.people.kind;
                let people = Expr::new(
                    Op::Case,
                    vec![condition.clone(), source.people.clone(), Expr::null(kind)],
                    kind,
                );
                taking_part.push(Source { people: self.collect(people, aggregates), ..*source });
            }
            // The group of one person is no more of an aggregate than that person's rows.
            let is_person =
                |(_, key): &&(ColumnId, Expr)| source.people == fingerprint(key.clone());
            source.people = match keys.iter().find(is_person) {
                Some(&(id, _)) => fingerprint(self.columns.expr(id)),
                None => self.collect(source.people.clone(), aggregates),
            };
        }
        input.sources.append(&mut taking_part);
        Ok(input)
    }

    /// Adds an aggregate for the set of each group's `people`, and returns that.
    fn collect(&mut self, people: Expr, aggregates: &mut Vec<Aggregate>) -> Expr {
        let function = Function::People(self.threshold);
        let function = if people.kind == Type::Text { function.merging() } else { function };
        let id = self.columns.add("people", Type::Text);
        aggregates.push(Aggregate { id, function, input: people, is_distinct: false });
        self.columns.expr(id)
    }

    fn join(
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
        let may_lack_match = [0, 1].map(|side| self.is_on_protected(join, inputs, side));
        match kind {
            JoinKind::Left | JoinKind::Single => self.traces.equate(&join.predicates),
            JoinKind::Semi | JoinKind::Anti | JoinKind::Mark(_) if right.is_empty() => {
                if let JoinKind::Mark(mark) = kind {
                    *self.traces.column(mark) = self.traces.of_all(&self.read_of(join, inputs, 0));
                }
                return Ok(left);
            }
            JoinKind::Anti if may_lack_match[0] => return Ok(left),
            JoinKind::Anti => {
                let what = "NOT EXISTS or NOT IN, on values that have no threshold, would show who is not one of the people";
                return Err(self.refusal(right.sources[0].table, what));
            }
            JoinKind::Semi | JoinKind::Mark(_) => right = self.count_matches(plan, right)?,
            JoinKind::Inner | JoinKind::Full => {}
        }
        if kind.keeps_right() {
            self.null_extend(&mut plan.inputs[1], &mut right);
        }
        Ok(match (kind, may_lack_match) {
            (JoinKind::Full, _) => {
                self.null_extend(&mut plan.inputs[0], &mut left);
                if may_lack_match == [true; 2] {
                    Coverage::any_of([left, right])
                } else {
                    left.and(right)
                }
            }
            (JoinKind::Semi, _) | (_, [false, _]) => left.and(right),
            _ => left.and(right.optional()),
        })
    }

    /// The columns of the input at `side` that decide what one of its rows matches.
    fn read_of(&self, join: &Join, inputs: &[Plan], side: usize) -> Vec<Expr> {
        let mut read = ColumnSet::new();
        join.predicates.iter().for_each(|predicate| predicate.add_columns_to(&mut read));
        inputs[1 - side].for_each(&mut |plan| {
            plan.node.exprs().into_iter().for_each(|expr| expr.add_columns_to(&mut read));
        });
        read.intersection(&inputs[side].columns()).map(|&id| self.columns.expr(id)).collect()
    }

    /// Whether there are such columns, and all have protected values alone.
    fn is_on_protected(&self, join: &Join, inputs: &[Plan], side: usize) -> bool {
        let read = self.read_of(join, inputs, side);
        let is_protected = |trace: Trace| !trace.is_open && !trace.scans.is_empty();
        !read.is_empty() && read.iter().all(|column| is_protected(self.traces.of(column)))
    }

    /// Prepares the rows of `plan` for an outer join, which can put NULL in their place.
    fn null_extend(&mut self, plan: &mut Plan, coverage: &mut Coverage) {
        let own = coverage.scans();
        for id in plan.columns() {
            self.traces.column(id).identifies.retain(|scan| own.contains(scan));
        }
        coverage.materialise(plan, self.columns);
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
