//! The kernels as Sealstone's query engine needs them: on one batch, on the calling thread.
//!
//! This module is not a stable interface.

use crate::partition::{Radix, histogram, scatter};
use crate::register::{computed, computed_word, each};
use crate::scan::Value;
use crate::unroll::with_factor;
use crate::vector::{self, Vector, first_bits, vectorise};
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
    vectorise!(isa, |vector| vector::positions(vector, words, first, to))
}

/// Fills `to` with the values of `bits` bits each, at most 32, that `bytes` starts with. Missing
/// bytes count as zeros.
pub fn unpack(isa: Isa, bytes: &[u8], bits: usize, to: &mut [[u32; 64]]) {
    if bits == 0 {
        return to.fill([0; 64]);
    }
    vectorise!(isa, |vector| {
        for (index, group) in to.iter_mut().enumerate() {
            let rest = bytes.get(index * 8 * bits..).unwrap_or_default();
            *group = vector.unpack_first(rest, bits);
        }
    });
}

/// Copies `tuples` to `to` in the order of their keys' lowest bits, and sets `ends` to where each
/// partition ends there. The length of `ends` is a power of two, and at least 2.
pub fn partition(
    isa: Isa,
    unroll: Unroll,
    tuples: &[Tuple<u32>],
    to: &mut [Tuple<u32>],
    ends: &mut [u32],
) {
    let radix = Radix::low_bits(ends.len().ilog2());
    ends.fill(0);
    histogram(isa, unroll, tuples, radix, ends);
    ends.iter_mut().fold(0, |start, count| start + core::mem::replace(count, start));
    with_factor!(unroll.scatter, UNROLL => scatter::<u32, UNROLL>(tuples, radix, ends, to))
        .expect("the tuples were counted");
}

/// Writes each value to its place in `to`.
pub fn store_at(unroll: Unroll, places: &[u32], values: &[u32], to: &mut [u32]) {
    with_factor!(unroll.build, UNROLL => update::<u32, u32, Replace, UNROLL>(places, values, to));
}

/// Sets each of `bits` in `words`.
pub fn set_bits(unroll: Unroll, bits: &[u32], words: &mut [u32]) {
    with_factor!(unroll.build, UNROLL => update::<u32, u32, SetBit, UNROLL>(bits, bits, words));
}

/// Adds each value to the sum of its group, which wraps.
pub fn add_to_groups(unroll: Unroll, groups: &[u32], values: &[i64], sums: &mut [i64]) {
    with_factor!(unroll.build, UNROLL => update::<i64, i64, Add, UNROLL>(groups, values, sums));
}

/// The same for floats.
pub fn add_floats_to_groups(unroll: Unroll, groups: &[u32], values: &[f64], sums: &mut [f64]) {
    let bits = bytemuck::cast_slice(values);
    with_factor!(unroll.build, UNROLL => update::<i64, f64, Add, UNROLL>(groups, bits, sums));
}

/// Lowers the state of each value's group to that value.
pub fn min_of_groups(unroll: Unroll, groups: &[u32], values: &[i64], least: &mut [i64]) {
    with_factor!(unroll.build, UNROLL => update::<i64, i64, Min, UNROLL>(groups, values, least));
}

/// What a value does to the state that its position selects.
trait Update<T, S> {
    /// The logarithm of the positions that share a state.
    const SHIFT: u32 = 0;

    fn apply(state: S, value: T) -> S;
}

struct Replace;
struct SetBit;
struct Add;
struct Min;

impl Update<u32, u32> for Replace {
    #[inline(always)]
    fn apply(_: u32, value: u32) -> u32 {
        value
    }
}

impl Update<u32, u32> for SetBit {
    const SHIFT: u32 = 5;

    #[inline(always)]
    fn apply(word: u32, bit: u32) -> u32 {
        word | 1 << (bit % 32)
    }
}

impl Update<i64, i64> for Add {
    #[inline(always)]
    fn apply(sum: i64, value: i64) -> i64 {
        sum.wrapping_add(value)
    }
}

impl Update<i64, f64> for Add {
    #[inline(always)]
    fn apply(sum: f64, bits: i64) -> f64 {
        sum + f64::from_bits(bits as u64)
    }
}

impl Update<i64, i64> for Min {
    #[inline(always)]
    fn apply(least: i64, value: i64) -> i64 {
        least.min(value)
    }
}

/// A value that fits in a general register.
trait Word: Copy {
    /// As [`computed`].
    fn computed(self) -> Self;
}

impl Word for u32 {
    #[inline(always)]
    fn computed(self) -> Self {
        computed(self as usize) as Self
    }
}

impl Word for i64 {
    #[inline(always)]
    fn computed(self) -> Self {
        computed_word(self as u64) as Self
    }
}

/// As in the histogram, several positions and values are loaded before any state is written.
#[inline(never)]
fn update<T: Word, S: Copy, U: Update<T, S>, const UNROLL: usize>(
    positions: &[u32],
    values: &[T],
    states: &mut [S],
) {
    let (steps, rest) = positions.as_chunks::<UNROLL>();
    for (positions, values) in steps.iter().zip(values.as_chunks::<UNROLL>().0) {
        let positions = each(positions, |&position| computed(position as usize >> U::SHIFT));
        let values = each(values, |&value| value.computed());
        for (position, value) in positions.into_iter().zip(values) {
            states[position] = U::apply(states[position], value);
        }
    }
    if !rest.is_empty() {
        update::<T, S, U, 1>(rest, &values[steps.len() * UNROLL..], states);
    }
}

/// Sorts `tuples` by key, in parallel.
pub fn sort<K: Key>(tuples: &mut [Tuple<K>], context: &Context<'_>) -> Result<()> {
    crate::sort::in_parallel(tuples, context, "sort")
}
