//! Functions of floats.

use sealstone_columnar::Type;
use sealstone_columnar::cell::float_cell;

use super::Parameter::{Float, Integer};
use super::{Apply, Argument, Scalar};
use crate::Result;
use crate::error::refuse;
use crate::expr::cast::Shown;
use crate::expr::{Arithmetic, number};

const fn of_one(names: &'static [&'static str], apply: Apply) -> Scalar {
    Scalar::new(names, &[Float], Type::Float, apply)
}

pub(super) static ALL: &[Scalar] = &[
    Scalar::new(&["//"], &[Integer; 2], Type::Integer, |args, _| {
        let [dividend, divisor] = [args[0].cell, args[1].cell];
        let remainder =
            number::calculate(Arithmetic::Remainder, [dividend, divisor], Type::Integer)?;
        number::checked(Some((dividend - remainder) / divisor), Type::Integer)
    })
    .partial(),
    Scalar::new(&["isnan"], &[Float], Type::Boolean, |args, _| Ok(args[0].float().is_nan().into())),
    of_one(&["floor"], |args, _| Ok(float_cell(libm::floor(args[0].float())))),
    of_one(&["ceil", "ceiling"], |args, _| Ok(float_cell(libm::ceil(args[0].float())))),
    of_one(&["trunc"], |args, _| Ok(float_cell(libm::trunc(args[0].float())))),
    of_one(&["sqrt"], |args, _| checked("sqrt", args, libm::sqrt)).partial(),
    of_one(&["cbrt"], |args, _| checked("cbrt", args, libm::cbrt)),
    of_one(&["exp"], |args, _| checked("exp", args, libm::exp)).partial(),
    of_one(&["ln"], |args, _| checked("ln", args, libm::log)).partial(),
    of_one(&["log2"], |args, _| checked("log2", args, libm::log2)).partial(),
    of_one(&["log10"], |args, _| checked("log10", args, libm::log10)).partial(),
    Scalar::new(&["log"], &[Float, Float], Type::Float, |args, _| match args {
        [_, value] => checked("log", args, |base| libm::log10(value.float()) / libm::log10(base)),
        _ => checked("log", args, libm::log10),
    })
    .with_optional(1)
    .partial(),
    Scalar::new(&["pow", "power"], &[Float, Float], Type::Float, |args, _| {
        checked("pow", args, |base| libm::pow(base, args[1].float()))
    })
    .partial(),
    of_one(&["sin"], |args, _| checked("sin", args, libm::sin)),
    of_one(&["cos"], |args, _| checked("cos", args, libm::cos)),
    of_one(&["tan"], |args, _| checked("tan", args, libm::tan)),
    of_one(&["asin"], |args, _| checked("asin", args, libm::asin)).partial(),
    of_one(&["acos"], |args, _| checked("acos", args, libm::acos)).partial(),
    of_one(&["atan"], |args, _| checked("atan", args, libm::atan)),
    Scalar::new(&["atan2"], &[Float, Float], Type::Float, |args, _| {
        checked("atan2", args, |y| libm::atan2(y, args[1].float()))
    }),
    of_one(&["radians"], |args, _| checked("radians", args, f64::to_radians)),
    of_one(&["degrees"], |args, _| checked("degrees", args, f64::to_degrees)),
];

/// `function` of the first argument. It is an error if finite arguments have no finite result.
fn checked(name: &str, args: &[Argument<'_>], function: impl Fn(f64) -> f64) -> Result<i128> {
    let result = function(args[0].float());
    if result.is_finite() || !args.iter().all(|arg| arg.float().is_finite()) {
        return Ok(float_cell(result));
    }
    let shown = |index: usize| Shown(args[index].cell, Type::Float);
    match args {
        [_] => refuse!("{name}({}) is undefined or too large", shown(0)),
        _ => refuse!("{name}({}, {}) is undefined or too large", shown(0), shown(1)),
    }
}
