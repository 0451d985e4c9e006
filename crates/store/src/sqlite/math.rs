//! SQLite's mathematical functions, which `libsqlite3-sys` leaves out. With `libm`, they give the same
//! bits in every runtime.

use core::ffi::{CStr, c_int};
use core::{f64, ptr};

use libsqlite3_sys::{self as ffi, sqlite3, sqlite3_context, sqlite3_value};

enum Function {
    Constant(f64),
    /// Leaves an integer as it is.
    Rounding(fn(f64) -> f64),
    Unary(fn(f64) -> f64),
    Binary(fn(f64, f64) -> f64),
}
use Function::{Binary, Constant, Rounding, Unary};

/// NaN stands for NULL.
fn positive(number: f64) -> f64 {
    if number > 0.0 { number } else { f64::NAN }
}

static FUNCTIONS: [(&CStr, Function); 30] = [
    (c"acos", Unary(libm::acos)),
    (c"acosh", Unary(|x| libm::acosh(if x >= 1.0 { x } else { f64::NAN }))),
    (c"asin", Unary(libm::asin)),
    (c"asinh", Unary(libm::asinh)),
    (c"atan", Unary(libm::atan)),
    (c"atan2", Binary(libm::atan2)),
    (c"atanh", Unary(libm::atanh)),
    (c"ceil", Rounding(libm::ceil)),
    (c"ceiling", Rounding(libm::ceil)),
    (c"cos", Unary(libm::cos)),
    (c"cosh", Unary(libm::cosh)),
    (c"degrees", Unary(f64::to_degrees)),
    (c"exp", Unary(libm::exp)),
    (c"floor", Rounding(libm::floor)),
    (c"ln", Unary(|x| libm::log(positive(x)))),
    (c"log", Unary(|x| libm::log10(positive(x)))),
    (c"log", Binary(|base, x| libm::log(positive(x)) / positive(libm::log(base)))),
    (c"log10", Unary(|x| libm::log10(positive(x)))),
    (c"log2", Unary(|x| libm::log2(positive(x)))),
    (c"mod", Binary(libm::fmod)),
    (c"pi", Constant(f64::consts::PI)),
    (c"pow", Binary(libm::pow)),
    (c"power", Binary(libm::pow)),
    (c"radians", Unary(f64::to_radians)),
    (c"sin", Unary(libm::sin)),
    (c"sinh", Unary(libm::sinh)),
    (c"sqrt", Unary(libm::sqrt)),
    (c"tan", Unary(libm::tan)),
    (c"tanh", Unary(libm::tanh)),
    (c"trunc", Rounding(libm::trunc)),
];

/// Returns a status.
///
/// # Safety
///
/// The connection must be open.
pub(super) unsafe fn install(raw: *mut sqlite3) -> c_int {
    let flags = ffi::SQLITE_UTF8 | ffi::SQLITE_DETERMINISTIC | ffi::SQLITE_INNOCUOUS;
    let install = |(name, function): &'static (&CStr, Function)| {
        let arguments = match function {
            Constant(_) => 0,
            Rounding(_) | Unary(_) => 1,
            Binary(_) => 2,
        };
        let (name, data) = (name.as_ptr(), ptr::from_ref(function).cast_mut().cast());
        // SAFETY: the caller vouches for the connection, and the function lives for ever.
        unsafe {
            ffi::sqlite3_create_function_v2(
                raw,
                name,
                arguments,
                flags,
                data,
                Some(call),
                None,
                None,
                None,
            )
        }
    };
    FUNCTIONS.iter().map(install).fold(ffi::SQLITE_OK, c_int::max)
}

/// An argument that is no number gives NULL, and so does a result that is none.
unsafe extern "C" fn call(
    context: *mut sqlite3_context,
    _: c_int,
    values: *mut *mut sqlite3_value,
) {
    // SAFETY: SQLite passes what `install` has given it, and as many values as that has asked for.
    unsafe {
        let kind = |index| ffi::sqlite3_value_numeric_type(*values.add(index));
        let number = |index| {
            matches!(kind(index), ffi::SQLITE_INTEGER | ffi::SQLITE_FLOAT)
                .then(|| ffi::sqlite3_value_double(*values.add(index)))
        };
        let result = match *ffi::sqlite3_user_data(context).cast::<Function>() {
            Constant(value) => Some(value),
            Rounding(_) if kind(0) == ffi::SQLITE_INTEGER => {
                return ffi::sqlite3_result_int64(context, ffi::sqlite3_value_int64(*values));
            }
            Rounding(function) | Unary(function) => number(0).map(function),
            Binary(function) => number(0).zip(number(1)).map(|(x, y)| function(x, y)),
        };
        ffi::sqlite3_result_double(context, result.unwrap_or(f64::NAN));
    }
}
