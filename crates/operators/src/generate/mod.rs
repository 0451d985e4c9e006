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

pub(crate) mod random;
mod zipf;

use core::marker::PhantomData;

use crate::join::Summary;
use crate::{Key, Source, Tuple};
use random::{below, permute, random, shuffle};
use zipf::Zipf;

/// How the build side's keys are chosen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Keys {
    /// 1 to the number of distinct keys.
    #[default]
    Dense,
    /// Spread over all bits of the key.
    Sparse,
}

/// The two sides of a join. By default the build keys are distinct and in random order, and each
/// probe row has one of them, chosen uniformly.
///
/// Payloads are row numbers. Every row is a function of the seed and its number alone, so the
/// sides are [`Source`]s that give the same rows on any number of threads.
#[derive(Clone, Copy, Debug)]
pub struct Workload {
    build_rows: u32,
    probe_rows: u32,
    keys: Keys,
    seed: u64,
    skew: f64,
    selectivity: f64,
    duplicates: u32,
    is_sorted: bool,
}

impl Workload {
    /// TEEBench's smaller dataset: 10 MiB and 40 MiB with 32-bit keys.
    pub const CACHE_FIT: Self = Self::new(1_310_720, 5_242_880);
    /// TEEBench's larger dataset: 100 MiB and 400 MiB with 32-bit keys.
    pub const CACHE_EXCEED: Self = Self::new(13_107_200, 52_428_800);

    /// A workload of these sizes, with dense keys and seed 0.
    pub const fn new(build_rows: u32, probe_rows: u32) -> Self {
        Self {
            build_rows,
            probe_rows,
            keys: Keys::Dense,
            seed: 0,
            skew: 0.0,
            selectivity: 1.0,
            duplicates: 1,
            is_sorted: false,
        }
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

    /// Makes the `k`-th most frequent probe key occur in proportion to `1 / k^exponent` (Zipf's
    /// law). The exponent is cut to between 0, which is uniform, and 10.
    #[must_use]
    pub const fn with_skew(self, exponent: f64) -> Self {
        Self { skew: exponent.max(0.0).min(10.0), ..self }
    }

    /// Gives exactly this share of the probe rows, rounded to a whole number, a partner. The share
    /// is cut to between 0 and 1.
    #[must_use]
    pub const fn with_selectivity(self, share: f64) -> Self {
        Self { selectivity: share.max(0.0).min(1.0), ..self }
    }

    /// Repeats each build key this many times, or as nearly as the number of rows allows.
    #[must_use]
    pub const fn with_duplicates(self, times: u32) -> Self {
        Self { duplicates: if times == 0 { 1 } else { times }, ..self }
    }

    /// Whether both sides are in key order. Probe rows without a partner then come last.
    #[must_use]
    pub const fn with_sorted(self, is_sorted: bool) -> Self {
        Self { is_sorted, ..self }
    }

    /// The number of rows on the build side and on the probe side.
    pub const fn rows(&self) -> [u32; 2] {
        [self.build_rows, self.probe_rows]
    }

    /// The side with the primary keys.
    pub fn build<K: Key>(self) -> impl Source<Item = Tuple<K>> {
        Side::new(self, self.build_rows, Plan::build_id)
    }

    /// The side with the foreign keys.
    pub fn probe<K: Key>(self) -> impl Source<Item = Tuple<K>> {
        Side::new(self, self.probe_rows, Plan::probe_id)
    }

    /// What an inner join of the build side (left) with the probe side (right) must give.
    pub fn expected(&self) -> Summary {
        let plan = Plan::new(*self);
        let of_row = |row| {
            // The checksum is linear in the left payloads, which are an arithmetic sequence.
            let (first, step, rows) = plan.build_rows_of(plan.probe_id(row));
            let lefts = rows * (first + 1) + step * (rows * rows.saturating_sub(1) / 2);
            Summary { rows, checksum: lefts.wrapping_mul(Summary::of_row(0, Some(row)).checksum) }
        };
        (0..self.probe_rows.into()).map(of_row).sum()
    }
}

/// A workload in terms of ids, each of which stands for one key. The build side has the ids below
/// `distinct`, and probe rows without a partner have the next `absent`.
struct Plan {
    workload: Workload,
    distinct: u64,
    absent: u64,
    matching_rows: u64,
    zipf: Option<Zipf>,
}

impl Plan {
    fn new(workload: Workload) -> Self {
        let distinct = workload.build_rows.div_ceil(workload.duplicates);
        let share = if distinct == 0 { 0.0 } else { workload.selectivity };
        let matching_rows = (share * f64::from(workload.probe_rows) + 0.5) as u64;
        let has_absent = matching_rows < workload.probe_rows.into();
        Self {
            workload,
            distinct: distinct.into(),
            absent: if has_absent { distinct.min(u32::MAX - distinct).max(1).into() } else { 0 },
            matching_rows,
            zipf: (workload.skew > 0.0).then(|| Zipf::new(distinct.max(1), workload.skew)),
        }
    }

    fn build_id(&self, row: u64) -> u64 {
        if self.workload.is_sorted {
            row / u64::from(self.workload.duplicates)
        } else {
            row % self.distinct
        }
    }

    /// The first build row with `id`, the step to the next, and how many there are.
    fn build_rows_of(&self, id: u64) -> (u64, u64, u64) {
        let (rows, duplicates) =
            (u64::from(self.workload.build_rows), u64::from(self.workload.duplicates));
        match id {
            _ if id >= self.distinct => (0, 0, 0),
            _ if self.workload.is_sorted => {
                (id * duplicates, 1, duplicates.min(rows - id * duplicates))
            }
            _ => (id, self.distinct, (rows - id).div_ceil(self.distinct)),
        }
    }

    fn probe_id(&self, row: u64) -> u64 {
        let (seed, rows) = (!self.workload.seed, u64::from(self.workload.probe_rows));
        if self.workload.is_sorted {
            return match (row.checked_sub(self.matching_rows), &self.zipf) {
                (Some(past), _) => self.distinct + past * self.absent / (rows - self.matching_rows),
                (None, Some(zipf)) => zipf.quantile(row as f64 / self.matching_rows as f64),
                (None, None) => row * self.distinct / self.matching_rows,
            };
        }
        match &self.zipf {
            _ if self.absent > 0 && shuffle(seed, rows, row) >= self.matching_rows => {
                self.distinct + below(seed, row, self.absent)
            }
            Some(zipf) => zipf.sample(random(seed, row)),
            None => below(seed, row, self.distinct),
        }
    }

    fn key<K: Key>(&self, id: u64) -> K {
        let Workload { keys, seed, is_sorted, .. } = self.workload;
        K::truncate(match keys {
            Keys::Dense if is_sorted || id >= self.distinct => id + 1,
            Keys::Dense => shuffle(seed, self.distinct, id) + 1,
            Keys::Sparse if is_sorted => {
                let stride = (K::MAX.into() / (self.distinct + self.absent)).max(1);
                id * stride + below(seed, id, stride)
            }
            Keys::Sparse => permute(seed, K::BITS, id),
        })
    }
}

struct Side<K, F> {
    plan: Plan,
    rows: u32,
    id_of: F,
    key: PhantomData<K>,
}

impl<K, F: Fn(&Plan, u64) -> u64> Side<K, F> {
    fn new(workload: Workload, rows: u32, id_of: F) -> Self {
        Self { plan: Plan::new(workload), rows, id_of, key: PhantomData }
    }
}

impl<K: Key, F: Fn(&Plan, u64) -> u64 + Sync> Source for Side<K, F> {
    type Item = Tuple<K>;

    fn rows(&self) -> usize {
        self.rows as usize
    }

    fn read(&self, start: usize, block: &mut [Tuple<K>]) {
        for (tuple, row) in block.iter_mut().zip(start as u64..) {
            *tuple = Tuple {
                key: self.plan.key((self.id_of)(&self.plan, row)),
                payload: K::truncate(row),
            };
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
