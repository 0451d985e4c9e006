//! Instruction sets, and proof that the processor has one.

use core::fmt;

/// An instruction set that the kernels are written for. All give identical results.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub enum InstructionSet {
    /// Plain Rust, for any processor.
    Portable,
    /// AVX2, BMI1, BMI2 and POPCNT: Haswell, Zen and later.
    Avx2,
    /// The above and AVX-512 F, BW, DQ and VL: Skylake-SP, Zen 4 and later.
    Avx512,
}

impl InstructionSet {
    /// Every instruction set, fastest first.
    pub const ALL: &[Self] = &[Self::Avx512, Self::Avx2, Self::Portable];

    /// The name on the command line and in reports.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Portable => "portable",
            Self::Avx2 => "avx2",
            Self::Avx512 => "avx512",
        }
    }

    #[cfg(target_arch = "x86_64")]
    fn is_available(self) -> bool {
        #[cfg(feature = "std")]
        macro_rules! has {
            ($($feature:tt),+) => { $(std::is_x86_feature_detected!($feature))&&+ };
        }
        #[cfg(not(feature = "std"))]
        macro_rules! has {
            ($($feature:tt),+) => { cfg!(all($(target_feature = $feature),+)) };
        }
        match self {
            Self::Portable => true,
            Self::Avx2 => has!("avx2", "bmi1", "bmi2", "popcnt"),
            Self::Avx512 => {
                Self::Avx2.is_available() && has!("avx512f", "avx512bw", "avx512dq", "avx512vl")
            }
        }
    }

    #[cfg(not(target_arch = "x86_64"))]
    fn is_available(self) -> bool {
        self == Self::Portable
    }
}

impl fmt::Display for InstructionSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// Proof that the processor has an [`InstructionSet`]. Owning one makes its kernels safe to call.
///
/// With the `std` feature the proof comes from the processor. Without it, it comes from the
/// target features of the build, or from the caller through [`Isa::new_unchecked`].
///
/// ```
/// use sealstone_operators::{InstructionSet, Isa};
///
/// assert_eq!(Isa::new(InstructionSet::Portable), Some(Isa::PORTABLE));
/// println!("kernels will use {}", Isa::best().instruction_set());
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Isa(InstructionSet);

impl Isa {
    /// Plain Rust, which needs no proof.
    pub const PORTABLE: Self = Self(InstructionSet::Portable);

    /// Returns the proof for `set`, if it is known to be available.
    pub fn new(set: InstructionSet) -> Option<Self> {
        set.is_available().then_some(Self(set))
    }

    /// Takes the caller's word for `set`, as code in an enclave must: `cpuid` faults there.
    ///
    /// # Safety
    ///
    /// The processor and the operating system must support `set`.
    pub const unsafe fn new_unchecked(set: InstructionSet) -> Self {
        Self(set)
    }

    /// Every instruction set known to be available, fastest first.
    pub fn available() -> impl Iterator<Item = Self> {
        InstructionSet::ALL.iter().copied().filter_map(Self::new)
    }

    /// The fastest instruction set known to be available.
    pub fn best() -> Self {
        Self::available().next().unwrap_or(Self::PORTABLE)
    }

    /// The instruction set that this value proves.
    pub const fn instruction_set(self) -> InstructionSet {
        self.0
    }

    /// Calls `kernel`, which the compiler may vectorise for this set as far as it is inlined.
    #[inline(always)]
    pub fn enable<R>(self, kernel: impl FnOnce() -> R) -> R {
        crate::vector::vectorise!(self, |_| kernel())
    }
}
