//! The radix hash join, RHO (Lutsch et al., EDBT 2025, sections 4 and 4.2).

use alloc::vec::Vec;
use core::ops::Range;

use super::bucket_table::BucketTable;
use super::{Algorithm, Output};
use crate::partition::{Partitioning, Partitions, Pass, rows_of};
use crate::prefetch::prefetching;
use crate::source::split;
use crate::{Buffer, Context, Input, Key, Result, Tuple, Unroll};

/// The radix hash join (`rho`): partitions both sides until a build partition fits in the cache,
/// then joins each pair of partitions with a hash table.
///
/// It needs scratch memory of about the size of both inputs.
///
/// ```
/// use sealstone_operators::join::RadixHash;
/// use sealstone_operators::{Join, Tuple, Unroll};
///
/// let unoptimised = RadixHash::default().with_unroll(Unroll::NONE).with_bits(7, 7);
/// let keys = Tuple::from_keys(&[1_u64, 2, 2]);
/// assert_eq!(Join::new(&keys, &keys).algorithm(&unoptimised).count()?, 5);
/// # Ok::<(), sealstone_operators::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct RadixHash {
    unroll: Unroll,
    bits: Option<(u32, u32)>,
}

impl Default for RadixHash {
    fn default() -> Self {
        Self::DEFAULT
    }
}

impl RadixHash {
    pub(super) const DEFAULT: Self = Self { unroll: Unroll::ICE_LAKE, bits: None };

    /// Uses these unroll factors.
    #[must_use]
    pub fn with_unroll(self, unroll: Unroll) -> Self {
        Self { unroll, ..self }
    }

    /// Takes this many bits in the first and second pass, instead of choosing from the cache size.
    /// With 0 `second` bits there is no second pass.
    #[must_use]
    pub fn with_bits(self, first: u32, second: u32) -> Self {
        Self { bits: Some((first, second)), ..self }
    }

    /// The passes that leave a build partition's table half of the cache.
    fn passes<K: Key>(
        &self,
        build_rows: usize,
        cache_bytes: usize,
    ) -> (Partitioning, Option<Partitioning>) {
        let (first_bits, second_bits) = self.bits.unwrap_or_else(|| {
            let partition_rows = BucketTable::<K>::rows_within(cache_bytes / 2);
            let bits = build_rows.div_ceil(partition_rows).next_power_of_two().ilog2();
            let one_pass = bits <= Partitioning::bits_within(cache_bytes);
            if one_pass { (bits, 0) } else { (bits.div_ceil(2) + 1, (bits / 2).max(2) - 1) }
        });
        let first = Partitioning::new(first_bits).with_unroll(self.unroll);
        (first, (second_bits > 0).then(|| first.followed_by(second_bits)))
    }
}

impl<K: Key> Algorithm<K> for RadixHash {
    fn join(
        &self,
        build: Input<'_, Tuple<K>>,
        probe: Input<'_, Tuple<K>>,
        outputs: &mut [Output<'_, K>],
        context: &Context<'_>,
    ) -> Result<()> {
        let (first, second) = self.passes::<K>(build.len(), context.cache_bytes());
        let task_rows = context.task_rows(probe.len());
        let (build, probe) = (first.run(build, context)?, first.run(probe, context)?);
        let tasks = plan_tasks(&build, &probe, task_rows);

        let new_worker = |(worker, output)| {
            let table = BucketTable::new(context)?;
            let used_bits = second.unwrap_or(first).total_bits();
            let joiner = Joiner { context, worker, output, table, used_bits, unroll: self.unroll };
            let splitters = second.map(|second| {
                Ok([
                    Splitter::new(second, context, worker)?,
                    Splitter::new(second, context, worker)?,
                ])
            });
            Ok((joiner, splitters.transpose()?))
        };
        let workers = outputs.iter_mut().take(tasks.len()).enumerate().map(new_worker);
        let workers = workers.collect::<Result<Vec<_>>>()?;

        context.for_each_with(workers, tasks, |(joiner, splitters), (partition, chunks)| {
            let (build, probe) =
                (build.fragments(partition), probe.fragments_in(partition, chunks));
            let Some([build_splitter, probe_splitter]) = splitters else {
                return joiner.join(build, probe);
            };
            let parts = build_splitter.split(build)?.zip(probe_splitter.split(probe)?);
            parts.filter(|(_, probe)| !probe.is_empty()).try_for_each(|(build, probe)| {
                joiner.join([build].into_iter(), [probe].into_iter())
            })
        })
    }
}

fn total_rows<'a, K: 'a>(fragments: impl Iterator<Item = &'a [Tuple<K>]>) -> usize {
    fragments.map(<[_]>::len).sum()
}

/// Lists each partition with the chunks of the probe side that one task is to cover.
///
/// A partition with more than `task_rows` probes is shared by several tasks, as far as that pays
/// for building its table once in each.
fn plan_tasks<K: Key>(
    build: &Partitions<K>,
    probe: &Partitions<K>,
    task_rows: usize,
) -> Vec<(usize, Range<usize>)> {
    let tasks_of = |partition| {
        let share = task_rows.max(4 * total_rows(build.fragments(partition)));
        let tasks = total_rows(probe.fragments(partition)).div_ceil(share);
        let chunks = if tasks == 0 { 0 } else { probe.chunks() };
        split(0..chunks, chunks.div_ceil(tasks.max(1)).max(1)).map(move |part| (partition, part))
    };
    (0..build.fanout()).flat_map(tasks_of).collect()
}

/// Joins one pair of partitions after another.
struct Joiner<'a, 'sink, K> {
    context: &'a Context<'a>,
    worker: usize,
    output: &'a mut Output<'sink, K>,
    table: BucketTable<K>,
    used_bits: u32,
    unroll: Unroll,
}

impl<K: Key> Joiner<'_, '_, K> {
    fn join<'t>(
        &mut self,
        build: impl Iterator<Item = &'t [Tuple<K>]> + Clone,
        probe: impl Iterator<Item = &'t [Tuple<K>]>,
    ) -> Result<()> {
        let phase = self.context.phase(self.worker, "build");
        let rows = total_rows(build.clone());
        self.table.build(prefetching(build), rows, self.used_bits, self.unroll.build)?;
        drop(phase);

        let _phase = self.context.phase(self.worker, "probe");
        prefetching(probe).try_for_each(|fragment| self.output.probe(fragment, &mut self.table))
    }
}

/// Runs the second pass over one partition after another, into memory that stays in the cache.
struct Splitter<'a, K> {
    context: &'a Context<'a>,
    pass: Pass<'a, K>,
    ends: Buffer<u32>,
    tuples: Buffer<Tuple<K>>,
}

impl<'a, K: Key> Splitter<'a, K> {
    fn new(partitioning: Partitioning, context: &'a Context<'a>, worker: usize) -> Result<Self> {
        Ok(Self {
            context,
            pass: Pass::new(partitioning, context, worker)?,
            ends: context.memory().buffer(partitioning.fanout())?,
            tuples: context.memory().buffer(0)?,
        })
    }

    fn split<'t>(
        &mut self,
        fragments: impl Iterator<Item = &'t [Tuple<K>]> + Clone,
    ) -> Result<impl Iterator<Item = &[Tuple<K>]>> {
        let len = total_rows(fragments.clone());
        self.context.memory().grow(&mut self.tuples, len)?;
        let blocks = |visit: &mut dyn FnMut(&[Tuple<K>])| fragments.clone().for_each(visit);
        self.pass.run(&blocks, &mut self.tuples[..len], &mut self.ends)?;
        Ok((0..self.ends.len()).map(|index| &self.tuples[rows_of(&self.ends, index)]))
    }
}
