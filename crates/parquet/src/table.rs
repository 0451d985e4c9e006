//! The files that make up a table.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::fmt::Display;

use sealstone_operators::{Buffer, Isa, Memory};
use sealstone_protocol::sql::Keys;

use crate::error::OrDamaged;
use crate::footer::{Footer, Located};
use crate::metadata::{ChunkInfo, Protection};
use crate::numbers::big_endian;
use crate::pages::Pages;
use crate::schema::Physical;
use crate::{
    ChunkReader, Error, Field, Kind, MAX_FIELDS, MAX_NAME_BYTES, Result, Storage, codec, thrift,
};

/// The most files of a table. A little of each is outside the budget.
pub const MAX_PARTS: usize = 10_000;
const MAX_ROW_GROUPS: usize = 100_000;
/// All schemas together, which are outside the budget too, may be this many times as large as one.
const MAX_FULL_SCHEMAS: usize = 3;

/// The footers of some files.
pub struct Table<'a> {
    parts: Vec<Part<'a>>,
    schemas: Vec<Vec<Field>>,
    row_groups: usize,
    memory: Memory,
}

struct Part<'a> {
    storage: &'a dyn Storage,
    keys: Option<&'a Keys>,
    footer: Footer,
    schema: usize,
    /// A 1 for each field that can be NULL.
    optional: Buffer<u8>,
}

/// Consecutive rows of a [`Table`].
#[derive(Clone, Copy, Debug)]
pub struct RowGroup {
    /// The position of their file.
    pub part: usize,
    /// The position of its [schema](Table::schemas).
    pub schema: usize,
    index: usize,
    /// Their number.
    pub rows: usize,
}

/// The path of a column that has its own key, and what the footer says of that key.
pub type ColumnKey<'a> = (String, Option<&'a [u8]>);

/// Why a column of an encrypted file is not authenticated. The greater is the worse.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub enum Weakness {
    /// Its pages have no tags.
    #[error("is encrypted with AES-CTR")]
    CounterMode,
    /// Anyone can also read it.
    #[error("is not encrypted")]
    InTheClear,
}

/// A column is given by its position in the schema of the part or row group in question.
impl<'a> Table<'a> {
    /// One that has no file yet.
    pub fn new(memory: &Memory) -> Self {
        Self { parts: Vec::new(), schemas: Vec::new(), row_groups: 0, memory: memory.clone() }
    }

    /// Reads the footer of the next file, and returns the position of its schema. With `keys`, the file
    /// must be encrypted.
    pub fn push(&mut self, storage: &'a dyn Storage, keys: Option<&'a Keys>) -> Result<usize> {
        let (footer, own) = Footer::read(storage, keys, &self.memory)?;
        self.row_groups += footer.groups.len();
        if self.parts.len() == MAX_PARTS || self.row_groups > MAX_ROW_GROUPS {
            return Err(Error::Unsupported("over 10,000 parts, or over 100,000 row groups"));
        }
        let mut optional = self.memory.buffer(own.fields.len())?;
        optional.iter_mut().zip(own.are_optional).for_each(|(to, is)| *to = is.into());
        let schema = self.intern(own.fields)?;
        self.parts.push(Part { storage, keys, footer, schema, optional });
        Ok(schema)
    }

    fn intern(&mut self, fields: Vec<Field>) -> Result<usize> {
        if let Some(known) = self.schemas.iter().rposition(|known| *known == fields) {
            return Ok(known);
        }
        let all = self.schemas.iter().flatten().chain(&fields);
        if all.clone().count() > MAX_FULL_SCHEMAS * MAX_FIELDS
            || all.map(|field| field.name.len()).sum::<usize>() > MAX_FULL_SCHEMAS * MAX_NAME_BYTES
        {
            return Err(Error::Unsupported("over 30,000 columns in all its different schemas"));
        }
        self.schemas.push(fields);
        Ok(self.schemas.len() - 1)
    }

    /// The different lists of columns that its files have, in the order of their first use.
    pub fn schemas(&self) -> &[Vec<Field>] {
        &self.schemas
    }

    /// The text that the writer of `part` has left in its footer under `key`.
    pub fn annotation(&self, part: usize, key: &str) -> Result<Option<&str>> {
        self.parts[part].footer.annotation(key)
    }

    /// Each column of `part` that has its own key.
    pub fn column_key_metadata(&self, part: usize) -> Result<Vec<ColumnKey<'_>>> {
        let (footer, mut all) = (&self.parts[part].footer, Vec::new());
        for leaf in (0..footer.leaves).filter(|_| !footer.groups.is_empty()) {
            let mut entry = footer.entry(0, leaf)?;
            if entry.protection != Protection::ColumnKey {
                continue;
            }
            let mut names = Vec::new();
            thrift::list(&mut entry.key_path).elements(|name| {
                names.push(str::from_utf8(name.binary()?).ok().or_damaged("its footer")?);
                Ok(())
            })?;
            all.push((names.join("."), entry.key_metadata));
        }
        Ok(all)
    }

    /// Why anyone could alter `column` of `group` unnoticed, although its file has keys.
    pub fn weakness(&self, group: RowGroup, column: usize) -> Result<Option<Weakness>> {
        let Part { keys: Some(_), footer, .. } = &self.parts[group.part] else { return Ok(None) };
        let fields = &self.schemas[group.schema];
        // A nested column has a chunk for each of its leaves.
        let end = fields.get(column + 1).map_or(footer.leaves, |next| next.leaf);
        for leaf in fields[column].leaf..end {
            if footer.entry(group.index, leaf)?.protection == Protection::None {
                return Ok(Some(Weakness::InTheClear));
            }
        }
        let has_ctr_pages = footer.scheme.as_ref().is_some_and(|scheme| scheme.has_ctr_pages);
        Ok(has_ctr_pages.then_some(Weakness::CounterMode))
    }

    /// Whether `column` of `group` is neither compressed nor coded in a way that its values steer, so
    /// that decoding it shows only the lengths of strings and where NULLs are.
    pub fn is_stored_plainly(&self, group: RowGroup, column: usize) -> Result<bool> {
        Ok(self.locate(group, column)?.info.is_plain())
    }

    /// Whether this crate has the codec of `column` in `group`.
    pub fn has_codec(&self, group: RowGroup, column: usize) -> Result<bool> {
        Ok(codec::is_supported(self.locate(group, column)?.info.codec))
    }

    /// Whether the first page of `column` in `group` has a checksum, of which a footer says nothing.
    pub fn has_checksum(&self, group: RowGroup, column: usize) -> Result<bool> {
        Ok(self.pages(group, column)?.header()?.checksum.is_some())
    }

    /// The length of `column` in `group`, once it has been decompressed.
    pub fn plain_bytes(&self, group: RowGroup, column: usize) -> Result<usize> {
        Ok(self.info(group, column)?.plain_bytes)
    }

    /// Starts to read `column` of `group`.
    pub fn reader(&self, group: RowGroup, column: usize, isa: Isa) -> Result<ChunkReader<'_>> {
        let field = &self.schemas[group.schema][column];
        ChunkReader::new(self.pages(group, column)?, field, group.rows, isa, &self.memory)
    }

    fn pages(&self, group: RowGroup, column: usize) -> Result<Pages<'_>> {
        let Part { storage, optional, .. } = &self.parts[group.part];
        Pages::new(*storage, self.locate(group, column)?, optional[column] == 1, &self.memory)
    }

    /// Those that have rows, in order.
    pub fn row_groups(&self) -> impl Iterator<Item = RowGroup> {
        let all =
            self.parts.iter().enumerate().flat_map(|(part, &Part { ref footer, schema, .. })| {
                let groups = footer.groups.iter().enumerate();
                groups.map(move |(index, &[rows, _])| RowGroup { part, schema, index, rows })
            });
        all.filter(|group| group.rows > 0)
    }

    /// The least and the greatest value that `column` has in `group`, if those are stored as exact
    /// numbers and the footer can be believed.
    pub fn range(&self, group: RowGroup, column: usize) -> Result<Option<[i128; 2]>> {
        let Field { kind, physical, .. } = self.schemas[group.schema][column];
        let footer = &self.parts[group.part].footer;
        if kind == Kind::Nested || !footer.has_column_orders {
            return Ok(None);
        }
        let value = |extreme: Option<Vec<u8>>| match (&*extreme?, physical, kind) {
            (bytes, ..) if physical.width().is_some_and(|width| width != bytes.len()) => None,
            (bytes, Physical::Fixed(_) | Physical::Bytes, Kind::Decimal { .. }) => {
                big_endian(bytes).filter(|_| !footer.misorders_decimals)
            }
            (bytes, Physical::Int32, Kind::Unsigned { .. }) => {
                Some(u32::from_le_bytes(*bytes.first_chunk()?).into())
            }
            (bytes, Physical::Int64, Kind::Unsigned { .. }) => {
                Some(u64::from_le_bytes(*bytes.first_chunk()?).into())
            }
            (bytes, Physical::Int32, _) => Some(i32::from_le_bytes(*bytes.first_chunk()?).into()),
            (bytes, Physical::Int64, _) => Some(i64::from_le_bytes(*bytes.first_chunk()?).into()),
            _ => None,
        };
        let [min, max] = self.info(group, column)?.extremes.map(value);
        Ok(min.zip(max).filter(|(min, max)| min <= max).map(Into::into))
    }

    /// Bounds on the strings of `column` in `group`, if the footer has any that can be believed.
    pub fn string_range(&self, group: RowGroup, column: usize) -> Result<Option<[Vec<u8>; 2]>> {
        let is_string =
            matches!(self.schemas[group.schema][column].kind, Kind::Text | Kind::Binary);
        if !is_string || !self.parts[group.part].footer.has_column_orders {
            return Ok(None);
        }
        let [min, max] = self.info(group, column)?.extremes;
        Ok(min.zip(max).filter(|(min, max)| min <= max).map(Into::into))
    }

    fn info(&self, group: RowGroup, column: usize) -> Result<ChunkInfo> {
        let Part { footer, keys, .. } = &self.parts[group.part];
        footer.info(group.index, &self.schemas[group.schema][column], *keys, &self.memory)
    }

    fn locate(&self, group: RowGroup, column: usize) -> Result<Located<'_>> {
        let Part { footer, keys, .. } = &self.parts[group.part];
        footer.locate(group.index, &self.schemas[group.schema][column], *keys, &self.memory)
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
