//! The aggregates that need their rows in order.

use alloc::vec;
use alloc::vec::Vec;

use sealstone_columnar::Type;
use sealstone_columnar::cell::float_of;

use super::Rows;
use crate::Result;
use crate::bind::Binder;
use crate::bind::function::integer;
use crate::error::refuse;
use crate::expr::function::Parameter;
use crate::expr::window::WindowFunction;
use crate::expr::{Expr, Function};
use crate::plan::SortKey;

impl Binder<'_> {
    /// `function` of all `rows` in `order`. The result has the type of the first argument.
    pub(super) fn in_order(
        &mut self,
        name: &str,
        function: WindowFunction,
        args: Vec<Expr>,
        order: Vec<SortKey>,
        rows: &Rows,
    ) -> Result<Expr> {
        let mut window = self.whole(name, rows)?;
        window.order = order;
        let kind = args[0].kind;
        let result = self.over(function, args, kind, &window)?;
        if rows.window.is_some() {
            return Ok(result);
        }
        // Only one row of each group has it.
        self.basic(Function::Min, Some(result), &rows.all())
    }

    pub(super) fn percentile(
        &mut self,
        name: &str,
        key: SortKey,
        fraction: Expr,
        rows: &Rows,
    ) -> Result<Expr> {
        let fraction = self.argument(name, fraction, Parameter::Float)?;
        let is_fraction = |cell| !fraction.is_null() && (0.0..=1.0).contains(&float_of(cell));
        if !fraction.constant().is_some_and(is_fraction) {
            refuse!("{name} needs a constant fraction, from 0 to 1");
        }
        if !name.ends_with("disc")
            && (key.expr.kind.is_datetime() || key.expr.kind == Type::DURATION)
        {
            let kind = if key.expr.kind.is_datetime() { Type::TIMESTAMP } else { Type::DURATION };
            let expr = self.retype(self.cast(key.expr, kind)?, Type::Integer);
            let micros = self.percentile(name, SortKey { expr, ..key }, fraction, rows)?;
            return self.time_of(micros, kind);
        }
        let (function, value) = match name.ends_with("disc") {
            true => (WindowFunction::PercentileDisc, key.expr),
            false => {
                (WindowFunction::PercentileCont, self.argument(name, key.expr, Parameter::Float)?)
            }
        };
        let value = self.kept(value, rows)?;
        if let Some(window) =
            rows.window.as_ref().filter(|window| !window.is_whole() && !key.is_descending)
        {
            let kind = value.kind;
            return self.over(function, vec![value, fraction], kind, window);
        }
        let key = SortKey { expr: self.copy(&value)?, nulls_first: false, ..key };
        self.in_order(name, function, vec![value, fraction], vec![key], rows)
    }

    /// `first` or `last`, which unlike other aggregates see NULLs.
    pub(super) fn first(
        &mut self,
        name: &str,
        value: Expr,
        mut order: Vec<SortKey>,
        rows: &Rows,
    ) -> Result<Expr> {
        if order.is_empty() {
            refuse!(
                "{name} needs an order, as in {name}(x ORDER BY y); for any value, call any_value"
            );
        }
        for key in order.iter_mut().filter(|_| name == "last") {
            (key.is_descending, key.nulls_first) = (!key.is_descending, !key.nulls_first);
        }
        if rows.filter.is_some() {
            let expr = self.filtered(integer(1), rows)?;
            order.insert(0, SortKey::ascending(expr));
        }
        let value = self.filtered(value, rows)?;
        self.in_order(name, WindowFunction::NthValue, vec![value, integer(1)], order, rows)
    }

    /// The most frequent value of `key`, and of several the first in its order.
    pub(super) fn mode(&mut self, key: SortKey, rows: &Rows) -> Result<Expr> {
        let value = self.kept(key.expr, rows)?;
        let mut equal = self.whole("mode", rows)?;
        equal.partition.push(self.copy(&value)?);
        let counted = vec![self.copy(&value)?];
        let expr =
            self.over(WindowFunction::Aggregate(Function::Count), counted, Type::Integer, &equal)?;
        let order = vec![
            SortKey { expr, is_descending: true, nulls_first: false },
            SortKey { expr: self.copy(&value)?, ..key },
        ];
        self.in_order("mode", WindowFunction::FirstKnown, vec![value], order, rows)
    }

    pub(super) fn string_agg(
        &mut self,
        mut args: Vec<Expr>,
        order: Vec<SortKey>,
        rows: &Rows,
    ) -> Result<Expr> {
        args.resize(2, Expr::of_text(b","));
        let separator = self.argument("string_agg", args.remove(1), Parameter::Text)?;
        let value = self.kept(self.cast(args.remove(0), Type::Text)?, rows)?;
        self.in_order("string_agg", WindowFunction::StringAgg, vec![value, separator], order, rows)
    }
}
