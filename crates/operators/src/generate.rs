//! Seeded benchmark data whose answers are known without running an operator.
//!
//! ```
//! use sealstone_operators::generate::{Keys, Workload};
//! use sealstone_operators::Join;
//!
//! let workload = Workload::new(1000, 4000).with_keys(Keys::Sparse).with_seed(7);
//! let (build, probe) = (workload.build::<u32>(), workload.probe());
//! assert_eq!(Join::new(&build, &probe).summary()?, workload.expected());
//! # Ok::<(), sealstone_operators::Error>(())
//! ```

use core::marker::PhantomData;

use crate::join::Summary;
use crate::{Key, Source, Tuple};

/// How the build side's keys are chosen. They are distinct and in random order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Keys {
    /// 1 to the number of rows.
    #[default]
    Dense,
    /// Spread over all bits of the key.
    Sparse,
}

/// A foreign-key join: each probe row has the key of one build row, chosen uniformly.
///
/// Payloads are row numbers. Every row is a function of the seed and its number alone, so the
/// sides are [`Source`]s that give the same rows on any number of threads.
#[derive(Clone, Copy, Debug)]
pub struct Workload {
    build_rows: u32,
    probe_rows: u32,
    keys: Keys,
    seed: u64,
}

impl Workload {
    /// TEEBench's smaller dataset: 10 MiB and 40 MiB with 32-bit keys.
    pub const CACHE_FIT: Self = Self::new(1_310_720, 5_242_880);
    /// TEEBench's larger dataset: 100 MiB and 400 MiB with 32-bit keys.
    pub const CACHE_EXCEED: Self = Self::new(13_107_200, 52_428_800);

    /// A workload of these sizes, with dense keys and seed 0.
    pub const fn new(build_rows: u32, probe_rows: u32) -> Self {
        Self { build_rows, probe_rows, keys: Keys::Dense, seed: 0 }
    }

    /// Uses these keys.
    #[must_use]
    pub const fn with_keys(self, keys: Keys) -> Self {
        Self { keys, ..self }
    }

    /// Uses this seed.
    #[must_use]
    pub const fn with_seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// The side with the primary keys.
    pub fn build<K: Key>(self) -> impl Source<Item = Tuple<K>> {
        Side::new(self, self.build_rows, |_, row| row)
    }

    /// The side with the foreign keys.
    pub fn probe<K: Key>(self) -> impl Source<Item = Tuple<K>> {
        Side::new(self, self.probe_rows, Self::partner)
    }

    /// What an inner join of the build side (left) with the probe side (right) must give.
    pub fn expected(&self) -> Summary {
        let matching_rows = if self.build_rows == 0 { 0 } else { self.probe_rows.into() };
        (0..matching_rows).map(|row| Summary::of_row(self.partner(row), Some(row))).sum()
    }

    /// The build row that `probe_row` refers to.
    fn partner(&self, probe_row: u64) -> u64 {
        ((u128::from(random(!self.seed, probe_row)) * u128::from(self.build_rows)) >> 64) as u64
    }

    fn key<K: Key>(&self, build_row: u64) -> K {
        K::truncate(match self.keys {
            Keys::Sparse => permute(self.seed, K::BITS, build_row),
            Keys::Dense => shuffle(self.seed, u64::from(self.build_rows).max(1), build_row) + 1,
        })
    }
}

struct Side<K, F> {
    workload: Workload,
    rows: u32,
    build_row_of: F,
    key: PhantomData<K>,
}

impl<K, F: Fn(&Workload, u64) -> u64> Side<K, F> {
    fn new(workload: Workload, rows: u32, build_row_of: F) -> Self {
        Self { workload, rows, build_row_of, key: PhantomData }
    }
}

impl<K: Key, F: Fn(&Workload, u64) -> u64 + Sync> Source for Side<K, F> {
    type Item = Tuple<K>;

    fn rows(&self) -> usize {
        self.rows as usize
    }

    fn read(&self, start: usize, block: &mut [Tuple<K>]) {
        for (tuple, row) in block.iter_mut().zip(start as u64..) {
            let key = self.workload.key((self.build_row_of)(&self.workload, row));
            *tuple = Tuple { key, payload: K::truncate(row) };
        }
    }
}

/// A column of uniformly random 64-bit words, which can be cast to any narrower integer.
#[derive(Clone, Copy, Debug)]
pub struct RandomWords {
    /// The number of words.
    pub rows: usize,
    /// Chooses the words.
    pub seed: u64,
}

impl Source for RandomWords {
    type Item = u64;

    fn rows(&self) -> usize {
        self.rows
    }

    fn read(&self, start: usize, block: &mut [u64]) {
        block.iter_mut().zip(start as u64..).for_each(|(word, row)| *word = random(self.seed, row));
    }
}

/// Value number `index` of the SplitMix64 generator started at a scrambled `seed`.
#[inline]
fn random(seed: u64, index: u64) -> u64 {
    let mix = |mut z: u64| {
        z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        z ^ (z >> 31)
    };
    mix(mix(seed).wrapping_add(index.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15)))
}

/// A random permutation of the numbers of `bits` bits, 2 to 64: a Feistel network.
#[inline]
fn permute(seed: u64, bits: u32, value: u64) -> u64 {
    let low_bits = bits / 2;
    let (low_mask, high_mask) = ((1 << low_bits) - 1, (1 << (bits - low_bits)) - 1);
    let (mut low, mut high) = (value & low_mask, value >> low_bits);
    for round in [0, 2] {
        high ^= random(seed, low << 2 | round) & high_mask;
        low ^= random(seed, high << 2 | (round + 1)) & low_mask;
    }
    high << low_bits | low
}

/// A random permutation of `0..len`: walks a wider permutation's cycle until it is back in range.
#[inline]
fn shuffle(seed: u64, len: u64, mut value: u64) -> u64 {
    let bits = len.next_power_of_two().ilog2().max(2);
    loop {
        value = permute(seed, bits, value);
        if value < len {
            return value;
        }
    }
}
