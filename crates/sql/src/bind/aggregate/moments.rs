//! Variances, covariances and what is made of them.

use alloc::vec;
use alloc::vec::Vec;

use sealstone_columnar::Type;

use super::{Rows, float};
use crate::Result;
use crate::bind::Binder;
use crate::bind::function::integer;
use crate::expr::function::Parameter;
use crate::expr::moments::{CO_MOMENT, PRECISE, PRODUCT};
use crate::expr::{Arithmetic, Expr, Function, Op};

impl Binder<'_> {
    /// An aggregate of the rows in which neither argument is NULL.
    pub(super) fn of_pairs(&mut self, name: &str, args: Vec<Expr>, rows: &Rows) -> Result<Expr> {
        let mut sides = Vec::new();
        for (own, other) in [(0, 1), (1, 0)] {
            let (own, other) = (self.copy(&args[own])?, self.copy(&args[other])?);
            let own = self.argument(name, own, Parameter::Float)?;
            sides.push(self.filtered(self.only_if(other.not_null(), own), rows)?);
        }
        let (x, y, rows) = (&sides[0], &sides[1], &rows.all());
        let covariance = self.covariance([x, y], name != "covar_samp", rows)?;
        if name.starts_with("regr") {
            // The first argument is the one that depends on the other.
            let variance = self.covariance([y; 2], true, rows)?;
            let variance = self.function("nullif", vec![variance, float(0.0)])?;
            let slope = self.arithmetic(Arithmetic::Divide, covariance, variance)?;
            if name == "regr_slope" {
                return Ok(slope);
            }
            let [dependent, independent] = [x, y].map(|side| {
                self.copy(side).and_then(|side| self.aggregate_of("avg", vec![side], rows))
            });
            return self.arithmetic(
                Arithmetic::Subtract,
                dependent?,
                self.arithmetic(Arithmetic::Multiply, slope, independent?)?,
            );
        }
        if name != "corr" {
            return Ok(covariance);
        }
        let mut scale = float(1.0);
        for side in [x, y] {
            let variance = self.covariance([side; 2], true, rows)?;
            let deviation = self.function("sqrt", vec![variance])?;
            scale = self.arithmetic(Arithmetic::Multiply, scale, deviation)?;
        }
        let scale = self.function("nullif", vec![scale, float(0.0)])?;
        self.arithmetic(Arithmetic::Divide, covariance, scale)
    }

    /// Of two floats that are NULL in the same rows.
    pub(super) fn covariance(
        &mut self,
        [x, y]: [&Expr; 2],
        is_population: bool,
        rows: &Rows,
    ) -> Result<Expr> {
        // A mean of the same column may count it too.
        let is_widened = matches!(x.op, Op::Cast { .. }) && x.args[0].kind != Type::Text;
        let counted = self.copy(if is_widened { &x.args[0] } else { x })?;
        let count = self.basic(Function::Count, Some(counted), rows)?;
        let (mut sums, one) = (vec![self.copy(&count)?], float(1.0));
        for [a, b] in [[x, y], [x, &one], [y, &one]] {
            let product =
                Expr::new(Op::Call(&PRODUCT), vec![self.copy(a)?, self.copy(b)?], PRECISE);
            sums.push(self.basic(Function::PreciseSum, Some(product), rows)?);
        }
        let moment = Expr::new(Op::Call(&CO_MOMENT), sums, Type::Float);
        let divisor =
            self.arithmetic(Arithmetic::Subtract, count, integer((!is_population).into()))?;
        let divisor = self.function("nullif", vec![divisor, integer(0)])?;
        self.arithmetic(Arithmetic::Divide, moment, divisor)
    }
}
