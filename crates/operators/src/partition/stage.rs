//! Write combining: gathers each partition's tuples in the cache until whole lines can be written.
//!
//! The papers test after each tuple whether its stage is full, a branch that cannot be predicted.
//! Here a whole block of tuples is staged without a test. Then one pass of vectors over the cursors
//! finds the full stages.

use alloc::vec::Vec;
use core::iter;

use super::Radix;
use crate::prefetch::{prefetch_for_store, read_far_ahead};
use crate::register::{HeldGroup, computed, each};
use crate::streaming::{LINE_BYTES, Streamer};
use crate::unroll::with_factor;
use crate::vector::{Locate, Vector, positions, vectorise};
use crate::{Buffer, Factor, Isa, Key, Memory, Result, Tuple};

/// What a full stage holds.
const FULL_LINES: usize = 8;
/// A block is a multiple of this, and so of the usual unroll factors and of a vector.
const BLOCK_STEP_LINES: usize = 6;
const MIN_BLOCK_LINES: usize = 3 * BLOCK_STEP_LINES;
/// A longer block would crowd the stages out of the L1 cache.
const MAX_BLOCK_LINES: usize = 10 * BLOCK_STEP_LINES;
/// With the narrowest keys.
const MAX_BLOCK_ROWS: usize = MAX_BLOCK_LINES * LINE_BYTES / size_of::<Tuple<u32>>();

/// The size of a stage, which has room for a whole block more than it holds when full. Only frequent
/// keys ever touch that room.
#[derive(Clone, Copy)]
pub(super) struct StageSize {
    block_lines: usize,
}

impl StageSize {
    /// The largest that takes at most `bytes`, or else the smallest.
    pub(super) fn within(bytes: usize) -> Self {
        let lines = (bytes / LINE_BYTES).saturating_sub(FULL_LINES + 1);
        let lines = lines - lines % BLOCK_STEP_LINES;
        Self { block_lines: lines.clamp(MIN_BLOCK_LINES, MAX_BLOCK_LINES) }
    }

    /// An odd number of lines, so that the stages start in different sets of the cache.
    pub(super) fn bytes(self) -> usize {
        (FULL_LINES + self.block_lines + 1) * LINE_BYTES
    }
}

/// Gives a partition another page: a whole number of full stages, starting on a cache line.
pub(super) type NextPage<'f, 'a, K> = &'f mut dyn FnMut(usize) -> &'a mut [Tuple<K>];

/// One worker's stage for each partition.
pub(super) struct Stages<'a, K> {
    radix: Radix<K>,
    block_rows: usize,
    /// The places of one stage.
    stride: usize,
    tuples: Buffer<Tuple<K>>,
    /// The next free place of each stage, and then enough zeros to make whole groups of 64. Between
    /// two blocks, no stage is full.
    cursors: Buffer<u32>,
    /// What is left of each partition's page.
    rooms: Vec<&'a mut [Tuple<K>]>,
}

impl<'a, K: Key> Stages<'a, K> {
    const LINE_ROWS: usize = LINE_BYTES / size_of::<Tuple<K>>();
    const FULL_ROWS: usize = FULL_LINES * Self::LINE_ROWS;

    pub(super) fn new(radix: Radix<K>, size: StageSize, memory: &Memory) -> Result<Self> {
        let block_rows = size.block_lines * Self::LINE_ROWS;
        let stride = size.bytes() / size_of::<Tuple<K>>();
        let fanout = radix.fanout();
        assert!(i32::try_from(fanout * stride).is_ok());
        let mut cursors = memory.zeroed(fanout.next_multiple_of(64))?;
        for (bin, cursor) in cursors[..fanout].iter_mut().enumerate() {
            *cursor = (bin * stride) as u32;
        }
        let rooms = iter::repeat_with(Default::default).take(fanout).collect();
        Ok(Self {
            radix,
            block_rows,
            stride,
            tuples: memory.buffer(fanout * stride)?,
            cursors,
            rooms,
        })
    }

    /// Adds `tuples` to their stages, and writes out each stage that fills.
    pub(super) fn push(
        &mut self,
        isa: Isa,
        factor: Factor,
        tuples: &[Tuple<K>],
        streamer: &mut Streamer<'a>,
        next_page: NextPage<'_, 'a, K>,
    ) {
        vectorise!(isa, |vector| self.push_with(vector, factor, tuples, streamer, next_page));
    }

    #[inline(always)]
    fn push_with(
        &mut self,
        vector: impl Vector,
        factor: Factor,
        tuples: &[Tuple<K>],
        streamer: &mut Streamer<'a>,
        next_page: NextPage<'_, 'a, K>,
    ) {
        let kernel = with_factor!(factor, UNROLL => fill::<K, UNROLL>);
        let Self { radix, block_rows, stride, .. } = *self;
        let (slots, cursors) = (&mut *self.tuples, &mut *self.cursors);
        let (rooms, mut bins) = (&mut *self.rooms, [0; MAX_BLOCK_ROWS + 64]);
        for block in tuples.chunks(block_rows) {
            radix.locate(vector, block, &mut bins);
            // SAFETY: there is a cursor for every bin, and no stage is full, so each has room for
            // the block.
            unsafe { kernel(block, &bins, cursors, slots) };

            let full = Self::list_full(vector, cursors, stride, &mut bins);
            for bin in bins[..full].iter().map(|&bin| bin as usize) {
                let (start, room) = (bin * stride, &mut rooms[bin]);
                let stage = &mut slots[start..start + stride];
                let rows = cursors[bin] as usize - start;
                let mut parts = stage[..rows].chunks_exact(Self::FULL_ROWS);
                for part in parts.by_ref() {
                    if room.is_empty() {
                        *room = next_page(bin);
                    }
                    streamer.append(vector, part, room);
                }
                let rest = parts.remainder().len();
                Self::move_to_front(stage, rows - rest, rest);
                cursors[bin] = (start + rest) as u32;
            }
        }
    }

    /// Writes out the last tuples. Returns the number of unused places in each partition's last page.
    pub(super) fn finish(mut self, next_page: NextPage<'_, 'a, K>) -> Vec<usize> {
        let mut unused = Vec::with_capacity(self.rooms.len());
        for (bin, room) in self.rooms.iter_mut().enumerate() {
            let rest = &self.tuples[bin * self.stride..self.cursors[bin] as usize];
            if !rest.is_empty() && room.is_empty() {
                *room = next_page(bin);
            }
            room[..rest.len()].copy_from_slice(rest);
            unused.push(room.len() - rest.len());
        }
        unused
    }

    /// Lists the full stages in `bins`, and returns their number.
    #[inline(always)]
    fn list_full(vector: impl Vector, cursors: &[u32], stride: usize, bins: &mut [u32]) -> usize {
        let mut len = 0;
        for (first, cursors) in (0..).step_by(64).zip(cursors.as_chunks::<64>().0) {
            // Where each cursor would be if its stage were the first of the group.
            let mut ends = [0; 64];
            for (index, (end, &cursor)) in ends.iter_mut().zip(cursors).enumerate() {
                *end = cursor as i32 - index as i32 * stride as i32;
            }
            let full_end = (first * stride + Self::FULL_ROWS) as i32;
            let full = vector.between(&ends, full_end, i32::MAX);
            len += positions(vector, &[full], first as u32, &mut bins[len..]);
        }
        len
    }

    /// Copies whole lines, of which one is nearly always enough.
    #[inline(always)]
    fn move_to_front(stage: &mut [Tuple<K>], start: usize, rows: usize) {
        let mut done = 0;
        loop {
            stage.copy_within(start + done..start + done + Self::LINE_ROWS, done);
            done += Self::LINE_ROWS;
            if done >= rows {
                break;
            }
        }
    }
}

/// Writes each tuple to `slots[cursors[bin]]`, and advances that cursor. As in the scatter, a group
/// is loaded, then given its positions, and then stored.
///
/// # Safety
///
/// Each tuple's bin must have a cursor, and each cursor as many slots after it as there are tuples.
#[inline(never)]
unsafe fn fill<K: Key, const UNROLL: usize>(
    tuples: &[Tuple<K>],
    bins: &[u32],
    cursors: &mut [u32],
    slots: &mut [Tuple<K>],
) {
    let (groups, rest) = tuples.as_chunks::<UNROLL>();
    for (group, bins) in groups.iter().zip(bins.as_chunks::<UNROLL>().0) {
        read_far_ahead(group);
        let bins = each(bins, |&bin| computed(bin as usize));
        let held = HeldGroup::load(group);
        let positions = each(&bins, |&bin| {
            // SAFETY: the caller vouches for the bin.
            let cursor = unsafe { cursors.get_unchecked_mut(bin) };
            computed(core::mem::replace(cursor, *cursor + 1) as usize)
        });
        for (index, position) in positions.into_iter().enumerate() {
            // SAFETY: the caller vouches for the room.
            held.store(index, unsafe { slots.get_unchecked_mut(position) });
            // Nearly always the line of this store, and otherwise that of the stage's next.
            prefetch_for_store(slots.as_ptr().wrapping_add(position + 1));
        }
    }
    if !rest.is_empty() {
        // SAFETY: the same conditions hold.
        unsafe { fill::<K, 1>(rest, &bins[groups.len() * UNROLL..], cursors, slots) };
    }
}
