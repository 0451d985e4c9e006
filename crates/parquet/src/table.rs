//! Files that have the same columns, as one table.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::fmt::Display;

use sealstone_operators::{Buffer, Memory};
use sealstone_protocol::sql::Keys;

use crate::encryption::Ciphers;
use crate::footer::{Footer, Located};
use crate::metadata::Protection;
use crate::numbers::big_endian;
use crate::schema::Physical;
use crate::{Error, Field, Kind, Result, Storage};

/// A little of each is outside the budget.
const MAX_PARTS: usize = 10_000;
const MAX_ROW_GROUPS: usize = 100_000;

/// The footers of some files.
pub struct Table<'a> {
    pub(crate) parts: Vec<Part<'a>>,
    fields: Vec<Field>,
    ciphers: Option<Ciphers>,
    memory: Memory,
}

pub(crate) struct Part<'a> {
    pub(crate) storage: &'a dyn Storage,
    footer: Footer,
    /// A 1 for each field that can be NULL.
    optional: Buffer<u8>,
}

/// Consecutive rows of a [`Table`].
#[derive(Clone, Copy, Debug)]
pub struct RowGroup {
    pub(crate) part: usize,
    index: usize,
    /// Their number.
    pub rows: usize,
}

/// Why a column of an encrypted file is not authenticated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Weakness {
    /// Anyone can also read it.
    #[error("is not encrypted")]
    InTheClear,
    /// Its pages have no tags.
    #[error("is encrypted with AES-CTR")]
    CounterMode,
}

impl<'a> Table<'a> {
    /// With `keys`, every file must be encrypted.
    pub fn open(
        files: impl IntoIterator<Item = &'a dyn Storage>,
        keys: Option<&Keys>,
        memory: &Memory,
    ) -> Result<Self> {
        let ciphers = keys.map(Ciphers::new).transpose()?;
        let (mut parts, mut fields, mut groups) = (Vec::new(), None, 0);
        for storage in files {
            let (footer, schema) = Footer::read(storage, ciphers.as_ref(), memory)?;
            groups += footer.groups.len();
            if parts.len() == MAX_PARTS || groups > MAX_ROW_GROUPS {
                return Err(Error::Unsupported("over 10,000 parts, or over 100,000 row groups"));
            }
            if *fields.get_or_insert_with(|| schema.fields.clone()) != schema.fields {
                return Err(Error::Unsupported("parts with different columns"));
            }
            let mut optional = memory.buffer(schema.fields.len())?;
            optional.iter_mut().zip(schema.are_optional).for_each(|(to, is)| *to = is.into());
            parts.push(Part { storage, footer, optional });
        }
        Ok(Self { parts, fields: fields.unwrap_or_default(), ciphers, memory: memory.clone() })
    }

    /// Its columns.
    pub fn fields(&self) -> &[Field] {
        &self.fields
    }

    /// Why anyone could alter `column` unnoticed, although the table has keys.
    pub fn weakness(&self, column: usize) -> Result<Option<Weakness>> {
        if self.ciphers.is_none() {
            return Ok(None);
        }
        let mut weakness = None;
        for group in self.row_groups() {
            let footer = &self.parts[group.part].footer;
            // A nested column has a chunk for each of its leaves.
            let end = self.fields.get(column + 1).map_or(footer.leaves, |next| next.leaf);
            for leaf in self.fields[column].leaf..end {
                if footer.entry(group.index, leaf)?.protection == Protection::None {
                    return Ok(Some(Weakness::InTheClear));
                }
            }
            if footer.scheme.as_ref().is_some_and(|scheme| scheme.has_ctr_pages) {
                weakness = Some(Weakness::CounterMode);
            }
        }
        Ok(weakness)
    }

    /// Whether `column` is neither compressed nor coded in a way that its values steer, so that
    /// decoding it shows only the lengths of strings and where NULLs are.
    pub fn is_stored_plainly(&self, column: usize) -> Result<bool> {
        for group in self.row_groups() {
            if !self.locate(group, column)?.info.is_plain() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Those that have rows, in order.
    pub fn row_groups(&self) -> impl Iterator<Item = RowGroup> {
        let all = self.parts.iter().enumerate().flat_map(|(part, Part { footer, .. })| {
            footer.groups.iter().enumerate().map(move |(index, &[rows, _])| RowGroup {
                part,
                index,
                rows,
            })
        });
        all.filter(|group| group.rows > 0)
    }

    /// The least and the greatest value that `column` has in `group`, if those are stored as exact
    /// numbers and the footer has them.
    pub fn range(&self, group: RowGroup, column: usize) -> Result<Option<[i128; 2]>> {
        let Field { kind, physical, .. } = self.fields[column];
        if kind == Kind::Nested {
            return Ok(None);
        }
        let value = |extreme: Option<([u8; 16], usize)>| match (extreme?, physical, kind) {
            ((_, len), ..) if physical.width().is_some_and(|width| width != len) => None,
            ((bytes, len), Physical::Fixed(_) | Physical::Bytes, Kind::Decimal { .. }) => {
                big_endian(&bytes[..len])
            }
            ((bytes, _), Physical::Int32 | Physical::Int64, Kind::Unsigned { .. }) => {
                Some(i128::from_le_bytes(bytes))
            }
            ((bytes, _), Physical::Int32, _) => Some((i128::from_le_bytes(bytes) as i32).into()),
            ((bytes, _), Physical::Int64, _) => Some((i128::from_le_bytes(bytes) as i64).into()),
            _ => None,
        };
        let [min, max] = self.locate(group, column)?.info.extremes.map(value);
        Ok(min.zip(max).filter(|(min, max)| min <= max).map(Into::into))
    }

    pub(crate) fn locate(&self, group: RowGroup, column: usize) -> Result<Located<'_>> {
        let footer = &self.parts[group.part].footer;
        footer.locate(group.index, &self.fields[column], self.ciphers.as_ref(), &self.memory)
    }
}

impl Part<'_> {
    pub(crate) fn is_optional(&self, column: usize) -> bool {
        self.optional[column] == 1
    }
}

impl Weakness {
    /// Why `column` is not read, and what to do about it.
    pub fn refusal(self, column: impl Display) -> String {
        format!(
            "{column} {self}, so anyone could have altered it; \
             --allow-unauthenticated reads it all the same"
        )
    }
}
