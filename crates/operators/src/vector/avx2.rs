//! The vector operations in AVX2.

use core::arch::x86_64::*;

use bytemuck::must_cast;

use super::{PACKED_WINDOW, Vector, load, store};
use crate::scan::Value;
use crate::{InstructionSet, Isa, Key, Tuple};

#[derive(Clone, Copy)]
pub(crate) struct Avx2(());

/// For each byte, the positions of its set bits: the permutation that compresses eight lanes.
static POSITIONS: [__m256i; 256] = {
    let mut table = [[0_u32; 8]; 256];
    let mut byte = 0;
    while byte < 256 {
        let (mut bits, mut len) = (byte, 0);
        while bits != 0 {
            table[byte][len] = bits.trailing_zeros();
            (bits, len) = (bits & (bits - 1), len + 1);
        }
        byte += 1;
    }
    must_cast(table)
};

/// Each of four bits twice, so that a 64-bit lane moves as two 32-bit ones.
const DOUBLED: [u8; 16] = [0, 3, 12, 15, 48, 51, 60, 63, 192, 195, 204, 207, 240, 243, 252, 255];

impl Avx2 {
    #[inline]
    pub(crate) fn new(isa: Isa) -> Option<Self> {
        (isa.instruction_set() >= InstructionSet::Avx2).then_some(Self(()))
    }

    /// Gathers the results of `test`, which fills each lane of register `index` with its answer.
    #[inline(always)]
    fn mask_of<T>(self, test: impl Fn(usize) -> __m256i) -> u64 {
        let lanes = if size_of::<T>() == 2 { 32 } else { 32 / size_of::<T>() };
        let mut mask = 0;
        for index in 0..64 / lanes {
            // SAFETY: `self` proves the instruction set.
            let bits = unsafe {
                match size_of::<T>() {
                    1 => _mm256_movemask_epi8(test(index)),
                    // There is no 16-bit `movemask`, so two registers are packed into bytes.
                    2 => {
                        let bytes = _mm256_packs_epi16(test(2 * index), test(2 * index + 1));
                        _mm256_movemask_epi8(_mm256_permute4x64_epi64::<0b11_01_10_00>(bytes))
                    }
                    4 => _mm256_movemask_ps(_mm256_castsi256_ps(test(index))),
                    _ => _mm256_movemask_pd(_mm256_castsi256_pd(test(index))),
                }
            };
            mask |= u64::from(bits as u32) << (index * lanes);
        }
        mask
    }

    /// `exchange` within one register of four words.
    #[inline(always)]
    fn exchange_four<const PARTNER: usize>(self, words: __m256d) -> __m256d {
        // SAFETY: `self` proves the instruction set.
        unsafe {
            let others = match PARTNER {
                1 => _mm256_permute_pd::<0b0101>(words),
                2 => _mm256_permute2f128_pd::<1>(words, words),
                _ => _mm256_permute4x64_pd::<0b00_01_10_11>(words),
            };
            let (lesser, greater) = (_mm256_min_pd(words, others), _mm256_max_pd(words, others));
            match PARTNER {
                1 => _mm256_blend_pd::<0b1010>(lesser, greater),
                _ => _mm256_blend_pd::<0b1100>(lesser, greater),
            }
        }
    }

    #[inline(always)]
    fn compress_any<K: Key, const N: usize>(self, mask: u64, values: &[K; N], to: &mut [K; N]) {
        let (lanes, mut len) = (32 / size_of::<K>(), 0);
        for index in 0..N / lanes {
            let bits = (mask >> (index * lanes) & ((1 << lanes) - 1)) as u8;
            let order =
                self.positions_of(if lanes == 8 { bits } else { DOUBLED[usize::from(bits)] });
            // SAFETY: `self` proves the instruction set.
            store(unsafe { _mm256_permutevar8x32_epi32(load(values, index), order) }, to, len);
            len += bits.count_ones() as usize;
        }
    }

    #[inline(always)]
    fn positions_of(self, bits: u8) -> __m256i {
        POSITIONS[usize::from(bits)]
    }
}

impl Vector for Avx2 {
    type Words = [__m256d; 2];

    #[inline(always)]
    fn enable<R>(self, kernel: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx2,bmi1,bmi2,popcnt")]
        #[inline(never)]
        fn with_avx2<R>(kernel: impl FnOnce() -> R) -> R {
            kernel()
        }
        // SAFETY: `self` proves these features.
        unsafe { with_avx2(kernel) }
    }

    /// As in AVX-512, but there is only a signed "greater than". Flipping the sign bit of both
    /// sides makes it unsigned, and on the left that folds into the subtraction.
    #[inline(always)]
    fn between<T: Value>(self, values: &[T; 64], low: T, high: T) -> u64 {
        let bounds = [[low; 8], [high; 8]];
        let sign = 1 << (8 * size_of::<T>() - 1);
        let (low, span) = (low.bits() ^ sign, high.bits().wrapping_sub(low.bits()) ^ sign);
        !self.mask_of::<T>(
            #[inline(always)]
            |index| {
                let lanes: __m256i = load(values, index);
                macro_rules! outside {
                    ($splat:ident, $subtract:ident, $greater:ident) => {
                        $greater($subtract(lanes, $splat(low as _)), $splat(span as _))
                    };
                }
                macro_rules! floats_outside {
                    ($compare:ident) => {
                        _mm256_or_si256(
                            must_cast($compare::<_CMP_NGE_UQ>(
                                must_cast(lanes),
                                load(&bounds[0], 0),
                            )),
                            must_cast($compare::<_CMP_NLE_UQ>(
                                must_cast(lanes),
                                load(&bounds[1], 0),
                            )),
                        )
                    };
                }
                // SAFETY: `self` proves the instruction set.
                unsafe {
                    match size_of::<T>() {
                        4 if T::IS_FLOAT => floats_outside!(_mm256_cmp_ps),
                        8 if T::IS_FLOAT => floats_outside!(_mm256_cmp_pd),
                        1 => outside!(_mm256_set1_epi8, _mm256_sub_epi8, _mm256_cmpgt_epi8),
                        2 => outside!(_mm256_set1_epi16, _mm256_sub_epi16, _mm256_cmpgt_epi16),
                        4 => outside!(_mm256_set1_epi32, _mm256_sub_epi32, _mm256_cmpgt_epi32),
                        _ => outside!(_mm256_set1_epi64x, _mm256_sub_epi64, _mm256_cmpgt_epi64),
                    }
                }
            },
        )
    }

    #[inline(always)]
    fn find<K: Key>(self, keys: &[K; 8], key: K) -> u8 {
        // SAFETY: `self` proves the instruction set.
        unsafe {
            if size_of::<K>() == 4 {
                let equal = _mm256_cmpeq_epi32(load(keys, 0), _mm256_set1_epi32(key.into() as i32));
                return _mm256_movemask_ps(must_cast(equal)) as u8;
            }
            let key = _mm256_set1_epi64x(key.into() as i64);
            let low = _mm256_movemask_pd(must_cast(_mm256_cmpeq_epi64(load(keys, 0), key)));
            let high = _mm256_movemask_pd(must_cast(_mm256_cmpeq_epi64(load(keys, 1), key)));
            (high << 4 | low) as u8
        }
    }

    #[inline(always)]
    fn unzip<K: Key>(self, tuples: &[Tuple<K>; 8]) -> [[K; 8]; 2] {
        let mut columns = [[K::zeroed(); 8]; 2];
        for index in 0..size_of::<K>() / 4 {
            let (low, high) = (load(tuples, 2 * index), load(tuples, 2 * index + 1));
            // SAFETY: `self` proves the instruction set.
            unsafe {
                let [keys, payloads] = match size_of::<K>() {
                    4 => {
                        [_mm256_shuffle_ps::<0x88>(low, high), _mm256_shuffle_ps::<0xdd>(low, high)]
                    }
                    _ => {
                        [_mm256_shuffle_ps::<0x44>(low, high), _mm256_shuffle_ps::<0xee>(low, high)]
                    }
                };
                for (lanes, column) in [keys, payloads].into_iter().zip(&mut columns) {
                    store(
                        _mm256_permute4x64_pd::<0b11_01_10_00>(must_cast(lanes)),
                        column,
                        index * 4,
                    );
                }
            }
        }
        columns
    }

    #[inline(always)]
    fn rank<K: Key>(self, keys: &[K; 16], key: K) -> usize {
        let mut count = 0;
        for index in 0..size_of::<K>() / 2 {
            // SAFETY: `self` proves the instruction set.
            let less = unsafe {
                if size_of::<K>() == 4 {
                    let (key, sign) =
                        (_mm256_set1_epi32(key.into() as i32), _mm256_set1_epi32(i32::MIN));
                    _mm256_cmpgt_epi32(
                        _mm256_xor_si256(key, sign),
                        _mm256_xor_si256(load(keys, index), sign),
                    )
                } else {
                    let (key, sign) =
                        (_mm256_set1_epi64x(key.into() as i64), _mm256_set1_epi64x(i64::MIN));
                    _mm256_cmpgt_epi64(
                        _mm256_xor_si256(key, sign),
                        _mm256_xor_si256(load(keys, index), sign),
                    )
                }
            };
            // SAFETY: as above.
            count += unsafe { _mm256_movemask_epi8(less) }.count_ones() as usize;
        }
        count / size_of::<K>()
    }

    /// As in AVX-512, with eight values to a register.
    #[inline(always)]
    fn unpack(self, bytes: &[u8; PACKED_WINDOW], bits: usize) -> [u32; 64] {
        let (mut values, bits) = ([0; 64], bits.min(32));
        // SAFETY: `self` proves the instruction set.
        unsafe {
            let starts = _mm256_mullo_epi32(
                must_cast([0_u32, 1, 2, 3, 4, 5, 6, 7]),
                _mm256_set1_epi32(bits as i32),
            );
            let (low_words, shifts) =
                (_mm256_srli_epi32::<5>(starts), _mm256_and_si256(starts, _mm256_set1_epi32(31)));
            let high_words = _mm256_add_epi32(low_words, _mm256_set1_epi32(1));
            let high_shifts = _mm256_sub_epi32(_mm256_set1_epi32(32), shifts);
            let mask = _mm256_set1_epi32(((1_u64 << bits) - 1) as i32);
            for index in 0..8 {
                let words = load(&bytes[index * bits..], 0);
                let low = _mm256_srlv_epi32(_mm256_permutevar8x32_epi32(words, low_words), shifts);
                let high =
                    _mm256_sllv_epi32(_mm256_permutevar8x32_epi32(words, high_words), high_shifts);
                store(_mm256_and_si256(_mm256_or_si256(low, high), mask), &mut values, index * 8);
            }
        }
        values
    }

    #[inline(always)]
    fn load_words(self, words: &[u64; 8]) -> Self::Words {
        must_cast(*words)
    }

    #[inline(always)]
    fn store_words(self, words: Self::Words) -> [u64; 8] {
        must_cast(words)
    }

    #[inline(always)]
    fn reverse(self, [low, high]: Self::Words) -> Self::Words {
        // SAFETY: `self` proves the instruction set.
        unsafe {
            [
                _mm256_permute4x64_pd::<0b00_01_10_11>(high),
                _mm256_permute4x64_pd::<0b00_01_10_11>(low),
            ]
        }
    }

    #[inline(always)]
    fn min_max(self, a: Self::Words, b: Self::Words) -> (Self::Words, Self::Words) {
        // SAFETY: `self` proves the instruction set.
        unsafe {
            (
                [_mm256_min_pd(a[0], b[0]), _mm256_min_pd(a[1], b[1])],
                [_mm256_max_pd(a[0], b[0]), _mm256_max_pd(a[1], b[1])],
            )
        }
    }

    #[inline(always)]
    fn exchange<const PARTNER: usize>(self, words @ [low, high]: Self::Words) -> Self::Words {
        if PARTNER < 4 {
            return [self.exchange_four::<PARTNER>(low), self.exchange_four::<PARTNER>(high)];
        }
        let others = if PARTNER == 4 { [high, low] } else { self.reverse(words) };
        let ([lesser, _], [_, greater]) = self.min_max(words, others);
        [lesser, greater]
    }

    #[inline(always)]
    fn compress<K: Key>(self, mask: u64, values: &[K; 64], to: &mut [K; 64]) {
        self.compress_any(mask, values, to);
    }

    #[inline(always)]
    fn compress_eight<K: Key>(self, mask: u8, values: &[K; 8], to: &mut [K; 8]) {
        self.compress_any(mask.into(), values, to);
    }

    #[inline(always)]
    fn positions(self, mask: u64, first: u32, to: &mut [u32; 64]) {
        // SAFETY: `self` proves the instruction set.
        unsafe {
            let (mut first, mut len) = (_mm256_set1_epi32(first as i32), 0);
            for bits in mask.to_le_bytes() {
                store(_mm256_add_epi32(self.positions_of(bits), first), to, len);
                first = _mm256_add_epi32(first, _mm256_set1_epi32(8));
                len += bits.count_ones() as usize;
            }
        }
    }
}
