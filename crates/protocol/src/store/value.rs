//! SQLite's values.

use alloc::borrow::Cow;
use alloc::string::String;
use alloc::vec::Vec;

use serde::{Deserialize, Serialize, Serializer};

/// A parameter of a statement, or a field of its result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Value<'a> {
    /// NULL.
    Null,
    /// An integer.
    Integer(i64),
    /// A float. SQLite takes NaN for NULL.
    Real(f64),
    /// Text.
    Text(#[serde(borrow)] Cow<'a, str>),
    /// Bytes, or text that is not UTF-8.
    Blob(#[serde(borrow, serialize_with = "at_once")] Cow<'a, [u8]>),
}

pub(crate) fn at_once<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bytes(bytes)
}

impl Value<'_> {
    /// The same, borrowing nothing.
    pub fn into_owned(self) -> Value<'static> {
        match self {
            Self::Null => Value::Null,
            Self::Integer(number) => Value::Integer(number),
            Self::Real(number) => Value::Real(number),
            Self::Text(text) => text.into_owned().into(),
            Self::Blob(bytes) => bytes.into_owned().into(),
        }
    }
}

macro_rules! conversions {
    ($($from:ty => $variant:ident),+) => {$(
        impl<'a> From<$from> for Value<'a> {
            fn from(value: $from) -> Self {
                Self::$variant(value.into())
            }
        }
    )+};
}

conversions!(i64 => Integer, i32 => Integer, u32 => Integer, bool => Integer, f64 => Real);
conversions!(&'a str => Text, String => Text, &'a [u8] => Blob, Vec<u8> => Blob);

impl<T: Into<Self>> From<Option<T>> for Value<'_> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, T::into)
    }
}
