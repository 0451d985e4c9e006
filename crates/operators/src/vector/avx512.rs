//! The vector operations in AVX-512.

use core::arch::x86_64::*;
use core::array;

use bytemuck::must_cast;

use super::{Avx2, PACKED_WINDOW, Vector, load, store};
use crate::scan::Value;
use crate::{InstructionSet, Isa, Key, Tuple};

#[derive(Clone, Copy)]
pub(crate) struct Avx512(Avx2);

impl Avx512 {
    #[inline]
    pub(crate) fn new(isa: Isa) -> Option<Self> {
        Avx2::new(isa).filter(|_| isa.instruction_set() == InstructionSet::Avx512).map(Self)
    }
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
    fn unzip<K: Key>(self, tuples: &[Tuple<K>; 8]) -> [[K; 8]; 2] {
        self.0.unzip(tuples)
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
