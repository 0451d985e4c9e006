//! The vector operations in AVX-512.

use core::arch::x86_64::*;

use super::{Vector, load, store};
use crate::scan::Value;
use crate::{InstructionSet, Isa, Key};

#[derive(Clone, Copy)]
pub(crate) struct Avx512(());

impl Avx512 {
    #[inline]
    pub(crate) fn new(isa: Isa) -> Option<Self> {
        (isa.instruction_set() == InstructionSet::Avx512).then_some(Self(()))
    }
}

impl Vector for Avx512 {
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
    fn positions(self, mask: u64, first: u32, to: &mut [u32; 64]) {
        let mut all = [0; 64];
        for (position, index) in all.iter_mut().zip(0..) {
            *position = first.wrapping_add(index);
        }
        self.compress(mask, &all, to);
    }
}
