//! A merge sort whose every comparison is a vector minimum and maximum.
//!
//! It sorts words, each of which has 32 bits of a tuple's key above the tuple's position, and then
//! fetches the tuples in that order. One set of networks so serves both key widths. Stores go to
//! consecutive places throughout, so an enclave loses nothing.

use crate::vector::{Vector, vectorise};
use crate::{Buffer, Context, Isa, Key, Memory, Result, Tuple};

const POSITION_BITS: u32 = 29;
/// With this bit the highest, a word is an ordinary positive `f64` that sorts as the integer does.
/// AVX2 has a minimum of those, and none of 64-bit integers.
const MARK: u64 = 1 << 61;
const PADDING: u64 = 2 * MARK - 1;

type Eight = [u64; 8];

pub(super) struct MergeSort<K> {
    isa: Isa,
    memory: Memory,
    words: Buffer<Eight>,
    originals: Buffer<Tuple<K>>,
}

impl<K: Key> MergeSort<K> {
    pub(super) fn new(context: &Context<'_>) -> Result<Self> {
        let memory = context.memory().clone();
        Ok(Self {
            isa: context.isa(),
            words: memory.buffer(0)?,
            originals: memory.buffer(0)?,
            memory,
        })
    }

    pub(super) fn sort(&mut self, tuples: &mut [Tuple<K>]) -> Result<()> {
        assert!(tuples.len() < 1 << POSITION_BITS);
        let eights = tuples.len().div_ceil(8);
        if tuples.len() > 1 {
            self.memory.grow(&mut self.words, 2 * eights)?;
            self.memory.grow(&mut self.originals, tuples.len())?;
            let (words, originals) =
                (&mut self.words[..2 * eights], &mut self.originals[..tuples.len()]);
            vectorise!(self.isa, |vector| sort_tuples(vector, tuples, words, originals));
        }
        Ok(())
    }
}

#[inline(always)]
fn sort_tuples<K: Key>(
    vector: impl Vector,
    tuples: &mut [Tuple<K>],
    words: &mut [Eight],
    originals: &mut [Tuple<K>],
) {
    // Of a 64-bit key, the word gets the first 32 bits in which any of these keys differ.
    let mut differing = 0;
    for tuple in tuples.iter().take_while(|_| K::BITS > 32) {
        differing |= tuple.key.into() ^ tuples[0].key.into();
    }
    let shift = 32_u32.saturating_sub(u64::leading_zeros(differing));
    let digest = |tuple: &Tuple<K>| u64::from((tuple.key.into() >> shift) as u32);

    let (words, spare) = words.split_at_mut(words.len() / 2);
    words[words.len() - 1] = [PADDING; 8];
    for (position, (word, tuple)) in words.as_flattened_mut().iter_mut().zip(&*tuples).enumerate() {
        *word = MARK | digest(tuple) << POSITION_BITS | position as u64;
    }
    originals.copy_from_slice(tuples);
    for (tuple, word) in tuples.iter_mut().zip(sort_words(vector, words, spare).as_flattened()) {
        *tuple = originals[(word % (1 << POSITION_BITS)) as usize];
    }
    if shift > 0 {
        for tied in tuples.chunk_by_mut(|a, b| digest(a) == digest(b)).filter(|tied| tied.len() > 1)
        {
            tied.sort_unstable_by_key(|tuple| tuple.key);
        }
    }
}

/// Returns whichever of the two buffers ends up with the sorted words.
#[inline(always)]
fn sort_words<'a, V: Vector>(
    vector: V,
    mut words: &'a mut [Eight],
    mut spare: &'a mut [Eight],
) -> &'a [Eight] {
    for eight in &mut *words {
        let lanes = vector.exchange::<1>(vector.load_words(eight));
        let lanes = vector.exchange::<1>(vector.exchange::<3>(lanes));
        *eight = vector
            .store_words(vector.exchange::<1>(vector.exchange::<2>(vector.exchange::<7>(lanes))));
    }
    let mut run = 1;
    while run < words.len() {
        for (from, to) in words.chunks(2 * run).zip(spare.chunks_mut(2 * run)) {
            if from.len() > run {
                merge(vector, from, run, to);
            } else {
                to.copy_from_slice(from);
            }
        }
        (words, spare, run) = (spare, words, 2 * run);
    }
    words
}

/// Merges the sorted runs `from[..middle]` and `from[middle..]`, eight words at a time.
///
/// The greater eight of each step stay in registers, and meet the next eight of the run whose head
/// is the lesser.
#[inline(always)]
fn merge<V: Vector>(vector: V, from: &[Eight], middle: usize, to: &mut [Eight]) {
    let (last, to) = to.split_last_mut().expect("there are two runs");
    let (mut kept, mut left, mut right) = (vector.load_words(&from[0]), 1, middle);
    for to in to {
        let head =
            |index: usize, end: usize| from[..end].get(index).map_or(u64::MAX, |eight| eight[0]);
        let takes_left = head(left, middle) < head(right, from.len());
        let next = core::hint::select_unpredictable(takes_left, left, right);
        (left, right) = (left + usize::from(takes_left), right + usize::from(!takes_left));

        let (lesser, greater) =
            vector.min_max(kept, vector.reverse(vector.load_words(&from[next])));
        *to = vector.store_words(sort_bitonic(vector, lesser));
        kept = sort_bitonic(vector, greater);
    }
    *last = vector.store_words(kept);
}

#[inline(always)]
fn sort_bitonic<V: Vector>(vector: V, lanes: V::Words) -> V::Words {
    vector.exchange::<1>(vector.exchange::<2>(vector.exchange::<4>(lanes)))
}
