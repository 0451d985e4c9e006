//! Maps keys to bins by some bits of their hash.

use core::marker::PhantomData;

use crate::register::each;
use crate::vector::{Locate, Vector};
use crate::{Key, Tuple};

/// A field of bits in the hash of a key.
///
/// The paper takes the low bits of the key itself, which puts all multiples of 65,536 in one
/// partition. One multiplication avoids that, and replaces the mask: shifting the multiplier left
/// drops the bits that an earlier pass has used.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Radix<K> {
    multiplier: u64,
    shift: u32,
    bits: u32,
    key: PhantomData<K>,
}

impl<K: Key> Radix<K> {
    /// The `bits` bits of the hash that follow its first `used_bits`, or its last ones if there are
    /// not that many left.
    pub(crate) fn new(used_bits: u32, bits: u32) -> Self {
        assert!(bits < 32);
        let used_bits = used_bits.min(K::BITS - bits.max(1));
        let (multiplier, shift) =
            if bits == 0 { (0, K::BITS - 1) } else { (K::MULTIPLIER << used_bits, K::BITS - bits) };
        Self { multiplier, shift, bits, key: PhantomData }
    }

    /// The lowest `bits` bits of the key itself. Dense keys stay dense in the bits above them.
    pub(crate) fn low_bits(bits: u32) -> Self {
        assert!((1..32).contains(&bits));
        let shift = K::BITS - bits;
        Self { multiplier: 1 << shift, shift, bits, key: PhantomData }
    }

    pub(crate) fn fanout(self) -> usize {
        1 << self.bits
    }

    /// A key that is not in bin 0, where key 0 always is. There must be at least two bins.
    pub(crate) fn key_outside_bin_0(self) -> K {
        // This moves the multiplier's lowest set bit to the top of the hash.
        K::truncate(1 << (K::BITS - 1 - self.multiplier.trailing_zeros()))
    }

    /// The bin of `key`, always below [`fanout`](Self::fanout).
    #[inline(always)]
    pub(crate) fn bin(self, key: K) -> usize {
        if K::BITS == 32 {
            ((key.into() as u32).wrapping_mul(self.multiplier as u32) >> self.shift) as usize
        } else {
            (key.into().wrapping_mul(self.multiplier) >> self.shift) as usize
        }
    }

    /// The bins of eight tuples, as 16-bit lanes that have been computed by this point.
    #[cfg(target_arch = "x86_64")]
    #[inline(always)]
    pub(super) fn bins(
        self,
        _proof: crate::vector::Avx512,
        tuples: &[Tuple<K>; 8],
    ) -> core::arch::x86_64::__m128i {
        use core::arch::x86_64::*;

        use crate::vector::load;

        // SAFETY: `_proof` proves the instruction set.
        crate::register::computed_vector(unsafe {
            let multiplier = _mm512_set1_epi64(self.multiplier as i64);
            // Each 64-bit lane gets a hash in its low `K::BITS` bits, and then a bin.
            _mm512_cvtepi64_epi16(if K::BITS == 32 {
                let hashes = _mm512_mullo_epi32(load(tuples, 0), multiplier);
                _mm512_srlv_epi32(hashes, _mm512_set1_epi32(self.shift as i32))
            } else {
                let even_lanes = _mm512_setr_epi64(0, 2, 4, 6, 8, 10, 12, 14);
                let keys = _mm512_permutex2var_epi64(load(tuples, 0), even_lanes, load(tuples, 1));
                let hashes = _mm512_mullo_epi64(keys, multiplier);
                _mm512_srlv_epi64(hashes, _mm512_set1_epi64(self.shift.into()))
            })
        })
    }
}

impl<K: Key> Locate<K> for Radix<K> {
    #[inline(always)]
    fn position(self, key: K) -> u32 {
        self.bin(key) as u32
    }

    #[inline(always)]
    fn positions(self, vector: impl Vector, tuples: &[Tuple<K>; 16]) -> [u32; 16] {
        if K::BITS == 64 {
            return vector.multiply_shift(bytemuck::cast_ref(tuples), self.multiplier, self.shift);
        }
        let [keys, _] = vector.unzip_sixteen(tuples);
        each(&keys, |&key| self.position(key))
    }
}

#[cfg(test)]
mod tests {
    use alloc::vec;

    use super::*;

    /// The number of pairs that share a bin, relative to what random keys would give.
    fn crowding<K: Key>(radix: Radix<K>, keys: impl Iterator<Item = K>) -> f64 {
        let mut counts = vec![0.0_f64; radix.fanout()];
        keys.for_each(|key| counts[radix.bin(key)] += 1.0);
        let keys: f64 = counts.iter().sum();
        let random = keys + keys * (keys - 1.0) / radix.fanout() as f64;
        counts.iter().map(|count| count * count).sum::<f64>() / random
    }

    fn check_steps<K: Key>() {
        let steps = (0..K::BITS - 15).map(|bit| 1 << bit).chain([10, 100, 1000, 10_000]);
        for (step, count) in steps.flat_map(|step| [(step, 5_000), (step, 65_536)]) {
            let keys = (0..count).map(|index: u64| K::truncate(index * step));
            let partitions = Radix::<K>::new(0, 3);
            assert!(crowding(partitions, keys.clone()) < 1.01, "partitions, step {step}");

            let first_partition = keys.filter(|&key| partitions.bin(key) == 0);
            let buckets = Radix::<K>::new(3, (count / 8).ilog2() + 2);
            let crowding = crowding(buckets, first_partition);
            let bound = if step == 65_536 { 1.25 } else { 2.0 };
            assert!(crowding < bound, "buckets, step {step}, {count} keys: {crowding}");
        }
    }

    #[test]
    fn keys_in_regular_steps_spread_about_as_evenly_as_random_ones() {
        check_steps::<u32>();
        check_steps::<u64>();
    }
}
