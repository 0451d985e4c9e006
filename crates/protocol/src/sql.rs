//! SQL statements, their tables and their results.

use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;

use sealstone_crypto::Key;
use serde::{Deserialize, Serialize};

use crate::{ColumnData, Span};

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
}

impl Type {
    /// Microseconds, with no mark of a time zone.
    pub const TIMESTAMP: Self = Self::Timestamp { has_nanos: false, is_utc: false };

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
///
/// A result is a stream of bytes, cut into messages anywhere: its [`Field`]s as one list, and then
/// each value of each row.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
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

/// A table that a statement may name. `C` is what is known of a column that can be read.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TableInfo<C> {
    /// Its name.
    pub name: String,
    /// Its length.
    pub rows: usize,
    /// Its columns, in order.
    pub columns: Vec<ColumnInfo<C>>,
}

impl<C> TableInfo<C> {
    /// The same table, with what `convert` makes of the contents of each column.
    pub fn map<D>(&self, convert: impl Fn(&C) -> D) -> TableInfo<D> {
        let column = |ColumnInfo { name, contents, number, doubt }: &ColumnInfo<C>| {
            let contents = contents.as_ref().map(|(kind, values)| (*kind, convert(values)));
            ColumnInfo {
                name: name.clone(),
                contents: contents.map_err(String::clone),
                number: *number,
                doubt: doubt.clone(),
            }
        };
        TableInfo {
            name: self.name.clone(),
            rows: self.rows,
            columns: self.columns.iter().map(column).collect(),
        }
    }
}

/// A column that a statement may name.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ColumnInfo<C> {
    /// Its name.
    pub name: String,
    /// Its type and where its values are, or why a statement cannot use it.
    pub contents: Result<(Type, C), String>,
    /// For text such as `007`, the type that it is cast to where a statement needs a number.
    pub number: Option<Type>,
    /// For text that may be meant as numbers or dates, why no statement can put it in order.
    pub doubt: Option<String>,
}

impl<C> ColumnInfo<C> {
    /// A column that is nothing but what its type says.
    pub fn new(name: &str, contents: Result<(Type, C), String>) -> Self {
        Self { name: name.into(), contents, number: None, doubt: None }
    }
}

/// What it takes to read an encrypted Parquet file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Keys {
    /// The key of the footer, and of each column that has none of its own.
    pub footer: Key,
    /// The columns that have their own.
    pub columns: Vec<(String, Key)>,
    /// What the file must be bound to. It is needed if the file does not hold it.
    pub aad_prefix: Option<Vec<u8>>,
}

impl Keys {
    /// The most keys of one table, counting those of all its parts.
    pub const MAX_COUNT: usize = 20_000;

    /// The number of keys.
    pub fn count(&self) -> usize {
        1 + self.columns.len()
    }
}

/// The most bytes in all the [paths](Parts::paths) of a table.
pub const MAX_PATH_BYTES: usize = 4 << 20;

/// Parquet files in host memory.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Parts {
    /// The files.
    pub files: Vec<Span>,
    /// The path of each within its table, with `/` after a folder and a zero byte at its end.
    pub paths: Span,
}

/// A table that the enclave reads from Parquet files in host memory.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FileTable {
    /// Its name.
    pub name: String,
    /// The files.
    pub parts: Parts,
    /// None if they are plain, and otherwise those that all parts share, or those of each.
    pub keys: Vec<Keys>,
}

/// A statement to run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Statement {
    /// The SQL.
    pub text: String,
    /// What it may read.
    pub tables: Vec<TableInfo<ColumnData>>,
    /// What else it may read.
    pub files: Vec<FileTable>,
    /// Whether it may read columns of encrypted files that anyone could have altered.
    pub allows_unauthenticated: bool,
    /// The rate of the time-stamp counter, for `EXPLAIN ANALYZE`.
    pub ticks_per_second: f64,
    /// If given, it is timed, and then run this many more times without posting its result.
    pub runs: Option<u32>,
}
