//! Integers as their differences, packed in blocks.

use sealstone_operators::Isa;
use sealstone_operators::batch::unpack;

use super::hybrid::short_run_value;
use super::{varint, zigzag};

/// Takes as many values as `to` has from the front of `rest`. Sums wrap, as they did when written.
#[inline]
pub(super) fn decode<T>(
    isa: Isa,
    rest: &mut &[u8],
    mut to: &mut [T],
    convert: impl Fn(u64) -> T,
) -> Option<()> {
    let mut number = || usize::try_from(varint(rest)?).ok();
    let (block_values, minis, count) = (number()?, number()?, number()?);
    let mini_values =
        block_values.checked_div(minis).filter(|&len| len > 0 && len.is_multiple_of(8))?;
    let mut value = zigzag(varint(rest).filter(|_| count == to.len())?) as u64;
    if let Some(first) = to.split_off_first_mut() {
        *first = convert(value);
    }
    let mut deltas = [[0; 64]];
    while !to.is_empty() {
        let least = zigzag(varint(rest)?) as u64;
        for &width in rest.split_off(..minis)? {
            let (part, width) =
                (to.split_off_mut(..mini_values.min(to.len()))?, usize::from(width));
            if part.is_empty() {
                break;
            }
            let packed = *rest;
            (width <= 64 && packed.len() >= (part.len() * width).div_ceil(8)).then_some(())?;
            *rest = &packed[packed.len().min((mini_values / 8).saturating_mul(width))..];
            let mut add = |to: &mut T, delta: u64| {
                value = value.wrapping_add(least.wrapping_add(delta));
                *to = convert(value);
            };
            if width > 32 {
                (0..).zip(part).for_each(|(index, to)| add(to, bits(packed, index * width, width)));
                continue;
            }
            // Vectors would unpack 64 values, after some setting up.
            if let (..=32, Some(bytes)) = (part.len(), packed.first_chunk()) {
                (0..)
                    .zip(part)
                    .for_each(|(index, to)| add(to, short_run_value(bytes, index, width).into()));
                continue;
            }
            for (index, group) in part.chunks_mut(64).enumerate() {
                unpack(isa, &packed[8 * width * index..], width, &mut deltas);
                let (eights, rest) = group.as_chunks_mut::<8>();
                for (to, deltas) in eights.iter_mut().zip(deltas[0].as_chunks::<8>().0) {
                    to.iter_mut().zip(deltas).for_each(|(to, &delta)| add(to, delta.into()));
                }
                let others = &deltas[0][8 * eights.len()..];
                rest.iter_mut().zip(others).for_each(|(to, &delta)| add(to, delta.into()));
            }
        }
    }
    Some(())
}

#[inline]
fn bits(packed: &[u8], start: usize, width: usize) -> u64 {
    let from = &packed[start / 8..];
    let window = from.first_chunk().copied().unwrap_or_else(|| {
        let mut padded = [0; 16];
        padded[..from.len()].copy_from_slice(from);
        padded
    });
    (u128::from_le_bytes(window) >> (start % 8) & ((1 << width) - 1)) as u64
}
