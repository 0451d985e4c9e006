//! The rows that joins work on.

use alloc::vec::Vec;
use core::fmt::Debug;

use bytemuck::{Pod, Zeroable};

use crate::scan::Value;

/// A join key: `u32` or `u64`. Every value is an ordinary key. Cast signed keys with `as`.
pub trait Key: Value + Ord + Debug + Into<u64> + From<u32> + sealed::Key {}

impl Key for u32 {}
impl Key for u64 {}

pub(crate) mod sealed {
    pub trait Key: Copy + crate::join::Compiled {
        const BITS: u32;

        /// A key's hash is its product with this, read from the top bit down.
        ///
        /// Keys in steps of `s` spread evenly if `s × MULTIPLIER / 2^BITS` has only small terms in
        /// its continued fraction. The golden ratio achieves that for `s` = 1 alone. These are the
        /// best of six million odd candidates over all steps of 2^k and of 10 to 10^6: no term
        /// that matters for up to 2^24 keys exceeds 26 (32 bits) or 43 (64 bits).
        const MULTIPLIER: u64;

        /// The low bits of `value`.
        fn truncate(value: u64) -> Self;
    }

    impl Key for u32 {
        const BITS: u32 = 32;
        const MULTIPLIER: u64 = 0x3798_da53;

        #[inline(always)]
        fn truncate(value: u64) -> Self {
            value as Self
        }
    }

    impl Key for u64 {
        const BITS: u32 = 64;
        const MULTIPLIER: u64 = 0x90d5_ed5c_1b47_0b17;

        #[inline(always)]
        fn truncate(value: u64) -> Self {
            value
        }
    }
}

/// A key and a payload of the same width. The payload is usually a row id.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(C)]
pub struct Tuple<K> {
    /// What rows are matched on.
    pub key: K,
    /// What a match reports.
    pub payload: K,
}

// SAFETY: both fields are `Zeroable`.
unsafe impl<K: Key> Zeroable for Tuple<K> {}
// SAFETY: two `Pod` fields of one type leave no padding under `repr(C)`.
unsafe impl<K: Key> Pod for Tuple<K> {}

impl<K: Key> Tuple<K> {
    /// Pairs each key with its position.
    pub fn from_keys(keys: &[K]) -> Vec<Self> {
        keys.iter().zip(0..).map(|(&key, row)| Self { key, payload: K::truncate(row) }).collect()
    }
}
