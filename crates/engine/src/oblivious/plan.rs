//! Finds in a statement the one join that can be run obliviously, or says why there is none.

use alloc::format;
use alloc::vec::Vec;

use sealstone_columnar::Type;
use sealstone_columnar::cell::NULL;
use sealstone_operators::JoinKind;
use sealstone_sql::expr::{ColumnId, ColumnSet, Comparison, Expr, Function, Op};
use sealstone_sql::plan::{self, Node, Scan};
use sealstone_sql::{Mode, Query};

use crate::{Error, Result};

pub(super) struct Plan {
    pub(super) kind: JoinKind,
    pub(super) sides: [Side; 2],
    /// The side and the column of each field, or `None` if each is `count(*)`.
    pub(super) fields: Option<Vec<(usize, usize)>>,
}

pub(super) struct Side {
    pub(super) table: usize,
    /// The columns that the statement reads.
    pub(super) read: Vec<(usize, Type)>,
    pub(super) keys: Vec<usize>,
    /// What a row must pass to take part.
    pub(super) tests: Vec<Test>,
}

pub(super) enum Test {
    All(Vec<Test>),
    Any(Vec<Test>),
    IsNull(usize, bool),
    Compare(usize, Comparison, Constant),
}

pub(super) enum Constant {
    Exact(i128),
    Text(Vec<u8>),
}

pub(super) fn refusal(what: &str) -> Error {
    Error::Oblivious(format!("an owner demands an oblivious join, which cannot have {what}"))
}

/// The position of a column in the table of `scan`.
fn position(scan: &Scan, id: ColumnId) -> Option<usize> {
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
        let columns = query.outputs.iter().map(Expr::as_column).collect::<Option<Vec<_>>>();
        let columns = columns.ok_or_else(|| refusal("a result other than columns or count(*)"))?;
        let counts_rows = |one: &plan::Aggregate| {
            one.function == Function::Count && one.input.constant() == Some(1) && !one.is_distinct
        };
        match (&query.plan.node, &unfiltered(&query.plan).0.node) {
            (Node::Aggregate { keys, aggregates }, _)
                if keys.is_empty() && aggregates.iter().all(counts_rows) =>
            {
                Self::join(&query.plan.inputs[0], None, query)
            }
            (_, Node::Aggregate { .. }) => {
                Err(refusal("GROUP BY, HAVING, DISTINCT, or an aggregate other than count(*)"))
            }
            _ => Self::join(&query.plan, Some(&columns), query),
        }
    }

    fn join(plan: &plan::Plan, outputs: Option<&[ColumnId]>, query: &Query) -> Result<Self> {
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

        let mut read = ColumnSet::from_iter(outputs.unwrap_or_default().iter().copied());
        let mut sides = scans.map(|scan| Side {
            table: scan.table,
            read: Vec::new(),
            keys: Vec::new(),
            tests: Vec::new(),
        });
        for (predicate, only, may_be_key) in early.chain(late) {
            predicate.add_columns_to(&mut read);
            let mut allowed = (0..2).filter(|&side| only.is_none_or(|only| only == side));
            if let Some((side, test)) =
                allowed.find_map(|side| Some((side, Test::of(predicate, scans[side])?)))
            {
                sides[side].tests.push(test);
            } else if let (Op::Compare(Comparison::EQUAL), [a, b], true) =
                (&predicate.op, &predicate.args[..], may_be_key)
                && let [Some(one), Some(other)] = [a, b].map(|key| locate(key.as_column()?))
                && one.0 != other.0
                && !a.kind.is_float()
            {
                [one, other].into_iter().for_each(|(side, key)| sides[side].keys.push(key));
            } else {
                return Err(refusal(
                    "a condition other than equal columns of one type, or a column against constants; \
                     nor one on floats, nor one of a left join that is about the wrong side",
                ));
            }
        }
        if sides[0].keys.is_empty() {
            return Err(refusal("tables without equal columns"));
        }
        for (id, (side, column)) in read.into_iter().filter_map(|id| Some((id, locate(id)?))) {
            sides[side].read.push((column, query.columns.expr(id).kind));
        }
        Ok(Self {
            kind,
            sides,
            fields: outputs.map(|ids| ids.iter().copied().filter_map(locate).collect()),
        })
    }
}

impl Test {
    /// `test`, if it is only about columns of `scan`.
    fn of(test: &Expr, scan: &Scan) -> Option<Self> {
        let column = |value: &Expr| position(scan, value.as_column()?);
        let exact = |value: &Expr, comparison, cell| {
            (cell != NULL && !value.kind.is_float()).then_some(Self::Compare(
                column(value)?,
                comparison,
                Constant::Exact(cell),
            ))
        };
        let text = |value: &Expr, comparison, text: &[u8]| {
            Some(Self::Compare(column(value)?, comparison, Constant::Text(text.into())))
        };
        let compare = |value: &Expr, comparison, literal: &Expr| match literal.text() {
            Some(string) => text(value, comparison, string),
            None => exact(value, comparison, literal.constant()?),
        };
        let terms = || test.args.iter().map(|term| Self::of(term, scan)).collect::<Option<_>>();
        match (&test.op, &test.args[..]) {
            (Op::Column(_), _) => exact(test, Comparison::EQUAL, 1),
            (Op::And, _) => terms().map(Self::All),
            (Op::Or, _) => terms().map(Self::Any),
            (Op::IsNull, [value]) => Some(Self::IsNull(column(value)?, true)),
            (Op::Not, [inner]) => Self::of(inner, scan).map(Self::negated),
            (Op::Compare(comparison), [a, b]) if a.is_literal() => {
                compare(b, comparison.swapped(), a)
            }
            (Op::Compare(comparison), [a, b]) => compare(a, *comparison, b),
            (Op::OneOf(set), [value]) => column(value)
                .and(
                    set.strings()
                        .map(|string| text(value, Comparison::EQUAL, string))
                        .collect::<Option<_>>(),
                )
                .map(Self::Any),
            (Op::Within(ranges), [value]) => {
                let within = |&[low, high]: &[i128; 2]| {
                    Some(Self::All(
                        [
                            exact(value, Comparison::AT_LEAST, low)?,
                            exact(value, Comparison::AT_MOST, high)?,
                        ]
                        .into(),
                    ))
                };
                column(value).and(ranges.iter().map(within).collect::<Option<_>>()).map(Self::Any)
            }
            _ => None,
        }
    }

    /// Holds where this is false, and not where it is unknown.
    fn negated(self) -> Self {
        let all = |tests: Vec<Self>| tests.into_iter().map(Self::negated).collect();
        match self {
            Self::All(tests) => Self::Any(all(tests)),
            Self::Any(tests) => Self::All(all(tests)),
            Self::IsNull(column, wanted) => Self::IsNull(column, !wanted),
            Self::Compare(column, comparison, constant) => {
                Self::Compare(column, Comparison(comparison.0.map(|holds| !holds)), constant)
            }
        }
    }
}
