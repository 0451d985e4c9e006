//! Updates the states that a batch of positions selects, in loops that keep their speed in an enclave.

use crate::Unroll;
use crate::register::{computed, computed_word, each};
use crate::unroll::with_factor;

/// Writes each value to its place in `to`.
pub fn store_at(unroll: Unroll, places: &[u32], values: &[u32], to: &mut [u32]) {
    with_factor!(unroll.build, UNROLL => update::<u32, u32, Replace, UNROLL>(places, values, to));
}

/// Sets each of `bits` in `words`.
pub fn set_bits(unroll: Unroll, bits: &[u32], words: &mut [u32]) {
    with_factor!(unroll.build, UNROLL => update::<u32, u32, SetBit, UNROLL>(bits, bits, words));
}

/// Adds each value to the sum of its group, which wraps.
///
/// ```
/// use sealstone_operators::Unroll;
///
/// let mut sums = [0; 2];
/// sealstone_operators::batch::add_to_groups(Unroll::default(), &[1, 0, 1], &[5, 7, -2], &mut sums);
/// assert_eq!(sums, [7, 3]);
/// ```
///
/// # Panics
///
/// Here and in the other functions of groups, if one is out of range, or if a row lacks a value.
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
    assert!(values.len() >= positions.len());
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
