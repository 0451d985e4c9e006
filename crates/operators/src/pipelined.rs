//! The kernels as Sealstone's query engine needs them: on one batch, on the calling thread.
//!
//! This module is not a stable interface.

use crate::register::{computed, computed_word, each};
use crate::scan::Value;
use crate::unroll::with_factor;
use crate::vector::{Vector, first_bits, lowest_bits, vectorise};
use crate::{Context, Isa, Key, Result, Tuple, Unroll};

pub use crate::join::lookup_table::{LookupTable, Prober};
pub use crate::prefetch::prefetch;

/// Calls `kernel`, compiled for `isa` as far as it is inlined.
#[inline(always)]
pub fn with_isa<R>(isa: Isa, kernel: impl FnOnce() -> R) -> R {
    vectorise!(isa, |_| kernel())
}

/// Sets the bit in `words` of each value from `low` to `high`. `low` must not be the greater.
pub fn mark_between<T: Value>(isa: Isa, values: &[T], [low, high]: [T; 2], words: &mut [u64]) {
    let (groups, rest) = values.as_chunks::<64>();
    vectorise!(isa, |vector| {
        for (word, group) in words.iter_mut().zip(groups) {
            *word |= vector.between(group, low, high);
        }
        if !rest.is_empty() {
            let mut padded = [low; 64];
            padded[..rest.len()].copy_from_slice(rest);
            words[groups.len()] |= vector.between(&padded, low, high) & first_bits(rest.len());
        }
    });
}

/// Writes `first` plus the position of each set bit to the front of `to`, and returns their number.
///
/// # Panics
///
/// Unless `to` has 64 values to spare after those of all words but the last.
pub fn positions(isa: Isa, words: &[u64], first: u32, to: &mut [u32]) -> usize {
    const FEW: usize = 4;
    vectorise!(isa, |vector| {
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
    })
}

/// Adds each value to the sum of its group.
pub fn add_to_groups(unroll: Unroll, groups: &[u32], values: &[i64], sums: &mut [i128]) {
    with_factor!(unroll.build, UNROLL => add::<i64, UNROLL>(groups, values, sums));
}

/// As in the histogram, several groups and values are loaded before any sum is written.
#[inline(never)]
fn add<T: Copy + Into<i64>, const UNROLL: usize>(groups: &[u32], values: &[T], sums: &mut [i128]) {
    let (steps, rest) = groups.as_chunks::<UNROLL>();
    for (groups, values) in steps.iter().zip(values.as_chunks::<UNROLL>().0) {
        let groups = each(groups, |&group| computed(group as usize));
        let values = each(values, |&value| computed_word(value.into() as u64) as i64);
        for (group, value) in groups.into_iter().zip(values) {
            sums[group] = sums[group].wrapping_add(value.into());
        }
    }
    if !rest.is_empty() {
        add::<T, 1>(rest, &values[steps.len() * UNROLL..], sums);
    }
}

/// Sorts `tuples` by key, in parallel.
pub fn sort<K: Key>(tuples: &mut [Tuple<K>], context: &Context<'_>) -> Result<()> {
    crate::sort::in_parallel(tuples, context, "sort")
}
