//! Turns a bit vector into one value for each set bit: its row id, or a column's value in that row.

use alloc::vec;

use bytemuck::{Pod, cast_mut, cast_ref};

use super::count_ones;
use crate::scan::Value;
use crate::vector::{Vector, lowest_bits, ones, vectorise};
use crate::{Buffer, Context, Input, Result};

pub(super) fn row_ids(words: &[u64], context: &Context<'_>) -> Result<Buffer<u32>> {
    for_each_task(words, context, |first_row, words, ids| {
        vectorise!(context.isa(), |vector| expand_words(vector, words, first_row as u32, ids));
    })
}

pub(super) fn gather<T: Value>(
    words: &[u64],
    column: Input<'_, T>,
    context: &Context<'_>,
) -> Result<Buffer<T>> {
    for_each_task(words, context, |first_row, words, to| {
        let mut len = 0;
        column.for_each_block(
            first_row..column.len().min(first_row + 64 * words.len()),
            |offset, block| {
                len += vectorise!(context.isa(), |vector| compress(
                    vector,
                    &words[offset / 64..],
                    block,
                    &mut to[len..]
                ));
            },
        );
    })
}

/// Has `fill` write the values for the words from a row on. It counts each task's bits first, so
/// that all can write to their final place, in order.
fn for_each_task<T: Pod + Send>(
    words: &[u64],
    context: &Context<'_>,
    fill: impl Fn(usize, &[u64], &mut [T]) + Sync,
) -> Result<Buffer<T>> {
    let task_rows = context.task_rows(words.len() * 64);
    let tasks = words.chunks(task_rows / 64);
    let mut counts = vec![0; tasks.len()];
    context.for_each(tasks.clone().zip(&mut counts), |(words, count)| {
        *count = count_ones(context.isa(), words);
        Ok(())
    })?;

    let mut values = context.memory().buffer(counts.iter().sum())?;
    let mut rest = &mut *values;
    let outputs = counts.iter().map(|&count| rest.split_off_mut(..count).expect("counted above"));
    context.for_each(tasks.zip(outputs).enumerate(), |(task, (words, to))| {
        fill(task * task_rows, words, to);
        Ok(())
    })?;
    Ok(values)
}

/// Moves the selected values to the front of `to`, and returns their number.
#[inline(always)]
fn compress<T: Value>(vector: impl Vector, words: &[u64], values: &[T], to: &mut [T]) -> usize {
    /// Up to this many values, fetching each one spares reading the cache lines of the others.
    const FEW: u32 = 8;
    let mut len = 0;
    for (&word, values) in words.iter().zip(values.chunks(64)) {
        let whole = values.first_chunk::<64>().zip(to[len..].first_chunk_mut::<64>());
        match (whole.filter(|_| word.count_ones() > FEW), size_of::<T>()) {
            (Some((values, room)), 4) => {
                vector.compress::<u32>(word, cast_ref(values), cast_mut(room))
            }
            (Some((values, room)), 8) => {
                vector.compress::<u64>(word, cast_ref(values), cast_mut(room))
            }
            _ => to[len..].iter_mut().zip(ones(word)).for_each(|(to, index)| *to = values[index]),
        }
        len += word.count_ones() as usize;
    }
    len
}

/// A word may write anything after its last id, since the next word overwrites it. Only the last
/// few words, which lack the room for that, write exactly.
#[inline(always)]
fn expand_words(vector: impl Vector, words: &[u64], first_row: u32, ids: &mut [u32]) {
    /// Up to this many bits, finding each one is quicker than looking at all 64.
    const FEW: usize = 4;
    let (mut row, mut len) = (first_row, 0);
    for &word in words {
        let count = word.count_ones() as usize;
        match ids[len..].first_chunk_mut() {
            Some(room) if count > FEW => vector.positions(word, row, room),
            Some(room) => lowest_bits(word, row, &mut room[..FEW]),
            None => lowest_bits(word, row, &mut ids[len..][..count]),
        }
        (row, len) = (row.wrapping_add(64), len + count);
    }
}
