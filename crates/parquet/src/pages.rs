//! The pages of a chunk, copied in, decrypted and decompressed one at a time.

use core::ops::Range;

use sealstone_columnar::Growing;
use sealstone_crypto::digest::BLOCK_BYTES;
use sealstone_operators::Memory;

use crate::codec::Decompressor;
use crate::encryption::Module;
use crate::error::OrDamaged;
use crate::footer::Located;
use crate::metadata::{PageHeader, PageKind};
use crate::{Error, Result, Storage};

const PART: &str = "a page";
const RLE: u8 = 3;

pub(crate) struct Page<'a> {
    /// Which values are NULL, if the column is optional.
    pub(crate) levels: Option<&'a [u8]>,
    pub(crate) values: &'a [u8],
}

/// Each [`header`](Self::header) is followed by either [`open`](Self::open) or [`skip`](Self::skip).
pub(crate) struct Pages<'a> {
    window: Window<'a>,
    chunk: Located<'a>,
    decompressor: Decompressor,
    is_optional: bool,
    expects_dictionary: bool,
    data_pages: usize,
    /// What the page after the last header is, if it is encrypted.
    module: Module,
}

/// The part of a chunk that has been copied in.
struct Window<'a> {
    storage: &'a dyn Storage,
    bytes: Growing<u8>,
    /// How many of those have been used.
    used: usize,
    /// What has not been copied in yet.
    rest: Range<u64>,
}

impl Window<'_> {
    /// The unused bytes: at least `len`, unless the chunk has fewer.
    fn peek(&mut self, len: usize) -> Result<&mut [u8]> {
        let kept = self.bytes.len() - self.used;
        if kept < len && !self.rest.is_empty() {
            // Storage that checks what it gives does so in whole blocks.
            let end = self.rest.start.saturating_add((len - kept) as u64).min(self.rest.end);
            let end = end.next_multiple_of(BLOCK_BYTES as u64).min(self.rest.end);
            // A copy is fastest, and on hardware needs no masking, if both sides are aligned alike.
            let padding = (self.rest.start as usize).wrapping_sub(kept) % 64;
            self.bytes.pad(padding + kept, 0)?;
            self.bytes.copy_within(self.used..self.used + kept, padding);
            self.bytes.truncate(padding + kept);
            self.storage
                .read(self.rest.start, self.bytes.append((end - self.rest.start) as usize)?)?;
            (self.used, self.rest.start) = (padding, end);
        }
        Ok(&mut self.bytes[self.used..])
    }

    fn take(&mut self, len: usize) -> Result<&mut [u8]> {
        (self.peek(len)?.len() >= len).or_damaged(PART)?;
        self.used += len;
        Ok(&mut self.bytes[self.used - len..self.used])
    }

    fn skip(&mut self, len: usize) -> Result<()> {
        let copied = len.min(self.bytes.len() - self.used);
        self.used += copied;
        self.rest.start += (len - copied) as u64;
        (self.rest.start <= self.rest.end).or_damaged(PART)
    }
}

impl<'a> Pages<'a> {
    pub(crate) fn new(
        storage: &'a dyn Storage,
        chunk: Located<'a>,
        is_optional: bool,
        memory: &Memory,
    ) -> Result<Self> {
        let rest = chunk.info.start..chunk.info.start + chunk.stored_bytes(storage)? as u64;
        Ok(Self {
            window: Window { storage, bytes: Growing::new(memory)?, used: 0, rest },
            expects_dictionary: chunk.info.has_dictionary,
            chunk,
            decompressor: Decompressor::new(memory)?,
            is_optional,
            data_pages: 0,
            module: Module::Footer,
        })
    }

    /// The length of all pages, once they have been decompressed, as far as it can be believed.
    pub(crate) fn plain_bytes(&self) -> usize {
        self.chunk.info.plain_bytes.min(self.chunk.info.stored_bytes.saturating_mul(8))
    }

    /// There must be another page.
    pub(crate) fn header(&mut self) -> Result<PageHeader> {
        let header = match self.chunk.encryption {
            Some((scheme, ref cipher, place @ [group, leaf])) => {
                let ordinals = [group, leaf, self.data_pages];
                let of_header;
                [of_header, self.module] = match core::mem::take(&mut self.expects_dictionary) {
                    true => [Module::DictionaryHeader(place), Module::DictionaryPage(place)],
                    false => [Module::DataHeader(ordinals), Module::DataPage(ordinals)],
                };
                let len = *self.window.peek(4)?.first_chunk().or_damaged(PART)?;
                let mut sealed = self.window.take(4 + u32::from_le_bytes(len) as usize)?;
                PageHeader::read(&mut &*scheme.open(cipher, of_header, &mut sealed)?)?
            }
            None => self.plain_header()?,
        };
        self.data_pages += usize::from(matches!(header.kind, PageKind::Data | PageKind::DataV2));
        Ok(header)
    }

    /// Nothing says how long it is, and its statistics can be of any length.
    fn plain_header(&mut self) -> Result<PageHeader> {
        let mut wanted = 256;
        loop {
            let all = &*self.window.peek(wanted)?;
            let mut rest = all;
            let (header, len) = (PageHeader::read(&mut rest), all.len() - rest.len());
            if header.is_ok() || all.len() < wanted {
                self.window.used += len;
                return header;
            }
            wanted = 2 * all.len();
        }
    }

    pub(crate) fn skip(&mut self, header: &PageHeader) -> Result<()> {
        self.window.skip(header.stored_bytes)
    }

    pub(crate) fn open(&mut self, header: &PageHeader) -> Result<Page<'_>> {
        let mut stored = self.window.take(header.stored_bytes)?;
        let stored = match &self.chunk.encryption {
            Some((scheme, cipher, _)) => scheme.open(cipher, self.module, &mut stored)?,
            None => {
                let is_intact =
                    header.checksum.is_none_or(|sum| sum as u32 == crc32fast::hash(stored));
                is_intact.or_damaged("a page, whose checksum is wrong").map(|()| stored)?
            }
        };
        let level_bytes = header.repetition_bytes + header.definition_bytes;
        let (levels, compressed) = stored.split_at_checked(level_bytes).or_damaged(PART)?;
        let mut values = match header.plain_bytes.checked_sub(level_bytes).or_damaged(PART)? {
            0 => &[],
            _ if header.is_stored_plain => compressed,
            len => self.decompressor.run(self.chunk.info.codec, compressed, len)?,
        };
        let levels = match header.kind {
            PageKind::DataV2 if self.is_optional => Some(&levels[header.repetition_bytes..]),
            PageKind::Data if self.is_optional && header.level_encoding != RLE => {
                return Err(Error::Unsupported("levels in the old BIT_PACKED encoding"));
            }
            PageKind::Data if self.is_optional => {
                Some(crate::encoding::prefixed(&mut values).or_damaged(PART)?)
            }
            _ => None,
        };
        Ok(Page { levels, values })
    }
}
