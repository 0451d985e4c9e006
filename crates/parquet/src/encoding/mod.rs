//! Decodes the values of a page. A `None` from anything here means that the page is damaged.

mod delta;
pub(crate) mod hybrid;

use sealstone_operators::Memory;

use crate::error::OrDamaged;
use crate::growing::Growing;
use crate::schema::Physical;
use crate::{Error, Result};
use hybrid::Run;

const PART: &str = "a page's values";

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

/// Fills `to` with what the indices in `data` pick from `dictionary`.
pub(crate) fn look_up<T: Copy>(mut data: &[u8], dictionary: &[T], to: &mut [T]) -> Result<()> {
    let width = data.split_off_first().copied().unwrap_or(0);
    let picked = hybrid::for_each_run(data, width, to, |run, to| match run {
        Run::Repeated(index) => dictionary.get(index as usize).map(|&value| to.fill(value)),
        Run::Listed(indices) => {
            let last = dictionary.len().checked_sub(1)?;
            to.iter_mut()
                .zip(indices)
                .for_each(|(to, &index)| *to = dictionary[last.min(index as usize)]);
            (indices.iter().fold(0, |all, &index| all.max(index)) as usize <= last).then_some(())
        }
    });
    picked.or_damaged(PART)
}

/// Fills `to` with integers or floats of `N` bytes, or with booleans.
pub(crate) fn numbers<const N: usize>(
    encoding: u8,
    physical: Physical,
    mut data: &[u8],
    to: &mut [[u8; N]],
) -> Result<()> {
    let low_bytes =
        |value: u64| core::array::from_fn(|byte| value.unbounded_shr(8 * byte as u32) as u8);
    let decoded = match (encoding, physical) {
        (PLAIN, Physical::Boolean) => data.get(..to.len().div_ceil(8)).map(|bits| {
            (0..)
                .zip(to)
                .for_each(|(at, to)| *to = low_bytes((bits[at / 8] >> (at % 8) & 1).into()));
        }),
        (RLE, Physical::Boolean) => prefixed(&mut data)
            .and_then(|runs| hybrid::decode(runs, 1, to, |bit| low_bytes(bit.into()))),
        (PLAIN, _) => data.as_chunks().0.get(..to.len()).map(|values| to.copy_from_slice(values)),
        (DELTA_BINARY_PACKED, Physical::Int32 | Physical::Int64) => {
            delta::decode(&mut data, to, low_bytes)
        }
        (BYTE_STREAM_SPLIT, _) => (data.len() == N * to.len()).then(|| {
            let streams: [&[u8]; N] =
                core::array::from_fn(|byte| &data[byte * to.len()..][..to.len()]);
            to.iter_mut().enumerate().for_each(|(at, to)| *to = streams.map(|stream| stream[at]));
        }),
        _ => return Err(Error::Unsupported("an unknown encoding")),
    };
    decoded.or_damaged(PART)
}

/// Fills `to` with what `convert` makes of each string of bytes, whose `width` may be fixed.
#[inline]
pub(crate) fn strings<T>(
    encoding: u8,
    width: Option<usize>,
    mut data: &[u8],
    to: &mut [T],
    memory: &Memory,
    mut convert: impl FnMut(&[u8]) -> Result<T>,
) -> Result<()> {
    let count = to.len();
    let lengths = |data: &mut &[u8]| {
        let mut lengths = memory.buffer::<u32>(count)?;
        delta::decode(data, &mut lengths, |length| length as u32).or_damaged(PART).map(|()| lengths)
    };
    match (encoding, width) {
        (PLAIN, _) => to.iter_mut().try_for_each(|to| {
            let bytes = width.map_or_else(
                || prefixed(&mut { data }).map(|bytes| (4, bytes.len())),
                |width| Some((0, width)),
            );
            let (skipped, len) = bytes.or_damaged(PART)?;
            convert(&data.split_off(..skipped + len).or_damaged(PART)?[skipped..])
                .map(|value| *to = value)
        }),
        (DELTA_LENGTH_BYTE_ARRAY, None) => {
            to.iter_mut().zip(&*lengths(&mut data)?).try_for_each(|(to, &len)| {
                convert(data.split_off(..len as usize).or_damaged(PART)?).map(|value| *to = value)
            })
        }
        (DELTA_BYTE_ARRAY, _) => {
            let (shared, own, mut string) =
                (lengths(&mut data)?, lengths(&mut data)?, Growing::new(memory)?);
            to.iter_mut().zip(shared.iter().zip(&*own)).try_for_each(|(to, (&shared, &own))| {
                (shared as usize <= string.len()).or_damaged(PART)?;
                string.truncate(shared as usize);
                string.extend(data.split_off(..own as usize).or_damaged(PART)?)?;
                width.is_none_or(|width| width == string.len()).or_damaged(PART)?;
                convert(&string).map(|value| *to = value)
            })
        }
        (BYTE_STREAM_SPLIT, Some(width)) => {
            (data.len() == width * count).or_damaged(PART)?;
            let mut string = memory.buffer(width)?;
            to.iter_mut().enumerate().try_for_each(|(at, to)| {
                string
                    .iter_mut()
                    .zip(data[at..].iter().step_by(count))
                    .for_each(|(to, &byte)| *to = byte);
                convert(&string).map(|value| *to = value)
            })
        }
        _ => Err(Error::Unsupported("an unknown encoding")),
    }
}
