//! The rules by which operands get a common type, and constants are computed beforehand.

use alloc::sync::Arc;
use alloc::vec;
use alloc::vec::Vec;

use sealstone_columnar::{MAX_DIGITS, Type};

use super::Binder;
use crate::Result;
use crate::error::refuse;
use crate::expr::number::scale_of;
use crate::expr::text::TextSet;
use crate::expr::{Arithmetic, Comparison, Expr, Op, calendar, cast};

/// The type in which both are compared or combined. A float of 32 bits keeps its width beside an exact
/// number, so that its 2.7 equals `2.7`.
pub(super) fn common(a: Type, b: Type) -> Option<Type> {
    let is_real = [a, b].contains(&Type::Real) && ![a, b].contains(&Type::Float);
    a.common(b).map(|kind| if is_real { Type::Real } else { kind })
}

pub(super) fn is_number(kind: Type) -> bool {
    matches!(kind, Type::Integer | Type::Decimal(_) | Type::Real | Type::Float | Type::Null)
}

/// Whether each value has the same cell in both types.
fn has_same_cells(a: Type, b: Type) -> bool {
    match (a, b) {
        (Type::Timestamp { has_nanos: a, .. }, Type::Timestamp { has_nanos: b, .. }) => a == b,
        _ => a == b,
    }
}

/// Text in quotes takes the type of what it stands beside, as in `placed > '2024-02-29'`.
fn is_quoted(expr: &Expr) -> bool {
    expr.text().is_some()
}

/// The text of `expr`, if it is in quotes, without the spaces around it.
pub(super) fn quoted(expr: &Expr) -> Option<&str> {
    str::from_utf8(expr.text()?).ok().map(str::trim)
}

impl Binder<'_> {
    /// Computes `expr` if its arguments are literals. If that fails it is left for the rows that
    /// reach it, of which there may be none.
    pub(super) fn fold(&self, expr: Expr) -> Expr {
        let is_foldable = !expr.args.is_empty() && expr.args.iter().all(Expr::is_literal);
        is_foldable.then(|| expr.evaluate().ok()).flatten().unwrap_or(expr)
    }

    pub(super) fn cast(&self, expr: Expr, kind: Type) -> Result<Expr> {
        self.cast_within(expr, kind, MAX_DIGITS)
    }

    pub(super) fn cast_within(&self, expr: Expr, kind: Type, digits: u8) -> Result<Expr> {
        if has_same_cells(expr.kind, kind) && digits == MAX_DIGITS {
            return Ok(expr);
        }
        if !cast::is_possible(expr.kind, kind) {
            refuse!("cannot cast {} to {kind}", expr.kind);
        }
        // A date that does not exist is a mistake even if no row is compared with it.
        let (is_literal, cast) =
            (is_quoted(&expr), Expr::new(Op::Cast { digits }, vec![expr], kind));
        if is_literal { cast.evaluate() } else { Ok(self.fold(cast)) }
    }

    pub(super) fn truth(&self, expr: Expr, place: &str) -> Result<Expr> {
        if !matches!(expr.kind, Type::Boolean | Type::Null) && !is_quoted(&expr) {
            refuse!("{place} needs a condition, not {}", expr.kind);
        }
        self.cast(expr, Type::Boolean)
    }

    /// Gives all of `exprs` one type.
    pub(super) fn unify(&self, exprs: Vec<Expr>, place: &str) -> Result<Vec<Expr>> {
        let mut exprs = self.for_equality(exprs)?;
        let mut typed = exprs.iter().filter(|expr| !is_quoted(expr));
        let mut kind = typed.try_fold(Type::Null, |kind, expr| match common(kind, expr.kind) {
            Some(kind) => Ok(kind),
            None => refuse!(
                "{place} cannot mix {kind} with {}; CAST one to the type of the other",
                expr.kind
            ),
        })?;
        for literal in exprs.iter_mut().filter(|expr| is_quoted(expr)) {
            let text = quoted(literal).unwrap_or_default();
            // Read by its own spelling, or '1.5' beside an integer would be rounded.
            match kind {
                Type::Integer | Type::Decimal(_)
                    if let Ok(number) = super::literal::number(text) =>
                {
                    *literal = number
                }
                Type::Date | Type::Timestamp { .. } => {
                    kind = calendar::type_of(text).and_then(|own| kind.common(own)).unwrap_or(kind)
                }
                _ => {}
            }
            kind = common(kind, literal.kind).unwrap_or(kind);
        }
        exprs.into_iter().map(|expr| self.cast(expr, kind)).collect()
    }

    pub(super) fn compare(&self, comparison: Comparison, left: Expr, right: Expr) -> Result<Expr> {
        let ([less, _, greater], kinds) = (comparison.0, [left.kind, right.kind]);
        let (left, right) = (self.comparable(left, kinds[1])?, self.comparable(right, kinds[0])?);
        let sides = if less == greater { [left, right] } else { self.for_order([left, right])? };
        let sides = self.unify(sides.into(), "a comparison")?;
        Ok(self.fold(Expr::test(Op::Compare(comparison), sides)))
    }

    pub(super) fn arithmetic(&self, op: Arithmetic, left: Expr, right: Expr) -> Result<Expr> {
        use Arithmetic::{Add, Divide, Multiply, Subtract};
        use Type::{Date, Decimal, Float, Integer, Null, Real};
        let operand = |value: Expr| match quoted(&value).and_then(calendar::type_of) {
            Some(kind) => self.cast(value, kind),
            None => self.as_number(value),
        };
        let (left, right) = (operand(left)?, operand(right)?);
        let is_time = |kind| matches!(kind, Type::Timestamp { .. } | Type::Interval { .. });
        if is_time(left.kind) || is_time(right.kind) {
            return self.time_arithmetic(op, left, right);
        }
        let (kinds, kind) = match (op, left.kind, right.kind) {
            (Add | Subtract, Date, Integer | Null) => ([Date, Integer], Date),
            (Add, Integer | Null, Date) => ([Integer, Date], Date),
            (Subtract, Date | Null, Date) => ([Date; 2], Integer),
            (_, a, b) => match common(a, b).map(|kind| if kind == Null { Integer } else { kind }) {
                Some(Real) => ([Real; 2], Real),
                Some(Integer | Decimal(_) | Float) if op == Divide => ([Float; 2], Float),
                Some(Decimal(_)) if op == Multiply => {
                    let scale = scale_of(a).unwrap_or(0) + scale_of(b).unwrap_or(0);
                    if scale > MAX_DIGITS {
                        refuse!(
                            "a product would have {scale} places, and the limit is {MAX_DIGITS}; ROUND a factor"
                        );
                    }
                    ([a, b], Decimal(scale))
                }
                Some(kind @ (Integer | Decimal(_) | Float)) => ([kind; 2], kind),
                _ => refuse!(
                    "there is no such arithmetic on {a} and {b}; it needs numbers, or a date and days or an INTERVAL"
                ),
            },
        };
        let args = vec![self.cast(left, kinds[0])?, self.cast(right, kinds[1])?];
        Ok(self.fold(Expr::new(Op::Arithmetic(op), args, kind)))
    }

    /// `CASE`: there is one result more than there are predicates.
    pub(super) fn choice(&self, predicates: Vec<Expr>, results: Vec<Expr>) -> Result<Expr> {
        let mut results = self.unify(results, "CASE")?;
        let (kind, otherwise) = (results[0].kind, results.pop());
        let args = predicates.into_iter().zip(results).flat_map(<[Expr; 2]>::from).chain(otherwise);
        Ok(self.fold(Expr::new(Op::Case, args.collect(), kind)))
    }

    /// `value` where `predicate` is true, and otherwise NULL.
    pub(super) fn only_if(&self, predicate: Expr, value: Expr) -> Expr {
        let kind = value.kind;
        self.fold(Expr::new(Op::Case, vec![predicate, value, Expr::null(kind)], kind))
    }

    /// `IS NOT DISTINCT FROM`, as two equalities that a join can take as keys.
    pub(super) fn sameness(&mut self, left: Expr, right: Expr) -> Result<Expr> {
        let sides = self.unify(vec![left, right], "IS DISTINCT FROM")?;
        let sides = [self.copy(&sides[0])?, self.copy(&sides[1])?];
        self.spend(sides[0].size + sides[1].size)?;
        Ok(Expr::connect(Op::And, Expr::sameness(sides)))
    }

    /// Whether the first of `all` equals any other. The constants among those become one test.
    pub(super) fn membership(&mut self, all: Vec<Expr>) -> Result<Expr> {
        let mut all = self.unify(all, "IN")?;
        let value = all.remove(0);
        let listed = all.extract_if(.., |item| item.is_literal() && !item.is_null());
        let op = if value.kind == Type::Text {
            Op::OneOf(Arc::new(TextSet::new(
                listed.filter_map(|item| item.text().map(Arc::from)).collect(),
            )))
        } else {
            let mut cells: Vec<_> = listed.filter_map(|item| item.constant()).collect();
            cells.sort_unstable();
            let runs = cells.chunk_by(|&a, &b| b <= a + 1);
            Op::Within(runs.map(|run| [run[0], run[run.len() - 1]]).collect())
        };
        let listed = Expr::test(op, vec![self.copy(&value)?]);
        let mut terms = vec![self.fold(listed)];
        for item in all {
            let value = self.copy(&value)?;
            terms.push(self.compare(Comparison::EQUAL, value, item)?);
        }
        Ok(self.fold(Expr::connect(Op::Or, terms)))
    }
}
