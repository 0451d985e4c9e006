//! The choice of a join, for `join` and `bench join`.

use anyhow::{Result, ensure};
use clap::builder::{PossibleValue, PossibleValuesParser, RangedU64ValueParser, TypedValueParser};
use sealstone_operators::join::{Method, Tuned};
use sealstone_operators::oblivious::Records;

/// Takes the name of a join, or one of `others`, which is given back as the error.
pub fn method_parser(
    others: &[&'static str],
) -> impl TypedValueParser<Value = Result<Method, String>> + use<> {
    let all = || Method::ALL.iter().chain(Method::OBLIVIOUS);
    let methods = all().map(|method| PossibleValue::new(method.name()).help(method.summary()));
    PossibleValuesParser::new(methods.chain(others.iter().map(PossibleValue::new)))
        .map(move |word| all().copied().find(|method| method.name() == word).ok_or(word))
}

/// Takes the number of rows to which an oblivious join is padded.
pub fn padding_parser() -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(..=Records::MAX_ROWS as u64)
}

/// `method` with its default tuning, and with the `rows` of any `--pad`.
pub fn with_padding(method: Method, rows: Option<usize>) -> Result<Tuned> {
    ensure!(rows.is_none() || method == Method::Oblivious, "--pad needs --algorithm oblivious");
    Ok(rows.into_iter().fold(method.tuned(), Tuned::with_padding))
}

/// Says so if `method` would take more than some seconds for sides of these lengths.
pub fn hopeless(method: Method, sides: [usize; 2]) -> Option<String> {
    let [left, right] = sides.map(|rows| rows as f64);
    let (count, things, per_second) = match method {
        Method::NestedLoop => (left * right, "comparisons", 1e10),
        Method::ObliDb => (left * right / 4096.0, "lookups", 1e8),
        Method::RadixOram => (7.0 * (left + right), "accesses to an ORAM", 5e4),
        _ => return None,
    };
    let minutes = count / per_second / 60.0;
    (count > 10.0 * per_second).then(|| {
        format!("{method} must make {count:.1e} {things}, about {minutes:.1} minutes of one core")
    })
}
