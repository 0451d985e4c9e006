//! Intervals, and arithmetic on time.

use alloc::string::ToString;
use alloc::vec::Vec;
use alloc::{format, vec};

use sealstone_columnar::{MAX_DIGITS, Type};
use sqlparser::ast;

use super::Binder;
use super::expression::Place;
use super::function::integer;
use super::typing::{is_number, quoted};
use crate::Result;
use crate::error::{refuse, unsupported};
use crate::expr::calendar::{self, MICROS_PER_DAY, Part, Unit};
use crate::expr::{Arithmetic, Expr, Op, interval};

impl Binder<'_> {
    /// The same cell as another type: an integer for a length of time or a timestamp, or the reverse.
    pub(super) fn retype(&self, value: Expr, kind: Type) -> Expr {
        self.fold(Expr::new(Op::Cast { digits: MAX_DIGITS }, vec![value], kind))
    }

    /// The interval or timestamp whose cell is nearest to `number`.
    pub(super) fn time_of(&self, number: Expr, kind: Type) -> Result<Expr> {
        Ok(self.retype(self.cast(number, Type::Integer)?, kind))
    }

    /// The parts of `INTERVAL '3' MONTH`, `INTERVAL (n) DAY` or `INTERVAL '1 year 2 days'`.
    fn amounts(&mut self, syntax: &ast::Interval, place: Place<'_>) -> Result<Vec<(Expr, Unit)>> {
        if syntax.last_field.is_some() {
            unsupported!("an INTERVAL with TO");
        }
        let count = self.expression(&syntax.value, place)?;
        let field = syntax.leading_field.as_ref().map(ToString::to_string).unwrap_or_default();
        if let Some(amounts) =
            quoted(&count).and_then(|text| interval::amounts(&format!("{text} {field}")))
        {
            let units = amounts.into_iter().zip([Unit::Months(1), Unit::Days(1), Unit::Micros(1)]);
            return Ok(units.filter_map(|(count, unit)| Some((integer(count?), unit))).collect());
        }
        match Part::named(&field).and_then(Part::unit) {
            Some(unit) if count.kind == Type::Integer => Ok(vec![(count, unit)]),
            _ => refuse!(
                "an INTERVAL needs numbers with units from years to microseconds, as in INTERVAL '3' MONTH or INTERVAL '1 day 2 hours'"
            ),
        }
    }

    /// An `INTERVAL` as a value.
    #[inline(never)]
    pub(super) fn interval(&mut self, syntax: &ast::Interval, place: Place<'_>) -> Result<Expr> {
        let amounts = self.amounts(syntax, place)?;
        let has_months = matches!(amounts[0].1, Unit::Months(_));
        if has_months && amounts.len() > 1 {
            unsupported!(
                "an INTERVAL of both months and smaller units, unless it is added or subtracted directly,"
            );
        }
        let mut sum = integer(0);
        for (count, unit) in amounts {
            let size = match unit {
                Unit::Days(days) => days * MICROS_PER_DAY,
                Unit::Months(size) | Unit::Micros(size) => size,
            };
            sum = self.arithmetic(
                Arithmetic::Add,
                sum,
                self.arithmetic(Arithmetic::Multiply, count, integer(size))?,
            )?;
        }
        Ok(self.retype(sum, Type::Interval { has_months }))
    }

    /// A date or timestamp, plus or minus an `INTERVAL`.
    #[inline(never)]
    pub(super) fn shift(
        &mut self,
        datetime: Expr,
        syntax: &ast::Interval,
        is_back: bool,
        place: Place<'_>,
    ) -> Result<Expr> {
        let amounts = self.amounts(syntax, place)?;
        amounts
            .into_iter()
            .try_fold(datetime, |datetime, amount| self.shift_by(datetime, amount, is_back))
    }

    fn shift_by(&self, datetime: Expr, (count, unit): (Expr, Unit), is_back: bool) -> Result<Expr> {
        let datetime = self.datetime("adding an INTERVAL", datetime)?;
        let units = |micros: i64, kind| 1000 * micros / calendar::nanos_per_unit(kind) as i64;
        let (kind, size) = match (unit, datetime.kind) {
            (_, Type::Null) => return Ok(datetime),
            (Unit::Months(size), kind) | (Unit::Days(size), kind @ Type::Date) => (kind, size),
            (Unit::Days(days), kind) => (kind, units(days * MICROS_PER_DAY, kind)),
            (Unit::Micros(micros), Type::Date) => (Type::TIMESTAMP, micros),
            (Unit::Micros(micros), kind) => (kind, units(micros, kind)),
        };
        let size = integer(if is_back { -size } else { size });
        // In 64 bits, nanoseconds reach only 292 years.
        let size = match (unit, kind) {
            (Unit::Days(_) | Unit::Micros(_), Type::Timestamp { has_nanos: true, .. }) => {
                self.cast(size, Type::Decimal(0))?
            }
            _ => size,
        };
        let args =
            vec![self.cast(datetime, kind)?, self.arithmetic(Arithmetic::Multiply, count, size)?];
        let op = match unit {
            Unit::Months(_) => Op::AddMonths,
            _ => Op::Arithmetic(Arithmetic::Add),
        };
        Ok(self.fold(Expr::new(op, args, kind)))
    }

    /// Arithmetic in which an operand is a timestamp or an interval.
    pub(super) fn time_arithmetic(&self, op: Arithmetic, left: Expr, right: Expr) -> Result<Expr> {
        use Arithmetic::{Add, Divide, Multiply, Subtract};
        let exactly =
            |args: [Expr; 2], kind| Ok(self.fold(Expr::new(Op::Arithmetic(op), args.into(), kind)));
        match (op, left.kind, right.kind) {
            (_, Type::Null, kind) | (_, kind, Type::Null) => Ok(Expr::null(kind)),
            (Add | Subtract, a, b) if a.is_interval() && a == b => exactly([left, right], a),
            (Add, a, b) if a.is_interval() && b.is_datetime() => {
                self.time_arithmetic(op, right, left)
            }
            (Multiply, a, b) if is_number(a) && b.is_interval() => {
                self.time_arithmetic(op, right, left)
            }
            (Add | Subtract, a, Type::Interval { has_months }) if a.is_datetime() => {
                let unit = if has_months { Unit::Months(1) } else { Unit::Micros(1) };
                self.shift_by(left, (self.retype(right, Type::Integer), unit), op == Subtract)
            }
            (Subtract, a, b) if a.is_datetime() && b.is_datetime() => exactly(
                [self.cast(left, Type::TIMESTAMP)?, self.cast(right, Type::TIMESTAMP)?],
                Type::DURATION,
            ),
            (Multiply, a, Type::Integer) if a.is_interval() => exactly([left, right], a),
            (Multiply | Divide, Type::DURATION, b) if is_number(b) => self.time_of(
                self.arithmetic(op, self.retype(left, Type::Integer), right)?,
                Type::DURATION,
            ),
            (_, a, b) => refuse!("there is no such arithmetic on {a} and {b}"),
        }
    }

    /// An interval of months as one that can be compared with `other`. A month then has 30 days.
    pub(super) fn comparable(&self, value: Expr, other: Type) -> Result<Expr> {
        if (value.kind, other) != (Type::MONTHS, Type::DURATION) {
            return Ok(value);
        }
        let months = self.retype(value, Type::Integer);
        self.time_of(
            self.arithmetic(Arithmetic::Multiply, months, integer(30 * MICROS_PER_DAY))?,
            other,
        )
    }
}
