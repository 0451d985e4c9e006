//! The values that a statement leaves open.

use sealstone_protocol::sql::{Literal, Sql};

/// The value of a `$name` or a `?` in a statement.
///
/// Text takes the type that its place needs, as a string in quotes does. So give a date as
/// `"2024-02-29"`.
#[derive(Clone, Debug)]
pub struct Parameter(Literal);

impl Parameter {
    /// An exact number such as `"12.50"`, which is one even where nothing calls for a type.
    pub fn decimal(digits: &str) -> Self {
        Self(Literal::Decimal(digits.into()))
    }
}

macro_rules! conversions {
    ($($from:ty => $variant:ident),+) => {$(
        impl From<$from> for Parameter {
            fn from(value: $from) -> Self {
                Self(Literal::$variant(value.into()))
            }
        }
    )+};
}

conversions!(bool => Boolean, i32 => Integer, i64 => Integer, f64 => Float, &str => Text, String => Text);

/// `None` is NULL.
impl<T: Into<Self>> From<Option<T>> for Parameter {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self(Literal::Null), Into::into)
    }
}

/// `text` with its `parameters`, and with this machine's time.
pub(crate) fn with_values(text: &str, parameters: &[(&str, Parameter)]) -> Sql {
    let named = |(name, value): &(&str, Parameter)| (name.to_string(), value.0.clone());
    Sql {
        text: text.into(),
        parameters: parameters.iter().map(named).collect(),
        now_micros: Some(crate::clock::now_micros()),
    }
}
