//! The indexes that several joins share, and how all workers probe one.

mod bloom;
mod bucket_table;
mod direct_table;
mod histogram_table;
mod merge;
mod shared_table;
mod sorted;

use alloc::vec::Vec;

use super::pairs::{PairBuffer, Pairs};
use super::{Index, Output, Sink};
use crate::prefetch::prefetching;
use crate::source::split;
use crate::{Context, Input, Isa, Key, Result, Tuple, Unroll};
pub(super) use bloom::{Bloom, Filtered};
pub(super) use bucket_table::BucketTable;
pub(super) use direct_table::DirectTable;
pub(super) use histogram_table::HistogramTable;
pub(super) use merge::Merge;
pub(super) use shared_table::SharedTable;
pub(super) use sorted::{Sorted, run_at};

/// The tuples whose places in a table are computed at once. With narrow keys they fill a page.
const BLOCK_ROWS: usize = 512;

/// The payload by which a table says that it has none. A real one may be the same, which every
/// table allows for, at some cost; so this is no value that data is likely to hold.
#[inline(always)]
fn marker<K: Key>() -> K {
    K::truncate(0xfb1d_9e63_fd5a_c827)
}

/// The pieces of one partition.
pub(super) trait Fragments<'a, K: 'a>: Iterator<Item = &'a [Tuple<K>]> + Clone {
    fn rows(&self) -> usize {
        self.clone().map(<[_]>::len).sum()
    }
}

impl<'a, K: 'a, I: Iterator<Item = &'a [Tuple<K>]> + Clone> Fragments<'a, K> for I {}

/// Where one worker builds and probes an index.
#[derive(Clone, Copy)]
pub(super) struct Site<'a> {
    pub(super) context: &'a Context<'a>,
    pub(super) worker: usize,
    pub(super) unroll: Unroll,
    /// The bits of the hash that all keys share.
    pub(super) used_bits: u32,
}

impl Site<'_> {
    /// Whether a table of `bytes` misses the cache so often that probes should prefetch.
    fn exceeds_cache(self, bytes: usize) -> bool {
        bytes > self.context.cache_bytes()
    }

    /// Looks up a partition.
    pub(super) fn probe<'t, K: Key>(
        self,
        lookup: &dyn Lookup<K>,
        probe: impl Fragments<'t, K>,
        buffer: &mut PairBuffer<K>,
        output: &mut Output<'_, K>,
    ) -> Result<()> {
        let _phase = self.context.phase(self.worker, "probe");
        let mut reader = Reader { lookup, isa: self.context.isa(), buffer };
        prefetching(probe).try_for_each(|fragment| output.probe(fragment, &mut reader))
    }
}

/// Build tuples that any number of workers can search at once.
pub(super) trait Lookup<K: Key>: Sync {
    /// Adds every match of `probes`, at most a batch of them, to `pairs`.
    fn look_up(&self, isa: Isa, probes: &[Tuple<K>], pairs: &mut Pairs<'_, K>) -> Result<()>;
}

/// One worker's [`Index`] over a [`Lookup`].
pub(super) struct Reader<'a, K> {
    pub(super) lookup: &'a dyn Lookup<K>,
    pub(super) isa: Isa,
    pub(super) buffer: &'a mut PairBuffer<K>,
}

impl<K: Key> Index<K> for Reader<'_, K> {
    fn find(&mut self, probes: &[Tuple<K>], matches: &mut dyn Sink<K>) -> Result<()> {
        let mut pairs = self.buffer.to(matches);
        self.lookup.look_up(self.isa, probes, &mut pairs)?;
        pairs.flush()
    }
}

/// Looks up all of `probe`, in parallel, as the phase `phase`.
pub(super) fn probe_all<K: Key>(
    lookup: &dyn Lookup<K>,
    probe: Input<'_, Tuple<K>>,
    outputs: &mut [Output<'_, K>],
    context: &Context<'_>,
    phase: &'static str,
) -> Result<()> {
    let tasks = split(0..probe.len(), context.task_rows(probe.len()));
    let new_state = |(worker, output)| Ok((worker, output, PairBuffer::new(context.memory())?));
    let states = outputs.iter_mut().take(tasks.len()).enumerate().map(new_state);
    context.for_each_with(
        states.collect::<Result<Vec<_>>>()?,
        tasks,
        |(worker, output, buffer), rows| {
            let _phase = context.phase(*worker, phase);
            let mut reader = Reader { lookup, isa: context.isa(), buffer };
            probe.try_for_each_block(rows, |block| output.probe(block, &mut reader))
        },
    )
}

#[cfg(test)]
mod tests {
    use alloc::vec::Vec;

    use super::*;
    use crate::Join;
    use crate::join::Method;

    #[test]
    fn the_marker_is_an_ordinary_payload() {
        // Dense, sparse and sorted keys.
        for step in [7, 0x0123_4567, 1] {
            let key = |row: u32| if step == 7 { row * 7 % 1999 } else { row.wrapping_mul(step) };
            let tuple =
                |row| Tuple { key: key(row), payload: if row % 3 == 0 { marker() } else { row } };
            let (build, probe): (Vec<_>, Vec<_>) =
                ((0..1999).map(tuple).collect(), (0..3000).map(tuple).collect());
            let join = |method| Join::new(&build, &probe).algorithm(method).summary();
            let expected = join(&Method::NestedLoop);
            Method::ALL.iter().for_each(|method| assert_eq!(join(method), expected, "{method}"));
        }
    }
}
