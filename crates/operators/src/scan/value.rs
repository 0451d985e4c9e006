//! The types that a scan can read.

use bytemuck::Pod;

/// A type of column: a signed or unsigned integer of 8, 16, 32 or 64 bits, `f32` or `f64`.
pub trait Value: Pod + PartialOrd + Send + Sync + sealed::Value {}

pub(crate) mod sealed {
    pub trait Value: Copy {
        const MIN: Self;
        const MAX: Self;
        const IS_FLOAT: bool = false;

        /// The bits of the value. Those above its width are unspecified.
        fn bits(self) -> u64;
    }
}

macro_rules! integers {
    ($($type:ty),+) => {$(
        impl Value for $type {}

        impl sealed::Value for $type {
            const MIN: Self = <$type>::MIN;
            const MAX: Self = <$type>::MAX;

            #[inline(always)]
            fn bits(self) -> u64 {
                self as u64
            }
        }
    )+};
}

integers!(u8, u16, u32, u64, i8, i16, i32, i64);

macro_rules! floats {
    ($($type:ty),+) => {$(
        impl Value for $type {}

        impl sealed::Value for $type {
            const MIN: Self = <$type>::NEG_INFINITY;
            const MAX: Self = <$type>::INFINITY;
            const IS_FLOAT: bool = true;

            #[inline(always)]
            fn bits(self) -> u64 {
                self.to_bits().into()
            }
        }
    )+};
}

floats!(f32, f64);
