//! The vector operations in AVX2.

use core::arch::asm;
use core::arch::x86_64::*;

use bytemuck::must_cast;

use super::{Bucket, Found, PACKED_WINDOW, Portable, Vector, load, store};
use crate::register::Held;
use crate::scan::Value;
use crate::streaming::LINE_BYTES;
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

    /// Searches the buckets of as many keys as 128 bits hold. Returns the sum of the matching payloads,
    /// the negated number of matches, and the first key. The lower half of each register is about
    /// slots 0 and 1, or with wide keys 0 and 2, and the upper half about the others.
    #[inline(always)]
    fn search_halves<'a, K: Key>(
        self,
        bucket: &impl Fn(usize) -> &'a Bucket<K>,
        keys: &[K; 16],
        first: usize,
    ) -> [__m256i; 3] {
        let (a, b) = (bucket(first), bucket(first + 1));
        let ([keys_0, payloads_0], [keys_1, payloads_1]) = if size_of::<K>() == 4 {
            let [ab0, ab1] = self.zip32(load(a, 0), load(b, 0));
            let [cd0, cd1] = self.zip32(load(bucket(first + 2), 0), load(bucket(first + 3), 0));
            (self.zip64(ab0, cd0), self.zip64(ab1, cd1))
        } else {
            (self.zip64(load(a, 0), load(b, 0)), self.zip64(load(a, 1), load(b, 1)))
        };
        // SAFETY: `self` proves the instruction set.
        unsafe {
            let key = _mm256_broadcastsi128_si256(load(&keys[first..], 0));
            let equal_0 = must_cast(opaque(must_cast(self.equal::<K>(keys_0, key))));
            let equal_1 = must_cast(opaque(must_cast(self.equal::<K>(keys_1, key))));
            let payloads_0 = _mm256_and_si256(payloads_0, equal_0);
            let payloads_1 = _mm256_and_si256(payloads_1, equal_1);
            [_mm256_add_epi32(payloads_0, payloads_1), _mm256_add_epi32(equal_0, equal_1), keys_0]
        }
    }

    /// The sum of the halves of `a`, and then that of the halves of `b`, in 32-bit lanes.
    #[inline(always)]
    fn add_halves(self, a: __m256i, b: __m256i) -> __m256i {
        // SAFETY: `self` proves the instruction set.
        unsafe {
            _mm256_add_epi32(
                _mm256_permute2x128_si256::<0x21>(a, b),
                _mm256_blend_epi32::<0xf0>(a, b),
            )
        }
    }

    /// Bits 32 to 63 of each word's product with `multiplier`, in the lower half of the word.
    #[inline(always)]
    fn upper_product(self, words: __m256i, multiplier: u64) -> __m256i {
        // SAFETY: `self` proves the instruction set.
        unsafe {
            let low = _mm256_set1_epi64x(multiplier as i64);
            let high = _mm256_set1_epi64x((multiplier >> 32) as i64);
            let carry = _mm256_srli_epi64::<32>(_mm256_mul_epu32(words, low));
            let from_high = _mm256_mul_epu32(_mm256_srli_epi64::<32>(words), low);
            _mm256_add_epi32(_mm256_add_epi32(carry, from_high), _mm256_mul_epu32(words, high))
        }
    }

    /// Interleaves 32-bit lanes, within each 128 bits.
    #[inline(always)]
    fn zip32(self, a: __m256i, b: __m256i) -> [__m256i; 2] {
        // SAFETY: `self` proves the instruction set.
        unsafe { [_mm256_unpacklo_epi32(a, b), _mm256_unpackhi_epi32(a, b)] }
    }

    /// The same for 64-bit lanes.
    #[inline(always)]
    fn zip64(self, a: __m256i, b: __m256i) -> [__m256i; 2] {
        // SAFETY: `self` proves the instruction set.
        unsafe { [_mm256_unpacklo_epi64(a, b), _mm256_unpackhi_epi64(a, b)] }
    }

    #[inline(always)]
    fn equal<K: Key>(self, a: __m256i, b: __m256i) -> __m256i {
        // SAFETY: `self` proves the instruction set.
        unsafe {
            match size_of::<K>() {
                4 => _mm256_cmpeq_epi32(a, b),
                _ => _mm256_cmpeq_epi64(a, b),
            }
        }
    }

    /// The top bit of each key in a register.
    #[inline(always)]
    fn signs<K: Key>(self, lanes: __m256i) -> u16 {
        // SAFETY: `self` proves the instruction set.
        unsafe {
            match size_of::<K>() {
                4 => _mm256_movemask_ps(must_cast(lanes)) as u16,
                _ => _mm256_movemask_pd(must_cast(lanes)) as u16,
            }
        }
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

/// Hides where the lanes came from. Knowing that, LLVM takes them apart and reassembles them badly.
#[target_feature(enable = "avx")]
#[inline]
fn opaque(mut lanes: __m256d) -> __m256d {
    // SAFETY: the template is a comment.
    unsafe {
        asm!("/* {} */", inout(ymm_reg) lanes, options(pure, nomem, nostack, preserves_flags))
    };
    lanes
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
    fn search<'a, K: Key>(
        self,
        bucket: impl Fn(usize) -> &'a Bucket<K>,
        keys: &[K; 16],
        payloads: &mut [K; 16],
    ) -> Found {
        let mut found = Found::default();
        let (lanes, zero) = (32 / size_of::<K>(), bytemuck::Zeroable::zeroed());
        for first in (0..16).step_by(lanes) {
            let low = self.search_halves(&bucket, keys, first);
            let high = self.search_halves(&bucket, keys, first + lanes / 2);
            store(self.add_halves(low[0], high[0]), payloads, first);
            let count = self.add_halves(low[1], high[1]);
            // SAFETY: `self` proves the instruction set.
            let (count_less_one, first_keys) = unsafe {
                let first_keys = _mm256_permute2x128_si256::<0x20>(low[2], high[2]);
                (_mm256_add_epi32(count, _mm256_set1_epi32(1)), first_keys)
            };
            found.once |= self.signs::<K>(count) << first;
            found.again |= self.signs::<K>(count_less_one) << first;
            found.open |= self.signs::<K>(self.equal::<K>(first_keys, zero)) << first;
        }
        found
    }

    #[inline(always)]
    fn shift_in<K: Key>(self, bucket: &mut Bucket<K>, tuple: Held<K>, displaced: &mut Tuple<K>) {
        if size_of::<K>() == 8 {
            return Portable.shift_in(bucket, tuple, displaced);
        }
        let old: __m256i = load(bucket, 0);
        *displaced = load(&[old], 0);
        // SAFETY: `self` proves the instruction set.
        let new = unsafe {
            let moved = _mm256_permute4x64_epi64::<0b11_11_10_01>(old);
            _mm256_blend_epi32::<0b1100_0000>(moved, _mm256_broadcastq_epi64(tuple.lanes()))
        };
        store(new, bucket, 0);
    }

    #[inline(always)]
    unsafe fn stream(self, from: &[u8; LINE_BYTES], to: &mut [u8; LINE_BYTES]) {
        for (half, to) in to.as_chunks_mut::<32>().0.iter_mut().enumerate() {
            // SAFETY: `self` proves the instruction set, and the caller vouches for `to`.
            unsafe { _mm256_stream_si256(to.as_mut_ptr().cast(), load(from, half)) };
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
                        opaque(_mm256_permute4x64_pd::<0b11_01_10_00>(must_cast(lanes))),
                        column,
                        index * 4,
                    );
                }
            }
        }
        columns
    }

    /// There is no 64-bit multiplication, but the upper half of a product is a sum of three of 32.
    #[inline(always)]
    fn multiply_shift(self, tuples: &[Tuple<u64>; 16], multiplier: u64, shift: u32) -> [u32; 16] {
        let mut results = [0; 16];
        for (half, tuples) in tuples.as_chunks::<8>().0.iter().enumerate() {
            // SAFETY: `self` proves the instruction set.
            let lanes = unsafe {
                let a = _mm256_unpacklo_epi64(load(tuples, 0), load(tuples, 1));
                let b = _mm256_unpacklo_epi64(load(tuples, 2), load(tuples, 3));
                let (a, b) = (self.upper_product(a, multiplier), self.upper_product(b, multiplier));
                let mixed = must_cast(_mm256_shuffle_ps::<0x88>(must_cast(a), must_cast(b)));
                let uppers =
                    _mm256_permutevar8x32_epi32(mixed, must_cast([0, 4, 1, 5, 2, 6, 3, 7]));
                _mm256_srlv_epi32(uppers, _mm256_set1_epi32(shift.wrapping_sub(32) as i32))
            };
            store(lanes, &mut results, 8 * half);
        }
        results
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
