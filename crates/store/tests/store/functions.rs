//! The mathematical functions, against the standard library and SQLite's documentation.

use sealstone_store::sqlite::Value;

use crate::disk::Disk;
use crate::{Random, query, script, tiny};

#[test]
fn they_agree_with_the_standard_library() {
    type Function = fn(f64, f64) -> f64;
    let functions: [(&str, Function); 27] = [
        ("acos(x)", |x, _| x.acos()),
        ("acosh(x)", |x, _| x.acosh()),
        ("asin(x)", |x, _| x.asin()),
        ("asinh(x)", |x, _| x.asinh()),
        ("atan(x)", |x, _| x.atan()),
        ("atan2(x, y)", f64::atan2),
        ("atanh(x)", |x, _| x.atanh()),
        ("ceil(x)", |x, _| x.ceil()),
        ("ceiling(x)", |x, _| x.ceil()),
        ("cos(x)", |x, _| x.cos()),
        ("cosh(x)", |x, _| x.cosh()),
        ("degrees(x)", |x, _| x * 180.0 / std::f64::consts::PI),
        ("exp(x)", |x, _| x.exp()),
        ("floor(x)", |x, _| x.floor()),
        ("ln(x)", |x, _| x.ln()),
        ("log(x)", |x, _| x.log10()),
        ("log(abs(y) + 2, x)", |x, y| x.log(y.abs() + 2.0)),
        ("log10(x)", |x, _| x.log10()),
        ("log2(x)", |x, _| x.log2()),
        ("mod(x, y)", |x, y| x % y),
        ("pow(x, y)", f64::powf),
        ("radians(x)", |x, _| x / 180.0 * std::f64::consts::PI),
        ("sin(x) + sinh(y)", |x, y| x.sin() + y.sinh()),
        ("sqrt(x)", |x, _| x.sqrt()),
        ("tan(x)", |x, _| x.tan()),
        ("tanh(x)", |x, _| x.tanh()),
        ("trunc(x)", |x, _| x.trunc()),
    ];
    let (mut connection, mut random) = (Disk::default().connect(tiny(), true), Random(3));
    for (call, function) in functions {
        for _ in 0..50 {
            let [x, y] = [(); 2].map(|()| random.below(6000) as f64 / 1000.0 - 3.0005);
            let sql = format!("SELECT {call} FROM (SELECT {x:?} x, {y:?} y)");
            match (&query(&mut connection, &sql).unwrap()[0], function(x, y)) {
                (Value::Real(found), wanted) => {
                    assert!((found - wanted).abs() <= 1e-12 * wanted.abs().max(1.0), "{sql}")
                }
                (found, wanted) => assert!(*found == Value::Null && wanted.is_nan(), "{sql}"),
            }
        }
    }
}

#[test]
fn they_take_types_as_sqlite_does_and_may_stand_in_a_schema() {
    let mut connection = Disk::default().connect(tiny(), true);
    script(
        &mut connection,
        "CREATE TABLE t (a, b AS (power(a, 2))); CREATE INDEX i ON t (sqrt(a)); INSERT INTO t VALUES (3)",
    );
    let sql = "SELECT b, ceil(9007199254740993), floor('7'), sqrt('4'), floor(pi()), \
        sqrt('four'), sqrt(x'34'), ln(0), log(1, 5), mod(1, 0) FROM t";
    let numbers = [9.0.into(), 9_007_199_254_740_993_i64.into(), 7.into(), 2.0.into(), 3.0.into()];
    assert_eq!(
        query(&mut connection, sql).unwrap(),
        [numbers, [const { Value::Null }; 5]].concat()
    );
}
