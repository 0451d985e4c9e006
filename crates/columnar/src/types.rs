//! The types of SQL, and the values of a result.

use alloc::string::String;
use core::fmt;

use serde::{Deserialize, Serialize};

/// The most digits of a decimal.
pub const MAX_DIGITS: u8 = 38;

/// The type of a column or an expression. Every type has NULL.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Type {
    /// Nothing but NULL, which goes with any other type.
    Null,
    /// 0 or 1.
    Boolean,
    /// 64 bits, signed.
    Integer,
    /// An integer of up to [`MAX_DIGITS`] digits, this many of which follow the point.
    Decimal(u8),
    /// A float of 32 bits.
    Real,
    /// A float of 64 bits.
    Float,
    /// Days since 1970.
    Date,
    /// The time since 1970.
    Timestamp {
        /// Whether it counts nanoseconds, and not microseconds.
        has_nanos: bool,
        /// Whether it is marked as UTC. One that is not is taken for UTC all the same.
        is_utc: bool,
    },
    /// UTF-8.
    Text,
    /// A length of time. No table or result has this type.
    Interval {
        /// Whether it counts months, and not microseconds.
        has_months: bool,
    },
}

impl Type {
    /// Microseconds, with no mark of a time zone.
    pub const TIMESTAMP: Self = Self::Timestamp { has_nanos: false, is_utc: false };
    /// An interval of days and smaller units.
    pub const DURATION: Self = Self::Interval { has_months: false };
    /// An interval of years and months.
    pub const MONTHS: Self = Self::Interval { has_months: true };

    /// Whether it is an interval of either kind.
    pub fn is_interval(self) -> bool {
        matches!(self, Self::Interval { .. })
    }

    /// Whether it is a float of either width.
    pub fn is_float(self) -> bool {
        matches!(self, Self::Real | Self::Float)
    }

    /// Whether it is a date or a timestamp.
    pub fn is_datetime(self) -> bool {
        matches!(self, Self::Date | Self::Timestamp { .. })
    }

    /// The type that the values of both can be converted to.
    pub fn common(self, other: Self) -> Option<Self> {
        use Type::{Date, Decimal, Float, Integer, Null, Real, Timestamp};
        Some(match (self, other) {
            (Null, kind) | (kind, Null) => kind,
            _ if self == other => self,
            (Decimal(a), Decimal(b)) => Decimal(a.max(b)),
            (Integer, kind @ Decimal(_)) | (kind @ Decimal(_), Integer) => kind,
            (Integer | Decimal(_) | Real | Float, Integer | Decimal(_) | Real | Float) => Float,
            (Date, kind @ Timestamp { .. }) | (kind @ Timestamp { .. }, Date) => kind,
            (Timestamp { has_nanos: a, is_utc: x }, Timestamp { has_nanos: b, is_utc: y }) => {
                Timestamp { has_nanos: a || b, is_utc: x || y }
            }
            _ => return None,
        })
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Null => "NULL",
            Self::Boolean => "boolean",
            Self::Integer => "integer",
            Self::Decimal(_) => "decimal",
            Self::Real | Self::Float => "float",
            Self::Date => "date",
            Self::Timestamp { .. } => "timestamp",
            Self::Text => "text",
            Self::Interval { has_months: false } => "interval",
            Self::Interval { has_months: true } => "interval of months",
        })
    }
}

/// A column of a result.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Field {
    /// Its heading.
    pub name: String,
    /// The type of its values.
    pub kind: Type,
}

/// One value of a result.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    /// NULL, of any type.
    Null,
    /// The integer behind any type but the next two.
    Exact(i128),
    /// A float.
    Float(f64),
    /// Text.
    Text(&'a [u8]),
}
