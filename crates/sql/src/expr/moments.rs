//! Sums of products that are precise enough for variances and covariances.
//!
//! In floats, the textbook formula Σxy − ΣxΣy / n cancels all its digits once the mean is 10^8
//! deviations. With 106 bits it keeps as many as Welford's method does, and unlike that method its
//! sums can be merged one by one, as any other.

use core::fmt::Write;

use sealstone_columnar::Type;
use sealstone_columnar::cell::{float_cell, float_of};

use super::Fallibility;
use super::function::{Argument, Parameter, Scalar};
use super::number::overflow;
use crate::Result;

/// The type of an expression whose cells are [`Precise`].
pub(crate) const PRECISE: Type = Type::Decimal(0);

/// A double-double: a float, and what rounding has taken from it (Dekker, 1971).
#[derive(Clone, Copy)]
pub struct Precise(f64, f64);

impl Precise {
    fn of_cell(cell: i128) -> Self {
        Self(float_of(cell >> 64), float_of(cell))
    }

    fn cell(self) -> i128 {
        float_cell(self.0) << 64 | i128::from(float_cell(self.1) as u64)
    }

    /// The cell of the sum of two cells. That of zero is 0.
    #[inline]
    pub fn add_cells(a: i128, b: i128) -> i128 {
        Self::of_cell(a).plus(Self::of_cell(b)).cell()
    }

    fn sum(a: f64, b: f64) -> Self {
        let (sum, of_b) = (a + b, a + b - a);
        Self(sum, a - (sum - of_b) + (b - of_b))
    }

    fn product(a: f64, b: f64) -> Self {
        // Halves of 26 bits, whose products are exact.
        let split = |value: f64| {
            let spread = value * 134_217_729.0;
            let high = spread - (spread - value);
            (high, value - high)
        };
        let ((a_high, a_low), (b_high, b_low)) = (split(a), split(b));
        Self(a * b, a_high * b_high - a * b + a_high * b_low + a_low * b_high + a_low * b_low)
    }

    fn plus(self, other: Self) -> Self {
        let Self(sum, error) = Self::sum(self.0, other.0);
        Self::sum(sum, error + self.1 + other.1)
    }

    fn times(self, other: Self) -> Self {
        let Self(product, error) = Self::product(self.0, other.0);
        Self::sum(product, error + self.0 * other.1 + self.1 * other.0)
    }

    fn over(self, divisor: f64) -> Self {
        let quotient = self.0 / divisor;
        Self::sum(quotient, self.plus(Self::product(-quotient, divisor)).0 / divisor)
    }
}

/// The precise product of two floats.
pub(crate) static PRODUCT: Scalar = Scalar {
    names: &["product"],
    parameters: &[Parameter::Float; 2],
    optional: 0,
    result: PRECISE,
    fallibility: Fallibility::Overflow,
    apply: |args, _| {
        /// Leaves room for a sum of 2^64 of them.
        const MAX: f64 = 1e280;
        let (a, b) = (args[0].float(), args[1].float());
        let is_too_large = a.is_finite() && b.is_finite() && (a * b).abs() > MAX;
        if is_too_large { Err(overflow(Type::Float)) } else { Ok(Precise::product(a, b).cell()) }
    },
};

/// Σ(x − x̄)(y − ȳ), of n and the precise Σxy, Σx and Σy.
pub(crate) static CO_MOMENT: Scalar = Scalar {
    names: &["co_moment"],
    parameters: &[Parameter::Integer; 4],
    optional: 0,
    result: Type::Float,
    fallibility: Fallibility::None,
    apply: co_moment,
};

fn co_moment(args: &[Argument<'_>], _: &mut dyn Write) -> Result<i128> {
    let rows = args[0].cell as f64;
    let [products, xs, ys] = [1, 2, 3].map(|index| Precise::of_cell(args[index].cell));
    let Precise(moment, _) = products.plus(xs.over(-rows).times(ys));
    // Each addition can be off by 2^-104 of the sum. What is no more than that is noise, and would
    // give a constant column a deviation.
    let noise = products.0.abs() * (rows + 4.0) * f64::EPSILON * f64::EPSILON;
    Ok(float_cell(if moment.abs() <= noise { 0.0 } else { moment }))
}
