//! A Bloom filter of the build keys, which turns most probes without a partner away early.
//!
//! Both bits of a key are in one word, so a test is one load. At 8 to 16 bits a key, the filter is
//! a sixteenth of a hash table, and lets 5 to 2% of the other keys through.

use bytemuck::Zeroable;

use super::{Lookup, Site};
use crate::join::batch::{BATCH_ROWS, mask_between, rows_in};
use crate::join::pairs::Pairs;
use crate::prefetch::read_ahead;
use crate::register::{computed, computed_word, each};
use crate::unroll::with_factor;
use crate::vector::{Vector, vectorise};
use crate::{Buffer, Input, Isa, Key, Result, Tuple};

const KEYS_PER_WORD: usize = 8;

pub(in crate::join) struct Bloom {
    /// There are 2^(64 - `shift`).
    words: Buffer<u64>,
    shift: u32,
}

/// Its top bits choose a word, and those from bit 26 on the two bits.
#[inline(always)]
fn hash<K: Key>(key: K) -> u64 {
    key.into().wrapping_mul(<u64 as crate::tuple::sealed::Key>::MULTIPLIER)
}

#[inline(always)]
fn bits_of(hash: u64) -> [u32; 2] {
    [(hash >> 26) as u32 % 64, (hash >> 32) as u32 % 64]
}

impl Bloom {
    /// The size of the filter for `rows` keys.
    pub(in crate::join) fn bytes_for(rows: usize) -> usize {
        (rows / KEYS_PER_WORD).next_power_of_two().max(1024) * size_of::<u64>()
    }

    pub(in crate::join) fn build<K: Key>(
        tuples: Input<'_, Tuple<K>>,
        site: Site<'_>,
    ) -> Result<Self> {
        let _phase = site.context.phase(site.worker, "filter");
        let len = Self::bytes_for(tuples.len()) / size_of::<u64>();
        let (mut words, shift) = (site.context.memory().zeroed(len)?, 64 - len.ilog2());
        let kernel = with_factor!(site.unroll.build, UNROLL => insert::<K, UNROLL>);
        tuples.for_each_block(0..tuples.len(), |_, block| kernel(block, shift, &mut words));
        Ok(Self { words, shift })
    }

    /// Passes on the tuples that may have a partner, in batches.
    pub(in crate::join) fn sift<K: Key>(
        &self,
        isa: Isa,
        tuples: &[Tuple<K>],
        to: &mut dyn FnMut(&[Tuple<K>]),
    ) {
        let mut passed = [Tuple::zeroed(); BATCH_ROWS];
        for batch in tuples.chunks(BATCH_ROWS) {
            let len = vectorise!(isa, |vector| self.sift_batch(vector, batch, &mut passed));
            to(&passed[..len]);
        }
    }

    #[inline(always)]
    fn sift_batch<K: Key>(
        &self,
        vector: impl Vector,
        batch: &[Tuple<K>],
        passed: &mut [Tuple<K>; BATCH_ROWS],
    ) -> usize {
        let (words, shift, mut flags) = (&*self.words, self.shift, [0_u8; BATCH_ROWS]);
        let test = |tuple: &Tuple<K>| {
            let (hash, [first, second]) = (hash(tuple.key), bits_of(hash(tuple.key)));
            // SAFETY: there is a word for every value of the top bits.
            let word = unsafe { words.get_unchecked(computed((hash >> shift) as usize)) };
            computed((word >> first & word >> second) as usize) as u8
        };
        let (groups, rest) = batch.as_chunks::<8>();
        for (group, flags) in groups.iter().zip(flags.as_chunks_mut::<8>().0) {
            read_ahead(group);
            flags.iter_mut().zip(group).for_each(|(flag, tuple)| *flag = test(tuple));
        }
        flags[groups.len() * 8..]
            .iter_mut()
            .zip(rest)
            .for_each(|(flag, tuple)| *flag = test(tuple));
        flags.iter_mut().for_each(|flag| *flag &= 1);

        let mut len = 0;
        rows_in(&mask_between(vector, &flags, batch.len(), 1, 1)).for_each(|row| {
            passed[len % BATCH_ROWS] = batch[row];
            len += 1;
        });
        len
    }
}

/// Sets the bits of each key. All hashes of a group are computed before any word is written.
#[inline(never)]
fn insert<K: Key, const UNROLL: usize>(tuples: &[Tuple<K>], shift: u32, words: &mut [u64]) {
    assert!(words.len() as u64 > u64::MAX >> shift);
    let (groups, rest) = tuples.as_chunks::<UNROLL>();
    for group in groups {
        read_ahead(group);
        for hash in each(group, |tuple| computed_word(hash(tuple.key))) {
            let [first, second] = bits_of(hash);
            // SAFETY: `words` was checked to have one for every value of the top bits.
            unsafe {
                *words.get_unchecked_mut((hash >> shift) as usize) |= 1 << first | 1 << second
            };
        }
    }
    if !rest.is_empty() {
        insert::<K, 1>(rest, shift, words);
    }
}

/// A table behind its filter.
pub(in crate::join) struct Filtered<'a, K>(
    pub(in crate::join) &'a Bloom,
    pub(in crate::join) &'a dyn Lookup<K>,
);

impl<K: Key> Lookup<K> for Filtered<'_, K> {
    fn look_up(&self, isa: Isa, probes: &[Tuple<K>], pairs: &mut Pairs<'_, K>) -> Result<()> {
        let mut result = Ok(());
        self.0.sift(isa, probes, &mut |passed| result = self.1.look_up(isa, passed, pairs));
        result
    }
}
