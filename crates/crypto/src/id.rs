//! The text of identities and ids, whose prefix keeps them from being taken for keys.

use alloc::format;
use alloc::string::String;

use crate::Public;

/// What 32 public bytes name. Users keep their text, so it is a stored format, whose version ends the prefix.
///
/// ```
/// use sealstone_crypto::{IdKind, Key, Public};
///
/// let text = IdKind::Table.format(Public([0xab; 32]));
/// assert_eq!(IdKind::Table.parse(&text), Ok(Public([0xab; 32])));
/// assert!(IdKind::Identity.parse(&text).is_err() && text.parse::<Key>().is_err());
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IdKind {
    /// The holder of a key.
    Identity,
    /// One version of an encrypted table.
    Table,
    /// A database, for its whole life.
    Database,
}

impl IdKind {
    /// The kind whose prefix `text` starts with.
    pub fn of(text: &str) -> Option<Self> {
        [Self::Identity, Self::Table, Self::Database]
            .into_iter()
            .find(|kind| text.starts_with(kind.prefix()))
    }

    /// What messages call it.
    pub fn noun(self) -> &'static str {
        match self {
            Self::Identity => "an identity",
            Self::Table => "a table's id",
            Self::Database => "a database's id",
        }
    }

    fn prefix(self) -> &'static str {
        match self {
            Self::Identity => "identity1-",
            Self::Table => "table1-",
            Self::Database => "database1-",
        }
    }

    /// The prefix, and the bytes in hexadecimal.
    pub fn format(self, id: Public) -> String {
        format!("{}{id}", self.prefix())
    }

    /// The prefix may be left out, but must not be that of another kind.
    pub fn parse(self, text: &str) -> Result<Public, String> {
        let text = text.trim_start_matches('\u{feff}').trim();
        if let Some(other) = Self::of(text).filter(|&kind| kind != self) {
            return Err(format!("expected {}, but this is {}", self.noun(), other.noun()));
        }
        let hex = text.strip_prefix(self.prefix()).unwrap_or(text);
        hex.parse().map_err(|_| {
            format!("expected {}: {} and 64 hexadecimal digits", self.noun(), self.prefix())
        })
    }
}
