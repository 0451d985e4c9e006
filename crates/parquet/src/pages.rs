//! The pages of a chunk, decrypted and decompressed.

use crate::codec::Decompressor;
use crate::encryption::Module;
use crate::error::OrDamaged;
use crate::footer::Located;
use crate::metadata::{PageHeader, PageKind};
use crate::{Error, Result};

const PART: &str = "a page";
const RLE: u8 = 3;

pub(crate) struct Page<'a> {
    pub(crate) header: PageHeader,
    /// Which values are NULL, if the column is optional.
    pub(crate) levels: Option<&'a [u8]>,
    pub(crate) values: &'a [u8],
}

pub(crate) struct Pages<'a> {
    /// The chunk from the next page on.
    rest: &'a mut [u8],
    chunk: &'a Located<'a>,
    is_optional: bool,
    expects_dictionary: bool,
    data_pages: usize,
}

impl<'a> Pages<'a> {
    pub(crate) fn new(stored: &'a mut [u8], chunk: &'a Located<'a>, is_optional: bool) -> Self {
        Self {
            rest: stored,
            chunk,
            is_optional,
            expects_dictionary: chunk.info.has_dictionary,
            data_pages: 0,
        }
    }

    /// There must be another page.
    pub(crate) fn next<'p>(&'p mut self, decompressor: &'p mut Decompressor) -> Result<Page<'p>> {
        let (header, stored) = self.next_stored()?;
        self.data_pages += usize::from(matches!(header.kind, PageKind::Data | PageKind::DataV2));
        let (codec, level_bytes) =
            (self.chunk.info.codec, header.repetition_bytes + header.definition_bytes);
        let (levels, compressed) = stored.split_at_checked(level_bytes).or_damaged(PART)?;
        let mut values = match header.plain_bytes.checked_sub(level_bytes).or_damaged(PART)? {
            0 => &[],
            _ if header.is_stored_plain => compressed,
            len => decompressor.run(codec, compressed, len)?,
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
        Ok(Page { header, levels, values })
    }

    pub(crate) fn next_stored(&mut self) -> Result<(PageHeader, &'a [u8])> {
        let Some((scheme, ref cipher, place @ [group, leaf])) = self.chunk.encryption else {
            let mut after = &*self.rest;
            let header = PageHeader::read(&mut after)?;
            let start = self.rest.len() - after.len();
            let stored =
                &self.rest.split_off_mut(..start + header.stored_bytes).or_damaged(PART)?[start..];
            let is_intact = header.checksum.is_none_or(|sum| sum as u32 == crc32fast::hash(stored));
            return is_intact
                .or_damaged("a page, whose checksum is wrong")
                .map(|()| (header, stored));
        };
        let ordinals = [group, leaf, self.data_pages];
        let [of_header, of_page] = match core::mem::take(&mut self.expects_dictionary) {
            true => [Module::DictionaryHeader(place), Module::DictionaryPage(place)],
            false => [Module::DataHeader(ordinals), Module::DataPage(ordinals)],
        };
        let header = PageHeader::read(&mut &*scheme.open(cipher, of_header, &mut self.rest)?)?;
        let mut sealed = self.rest.split_off_mut(..header.stored_bytes).or_damaged(PART)?;
        Ok((header, scheme.open(cipher, of_page, &mut sealed)?))
    }
}
