//! The values of `--param`.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use sealstone_protocol::store::Value;
use sealstone_terminal::quote;

use crate::cli::query;

/// Values by their names, which have no `:`, `@`, `$` or `?` in front.
#[derive(Default)]
pub(super) struct Parameters(BTreeMap<String, Value<'static>>);

fn bare(name: &str) -> &str {
    name.strip_prefix([':', '@', '$', '?']).unwrap_or(name)
}

/// A number if it is written as SQLite would print it, and otherwise text. Single quotes make it text.
pub(super) fn parse(argument: &str) -> Result<(String, Value<'static>), String> {
    let (name, text) = query::parameter(argument)?;
    let integer = text.parse::<i64>().ok().filter(|number| number.to_string() == text);
    let is_code = text.starts_with('0') && text.bytes().all(|byte| byte.is_ascii_digit());
    let has_digit = text.bytes().any(|byte| byte.is_ascii_digit());
    let float = text.parse::<f64>().ok().filter(|_| has_digit && !is_code);
    let is_plain = |number: f64| {
        text == if number.fract() == 0.0 { format!("{number}.0") } else { format!("{number}") }
    };
    let value = match (integer, float) {
        (Some(number), _) => number.into(),
        (_, Some(number)) if is_plain(number) => number.into(),
        (_, Some(_)) => {
            return Err(format!(
                "write a number plainly, like 12 or 2.5, and text as \"'{text}'\""
            ));
        }
        _ => {
            let within = text.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\''));
            within.unwrap_or(&text).to_owned().into()
        }
    };
    Ok((bare(&name).into(), value))
}

impl Parameters {
    pub(super) fn new(given: &[(String, Value<'static>)]) -> Result<Self> {
        let mut values = BTreeMap::new();
        for (name, value) in given {
            let is_new = values.insert(name.clone(), value.clone()).is_none();
            ensure!(is_new, "--param gives {} twice", quote(name));
        }
        Ok(Self(values))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The values for parameters of these `names`. One without a name goes by its number.
    pub(super) fn values(&self, names: &[String]) -> Result<Vec<Value<'static>>> {
        let value = |(name, number): (&String, usize)| {
            let name = if name.is_empty() { number.to_string() } else { bare(name).into() };
            self.0.get(&name).cloned().with_context(|| format!("no --param gives {}", quote(&name)))
        };
        names.iter().zip(1..).map(value).collect()
    }
}
