//! The flags that settle what a file leaves open.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Result, ensure};
use encoding_rs::Encoding;
use sealstone_protocol::sql::MAX_DIGITS;
use sealstone_terminal::{Notices, quote};

use super::names::fold;
use super::parsing::datetime::DateOrder;
use super::parsing::number::Point;
use crate::spill::Spill;

#[derive(Clone, Default)]
#[cfg_attr(feature = "cli", derive(clap::Args))]
#[cfg_attr(
    feature = "cli",
    command(next_help_heading = "Reading files (with FILE, for that file or folder alone)")
)]
/// What the user says of the files that are read.
pub struct ReadOptions {
    /// What separates fields: one character, tab or space [default: detected]
    #[cfg_attr(feature = "cli", arg(long, value_name = "[FILE=]CHAR"))]
    delimiter: Vec<Scoped<Delimiter>>,
    /// The first row is data, and the columns are column1, column2 and so on
    #[cfg_attr(feature = "cli", arg(long, value_name = "FILE", num_args = 0..=1, require_equals = true))]
    #[cfg_attr(feature = "cli", arg(default_missing_value = ""))]
    no_header: Vec<String>,
    /// The first row is the header, even if it looks like data
    #[cfg_attr(feature = "cli", arg(long, value_name = "FILE", num_args = 0..=1, require_equals = true))]
    #[cfg_attr(feature = "cli", arg(default_missing_value = ""))]
    header: Vec<String>,
    /// The lines above the table [default: detected]
    #[cfg_attr(feature = "cli", arg(long, value_name = "[FILE=]N"))]
    skip: Vec<Scoped<usize>>,
    /// The lines below the table, such as a row of totals, not counting empty ones
    #[cfg_attr(feature = "cli", arg(long, value_name = "[FILE=]N"))]
    skip_last: Vec<Scoped<usize>>,
    /// How a quote is written within quotes; with none, a quote is like any character [default: double]
    #[cfg_attr(feature = "cli", arg(long, value_name = "[FILE=]double|backslash|none"))]
    quoting: Vec<Scoped<Quoting>>,
    /// Fill a row that has too few fields with NULL
    #[cfg_attr(feature = "cli", arg(long))]
    pad_rows: bool,
    /// What becomes of rows of only separators [default: kept, except at the end]
    #[cfg_attr(feature = "cli", arg(long, value_name = "[FILE=]keep|skip"))]
    empty_rows: Vec<Scoped<EmptyRows>>,
    /// Such as shift_jis, windows-1251 or utf-16le [default: detected]
    #[cfg_attr(feature = "cli", arg(long, value_name = "[FILE=]NAME"))]
    encoding: Vec<Scoped<EncodingName>>,
    /// Take the spaces from around every field
    #[cfg_attr(feature = "cli", arg(long))]
    trim: bool,
    /// Text that means NULL, as an empty field does; may be repeated
    #[cfg_attr(feature = "cli", arg(long, value_name = "TEXT", allow_hyphen_values = true))]
    null: Vec<String>,
    /// Read a column as text, integer, decimal, decimal(p,s), float, date, timestamp or boolean
    #[cfg_attr(feature = "cli", arg(long = "type", value_name = "COL=TYPE", value_parser = parse_type))]
    types: Vec<(String, Kind)>,
    /// What comes before a number's fraction [default: detected]
    #[cfg_attr(feature = "cli", arg(long, value_name = "[FILE=]point|comma"))]
    decimal: Vec<Scoped<Point>>,
    /// How to read a date such as 01/02/03 [default: detected]
    #[cfg_attr(feature = "cli", arg(long, value_name = "[FILE=]dmy|mdy|ymd"))]
    date_order: Vec<Scoped<DateOrder>>,
    /// The earliest year that two digits stand for [default: 1969, unless that gives a future date]
    #[cfg_attr(feature = "cli", arg(long, value_name = "YEAR", value_parser = clap::value_parser!(i32).range(1000..=9900)))]
    pub(super) earliest_year: Option<i32>,
    /// The types of some columns unless `--type` says otherwise, if a text file has them.
    #[cfg_attr(feature = "cli", arg(skip))]
    expected: Vec<(String, Kind)>,
    /// The types of some columns whatever the file says, if it has them.
    #[cfg_attr(feature = "cli", arg(skip))]
    declared: Vec<(String, Kind)>,
    #[cfg_attr(feature = "cli", arg(skip))]
    pub(super) spill: Spill,
    /// Told whatever is decided about a file.
    #[cfg_attr(feature = "cli", arg(skip = Notices::printed()))]
    pub notices: Notices,
}

/// What the flags say of one file.
#[derive(Clone, Default)]
pub(super) struct Given {
    pub(super) delimiter: Option<u8>,
    pub(super) has_header: Option<bool>,
    pub(super) skip: Option<usize>,
    pub(super) skip_last: Option<usize>,
    pub(super) quoting: Quoting,
    pub(super) pads_rows: bool,
    pub(super) empty_rows: Option<EmptyRows>,
    pub(super) encoding: Option<&'static Encoding>,
    pub(super) trims: bool,
    pub(super) nulls: Vec<String>,
    pub(super) point: Option<Point>,
    pub(super) date_order: Option<DateOrder>,
    pub(super) notices: Notices,
    pub(super) spill: Spill,
}

/// A type that a column can be forced to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Kept as it is written.
    Text,
    /// The same, which may still act as a number where one is needed, as `007` does.
    Identifier,
    /// A whole number of up to 64 bits.
    Integer,
    /// An exact number, of these digits and places or else of as many as it needs.
    Decimal(Option<[u8; 2]>),
    /// A number that may be rounded.
    Float,
    /// Whichever of those three the numbers are written as.
    Number,
    /// A day.
    Date,
    /// A day and a time.
    Timestamp,
    /// True or false.
    Boolean,
}

impl FromStr for Kind {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.to_lowercase().replace(' ', "");
        if let Some(size) = text.strip_prefix("decimal(").and_then(|rest| rest.strip_suffix(')')) {
            let (digits, places) = size.split_once(',').unwrap_or((size, "0"));
            return match (digits.parse(), places.parse()) {
                (Ok(digits @ 1..=MAX_DIGITS), Ok(places)) if places <= digits => {
                    Ok(Self::Decimal(Some([digits, places])))
                }
                _ => Err(
                    "a decimal has 1 to 38 digits, and no more places than digits, as in decimal(12,2)",
                ),
            };
        }
        Ok(match &*text {
            "text" | "string" | "varchar" => Self::Text,
            "integer" | "int" | "bigint" => Self::Integer,
            "decimal" | "number" => Self::Decimal(None),
            "float" | "double" => Self::Float,
            "date" => Self::Date,
            "timestamp" => Self::Timestamp,
            "boolean" | "bool" => Self::Boolean,
            _ => {
                return Err(
                    "expected text, integer, decimal, decimal(p,s), float, date, timestamp or boolean",
                );
            }
        })
    }
}

/// How a quote is written within a quoted field.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Quoting {
    #[default]
    Double,
    Backslash,
    /// No field is quoted.
    None,
}

impl FromStr for Quoting {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "double" => Ok(Self::Double),
            "backslash" => Ok(Self::Backslash),
            "none" => Ok(Self::None),
            _ => Err("expected double, backslash or none"),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum EmptyRows {
    Keep,
    Skip,
}

impl FromStr for EmptyRows {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "keep" => Ok(Self::Keep),
            "skip" => Ok(Self::Skip),
            _ => Err("expected keep or skip"),
        }
    }
}

impl ReadOptions {
    /// The same options, whose notices go to `notices`.
    pub fn with_notices(self, notices: Notices) -> Self {
        Self { notices, ..self }
    }

    /// The same options, with the types that these columns of a text file have unless `--type` names them.
    pub fn expecting(&self, expected: Vec<(String, Kind)>) -> Self {
        Self { expected, ..self.clone() }
    }

    /// The same options, with the types that these columns are read as, whatever `--type` says.
    pub fn declaring(&self, declared: Vec<(String, Kind)>) -> Self {
        Self { declared, ..self.clone() }
    }

    /// The same options, for one command whose operators may use `memory_bytes`. The tables that are read
    /// with them share a small part of that much memory, and are otherwise kept in temporary files.
    pub fn within(&self, memory_bytes: usize) -> Self {
        Self { spill: Spill::for_budget(memory_bytes), ..self.clone() }
    }

    pub(super) fn given_for(&self, path: &Path) -> Result<Given> {
        let switch = |scope: &String, value| Scoped { scope: scope.into(), value };
        let headers = (self.header.iter().map(|scope| switch(scope, true)))
            .chain(self.no_header.iter().map(|scope| switch(scope, false)));
        Ok(Given {
            delimiter: pick(&self.delimiter, path)?.map(|delimiter| delimiter.0),
            has_header: pick(&headers.collect::<Vec<_>>(), path)?,
            skip: pick(&self.skip, path)?,
            skip_last: pick(&self.skip_last, path)?,
            quoting: pick(&self.quoting, path)?.unwrap_or_default(),
            pads_rows: self.pad_rows,
            empty_rows: pick(&self.empty_rows, path)?,
            encoding: pick(&self.encoding, path)?.map(|label| label.0),
            trims: self.trim,
            nulls: self.null.clone(),
            point: pick(&self.decimal, path)?,
            date_order: pick(&self.date_order, path)?,
            notices: self.notices.clone(),
            spill: self.spill.clone(),
        })
    }

    /// What a declaration or `--type` says of `column`.
    pub(super) fn forced_kind(&self, column: &str) -> Option<Kind> {
        find_kind(&self.declared, column).or_else(|| find_kind(&self.types, column))
    }

    /// The same, or else what a column of a text file is expected to be.
    pub(super) fn kind_of(&self, column: &str) -> Option<Kind> {
        self.forced_kind(column).or_else(|| find_kind(&self.expected, column))
    }

    /// Fails if `--type` names a column that is not among `names`.
    pub fn check_types<'a>(&self, names: impl Iterator<Item = &'a str> + Clone) -> Result<()> {
        self.types.iter().try_for_each(|(name, _)| {
            let is_known = names.clone().any(|known| fold(known) == fold(name));
            ensure!(is_known, "--type names {}, which no file has as a column", quote(name));
            Ok(())
        })
    }
}

fn find_kind(kinds: &[(String, Kind)], column: &str) -> Option<Kind> {
    kinds.iter().rfind(|(name, _)| fold(name) == fold(column)).map(|&(_, kind)| kind)
}

/// A flag's value, and the file or folder that it is for. An empty path stands for all.
#[derive(Clone)]
struct Scoped<T> {
    scope: PathBuf,
    value: T,
}

impl<T: FromStr> FromStr for Scoped<T> {
    type Err = T::Err;

    fn from_str(text: &str) -> Result<Self, T::Err> {
        let parts = text.rsplit_once('=').filter(|(_, value)| !value.is_empty());
        let (scope, value) = parts.unwrap_or(("", text));
        Ok(Self { scope: scope.into(), value: value.parse()? })
    }
}

/// The value whose scope is nearest to `path`.
fn pick<T: Copy>(values: &[Scoped<T>], path: &Path) -> Result<Option<T>> {
    let resolve = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.into());
    for Scoped { scope, .. } in values {
        let is_known = ["", "-"].map(Path::new).contains(&&**scope) || scope.exists();
        ensure!(is_known, "a flag is given for {}, but there is no such file", scope.display());
    }
    let applies = |one: &&Scoped<T>| {
        path.starts_with(&one.scope) || resolve(path).starts_with(resolve(&one.scope))
    };
    let nearest =
        values.iter().filter(applies).max_by_key(|one| resolve(&one.scope).iter().count());
    Ok(nearest.map(|one| one.value))
}

#[derive(Clone, Copy)]
struct Delimiter(u8);

impl FromStr for Delimiter {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.as_bytes() {
            b"tab" | b"\\t" => Ok(Self(b'\t')),
            b"space" => Ok(Self(b' ')),
            &[byte] if !b"\"\r\n".contains(&byte) => Ok(Self(byte)),
            _ => Err("expected tab, space, or one ASCII character that is no quote or line break"),
        }
    }
}

#[derive(Clone, Copy)]
struct EncodingName(&'static Encoding);

impl FromStr for EncodingName {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let encoding = Encoding::for_label_no_replacement(text.as_bytes());
        encoding.map(Self).ok_or("expected a name such as utf-8, utf-16le, windows-1251 or gbk")
    }
}

#[cfg(feature = "cli")]
fn parse_type(text: &str) -> Result<(String, Kind), &'static str> {
    let (name, kind) =
        text.rsplit_once('=').ok_or("expected a column, = and a type, as in zip=text")?;
    Ok((name.into(), kind.parse()?))
}
