//! The vector operations in AVX-512.

use core::arch::asm;
use core::arch::x86_64::*;
use core::array;

use bytemuck::must_cast;

use super::{Avx2, BUCKET_SLOTS, Bucket, Found, PACKED_WINDOW, Vector, load, store};
use crate::register::Held;
use crate::scan::Value;
use crate::streaming::LINE_BYTES;
use crate::{InstructionSet, Isa, Key, Tuple};

#[derive(Clone, Copy)]
pub(crate) struct Avx512(Avx2);

impl Avx512 {
    #[inline]
    pub(crate) fn new(isa: Isa) -> Option<Self> {
        Avx2::new(isa).filter(|_| isa.instruction_set() == InstructionSet::Avx512).map(Self)
    }

    /// The keys and the payloads in each slot of as many buckets as a register has keys.
    #[inline(always)]
    fn transpose<'a, K: Key>(
        self,
        bucket: impl Fn(usize) -> &'a Bucket<K>,
    ) -> [[__m512i; 2]; BUCKET_SLOTS] {
        if size_of::<K>() == 8 {
            let even = [bucket(0), bucket(2), bucket(4), bucket(6)];
            let odd = [bucket(1), bucket(3), bucket(5), bucket(7)];
            let ([a0, a1], [a2, a3]) = (self.quarters(even, 0), self.quarters(even, 1));
            let ([b0, b1], [b2, b3]) = (self.quarters(odd, 0), self.quarters(odd, 1));
            return [
                self.zip64(a0, b0),
                self.zip64(a1, b1),
                self.zip64(a2, b2),
                self.zip64(a3, b3),
            ];
        }
        let [a0, a1] = self.quarters([bucket(0), bucket(4), bucket(8), bucket(12)], 0);
        let [b0, b1] = self.quarters([bucket(1), bucket(5), bucket(9), bucket(13)], 0);
        let [c0, c1] = self.quarters([bucket(2), bucket(6), bucket(10), bucket(14)], 0);
        let [d0, d1] = self.quarters([bucket(3), bucket(7), bucket(11), bucket(15)], 0);
        let ([ab0, ab1], [ab2, ab3]) = (self.zip32(a0, b0), self.zip32(a1, b1));
        let ([cd0, cd1], [cd2, cd3]) = (self.zip32(c0, d0), self.zip32(c1, d1));
        [self.zip64(ab0, cd0), self.zip64(ab1, cd1), self.zip64(ab2, cd2), self.zip64(ab3, cd3)]
    }

    /// Reads 256 bits of each bucket. One register gets the lower 128 of each, and one the upper.
    #[inline(always)]
    fn quarters<K: Key>(self, [a, b, c, d]: [&Bucket<K>; 4], index: usize) -> [__m512i; 2] {
        // SAFETY: `self` proves the instruction set.
        unsafe {
            let ab =
                _mm512_inserti64x4::<1>(_mm512_castsi256_si512(load(a, index)), load(b, index));
            let cd =
                _mm512_inserti64x4::<1>(_mm512_castsi256_si512(load(c, index)), load(d, index));
            [_mm512_shuffle_i32x4::<0x88>(ab, cd), _mm512_shuffle_i32x4::<0xdd>(ab, cd)]
        }
    }

    /// Interleaves 32-bit lanes, within each 128 bits.
    #[inline(always)]
    fn zip32(self, a: __m512i, b: __m512i) -> [__m512i; 2] {
        // SAFETY: `self` proves the instruction set.
        unsafe { [_mm512_unpacklo_epi32(a, b), _mm512_unpackhi_epi32(a, b)] }
    }

    /// The same for 64-bit lanes.
    #[inline(always)]
    fn zip64(self, a: __m512i, b: __m512i) -> [__m512i; 2] {
        // SAFETY: `self` proves the instruction set.
        unsafe { [_mm512_unpacklo_epi64(a, b), _mm512_unpackhi_epi64(a, b)] }
    }

    #[inline(always)]
    fn equal<K: Key>(self, a: __m512i, b: __m512i) -> u16 {
        // SAFETY: `self` proves the instruction set.
        unsafe {
            match size_of::<K>() {
                4 => _mm512_cmpeq_epi32_mask(a, b),
                _ => _mm512_cmpeq_epi64_mask(a, b).into(),
            }
        }
    }

    /// The lanes of `b` that `mask` selects, and the others of `a`.
    #[inline(always)]
    fn blend<K: Key>(self, mask: u16, a: __m512i, b: __m512i) -> __m512i {
        // SAFETY: `self` proves the instruction set.
        unsafe {
            match size_of::<K>() {
                4 => _mm512_mask_blend_epi32(mask, a, b),
                _ => _mm512_mask_blend_epi64(mask as u8, a, b),
            }
        }
    }
}

/// Hides where the lanes came from. Knowing that, LLVM takes them apart and reassembles them badly.
#[target_feature(enable = "avx512f")]
#[inline]
fn opaque(mut lanes: __m512i) -> __m512i {
    // SAFETY: the template is a comment.
    unsafe {
        asm!("/* {} */", inout(zmm_reg) lanes, options(pure, nomem, nostack, preserves_flags))
    };
    lanes
}

impl Vector for Avx512 {
    type Words = __m512i;

    #[inline(always)]
    fn enable<R>(self, kernel: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx2,bmi1,bmi2,popcnt,avx512f,avx512bw,avx512dq,avx512vl")]
        #[inline(never)]
        fn with_avx512<R>(kernel: impl FnOnce() -> R) -> R {
            kernel()
        }
        // SAFETY: `self` proves these features.
        unsafe { with_avx512(kernel) }
    }

    /// For integers one comparison suffices: `value - low <= high - low`, on unsigned lanes that
    /// wrap. That holds for signed values too.
    #[inline(always)]
    fn between<T: Value>(self, values: &[T; 64], low: T, high: T) -> u64 {
        let bounds = [[low; 16], [high; 16]];
        let (low, span) = (low.bits(), high.bits().wrapping_sub(low.bits()));
        let mut mask = 0;
        for index in 0..size_of::<T>() {
            let lanes = load(values, index);
            macro_rules! test {
                ($splat:ident, $subtract:ident, $at_most:ident) => {
                    $at_most($subtract(lanes, $splat(low as _)), $splat(span as _)).into()
                };
            }
            macro_rules! test_floats {
                ($compare:ident) => {{
                    let above = $compare::<_CMP_GE_OQ>(load(values, index), load(&bounds[0], 0));
                    let below = $compare::<_CMP_LE_OQ>(load(values, index), load(&bounds[1], 0));
                    (above & below).into()
                }};
            }
            // SAFETY: `self` proves the instruction set.
            let bits: u64 = unsafe {
                match size_of::<T>() {
                    4 if T::IS_FLOAT => test_floats!(_mm512_cmp_ps_mask),
                    8 if T::IS_FLOAT => test_floats!(_mm512_cmp_pd_mask),
                    1 => test!(_mm512_set1_epi8, _mm512_sub_epi8, _mm512_cmple_epu8_mask),
                    2 => test!(_mm512_set1_epi16, _mm512_sub_epi16, _mm512_cmple_epu16_mask),
                    4 => test!(_mm512_set1_epi32, _mm512_sub_epi32, _mm512_cmple_epu32_mask),
                    _ => test!(_mm512_set1_epi64, _mm512_sub_epi64, _mm512_cmple_epu64_mask),
                }
            };
            mask |= bits << (index * 64 / size_of::<T>());
        }
        mask
    }

    #[inline(always)]
    fn find<K: Key>(self, keys: &[K; 8], key: K) -> u8 {
        // SAFETY: `self` proves the instruction set.
        unsafe {
            match size_of::<K>() {
                4 => _mm256_cmpeq_epi32_mask(load(keys, 0), _mm256_set1_epi32(key.into() as i32)),
                _ => _mm512_cmpeq_epi64_mask(load(keys, 0), _mm512_set1_epi64(key.into() as i64)),
            }
        }
    }

    #[inline(always)]
    fn search<'a, K: Key>(
        self,
        bucket: impl Fn(usize) -> &'a Bucket<K>,
        keys: &[K; 16],
        payloads: &mut [K; 16],
    ) -> Found {
        let mut found = Found::default();
        let lanes = 64 / size_of::<K>();
        for first in (0..16).step_by(lanes) {
            let slots = self.transpose(|lane| bucket(first + lane));
            let key = load(&keys[first..], 0);
            let (mut payload, mut once, mut again) = (slots[0][1], 0, 0);
            for [slot_keys, slot_payloads] in slots {
                let equal = self.equal::<K>(slot_keys, key);
                payload = self.blend::<K>(equal, payload, slot_payloads);
                (once, again) = (once | equal, again | once & equal);
            }
            store(payload, payloads, first);
            let [first_keys, _] = slots[0];
            found.once |= once << first;
            found.again |= again << first;
            found.open |= self.equal::<K>(first_keys, bytemuck::Zeroable::zeroed()) << first;
        }
        found
    }

    #[inline(always)]
    fn shift_in<K: Key>(self, bucket: &mut Bucket<K>, tuple: Held<K>, displaced: &mut Tuple<K>) {
        // SAFETY: `self` proves the instruction set.
        unsafe {
            if size_of::<K>() == 4 {
                let (old, new) = (load(bucket, 0), _mm256_castsi128_si256(tuple.lanes()));
                *displaced = load(&[old], 0);
                store(_mm256_alignr_epi64::<1>(new, old), bucket, 0);
            } else {
                let (old, new) = (load(bucket, 0), _mm512_castsi128_si512(tuple.lanes()));
                *displaced = load(&[old], 0);
                store(_mm512_alignr_epi64::<2>(new, old), bucket, 0);
            }
        }
    }

    #[inline(always)]
    unsafe fn stream(self, from: &[u8; LINE_BYTES], to: &mut [u8; LINE_BYTES]) {
        // SAFETY: `self` proves the instruction set, and the caller vouches for `to`.
        unsafe { _mm512_stream_si512(to.as_mut_ptr().cast(), load(from, 0)) };
    }

    #[inline(always)]
    fn unzip<K: Key>(self, tuples: &[Tuple<K>; 8]) -> [[K; 8]; 2] {
        self.0.unzip(tuples)
    }

    #[inline(always)]
    fn unzip_sixteen<K: Key>(self, tuples: &[Tuple<K>; 16]) -> [[K; 16]; 2] {
        let mut columns = [[K::zeroed(); 16]; 2];
        // Which 32-bit words of two registers are keys, and which are payloads.
        let orders: [[u32; 16]; 2] = match size_of::<K>() {
            4 => [
                [0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30],
                [1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31],
            ],
            _ => [
                [0, 1, 4, 5, 8, 9, 12, 13, 16, 17, 20, 21, 24, 25, 28, 29],
                [2, 3, 6, 7, 10, 11, 14, 15, 18, 19, 22, 23, 26, 27, 30, 31],
            ],
        };
        for index in 0..size_of::<K>() / 4 {
            let (low, high) = (load(tuples, 2 * index), load(tuples, 2 * index + 1));
            for (column, order) in columns.iter_mut().zip(orders) {
                // SAFETY: `self` proves the instruction set.
                let lanes =
                    unsafe { opaque(_mm512_permutex2var_epi32(low, must_cast(order), high)) };
                store(lanes, column, index * 8);
            }
        }
        columns
    }

    #[inline(always)]
    fn multiply_shift(self, tuples: &[Tuple<u64>; 16], multiplier: u64, shift: u32) -> [u32; 16] {
        let ([keys, _], mut results) = (self.unzip_sixteen(tuples), [0; 16]);
        for half in 0..2 {
            // SAFETY: `self` proves the instruction set.
            let lanes = unsafe {
                let products =
                    _mm512_mullo_epi64(load(&keys, half), _mm512_set1_epi64(multiplier as i64));
                _mm512_cvtepi64_epi32(_mm512_srlv_epi64(products, _mm512_set1_epi64(shift.into())))
            };
            store(lanes, &mut results, 8 * half);
        }
        results
    }

    #[inline(always)]
    fn rank<K: Key>(self, keys: &[K; 16], key: K) -> usize {
        // SAFETY: `self` proves the instruction set.
        unsafe {
            if size_of::<K>() == 4 {
                let key = _mm512_set1_epi32(key.into() as i32);
                return _mm512_cmplt_epu32_mask(load(keys, 0), key).count_ones() as usize;
            }
            let key = _mm512_set1_epi64(key.into() as i64);
            let low = _mm512_cmplt_epu64_mask(load(keys, 0), key);
            (low.count_ones() + _mm512_cmplt_epu64_mask(load(keys, 1), key).count_ones()) as usize
        }
    }

    /// Sixteen values are a whole number of bytes, and at most a register. Each lane takes the two
    /// 32-bit words that its value straddles, and shifts them together.
    #[inline(always)]
    fn unpack(self, bytes: &[u8; PACKED_WINDOW], bits: usize) -> [u32; 64] {
        let (mut values, bits) = ([0; 64], bits.min(32));
        // SAFETY: `self` proves the instruction set.
        unsafe {
            let lanes = must_cast(array::from_fn::<_, 16, _>(|lane| lane as u32));
            let starts = _mm512_mullo_epi32(lanes, _mm512_set1_epi32(bits as i32));
            let (low_words, shifts) =
                (_mm512_srli_epi32::<5>(starts), _mm512_and_si512(starts, _mm512_set1_epi32(31)));
            let high_words = _mm512_add_epi32(low_words, _mm512_set1_epi32(1));
            let high_shifts = _mm512_sub_epi32(_mm512_set1_epi32(32), shifts);
            let mask = _mm512_set1_epi32(((1_u64 << bits) - 1) as i32);
            for index in 0..4 {
                let words = load(&bytes[index * 2 * bits..], 0);
                let low = _mm512_srlv_epi32(_mm512_permutexvar_epi32(low_words, words), shifts);
                let high =
                    _mm512_sllv_epi32(_mm512_permutexvar_epi32(high_words, words), high_shifts);
                store(_mm512_and_si512(_mm512_or_si512(low, high), mask), &mut values, index * 16);
            }
        }
        values
    }

    #[inline(always)]
    fn load_words(self, words: &[u64; 8]) -> __m512i {
        must_cast(*words)
    }

    #[inline(always)]
    fn store_words(self, words: __m512i) -> [u64; 8] {
        must_cast(words)
    }

    #[inline(always)]
    fn reverse(self, words: __m512i) -> __m512i {
        // SAFETY: `self` proves the instruction set.
        unsafe { _mm512_permutexvar_epi64(must_cast([7_u64, 6, 5, 4, 3, 2, 1, 0]), words) }
    }

    #[inline(always)]
    fn min_max(self, a: __m512i, b: __m512i) -> (__m512i, __m512i) {
        // SAFETY: `self` proves the instruction set.
        unsafe { (_mm512_min_epu64(a, b), _mm512_max_epu64(a, b)) }
    }

    #[inline(always)]
    fn exchange<const PARTNER: usize>(self, words: __m512i) -> __m512i {
        let partners = must_cast(array::from_fn::<_, 8, _>(|lane| (lane ^ PARTNER) as u64));
        let upper_lanes = [0xaa, 0xcc, 0xf0][PARTNER.ilog2() as usize];
        // SAFETY: `self` proves the instruction set.
        unsafe {
            let others = _mm512_permutexvar_epi64(partners, words);
            _mm512_mask_max_epu64(_mm512_min_epu64(words, others), upper_lanes, words, others)
        }
    }

    /// Compresses in a register: the form that writes to memory is slow on Zen 4.
    #[inline(always)]
    fn compress<K: Key>(self, mask: u64, values: &[K; 64], to: &mut [K; 64]) {
        let (lanes, mut len) = (64 / size_of::<K>(), 0);
        for index in 0..size_of::<K>() {
            let bits = mask >> (index * lanes) & ((1 << lanes) - 1);
            // SAFETY: `self` proves the instruction set.
            let packed = unsafe {
                match size_of::<K>() {
                    4 => _mm512_maskz_compress_epi32(bits as u16, load(values, index)),
                    _ => _mm512_maskz_compress_epi64(bits as u8, load(values, index)),
                }
            };
            store(packed, to, len);
            len += bits.count_ones() as usize;
        }
    }

    #[inline(always)]
    fn compress_eight<K: Key>(self, mask: u8, values: &[K; 8], to: &mut [K; 8]) {
        // SAFETY: `self` proves the instruction set.
        unsafe {
            match size_of::<K>() {
                4 => store(_mm256_maskz_compress_epi32(mask, load(values, 0)), to, 0),
                _ => store(_mm512_maskz_compress_epi64(mask, load(values, 0)), to, 0),
            }
        }
    }

    #[inline(always)]
    fn positions(self, mask: u64, first: u32, to: &mut [u32; 64]) {
        let mut all = [0; 64];
        for (position, index) in all.iter_mut().zip(0..) {
            *position = first.wrapping_add(index);
        }
        self.compress(mask, &all, to);
    }
}
