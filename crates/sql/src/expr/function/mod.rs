//! The registry of functions that make one value of each row's arguments.

mod formats;
mod linkage;
mod mathematics;
mod strings;
mod time;

use core::fmt::{self, Write};

use sealstone_columnar::Type;
use sealstone_columnar::cell::float_of;

use super::Fallibility;
use crate::Result;
use crate::error::refuse;
pub(crate) use formats::check_format;
pub(crate) use time::AGE;

/// The most that any function has.
pub const MAX_ARGUMENTS: usize = 4;

/// Returns a cell, which can be NULL. A function of text writes that, and returns 0.
pub type Apply = fn(&[Argument<'_>], &mut dyn Write) -> Result<i128>;

/// A function that is NULL if any argument is.
pub struct Scalar {
    /// The usual one first.
    pub(crate) names: &'static [&'static str],
    pub(crate) parameters: &'static [Parameter],
    /// How many of the last may be left out.
    pub(crate) optional: usize,
    pub(crate) result: Type,
    pub(crate) fallibility: Fallibility,
    /// What it does.
    pub apply: Apply,
}

/// What an argument is converted to.
#[derive(Clone, Copy)]
pub(crate) enum Parameter {
    Text,
    /// Text, to which a value of any type is cast.
    Printed,
    Integer,
    Float,
    /// Microseconds.
    Timestamp,
    /// Text such as `'%Y-%m'`, which is checked at once if it is a constant.
    Format,
    /// A constant such as `'month'`, as a position in [`Part::ALL`](super::calendar::Part::ALL).
    Unit,
}

/// A value other than NULL.
#[derive(Clone, Copy, Default)]
pub struct Argument<'a> {
    /// For text, this is of no use.
    pub cell: i128,
    pub(super) text: &'a str,
}

impl<'a> Argument<'a> {
    /// `text` is empty unless the cell refers to one.
    #[inline]
    pub fn new(cell: i128, text: &'a [u8]) -> Result<Self> {
        match str::from_utf8(text) {
            Ok(text) => Ok(Self { cell, text }),
            Err(_) => refuse!("a string is not valid UTF-8"),
        }
    }

    pub(crate) fn float(self) -> f64 {
        float_of(self.cell)
    }
}

impl Scalar {
    const fn new(
        names: &'static [&'static str],
        parameters: &'static [Parameter],
        result: Type,
        apply: Apply,
    ) -> Self {
        Self { names, parameters, optional: 0, result, fallibility: Fallibility::Overflow, apply }
    }

    const fn with_optional(self, optional: usize) -> Self {
        Self { optional, ..self }
    }

    /// For one that fails on some ordinary values.
    const fn partial(self) -> Self {
        Self { fallibility: Fallibility::Partial, ..self }
    }

    pub(crate) fn all() -> impl Iterator<Item = &'static Self> + Clone {
        [strings::ALL, linkage::ALL, mathematics::ALL, time::ALL, formats::ALL]
            .into_iter()
            .flatten()
    }

    pub(crate) fn named(name: &str) -> Option<&'static Self> {
        Self::all().find(|function| function.names.contains(&name))
    }
}

impl PartialEq for Scalar {
    fn eq(&self, other: &Self) -> bool {
        self.names == other.names
    }
}

impl fmt::Debug for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.names[0])
    }
}
