//! Flags such as `--table people=people.csv`.

use std::fmt::Display;
use std::str::FromStr;

pub(super) fn pair<T: FromStr<Err: Display>>(text: &str) -> Result<(String, T), String> {
    let parts = text.split_once('=').filter(|(name, value)| !name.is_empty() && !value.is_empty());
    let (name, value) = parts.ok_or("expected a name, = and a value, as in people=people.csv")?;
    Ok((name.into(), value.parse().map_err(|error: T::Err| error.to_string())?))
}
