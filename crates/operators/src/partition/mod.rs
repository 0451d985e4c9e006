//! Radix partitioning: groups tuples by some bits of their key's hash.
//!
//! The input is cut into chunks, and a worker takes a chunk's histogram and then scatters it into
//! an output region of its own. Workers thus share nothing, and the scatter finds its input in the
//! last-level cache. In exchange a partition is not contiguous: it has one fragment per chunk.
//!
//! ```
//! use sealstone_operators::partition::Partitioning;
//! use sealstone_operators::{Context, Tuple};
//!
//! let tuples = Tuple::from_keys(&[5_u32, 6, 5, 7, 5]);
//! let partitions = Partitioning::new(2).run(&tuples, &Context::default())?;
//! let fives = |index| partitions.fragments(index).flatten().filter(|t| t.key == 5).count();
//! assert_eq!((0..partitions.fanout()).map(fives).max(), Some(3));
//! # Ok::<(), sealstone_operators::Error>(())
//! ```

mod histogram;
mod in_place;
mod paged;
mod pass;
mod radix;
mod scatter;
mod stage;

use alloc::vec::Vec;
use core::ops::Range;

use crate::source::split;
use crate::{Buffer, Context, Error, Input, Key, Result, Tuple, Unroll};
pub(crate) use histogram::histogram;
pub(crate) use in_place::split_in_place;
pub(crate) use paged::{Paged, Pager};
pub(crate) use pass::{Splitter, rows_of};
pub(crate) use radix::Radix;
pub(crate) use scatter::scatter;

/// A chunk has this many tuples for each partition, on average: enough to be read at full speed,
/// and three standard deviations short of spilling into a second batch of probes.
const FRAGMENT_ROWS: usize = 920;
/// Bounds the task list, and the fragments that a partition has.
const MAX_CHUNKS: usize = 4096;

/// The settings of one partitioning pass.
#[derive(Clone, Copy, Debug)]
pub struct Partitioning {
    used_bits: u32,
    bits: u32,
    unroll: Unroll,
    /// The names of its histogram and its scatter.
    phases: [&'static str; 2],
}

impl Partitioning {
    /// The most bits that one pass can take.
    pub const MAX_BITS: u32 = 14;

    /// Makes 2^`bits` partitions, with `bits` cut to [`MAX_BITS`](Self::MAX_BITS).
    pub fn new(bits: u32) -> Self {
        let bits = bits.min(Self::MAX_BITS);
        Self { used_bits: 0, bits, unroll: Unroll::default(), phases: ["histogram", "scatter"] }
    }

    /// Orders the tuples of a hash table by bucket, of which there can be more than partitions.
    pub(crate) fn into_buckets(bits: u32) -> Self {
        Self { bits, ..Self::new(0) }.named(["build"; 2])
    }

    /// Uses these unroll factors.
    #[must_use]
    pub fn with_unroll(self, unroll: Unroll) -> Self {
        Self { unroll, ..self }
    }

    /// The pass that splits one of this pass's partitions.
    pub(crate) fn followed_by(self, bits: u32) -> Self {
        let bits = bits.min(Self::MAX_BITS);
        Self { bits, ..self }.after(self.total_bits()).named(["histogram_2", "scatter_2"])
    }

    /// For tuples that share the first `used_bits` of their hash.
    pub(crate) fn after(self, used_bits: u32) -> Self {
        Self { used_bits, ..self }
    }

    fn named(self, phases: [&'static str; 2]) -> Self {
        Self { phases, ..self }
    }

    pub(crate) fn radix<K: Key>(self) -> Radix<K> {
        Radix::new(self.used_bits, self.bits)
    }

    /// The bits of the hash that are used up after this pass.
    pub(crate) fn total_bits(self) -> u32 {
        self.used_bits + self.bits
    }

    pub(crate) fn fanout(self) -> usize {
        1 << self.bits
    }

    /// The most bits for which the line being written in each partition, and the one after it,
    /// fill half of `cache_bytes`.
    pub(crate) fn bits_within(cache_bytes: usize) -> u32 {
        (cache_bytes / 2 / 128).max(2).ilog2().min(Self::MAX_BITS)
    }

    /// Partitions `tuples`, in parallel.
    pub fn run<'a, K: Key>(
        self,
        tuples: impl Into<Input<'a, Tuple<K>>>,
        context: &Context<'_>,
    ) -> Result<Partitions<K>> {
        let input = tuples.into();
        Error::check_rows(input.len())?;
        let (fanout, memory) = (self.fanout(), context.memory());
        let chunk_rows = self.chunk_rows(input.len(), context);
        let chunks = split(0..input.len(), chunk_rows);

        let mut tuples = memory.buffer(input.len())?;
        let mut ends = memory.buffer(chunks.len() * fanout)?;
        let states = (0..context.threads().min(chunks.len()))
            .map(|worker| Ok((worker, memory.buffer(fanout)?)))
            .collect::<Result<Vec<_>>>()?;
        let tasks = chunks.zip(tuples.chunks_mut(chunk_rows)).zip(ends.chunks_mut(fanout));
        context.for_each_with(states, tasks, |(worker, cursors), ((rows, tuples), ends)| {
            let blocks = |visit: &mut dyn FnMut(&[Tuple<K>])| {
                input.for_each_block(rows.clone(), |_, block| visit(block));
            };
            pass::run(self, &blocks, pass::Target { tuples, ends, cursors }, context, *worker)
        })?;
        Ok(Partitions { tuples, ends, fanout, chunk_rows })
    }

    /// Cuts `rows` into equal chunks, the same number for each worker.
    fn chunk_rows(self, rows: usize, context: &Context<'_>) -> usize {
        let chunks = rows.div_ceil(self.fanout().max(256) * FRAGMENT_ROWS).clamp(1, MAX_CHUNKS);
        let even_rows = rows.div_ceil(chunks.next_multiple_of(context.threads()));
        even_rows.max(rows.min(1 << 12)).max(1)
    }
}

/// Tuples grouped into partitions. Equal keys are in the same one.
pub struct Partitions<K> {
    /// One region for each chunk.
    tuples: Buffer<Tuple<K>>,
    /// For each chunk, where each partition ends in its region.
    ends: Buffer<u32>,
    fanout: usize,
    chunk_rows: usize,
}

impl<K: Key> Partitions<K> {
    /// The number of partitions.
    pub fn fanout(&self) -> usize {
        self.fanout
    }

    /// The tuples of partition `index`, in the order of the input.
    ///
    /// # Panics
    ///
    /// If `index` is not below the fanout.
    pub fn fragments(&self, index: usize) -> impl Iterator<Item = &[Tuple<K>]> + Clone {
        self.fragments_in(index, 0..self.chunks())
    }

    pub(crate) fn len(&self) -> usize {
        self.tuples.len()
    }

    pub(crate) fn chunks(&self) -> usize {
        self.ends.len() / self.fanout
    }

    pub(crate) fn fragments_in(
        &self,
        index: usize,
        chunks: Range<usize>,
    ) -> impl Iterator<Item = &[Tuple<K>]> + Clone {
        assert!(index < self.fanout, "there is no partition {index} among {}", self.fanout);
        chunks.map(move |chunk| {
            let rows = rows_of(&self.ends[chunk * self.fanout..], index);
            &self.tuples[chunk * self.chunk_rows..][rows]
        })
    }
}
