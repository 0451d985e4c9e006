//! The tests of one table's columns against constants that an oblivious join can have.

use alloc::collections::BTreeMap;
use alloc::vec;
use alloc::vec::Vec;

use sealstone_columnar::cell::NULL;
use sealstone_operators::Buffer;
use sealstone_operators::oblivious::Choice;
use sealstone_protocol::fixed::{encode_exact, encode_text};
use sealstone_sql::expr::{Comparison, Expr, Op};
use sealstone_sql::plan::Scan;

use super::columns::Fixed;
use super::plan::position;
use crate::{Result, Settings};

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

impl Test {
    /// `test`, if it is only about columns of `scan`.
    pub(super) fn of(test: &Expr, scan: &Scan) -> Option<Self> {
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

    /// A 1 for each row that passes, and a 0 for each other. Every term is tried on every row.
    pub(super) fn run(
        &self,
        columns: &BTreeMap<usize, Fixed>,
        rows: usize,
        settings: Settings<'_>,
    ) -> Result<Buffer<u8>> {
        settings.check_cancelled()?;
        let mut passes = settings.context.memory().buffer::<u8>(rows)?;
        let mut fill = |test: &mut dyn FnMut(usize) -> Choice| {
            passes.iter_mut().enumerate().for_each(|(row, passes)| *passes = test(row).bit() as u8);
        };
        match self {
            Self::IsNull(column, true) => fill(&mut |row| !columns[column].has_value(row)),
            Self::IsNull(column, false) => fill(&mut |row| columns[column].has_value(row)),
            Self::Compare(column, comparison, constant) => {
                let column = &columns[column];
                // Cut off there, a constant is still longer than every value.
                let words = if let Constant::Text(_) = constant { column.words + 1 } else { 2 };
                let (mut own, mut other) = (vec![0; words], vec![0; words]);
                match constant {
                    Constant::Text(text) => {
                        encode_text(&text[..text.len().min(8 * column.words)], &mut other)
                    }
                    Constant::Exact(cell) => encode_exact(*cell, &mut other),
                }
                let wanted = comparison.0.map(|holds| Choice::of_bit(holds.into()));
                fill(&mut |row| {
                    let has_value = column.read(row, &mut own);
                    let decide = |later, (&a, &b)| {
                        Choice::less(a, b) & wanted[0]
                            | Choice::equal(a, b) & later
                            | Choice::less(b, a) & wanted[2]
                    };
                    has_value & own.iter().zip(&other).rfold(wanted[1], decide)
                });
            }
            Self::All(tests) | Self::Any(tests) => {
                let needs_all = matches!(self, Self::All(_));
                passes.fill(needs_all.into());
                for test in tests {
                    for (passes, term) in
                        passes.iter_mut().zip(&*test.run(columns, rows, settings)?)
                    {
                        *passes = if needs_all { *passes & term } else { *passes | term };
                    }
                }
            }
        }
        Ok(passes)
    }
}
