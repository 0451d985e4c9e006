//! Decodes the pages of one chunk into a value for each row.

use bytemuck::Pod;
use sealstone_operators::{Buffer, Memory};

use crate::codec::Decompressor;
use crate::encoding::hybrid;
use crate::encoding::{self, PLAIN, PLAIN_DICTIONARY, RLE_DICTIONARY};
use crate::error::OrDamaged;
use crate::footer::Located;
use crate::growing::Growing;
use crate::metadata::PageKind;
use crate::pages::Pages;
use crate::{Result, Storage};

/// Fills its last argument from the values of a page in some encoding, other than a dictionary's.
pub(crate) type Decode<'a, T> = &'a mut dyn FnMut(u8, &[u8], &mut [T]) -> Result<()>;

/// What a worker uses for one chunk after another.
pub(crate) struct Scratch {
    stored: Growing<u8>,
    decompressor: Decompressor,
    /// A 1 for each value of a page that is not NULL.
    levels: Growing<u8>,
    memory: Memory,
}

impl Scratch {
    pub(crate) fn new(memory: &Memory) -> Result<Self> {
        let (stored, levels) = (Growing::new(memory)?, Growing::new(memory)?);
        Ok(Self {
            stored,
            decompressor: Decompressor::new(memory)?,
            levels,
            memory: memory.clone(),
        })
    }

    /// Fills `rows`, with zeros for NULL, and returns a bit for each NULL if there is any.
    pub(crate) fn read<T: Pod>(
        &mut self,
        storage: &dyn Storage,
        chunk: &Located<'_>,
        is_optional: bool,
        rows: &mut [T],
        decode: Decode<'_, T>,
    ) -> Result<Option<Buffer<u64>>> {
        let Self { stored, decompressor, levels, memory } = self;
        let stored = stored.reset(chunk.stored_bytes(storage)?)?;
        storage.read(chunk.info.start, stored)?;

        let mut pages = Pages::new(stored, chunk, is_optional);
        let (mut dictionary, mut nulls, mut first, total) =
            (memory.buffer(0)?, None, 0, rows.len());
        while first < total {
            let page = pages.next(decompressor)?;
            let count = page.header.values;
            match page.header.kind {
                PageKind::Other => continue,
                PageKind::Dictionary => {
                    (count / 8 <= page.values.len()).or_damaged("a dictionary")?;
                    dictionary = memory.buffer(count)?;
                    decode(PLAIN, page.values, &mut dictionary)?;
                    continue;
                }
                PageKind::Data | PageKind::DataV2 => {}
            }
            let to = rows.get_mut(first..first + count).or_damaged("the length of a page")?;
            let present = page.levels.map_or(Ok(count), |data| read_levels(data, count, levels))?;
            match page.header.encoding {
                _ if present == 0 => {}
                PLAIN_DICTIONARY | RLE_DICTIONARY => {
                    encoding::look_up(page.values, &dictionary, &mut to[..present])?
                }
                other => decode(other, page.values, &mut to[..present])?,
            }
            if present < count {
                let nulls = match &mut nulls {
                    Some(nulls) => nulls,
                    absent => absent.insert(memory.zeroed(total.div_ceil(64))?),
                };
                spread(to, present, levels, first, nulls);
            }
            first += count;
        }
        Ok(nulls)
    }
}

/// Returns the number of values that are not NULL. Unless that is all, `levels` says which.
fn read_levels(data: &[u8], count: usize, levels: &mut Growing<u8>) -> Result<usize> {
    let mut rest = data;
    if encoding::varint(&mut rest) == Some(2 * count as u64) && rest.starts_with(&[1]) {
        return Ok(count);
    }
    let levels = levels.reset(count)?;
    hybrid::decode(data, 1, levels, |level| level as u8).or_damaged("a page's levels")?;
    Ok(levels.iter().map(|&level| usize::from(level)).sum())
}

/// Moves the first `present` values to their rows, and marks the others, counting from `first`.
fn spread<T: Pod>(
    rows: &mut [T],
    mut present: usize,
    levels: &[u8],
    first: usize,
    nulls: &mut [u64],
) {
    for (row, &level) in levels.iter().enumerate().rev() {
        present -= usize::from(level);
        rows[row] = core::hint::select_unpredictable(level == 1, rows[present], T::zeroed());
        nulls[(first + row) / 64] |= u64::from(level ^ 1) << ((first + row) % 64);
    }
}
