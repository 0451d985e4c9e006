//! Functions and aggregates.

use alloc::vec;
use alloc::vec::Vec;

use sealstone_columnar::{MAX_DIGITS, Type};
use sqlparser::ast::{
    self, DateTimeField, DuplicateTreatment, FunctionArg, FunctionArgExpr, FunctionArguments,
};

use super::Binder;
use super::expression::Place;
use super::grouping::sum_type;
use super::scope::plain;
use super::select::refuse_any;
use crate::Result;
use crate::error::{refuse, unsupported};
use crate::expr::calendar::Part;
use crate::expr::{Arithmetic, Comparison, Expr, Function, Op};

impl Binder<'_> {
    #[inline(never)]
    pub(super) fn call(&mut self, call: &ast::Function, place: Place<'_>) -> Result<Expr> {
        refuse_any([
            (call.over.is_some(), "a window function (OVER)"),
            (call.filter.is_some(), "FILTER"),
            (!call.within_group.is_empty(), "WITHIN GROUP"),
            (call.null_treatment.is_some(), "IGNORE NULLS"),
            (call.parameters != FunctionArguments::None, "a function with parameters"),
        ])?;
        let name = plain(&call.name)?.value.to_lowercase();
        let aggregate = match &*name {
            "count" => Some(Function::Count),
            "sum" => Some(Function::Sum),
            "avg" => Some(Function::Average),
            "min" => Some(Function::Min),
            "max" => Some(Function::Max),
            "coalesce" | "nullif" | "abs" | "round" => None,
            _ => unsupported!("the function {name}"),
        };
        let list = match &call.args {
            FunctionArguments::List(list) if list.clauses.is_empty() => list,
            _ => unsupported!("this way of calling {name}"),
        };
        let is_distinct = list.duplicate_treatment == Some(DuplicateTreatment::Distinct);
        if aggregate.is_some() && !place.takes_aggregates {
            refuse!("the aggregate {name} cannot be in {}", place.clause);
        }
        let is_star = matches!(list.args[..], [FunctionArg::Unnamed(FunctionArgExpr::Wildcard)]);
        if aggregate == Some(Function::Count) && is_star && !is_distinct {
            return Ok(Expr::new(
                Op::Aggregate { function: Function::Count, is_distinct },
                vec![],
                Type::Integer,
            ));
        }
        let place = if aggregate.is_some() {
            Place { clause: "an aggregate", takes_aggregates: false, ..place }
        } else {
            place
        };
        let args = list.args.iter().map(|arg| match arg {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(arg)) => self.expression(arg, place),
            _ => unsupported!("this kind of argument of {name}"),
        });
        let mut args = args.collect::<Result<Vec<_>>>()?;
        if matches!(&*name, "sum" | "avg" | "abs" | "round") {
            args = args.into_iter().map(|arg| self.as_number(arg)).collect::<Result<_>>()?;
        }
        if matches!(aggregate, Some(Function::Min | Function::Max)) {
            args.iter().try_for_each(|arg| self.check_undoubted(arg))?;
        }
        if aggregate.is_some() && args.iter().any(|arg| place.is_outer(arg)) {
            unsupported!("an aggregate of only the columns of an outer query");
        }
        match aggregate {
            Some(function) => aggregate_of(function, is_distinct, &name, args),
            None if is_distinct => refuse!("DISTINCT belongs in an aggregate, not in {name}"),
            None => self.function(&name, args),
        }
    }

    fn function(&mut self, name: &str, mut args: Vec<Expr>) -> Result<Expr> {
        let is_number = args.first().is_some_and(|first| is_number(first.kind));
        match (name, args.len()) {
            ("coalesce", 1..) => {
                let args = self.unify(args, "COALESCE")?;
                let kind = args[0].kind;
                Ok(self.fold(Expr::new(Op::Coalesce, args, kind)))
            }
            ("nullif", 2) => {
                let (other, value) = (args.remove(1), self.copy(&args[0])?);
                let is_equal = self.compare(Comparison::EQUAL, value, other)?;
                self.choice(vec![is_equal], vec![Expr::null(Type::Null), args.remove(0)])
            }
            ("abs", 1) if is_number => {
                let zero = Expr::of_cell(0, Type::Integer);
                let [tested, negated] = [self.copy(&args[0])?, self.copy(&args[0])?];
                let is_negative = self.compare(Comparison::LESS, tested, zero.clone())?;
                self.choice(
                    vec![is_negative],
                    vec![self.arithmetic(Arithmetic::Subtract, zero, negated)?, args.remove(0)],
                )
            }
            ("round", 1 | 2) if is_number => {
                let places = args.get(1).map_or(Some(0), |places| {
                    places.constant().filter(|_| places.kind == Type::Integer)
                });
                let Some(places @ ..=MAX_DIGITS) =
                    places.and_then(|places| u8::try_from(places).ok())
                else {
                    refuse!("round needs a constant number of places, from 0 to {MAX_DIGITS}");
                };
                let value = args.remove(0);
                match value.kind {
                    Type::Real | Type::Float => {
                        Ok(self.fold(Expr::new(Op::Round(places), vec![value], Type::Float)))
                    }
                    Type::Decimal(scale) => self.cast(value, Type::Decimal(scale.min(places))),
                    _ => Ok(value),
                }
            }
            ("abs", 1) | ("round", 1 | 2) => refuse!("{name} needs a number, not {}", args[0].kind),
            (_, count) => refuse!("{name} cannot take {count} arguments"),
        }
    }

    pub(super) fn substring(
        &mut self,
        text: &ast::Expr,
        bounds: [Option<&ast::Expr>; 2],
        place: Place<'_>,
    ) -> Result<Expr> {
        let text = self.expression(text, place)?;
        if !matches!(text.kind, Type::Text | Type::Null) {
            refuse!("SUBSTRING needs text, not {}; CAST it AS TEXT", text.kind);
        }
        let mut args = vec![self.cast(text, Type::Text)?];
        for (bound, default) in bounds.into_iter().zip([1, i64::MAX]) {
            let bound = match bound {
                Some(bound) => self.expression(bound, place)?,
                None => Expr::of_cell(default.into(), Type::Integer),
            };
            if !matches!(bound.kind, Type::Integer | Type::Null) {
                refuse!("SUBSTRING needs integers for its start and length, not {}", bound.kind);
            }
            args.push(bound);
        }
        Ok(self.fold(Expr::new(Op::Substring, args, Type::Text)))
    }

    pub(super) fn extract(
        &mut self,
        field: &DateTimeField,
        datetime: &ast::Expr,
        place: Place<'_>,
    ) -> Result<Expr> {
        use DateTimeField::*;
        let part = match field {
            Year | Years => Part::Year,
            Quarter => Part::Quarter,
            Month | Months => Part::Month,
            Week(None) | Weeks | IsoWeek => Part::Week,
            Day | Days => Part::Day,
            Dow => Part::DayOfWeek,
            Doy | DayOfYear => Part::DayOfYear,
            Hour | Hours => Part::Hour,
            Minute | Minutes => Part::Minute,
            Second | Seconds => Part::Second,
            _ => unsupported!("EXTRACT of {field}"),
        };
        let datetime = self.expression(datetime, place)?;
        self.check_undoubted(&datetime)?;
        if !matches!(datetime.kind, Type::Date | Type::Timestamp { .. } | Type::Null) {
            refuse!("EXTRACT needs a date or timestamp, not {}; CAST it AS DATE", datetime.kind);
        }
        Ok(self.fold(Expr::new(Op::Extract(part), vec![datetime], Type::Integer)))
    }
}

fn is_number(kind: Type) -> bool {
    matches!(kind, Type::Integer | Type::Decimal(_) | Type::Real | Type::Float | Type::Null)
}

fn aggregate_of(
    function: Function,
    is_distinct: bool,
    name: &str,
    args: Vec<Expr>,
) -> Result<Expr> {
    let [input] = &args[..] else { refuse!("{name} takes one argument, not {}", args.len()) };
    let kind = match function {
        Function::Count | Function::Total => Type::Integer,
        Function::Min | Function::Max => input.kind,
        _ if !is_number(input.kind) => {
            refuse!("{name} needs numbers, not {}; CAST them to a type of number", input.kind)
        }
        Function::Sum => sum_type(input.kind),
        Function::Average => Type::Float,
    };
    let is_distinct = is_distinct && !matches!(function, Function::Min | Function::Max);
    Ok(Expr::new(Op::Aggregate { function, is_distinct }, args, kind))
}
