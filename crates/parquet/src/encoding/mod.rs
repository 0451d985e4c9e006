//! Decodes the values of a page. A `None` from anything here means that the page is damaged.

mod delta;
pub(crate) mod hybrid;

use sealstone_columnar::{Growing, Span, vectorise};
use sealstone_operators::{Isa, Memory};

use crate::error::OrDamaged;
use crate::schema::Physical;
use crate::{Error, Result};

const PART: &str = "a page's values";
const UNKNOWN: Error = Error::Unsupported("an unknown encoding");

pub(crate) const PLAIN: u8 = 0;
pub(crate) const PLAIN_DICTIONARY: u8 = 2;
const RLE: u8 = 3;
const DELTA_BINARY_PACKED: u8 = 5;
const DELTA_LENGTH_BYTE_ARRAY: u8 = 6;
const DELTA_BYTE_ARRAY: u8 = 7;
pub(crate) const RLE_DICTIONARY: u8 = 8;
const BYTE_STREAM_SPLIT: u8 = 9;

/// Takes a number of seven bits a byte from the front of `rest`.
#[inline]
pub(crate) fn varint(rest: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = rest.split_off_first()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte & 0x80 == 0 {
            return Some(value);
        }
    }
    None
}

pub(crate) fn zigzag(value: u64) -> i64 {
    (value >> 1) as i64 ^ -(value as i64 & 1)
}

/// Takes bytes that follow their length from the front of `rest`.
#[inline]
pub(crate) fn prefixed<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let (len, after) = rest.split_first_chunk()?;
    let bytes;
    (bytes, *rest) = after.split_at_checked(u32::from_le_bytes(*len) as usize)?;
    Some(bytes)
}

/// Fills `to` with positions in a dictionary of `entries`.
pub(crate) fn codes(isa: Isa, mut data: &[u8], entries: usize, to: &mut [u32]) -> Result<()> {
    let width = data.split_off_first().copied().unwrap_or(0);
    hybrid::decode(isa, data, width, to).or_damaged(PART)?;
    let greatest = || vectorise!(isa, to.iter().fold(0, |most, &code| code.max(most)));
    (1 << width <= entries || (greatest() as usize) < entries).or_damaged(PART)
}

/// The values of a page that has no dictionary.
#[derive(Clone, Copy)]
pub(crate) struct Encoded<'a> {
    pub(crate) data: &'a [u8],
    pub(crate) encoding: u8,
    pub(crate) physical: Physical,
    pub(crate) isa: Isa,
    pub(crate) memory: &'a Memory,
}

impl Encoded<'_> {
    /// Fills `to` with 0 or 1.
    pub(crate) fn booleans(mut self, to: &mut [u8]) -> Result<()> {
        match self.encoding {
            PLAIN => {
                let bits = self.data.get(..to.len().div_ceil(8)).or_damaged(PART)?;
                (0..).zip(to).for_each(|(at, to)| *to = bits[at / 8] >> (at % 8) & 1);
            }
            RLE => {
                let (runs, mut bits) = (prefixed(&mut self.data), self.memory.buffer(to.len())?);
                runs.and_then(|runs| hybrid::decode(self.isa, runs, 1, &mut bits))
                    .or_damaged(PART)?;
                to.iter_mut().zip(&*bits).for_each(|(to, &bit)| *to = bit as u8);
            }
            _ => return Err(UNKNOWN),
        }
        Ok(())
    }

    /// Fills `to` with integers or floats of `N` bytes.
    pub(crate) fn numbers<const N: usize>(self, to: &mut [[u8; N]]) -> Result<()> {
        let mut data = self.data;
        let low_bytes = |value: u64| *value.to_le_bytes().first_chunk().expect("N is at most 8");
        let decoded = match (self.encoding, self.physical) {
            (PLAIN, _) => {
                data.as_chunks().0.get(..to.len()).map(|values| to.copy_from_slice(values))
            }
            (DELTA_BINARY_PACKED, Physical::Int32 | Physical::Int64) => {
                delta::decode(self.isa, &mut data, to, low_bytes)
            }
            (BYTE_STREAM_SPLIT, _) => (data.len() == N * to.len()).then(|| {
                let streams: [&[u8]; N] =
                    core::array::from_fn(|byte| &data[byte * to.len()..][..to.len()]);
                to.iter_mut()
                    .enumerate()
                    .for_each(|(at, to)| *to = streams.map(|stream| stream[at]));
            }),
            _ => return Err(UNKNOWN),
        };
        decoded.or_damaged(PART)
    }

    /// Appends strings to `bytes`, and fills `to` with where they are.
    pub(crate) fn strings(self, to: &mut [Span], bytes: &mut Growing<u8>) -> Result<()> {
        let (count, width, mut data) = (to.len(), self.physical.width(), self.data);
        let lengths = |data: &mut &[u8]| {
            let mut lengths = self.memory.buffer::<u32>(count)?;
            let decoded = delta::decode(self.isa, data, &mut lengths, |length| length as u32);
            decoded.or_damaged(PART).map(|()| lengths)
        };
        let (first, mut end) = (bytes.len(), 0);
        match (self.encoding, width) {
            // The lengths stay between the strings, so that all is one copy.
            (PLAIN, None) => {
                for to in to {
                    let len = data.get(end..).and_then(<[u8]>::first_chunk).or_damaged(PART)?;
                    let len = u32::from_le_bytes(*len) as usize;
                    *to = span(first + end + 4, len)?;
                    end += 4 + len;
                }
            }
            (PLAIN, Some(width)) => {
                for to in to {
                    *to = span(first + end, width)?;
                    end += width;
                }
            }
            (DELTA_LENGTH_BYTE_ARRAY, None) => {
                for (to, &len) in to.iter_mut().zip(&*lengths(&mut data)?) {
                    *to = span(first + end, len as usize)?;
                    end += len as usize;
                }
            }
            (DELTA_BYTE_ARRAY, _) => {
                let (shared, own, mut last) =
                    (lengths(&mut data)?, lengths(&mut data)?, first..first);
                for (to, (&shared, &own)) in to.iter_mut().zip(shared.iter().zip(&*own)) {
                    let (shared, suffix) =
                        (shared as usize, data.split_off(..own as usize).or_damaged(PART)?);
                    let len = shared + suffix.len();
                    (shared <= last.len() && width.is_none_or(|width| width == len))
                        .or_damaged(PART)?;
                    // A string that is repeated, or cut short, is there already.
                    if !suffix.is_empty() {
                        let start = bytes.len();
                        bytes.append(len)?[shared..].copy_from_slice(suffix);
                        bytes.copy_within(last.start..last.start + shared, start);
                        last.start = start;
                    }
                    last.end = last.start + len;
                    *to = span(last.start, len)?;
                }
            }
            (BYTE_STREAM_SPLIT, Some(width)) => {
                (data.len() == width * count).or_damaged(PART)?;
                let strings = bytes.append(data.len())?.chunks_mut(width);
                for (at, (to, string)) in to.iter_mut().zip(strings).enumerate() {
                    let streams = data[at..].iter().step_by(count);
                    string.iter_mut().zip(streams).for_each(|(to, &byte)| *to = byte);
                    *to = span(first + at * width, width)?;
                }
            }
            _ => return Err(UNKNOWN),
        }
        Ok(bytes.extend(data.get(..end).or_damaged(PART)?)?)
    }

    /// Fills `to` with what `convert` makes of each string.
    pub(crate) fn converted<T>(
        self,
        to: &mut [T],
        convert: impl Fn(&[u8]) -> Option<T>,
    ) -> Result<()> {
        const TOO_LONG: Error = Error::Unsupported("a number that is too long");
        let (mut spans, mut bytes) = (self.memory.buffer(to.len())?, Growing::new(self.memory)?);
        self.strings(&mut spans, &mut bytes)?;
        let bytes = &*bytes;
        for (to, span) in to.iter_mut().zip(&*spans) {
            *to = convert(span.of(bytes)).ok_or(TOO_LONG)?;
        }
        Ok(())
    }
}

#[inline]
pub(crate) fn span(start: usize, len: usize) -> Result<Span> {
    Span::new(start, len).map_err(|_| Error::Unsupported("a string of 256 MiB or more"))
}
