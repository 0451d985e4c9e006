//! Expands a bit vector into the ids of its set bits.

use alloc::vec;

use super::count_ones;
use crate::vector::{Vector, lowest_bits, vectorise};
use crate::{Buffer, Context, Result};

/// Counts each task's ids first, so that all can write to their final place, in order.
pub(super) fn expand(words: &[u64], context: &Context<'_>) -> Result<Buffer<u32>> {
    let (isa, task_rows) = (context.isa(), context.task_rows(words.len() * 64));
    let tasks = words.chunks(task_rows / 64);
    let mut counts = vec![0; tasks.len()];
    context.for_each(tasks.clone().zip(&mut counts), |(words, count)| {
        *count = count_ones(isa, words);
        Ok(())
    })?;

    let mut ids = context.memory().buffer(counts.iter().sum())?;
    let mut rest = &mut *ids;
    let outputs = counts.iter().map(|&count| rest.split_off_mut(..count).expect("counted above"));
    context.for_each(tasks.zip(outputs).enumerate(), |(task, (words, ids))| {
        let first_row = (task * task_rows) as u32;
        vectorise!(isa, |vector| expand_words(vector, words, first_row, ids));
        Ok(())
    })?;
    Ok(ids)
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
