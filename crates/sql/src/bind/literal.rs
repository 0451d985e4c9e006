//! Literals, intervals and the names of types.

use alloc::string::{String, ToString};
use alloc::vec;
use alloc::vec::Vec;

use sealstone_columnar::cell::{fits, float_cell};
use sealstone_columnar::{MAX_DIGITS, Type};
use sqlparser::ast::{self, DataType, ExactNumberInfo, TimezoneInfo};

use super::Binder;
use super::expression::Place;
use super::typing::quoted;
use crate::Result;
use crate::error::{refuse, unsupported};
use crate::expr::calendar::{self, MICROS_PER_DAY, Part, Unit};
use crate::expr::number::parse_exact;
use crate::expr::{Arithmetic, Expr, Op, cast};

/// A number with a point is an exact decimal, and one with an exponent a float.
pub(super) fn number(text: &str) -> Result<Expr> {
    if text.contains(['e', 'E']) {
        match text.parse::<f64>() {
            Ok(value) if value.is_finite() => {
                return Ok(Expr::of_cell(float_cell(value), Type::Float));
            }
            _ => refuse!("the number {text} is too large for a float"),
        }
    }
    if let Ok(integer) = text.parse::<i64>() {
        return Ok(Expr::of_cell(integer.into(), Type::Integer));
    }
    let scale = u8::try_from(text.split_once('.').map_or(0, |(_, fraction)| fraction.len()));
    let exact = scale
        .ok()
        .filter(|&scale| scale <= MAX_DIGITS)
        .and_then(|scale| Some((parse_exact(text, scale)?, Type::Decimal(scale))));
    match exact.filter(|&(cell, kind)| fits(cell, kind)) {
        Some((cell, kind)) => Ok(Expr::of_cell(cell, kind)),
        None => refuse!("{text} is not a number of at most {MAX_DIGITS} digits"),
    }
}

fn unit(name: &str) -> Result<Unit> {
    match Part::named(name).and_then(Part::unit) {
        Some(unit) => Ok(unit),
        None => unsupported!("the unit {name:?} in an INTERVAL"),
    }
}

impl Binder<'_> {
    pub(super) fn literal(&mut self, value: &ast::Value) -> Result<Expr> {
        match value {
            ast::Value::Number(digits, _) => number(digits),
            ast::Value::SingleQuotedString(text) => Ok(Expr::of_text(text.as_bytes())),
            ast::Value::Boolean(truth) => Ok(Expr::of_cell((*truth).into(), Type::Boolean)),
            ast::Value::Null => Ok(Expr::null(Type::Null)),
            ast::Value::Placeholder(_) => unsupported!("a parameter"),
            _ => unsupported!("the literal {value}"),
        }
    }

    /// `CAST`, or with `is_attempt` `TRY_CAST`.
    pub(super) fn cast_as(&self, expr: Expr, name: &DataType, is_attempt: bool) -> Result<Expr> {
        use DataType::*;
        let mut max_digits = MAX_DIGITS;
        let kind = match name {
            Decimal(size) | Numeric(size) | Dec(size) => {
                let (digits, scale) = match *size {
                    ExactNumberInfo::None => {
                        refuse!("{name} needs its digits and places, as in DECIMAL(18, 2)")
                    }
                    ExactNumberInfo::Precision(digits) => (digits, 0),
                    ExactNumberInfo::PrecisionAndScale(digits, scale) => (digits, scale as u64),
                };
                if !(1..=MAX_DIGITS.into()).contains(&digits) || scale > digits {
                    refuse!(
                        "{name} must have 1 to {MAX_DIGITS} digits, and no more places than digits"
                    );
                }
                max_digits = digits as u8;
                Type::Decimal(scale as u8)
            }
            TinyInt(_) | SmallInt(_) | Int(_) | Integer(_) | BigInt(_) | Int4(_) | Int8(_)
            | Int64 => Type::Integer,
            Real | Float4 | Float32 => Type::Real,
            Float(_) | Double(_) | DoublePrecision | Float8 | Float64 => Type::Float,
            Text | Varchar(None) | CharacterVarying(None) | String(None) => Type::Text,
            Bool | Boolean => Type::Boolean,
            Date => Type::Date,
            Timestamp(None, TimezoneInfo::None | TimezoneInfo::WithoutTimeZone)
            | Datetime(None) => {
                // No digit of a timestamp is dropped.
                let own = quoted(&expr).and_then(calendar::type_of).unwrap_or(expr.kind);
                let has_nanos = matches!(own, Type::Timestamp { has_nanos: true, .. });
                Type::Timestamp { has_nanos, is_utc: false }
            }
            Varchar(_) | Char(_) | Character(_) => unsupported!("a length in the type {name}"),
            Array(_) => unsupported!("an array"),
            _ => unsupported!("the type {name}"),
        };
        if is_attempt && kind != Type::Text && cast::is_possible(expr.kind, kind) {
            return Ok(self.fold(Expr::new(Op::TryCast { digits: max_digits }, vec![expr], kind)));
        }
        self.cast_within(expr, kind, max_digits)
    }

    /// A date or timestamp, plus or minus an interval.
    #[inline(never)]
    pub(super) fn shift(
        &mut self,
        mut datetime: Expr,
        interval: &ast::Interval,
        is_back: bool,
        place: Place<'_>,
    ) -> Result<Expr> {
        self.check_undoubted(&datetime)?;
        if !matches!(datetime.kind, Type::Date | Type::Timestamp { .. } | Type::Null) {
            refuse!(
                "an INTERVAL goes with a date or timestamp, not with {}; write DATE '2024-02-29'",
                datetime.kind
            );
        }
        let units = |micros: i64, kind| 1000 * micros / calendar::nanos_per_unit(kind) as i64;
        for (count, unit) in self.amounts(interval, place)? {
            let (kind, size) = match (unit, datetime.kind) {
                (_, Type::Null) => break,
                (Unit::Months(size), kind) | (Unit::Days(size), kind @ Type::Date) => (kind, size),
                (Unit::Days(days), kind) => (kind, units(days * MICROS_PER_DAY, kind)),
                (Unit::Micros(micros), Type::Date) => (Type::TIMESTAMP, micros),
                (Unit::Micros(micros), kind) => (kind, units(micros, kind)),
            };
            let size = Expr::of_cell((if is_back { -size } else { size }).into(), Type::Integer);
            // In 64 bits, nanoseconds reach only 292 years.
            let size = match (unit, kind) {
                (Unit::Days(_) | Unit::Micros(_), Type::Timestamp { has_nanos: true, .. }) => {
                    self.cast(size, Type::Decimal(0))?
                }
                _ => size,
            };
            let args = vec![
                self.cast(datetime, kind)?,
                self.arithmetic(Arithmetic::Multiply, count, size)?,
            ];
            let op = if matches!(unit, Unit::Months(_)) {
                Op::AddMonths
            } else {
                Op::Arithmetic(Arithmetic::Add)
            };
            datetime = self.fold(Expr::new(op, args, kind));
            super::check_depth(datetime.depth)?;
        }
        Ok(datetime)
    }

    /// The parts of `INTERVAL '3' MONTH`, `INTERVAL (n) DAY` or `INTERVAL '1 year 2 days'`.
    fn amounts(&mut self, interval: &ast::Interval, place: Place<'_>) -> Result<Vec<(Expr, Unit)>> {
        if interval.last_field.is_some() {
            unsupported!("an INTERVAL with TO");
        }
        let field = interval.leading_field.as_ref().map(ToString::to_string);
        let words: Vec<String> = match (&*interval.value, field) {
            (
                ast::Expr::Value(ast::ValueWithSpan {
                    value: ast::Value::SingleQuotedString(text),
                    ..
                }),
                field,
            ) => text.split_whitespace().map(String::from).chain(field).collect(),
            (count, Some(field)) => match self.expression(count, place)? {
                count if count.kind == Type::Integer => return Ok(vec![(count, unit(&field)?)]),
                _ => Vec::new(),
            },
            _ => Vec::new(),
        };
        let (pairs, rest) = words.as_chunks();
        let is_whole = |[count, _]: &[String; 2]| count.parse::<i64>().is_ok();
        if pairs.is_empty() || !rest.is_empty() || !pairs.iter().all(is_whole) {
            refuse!(
                "an INTERVAL needs whole numbers with units, as in INTERVAL '3' MONTH or INTERVAL '1 day 2 hours'"
            );
        }
        pairs.iter().map(|[count, name]| Ok((number(count)?, unit(name)?))).collect()
    }
}
