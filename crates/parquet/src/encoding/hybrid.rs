//! Runs of one value, and runs of values packed in a few bits each.

use super::varint;

/// The values that are unpacked at once.
const BLOCK_VALUES: usize = 512;

pub(crate) enum Run<'a> {
    Repeated(u32),
    Listed(&'a [u32]),
}

/// Calls `visit` with each run of values of `width` bits, and its part of `to`, until that is full.
#[inline]
pub(crate) fn for_each_run<T>(
    mut data: &[u8],
    width: u8,
    mut to: &mut [T],
    mut visit: impl FnMut(Run<'_>, &mut [T]) -> Option<()>,
) -> Option<()> {
    let (width, unpack) = (usize::from(width), UNPACKERS.get(usize::from(width))?);
    let mut block = [[0; 8]; BLOCK_VALUES / 8];
    while !to.is_empty() {
        let header = varint(&mut data)?;
        let count = usize::try_from(header >> 1).ok()?;
        if header & 1 == 0 {
            let bytes = data.split_off(..width.div_ceil(8))?;
            let value = bytes.iter().rfold(0, |value, &byte| value << 8 | u32::from(byte));
            visit(Run::Repeated(value), to.split_off_mut(..count.min(to.len()))?)?;
            continue;
        }
        for part in
            to.split_off_mut(..count.saturating_mul(8).min(to.len()))?.chunks_mut(BLOCK_VALUES)
        {
            // Some writers leave out the bytes of values that are not there.
            (data.len() >= (part.len() * width).div_ceil(8)).then_some(())?;
            let groups = &mut block[..part.len().div_ceil(8)];
            unpack(data, groups);
            data = &data[data.len().min(groups.len() * width)..];
            visit(Run::Listed(&groups.as_flattened()[..part.len()]), part)?;
        }
    }
    Some(())
}

/// Fills `to` with what `convert` makes of each value.
#[inline]
pub(crate) fn decode<T: Copy>(
    data: &[u8],
    width: u8,
    to: &mut [T],
    convert: impl Fn(u32) -> T,
) -> Option<()> {
    for_each_run(data, width, to, |run, to| match run {
        Run::Repeated(value) => {
            (value.unbounded_shr(width.into()) == 0).then(|| to.fill(convert(value)))
        }
        Run::Listed(values) => {
            to.iter_mut().zip(values).for_each(|(to, &value)| *to = convert(value));
            Some(())
        }
    })
}

type Unpack = fn(&[u8], &mut [[u32; 8]]);

macro_rules! unpackers {
    ($($width:literal)+) => {
        const UNPACKERS: [Unpack; 33] = [$(unpack::<$width>),+];
    };
}

unpackers!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 32);

/// Eight values take `WIDTH` bytes, so every shift is a constant. Missing bytes count as zeros.
fn unpack<const WIDTH: usize>(mut data: &[u8], groups: &mut [[u32; 8]]) {
    for group in groups {
        let mut padded;
        let window = match data.first_chunk::<40>() {
            Some(window) => window,
            None => {
                padded = [0; 40];
                padded[..data.len()].copy_from_slice(data);
                &padded
            }
        };
        *group = core::array::from_fn(|index| {
            let word =
                window[index * WIDTH / 8..].first_chunk().expect("the window is long enough");
            (u64::from_le_bytes(*word) >> (index * WIDTH % 8) & ((1 << WIDTH) - 1)) as u32
        });
        data = &data[data.len().min(WIDTH)..];
    }
}
