//! The vector operations in plain Rust.

use core::array;

use super::{BUCKET_SLOTS, Bucket, Found, PACKED_WINDOW, Vector, lowest_bits, ones};
use crate::register::{Held, each};
use crate::scan::Value;
use crate::streaming::LINE_BYTES;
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
    fn search<'a, K: Key>(
        self,
        bucket: impl Fn(usize) -> &'a Bucket<K>,
        keys: &[K; 16],
        payloads: &mut [K; 16],
    ) -> Found {
        let mut found = Found::default();
        for (lane, (&key, payload)) in keys.iter().zip(payloads).enumerate() {
            let (bucket, mut slots) = (bucket(lane), 0_u32);
            for tuple in bucket {
                slots = slots << 1 | u32::from(tuple.key == key);
            }
            let from_end = slots.trailing_zeros() as usize % BUCKET_SLOTS;
            *payload = bucket[BUCKET_SLOTS - 1 - from_end].payload;
            found.once |= u16::from(slots != 0) << lane;
            found.again |= u16::from(slots & slots.wrapping_sub(1) != 0) << lane;
            found.open |= u16::from(bucket[0].key == K::zeroed()) << lane;
        }
        found
    }

    #[inline(always)]
    fn shift_in<K: Key>(self, bucket: &mut Bucket<K>, tuple: Held<K>, displaced: &mut Tuple<K>) {
        *displaced = bucket[0];
        bucket.copy_within(1.., 0);
        tuple.store(&mut bucket[BUCKET_SLOTS - 1]);
    }

    #[inline(always)]
    unsafe fn stream(self, from: &[u8; LINE_BYTES], to: &mut [u8; LINE_BYTES]) {
        #[cfg(target_arch = "x86_64")]
        for (quarter, to) in to.as_chunks_mut::<16>().0.iter_mut().enumerate() {
            let lanes = super::load(from, quarter);
            // SAFETY: every x86-64 processor has SSE2, and the caller vouches for `to`.
            unsafe { core::arch::x86_64::_mm_stream_si128(to.as_mut_ptr().cast(), lanes) };
        }
        #[cfg(not(target_arch = "x86_64"))]
        to.copy_from_slice(from);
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
