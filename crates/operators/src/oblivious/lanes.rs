//! The vector operations of the oblivious kernels: on eight words, and none with a branch.

use super::Choice;
use crate::register::each;
use crate::vector::Portable;

pub(super) type Eight = [u64; 8];

pub(super) const LANES: [usize; 8] = [0, 1, 2, 3, 4, 5, 6, 7];

pub(super) trait Lanes: Copy {
    type Register: Copy + bytemuck::Pod;
    /// A truth value for each lane.
    type Mask: Copy;

    #[inline(always)]
    fn load(self, words: &Eight) -> Self::Register {
        bytemuck::must_cast(*words)
    }

    #[inline(always)]
    fn store(self, words: Self::Register) -> Eight {
        bytemuck::must_cast(words)
    }

    /// Eight of the sixteen words, from `start` on. If that is a constant, this is a few shuffles.
    #[inline(always)]
    fn window(self, low: &Eight, high: &Eight, start: usize) -> Self::Register {
        let both: [u64; 16] = bytemuck::must_cast([self.load(low), self.load(high)]);
        self.load(&each(&LANES, |lane| both[start + lane]))
    }

    fn less(self, a: Self::Register, b: Self::Register) -> Self::Mask;

    /// Whether `a < b`, or else `a == b` and `tie` holds.
    fn less_or(self, a: Self::Register, b: Self::Register, tie: Self::Mask) -> Self::Mask;

    /// Whether those of each word's bits that `chosen` has are `pattern`.
    fn has_bits(self, words: Self::Register, chosen: u64, pattern: u64) -> Self::Mask;

    fn select(self, mask: Self::Mask, yes: Self::Register, no: Self::Register) -> Self::Register;

    /// Gives lane `i` the word of lane `i ^ PARTNER`, which is 1, 2, 3, 4 or 7.
    fn partners<const PARTNER: usize>(self, words: Self::Register) -> Self::Register;

    /// Takes the lower lane of each pair of partners from `lower`, and the other from `upper`.
    fn interleave<const PARTNER: usize>(
        self,
        lower: Self::Register,
        upper: Self::Register,
    ) -> Self::Register;
}

impl Lanes for Portable {
    type Register = Eight;
    type Mask = [Choice; 8];

    #[inline(always)]
    fn less(self, a: Eight, b: Eight) -> [Choice; 8] {
        each(&LANES, |&lane| Choice::less(a[lane], b[lane]))
    }

    #[inline(always)]
    fn less_or(self, a: Eight, b: Eight, tie: [Choice; 8]) -> [Choice; 8] {
        each(&LANES, |&lane| {
            Choice::less(a[lane], b[lane]) | Choice::equal(a[lane], b[lane]) & tie[lane]
        })
    }

    #[inline(always)]
    fn has_bits(self, words: Eight, chosen: u64, pattern: u64) -> [Choice; 8] {
        each(&words, |word| Choice::equal(word & chosen, pattern))
    }

    #[inline(always)]
    fn select(self, mask: [Choice; 8], yes: Eight, no: Eight) -> Eight {
        each(&LANES, |&lane| mask[lane].select(yes[lane], no[lane]))
    }

    #[inline(always)]
    fn partners<const PARTNER: usize>(self, words: Eight) -> Eight {
        each(&LANES, |&lane| words[lane ^ PARTNER])
    }

    #[inline(always)]
    fn interleave<const PARTNER: usize>(self, lower: Eight, upper: Eight) -> Eight {
        each(&LANES, |&lane| if lane < lane ^ PARTNER { lower[lane] } else { upper[lane] })
    }
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use core::arch::x86_64::*;

    use bytemuck::must_cast;

    use super::{LANES, Lanes, each};
    use crate::vector::{Avx2, Avx512};

    impl Lanes for Avx512 {
        type Register = __m512i;
        type Mask = __mmask8;

        #[inline(always)]
        fn less(self, a: __m512i, b: __m512i) -> u8 {
            // SAFETY: `self` proves the instruction set.
            unsafe { _mm512_cmplt_epu64_mask(a, b) }
        }

        #[inline(always)]
        fn less_or(self, a: __m512i, b: __m512i, tie: u8) -> u8 {
            // SAFETY: `self` proves the instruction set.
            self.less(a, b) | unsafe { _mm512_mask_cmpeq_epu64_mask(tie, a, b) }
        }

        #[inline(always)]
        fn has_bits(self, words: __m512i, chosen: u64, pattern: u64) -> u8 {
            let [chosen, pattern] = [must_cast([chosen; 8]), must_cast([pattern; 8])];
            // SAFETY: `self` proves the instruction set.
            unsafe { _mm512_cmpeq_epu64_mask(_mm512_and_si512(words, chosen), pattern) }
        }

        #[inline(always)]
        fn select(self, mask: u8, yes: __m512i, no: __m512i) -> __m512i {
            // SAFETY: `self` proves the instruction set.
            unsafe { blend(mask, yes, no) }
        }

        #[inline(always)]
        fn partners<const PARTNER: usize>(self, words: __m512i) -> __m512i {
            // SAFETY: `self` proves the instruction set.
            unsafe {
                _mm512_permutexvar_epi64(must_cast(each(&LANES, |lane| lane ^ PARTNER)), words)
            }
        }

        #[inline(always)]
        fn interleave<const PARTNER: usize>(self, lower: __m512i, upper: __m512i) -> __m512i {
            // SAFETY: `self` proves the instruction set.
            unsafe {
                _mm512_mask_blend_epi64([0xaa, 0xcc, 0xf0][PARTNER.ilog2() as usize], lower, upper)
            }
        }
    }

    /// In assembly, or the compiler would mask the load or the store, which may then skip a cache line.
    #[target_feature(enable = "avx512f")]
    #[inline]
    fn blend(mask: u8, yes: __m512i, no: __m512i) -> __m512i {
        let chosen;
        // SAFETY: the instruction only computes a register.
        unsafe {
            core::arch::asm!(
                "vpblendmq {} {{{}}}, {}, {}",
                lateout(zmm_reg) chosen,
                in(kreg) mask,
                in(zmm_reg) no,
                in(zmm_reg) yes,
                options(pure, nomem, nostack, preserves_flags),
            );
        }
        chosen
    }

    /// Evaluates an intrinsic on each half of eight words.
    macro_rules! halves {
        ($half:ident => $value:expr) => {
            // SAFETY: only methods of `Avx2` use this, and `self` proves the instruction set.
            unsafe {
                [
                    {
                        let $half = 0;
                        $value
                    },
                    {
                        let $half = 1;
                        $value
                    },
                ]
            }
        };
    }

    impl Lanes for Avx2 {
        type Register = [__m256i; 2];
        type Mask = [__m256i; 2];

        /// AVX2 compares only signed words.
        #[inline(always)]
        fn less(self, a: Self::Register, b: Self::Register) -> Self::Mask {
            let sign = must_cast([i64::MIN; 4]);
            halves!(at => _mm256_cmpgt_epi64(_mm256_xor_si256(b[at], sign), _mm256_xor_si256(a[at], sign)))
        }

        #[inline(always)]
        fn less_or(self, a: Self::Register, b: Self::Register, tie: Self::Mask) -> Self::Mask {
            let less = self.less(a, b);
            halves!(at => _mm256_or_si256(less[at], _mm256_and_si256(_mm256_cmpeq_epi64(a[at], b[at]), tie[at])))
        }

        #[inline(always)]
        fn has_bits(self, words: Self::Register, chosen: u64, pattern: u64) -> Self::Mask {
            let [chosen, pattern] = [must_cast([chosen; 4]), must_cast([pattern; 4])];
            halves!(at => _mm256_cmpeq_epi64(_mm256_and_si256(words[at], chosen), pattern))
        }

        #[inline(always)]
        fn select(
            self,
            mask: Self::Mask,
            yes: Self::Register,
            no: Self::Register,
        ) -> Self::Register {
            halves!(at => _mm256_blendv_epi8(no[at], yes[at], mask[at]))
        }

        #[inline(always)]
        fn partners<const PARTNER: usize>(self, words: Self::Register) -> Self::Register {
            let words = if PARTNER < 4 { words } else { [words[1], words[0]] };
            halves!(at => match PARTNER % 4 {
                0 => words[at],
                1 => _mm256_shuffle_epi32::<0b01_00_11_10>(words[at]),
                2 => _mm256_permute2x128_si256::<1>(words[at], words[at]),
                _ => _mm256_permute4x64_epi64::<0b00_01_10_11>(words[at]),
            })
        }

        #[inline(always)]
        fn interleave<const PARTNER: usize>(
            self,
            lower: Self::Register,
            upper: Self::Register,
        ) -> Self::Register {
            halves!(at => match PARTNER {
                1 => _mm256_blend_epi32::<0b1100_1100>(lower[at], upper[at]),
                2 | 3 => _mm256_blend_epi32::<0b1111_0000>(lower[at], upper[at]),
                _ => [lower[0], upper[1]][at],
            })
        }
    }
}
