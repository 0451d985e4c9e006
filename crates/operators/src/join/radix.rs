//! What the radix joins share: partition both sides, then join each pair of partitions.

use alloc::vec::Vec;
use core::ops::Range;

use super::Output;
use super::index::{BucketTable, Fragments, Site};
use super::methods::Job;
use super::rounds::Rounds;
use crate::partition::{Partitioning, Partitions, Splitter};
use crate::prefetch::prefetching;
use crate::source::split;
use crate::{Context, Key, Result, Tuple};

/// A worker's way of joining one pair of partitions after another.
pub(super) trait PartitionJoin<K: Key>: Sized + Send {
    fn new(context: &Context<'_>) -> Result<Self>;

    fn join<'t>(
        &mut self,
        site: Site<'_>,
        build: impl Fragments<'t, K>,
        probe: impl Fragments<'t, K>,
        output: &mut Output<'_, K>,
    ) -> Result<()>;
}

/// The bits that cut `build_rows` into partitions whose hash table takes half of the cache.
pub(super) fn bits_for<K: Key>(build_rows: usize, context: &Context<'_>) -> u32 {
    let partition_rows = BucketTable::<K>::rows_within(context.cache_bytes() / 2);
    build_rows.div_ceil(partition_rows).next_power_of_two().ilog2()
}

pub(super) fn join<K: Key, J: PartitionJoin<K>>(job: Job<'_, '_, K>) -> Result<()> {
    let Job { settings, build, probe, outputs, context } = job;
    let rounds = Rounds::plan(build, probe, settings, context)?;
    let (first_bits, second_bits) = settings.radix_bits.unwrap_or_else(|| {
        let bits = bits_for::<K>(build.len() >> rounds.bits(), context);
        let one_pass = bits <= Partitioning::bits_within(context.cache_bytes());
        if one_pass { (bits, 0) } else { (bits.div_ceil(2) + 1, (bits / 2).max(2) - 1) }
    });
    let first = Partitioning::new(first_bits).with_unroll(settings.unroll).after(rounds.bits());
    let second = (second_bits > 0).then(|| first.followed_by(second_bits));
    let used_bits = second.unwrap_or(first).total_bits();

    // Made on a worker's first task, which most workers of a small join never see.
    let mut workers: Vec<_> = outputs.iter_mut().map(|output| (output, None)).collect();
    rounds.run(first, &mut |build, probe| {
        let tasks = plan_tasks(build, probe, context);
        let states = workers.iter_mut().enumerate();
        context.for_each_with(states, tasks, |(worker, (output, state)), (partition, chunks)| {
            let site = Site { context, worker: *worker, unroll: settings.unroll, used_bits };
            let (joiner, [build_parts, probe_parts]) = match state {
                Some(state) => state,
                None => state
                    .insert((J::new(context)?, [Splitter::new(context)?, Splitter::new(context)?])),
            };
            let (build, probe) =
                (build.fragments(partition), probe.fragments_in(partition, chunks));
            let Some(second) = second else { return joiner.join(site, build, probe, output) };
            build_parts.split(second, build, context, site.worker)?;
            probe_parts.split(second, probe, context, site.worker)?;
            let mut parts =
                build_parts.parts().zip(probe_parts.parts()).filter(|(_, p)| !p.is_empty());
            parts.try_for_each(|(b, p)| joiner.join(site, [b].into_iter(), [p].into_iter(), output))
        })
    })
}

/// Lists each partition with the chunks of the probe side that one task is to cover.
///
/// A partition with many probes is shared by several tasks, as far as that pays for preparing its
/// build side once in each.
fn plan_tasks<K: Key>(
    build: &Partitions<K>,
    probe: &Partitions<K>,
    context: &Context<'_>,
) -> Vec<(usize, Range<usize>)> {
    let task_rows = context.task_rows(probe.len()).min(1 << 18);
    let tasks_of = |partition| {
        let share = task_rows.max(8 * build.fragments(partition).rows());
        let tasks = probe.fragments(partition).rows().div_ceil(share);
        let chunks = if tasks == 0 { 0 } else { probe.chunks() };
        split(0..chunks, chunks.div_ceil(tasks.max(1)).max(1)).map(move |part| (partition, part))
    };
    (0..build.fanout()).flat_map(tasks_of).collect()
}

/// Copies `fragments` to the start of `to`, and returns that part of it.
pub(super) fn concatenate<'a, 't, K: Key>(
    fragments: impl Fragments<'t, K>,
    to: &'a mut crate::Buffer<Tuple<K>>,
    context: &Context<'_>,
) -> Result<&'a mut [Tuple<K>]> {
    context.memory().grow(to, fragments.rows())?;
    let mut len = 0;
    for fragment in prefetching(fragments) {
        to[len..][..fragment.len()].copy_from_slice(fragment);
        len += fragment.len();
    }
    Ok(&mut to[..len])
}
