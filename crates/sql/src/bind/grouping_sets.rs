//! `GROUP BY`, and its `ROLLUP`, `CUBE` and `GROUPING SETS`.
//!
//! Where it can be, a set's groups are merged from those of a larger set. Otherwise each row is
//! expanded into one for each set, with NULL in the keys that the set lacks, and with the set's number
//! as one more key.

use alloc::vec;
use alloc::vec::Vec;
use core::cmp::Reverse;
use core::mem;

use sealstone_columnar::Type;
use sqlparser::ast::{self, GroupByExpr};

use super::Binder;
use super::expression::Place;
use super::function::integer;
use super::grouping::has_aggregate;
use super::window::has_window;
use crate::Result;
use crate::error::{refuse, unsupported};
use crate::expr::{ColumnId, Expr, Op};
use crate::plan::{Aggregate, Node, Plan};

const MAX_SETS: usize = 256;
/// With more, a plan for each set would cost more than it saves.
const MAX_MERGED_SETS: usize = 16;

/// Some positions among the keys.
type Set = Vec<usize>;

pub(super) struct Sets {
    members: Vec<Set>,
    /// The column that has a group's position in `members`.
    number: ColumnId,
}

impl Sets {
    /// `GROUPING`: a bit for each of `keys` that a group's set lacks, the last key lowest.
    pub(super) fn flags(&self, keys: &[usize]) -> Expr {
        let mut args = Vec::new();
        for (number, set) in (0..).zip(&self.members) {
            let flags =
                keys.iter().fold(0, |flags, key| flags << 1 | i64::from(!set.contains(key)));
            let is_it = Expr::equality(Expr::column(self.number, Type::Integer), integer(number));
            args.extend([is_it, integer(flags)].into_iter().filter(|_| flags != 0));
        }
        args.push(integer(0));
        Expr::new(Op::Case, args, Type::Integer)
    }
}

pub(super) fn has_sets(clause: &GroupByExpr) -> bool {
    use ast::Expr::{Cube, GroupingSets, Rollup};
    let is_sets = |item: &ast::Expr| matches!(item, Rollup(_) | Cube(_) | GroupingSets(_));
    matches!(clause, GroupByExpr::Expressions(items, _) if items.iter().any(is_sets))
}

fn check_count(sets: usize) -> Result<()> {
    if sets > MAX_SETS {
        refuse!("GROUP BY has more grouping sets than the limit of {MAX_SETS}");
    }
    Ok(())
}

impl Binder<'_> {
    /// The keys of the clause, and its sets if it has more than the one of all keys.
    pub(super) fn group_by(
        &mut self,
        clause: &GroupByExpr,
        place: Place<'_>,
    ) -> Result<(Vec<Expr>, Option<Sets>)> {
        let (mut keys, mut members) = (Vec::new(), vec![Set::new()]);
        match clause {
            GroupByExpr::All(modifiers) if modifiers.is_empty() => {
                let outputs = place.aliases.iter().map(|(_, expr)| expr);
                let is_key =
                    |expr: &&Expr| !has_aggregate(expr) && !has_window(expr) && !expr.is_literal();
                for key in outputs.filter(is_key) {
                    keys.push(self.copy(key)?);
                }
            }
            GroupByExpr::Expressions(items, modifiers) if modifiers.is_empty() => {
                for item in items {
                    let own = self.sets_of(item, &mut keys, place)?;
                    check_count(members.len() * own.len())?;
                    let pairs =
                        members.iter().flat_map(|set| own.iter().map(move |more| [&**set, more]));
                    members = pairs.map(|pair| pair.concat()).collect();
                }
            }
            _ => unsupported!("this kind of GROUP BY"),
        }
        if keys.iter().any(|key| has_aggregate(key) || has_window(key)) {
            refuse!("an aggregate or a window function cannot be in GROUP BY");
        }
        if !has_sets(clause) {
            return Ok((keys, None));
        }
        if keys.iter().any(Expr::is_literal) {
            unsupported!("a constant in ROLLUP, CUBE or GROUPING SETS");
        }
        Ok((keys, Some(Sets { members, number: self.columns.add("grouping set", Type::Integer) })))
    }

    /// The sets of one item of the clause. Its keys are added to `keys`.
    fn sets_of(
        &mut self,
        item: &ast::Expr,
        keys: &mut Vec<Expr>,
        place: Place<'_>,
    ) -> Result<Vec<Set>> {
        let mut set_of = |list: &[ast::Expr]| -> Result<Set> {
            let mut set = Set::new();
            for key in list {
                let key = self.key(key, place)?;
                set.push(keys.iter().position(|own| *own == key).unwrap_or(keys.len()));
                keys.extend(set.last().filter(|&&at| at == keys.len()).map(|_| key));
            }
            Ok(set)
        };
        let lists = match item {
            ast::Expr::Rollup(lists) | ast::Expr::Cube(lists) | ast::Expr::GroupingSets(lists) => {
                lists
            }
            ast::Expr::Tuple(list) => return Ok(vec![set_of(list)?]),
            key => return Ok(vec![set_of(core::slice::from_ref(key))?]),
        };
        check_count(lists.len())?;
        let parts = lists.iter().map(|list| set_of(list)).collect::<Result<Vec<_>>>()?;
        Ok(match item {
            ast::Expr::Rollup(_) => {
                (0..=parts.len()).rev().map(|len| parts[..len].concat()).collect()
            }
            ast::Expr::Cube(_) => {
                check_count(1 << parts.len().min(16))?;
                let subset = |mask: usize| {
                    let chosen = parts.iter().enumerate().filter(|(at, _)| mask >> at & 1 == 0);
                    chosen.flat_map(|(_, part)| part.iter().copied()).collect()
                };
                (0..1 << parts.len()).map(subset).collect()
            }
            _ => parts,
        })
    }

    /// The groups of `plan` for each of `sets`.
    pub(super) fn aggregate_sets(
        &mut self,
        mut plan: Plan,
        sets: &Sets,
        mut keys: Vec<(ColumnId, Expr)>,
        mut aggregates: Vec<Aggregate>,
    ) -> Result<Plan> {
        if !aggregates.iter().any(|one| one.is_distinct || needs_rows(&one.input)) {
            plan = self.aggregate_first(plan, &mut keys, &mut aggregates)?;
            if sets.members.len() <= MAX_MERGED_SETS && !plan.is_correlated() {
                return self.merge_sets(plan, sets, &keys, &aggregates);
            }
        }
        plan = self.expand_sets(plan, sets, &mut keys, &mut aggregates)?;
        self.aggregate(plan, keys, aggregates)
    }

    /// The union of a grouping for each set. `keys` and `aggregates` read the groups of all keys, which are `finest`.
    fn merge_sets(
        &mut self,
        finest: Plan,
        sets: &Sets,
        keys: &[(ColumnId, Expr)],
        aggregates: &[Aggregate],
    ) -> Result<Plan> {
        self.spend(2 * sets.members.len() * (keys.len() + aggregates.len()))?;
        // Each stored grouping has the keys of a set, and then the aggregates.
        let mut stored = vec![(Set::from_iter(0..keys.len()), self.ctes.len())];
        self.ctes.push(finest);
        let mut members = Vec::from_iter(
            (0..).zip(
                sets.members
                    .iter()
                    .map(|set| Set::from_iter((0..keys.len()).filter(|at| set.contains(at)))),
            ),
        );
        members.sort_by_key(|(_, set)| Reverse(set.len()));
        let (mut inputs, mut rows) = (Vec::new(), Vec::new());
        for (number, set) in members {
            let source = stored.iter().rfind(|(own, _)| set.iter().all(|key| own.contains(key)));
            let (larger, index) = source.expect("the first has all keys").clone();
            if larger != set {
                let (plan, values) = self.read_stored(index);
                let mut own = |at: usize| (self.columns.add_for(&values[at]), values[at].clone());
                let keys = (0..larger.len())
                    .filter(|&at| set.contains(&larger[at]))
                    .map(&mut own)
                    .collect();
                let merged = aggregates.iter().zip((larger.len()..).map(own));
                let aggregates =
                    merged.map(|(one, (id, input))| Aggregate { id, input, ..*one }).collect();
                self.ctes.push(plan.under(Node::Aggregate { keys, aggregates }));
                stored.push((set.clone(), self.ctes.len() - 1));
            }
            let (plan, values) =
                self.read_stored(if larger == set { index } else { self.ctes.len() - 1 });
            let key = |(at, (_, key)): (usize, &(_, Expr))| {
                set.binary_search(&at).map_or(Expr::null(key.kind), |at| values[at].clone())
            };
            let row = keys
                .iter()
                .enumerate()
                .map(key)
                .chain([integer(number)])
                .chain(values[set.len()..].iter().cloned());
            rows.push(row.collect());
            inputs.push(plan);
        }
        let columns = keys
            .iter()
            .map(|key| key.0)
            .chain([sets.number])
            .chain(aggregates.iter().map(|one| one.id));
        Ok(Plan { inputs, ..Plan::leaf(Node::Union { columns: columns.collect(), rows }) })
    }

    /// A use of the common table expression at `index`, with each column that its last step makes.
    fn read_stored(&mut self, index: usize) -> (Plan, Vec<Expr>) {
        let theirs = self.ctes[index].node.defined().into_iter();
        let columns =
            Vec::from_iter(theirs.map(|id| (self.columns.add_for(&self.columns.expr(id)), id)));
        let values = columns.iter().map(|&(own, _)| self.columns.expr(own)).collect();
        (Plan::leaf(Node::Cte { index, columns }), values)
    }

    /// Expands the rows of `plan` for `sets`, and changes `keys` and `aggregates` to read those.
    fn expand_sets(
        &mut self,
        plan: Plan,
        sets: &Sets,
        keys: &mut Vec<(ColumnId, Expr)>,
        aggregates: &mut [Aggregate],
    ) -> Result<Plan> {
        let mut values = Vec::new();
        for (_, key) in &mut *keys {
            *key = self.passed_on(key.take(), &mut values);
        }
        let number = self.passed_on(integer(0), &mut values);
        let at_number = values.len() - 1;
        keys.push((sets.number, number));
        for aggregate in aggregates {
            aggregate.input = self.passed_on(aggregate.input.take(), &mut values);
        }

        let (mut rows, mut seeds) = (Vec::new(), Vec::new());
        for (number, set) in (0..).zip(&sets.members) {
            let row = |has_inputs: bool| {
                let value = |(at, (_, value)): (usize, &(ColumnId, Expr))| match at {
                    _ if at == at_number => integer(number),
                    _ if set.contains(&at) || at > at_number && has_inputs => value.clone(),
                    _ => Expr::null(value.kind),
                };
                Vec::from_iter(values.iter().enumerate().map(value))
            };
            self.spend(values.iter().map(|(_, value)| value.size).sum())?;
            rows.push(row(true));
            seeds.extend(set.is_empty().then(|| row(false)));
        }
        let columns = Vec::from_iter(values.iter().map(|&(id, _)| id));
        if seeds.is_empty() {
            return Ok(plan.under(Node::Expand { columns, rows }));
        }
        // The empty set has its group even if there is no row. A row of NULLs, which no aggregate
        // sees, makes sure of that.
        let mut expanded = |input: Plan, rows| {
            let own = Vec::from_iter(values.iter().map(|(_, value)| self.columns.add_for(value)));
            let row = own.iter().map(|&id| self.columns.expr(id)).collect();
            (input.under(Node::Expand { columns: own, rows }), row)
        };
        let (inputs, rows) =
            [expanded(plan, rows), expanded(Plan::default(), seeds)].into_iter().unzip();
        Ok(Plan { inputs, ..Plan::leaf(Node::Union { columns, rows }) })
    }

    /// Groups `plan` by all keys, and changes `keys` and `aggregates` to merge those groups.
    fn aggregate_first(
        &mut self,
        plan: Plan,
        keys: &mut [(ColumnId, Expr)],
        aggregates: &mut [Aggregate],
    ) -> Result<Plan> {
        self.count_relation()?;
        let mut first_keys = Vec::new();
        for (_, key) in keys {
            *key = self.passed_on(key.take(), &mut first_keys);
        }
        let partial = |aggregate: &mut Aggregate| {
            let id = self.columns.add_for(&self.columns.expr(aggregate.id));
            let (function, input) = (aggregate.function.merging(), self.columns.expr(id));
            let merged = Aggregate { function, input, ..*aggregate };
            Aggregate { id, ..mem::replace(aggregate, merged) }
        };
        let aggregates = aggregates.iter_mut().map(partial).collect();
        Ok(plan.under(Node::Aggregate { keys: first_keys, aggregates }))
    }

    /// `expr` in terms of new `columns`, which have all of it that can be computed for one row.
    fn passed_on(&mut self, expr: Expr, columns: &mut Vec<(ColumnId, Expr)>) -> Expr {
        if needs_rows(&expr) {
            let Ok(expr) = expr
                .map_args(|arg| Ok::<_, core::convert::Infallible>(self.passed_on(arg, columns)));
            return expr;
        }
        let id = self.columns.add_for(&expr);
        columns.push((id, expr));
        self.columns.expr(id)
    }
}

/// Whether it has a window over its group.
fn needs_rows(input: &Expr) -> bool {
    input.any(&mut |part| matches!(part.op, Op::Window(_)))
}
