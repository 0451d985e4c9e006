//! The indexes that several joins share, and how all workers probe one.

mod bucket_table;
mod buckets;
mod shared_table;
mod sorted;

use alloc::vec::Vec;

use super::pairs::{PairBuffer, Pairs};
use super::{Index, Output, Sink};
use crate::source::split;
use crate::{Context, Input, Isa, Key, Result, Tuple};
pub(super) use bucket_table::BucketTable;
pub(super) use shared_table::SharedTable;
pub(super) use sorted::{Merge, Sorted, run_at};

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

/// A full group of 64 probes: `probes` themselves, or a copy of them at the start of `padded`.
#[inline(always)]
pub(super) fn group_of<'a, K: Key>(
    probes: &'a [Tuple<K>],
    padded: &'a mut [Tuple<K>; 64],
) -> &'a [Tuple<K>; 64] {
    probes.first_chunk().unwrap_or_else(|| {
        padded[..probes.len()].copy_from_slice(probes);
        padded
    })
}
