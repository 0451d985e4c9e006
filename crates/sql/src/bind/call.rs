//! Takes a call apart, and finds out what kind of function it is of.

use alloc::string::String;
use alloc::vec::Vec;

use sqlparser::ast::{
    self, DuplicateTreatment, FunctionArg, FunctionArgExpr, FunctionArgumentClause,
    FunctionArguments, NullTreatment, OrderByExpr,
};

use super::expression::Place;
use super::scope::{nearest, plain};
use super::select::refuse_any;
use super::{Binder, aggregate, function, position, regex, window};
use crate::Result;
use crate::error::{refuse, unsupported};
use crate::expr::Expr;
use crate::expr::calendar::Part;
use crate::expr::function::Scalar;

/// The name of every function that a statement can call.
pub fn function_names() -> impl Iterator<Item = &'static str> + Clone {
    let scalars = Scalar::all().map(|function| function.names);
    let parts = Part::ALL.iter().map(|&(_, names)| names);
    let others = [function::NAMES, regex::NAMES, aggregate::NAMES, window::NAMES];
    scalars.chain(parts).chain(others).flatten().copied()
}

/// The syntax of a call.
pub(super) struct Call<'a> {
    /// In lower case.
    pub(super) name: String,
    /// None for `*`.
    pub(super) args: Vec<&'a ast::Expr>,
    pub(super) is_distinct: bool,
    pub(super) ignores_nulls: bool,
    /// From `ORDER BY` among the arguments.
    pub(super) order: &'a [OrderByExpr],
    pub(super) within_group: &'a [OrderByExpr],
    pub(super) filter: Option<&'a ast::Expr>,
    pub(super) over: Option<&'a ast::WindowType>,
}

impl<'a> Call<'a> {
    pub(super) fn of(syntax: &'a ast::Function) -> Result<Self> {
        let written = plain(&syntax.name)?;
        let name = written.value.to_lowercase();
        if !function_names().any(|known| known == name) {
            match nearest(&name, function_names()) {
                Some(near) => {
                    let position = position::shown(written.span.start);
                    refuse!("the function {name} is not supported {position}; did you mean {near}?")
                }
                None => unsupported!("the function {name}"),
            }
        }
        let (args, clauses, treatment) = match (&syntax.parameters, &syntax.args) {
            (FunctionArguments::None, FunctionArguments::List(list)) => {
                (&*list.args, &*list.clauses, list.duplicate_treatment)
            }
            // As in `current_date`.
            (FunctionArguments::None, FunctionArguments::None) => Default::default(),
            _ => unsupported!("this way of calling {name}"),
        };
        let mut call = Self {
            name,
            args: Vec::new(),
            is_distinct: treatment == Some(DuplicateTreatment::Distinct),
            ignores_nulls: syntax.null_treatment == Some(NullTreatment::IgnoreNulls),
            order: &[],
            within_group: &syntax.within_group,
            filter: syntax.filter.as_deref(),
            over: syntax.over.as_ref(),
        };
        for clause in clauses {
            match clause {
                FunctionArgumentClause::OrderBy(order) => call.order = order,
                FunctionArgumentClause::IgnoreOrRespectNulls(treatment) => {
                    call.ignores_nulls = *treatment == NullTreatment::IgnoreNulls;
                }
                _ => unsupported!("this way of calling {}", call.name),
            }
        }
        for arg in args {
            match arg {
                FunctionArg::Unnamed(FunctionArgExpr::Expr(arg)) => call.args.push(arg),
                FunctionArg::Unnamed(FunctionArgExpr::Wildcard)
                    if call.name == "count" && args.len() == 1 && !call.is_distinct => {}
                _ => unsupported!("this kind of argument of {}", call.name),
            }
        }
        Ok(call)
    }

    /// Refuses what only an aggregate can have.
    pub(super) fn check_plain(&self) -> Result<()> {
        let clauses = [
            (self.is_distinct, "DISTINCT"),
            (!self.order.is_empty(), "ORDER BY"),
            (!self.within_group.is_empty(), "WITHIN GROUP"),
            (self.filter.is_some(), "FILTER"),
        ];
        match clauses.iter().find(|(is_there, _)| *is_there) {
            Some((_, clause)) => refuse!("{clause} belongs in an aggregate, not in {}", self.name),
            None => Ok(()),
        }
    }
}

impl Binder<'_> {
    #[inline(never)]
    pub(super) fn call(&mut self, syntax: &ast::Function, place: Place<'_>) -> Result<Expr> {
        let call = Call::of(syntax)?;
        let takes_nulls = !matches!(&*call.name, "first_value" | "last_value");
        refuse_any([(call.ignores_nulls && takes_nulls, "IGNORE NULLS in this function")])?;
        if aggregate::NAMES.contains(&&*call.name) {
            return self.aggregate_call(&call, place);
        }
        call.check_plain()?;
        match (window::NAMES.contains(&&*call.name), call.over) {
            (true, Some(over)) => self.window_call(&call, over, place),
            (true, None) => refuse!("{} needs OVER, with its window", call.name),
            (false, Some(_)) => refuse!("{} is no window function, and takes no OVER", call.name),
            (false, None) => self.function_call(&call.name, &call.args, place),
        }
    }

    pub(super) fn arguments(&mut self, args: &[&ast::Expr], place: Place<'_>) -> Result<Vec<Expr>> {
        args.iter().map(|arg| self.expression(arg, place)).collect()
    }
}
