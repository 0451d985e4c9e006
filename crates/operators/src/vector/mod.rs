//! The vector operations over which kernels are written once for every instruction set.
//!
//! Most work on a group of 64 values and a mask with one bit per value, whatever the width of the
//! values or of the registers.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod portable;

use crate::scan::Value;
use crate::{Key, Tuple};
pub(crate) use portable::Portable;
#[cfg(target_arch = "x86_64")]
pub(crate) use {avx2::Avx2, avx512::Avx512};

/// What unpacking 64 values may read: they take up to 256 bytes.
pub(crate) const PACKED_WINDOW: usize = 256;

/// An instruction set. A value of an implementing type proves that it is available.
pub(crate) trait Vector: Copy {
    /// Eight words in registers. Each must be the bits of a positive, normal `f64`.
    type Words: Copy;

    /// Calls `kernel`, compiled for this instruction set as far as it is inlined.
    fn enable<R>(self, kernel: impl FnOnce() -> R) -> R;

    /// Sets bit `i` if `low <= values[i] <= high`. `low` must not be the greater.
    fn between<T: Value>(self, values: &[T; 64], low: T, high: T) -> u64;

    /// Sets bit `i` if `keys[i] == key`.
    fn find<K: Key>(self, keys: &[K; 8], key: K) -> u8;

    /// The keys and the payloads of eight tuples.
    fn unzip<K: Key>(self, tuples: &[Tuple<K>; 8]) -> [[K; 8]; 2];

    /// How many of `keys` are less than `key`.
    fn rank<K: Key>(self, keys: &[K; 16], key: K) -> usize;

    /// The first 64 values of `bits` bits each, 1 to 32.
    fn unpack(self, bytes: &[u8; PACKED_WINDOW], bits: usize) -> [u32; 64];

    /// The same from the start of any `bytes`. Missing ones count as zeros.
    #[inline(always)]
    fn unpack_first(self, bytes: &[u8], bits: usize) -> [u32; 64] {
        let mut padded;
        let window = match bytes.first_chunk() {
            Some(window) => window,
            None => {
                padded = [0; PACKED_WINDOW];
                padded[..bytes.len()].copy_from_slice(bytes);
                &padded
            }
        };
        self.unpack(window, bits)
    }

    fn load_words(self, words: &[u64; 8]) -> Self::Words;

    fn store_words(self, words: Self::Words) -> [u64; 8];

    fn reverse(self, words: Self::Words) -> Self::Words;

    /// The lesser and the greater word of each lane.
    fn min_max(self, a: Self::Words, b: Self::Words) -> (Self::Words, Self::Words);

    /// One layer of a sorting network: puts the words of lanes `i` and `i ^ PARTNER` in order.
    /// `PARTNER` is 1, 2, 3, 4 or 7.
    fn exchange<const PARTNER: usize>(self, words: Self::Words) -> Self::Words;

    /// Moves the values that `mask` selects to the front of `to`, and anything to the rest.
    fn compress<K: Key>(self, mask: u64, values: &[K; 64], to: &mut [K; 64]);

    /// Like [`compress`](Self::compress), for eight values.
    fn compress_eight<K: Key>(self, mask: u8, values: &[K; 8], to: &mut [K; 8]);

    /// Writes `first` plus the position of each set bit to the front of `to`, and anything to the
    /// rest.
    fn positions(self, mask: u64, first: u32, to: &mut [u32; 64]);
}

/// Evaluates `$kernel` with `$vector` bound to the [`Vector`] that an `Isa` proves.
///
/// Whatever the kernel calls in its loops must be `#[inline(always)]`, or it is compiled for the
/// baseline processor.
macro_rules! vectorise {
    ($isa:expr, |$vector:pat_param| $kernel:expr) => {{
        let isa: $crate::Isa = $isa;
        macro_rules! run {
            ($proof:expr) => {{
                let proof = $proof;
                let $vector = proof;
                $crate::vector::Vector::enable(
                    proof,
                    #[inline(always)]
                    || $kernel,
                )
            }};
        }
        match isa {
            #[cfg(target_arch = "x86_64")]
            _ if let Some(avx512) = $crate::vector::Avx512::new(isa) => run!(avx512),
            #[cfg(target_arch = "x86_64")]
            _ if let Some(avx2) = $crate::vector::Avx2::new(isa) => run!(avx2),
            _ => run!($crate::vector::Portable),
        }
    }};
}

pub(crate) use vectorise;

/// Calls a scalar `kernel`, compiled with BMI2 if `isa` has it, which shifts by a variable in one
/// step. Unlike [`vectorise`], this makes no third copy for AVX-512.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
pub(crate) fn with_bit_instructions<R>(isa: crate::Isa, kernel: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    if let Some(avx2) = Avx2::new(isa) {
        return avx2.enable(kernel);
    }
    kernel()
}

/// The mask of the first `count` values, or of all 64.
#[inline(always)]
pub(crate) fn first_bits(count: usize) -> u64 {
    if count < 64 { (1 << count) - 1 } else { u64::MAX }
}

/// The positions of the set bits, in ascending order.
#[inline(always)]
pub(crate) fn ones(mut mask: u64) -> impl Iterator<Item = usize> {
    core::iter::from_fn(move || {
        let position = (mask != 0).then(|| mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        position
    })
}

/// Fills `to` with `first` plus the positions of the lowest set bits, then with anything.
#[inline(always)]
pub(crate) fn lowest_bits(mut mask: u64, first: u32, to: &mut [u32]) {
    for position in to {
        *position = first.wrapping_add(mask.trailing_zeros());
        mask &= mask.wrapping_sub(1);
    }
}

/// Register number `index` of `values`.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
pub(crate) fn load<V: bytemuck::Pod, T: bytemuck::Pod>(values: &[T], index: usize) -> V {
    let bytes: &[u8] = bytemuck::must_cast_slice(values);
    bytemuck::pod_read_unaligned(&bytes[index * size_of::<V>()..][..size_of::<V>()])
}

/// Writes a register to `to`, from value number `start` on.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
pub(crate) fn store<V: bytemuck::Pod, T: bytemuck::Pod>(lanes: V, to: &mut [T], start: usize) {
    let bytes: &mut [u8] = bytemuck::must_cast_slice_mut(&mut to[start..]);
    bytes[..size_of::<V>()].copy_from_slice(bytemuck::bytes_of(&lanes));
}
