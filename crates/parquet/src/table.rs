//! Files that have the same columns, as one table.

use alloc::vec::Vec;

use sealstone_operators::{Buffer, Memory};
use sealstone_protocol::sql::Keys;

use crate::encryption::Ciphers;
use crate::footer::{Footer, Located};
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
    pub fn weakness(&self, column: usize) -> Option<&'static str> {
        let is_read = self.ciphers.is_some() && self.fields[column].kind != Kind::Nested;
        self.row_groups().take_while(|_| is_read).find_map(|group| {
            match self.locate(group, column).ok()?.encryption {
                Some((scheme, ..)) => scheme.has_ctr_pages.then_some("is encrypted with AES-CTR"),
                None => Some("is not encrypted"),
            }
        })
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
