//! The values of one row group, in the type that all parts of their table share.

use alloc::format;
use alloc::sync::Arc;
use core::ops::Range;

use sealstone_columnar::cell::{NULL, float_of};
use sealstone_columnar::{Array, Growing, Text, TextBuilder, Type, Values};
use sealstone_operators::Memory;
use sealstone_parquet::{ChunkReader, Error as Unreadable, Kind};
use uuid::Uuid;
use uuid::fmt::Hyphenated;

use super::table::{FileTable, unreadable};
use super::types::Conversion;
use crate::{Error, Reader, Result, Zone};

/// Values that a reader has made itself.
struct Made {
    kind: Type,
    cells: Growing<i128>,
    floats: Growing<f64>,
    text: Option<Arc<Text>>,
    memory: Memory,
}

impl Made {
    fn new(kind: Type, memory: &Memory) -> Result<Self> {
        Ok(Self {
            kind,
            cells: Growing::new(memory)?,
            floats: Growing::new(memory)?,
            text: None,
            memory: memory.clone(),
        })
    }

    /// Its text, or else its cells.
    fn values(&mut self) -> Result<Values<'_>> {
        Ok(match &self.text {
            Some(text) => Values::Text(text),
            None if self.kind.is_float() => {
                let floats = self.floats.reset(self.cells.len())?;
                floats.iter_mut().zip(&*self.cells).for_each(|(to, &cell)| *to = float_of(cell));
                Values::F64(floats)
            }
            None => Values::I128(&self.cells),
        })
    }
}

/// A column that a file has.
pub(super) struct Stored<'a> {
    chunk: ChunkReader<'a>,
    stored: Kind,
    made: Made,
    table: &'a FileTable<'a>,
    column: usize,
}

impl<'a> Stored<'a> {
    pub(super) fn new(
        chunk: ChunkReader<'a>,
        stored: Kind,
        table: &'a FileTable<'a>,
        column: usize,
        memory: &Memory,
    ) -> Result<Self> {
        Ok(Self { chunk, stored, made: Made::new(table.type_of(column), memory)?, table, column })
    }
}

impl Reader for Stored<'_> {
    fn read(&mut self, rows: Range<usize>) -> Result<Array<'_>> {
        let Self { chunk, stored, made, table, column } = self;
        let fail = |error| unreadable(&table.column_name(*column), error);
        let (array, conversion) =
            (chunk.read(rows).map_err(fail)?, Conversion::new(*stored, made.kind));
        match array.values {
            Values::Text(uuids) if *stored == Kind::Uuid => {
                made.text = Some(Arc::new(spell(uuids, &made.memory)?))
            }
            Values::Text(text) if !is_utf8(text) => {
                return Err(fail(Unreadable::Unsupported("bytes that are not UTF-8")));
            }
            _ if conversion.is_identity() => return Ok(array),
            values => {
                for (position, to) in made.cells.reset(values.count())?.iter_mut().enumerate() {
                    *to = conversion.apply(values.cell(position)).ok_or_else(|| match conversion.widens() {
                        true => Error::File(format!(
                            "cannot read {}: a value does not fit in the {} that all parts are widened to",
                            table.column_name(*column),
                            made.kind
                        )),
                        false => fail(Unreadable::Unsupported("a time too far from ours")),
                    })?;
                }
            }
        }
        Ok(Array { values: made.values()?, ..array })
    }
}

fn is_utf8(text: &Text) -> bool {
    text.bytes().is_ascii()
        || text.strings().all(|string| string.is_ascii() || str::from_utf8(string).is_ok())
}

fn spell(uuids: &Text, memory: &Memory) -> Result<Text> {
    let mut spelt =
        TextBuilder::with_capacity(uuids.len(), uuids.len() * Hyphenated::LENGTH, memory)?;
    for uuid in uuids.strings() {
        let uuid = Uuid::from_slice(uuid).unwrap_or_default().hyphenated();
        spelt.push(uuid.encode_lower(&mut [0; Hyphenated::LENGTH]).as_bytes())?;
    }
    Ok(spelt.finish())
}

/// A column that has one value in a file: that of its folder, or NULL.
pub(super) struct Constant {
    made: Made,
    is_null: bool,
    codes: Growing<u32>,
}

impl Constant {
    pub(super) fn new(value: Zone<'_>, kind: Type, memory: &Memory) -> Result<Self> {
        let mut made = Made::new(kind, memory)?;
        match value {
            Zone::Text(text) => {
                made.text = Some(Arc::new(Text::collect([text.as_bytes()].into_iter(), memory)?))
            }
            Zone::Constant(NULL) => made.cells.push(0)?,
            Zone::Constant(cell) => made.cells.push(cell)?,
            Zone::Unknown | Zone::Range(_) | Zone::Strings(_) => {
                return Err(Error::Invalid("a folder's value is not of its column's type"));
            }
        }
        Ok(Self {
            made,
            is_null: matches!(value, Zone::Constant(NULL)),
            codes: Growing::new(memory)?,
        })
    }
}

impl Reader for Constant {
    fn read(&mut self, rows: Range<usize>) -> Result<Array<'_>> {
        self.codes.pad(rows.len(), 0)?;
        let zeros = &self.codes[..rows.len()];
        let validity = self.is_null.then(|| &bytemuck::cast_slice(zeros)[..rows.len()]);
        Ok(Array { values: self.made.values()?, codes: Some(zeros), validity })
    }
}
