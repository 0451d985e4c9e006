//! Text such as `007` that is a number, or a date, only where a statement needs one.

use alloc::vec::Vec;

use sealstone_protocol::sql::Type;

use super::{Binder, Source};
use crate::expr::{Expr, Op};
use crate::{Error, Result};

fn is_ordered(expr: &Expr) -> bool {
    !matches!(expr.kind, Type::Text | Type::Null | Type::Boolean)
}

impl Binder<'_> {
    /// The reading of `expr`, if it is a column that has one, and otherwise `expr`.
    pub(super) fn as_value(&self, expr: Expr) -> Result<Expr> {
        let Op::Column { source, column } = expr.op else { return Ok(expr) };
        let Source::Table { table, .. } = self.sources[source] else { return Ok(expr) };
        let mut columns = self.schemas[table].columns.iter().enumerate();
        match columns.find(|(_, other)| other.reading_of == Some(column)) {
            Some((reading, other)) => {
                Ok(Expr::column(source, reading, other.kind.map_err(|why| Error::Sql(why.into()))?))
            }
            None => Ok(expr),
        }
    }

    /// The readings of `exprs`, if one of them is a number or a date. Unless they are to be put in
    /// order, that one must be a constant: keys `01001` and `1001` are not equal.
    pub(super) fn as_values(&self, exprs: Vec<Expr>, are_ordered: bool) -> Result<Vec<Expr>> {
        if !exprs.iter().any(|expr| is_ordered(expr) && (are_ordered || expr.sources == 0)) {
            return Ok(exprs);
        }
        exprs.into_iter().map(|expr| self.as_value(expr)).collect()
    }
}
