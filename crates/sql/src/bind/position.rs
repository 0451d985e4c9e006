//! Where in its statement a refused feature is.
//!
//! The parser's own spans take a frame of the stack for each level of the tree, so these loop instead.

use alloc::format;

use sqlparser::ast::{self, Expr, ObjectName, SetExpr, TableFactor};
use sqlparser::tokenizer::Location;

use crate::Error;

impl Error {
    /// Adds the `position` to a refusal that has none yet.
    #[cold]
    pub(super) fn near(self, position: Option<Location>) -> Self {
        match (&self, position) {
            (Self::Unsupported(_), Some(position)) => {
                Self::Sql(format!("{self} {}", shown(position)))
            }
            _ => self,
        }
    }
}

pub(super) fn shown(Location { line, column }: Location) -> alloc::string::String {
    format!("(near line {line}, column {column})")
}

fn of_name(name: &ObjectName) -> Option<Location> {
    Some(name.0.first()?.as_ident()?.span.start)
}

/// That of its first name or literal.
pub(super) fn of_expression(mut syntax: &Expr) -> Option<Location> {
    loop {
        syntax = match syntax {
            Expr::Identifier(name) => return Some(name.span.start),
            Expr::CompoundIdentifier(names) => return Some(names.first()?.span.start),
            Expr::Value(value) | Expr::TypedString(ast::TypedString { value, .. }) => {
                return Some(value.span.start);
            }
            Expr::Function(call) => return of_name(&call.name),
            Expr::Case { case_token, .. } => return Some(case_token.0.span.start),
            Expr::Subquery(query) | Expr::Exists { subquery: query, .. } => return of_query(query),
            Expr::Tuple(items) | Expr::Array(ast::Array { elem: items, .. }) => items.first()?,
            Expr::Nested(first)
            | Expr::BinaryOp { left: first, .. }
            | Expr::AnyOp { left: first, .. }
            | Expr::AllOp { left: first, .. }
            | Expr::UnaryOp { expr: first, .. }
            | Expr::Cast { expr: first, .. }
            | Expr::Extract { expr: first, .. }
            | Expr::Between { expr: first, .. }
            | Expr::In { expr: first, .. }
            | Expr::Like { expr: first, .. }
            | Expr::ILike { expr: first, .. }
            | Expr::SimilarTo { expr: first, .. }
            | Expr::RLike { expr: first, .. }
            | Expr::Collate { expr: first, .. }
            | Expr::AtTimeZone { timestamp: first, .. }
            | Expr::CompoundFieldAccess { root: first, .. }
            | Expr::Interval(ast::Interval { value: first, .. }) => first,
            _ => return None,
        };
    }
}

/// That of its first `SELECT`.
pub(super) fn of_query(query: &ast::Query) -> Option<Location> {
    let mut body = &*query.body;
    loop {
        body = match body {
            SetExpr::Select(select) => return Some(select.select_token.0.span.start),
            SetExpr::Query(query) => &query.body,
            SetExpr::SetOperation { left, .. } => left,
            _ => return None,
        };
    }
}

pub(super) fn of_table(table: &TableFactor) -> Option<Location> {
    match table {
        TableFactor::Table { name, .. } => of_name(name),
        TableFactor::Derived { subquery, .. } => of_query(subquery),
        _ => None,
    }
}
