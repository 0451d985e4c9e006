//! Runs of one value, and runs of values packed in a few bits each.

use sealstone_operators::Isa;
use sealstone_operators::batch::unpack;

use super::varint;

/// Where values repeat a few times each, most runs are no longer than this.
const SHORT_RUN: usize = 32;

/// Fills `to` with values of `width` bits.
pub(crate) fn decode(isa: Isa, mut data: &[u8], width: u8, to: &mut [u32]) -> Option<()> {
    let (width, mut done) = (usize::from(width), 0);
    (width <= 32).then_some(())?;
    while done < to.len() {
        let (header, rest) = (varint(&mut data)?, &mut to[done..]);
        let count = usize::try_from(header >> 1).ok()?;
        if header & 1 == 0 {
            let bytes = data.split_off(..width.div_ceil(8))?;
            let value = bytes.iter().rfold(0, |value, &byte| value << 8 | u32::from(byte));
            let len = count.min(rest.len());
            (value.unbounded_shr(width as u32) == 0).then_some(())?;
            // What is written past a run is overwritten by the next.
            match rest.first_chunk_mut() {
                Some(short) if len <= SHORT_RUN => *short = [value; SHORT_RUN],
                _ => rest[..len].fill(value),
            }
            done += len;
            continue;
        }
        let len = count.saturating_mul(8).min(rest.len());
        // Some writers leave out the bytes of values that are not there.
        (data.len() >= (len * width).div_ceil(8)).then_some(())?;
        match data.first_chunk() {
            Some(bytes) if len <= SHORT_RUN / 2 => (0..)
                .zip(&mut rest[..len])
                .for_each(|(index, to)| *to = short_run_value(bytes, index, width)),
            _ => unpack_long(isa, data, width, len, rest),
        }
        data = &data[data.len().min(len.div_ceil(8) * width)..];
        done += len;
    }
    Some(())
}

/// One of the first [`SHORT_RUN`] packed values, of at most 32 bits.
#[inline(always)]
pub(super) fn short_run_value(bytes: &[u8; 4 * SHORT_RUN + 8], index: usize, width: usize) -> u32 {
    let bit = index * width;
    let word = bytes[bit / 8 % (4 * SHORT_RUN)..].first_chunk().expect("eight bytes follow");
    (u64::from_le_bytes(*word) >> (bit % 8) & ((1 << width) - 1)) as u32
}

/// Writes at least the first `len` of `to`.
fn unpack_long(isa: Isa, data: &[u8], width: usize, len: usize, to: &mut [u32]) {
    let (groups, tail) = to.as_chunks_mut();
    let whole = groups.len().min(len.div_ceil(64));
    unpack(isa, data, width, &mut groups[..whole]);
    if len > 64 * whole {
        let mut last = [[0; 64]];
        unpack(isa, &data[8 * width * whole..], width, &mut last);
        tail.copy_from_slice(&last[0][..tail.len()]);
    }
}

/// Fills `to` with values of one bit. Where NULLs are scattered, their runs are too short for [`decode`] to be quick.
pub(crate) fn decode_flags(mut data: &[u8], mut to: &mut [u8]) -> Option<()> {
    while !to.is_empty() {
        let header = varint(&mut data)?;
        let count = usize::try_from(header >> 1).ok()?;
        if header & 1 == 0 {
            let &flag = data.split_off_first().filter(|&&flag| flag <= 1)?;
            to.split_off_mut(..count.min(to.len()))?.fill(flag);
            continue;
        }
        let run = to.split_off_mut(..count.saturating_mul(8).min(to.len()))?;
        let bytes = data.split_off(..run.len().div_ceil(8))?;
        let (groups, rest) = run.as_chunks_mut();
        groups.iter_mut().zip(bytes).for_each(|(flags, &byte)| *flags = bits_of(byte));
        if let Some(&byte) = bytes.get(groups.len()) {
            rest.copy_from_slice(&bits_of(byte)[..rest.len()]);
        }
    }
    Some(())
}

/// Each bit as a byte, the lowest first.
#[inline]
fn bits_of(byte: u8) -> [u8; 8] {
    const ONES: u64 = 0x0101_0101_0101_0101;
    // Copy n keeps bit n, which the addition carries to its top.
    let kept = (u64::from(byte) * ONES) & 0x8040_2010_0804_0201;
    ((kept + 0x7f * ONES) >> 7 & ONES).to_le_bytes()
}
