//! What a footer says of one chunk, and a header of one page. The numbers are `parquet.thrift`'s.

use alloc::vec::Vec;

use crate::error::OrDamaged;
use crate::thrift::{self, Value};
use crate::{Error, Result};

/// The key that a chunk is encrypted with.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Protection {
    #[default]
    None,
    FooterKey,
    ColumnKey,
}

/// A `ColumnChunk`.
#[derive(Default)]
pub(crate) struct Entry<'a> {
    pub(crate) protection: Protection,
    /// Where its metadata starts, in the clear.
    pub(crate) plain: &'a [u8],
    pub(crate) encrypted: Option<&'a [u8]>,
    /// If it has its own key, where the list of the names in its path starts.
    pub(crate) key_path: &'a [u8],
    /// What it says of that key.
    pub(crate) key_metadata: Option<&'a [u8]>,
}

impl<'a> Entry<'a> {
    pub(crate) fn read(mut bytes: &'a [u8]) -> Result<Self> {
        let mut entry = Self::default();
        thrift::root(&mut bytes).fields(|id, value| {
            match id {
                1 if !value.rest().starts_with(&[0]) => {
                    return Err(Error::Unsupported("columns in other files"));
                }
                3 => entry.plain = value.rest(),
                8 => value.fields(|member, value| {
                    entry.protection =
                        if member == 1 { Protection::FooterKey } else { Protection::ColumnKey };
                    value.fields(|id, value| {
                        match id {
                            1 => entry.key_path = value.rest(),
                            2 => entry.key_metadata = Some(value.binary()?),
                            _ => {}
                        }
                        Ok(())
                    })
                })?,
                9 => entry.encrypted = Some(value.binary()?),
                _ => {}
            }
            Ok(())
        })?;
        Ok(entry)
    }
}

/// `PLAIN`, `BYTE_STREAM_SPLIT`, and those of the levels that say where NULLs are.
const PLAIN_ENCODINGS: [u8; 4] = [0, 9, 3, 4];
const MAX_EXTREME_BYTES: usize = 256;

/// A `ColumnMetaData`.
#[derive(Default)]
pub(crate) struct ChunkInfo {
    pub(crate) codec: u8,
    pub(crate) start: u64,
    pub(crate) stored_bytes: usize,
    pub(crate) plain_bytes: usize,
    pub(crate) has_dictionary: bool,
    /// Whether it lists an encoding that is not among [`PLAIN_ENCODINGS`].
    is_coded: bool,
    /// The least and the greatest value, plainly encoded, unless they are long.
    pub(crate) extremes: [Option<Vec<u8>>; 2],
}

impl ChunkInfo {
    pub(crate) fn read(mut bytes: &[u8]) -> Result<Self> {
        let (mut info, mut dictionary_start) = (Self::default(), 0);
        thrift::root(&mut bytes).fields(|id, value| {
            match id {
                2 => value.elements(|encoding| {
                    info.is_coded |= !PLAIN_ENCODINGS.contains(&encoding.integer()?);
                    Ok(())
                })?,
                4 => info.codec = value.integer()?,
                6 => info.plain_bytes = value.integer()?,
                7 => info.stored_bytes = value.integer()?,
                9 => info.start = value.integer()?,
                11 => dictionary_start = value.integer()?,
                12 => value.fields(|id, value| info.read_statistic(id, value))?,
                _ => {}
            }
            Ok(())
        })?;
        // Some writers give 0 for a page that is not there.
        if dictionary_start > 0 && (dictionary_start < info.start || info.start == 0) {
            (info.start, info.has_dictionary) = (dictionary_start, true);
        }
        Ok(info)
    }

    pub(crate) fn is_plain(&self) -> bool {
        self.codec == 0 && !self.has_dictionary && !self.is_coded
    }

    /// The older `min` and `max` are left alone, since writers disagreed on their order.
    fn read_statistic(&mut self, id: i16, value: Value<'_, '_>) -> Result<()> {
        if let 5 | 6 = id {
            let bytes = Some(value.binary()?).filter(|bytes| bytes.len() <= MAX_EXTREME_BYTES);
            self.extremes[usize::from(id == 5)] = bytes.map(Vec::from);
        }
        Ok(())
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum PageKind {
    Data,
    Dictionary,
    DataV2,
    #[default]
    Other,
}

/// A `PageHeader`, with that of its kind.
#[derive(Default)]
pub(crate) struct PageHeader {
    pub(crate) kind: PageKind,
    pub(crate) plain_bytes: usize,
    pub(crate) stored_bytes: usize,
    pub(crate) checksum: Option<i32>,
    /// NULLs included.
    pub(crate) values: usize,
    pub(crate) encoding: u8,
    pub(crate) level_encoding: u8,
    /// In version 2: the bytes of the levels, which come first and are not compressed.
    pub(crate) repetition_bytes: usize,
    pub(crate) definition_bytes: usize,
    pub(crate) is_stored_plain: bool,
}

impl PageHeader {
    /// Leaves in `rest` what follows the header.
    pub(crate) fn read(rest: &mut &[u8]) -> Result<Self> {
        let (mut header, mut number) = (Self::default(), 0_u8);
        let len = |value: Value<'_, '_>| value.integer::<u32>().map(|len| len as usize);
        thrift::root(rest).fields(|outer, value| {
            match outer {
                1 => number = value.integer()?,
                2 => header.plain_bytes = len(value)?,
                3 => header.stored_bytes = len(value)?,
                4 => header.checksum = Some(value.integer::<i64>()? as i32),
                5 | 7 | 8 => value.fields(|id, value| {
                    match (outer, id) {
                        (_, 1) => header.values = len(value)?,
                        (5 | 7, 2) | (8, 4) => header.encoding = value.integer()?,
                        (5, 3) => header.level_encoding = value.integer()?,
                        (8, 5) => header.definition_bytes = len(value)?,
                        (8, 6) => header.repetition_bytes = len(value)?,
                        (8, 7) => header.is_stored_plain = !value.boolean()?,
                        _ => {}
                    }
                    Ok(())
                })?,
                _ => {}
            }
            Ok(())
        })?;
        let kinds = [PageKind::Data, PageKind::Other, PageKind::Dictionary, PageKind::DataV2];
        header.kind = *kinds.get(usize::from(number)).or_damaged("a page's header")?;
        Ok(header)
    }
}
