//! Expressions as `EXPLAIN` shows them.

use core::fmt::{self, Display, Formatter};

use sealstone_columnar::Type;
use sealstone_columnar::cell::NULL;

use super::cast::{Quoted, Shown};
use super::{Arithmetic, Comparison, Expr, Op};
use crate::Columns;

/// Expressions with a word between them.
#[derive(Clone, Copy)]
pub struct Show<'a> {
    pub(crate) exprs: &'a [Expr],
    pub(crate) separator: &'a str,
    pub(crate) columns: &'a Columns,
}

impl Display for Show<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for (index, expr) in self.exprs.iter().enumerate() {
            f.write_str(if index == 0 { "" } else { self.separator })?;
            let is_infix = matches!(expr.op, Op::Arithmetic(_) | Op::And | Op::Or);
            let has_brackets = is_infix && self.exprs.len() > 1 && self.separator != ", ";
            f.write_str(if has_brackets { "(" } else { "" })?;
            self.one(expr, f)?;
            f.write_str(if has_brackets { ")" } else { "" })?;
        }
        Ok(())
    }
}

impl Show<'_> {
    fn one(self, expr: &Expr, f: &mut Formatter<'_>) -> fmt::Result {
        let args = |separator| Show { exprs: &expr.args, separator, ..self };
        match &expr.op {
            &Op::Column(id) => f.write_str(self.columns.name(id)),
            Op::Constant(NULL) => f.write_str("NULL"),
            &Op::Constant(cell) => Shown(cell, expr.kind).fmt(f),
            Op::Text(text) => Quoted(text).fmt(f),
            Op::Arithmetic(Arithmetic::Add) => args(" + ").fmt(f),
            Op::Arithmetic(Arithmetic::Subtract) => args(" - ").fmt(f),
            Op::Arithmetic(Arithmetic::Multiply) => args(" * ").fmt(f),
            Op::Arithmetic(Arithmetic::Divide) => args(" / ").fmt(f),
            Op::Arithmetic(Arithmetic::Remainder) => args(" % ").fmt(f),
            &Op::Compare(comparison) => args(match comparison {
                Comparison::EQUAL => " = ",
                Comparison::LESS => " < ",
                Comparison::AT_MOST => " <= ",
                Comparison::GREATER => " > ",
                Comparison::AT_LEAST => " >= ",
                _ => " <> ",
            })
            .fmt(f),
            Op::Within(ranges) if ranges.iter().any(|range| range[0] != range[1]) => {
                self.ranges(args(""), ranges, expr.args[0].kind, f)
            }
            Op::Within(cells) => self.list(
                args(""),
                cells.iter().map(|&[cell, _]| Shown(cell, expr.args[0].kind)),
                f,
            ),
            Op::OneOf(set) => self.list(args(""), set.strings().map(Quoted), f),
            Op::Substring => write!(f, "SUBSTRING({})", args(", ")),
            Op::Like { .. } => args(" LIKE ").fmt(f),
            Op::And => args(" AND ").fmt(f),
            Op::Or => args(" OR ").fmt(f),
            Op::Not => write!(f, "NOT ({})", args("")),
            Op::IsNull => write!(f, "{} IS NULL", args("")),
            Op::Case => write!(f, "CASE({})", args(", ")),
            Op::Coalesce => write!(f, "COALESCE({})", args(", ")),
            Op::Cast { .. } => write!(f, "{}({})", expr.kind, args("")),
            Op::TryCast { .. } => write!(f, "{}?({})", expr.kind, args("")),
            Op::Call(function) => write!(f, "{}({})", function.names[0], args(", ")),
            Op::Regex(regex) => {
                write!(f, "regexp({}, {})", args(""), Quoted(regex.pattern.as_bytes()))
            }
            Op::Window(over) => {
                let own = Show { exprs: &expr.args[..over.arity], separator: ", ", ..self };
                write!(f, "{}({own})", over.call.function)
            }
            Op::Grouping => write!(f, "GROUPING({})", args(", ")),
            Op::Round(places) => write!(f, "ROUND({}, {places})", args("")),
            Op::Extract(part) => write!(f, "{part:?}({})", args("")),
            Op::AddMonths => write!(f, "{} months", args(" + ")),
            Op::Fingerprint => write!(f, "fingerprint({})", args("")),
            Op::Aggregate { .. } if expr.args.is_empty() => f.write_str("count(*)"),
            &Op::Aggregate { function, is_distinct } => {
                let name = alloc::format!("{function:?}").to_lowercase();
                write!(f, "{name}({}{})", if is_distinct { "DISTINCT " } else { "" }, args(""))
            }
        }
    }

    fn ranges(
        self,
        operand: Show<'_>,
        ranges: &[[i128; 2]],
        kind: Type,
        f: &mut Formatter<'_>,
    ) -> fmt::Result {
        f.write_str(if ranges.len() > 1 { "(" } else { "" })?;
        for (index, range) in ranges.iter().enumerate() {
            write!(f, "{}{operand} ", if index == 0 { "" } else { " OR " })?;
            match (range, range.map(|cell| Shown(cell, kind))) {
                ([i128::MIN, i128::MAX], _) => f.write_str("IS NOT NULL"),
                ([i128::MIN, _], [_, high]) => write!(f, "<= {high}"),
                ([_, i128::MAX], [low, _]) => write!(f, ">= {low}"),
                (_, [low, high]) => write!(f, "BETWEEN {low} AND {high}"),
            }?;
        }
        f.write_str(if ranges.len() > 1 { ")" } else { "" })
    }

    fn list(
        self,
        operand: Show<'_>,
        mut cells: impl Iterator<Item: Display>,
        f: &mut Formatter<'_>,
    ) -> fmt::Result {
        write!(f, "{operand} IN (")?;
        for (index, cell) in cells.by_ref().take(8).enumerate() {
            write!(f, "{}{cell}", if index == 0 { "" } else { ", " })?;
        }
        f.write_str(if cells.next().is_some() { ", …)" } else { ")" })
    }
}
