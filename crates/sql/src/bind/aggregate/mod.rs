//! Aggregates, of groups or of windows.
//!
//! The engine keeps only counts, sums and extremes for a group. A mean or a variance is a formula of
//! those. What needs all values in order, such as a median, is a window function over the group.

mod moments;
mod ordered;

use alloc::vec;
use alloc::vec::Vec;

use sealstone_columnar::Type;
use sealstone_columnar::cell::float_cell;
use sqlparser::ast;

use super::Binder;
use super::call::Call;
use super::expression::Place;
use super::function::integer;
use super::window::Specification;
use crate::Result;
use crate::error::{refuse, unsupported};
use crate::expr::function::Parameter;
use crate::expr::window::WindowFunction;
use crate::expr::{Arithmetic, Comparison, Expr, Function, Op};
use crate::plan::SortKey;

pub(super) const NAMES: &[&str] = &[
    "any_value",
    "arg_max",
    "arg_min",
    "avg",
    "bool_and",
    "bool_or",
    "corr",
    "count",
    "count_if",
    "covar_pop",
    "covar_samp",
    "every",
    "first",
    "last",
    "max",
    "max_by",
    "mean",
    "median",
    "min",
    "min_by",
    "mode",
    "percentile_cont",
    "percentile_disc",
    "quantile",
    "quantile_cont",
    "quantile_disc",
    "regr_intercept",
    "regr_slope",
    "stddev",
    "stddev_pop",
    "stddev_samp",
    "string_agg",
    "sum",
    "var_pop",
    "var_samp",
    "variance",
];

/// The rows that an aggregate is of.
struct Rows {
    /// `None` for a group.
    window: Option<Specification>,
    filter: Option<Expr>,
    is_distinct: bool,
}

fn float(value: f64) -> Expr {
    Expr::of_cell(float_cell(value), Type::Float)
}

impl Binder<'_> {
    #[inline(never)]
    pub(super) fn aggregate_call(&mut self, call: &Call<'_>, place: Place<'_>) -> Result<Expr> {
        let name = match &*call.name {
            "mean" => "avg",
            "quantile" => "quantile_disc",
            name => name,
        };
        if !place.takes_aggregates && call.over.is_none() {
            refuse!("the aggregate {name} cannot be in {}", place.clause);
        }
        let window = call.over.map(|over| self.specification(over, place)).transpose()?;
        let place = match window {
            Some(_) => place.in_window(),
            None => place.in_aggregate(),
        };
        let mut args = match call.args[..] {
            [ast::Expr::Tuple(row)] if name == "count" => vec![self.row_as_text(row, place)?],
            _ => self.arguments(&call.args, place)?,
        };
        let order = self.sort_keys(call.order.iter().chain(call.within_group), place)?;
        let filter = call.filter.map(|filter| self.expression(filter, place)).transpose()?;
        let filter = filter.map(|filter| self.truth(filter, "FILTER")).transpose()?;
        let all = || args.iter().chain(order.iter().map(|key| &key.expr)).chain(&filter);
        let is_outer = all().any(|arg| place.is_outer(arg))
            && all().all(|arg| place.is_outer(arg) || !arg.reads(|_| true));
        if window.is_none() && is_outer {
            unsupported!("an aggregate of only the columns of an outer query");
        }

        let rows = &Rows { window, filter, is_distinct: call.is_distinct };
        match (name, args.len(), call.within_group.len()) {
            ("percentile_cont" | "percentile_disc", 1, 1) if call.order.is_empty() => {
                self.percentile(name, order[0].clone(), args.remove(0), rows)
            }
            ("percentile_cont" | "percentile_disc", ..) => {
                refuse!("{name} needs a fraction, and then WITHIN GROUP (ORDER BY value)")
            }
            ("mode", 0, 1) if call.order.is_empty() => self.mode(order[0].clone(), rows),
            (.., 1..) => refuse!("{name} takes no WITHIN GROUP"),
            ("string_agg", 1 | 2, _) => self.string_agg(args, order, rows),
            ("first" | "last", 1, _) => self.first(name, args.remove(0), order, rows),
            _ if !order.is_empty() => unsupported!("ORDER BY in {name}"),
            _ => self.aggregate_of(name, args, rows),
        }
    }

    fn aggregate_of(&mut self, name: &str, mut args: Vec<Expr>, rows: &Rows) -> Result<Expr> {
        match (name, args.len()) {
            ("count", 0 | 1) => self.basic(Function::Count, args.pop(), rows),
            ("count_if", 1) => {
                let input = self.only_if(self.truth(args.remove(0), name)?, integer(1));
                self.basic(Function::Count, Some(input), rows)
            }
            ("sum" | "avg", 1) if args[0].kind == Type::DURATION => {
                let micros = self.retype(args.remove(0), Type::Integer);
                let result = self.aggregate_of(name, vec![micros], rows)?;
                self.time_of(result, Type::DURATION)
            }
            ("sum", 1) if args[0].kind == Type::Boolean => {
                self.basic(Function::Sum, Some(self.cast(args.remove(0), Type::Integer)?), rows)
            }
            ("mode", 1) => self.mode(SortKey::ascending(args.remove(0)), rows),
            ("sum", 1) => self.basic(Function::Sum, Some(self.number(name, args.remove(0))?), rows),
            ("avg", 1) => {
                let input = self.number(name, args.remove(0))?;
                let copy = self.copy(&input)?;
                let sum = self.basic(Function::Sum, Some(copy), rows)?;
                let count = self.basic(Function::Count, Some(input), rows)?;
                self.arithmetic(Arithmetic::Divide, self.cast(sum, Type::Float)?, count)
            }
            ("min" | "max" | "any_value" | "bool_and" | "every" | "bool_or", 1) => {
                let input = match name {
                    "min" | "max" => self.check_undoubted(&args[0]).map(|()| args.remove(0))?,
                    "any_value" => args.remove(0),
                    _ => self.truth(args.remove(0), name)?,
                };
                let is_max = matches!(name, "max" | "bool_or");
                self.basic(if is_max { Function::Max } else { Function::Min }, Some(input), rows)
            }
            ("median", 1) | ("quantile_cont" | "quantile_disc", 2) => {
                let key = SortKey::ascending(args.remove(0));
                self.check_undoubted(&key.expr)?;
                self.percentile(name, key, args.pop().unwrap_or(float(0.5)), rows)
            }
            ("arg_min" | "min_by" | "arg_max" | "max_by", 2) => {
                let (expr, is_descending) = (args.remove(1), name.contains("max"));
                self.check_undoubted(&expr)?;
                let has_key = self.copy(&expr)?.not_null();
                let value = self.kept(self.only_if(has_key, args.remove(0)), rows)?;
                let order = vec![SortKey { expr, is_descending, nulls_first: false }];
                self.in_order(name, WindowFunction::FirstKnown, vec![value], order, rows)
            }
            ("variance" | "var_samp" | "var_pop" | "stddev" | "stddev_samp" | "stddev_pop", 1) => {
                let value = self.argument(name, args.remove(0), Parameter::Float)?;
                let value = self.kept(value, rows)?;
                let variance = self.covariance([&value; 2], name.ends_with("pop"), &rows.all())?;
                if name.starts_with("var") {
                    Ok(variance)
                } else {
                    self.function("sqrt", vec![variance])
                }
            }
            ("corr" | "covar_pop" | "covar_samp" | "regr_intercept" | "regr_slope", 2)
                if rows.is_distinct =>
            {
                unsupported!("DISTINCT in {name}")
            }
            ("corr" | "covar_pop" | "covar_samp" | "regr_intercept" | "regr_slope", 2) => {
                self.of_pairs(name, args, rows)
            }
            (_, count) => refuse!("{name} cannot take {count} arguments"),
        }
    }

    /// One that the engine has. Without an input, it counts rows.
    fn basic(&mut self, function: Function, input: Option<Expr>, rows: &Rows) -> Result<Expr> {
        let kind = match (function, input.as_ref().map(|input| input.kind)) {
            (Function::Count, _) | (_, None) => Type::Integer,
            // Integers are summed to 38 digits, and floats in 64 bits.
            (Function::Sum, Some(Type::Integer)) => Type::Decimal(0),
            (Function::Sum, Some(Type::Real)) => Type::Float,
            (_, Some(kind)) => kind,
        };
        let is_distinct = rows.is_distinct && !matches!(function, Function::Min | Function::Max);
        if let Some(window) = &rows.window {
            let input = input.unwrap_or(integer(1));
            let input =
                if is_distinct { self.kept(input, rows) } else { self.filtered(input, rows) }?;
            return self.over(WindowFunction::Aggregate(function), vec![input], kind, window);
        }
        let input = input.or(rows.filter.as_ref().map(|_| integer(1)));
        let input = input.map(|input| self.filtered(input, rows)).transpose()?;
        Ok(Expr::new(Op::Aggregate { function, is_distinct }, Vec::from_iter(input), kind))
    }

    /// `value`, or NULL in a row that `FILTER` leaves out.
    fn filtered(&mut self, value: Expr, rows: &Rows) -> Result<Expr> {
        let Some(filter) = &rows.filter else { return Ok(value) };
        let filter = self.copy(filter)?;
        Ok(self.only_if(filter, value))
    }

    /// The same, and NULL also in a row that `DISTINCT` leaves out.
    fn kept(&mut self, value: Expr, rows: &Rows) -> Result<Expr> {
        let value = self.filtered(value, rows)?;
        if !rows.is_distinct {
            return Ok(value);
        }
        // A frame that starts with its partition has a value just if it has the first copy.
        let mut equal = match &rows.window {
            Some(window) if window.is_cumulative() && !window.is_whole() => window.without_frame(),
            _ => self.whole("DISTINCT", rows)?,
        };
        equal.partition.push(self.copy(&value)?);
        let number = self.over(WindowFunction::RowNumber, Vec::new(), Type::Integer, &equal)?;
        Ok(self.only_if(self.compare(Comparison::EQUAL, number, integer(1))?, value))
    }

    /// A window of all `rows`, in no order.
    fn whole(&self, name: &str, rows: &Rows) -> Result<Specification> {
        match &rows.window {
            Some(window) if !window.is_whole() => unsupported!("{name} over a frame that moves"),
            Some(window) => Ok(Specification::of_partitions(window.partition.clone())),
            None => Ok(Specification::of_groups()),
        }
    }
}

impl Rows {
    /// The same window or group, with no row left out.
    fn all(&self) -> Self {
        Self { window: self.window.clone(), filter: None, is_distinct: false }
    }
}
