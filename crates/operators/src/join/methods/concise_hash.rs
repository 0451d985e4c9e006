//! The concise hash table join, CHT (Barber et al., 2014).
//!
//! The table is a sparse array of cells with two slots each, of which only the occupied slots are
//! stored. A bitmap says which those are, and counting its bits up to a cell gives the place of the
//! cell's tuples in the dense array. A cell's third tuple, and any after it, go to a small overflow
//! table. All that takes about 10 bytes for an 8-byte tuple.

use alloc::vec::Vec;

use bytemuck::Zeroable;

use super::Job;
use crate::join::batch::BATCH_ROWS;
use crate::join::index::{Fragments, Lookup, SharedTable, probe_all};
use crate::join::pairs::Pairs;
use crate::partition::{Partitioning, Radix, Splitter};
use crate::prefetch::prefetch;
use crate::register::computed;
use crate::segments::Segments;
use crate::vector::{Vector, ones, vectorise};
use crate::{Buffer, Context, Input, Isa, Key, Result, Tuple, Unroll};

/// The place of its first tuple in the dense array, then two bits for each of 16 cells.
type Word = [u32; 2];
const CELLS_PER_WORD: usize = 16;
const CELLS_PER_TUPLE: usize = 2;

// What a cell's two bits can say, besides that it is empty. Counting set bits would need only the
// first two. The third spares all other cells a look at the overflow table.
const ONE: u8 = 0b01;
const TWO: u8 = 0b11;
const OVERFLOWING: u8 = 0b10;

pub(super) fn join<K: Key>(job: Job<'_, '_, K>) -> Result<()> {
    let table = ConciseTable::build(job.build, job.settings.unroll, job.context)?;
    probe_all(&table, job.probe, job.outputs, job.context, "probe")
}

struct ConciseTable<K> {
    radix: Radix<K>,
    words: Buffer<Word>,
    /// Two longer than needed, so that both slots of any cell can be read.
    dense: Buffer<Tuple<K>>,
    overflow: SharedTable<K>,
}

impl<K: Key> ConciseTable<K> {
    /// Partitions first, so that each task owns a stretch of both arrays and needs no latch.
    fn build(tuples: Input<'_, Tuple<K>>, unroll: Unroll, context: &Context<'_>) -> Result<Self> {
        const CELL_BITS: u32 = Partitioning::MAX_BITS;
        let cells = (tuples.len() * CELLS_PER_TUPLE).next_power_of_two().max(CELLS_PER_WORD);
        let bits = cells.ilog2().min(2 * CELL_BITS);
        let first = Partitioning::new(bits.saturating_sub(CELL_BITS)).with_unroll(unroll);
        let (by_cell, radix) = (first.followed_by(bits.min(CELL_BITS)), Radix::new(0, bits));
        let partitions = first.run(tuples, context)?;

        let memory = context.memory();
        let mut words = memory.buffer(radix.fanout() / CELLS_PER_WORD)?;
        let mut dense = memory.buffer(tuples.len() + 2)?;
        let (mut rest, mut next_start) = (&mut *dense, 0);
        let tasks = words.chunks_mut(by_cell.fanout() / CELLS_PER_WORD).enumerate().map(
            |(index, words)| {
                let (rows, start) = (partitions.fragments(index).rows(), next_start);
                next_start += rows;
                (index, words, start, rest.split_off_mut(..rows).expect("the partitions add up"))
            },
        );
        let new_state = |_| Ok((Splitter::new(context)?, Segments::new()));
        let workers = context.threads().min(partitions.fanout());
        let mut states = (0..workers).map(new_state).collect::<Result<Vec<_>>>()?;
        context.for_each_with(states.iter_mut().enumerate(), tasks, |(worker, state), task| {
            let ((cells, overflow), (index, words, start, dense)) = (state, task);
            cells.split(by_cell, partitions.fragments(index), context, *worker)?;
            let _phase = context.phase(*worker, "build");
            fill_words(cells.ends(), start as u32, words);
            let (sorted, mut slots) = (cells.tuples(), dense.iter_mut());
            for (index, tuple) in sorted.iter().enumerate() {
                if index >= 2 && radix.bin(sorted[index - 2].key) == radix.bin(tuple.key) {
                    overflow.extend(&[*tuple], memory)?;
                } else {
                    *slots.next().expect("there is a slot for every tuple") = *tuple;
                }
            }
            Ok(())
        })?;

        drop(partitions);
        let overflow: Vec<_> = states.into_iter().map(|(_, overflow)| overflow).collect();
        let overflow = Segments::concatenate(&overflow, memory)?;
        let overflow = SharedTable::build((&overflow).into(), unroll.shared_build, context)?;
        Ok(Self { radix, words, dense, overflow })
    }

    /// One pass finds each probe's place, and a second reads it. Both prefetch some way ahead.
    #[inline(always)]
    fn look_up_with(
        &self,
        vector: impl Vector,
        isa: Isa,
        probes: &[Tuple<K>],
        pairs: &mut Pairs<'_, K>,
    ) -> Result<()> {
        const AHEAD: usize = 32;
        let (words, dense) = (&*self.words, &*self.dense);
        let word_at = |cell: u32| words.as_ptr().wrapping_add(cell as usize / CELLS_PER_WORD);
        let (mut places, mut states) = ([0_u32; BATCH_ROWS + 64 + AHEAD], [0_u8; BATCH_ROWS]);
        for (cell, probe) in places.iter_mut().zip(probes) {
            *cell = self.radix.bin(probe.key) as u32;
        }
        places[..AHEAD].iter().for_each(|&cell| prefetch(word_at(cell)));
        for (index, state) in states[..probes.len()].iter_mut().enumerate() {
            prefetch(word_at(places[index + AHEAD]));
            let cell = computed(places[index] as usize);
            let ([start, bitmap], shift) =
                (words[cell / CELLS_PER_WORD], cell % CELLS_PER_WORD * 2);
            places[index] = start + stored_tuples(bitmap & ((1 << shift) - 1));
            *state = (bitmap >> shift & 3) as u8;
        }

        let tuple_at = |place: u32| dense.as_ptr().wrapping_add(place as usize);
        places[..AHEAD].iter().for_each(|&place| prefetch(tuple_at(place)));
        let (mut padded, mut crowded, mut crowded_len) =
            ([Tuple::zeroed(); 64], [Tuple::zeroed(); 128], 0);
        let (mut payloads, mut partners, mut hits) =
            ([K::zeroed(); 64], [[K::zeroed(); 64]; 2], [[0; 64]; 2]);
        for (number, (part, states)) in
            probes.chunks(64).zip(states.as_chunks::<64>().0).enumerate()
        {
            let (group, places) =
                (group_of(part, &mut padded), &places[number * 64..][..64 + AHEAD]);
            for (index, probe) in group.iter().enumerate() {
                prefetch(tuple_at(places[index + AHEAD]));
                // A cell with one tuple reads it twice, and so stays in its cache line.
                let (place, has_two) = (computed(places[index] as usize), states[index] >> 1);
                for (slot, tuple) in
                    [dense[place], dense[place + usize::from(has_two)]].iter().enumerate()
                {
                    (partners[slot][index], hits[slot][index]) =
                        (tuple.payload, u8::from(tuple.key == probe.key));
                }
                payloads[index] = probe.payload;
            }
            // Past the last probe, the states are those of empty cells.
            for (slot, least_state) in [ONE, OVERFLOWING].into_iter().enumerate() {
                let found =
                    vector.between(states, least_state, TWO) & vector.between(&hits[slot], 1, 1);
                pairs.push_masked(vector, found, &payloads, &partners[slot])?;
            }
            for index in ones(vector.between(states, OVERFLOWING, OVERFLOWING)) {
                crowded[crowded_len] = group[index];
                crowded_len += 1;
            }
            if crowded_len >= 64 {
                crowded_len -= 64;
                self.overflow.buckets().look_up(isa, &crowded[crowded_len..][..64], pairs)?;
            }
        }
        self.overflow.buckets().look_up(isa, &crowded[..crowded_len], pairs)
    }
}

/// The tuples that the cells of `bitmap` have in the dense array.
#[inline(always)]
fn stored_tuples(bitmap: u32) -> u32 {
    (bitmap | bitmap >> 1 & 0x5555_5555).count_ones()
}

/// Makes a partition's words from where each of its cells ends among its sorted tuples.
fn fill_words(ends: &[u32], mut start: u32, words: &mut [Word]) {
    let mut previous = 0;
    for (word, ends) in words.iter_mut().zip(ends.as_chunks::<CELLS_PER_WORD>().0) {
        let mut bitmap = 0_u32;
        for (cell, &end) in ends.iter().enumerate() {
            let state = [0, ONE, TWO, OVERFLOWING][(end - previous).min(3) as usize];
            bitmap |= u32::from(state) << (2 * cell);
            previous = end;
        }
        *word = [start, bitmap];
        start += stored_tuples(bitmap);
    }
}

impl<K: Key> Lookup<K> for ConciseTable<K> {
    fn look_up(&self, isa: Isa, probes: &[Tuple<K>], pairs: &mut Pairs<'_, K>) -> Result<()> {
        vectorise!(isa, |vector| self.look_up_with(vector, isa, probes, pairs))
    }
}

/// A full group of 64 probes: `probes` themselves, or a copy of them at the start of `padded`.
#[inline(always)]
fn group_of<'a, K: Key>(
    probes: &'a [Tuple<K>],
    padded: &'a mut [Tuple<K>; 64],
) -> &'a [Tuple<K>; 64] {
    probes.first_chunk().unwrap_or_else(|| {
        padded[..probes.len()].copy_from_slice(probes);
        padded
    })
}
