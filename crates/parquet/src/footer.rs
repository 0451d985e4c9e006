//! The end of a file: its schema, and where its chunks are.

use core::ops::Range;

use sealstone_crypto::{Cipher, NONCE_BYTES, TAG_BYTES};
use sealstone_operators::{Buffer, Memory};

use crate::encryption::{Ciphers, Module, Scheme};
use crate::error::OrDamaged;
use crate::growing::Growing;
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
}

/// A chunk that is ready to be read.
pub(crate) struct Located<'a> {
    pub(crate) info: ChunkInfo,
    /// With its row group and leaf.
    pub(crate) encryption: Option<(&'a Scheme, &'a Cipher, [usize; 2])>,
}

impl Footer {
    pub(crate) fn read(
        storage: &dyn Storage,
        ciphers: Option<&Ciphers>,
        memory: &Memory,
    ) -> Result<(Self, Schema)> {
        const END: &str = "its end, which may have been cut off";
        let (mut tail, tail_start) = ([0; 8], storage.bytes().checked_sub(8).or_damaged(END)?);
        storage.read(tail_start, &mut tail)?;
        let [len, mark]: [[u8; 4]; 2] = bytemuck::cast(tail);
        matches!(&mark, b"PAR1" | b"PARE").or_damaged(END)?;
        let len = u32::from_le_bytes(len);
        let start = tail_start.checked_sub(len.into()).or_damaged(END)?;
        let mut bytes = memory.buffer(len as usize)?;
        storage.read(start, &mut bytes)?;

        let (scheme, metadata) = unlock(&mut bytes, &mark == b"PARE", ciphers)?;
        let (mut entries, mut groups) = (Growing::new(memory)?, Growing::new(memory)?);
        let mut schema = None;
        thrift::root(&mut &bytes[metadata.clone()]).fields(|id, value| match id {
            2 => Schema::read(value).map(|read| schema = Some(read)),
            4 => value.elements(|group| {
                let mut rows_and_ordinal = [0, groups.len()];
                group.fields(|id, value| match id {
                    1 => value.elements(|entry| entries.extend(&[entry.rest().len() as u32])),
                    3 | 7 => value
                        .integer()
                        .map(|number| rows_and_ordinal[usize::from(id == 7)] = number),
                    _ => Ok(()),
                })?;
                groups.extend(&[rows_and_ordinal])?;
                let leaves = schema.as_ref().or_damaged(PART)?.leaves;
                (Some(entries.len()) == groups.len().checked_mul(leaves)).or_damaged(PART)
            }),
            _ => Ok(()),
        })?;
        let schema = schema
            .filter(|schema| entries.len() == groups.len() * schema.leaves)
            .or_damaged(PART)?;
        Ok((Self { bytes, metadata, entries, leaves: schema.leaves, groups, scheme }, schema))
    }

    pub(crate) fn entry(&self, group: usize, leaf: usize) -> Result<Entry<'_>> {
        (leaf < self.leaves).or_damaged(PART)?;
        let rest = self.entries[group * self.leaves + leaf] as usize;
        Entry::read(&self.bytes[self.metadata.end - rest..self.metadata.end])
    }

    pub(crate) fn locate<'a>(
        &'a self,
        group: usize,
        field: &Field,
        ciphers: Option<&'a Ciphers>,
        memory: &Memory,
    ) -> Result<Located<'a>> {
        let entry = self.entry(group, field.leaf)?;
        if entry.protection == Protection::None {
            return Ok(Located { info: ChunkInfo::read(entry.plain)?, encryption: None });
        }
        let ciphers =
            ciphers.ok_or(Error::Keys("the column is encrypted, and no key was given"))?;
        let cipher = match entry.protection {
            Protection::ColumnKey => ciphers.of_column(&field.name),
            _ => &ciphers.footer,
        };
        let (scheme, place) =
            (self.scheme.as_ref().or_damaged(PART)?, [self.groups[group][1], field.leaf]);
        let info = match entry.encrypted {
            Some(sealed) => {
                let mut copy = memory.buffer(sealed.len())?;
                copy.copy_from_slice(sealed);
                ChunkInfo::read(scheme.open(cipher, Module::ChunkInfo(place), &mut &mut *copy)?)?
            }
            None => ChunkInfo::read(entry.plain)?,
        };
        Ok(Located { info, encryption: Some((scheme, cipher, place)) })
    }
}

/// Decrypts or checks a footer, and finds its `FileMetaData`.
fn unlock(
    footer: &mut [u8],
    is_encrypted: bool,
    ciphers: Option<&Ciphers>,
) -> Result<(Option<Scheme>, Range<usize>)> {
    let (mut rest, mut scheme) = (&*footer, None);
    thrift::root(&mut rest).fields(|id, value| {
        if id == if is_encrypted { 1 } else { 8 } {
            scheme = Some(Scheme::read(value, ciphers)?);
        }
        Ok(())
    })?;
    let end = footer.len() - rest.len();
    let metadata = match (&scheme, ciphers) {
        (_, None) if is_encrypted => {
            return Err(Error::Keys("it is encrypted, and no key was given"));
        }
        (_, None) => 0..end,
        // Or anyone could put a file of their own in its place.
        (None, Some(_)) => return Err(Error::Keys("a key was given, but it is not encrypted")),
        (Some(scheme), Some(ciphers)) if is_encrypted => {
            let len = scheme.open(&ciphers.footer, Module::Footer, &mut &mut footer[end..])?.len();
            end + 4 + NONCE_BYTES..end + 4 + NONCE_BYTES + len
        }
        (Some(scheme), Some(ciphers)) => {
            let signed = footer.get_mut(..end + NONCE_BYTES + TAG_BYTES).or_damaged(PART)?;
            scheme.verify(&ciphers.footer, signed).map(|()| 0..end)?
        }
    };
    Ok((scheme, metadata))
}
