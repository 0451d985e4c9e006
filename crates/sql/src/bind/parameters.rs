//! The values that the client supplies: parameters, and the time.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::string::String;

use sealstone_columnar::Type;
use sealstone_columnar::cell::float_cell;
use sealstone_protocol::sql::Literal;

use super::Binder;
use super::scope::hint;
use crate::error::refuse;
use crate::expr::Expr;
use crate::{MAX_STATEMENT_BYTES, Result};

/// The literal for each of the `wanted` names, for which exactly the `given` must be.
pub(super) fn values(
    wanted: &BTreeSet<String>,
    given: &[(String, Literal)],
) -> Result<BTreeMap<String, Expr>> {
    let (mut values, mut bytes) = (BTreeMap::new(), 0);
    for (name, value) in given {
        let name = name.trim_start_matches('$').to_lowercase();
        if !wanted.contains(&name) {
            refuse!(
                "the statement has no parameter {name:?}; {}",
                hint(&name, wanted.iter().map(|name| &**name))
            );
        }
        let value = match value {
            Literal::Null => Expr::null(Type::Null),
            &Literal::Boolean(truth) => Expr::of_cell(truth.into(), Type::Boolean),
            &Literal::Integer(integer) => Expr::of_cell(integer.into(), Type::Integer),
            &Literal::Float(float) => Expr::of_cell(float_cell(float), Type::Float),
            Literal::Text(text) => Expr::of_text(text.as_bytes()),
            Literal::Decimal(digits) => super::literal::number(digits)?,
        };
        bytes += value.text().map_or(0, <[u8]>::len);
        if bytes > MAX_STATEMENT_BYTES {
            refuse!("the parameters have more bytes than the limit of {MAX_STATEMENT_BYTES}");
        }
        if values.insert(name.clone(), value).is_some() {
            refuse!("the parameter ${name} has more than one value");
        }
    }
    match wanted.iter().find(|name| !values.contains_key(*name)) {
        Some(name) => refuse!("the parameter ${name} has no value"),
        None => Ok(values),
    }
}

impl Binder<'_> {
    /// The value of `$name`.
    pub(super) fn parameter(&self, placeholder: &str) -> Result<Expr> {
        match placeholder
            .strip_prefix(['$', '?'])
            .and_then(|name| self.parameters.get(&name.to_lowercase()))
        {
            Some(value) => Ok(value.clone()),
            None => refuse!("a parameter is written as $name or ?, not as {placeholder}"),
        }
    }

    /// The date or the timestamp at which the statement was sent, for the function `name`.
    pub(super) fn now(&self, name: &str, kind: Type) -> Result<Expr> {
        match self.now_micros {
            Some(micros) => self.cast(Expr::of_cell(micros.into(), Type::TIMESTAMP), kind),
            None => refuse!(
                "an approved statement cannot have {name}, since the analyst's machine would choose its value"
            ),
        }
    }
}
