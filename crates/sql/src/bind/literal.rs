//! Literals, and the names of types.

use alloc::vec;

use sealstone_columnar::cell::{fits, float_cell};
use sealstone_columnar::{MAX_DIGITS, Type};
use sqlparser::ast::{self, DataType, ExactNumberInfo};

use super::Binder;
use super::typing::quoted;
use crate::Result;
use crate::error::{refuse, unsupported};
use crate::expr::number::parse_exact;
use crate::expr::{Expr, Op, calendar, cast, interval};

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

impl Binder<'_> {
    pub(super) fn literal(&mut self, value: &ast::Value) -> Result<Expr> {
        match value {
            ast::Value::Number(digits, _) => number(digits),
            ast::Value::SingleQuotedString(text) => Ok(Expr::of_text(text.as_bytes())),
            ast::Value::Boolean(truth) => Ok(Expr::of_cell((*truth).into(), Type::Boolean)),
            ast::Value::Null => Ok(Expr::null(Type::Null)),
            ast::Value::Placeholder(name) => self.parameter(name),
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
                    // As in DuckDB.
                    ExactNumberInfo::None => (18, 3),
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
            Text | Varchar(_) | CharacterVarying(_) | String(None) => Type::Text,
            Bool | Boolean => Type::Boolean,
            Date => Type::Date,
            Timestamp(None, _) | Datetime(None) => {
                // No digit of a timestamp is dropped.
                let own = quoted(&expr).and_then(calendar::type_of).unwrap_or(expr.kind);
                let has_nanos = matches!(own, Type::Timestamp { has_nanos: true, .. });
                Type::Timestamp { has_nanos, is_utc: false }
            }
            Interval { fields: None, precision: None } => {
                let has_months =
                    quoted(&expr).and_then(|text| interval::parse(text, Type::MONTHS)).is_some();
                Type::Interval { has_months: has_months || expr.kind == Type::MONTHS }
            }
            Array(_) => unsupported!("an array"),
            _ => unsupported!("the type {name}"),
        };
        if is_attempt && kind != Type::Text && cast::is_possible(expr.kind, kind) {
            return Ok(self.fold(Expr::new(Op::TryCast { digits: max_digits }, vec![expr], kind)));
        }
        self.cast_within(expr, kind, max_digits)
    }
}
