//! The vector operations over which kernels are written once for every instruction set.
//!
//! Most work on a group of 64 values and a mask with one bit per value, whatever the width of the
//! values or of the registers.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod portable;

use crate::register::{Held, computed, each};
use crate::scan::Value;
use crate::streaming::LINE_BYTES;
use crate::{Key, Tuple};
pub(crate) use portable::Portable;
#[cfg(target_arch = "x86_64")]
pub(crate) use {avx2::Avx2, avx512::Avx512};

/// What unpacking 64 values may read: they take up to 256 bytes.
pub(crate) const PACKED_WINDOW: usize = 256;

/// The tuples in a [`Bucket`].
pub(crate) const BUCKET_SLOTS: usize = 4;

/// A bucket of a hash table: half a cache line with 32-bit keys.
pub(crate) type Bucket<K> = [Tuple<K>; BUCKET_SLOTS];

/// What [`Vector::search`] has found, with a bit for each key.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Found {
    /// The key is in its bucket at least once.
    pub(crate) once: u16,
    /// It is there more than once.
    pub(crate) again: u16,
    /// The first key of its bucket is 0.
    pub(crate) open: u16,
}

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

    /// Looks for `keys[i]` in `bucket(i)`. `payloads[i]` becomes its payload if it is there exactly
    /// once, and otherwise anything.
    ///
    /// The buckets are transposed, so that each register holds one slot of many, and every lane
    /// makes its own search. That needs no gather instruction, which microcode against Downfall has
    /// made slower than plain loads on the first SGXv2 servers.
    fn search<'a, K: Key>(
        self,
        bucket: impl Fn(usize) -> &'a Bucket<K>,
        keys: &[K; 16],
        payloads: &mut [K; 16],
    ) -> Found;

    /// Moves the first tuple of `bucket` to `displaced` and the others up, and puts `tuple` last.
    fn shift_in<K: Key>(self, bucket: &mut Bucket<K>, tuple: Held<K>, displaced: &mut Tuple<K>);

    /// Copies a cache line to memory, past the cache.
    ///
    /// # Safety
    ///
    /// `to` must start on a line, and must not be touched until this thread has fenced its stores.
    unsafe fn stream(self, from: &[u8; LINE_BYTES], to: &mut [u8; LINE_BYTES]);

    /// The keys and the payloads of eight tuples.
    fn unzip<K: Key>(self, tuples: &[Tuple<K>; 8]) -> [[K; 8]; 2];

    /// The same for sixteen.
    #[inline(always)]
    fn unzip_sixteen<K: Key>(self, tuples: &[Tuple<K>; 16]) -> [[K; 16]; 2] {
        let mut columns = [[K::zeroed(); 16]; 2];
        for (half, tuples) in tuples.as_chunks::<8>().0.iter().enumerate() {
            for (column, values) in columns.iter_mut().zip(self.unzip(tuples)) {
                column.as_chunks_mut().0[half] = values;
            }
        }
        columns
    }

    /// The product of each tuple's 64-bit key and `multiplier`, shifted right by 32 to 63 bits.
    #[inline(always)]
    fn multiply_shift(self, tuples: &[Tuple<u64>; 16], multiplier: u64, shift: u32) -> [u32; 16] {
        each(tuples, |tuple| {
            computed((tuple.key.wrapping_mul(multiplier) >> shift) as usize) as u32
        })
    }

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

/// A function from keys to positions in a table, which can be computed for sixteen at once.
pub(crate) trait Locate<K: Key>: Copy {
    fn position(self, key: K) -> u32;

    #[inline(always)]
    fn positions(self, vector: impl Vector, tuples: &[Tuple<K>; 16]) -> [u32; 16] {
        // Compilers vectorise arithmetic on narrow keys only.
        if K::BITS == 32 {
            let [keys, _] = vector.unzip_sixteen(tuples);
            each(&keys, |&key| self.position(key))
        } else {
            each(tuples, |tuple| self.position(tuple.key))
        }
    }

    /// Writes the position of each tuple to the front of `to`.
    #[inline(always)]
    fn locate(self, vector: impl Vector, tuples: &[Tuple<K>], to: &mut [u32]) {
        let (groups, rest) = tuples.as_chunks::<16>();
        let (to_groups, to_rest) = to[..tuples.len()].as_chunks_mut::<16>();
        for (group, to) in groups.iter().zip(to_groups) {
            *to = self.positions(vector, group);
        }
        for (tuple, to) in rest.iter().zip(to_rest) {
            // `computed` saves vectorising a loop that is this short.
            *to = computed(self.position(tuple.key) as usize) as u32;
        }
    }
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

/// Writes `first` plus the position of each set bit to the front of `to`, and returns their number.
///
/// # Panics
///
/// Unless `to` has 64 values to spare after those of all words but the last.
#[inline(always)]
pub(crate) fn positions(vector: impl Vector, words: &[u64], first: u32, to: &mut [u32]) -> usize {
    const FEW: usize = 4;
    let (mut row, mut len) = (first, 0);
    for &word in words {
        let count = word.count_ones() as usize;
        match to[len..].first_chunk_mut().expect("there is room for a word") {
            room if count <= FEW => lowest_bits(word, row, &mut room[..FEW]),
            room => vector.positions(word, row, room),
        }
        (row, len) = (row.wrapping_add(64), len + count);
    }
    len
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
