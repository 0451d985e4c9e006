//! The end of a file: its schema, and where its chunks are.

use alloc::vec::Vec;
use core::ops::Range;

use sealstone_columnar::Growing;
use sealstone_crypto::{Cipher, NONCE_BYTES, TAG_BYTES};
use sealstone_operators::{Buffer, Memory};
use sealstone_protocol::sql::Keys;

use crate::encryption::{Module, Scheme, column_cipher};
use crate::error::OrDamaged;
use crate::metadata::{ChunkInfo, Entry, Protection};
use crate::schema::Schema;
use crate::{Error, Field, Result, thrift};

const PART: &str = "its footer";

/// Where a file is. It may answer differently each time.
pub trait Storage: Sync {
    /// The length of the file.
    fn bytes(&self) -> u64;

    /// Copies the bytes from `start` on, all of which exist.
    fn read(&self, start: u64, to: &mut [u8]) -> Result<()>;
}

impl Storage for &[u8] {
    fn bytes(&self) -> u64 {
        self.len() as u64
    }

    fn read(&self, start: u64, to: &mut [u8]) -> Result<()> {
        to.copy_from_slice(&self[start as usize..][..to.len()]);
        Ok(())
    }
}

pub(crate) struct Footer {
    /// A chunk's entry is parsed when the chunk is needed.
    bytes: Buffer<u8>,
    metadata: Range<usize>,
    /// For each leaf of each row group, the bytes from its entry to the end of the metadata.
    entries: Growing<u32>,
    pub(crate) leaves: usize,
    /// For each row group, its rows and its ordinal.
    pub(crate) groups: Growing<[usize; 2]>,
    pub(crate) scheme: Option<Scheme>,
    /// The bytes from its keys and values to the end of the metadata, if it has any.
    annotations: Option<usize>,
    /// Whether it says in which order its statistics are. Without that they mean nothing.
    pub(crate) has_column_orders: bool,
    /// Whether its writer compared decimals wrongly if they were strings of bytes (PARQUET-1655).
    pub(crate) misorders_decimals: bool,
}

/// A chunk that is ready to be read.
pub(crate) struct Located<'a> {
    pub(crate) info: ChunkInfo,
    /// With its row group and leaf.
    pub(crate) encryption: Option<(&'a Scheme, Cipher, [usize; 2])>,
}

impl Located<'_> {
    /// Fails unless it lies within its file.
    pub(crate) fn stored_bytes(&self, storage: &dyn Storage) -> Result<usize> {
        let end = self.info.start.checked_add(self.info.stored_bytes as u64);
        end.is_some_and(|end| end <= storage.bytes()).or_damaged("the place of a chunk")?;
        Ok(self.info.stored_bytes)
    }
}

impl Footer {
    pub(crate) fn read(
        storage: &dyn Storage,
        keys: Option<&Keys>,
        memory: &Memory,
    ) -> Result<(Self, Schema)> {
        let (mut bytes, is_encrypted) = copy_in(storage, memory)?;
        let (scheme, metadata) = unlock(&mut bytes, is_encrypted, keys)?;
        let (mut entries, mut groups) = (Growing::new(memory)?, Growing::new(memory)?);
        let (mut schema, mut annotations) = (None, None);
        let (mut known_orders, mut misorders_decimals) = (0, false);
        thrift::root(&mut &bytes[metadata.clone()]).fields(|id, value| match id {
            2 => Schema::read(value).map(|read| schema = Some(read)),
            4 => value.elements(|group| {
                let mut rows_and_ordinal = [0, groups.len()];
                group.fields(|id, value| match id {
                    1 => value.elements(|entry| Ok(entries.push(entry.rest().len() as u32)?)),
                    3 | 7 => value
                        .integer()
                        .map(|number| rows_and_ordinal[usize::from(id == 7)] = number),
                    _ => Ok(()),
                })?;
                groups.push(rows_and_ordinal)?;
                let leaves = schema.as_ref().or_damaged(PART)?.leaves;
                (Some(entries.len()) == groups.len().checked_mul(leaves)).or_damaged(PART)
            }),
            5 => {
                annotations = Some(value.rest().len());
                Ok(())
            }
            // From version 4, which mended it, the writer calls itself parquet-cpp-arrow.
            6 => value.binary().map(|name| misorders_decimals = name.starts_with(b"parquet-cpp ")),
            7 => value.elements(|order| {
                order.fields(|member, _| {
                    // The second is for floats alone.
                    known_orders += usize::from(matches!(member, 1 | 2));
                    Ok(())
                })
            }),
            _ => Ok(()),
        })?;
        let schema = schema
            .filter(|schema| entries.len() == groups.len() * schema.leaves)
            .or_damaged(PART)?;
        let (leaves, has_column_orders) = (schema.leaves, known_orders == schema.leaves);
        let footer = Self {
            bytes,
            metadata,
            entries,
            leaves,
            groups,
            scheme,
            annotations,
            has_column_orders,
            misorders_decimals,
        };
        Ok((footer, schema))
    }

    /// The text that its writer has left under `key`.
    pub(crate) fn annotation(&self, key: &str) -> Result<Option<&str>> {
        let Some(len) = self.annotations else { return Ok(None) };
        let (mut rest, mut found) = (&self.bytes[self.metadata.end - len..self.metadata.end], None);
        thrift::list(&mut rest).elements(|pair| {
            let mut is_it = false;
            pair.fields(|id, value| match id {
                1 => value.binary().map(|own| is_it = own == key.as_bytes()),
                2 if is_it => value.binary().map(|text| found = Some(text)),
                _ => Ok(()),
            })
        })?;
        found.map(|text| str::from_utf8(text).ok().or_damaged(PART)).transpose()
    }

    pub(crate) fn entry(&self, group: usize, leaf: usize) -> Result<Entry<'_>> {
        (leaf < self.leaves).or_damaged(PART)?;
        let rest = self.entries[group * self.leaves + leaf] as usize;
        Entry::read(&self.bytes[self.metadata.end - rest..self.metadata.end])
    }

    /// What [`locate`](Self::locate) finds, without a cipher unless that is needed.
    pub(crate) fn info(
        &self,
        group: usize,
        field: &Field,
        keys: Option<&Keys>,
        memory: &Memory,
    ) -> Result<ChunkInfo> {
        match self.entry(group, field.leaf)? {
            Entry { encrypted: None, plain, .. } => ChunkInfo::read(plain),
            _ => Ok(self.locate(group, field, keys, memory)?.info),
        }
    }

    pub(crate) fn locate<'a>(
        &'a self,
        group: usize,
        field: &Field,
        keys: Option<&Keys>,
        memory: &Memory,
    ) -> Result<Located<'a>> {
        let entry = self.entry(group, field.leaf)?;
        if entry.protection == Protection::None {
            return Ok(Located { info: ChunkInfo::read(entry.plain)?, encryption: None });
        }
        let keys = keys.ok_or(Error::Keys("the column is encrypted, and no key was given"))?;
        let cipher = match entry.protection {
            Protection::ColumnKey => column_cipher(keys, &field.name),
            _ => Cipher::new(&keys.footer),
        };
        let (scheme, place) =
            (self.scheme.as_ref().or_damaged(PART)?, [self.groups[group][1], field.leaf]);
        let info = match entry.encrypted {
            Some(sealed) => {
                let mut copy = memory.buffer(sealed.len())?;
                copy.copy_from_slice(sealed);
                ChunkInfo::read(scheme.open(&cipher, Module::ChunkInfo(place), &mut &mut *copy)?)?
            }
            None => ChunkInfo::read(entry.plain)?,
        };
        Ok(Located { info, encryption: Some((scheme, cipher, place)) })
    }
}

/// The footer as it is stored, and whether it is encrypted.
fn copy_in(storage: &dyn Storage, memory: &Memory) -> Result<(Buffer<u8>, bool)> {
    const END: &str = "its end, which may have been cut off";
    let (mut tail, tail_start) = ([0; 8], storage.bytes().checked_sub(8).or_damaged(END)?);
    storage.read(tail_start, &mut tail)?;
    let [len, mark]: [[u8; 4]; 2] = bytemuck::cast(tail);
    matches!(&mark, b"PAR1" | b"PARE").or_damaged(END)?;
    let len = u32::from_le_bytes(len);
    let start = tail_start.checked_sub(len.into()).or_damaged(END)?;
    let mut bytes = memory.buffer(len as usize)?;
    storage.read(start, &mut bytes)?;
    Ok((bytes, &mark == b"PARE"))
}

/// What a file says of its footer's key, for whoever must find that key. It is not authenticated.
pub fn footer_key_metadata(storage: &dyn Storage, memory: &Memory) -> Result<Option<Vec<u8>>> {
    let (bytes, is_encrypted) = copy_in(storage, memory)?;
    Ok(Preamble::read(&bytes, is_encrypted, None)?.key_metadata.map(Vec::from))
}

/// What can be read of a footer without a key: its `FileCryptoMetaData`, or all of it.
struct Preamble<'a> {
    scheme: Option<Scheme>,
    key_metadata: Option<&'a [u8]>,
    len: usize,
}

impl<'a> Preamble<'a> {
    fn read(footer: &'a [u8], is_encrypted: bool, keys: Option<&Keys>) -> Result<Self> {
        let (mut rest, mut scheme, mut key_metadata) = (footer, None, None);
        thrift::root(&mut rest).fields(|id, value| {
            match (id, is_encrypted) {
                (1, true) | (8, false) => scheme = Some(Scheme::read(value, keys)?),
                (2, true) | (9, false) => key_metadata = Some(value.binary()?),
                _ => {}
            }
            Ok(())
        })?;
        Ok(Self { scheme, key_metadata, len: footer.len() - rest.len() })
    }
}

/// Decrypts or checks a footer, and finds its `FileMetaData`.
fn unlock(
    footer: &mut [u8],
    is_encrypted: bool,
    keys: Option<&Keys>,
) -> Result<(Option<Scheme>, Range<usize>)> {
    let Preamble { scheme, key_metadata, len: end } = Preamble::read(footer, is_encrypted, keys)?;
    let is_wrapped = key_metadata.is_some_and(|json| json.windows(7).any(|at| at == b"\"PKMT1\""));
    let metadata = match (&scheme, keys.map(|keys| Cipher::new(&keys.footer))) {
        (_, None) if is_encrypted => Err(Error::Keys("it is encrypted, and no key was given")),
        (_, None) => Ok(0..end),
        // Or anyone could put a file of their own in its place.
        (None, Some(_)) => Err(Error::Keys("a key was given, but it is not encrypted")),
        (Some(scheme), Some(cipher)) if is_encrypted => {
            let start = end + 4 + NONCE_BYTES;
            let opened = scheme.open(&cipher, Module::Footer, &mut &mut footer[end..]);
            opened.map(|text| start..start + text.len())
        }
        (Some(scheme), Some(cipher)) => {
            let signed = footer.get_mut(..end + NONCE_BYTES + TAG_BYTES).or_damaged(PART)?;
            scheme.verify(&cipher, signed).map(|()| 0..end)
        }
    };
    match metadata {
        Err(Error::Keys(_) | Error::Forged(_)) if is_wrapped => Err(Error::Keys(
            "a KMS has wrapped its keys, and they were not given, or it has been altered; \
             --kms-command unwraps them",
        )),
        metadata => Ok((scheme, metadata?)),
    }
}
