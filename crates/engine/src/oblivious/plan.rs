//! Finds in a statement the one join that can be run obliviously, or says why there is none.

use alloc::format;
use alloc::vec::Vec;

use sealstone_operators::JoinKind;
use sealstone_protocol::sql::Type;

use crate::bind::{Bound, JoinGraph, Member, Output, Source, Stage};
use crate::expr::{Comparison, Expr, Op};
use crate::store::{NULL, Strings};
use crate::syntax::Mode;
use crate::{Error, Result};

pub(super) struct Plan {
    pub(super) kind: JoinKind,
    pub(super) sides: [Side; 2],
    /// The side and the column of each field, or `None` if each is `count(*)`.
    pub(super) fields: Option<Vec<(usize, usize)>>,
}

pub(super) struct Side {
    source: usize,
    pub(super) table: usize,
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

fn column(expr: &Expr) -> Option<(usize, usize)> {
    if let Op::Column { source, column } = expr.op { Some((source, column)) } else { None }
}

impl Plan {
    pub(super) fn of(bound: &Bound) -> Result<Self> {
        let Stage { input, output: Output::Rows(rows) } = &bound.result else {
            unreachable!("the last stage never groups")
        };
        if bound.mode != Mode::Run
            || !rows.order.is_empty()
            || rows.limit.is_some()
            || rows.offset > 0
        {
            return Err(refusal("EXPLAIN, ORDER BY, LIMIT or OFFSET"));
        }
        let columns = rows.columns.iter().map(column).collect::<Option<Vec<_>>>();
        let columns = columns.ok_or_else(|| refusal("a result other than columns or count(*)"))?;
        match &bound.sources.iter().filter_map(Source::as_stage).collect::<Vec<_>>()[..] {
            [] => {
                let mut plan = Self::join(input, bound)?;
                let field =
                    |&(source, column)| (usize::from(source == plan.sides[1].source), column);
                plan.fields = Some(columns.iter().map(field).collect());
                Ok(plan)
            }
            [Stage { input: counted, output: Output::Groups { keys, accumulators } }]
                if keys.is_empty()
                    && accumulators.is_empty()
                    && matches!(
                        (&input.members[..], &input.predicates[..]),
                        ([Member::Source(_)], [])
                    ) =>
            {
                Self::join(counted, bound)
            }
            _ => Err(refusal("GROUP BY, HAVING, DISTINCT, or an aggregate other than count(*)")),
        }
    }

    fn join(graph: &JoinGraph, bound: &Bound) -> Result<Self> {
        let others = || refusal("other than two tables");
        // Each predicate, with the one side that it may test, if any, and whether it may be a key.
        let mut predicates = Vec::new();
        let (kind, sources) = match &graph.members[..] {
            &[Member::Source(left), Member::Source(right)] => {
                predicates.extend(graph.predicates.iter().map(|predicate| (predicate, None, true)));
                (JoinKind::Inner, [left, right])
            }
            [Member::LeftJoin { left, right, on }] => {
                let (&[Member::Source(first)], &[Member::Source(second)]) =
                    (&left.members[..], &right.members[..])
                else {
                    return Err(others());
                };
                predicates.extend(
                    graph
                        .predicates
                        .iter()
                        .chain(&left.predicates)
                        .map(|one| (one, Some(0), false)),
                );
                predicates
                    .extend(on.iter().chain(&right.predicates).map(|one| (one, Some(1), true)));
                (JoinKind::Left, [first, second])
            }
            _ => return Err(others()),
        };
        let side = |source| match bound.sources[source] {
            Source::Table { table, .. } => {
                Ok(Side { source, table, keys: Vec::new(), tests: Vec::new() })
            }
            _ => Err(others()),
        };
        let (mut sides, strings) =
            ([side(sources[0])?, side(sources[1])?], Strings { loaded: &[], made: &bound.text });
        for (predicate, only, may_be_key) in predicates {
            let tested = (0..2).find(|&side| {
                predicate.sources == 1 << sources[side] && only.is_none_or(|only| only == side)
            });
            if let Some((side, test)) = tested.zip(Test::of(predicate, strings)) {
                sides[side].tests.push(test);
            } else if let (Op::Compare(Comparison::EQUAL), [a, b], true) =
                (&predicate.op, &predicate.args[..], may_be_key)
                && let Some((one, other)) =
                    column(a).zip(column(b)).filter(|(one, other)| one.0 != other.0)
                && !a.kind.is_float()
            {
                [one, other].iter().for_each(|&(source, key)| {
                    sides[usize::from(source == sources[1])].keys.push(key)
                });
            } else {
                return Err(refusal(
                    "a condition other than equal columns of one type, or a column against constants; \
                     nor one on floats, nor one of a left join that is about the wrong side",
                ));
            }
        }
        if sides[0].keys.is_empty() {
            Err(refusal("tables without equal columns"))
        } else {
            Ok(Self { kind, sides, fields: None })
        }
    }
}

impl Test {
    fn of(test: &Expr, strings: Strings<'_>) -> Option<Self> {
        let compare = |value: &Expr, comparison, cell| {
            let constant = match value.kind {
                _ if cell == NULL || value.kind.is_float() => return None,
                Type::Text => Constant::Text(strings.get(cell).into()),
                _ => Constant::Exact(cell),
            };
            Some(Self::Compare(column(value)?.1, comparison, constant))
        };
        let terms = || test.args.iter().map(|term| Self::of(term, strings)).collect::<Option<_>>();
        match (&test.op, &test.args[..]) {
            (Op::Column { .. }, _) => compare(test, Comparison::EQUAL, 1),
            (Op::And, _) => terms().map(Self::All),
            (Op::Or, _) => terms().map(Self::Any),
            (Op::IsNull, [value]) => Some(Self::IsNull(column(value)?.1, true)),
            (Op::Not, [inner]) => Self::of(inner, strings).map(Self::negated),
            (Op::Compare(comparison), [a, b]) => match a.constant() {
                Some(cell) => compare(b, comparison.swapped(), cell),
                None => compare(a, *comparison, b.constant()?),
            },
            (Op::OneOf(cells), [value]) => cells
                .iter()
                .map(|&cell| compare(value, Comparison::EQUAL, cell))
                .collect::<Option<_>>()
                .map(Self::Any),
            (Op::Within(ranges), [value]) => {
                let within = |&[low, high]: &[i64; 2]| {
                    let ends = [
                        compare(value, Comparison::AT_LEAST, low.into())?,
                        compare(value, Comparison::AT_MOST, high.into())?,
                    ];
                    Some(Self::All(ends.into()))
                };
                ranges.iter().map(within).collect::<Option<_>>().map(Self::Any)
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
