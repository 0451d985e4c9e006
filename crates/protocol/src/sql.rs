//! SQL statements, their tables and their results.
//!
//! A result is a stream of bytes, cut into messages anywhere: its [`Field`]s as one list, and then any
//! number of encoded [`Chunk`](sealstone_columnar::Chunk)s, each after its length as 8 bytes.

use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;

pub use sealstone_columnar::{Field, MAX_DIGITS, Type, Value};
use sealstone_crypto::Key;
use serde::{Deserialize, Serialize};

use crate::rules::Rules;
use crate::{ColumnData, Span};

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

/// A statement, and the values that its text leaves open.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Sql {
    /// The statement.
    pub text: String,
    /// Each with its name, without the `$`. That of a `?` is its number, from 1.
    pub parameters: Vec<(String, Literal)>,
    /// The client's time, in microseconds since 1970. An enclave has no clock that it can trust.
    pub now_micros: Option<i64>,
}

impl From<&str> for Sql {
    fn from(text: &str) -> Self {
        Self { text: text.into(), ..Self::default() }
    }
}

/// The value of a parameter.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Literal {
    /// NULL.
    Null,
    /// A boolean.
    Boolean(bool),
    /// An integer.
    Integer(i64),
    /// A float.
    Float(f64),
    /// Like a string in quotes, this takes the type that its place needs.
    Text(String),
    /// An exact number, as a statement would spell it.
    Decimal(String),
}

impl fmt::Display for Literal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("NULL"),
            Self::Boolean(truth) => truth.fmt(f),
            Self::Integer(integer) => integer.fmt(f),
            // This form has an exponent in place of hundreds of zeros.
            Self::Float(float) => write!(f, "{float:?}"),
            Self::Text(text) | Self::Decimal(text) => text.fmt(f),
        }
    }
}

/// A statement to run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Statement {
    /// What it says.
    pub sql: Sql,
    /// What it may read.
    pub tables: Vec<TableInfo<ColumnData>>,
    /// What else it may read.
    pub files: Vec<FileTable>,
    /// For some of those tables, by name, what a rehearsal is to keep to as a server would.
    pub rules: Vec<(String, Rules)>,
    /// Whether it may read columns of encrypted files that anyone could have altered.
    pub allows_unauthenticated: bool,
    /// For some of those tables, by name, what their decoded columns may be kept and found under. It must
    /// change whenever their values or their keys do.
    pub versions: Vec<(String, [u8; 32])>,
    /// Mixed into the enclave's own randomness, which only hardware makes good, for the key of what it spills.
    pub entropy: Key,
    /// The rate of the time-stamp counter, for `EXPLAIN ANALYZE`.
    pub ticks_per_second: f64,
    /// If given, it is timed, and then run this many more times without posting its result.
    pub runs: Option<u32>,
}
