//! Unroll factors: how many positions a kernel computes before it writes to any of them.

use core::fmt;

/// An unroll factor for which the kernels are compiled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(try_from = "u8", into = "u8"))]
pub struct Factor(u8);

/// Lists the compiled factors, once, for `Factor::ALL` and for `with_factor!`.
macro_rules! compiled_factors {
    ($($factor:literal),+) => {
        impl Factor {
            /// Every compiled factor, in ascending order.
            pub const ALL: &[Self] = &[$(Self($factor)),+];
        }

        /// Evaluates `$call` with the constant `$name` set to a [`Factor`].
        macro_rules! with_factor {
            ($value:expr, $name:ident => $call:expr) => {
                match $crate::Factor::get($value) {
                    $($factor => {
                        const $name: usize = $factor;
                        $call
                    })+
                    _ => unreachable!("a `Factor` is one of `Factor::ALL`"),
                }
            };
        }
    };
}

compiled_factors!(1, 2, 3, 4, 5, 6, 8, 9, 10, 12, 16);
#[allow(clippy::single_component_path_imports, reason = "this gives the macro a path")]
pub(crate) use with_factor;

impl Factor {
    /// No unrolling.
    pub const ONE: Self = Self(1);

    /// Returns the factor, if it is one of [`Factor::ALL`].
    pub fn new(factor: usize) -> Option<Self> {
        Self::ALL.iter().copied().find(|compiled| compiled.get() == factor)
    }

    /// The factor as a number.
    pub const fn get(self) -> usize {
        self.0 as usize
    }
}

impl TryFrom<u8> for Factor {
    type Error = &'static str;

    fn try_from(factor: u8) -> Result<Self, Self::Error> {
        Self::new(factor.into()).ok_or("the kernels are not compiled for this unroll factor")
    }
}

impl From<Factor> for u8 {
    fn from(factor: Factor) -> Self {
        factor.0
    }
}

impl fmt::Display for Factor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The unroll factor of each loop that writes to positions computed from its input.
///
/// An enclave never lets a load pass a store whose address is unknown. A loop that alternates
/// the two therefore runs one row at a time, where a plain processor overlaps dozens. Computing a
/// group of positions first, and only then writing, restores the overlap, for as many rows as fit
/// in registers (Lutsch et al., EDBT 2025, section 4.2).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct Unroll {
    /// Keys per group in the scalar histogram.
    pub histogram: Factor,
    /// Vectors of eight keys per group in the AVX-512 histogram, or `None` for the scalar one.
    pub vector_histogram: Option<Factor>,
    /// Tuples per group in the scatter, and in write combining.
    pub scatter: Factor,
    /// Tuples per group when one worker builds a table or a filter.
    pub build: Factor,
    /// Tuples per group when building a hash table that all workers share.
    #[cfg_attr(feature = "serde", serde(default = "Unroll::default_shared_build"))]
    pub shared_build: Factor,
}

impl Unroll {
    /// The paper's unoptimised loops.
    pub const NONE: Self = Self {
        histogram: Factor::ONE,
        vector_histogram: None,
        scatter: Factor::ONE,
        build: Factor::ONE,
        shared_build: Factor::ONE,
    };

    /// The default: the factors that the paper found best on Ice Lake, but for the shared build.
    /// Its 10 would not fit in the registers beside our latch and our hash.
    pub const ICE_LAKE: Self = Self {
        histogram: Factor(9),
        vector_histogram: Some(Factor(5)),
        scatter: Factor(6),
        build: Factor(4),
        shared_build: Factor(6),
    };

    /// The same factor for every loop.
    pub const fn uniform(factor: Factor) -> Self {
        Self {
            histogram: factor,
            vector_histogram: Some(factor),
            scatter: factor,
            build: factor,
            shared_build: factor,
        }
    }

    #[cfg(feature = "serde")]
    fn default_shared_build() -> Factor {
        Self::ICE_LAKE.shared_build
    }
}

impl Default for Unroll {
    fn default() -> Self {
        Self::ICE_LAKE
    }
}
