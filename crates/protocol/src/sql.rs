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
    /// 64 bits.
    Float,
    /// Days since 1970.
    Date,
    /// Microseconds since 1970, in UTC.
    Timestamp,
    /// UTF-8.
    Text,
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Null => "NULL",
            Self::Boolean => "boolean",
            Self::Integer => "integer",
            Self::Decimal(_) => "decimal",
            Self::Float => "float",
            Self::Date => "date",
            Self::Timestamp => "timestamp",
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
        let column = |ColumnInfo { name, contents, reading_of }: &ColumnInfo<C>| {
            let contents = contents.as_ref().map(|(kind, values)| (*kind, convert(values)));
            ColumnInfo {
                name: name.clone(),
                contents: contents.map_err(String::clone),
                reading_of: *reading_of,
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
    /// If given, no statement can name this column. It holds what the text of the column at this
    /// position is where a number or a date is needed.
    pub reading_of: Option<usize>,
}

impl<C> ColumnInfo<C> {
    /// A column that statements can name.
    pub fn new(name: &str, contents: Result<(Type, C), String>) -> Self {
        Self { name: name.into(), contents, reading_of: None }
    }
}

/// What it takes to read an encrypted Parquet file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Keys {
    /// The key of the footer, and of each column that has none of its own.
    pub footer: Key,
    /// At most [`MAX_COLUMNS`](Self::MAX_COLUMNS) columns, each with its own key.
    pub columns: Vec<(String, Key)>,
    /// What the file must be bound to. It is needed if the file does not hold it.
    pub aad_prefix: Option<Vec<u8>>,
}

impl Keys {
    /// The most columns with a key of their own.
    pub const MAX_COLUMNS: usize = 64;
}

/// A table that the enclave reads from Parquet files in host memory.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FileTable {
    /// Its name.
    pub name: String,
    /// The files.
    pub parts: Vec<Span>,
    /// If they are encrypted.
    pub keys: Option<Keys>,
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
