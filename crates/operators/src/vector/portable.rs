//! The vector operations in plain Rust.

use super::{Vector, lowest_bits};
use crate::Key;
use crate::scan::Value;

#[derive(Clone, Copy)]
pub(crate) struct Portable;

/// Tests into bytes, which compilers vectorise, and packs eight at a time by multiplying.
#[inline(always)]
fn mask_of(test: impl Fn(usize) -> bool) -> u64 {
    let mut flags = [0_u8; 64];
    for (index, flag) in flags.iter_mut().enumerate() {
        *flag = test(index).into();
    }
    flags.as_chunks::<8>().0.iter().rev().fold(0, |mask, &flags| {
        mask << 8 | u64::from_le_bytes(flags).wrapping_mul(0x0102_0408_1020_4080) >> 56
    })
}

impl Vector for Portable {
    fn enable<R>(self, kernel: impl FnOnce() -> R) -> R {
        kernel()
    }

    #[inline(always)]
    fn between<T: Value>(self, values: &[T; 64], low: T, high: T) -> u64 {
        mask_of(|index| (low <= values[index]) & (values[index] <= high))
    }

    #[inline(always)]
    fn equal<K: Key>(self, left: &[K; 64], right: &[K; 64]) -> u64 {
        mask_of(|index| left[index] == right[index])
    }

    #[inline(always)]
    fn compress<K: Key>(self, mut mask: u64, values: &[K; 64], to: &mut [K; 64]) {
        for value in &mut to[..mask.count_ones() as usize] {
            *value = values[mask.trailing_zeros() as usize % 64];
            mask &= mask - 1;
        }
    }

    #[inline(always)]
    fn positions(self, mask: u64, first: u32, to: &mut [u32; 64]) {
        lowest_bits(mask, first, &mut to[..mask.count_ones() as usize]);
    }
}
