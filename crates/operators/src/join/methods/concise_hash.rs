//! The concise hash table join, CHT (Barber et al., 2014).
//!
//! The table is a sparse array of cells with two slots each, of which only the occupied slots are
//! stored. A bitmap says which those are, and counting its bits up to a cell gives the place of the
//! cell's tuples in the dense array. A cell's third tuple, and any after it, go to a small overflow
//! table. All that takes about 11 bytes for an 8-byte tuple.

use alloc::vec::Vec;

use bytemuck::Zeroable;

use super::Job;
use crate::join::index::{Lookup, SharedTable, group_of, probe_all};
use crate::join::pairs::Pairs;
use crate::join::radix::Fragments;
use crate::partition::{Partitioning, Radix, Splitter};
use crate::prefetch::prefetch;
use crate::register::computed;
use crate::segments::Segments;
use crate::vector::{Vector, first_bits, ones, vectorise};
use crate::{Buffer, Context, Input, Isa, Key, Result, Tuple, Unroll};

/// The place of its first tuple in the dense array, then two bits for each of 16 cells.
type Word = [u32; 2];
const CELLS_PER_WORD: usize = 16;
const CELLS_PER_TUPLE: usize = 4;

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

    /// Each step prefetches for the whole group what the next one reads.
    #[inline(always)]
    fn look_up_with(
        &self,
        vector: impl Vector,
        isa: Isa,
        probes: &[Tuple<K>],
        pairs: &mut Pairs<'_, K>,
    ) -> Result<()> {
        let (radix, words, dense) = (self.radix, &*self.words, &*self.dense);
        let (mut padded, mut crowded) = ([Tuple::zeroed(); 64], [Tuple::zeroed(); 128]);
        let (mut places, mut slots, mut flags, mut crowded_len) =
            ([0_u32; 64], [0_u8; 64], [0; 64], 0);
        let (mut payloads, mut partners) = ([K::zeroed(); 64], [[K::zeroed(); 64]; 2]);

        for (number, part) in probes.chunks(64).enumerate() {
            let group = group_of(part, &mut padded);
            let next = probes.iter().skip((number + 1) * 64).take(64);
            for (index, probe) in group.iter().enumerate() {
                (places[index], payloads[index]) = (radix.bin(probe.key) as u32, probe.payload);
            }
            for (place, slots) in places.iter_mut().zip(&mut slots) {
                let cell = computed(*place as usize);
                let ([start, bitmap], shift) =
                    (words[cell / CELLS_PER_WORD], cell % CELLS_PER_WORD * 2);
                *place = start + (bitmap & ((1 << shift) - 1)).count_ones();
                *slots = (bitmap >> shift & 3) as u8;
                prefetch(dense.as_ptr().wrapping_add(*place as usize));
            }
            next.for_each(|probe| {
                prefetch(words.as_ptr().wrapping_add(radix.bin(probe.key) / CELLS_PER_WORD))
            });
            for (index, probe) in group.iter().enumerate() {
                // A cell with fewer tuples reads its last one again, and so stays in that line.
                let place = computed(places[index] as usize);
                let (first, second) = (dense[place], dense[place + usize::from(slots[index] >> 1)]);
                (partners[0][index], partners[1][index]) = (first.payload, second.payload);
                flags[index] = slots[index]
                    & (u8::from(first.key == probe.key) | u8::from(second.key == probe.key) << 1);
            }

            let in_use = first_bits(part.len());
            let (second_hits, both) = (vector.between(&flags, 2, 3), vector.between(&flags, 3, 3));
            pairs.push_masked(
                vector,
                in_use & (vector.between(&flags, 1, 1) | both),
                &payloads,
                &partners[0],
            )?;
            pairs.push_masked(vector, in_use & second_hits, &payloads, &partners[1])?;
            for index in ones(in_use & vector.between(&slots, 3, 3)) {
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

/// Makes a partition's words from where each of its cells ends among its sorted tuples.
fn fill_words(ends: &[u32], mut start: u32, words: &mut [Word]) {
    let mut previous = 0;
    for (word, ends) in words.iter_mut().zip(ends.as_chunks::<CELLS_PER_WORD>().0) {
        let mut bitmap = 0_u32;
        for (cell, &end) in ends.iter().enumerate() {
            bitmap |=
                (u32::from(end > previous) | u32::from(end - previous > 1) << 1) << (2 * cell);
            previous = end;
        }
        *word = [start, bitmap];
        start += bitmap.count_ones();
    }
}

impl<K: Key> Lookup<K> for ConciseTable<K> {
    fn look_up(&self, isa: Isa, probes: &[Tuple<K>], pairs: &mut Pairs<'_, K>) -> Result<()> {
        vectorise!(isa, |vector| self.look_up_with(vector, isa, probes, pairs))
    }
}
