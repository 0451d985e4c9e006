//! Tests a batch of rows, into one mask for each 64.

use core::ops::Range;

use super::condition::{Condition, compare, is_range, one_of};
use super::{BATCH_WORDS, Packed, Value};
use crate::prefetch::read_ahead;
use crate::vector::{Vector, vectorise};
use crate::{Input, Isa};

/// Values that can be taken 64 at a time. Those past the end are unspecified.
pub(super) trait Groups<T>: Copy {
    fn test(self, vector: impl Vector, words: &mut [u64], mask: impl Fn(usize, &[T; 64]) -> u64);
}

impl<T: Value> Groups<T> for &[T] {
    #[inline(always)]
    fn test(self, _: impl Vector, words: &mut [u64], mask: impl Fn(usize, &[T; 64]) -> u64) {
        let (groups, rest) = self.as_chunks::<64>();
        for (index, (word, group)) in words.iter_mut().zip(groups).enumerate() {
            read_ahead(group);
            *word = mask(index, group);
        }
        if !rest.is_empty() {
            words[groups.len()] = mask(groups.len(), &padded(rest));
        }
    }
}

/// A packed column from one of its rows on. `T` is `u32`.
impl<T: Value> Groups<T> for (Packed<'_>, usize) {
    #[inline(always)]
    fn test(self, vector: impl Vector, words: &mut [u64], mask: impl Fn(usize, &[T; 64]) -> u64) {
        for (index, word) in words.iter_mut().enumerate().filter(|_| size_of::<T>() == 4) {
            *word = mask(index, bytemuck::cast_ref(&self.0.group(vector, self.1 + 64 * index)));
        }
    }
}

#[inline(always)]
fn padded<T: Value>(values: &[T]) -> [T; 64] {
    let mut group = [T::zeroed(); 64];
    group[..values.len()].copy_from_slice(values);
    group
}

/// Fills `words` for `values`, which are `rows` of their column. Bits past those are unspecified.
pub(super) fn masks<T: Value>(
    isa: Isa,
    values: impl Groups<T>,
    rows: Range<usize>,
    condition: Condition<'_, T>,
    words: &mut [u64],
) {
    match condition {
        Condition::Between(low, high) if !is_range(low, high) => words.fill(0),
        Condition::Between(low, high) => vectorise!(isa, |vector| {
            let (low, high) = (low, high);
            values.test(
                vector,
                words,
                #[inline(always)]
                move |_, group| vector.between(group, low, high),
            )
        }),
        Condition::OneOf(set) => vectorise!(isa, |vector| {
            values.test(
                vector,
                words,
                #[inline(always)]
                |_, group| one_of(vector, group, set),
            )
        }),
        Condition::Compare(how, others) => with_slice(others, rows, |others| {
            let (groups, rest) = others.as_chunks::<64>();
            let last = padded(rest);
            vectorise!(isa, |vector| {
                values.test(
                    vector,
                    words,
                    #[inline(always)]
                    |index, group| compare(vector, group, how, groups.get(index).unwrap_or(&last)),
                )
            })
        }),
    }
}

/// Calls `visit` with one batch of `input` in a single piece.
#[inline(never)]
fn with_slice<T: Value>(input: Input<'_, T>, rows: Range<usize>, visit: impl FnOnce(&[T])) {
    if let Some(slice) = input.as_slice() {
        return visit(&slice[rows]);
    }
    let mut copy = [T::zeroed(); BATCH_WORDS * 64];
    input.for_each_block(rows.clone(), |offset, block| {
        copy[offset..][..block.len()].copy_from_slice(block)
    });
    visit(&copy[..rows.len()]);
}
