//! The columns of a table that exists, and what SQLite would make of values that are put there.

use anyhow::{Result, ensure};
use sealstone_files::input::Kind;
use sealstone_protocol::store::Value;
use sealstone_terminal::quote;

use super::class::{Class, lossless_float};
use crate::store::session::Session;

pub(super) struct Target {
    pub(super) name: String,
    /// In upper case.
    declared: String,
    affinity: Affinity,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Affinity {
    Integer,
    Text,
    Blob,
    Real,
    Numeric,
}

impl Affinity {
    /// By the rules of SQLite's "Datatypes", section 3.1.
    fn of(declared: &str) -> Self {
        let has = |words: &[&str]| words.iter().any(|word| declared.contains(word));
        match () {
            () if has(&["INT"]) => Self::Integer,
            () if has(&["CHAR", "CLOB", "TEXT"]) => Self::Text,
            () if has(&["BLOB"]) || ["", "ANY"].contains(&declared) => Self::Blob,
            () if has(&["REAL", "FLOA", "DOUB"]) => Self::Real,
            () => Self::Numeric,
        }
    }
}

impl Target {
    /// None if there is no such table yet.
    pub(super) fn all_of(session: &mut Session, table: &str) -> Result<Vec<Self>> {
        let mut targets = Vec::new();
        let sql = "SELECT name, upper(type) FROM pragma_table_info(?)";
        for row in session.values(sql, &[table.into()])?.chunks(2) {
            let [Value::Text(name), Value::Text(declared)] = row else { continue };
            let affinity = Affinity::of(declared);
            targets.push(Self { name: name.to_string(), declared: declared.to_string(), affinity });
        }
        Ok(targets)
    }

    /// How a text file's fields are read for a column of text: as they are written, unless an earlier
    /// import has declared it to be of dates or times.
    pub(super) fn expected_kind(&self) -> Option<Kind> {
        match &*self.declared {
            declared if declared == Class::Date.declaration() => Some(Kind::Date),
            declared if declared == Class::Timestamp.declaration() => Some(Kind::Timestamp),
            _ => (self.affinity == Affinity::Text).then_some(Kind::Text),
        }
    }

    /// Fails if SQLite would round `value`, or keep it as text among numbers.
    pub(super) fn check(&self, value: &Value<'_>) -> Result<()> {
        let keeps_integer = |integer: i64| {
            self.affinity != Affinity::Real || integer as f64 as i128 == integer.into()
        };
        let refusal = |shown: &str, flaw: &str| {
            format!(
                "column {} is declared {}, and {} {flaw}",
                quote(&self.name),
                self.declared,
                quote(shown)
            )
        };
        const ROUNDED: &str =
            "would be rounded there; --type can make it a float, or else declare the column TEXT";
        match value {
            _ if matches!(self.affinity, Affinity::Text | Affinity::Blob) => {}
            &Value::Integer(integer) => {
                ensure!(keeps_integer(integer), refusal(&integer.to_string(), ROUNDED))
            }
            Value::Text(text) => {
                let text = text.trim();
                let is_number =
                    text.parse::<f64>().is_ok() && text.contains(|c: char| c.is_ascii_digit());
                if is_number {
                    let is_kept =
                        text.parse().map_or_else(|_| lossless_float(text).is_some(), keeps_integer);
                    ensure!(is_kept, refusal(text, ROUNDED));
                } else {
                    // A column that is declared as DATE, for instance, has that affinity.
                    let flaw = "is no number; --null can make it NULL, and --type can read a number's other spellings";
                    ensure!(self.affinity == Affinity::Numeric, refusal(text, flaw));
                }
            }
            _ => {}
        }
        Ok(())
    }
}
