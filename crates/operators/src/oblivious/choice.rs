//! A secret truth value.

use core::ops::{BitAnd, BitOr, Not};

/// A truth value on which nothing branches: a word of ones or of zeros, which the compiler is kept
/// from knowing for one.
///
/// ```
/// use sealstone_operators::oblivious::Choice;
///
/// let (mut a, mut b) = (9, 4);
/// Choice::less(b, a).swap(&mut a, &mut b);
/// assert_eq!([a, b, Choice::equal(a, 4).select(1, 2)], [4, 9, 1]);
/// ```
#[derive(Clone, Copy)]
pub struct Choice(u64);

impl Choice {
    /// Never holds.
    pub const NO: Self = Self(0);

    /// Whether the lowest bit of `word` is set.
    #[inline(always)]
    pub fn of_bit(word: u64) -> Self {
        Self(opaque((word & 1).wrapping_neg()))
    }

    /// Whether `a == b`.
    #[inline(always)]
    pub fn equal(a: u64, b: u64) -> Self {
        Self::of_bit((a == b).into())
    }

    /// Whether `a < b`.
    #[inline(always)]
    pub fn less(a: u64, b: u64) -> Self {
        Self::of_bit((a < b).into())
    }

    /// 1 if it holds, and otherwise 0.
    #[inline(always)]
    pub fn bit(self) -> u64 {
        self.0 & 1
    }

    /// `word` if it holds, and otherwise 0.
    #[inline(always)]
    pub fn keep(self, word: u64) -> u64 {
        self.0 & word
    }

    /// `yes` if it holds, and otherwise `no`.
    #[inline(always)]
    pub fn select(self, yes: u64, no: u64) -> u64 {
        no ^ self.keep(yes ^ no)
    }

    /// Exchanges the words if it holds, and writes both in any case.
    #[inline(always)]
    pub fn swap(self, a: &mut u64, b: &mut u64) {
        (*a, *b) = (self.select(*b, *a), self.select(*a, *b));
    }

    /// Makes it public, as [`reveal`] does.
    #[inline]
    pub fn reveal(self) -> bool {
        reveal(self.0) != 0
    }
}

impl Not for Choice {
    type Output = Self;

    #[inline(always)]
    fn not(self) -> Self {
        Self(!self.0)
    }
}

impl BitAnd for Choice {
    type Output = Self;

    #[inline(always)]
    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl BitOr for Choice {
    type Output = Self;

    #[inline(always)]
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

#[inline(always)]
fn opaque(word: u64) -> u64 {
    if cfg!(target_arch = "x86_64") {
        crate::register::computed_word(word)
    } else {
        core::hint::black_box(word)
    }
}

/// Returns `secret`, on which branches and addresses may depend from here on.
///
/// Under Valgrind it tells Memcheck that the value is defined. So a run whose secrets are marked as
/// undefined reports every other use of them.
#[inline]
pub fn reveal(secret: u64) -> u64 {
    #[cfg(target_arch = "x86_64")]
    {
        const MAKE_DEFINED: usize = 0x4d43_0002;
        let mut word = secret;
        let request =
            [MAKE_DEFINED, (&raw mut word).expose_provenance(), size_of::<u64>(), 0, 0, 0];
        // SAFETY: the rotations add up to two whole turns, so a processor changes only the flags.
        unsafe {
            core::arch::asm!(
                "rol rdi, 3; rol rdi, 13; rol rdi, 61; rol rdi, 51; xchg rbx, rbx",
                in("rax") request.as_ptr(),
                inout("rdx") 0_usize => _,
                options(nostack),
            );
        }
        word
    }
    #[cfg(not(target_arch = "x86_64"))]
    secret
}
