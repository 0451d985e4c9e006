//! The radix sort-merge join, RSM (Maliszewski et al., 2021): quicksort and merge each partition.

use super::Job;
use crate::join::Output;
use crate::join::index::{Fragments, Merge, Reader, Site};
use crate::join::pairs::PairBuffer;
use crate::join::radix::{self, PartitionJoin, concatenate};
use crate::sort::Sorter;
use crate::{Buffer, Context, Key, Result, Tuple};

/// Quicksort does nearly all the work, and leaves the sorting networks only this much.
const RUN_ROWS: usize = 256;

pub(super) fn join<K: Key>(job: Job<'_, '_, K>) -> Result<()> {
    radix::join::<K, Sorting<K, RUN_ROWS>>(job)
}

/// Sorts both partitions, with merges for up to `RUN_ROWS` tuples, and merges them.
pub(super) struct Sorting<K, const RUN_ROWS: usize> {
    sides: [Buffer<Tuple<K>>; 2],
    sorter: Sorter<K>,
    buffer: PairBuffer<K>,
}

impl<K: Key, const RUN_ROWS: usize> PartitionJoin<K> for Sorting<K, RUN_ROWS> {
    fn new(context: &Context<'_>) -> Result<Self> {
        let memory = context.memory();
        Ok(Self {
            sides: [memory.buffer(0)?, memory.buffer(0)?],
            sorter: Sorter::new(RUN_ROWS, context)?,
            buffer: PairBuffer::new(memory)?,
        })
    }

    fn join<'t>(
        &mut self,
        site: Site<'_>,
        build: impl Fragments<'t, K>,
        probe: impl Fragments<'t, K>,
        output: &mut Output<'_, K>,
    ) -> Result<()> {
        let (context, [build_copy, probe_copy]) = (site.context, &mut self.sides);
        let phase = context.phase(site.worker, "sort");
        let build = concatenate(build, build_copy, context)?;
        self.sorter.sort(build)?;
        let probe = concatenate(probe, probe_copy, context)?;
        self.sorter.sort(probe)?;
        drop(phase);

        let _phase = context.phase(site.worker, "merge");
        output.probe(
            probe,
            &mut Reader { lookup: &Merge(build), isa: context.isa(), buffer: &mut self.buffer },
        )
    }
}
