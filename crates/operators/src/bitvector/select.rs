//! Turns a bit vector into one value for each set bit: its row id, or a column's value in that row.

use alloc::vec;
use core::mem;

use bytemuck::{Pod, cast_mut, cast_ref};

use super::count_ones;
use crate::scan::Value;
use crate::streaming::{LINE_BYTES, Streamer};
use crate::vector::{Vector, lowest_bits, ones, vectorise};
use crate::{Buffer, Context, Input, Result};

pub(super) fn row_ids(all_words: &[u64], context: &Context<'_>) -> Result<Buffer<u32>> {
    for_each_task(all_words, context, |first_row, words, ids| {
        let (isa, row) = (context.isa(), first_row as u32);
        // If all tasks are as dense as this one, the ids exceed the workers' caches.
        let tasks = all_words.len() / words.len();
        let is_streamed = size_of_val(ids) * tasks / context.threads() > context.cache_bytes();
        match ids.len() / words.len() {
            0 => vectorise!(isa, |v| expand_words::<3>(v, words, row, ids, is_streamed)),
            1..4 => vectorise!(isa, |v| expand_words::<8>(v, words, row, ids, is_streamed)),
            _ => vectorise!(isa, |v| expand_words::<0>(v, words, row, ids, is_streamed)),
        }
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

/// Writes the ids of `words` to `ids`, which is as long as they have set bits.
///
/// A word may write anything after its last id, since the next word overwrites it. So the ids are
/// gathered in the cache, and leave it in whole lines. Up to `FEW` bits of a word are found one by
/// one, which is quicker than looking at all 64 if the branch is predictable.
#[inline(always)]
fn expand_words<const FEW: usize>(
    vector: impl Vector,
    words: &[u64],
    first_row: u32,
    ids: &mut [u32],
    is_streamed: bool,
) {
    const LINE_IDS: usize = LINE_BYTES / size_of::<u32>();
    const STAGE_IDS: usize = 16 * LINE_IDS;
    let (mut stage, mut streamer) = ([0; STAGE_IDS + 64], Streamer::new());
    let (mut head, mut room) =
        ids.split_at_mut(ids.as_ptr().align_offset(LINE_BYTES).min(ids.len()));
    // The stage starts where the line of the first id does.
    let (mut row, mut len) = (first_row, LINE_IDS - head.len());
    let mut start = len;
    for &word in words {
        let (count, to) = (word.count_ones() as usize, stage[len % STAGE_IDS..].first_chunk_mut());
        match to.expect("a full stage has room for one more word") {
            to if FEW > 0 && count <= FEW => lowest_bits(word, row, &mut to[..FEW]),
            to => vector.positions(word, row, to),
        }
        (row, len) = (row.wrapping_add(64), len + count);
        if len >= STAGE_IDS {
            let (first, lines) = stage[start..STAGE_IDS].split_at(head.len());
            mem::take(&mut head).copy_from_slice(first);
            streamer.append_if(vector, is_streamed, lines, &mut room);
            stage.copy_within(STAGE_IDS.., 0);
            (start, len) = (0, len - STAGE_IDS);
        }
    }
    let (first, rest) = stage[start..len].split_at(head.len());
    head.copy_from_slice(first);
    room.copy_from_slice(rest);
}
