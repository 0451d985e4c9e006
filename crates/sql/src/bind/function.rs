//! Functions of one row: those of the registry, and those that stand for other expressions.

use alloc::vec;
use alloc::vec::Vec;

use sealstone_columnar::cell::float_cell;
use sealstone_columnar::{MAX_DIGITS, Type};
use sqlparser::ast;

use super::call::Call;
use super::expression::Place;
use super::typing::{is_number, quoted};
use super::{Binder, regex};
use crate::Result;
use crate::error::{refuse, unsupported};
use crate::expr::calendar::{self, Part};
use crate::expr::function::{AGE, Parameter, Scalar, check_format};
use crate::expr::number::power_of_ten;
use crate::expr::{Arithmetic, Comparison, Expr, Op, interval};

/// Those that are neither in the registry nor parts of a date.
pub(super) const NAMES: &[&str] = &[
    "abs",
    "age",
    "coalesce",
    "concat",
    "concat_ws",
    "current_date",
    "current_timestamp",
    "date",
    "date_add",
    "date_part",
    "datepart",
    "greatest",
    "grouping",
    "if",
    "ifnull",
    "least",
    "mod",
    "now",
    "nullif",
    "pi",
    "round",
    "sign",
    "substring",
    "today",
];

pub(super) fn integer(value: i64) -> Expr {
    Expr::of_cell(value.into(), Type::Integer)
}

impl Binder<'_> {
    pub(super) fn function_call(
        &mut self,
        name: &str,
        args: &[&ast::Expr],
        place: Place<'_>,
    ) -> Result<Expr> {
        match (name, args) {
            ("date_part" | "datepart", [part, datetime]) => {
                let part = self.expression(part, place)?;
                let Some(part) = quoted(&part) else {
                    refuse!("{name} needs the name of a part in quotes, such as 'year'");
                };
                self.extract(part, datetime, place)
            }
            (_, [datetime]) if name == "epoch" || Part::named(name).is_some() => {
                self.extract(name, datetime, place)
            }
            ("grouping", _) if !place.takes_aggregates => {
                refuse!("GROUPING cannot be in {}", place.clause)
            }
            _ => {
                let args = self.arguments(args, place)?;
                self.function(name, args)
            }
        }
    }

    #[inline(never)]
    pub(super) fn function(&mut self, name: &str, mut args: Vec<Expr>) -> Result<Expr> {
        match (name, args.len()) {
            ("coalesce", 1..) | ("ifnull", 2) => {
                let args = self.unify(args, "COALESCE")?;
                let kind = args[0].kind;
                Ok(self.fold(Expr::new(Op::Coalesce, args, kind)))
            }
            ("nullif", 2) => {
                let (other, value) = (args.remove(1), self.copy(&args[0])?);
                let is_equal = self.compare(Comparison::EQUAL, value, other)?;
                self.choice(vec![is_equal], vec![Expr::null(Type::Null), args.remove(0)])
            }
            ("if", 3) => {
                let predicate = self.truth(args.remove(0), "if")?;
                self.choice(vec![predicate], args)
            }
            ("least" | "greatest", 1..) => {
                let wanted =
                    if name == "least" { Comparison::AT_MOST } else { Comparison::AT_LEAST };
                let args = self.unify(args, name)?;
                self.extreme(wanted, args)
            }
            ("concat", 1..) => self.concatenate(args, None),
            ("concat_ws", 2..) => {
                let separator = self.cast(args.remove(0), Type::Text)?;
                self.concatenate(args, Some(separator))
            }
            ("substring", 2 | 3) => self.substring(args),
            ("grouping", 1..=63) => Ok(Expr::new(Op::Grouping, args, Type::Integer)),
            ("current_date" | "today", 0) => self.now(name, Type::Date),
            ("current_timestamp" | "now", 0) => self.now(name, Type::TIMESTAMP),
            ("date", 1) => self.cast(args.remove(0), Type::Date),
            ("date_add", 2) => self.arithmetic(Arithmetic::Add, args.remove(0), args.remove(0)),
            ("age", _) => unsupported!("age, other than in EXTRACT of its years or months,"),
            ("strftime", 2) if quoted(&args[0]).is_some() && args[1].kind.is_datetime() => {
                args.reverse();
                self.function(name, args)
            }
            _ if regex::NAMES.contains(&name) => self.regex(name, args),
            ("pi", 0) => Ok(Expr::of_cell(float_cell(core::f64::consts::PI), Type::Float)),
            ("mod", 2) => self.arithmetic(Arithmetic::Remainder, args.remove(0), args.remove(0)),
            ("abs" | "sign" | "floor" | "ceil" | "ceiling" | "trunc", 1) | ("round", 1 | 2) => {
                let value = self.number(name, args.remove(0))?;
                self.of_number(name, value, args.pop())
            }
            (_, count) => match Scalar::named(name) {
                Some(function) => self.scalar(function, args),
                None => refuse!("{name} cannot take {count} arguments"),
            },
        }
    }

    /// `value`, if it is a number, as an argument of the function `name`.
    pub(super) fn number(&self, name: &str, value: Expr) -> Result<Expr> {
        match self.as_number(value)? {
            value if is_number(value.kind) => Ok(value),
            other => {
                refuse!("{name} needs a number, not {}; CAST it to a type of number", other.kind)
            }
        }
    }

    pub(super) fn scalar(&self, function: &'static Scalar, args: Vec<Expr>) -> Result<Expr> {
        let (name, most) = (function.names[0], function.parameters.len());
        if !(most - function.optional..=most).contains(&args.len()) {
            refuse!("{name} cannot take {} arguments", args.len());
        }
        let args = args.into_iter().zip(function.parameters);
        let args = args.map(|(arg, &parameter)| self.argument(name, arg, parameter));
        Ok(self.fold(Expr::new(Op::Call(function), args.collect::<Result<_>>()?, function.result)))
    }

    pub(super) fn argument(&self, name: &str, arg: Expr, parameter: Parameter) -> Result<Expr> {
        match (parameter, arg.kind) {
            (Parameter::Text, Type::Text | Type::Null) | (Parameter::Printed, _) => {
                self.cast(arg, Type::Text)
            }
            (Parameter::Text, kind) => refuse!("{name} needs text, not {kind}; CAST it AS TEXT"),
            (Parameter::Integer, _) => match self.as_number(arg)? {
                arg if matches!(arg.kind, Type::Integer | Type::Null) => Ok(arg),
                arg => refuse!("{name} needs an integer, not {}; CAST it AS INTEGER", arg.kind),
            },
            (Parameter::Float, _) => self.cast(self.number(name, arg)?, Type::Float),
            (Parameter::Timestamp, _) => self.cast(self.datetime(name, arg)?, Type::TIMESTAMP),
            (Parameter::Format, _) => {
                let format = self.argument(name, arg, Parameter::Text)?;
                quoted(&format).map_or(Ok(()), check_format).and(Ok(format))
            }
            (Parameter::Unit, _) => {
                let part = quoted(&arg).and_then(Part::named).filter(|part| part.unit().is_some());
                match Part::ALL.iter().position(|&(own, _)| Some(own) == part) {
                    Some(position) => Ok(integer(position as i64)),
                    None => refuse!("{name} needs a unit from 'year' to 'microsecond', in quotes"),
                }
            }
        }
    }

    pub(super) fn datetime(&self, name: &str, value: Expr) -> Result<Expr> {
        self.check_undoubted(&value)?;
        match quoted(&value).and_then(calendar::type_of) {
            Some(kind) => self.cast(value, kind),
            None if value.kind.is_datetime() || value.kind == Type::Null => Ok(value),
            None => {
                refuse!("{name} needs a date or timestamp, not {}; CAST it AS DATE", value.kind)
            }
        }
    }

    /// The functions whose result is exact if `value` is.
    fn of_number(&mut self, name: &str, value: Expr, places: Option<Expr>) -> Result<Expr> {
        let is_beyond = |this: &mut Self, side, limit: &Expr| {
            let (value, limit) = (this.copy(&value)?, this.copy(limit)?);
            this.compare(side, value, limit)
        };
        let zero = integer(0);
        match (name, value.kind) {
            ("abs", _) => {
                let (is_negative, copy) =
                    (is_beyond(self, Comparison::LESS, &zero)?, self.copy(&value)?);
                let negated = self.arithmetic(Arithmetic::Subtract, zero, copy)?;
                self.choice(vec![is_negative], vec![negated, value])
            }
            ("sign", _) => {
                let sides = [Comparison::LESS, Comparison::EQUAL, Comparison::GREATER];
                let tests = sides.into_iter().map(|side| is_beyond(self, side, &zero));
                let tests = tests.collect::<Result<_>>()?;
                self.choice(tests, vec![integer(-1), zero, integer(1), Expr::null(Type::Null)])
            }
            ("round", _) => self.round(value, places.unwrap_or(zero)),
            (_, Type::Real | Type::Float) => {
                self.scalar(Scalar::named(name).expect("it is in the registry"), vec![value])
            }
            (_, Type::Decimal(1..)) => {
                // Takes off the fraction, which has the sign of the value.
                let [first, second] = [self.copy(&value)?, self.copy(&value)?];
                let fraction = self.arithmetic(Arithmetic::Remainder, first, integer(1))?;
                let whole = self.arithmetic(Arithmetic::Subtract, second, fraction)?;
                let whole = self.cast(whole, Type::Decimal(0))?;
                let (side, step) = match name {
                    "trunc" => return Ok(whole),
                    "floor" => (Comparison::LESS, -1),
                    _ => (Comparison::GREATER, 1),
                };
                let is_beyond = is_beyond(self, side, &whole)?;
                let step = self.choice(vec![is_beyond], vec![integer(step), zero])?;
                self.arithmetic(Arithmetic::Add, whole, step)
            }
            _ => Ok(value),
        }
    }

    fn round(&self, value: Expr, places: Expr) -> Result<Expr> {
        let places = self.as_number(places)?;
        let signed = places.constant().filter(|_| places.kind == Type::Integer);
        let Some(places @ ..=MAX_DIGITS) =
            signed.and_then(|places| u8::try_from(places.unsigned_abs()).ok())
        else {
            refuse!("round needs a constant number of places, of at most {MAX_DIGITS}");
        };
        if signed < Some(0) {
            let (kind, size) = (value.kind, Expr::of_cell(power_of_ten(places), Type::Decimal(0)));
            let count = match kind.is_float() {
                true => self.arithmetic(Arithmetic::Divide, value, size.clone()),
                false => self.arithmetic(
                    Arithmetic::Multiply,
                    value,
                    Expr::of_cell(1, Type::Decimal(places)),
                ),
            };
            let rounded =
                self.arithmetic(Arithmetic::Multiply, self.round(count?, integer(0))?, size)?;
            return if kind == Type::Integer { self.cast(rounded, kind) } else { Ok(rounded) };
        }
        match value.kind {
            Type::Real | Type::Float => {
                Ok(self.fold(Expr::new(Op::Round(places), vec![value], Type::Float)))
            }
            Type::Decimal(scale) => self.cast(value, Type::Decimal(scale.min(places))),
            _ => Ok(value),
        }
    }

    /// The one of `values` that is `wanted` of all others that are not NULL. Each choice copies its
    /// operands, so they form a balanced tree.
    fn extreme(&mut self, wanted: Comparison, mut values: Vec<Expr>) -> Result<Expr> {
        if values.len() == 1 {
            return Ok(values.remove(0));
        }
        let later = values.split_off(values.len() / 2);
        let (first, second) = (self.extreme(wanted, values)?, self.extreme(wanted, later)?);
        let sides = [self.copy(&first)?, self.copy(&second)?];
        let tested = self.copy(&second)?;
        let is_alone = self.fold(Expr::test(Op::IsNull, vec![tested]));
        let [left, right] = sides;
        let wins = self.fold(Expr::connect(Op::Or, [is_alone, self.compare(wanted, left, right)?]));
        self.choice(vec![wins], vec![first, second])
    }

    /// The text of those `parts` that are not NULL, with any `separator` between them.
    fn concatenate(&mut self, parts: Vec<Expr>, separator: Option<Expr>) -> Result<Expr> {
        let mut all = None;
        for mut part in parts {
            if let Some(separator) = &separator {
                let separator = self.copy(separator)?;
                part = self.function("||", vec![separator, part])?;
            }
            let part =
                self.function("coalesce", vec![self.cast(part, Type::Text)?, Expr::of_text(&[])])?;
            let longer = match all {
                Some(all) => self.function("||", vec![all, part])?,
                None => part,
            };
            super::check_depth(longer.depth)?;
            all = Some(longer);
        }
        let all = all.expect("there is a part");
        let Some(separator) = separator else { return Ok(all) };
        // The first part has got one too.
        let length = self.function("length", vec![separator])?;
        let start = self.arithmetic(Arithmetic::Add, length, integer(1))?;
        self.substring(vec![all, start])
    }

    fn substring(&self, mut args: Vec<Expr>) -> Result<Expr> {
        args.resize(3, integer(i64::MAX));
        let args = args.into_iter().zip([Parameter::Text, Parameter::Integer, Parameter::Integer]);
        let args = args.map(|(arg, parameter)| self.argument("SUBSTRING", arg, parameter));
        Ok(self.fold(Expr::new(Op::Substring, args.collect::<Result<_>>()?, Type::Text)))
    }

    pub(super) fn extract(
        &mut self,
        name: &str,
        time: &ast::Expr,
        place: Place<'_>,
    ) -> Result<Expr> {
        let part = Part::named(name);
        let time = match time {
            ast::Expr::Function(call)
                if matches!(part, Some(Part::Year | Part::Month))
                    && let call = Call::of(call)?
                    && call.name == "age" =>
            {
                let mut ends = self.arguments(&call.args, place)?;
                if ends.len() == 1 {
                    ends.insert(0, self.now("age of one date", Type::Date)?);
                }
                self.scalar(&AGE, ends)?
            }
            _ => self.expression(time, place)?,
        };
        let time = match (part, time.kind) {
            (None, _) if !name.eq_ignore_ascii_case("epoch") => unsupported!("EXTRACT of {name}"),
            (None, Type::DURATION) => {
                return self.arithmetic(
                    Arithmetic::Divide,
                    self.retype(time, Type::Integer),
                    integer(1_000_000),
                );
            }
            (Some(part), kind)
                if kind.is_interval() && interval::extract(part, 0, kind).is_some() =>
            {
                time
            }
            _ => self.datetime(name, time)?,
        };
        match part {
            Some(part) => Ok(self.fold(Expr::new(Op::Extract(part), vec![time], Type::Integer))),
            None => self.function("epoch", vec![time]),
        }
    }
}
