//! Finds in a statement the one join, and any grouping, that can be run obliviously, or says why there is none.

use alloc::format;
use alloc::vec::Vec;
use core::mem;

use sealstone_columnar::Type;
use sealstone_operators::JoinKind;
use sealstone_sql::expr::{self, Arithmetic, ColumnId, ColumnSet, Comparison, Expr, Op};
use sealstone_sql::plan::{self, Aggregate, Node, Scan};
use sealstone_sql::{Mode, Query};

use super::aggregates::Function;
use super::predicates::Test;
use super::threshold::MAX_INPUTS;
use crate::{Error, Result};

/// Each has a bit in the tag of a row.
const MAX_COLUMNS: usize = 60;
const MAX_KEYS: usize = 8;

pub(super) struct Plan {
    pub(super) kind: JoinKind,
    pub(super) sides: [Side; 2],
    /// The side and the position of each column that travels through the join.
    pub(super) carried: Vec<(usize, usize)>,
    pub(super) output: Output,
}

pub(super) struct Side {
    pub(super) table: usize,
    /// The columns that the statement reads.
    pub(super) read: Vec<usize>,
    pub(super) keys: Vec<usize>,
    /// What a row must pass to take part.
    pub(super) test: Test,
}

pub(super) enum Output {
    /// The carried columns of each row.
    Rows,
    /// Each field is `count(*)`.
    Count,
    Groups(Grouping),
}

pub(super) struct Grouping {
    /// So many of the carried columns are keys,
    pub(super) keys: usize,
    /// and then so many are aggregated.
    pub(super) inputs: usize,
    /// What each field is.
    pub(super) items: Vec<Item>,
}

/// It refers to a column by its position among those that are carried.
#[derive(PartialEq)]
pub(super) enum Item {
    Key(usize),
    /// `count(*)` has no input.
    Aggregate {
        function: Function,
        input: Option<usize>,
        kind: Type,
    },
}

impl Item {
    pub(super) fn column(&self) -> Option<usize> {
        match *self {
            Self::Key(column) => Some(column),
            Self::Aggregate { input, .. } => input,
        }
    }
}

pub(super) fn refusal(what: &str) -> Error {
    Error::Oblivious(format!("an owner demands an oblivious join, which cannot have {what}"))
}

/// The position of a column in the table of `scan`.
pub(super) fn position(scan: &Scan, id: ColumnId) -> Option<usize> {
    scan.columns.iter().find(|column| column.0 == id).map(|column| column.1)
}

/// What is under the filters at the top of `plan`, and their predicates.
fn unfiltered(mut plan: &plan::Plan) -> (&plan::Plan, Vec<&Expr>) {
    let mut predicates = Vec::new();
    while let Node::Filter(own) = &plan.node {
        predicates.extend(own);
        plan = &plan.inputs[0];
    }
    (plan, predicates)
}

impl Plan {
    /// `query` is as it was bound.
    pub(super) fn of(query: &Query) -> Result<Self> {
        if query.mode != Mode::Run
            || matches!(query.plan.node, Node::Sort { .. } | Node::Limit { .. })
        {
            return Err(refusal("EXPLAIN, ORDER BY, LIMIT or OFFSET"));
        }
        let (input, carried, output) = match (&query.plan.node, &unfiltered(&query.plan).0.node) {
            (Node::Aggregate { keys, aggregates }, _) => {
                let (carried, grouping) = Grouping::of(keys, aggregates, &query.outputs).ok_or_else(|| {
                    refusal("a key that is a float or no column, or a result other than keys and the count, sum, avg, min or max of a column")
                })?;
                if grouping.inputs > MAX_INPUTS {
                    return Err(refusal(&format!("aggregates of more than {MAX_INPUTS} columns")));
                }
                let output =
                    if carried.is_empty() { Output::Count } else { Output::Groups(grouping) };
                (&query.plan.inputs[0], carried, output)
            }
            (_, Node::Aggregate { .. }) => return Err(refusal("HAVING")),
            _ => {
                let columns = query.outputs.iter().map(Expr::as_column).collect::<Option<_>>();
                (
                    &query.plan,
                    columns.ok_or_else(|| refusal("a result that is computed"))?,
                    Output::Rows,
                )
            }
        };
        let plan = Self::join(input, &carried, output)?;
        if carried.len().max(query.fields.len()) > MAX_COLUMNS
            || plan.sides[0].keys.len() > MAX_KEYS
        {
            return Err(refusal(&format!(
                "more than {MAX_COLUMNS} columns, or {MAX_KEYS} in its key"
            )));
        }
        Ok(plan)
    }

    fn join(plan: &plan::Plan, carried: &[ColumnId], output: Output) -> Result<Self> {
        let (plan, above) = unfiltered(plan);
        let inputs = Vec::from_iter(plan.inputs.iter().map(unfiltered));
        let (Node::Join(join), [(left, of_left), (right, of_right)]) = (&plan.node, &inputs[..])
        else {
            return Err(refusal("other than two tables"));
        };
        let (kind, scans) = match (join.kind, &left.node, &right.node) {
            (plan::JoinKind::Inner, Node::Scan(left), Node::Scan(right)) => {
                (JoinKind::Inner, [left, right])
            }
            (plan::JoinKind::Left, Node::Scan(left), Node::Scan(right)) => {
                (JoinKind::Left, [left, right])
            }
            _ => return Err(refusal("a subquery, or other than two tables")),
        };
        let locate = |id| (0..2).find_map(|side| Some((side, position(scans[side], id)?)));
        // Each predicate, with the one side that it may test, if any, and whether it may be a key.
        let is_inner = kind == JoinKind::Inner;
        let early =
            above.iter().chain(of_left).map(|&one| (one, (!is_inner).then_some(0), is_inner));
        let late = join
            .predicates
            .iter()
            .chain(of_right.iter().copied())
            .map(|one| (one, (!is_inner).then_some(1), true));

        let mut read = ColumnSet::from_iter(carried.iter().copied());
        let (mut keys, mut tests) = ([Vec::new(), Vec::new()], [Vec::new(), Vec::new()]);
        for (predicate, only, may_be_key) in early.chain(late) {
            predicate.add_columns_to(&mut read);
            let mut allowed = (0..2).filter(|&side| only.is_none_or(|only| only == side));
            if let Some((side, test)) =
                allowed.find_map(|side| Some((side, Test::of(predicate, scans[side])?)))
            {
                tests[side].push(test);
            } else if let (Op::Compare(Comparison::EQUAL), [a, b], true) =
                (&predicate.op, &predicate.args[..], may_be_key)
                && let [Some(one), Some(other)] = [a, b].map(|key| locate(key.as_column()?))
                && one.0 != other.0
                && !a.kind.is_float()
            {
                [one, other].into_iter().for_each(|(side, key)| keys[side].push(key));
            } else {
                return Err(refusal(
                    "a condition other than equal columns of one type, or a column against constants; \
                     nor one on floats, nor one of a left join that is about the wrong side",
                ));
            }
        }
        if keys[0].is_empty() {
            return Err(refusal("tables without equal columns"));
        }
        let side = |side: usize| Side {
            table: scans[side].table,
            read: read.iter().filter_map(|&id| position(scans[side], id)).collect(),
            keys: mem::take(&mut keys[side]),
            test: Test::All(mem::take(&mut tests[side])),
        };
        let carried = carried.iter().copied().filter_map(locate).collect();
        Ok(Self { kind, sides: [0, 1].map(side), carried, output })
    }
}

impl Grouping {
    /// The columns to carry, and how the `outputs` are made of them.
    fn of(
        keys: &[(ColumnId, Expr)],
        aggregates: &[Aggregate],
        outputs: &[Expr],
    ) -> Option<(Vec<ColumnId>, Self)> {
        let column = |(_, key): &(ColumnId, Expr)| key.as_column().filter(|_| !key.kind.is_float());
        let mut carried = keys.iter().map(column).collect::<Option<Vec<_>>>()?;
        let mut item = |output: &Expr| {
            if let Some(key) = keys.iter().position(|key| output.as_column() == Some(key.0)) {
                return Some(Item::Key(key));
            }
            let (function, input) = aggregate_of(output, aggregates)?;
            if function == Function::Count && input.is_literal() && !input.is_null() {
                return Some(Item::Aggregate { function, input: None, kind: input.kind });
            }
            let id = input.as_column()?;
            let known = (keys.len()..carried.len()).find(|&at| carried[at] == id);
            carried.extend(known.is_none().then_some(id));
            Some(Item::Aggregate {
                function,
                input: known.or(Some(carried.len() - 1)),
                kind: input.kind,
            })
        };
        let items = outputs.iter().map(&mut item).collect::<Option<_>>()?;
        let grouping = Self { keys: keys.len(), inputs: carried.len() - keys.len(), items };
        Some((carried, grouping))
    }
}

/// The function that `output` is, and its input.
fn aggregate_of<'a>(output: &Expr, aggregates: &'a [Aggregate]) -> Option<(Function, &'a Expr)> {
    let find = |expr: &Expr| {
        aggregates.iter().find(|one| expr.as_column() == Some(one.id) && !one.is_distinct)
    };
    // A mean has been bound to a quotient of floats.
    if let (Op::Arithmetic(Arithmetic::Divide), [sum, count]) = (&output.op, &output.args[..]) {
        let [sum, count] = [sum, count].map(|side| {
            find(if matches!(side.op, Op::Cast { .. }) && side.kind == Type::Float {
                &side.args[0]
            } else {
                side
            })
        });
        let (sum, count) = (sum?, count?);
        let is_mean =
            [sum.function, count.function] == [expr::Function::Sum, expr::Function::Count];
        return (is_mean && sum.input == count.input).then_some((Function::Mean, &sum.input));
    }
    let Aggregate { function, input, .. } = find(output)?;
    let function = match function {
        expr::Function::Count => Function::Count,
        expr::Function::Sum => Function::Sum,
        expr::Function::Min => Function::Min,
        expr::Function::Max => Function::Max,
        _ => return None,
    };
    Some((function, input))
}
