//! The vector operations in plain Rust.

use core::array;

use super::{PACKED_WINDOW, Vector, lowest_bits, ones};
use crate::register::each;
use crate::scan::Value;
use crate::{Key, Tuple};

#[derive(Clone, Copy)]
pub(crate) struct Portable;

/// Packs eight zeros and ones into bits. Testing into bytes first lets compilers vectorise.
#[inline(always)]
fn pack(flags: [u8; 8]) -> u8 {
    (u64::from_le_bytes(flags).wrapping_mul(0x0102_0408_1020_4080) >> 56) as u8
}

impl Vector for Portable {
    type Words = [u64; 8];

    fn enable<R>(self, kernel: impl FnOnce() -> R) -> R {
        kernel()
    }

    #[inline(always)]
    fn between<T: Value>(self, values: &[T; 64], low: T, high: T) -> u64 {
        let mut flags = [0; 64];
        for (flag, &value) in flags.iter_mut().zip(values) {
            *flag = u8::from((low <= value) & (value <= high));
        }
        flags.as_chunks().0.iter().rev().fold(0, |mask, &flags| mask << 8 | u64::from(pack(flags)))
    }

    #[inline(always)]
    fn find<K: Key>(self, keys: &[K; 8], key: K) -> u8 {
        pack(keys.map(|candidate| (candidate == key).into()))
    }

    #[inline(always)]
    fn unzip<K: Key>(self, tuples: &[Tuple<K>; 8]) -> [[K; 8]; 2] {
        [each(tuples, |tuple| tuple.key), each(tuples, |tuple| tuple.payload)]
    }

    #[inline(always)]
    fn rank<K: Key>(self, keys: &[K; 16], key: K) -> usize {
        keys.iter().map(|&candidate| u32::from(candidate < key)).sum::<u32>() as usize
    }

    #[inline(always)]
    fn unpack(self, bytes: &[u8; PACKED_WINDOW], bits: usize) -> [u32; 64] {
        array::from_fn(|index| {
            let start = (index * bits / 8).min(PACKED_WINDOW - 8);
            let word = u64::from_le_bytes(*bytes[start..].first_chunk().expect("eight are left"));
            (word >> (index * bits - start * 8) & ((1 << bits) - 1)) as u32
        })
    }

    #[inline(always)]
    fn load_words(self, words: &[u64; 8]) -> [u64; 8] {
        *words
    }

    #[inline(always)]
    fn store_words(self, words: [u64; 8]) -> [u64; 8] {
        words
    }

    #[inline(always)]
    fn reverse(self, words: [u64; 8]) -> [u64; 8] {
        array::from_fn(|lane| words[7 - lane])
    }

    #[inline(always)]
    fn min_max(self, a: [u64; 8], b: [u64; 8]) -> ([u64; 8], [u64; 8]) {
        (array::from_fn(|lane| a[lane].min(b[lane])), array::from_fn(|lane| a[lane].max(b[lane])))
    }

    #[inline(always)]
    fn exchange<const PARTNER: usize>(self, words: [u64; 8]) -> [u64; 8] {
        array::from_fn(|lane| {
            let (own, other) = (words[lane], words[lane ^ PARTNER]);
            if lane < lane ^ PARTNER { own.min(other) } else { own.max(other) }
        })
    }

    #[inline(always)]
    fn compress<K: Key>(self, mut mask: u64, values: &[K; 64], to: &mut [K; 64]) {
        for value in &mut to[..mask.count_ones() as usize] {
            *value = values[mask.trailing_zeros() as usize % 64];
            mask &= mask - 1;
        }
    }

    #[inline(always)]
    fn compress_eight<K: Key>(self, mask: u8, values: &[K; 8], to: &mut [K; 8]) {
        to.iter_mut().zip(ones(mask.into())).for_each(|(to, index)| *to = values[index]);
    }

    #[inline(always)]
    fn positions(self, mask: u64, first: u32, to: &mut [u32; 64]) {
        lowest_bits(mask, first, &mut to[..mask.count_ones() as usize]);
    }
}
