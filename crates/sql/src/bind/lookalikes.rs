//! Columns of text that look like numbers or dates.
//!
//! Text such as `007` is a number only where a statement needs one. Text whose meaning is in doubt, such
//! as numbers among which is an `NA`, can be shown, grouped and matched, and is otherwise refused.

use alloc::vec::Vec;

use sealstone_columnar::Type;
use sealstone_protocol::sql::ColumnInfo;

use super::typing::quoted;
use super::{Binder, literal};
use crate::expr::{Expr, calendar};
use crate::{Error, Result};

fn is_number_or_date(expr: &Expr) -> bool {
    !matches!(expr.kind, Type::Text | Type::Null | Type::Boolean)
}

impl<'a> Binder<'a> {
    /// The column of a table that `expr` is, perhaps through subqueries.
    pub(super) fn origin(&self, expr: &Expr) -> Option<&'a ColumnInfo<()>> {
        self.origins.get(&expr.as_column()?).copied()
    }

    /// Fails if `expr` is text whose meaning is in doubt.
    pub(super) fn check_undoubted(&self, expr: &Expr) -> Result<()> {
        let doubt = self.origin(expr).and_then(|column| column.doubt.as_deref());
        doubt.map_or(Ok(()), |doubt| Err(Error::Sql(doubt.into())))
    }

    /// `expr`, for a place that needs a number.
    pub(super) fn as_number(&self, expr: Expr) -> Result<Expr> {
        match quoted(&expr).and_then(|text| literal::number(text).ok()) {
            Some(number) => Ok(number),
            None => self.column_as_number(expr),
        }
    }

    fn column_as_number(&self, expr: Expr) -> Result<Expr> {
        match self.origin(&expr).and_then(|column| column.number) {
            Some(kind) => self.cast(expr, kind),
            None => self.check_undoubted(&expr).and(Ok(expr)),
        }
    }

    /// The sides of `<` and its kin.
    pub(super) fn for_order(&self, sides: [Expr; 2]) -> Result<[Expr; 2]> {
        if sides.iter().any(is_number_or_date) {
            let [left, right] = sides.map(|side| self.column_as_number(side));
            return Ok([left?, right?]);
        }
        sides.iter().try_for_each(|side| self.check_undoubted(side)).and(Ok(sides))
    }

    /// Values that are to have one type. Only a constant makes numbers of text, since the keys `01001`
    /// and `1001` are not equal.
    pub(super) fn for_equality(&self, exprs: Vec<Expr>) -> Result<Vec<Expr>> {
        let is_quoted_date = |expr| quoted(expr).and_then(calendar::type_of).is_some();
        if exprs.iter().any(|expr| is_number_or_date(expr) || is_quoted_date(expr)) {
            exprs.iter().try_for_each(|expr| self.check_undoubted(expr))?;
        }
        if !exprs.iter().any(|expr| is_number_or_date(expr) && !expr.reads(|_| true)) {
            return Ok(exprs);
        }
        exprs.into_iter().map(|expr| self.column_as_number(expr)).collect()
    }
}
