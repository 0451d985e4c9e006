//! The least that an operator could do: copy or read its input once.
//!
//! Timed beside an operator, these say how close it comes to what the memory allows.

use core::sync::atomic::{AtomicU64, Ordering};

use bytemuck::Pod;

use crate::source::split;
use crate::streaming::{LINE_BYTES, Streamer};
use crate::streams::Streams;
use crate::vector::vectorise;
use crate::{Buffer, Context, Input, Result};

/// Copies `input` into a new buffer with streaming stores, in parallel.
pub fn copy<T: Pod + Send + Sync>(input: Input<'_, T>, context: &Context<'_>) -> Result<Buffer<T>> {
    let mut copy = context.memory().buffer::<T>(input.len())?;
    let (task_rows, line_rows) = (context.task_rows(input.len()), LINE_BYTES / size_of::<T>());
    let tasks = split(0..input.len(), task_rows).zip(copy.chunks_mut(task_rows));
    context.for_each(tasks, |(rows, to)| {
        let (mut lines, tail) = to.split_at_mut(to.len() - to.len() % line_rows);
        let (tail_start, mut streamer) = (rows.end - tail.len(), Streamer::new());
        input.for_each_block(rows.start..tail_start, |_, block| {
            vectorise!(context.isa(), |vector| streamer.append(vector, block, &mut lines));
        });
        input.for_each_block(tail_start..rows.end, |_, block| tail.copy_from_slice(block));
        Ok(())
    })?;
    Ok(copy)
}

/// Reads every byte of `input` with the widest vectors available, in parallel, and returns the
/// exclusive or of them all.
pub fn read<T: Pod + Send + Sync>(input: Input<'_, T>, context: &Context<'_>) -> Result<u8> {
    let all = AtomicU64::new(0);
    context.for_each(split(0..input.len(), context.task_rows(input.len())), |rows| {
        let mut folded = 0;
        input.for_each_block(rows, |_, block| {
            let bytes = bytemuck::cast_slice(block);
            folded ^= vectorise!(context.isa(), |_| fold(bytes, context));
        });
        all.fetch_xor(folded, Ordering::Relaxed);
        Ok(())
    })?;
    Ok(all.into_inner().to_le_bytes().iter().fold(0, |a, b| a ^ b))
}

/// Takes a line from each stream in turn, which no other order has beaten.
#[inline(always)]
fn fold(bytes: &[u8], context: &Context<'_>) -> u64 {
    // A load that straddles two lines costs twice.
    let (head, bytes) = bytes.split_at(bytes.as_ptr().align_offset(LINE_BYTES).min(bytes.len()));
    let (streams, mut folded) = (Streams::new(bytes, context), [0; LINE_BYTES / 8]);
    for step in 0..streams.steps {
        streams.read(
            step,
            #[inline(always)]
            |_, _, line| {
                for (folded, &word) in folded.iter_mut().zip(line.as_chunks().0) {
                    *folded ^= u64::from_le_bytes(word);
                }
            },
        );
    }
    let ends = [head, &bytes[streams.rows()..]].map(|end| end.iter().fold(0, |a, b| a ^ b));
    folded.iter().fold(u64::from(ends[0] ^ ends[1]), |a, b| a ^ b)
}
