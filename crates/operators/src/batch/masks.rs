//! Between values, bits and positions.

use crate::Isa;
use crate::scan::Value;
use crate::vector::{self, Vector, first_bits, vectorise};

/// Sets the bit in `words` of each value from `low` to `high`. `low` must not be the greater.
///
/// # Panics
///
/// Unless `words` has a bit for each value.
pub fn mark_between<T: Value>(isa: Isa, values: &[T], [low, high]: [T; 2], words: &mut [u64]) {
    assert!(words.len() >= values.len().div_ceil(64));
    let (groups, rest) = values.as_chunks::<64>();
    vectorise!(isa, |vector| {
        for (word, group) in words.iter_mut().zip(groups) {
            *word |= vector.between(group, low, high);
        }
        if !rest.is_empty() {
            let mut padded = [low; 64];
            padded[..rest.len()].copy_from_slice(rest);
            words[groups.len()] |= vector.between(&padded, low, high) & first_bits(rest.len());
        }
    });
}

/// Writes `first` plus the position of each set bit to the front of `to`, and returns their number.
///
/// # Panics
///
/// Unless `to` has 64 values to spare after those of all words but the last.
pub fn positions(isa: Isa, words: &[u64], first: u32, to: &mut [u32]) -> usize {
    vectorise!(isa, |vector| vector::positions(vector, words, first, to))
}

/// Fills `to` with the values of `bits` bits each, at most 32, that `bytes` starts with. Missing
/// bytes count as zeros.
///
/// # Panics
///
/// If `bits` is more than 32.
pub fn unpack(isa: Isa, bytes: &[u8], bits: usize, to: &mut [[u32; 64]]) {
    assert!(bits <= 32);
    if bits == 0 {
        return to.fill([0; 64]);
    }
    vectorise!(isa, |vector| {
        for (index, group) in to.iter_mut().enumerate() {
            let rest = bytes.get(index * 8 * bits..).unwrap_or_default();
            *group = vector.unpack_first(rest, bits);
        }
    });
}
