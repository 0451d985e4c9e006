//! Partitions both sides in one pass, and joins each pair of partitions in the cache.

use alloc::vec::Vec;
use core::cmp::Reverse;

use super::plan::Plan;
use super::table::{Layout, Tables};
use crate::join::index::{Bloom, Site};
use crate::join::methods::Job;
use crate::join::pairs::PairBuffer;
use crate::partition::{Paged, Pager, Radix};
use crate::{Context, Key, Result};

pub(super) struct Partitioned<K> {
    plan: Plan,
    /// For the build and the probe side.
    pagers: [Pager<K>; 2],
}

/// One of `shares` equal parts of a partition's probes.
struct Task {
    partition: usize,
    share: usize,
    shares: usize,
}

impl<K: Key> Partitioned<K> {
    pub(super) fn new(plan: Plan, rows: [usize; 2], context: &Context<'_>) -> Self {
        let radix = match plan.layout {
            Layout::Direct => Radix::low_bits(plan.bits),
            _ => Radix::new(0, plan.bits),
        };
        Self { plan, pagers: rows.map(|rows| Pager::new(rows, radix, context)) }
    }

    /// About what the partitions will take.
    pub(super) fn bytes(&self) -> usize {
        self.pagers.map(Pager::bytes).iter().sum()
    }

    /// The build keys are likely to lie within `range`. Probes that `filter` turns away are never seen
    /// by an output.
    pub(super) fn join(
        self,
        job: Job<'_, '_, K>,
        range: (K, K),
        filter: Option<&Bloom>,
    ) -> Result<()> {
        let (Self { plan: Plan { layout, bits }, pagers }, context) = (self, job.context);
        let unroll = job.settings.unroll;
        let partition = |pager: Pager<K>, input, filter: Option<&Bloom>| {
            let select = |block: &[_], to: &mut dyn FnMut(&[_])| match filter {
                Some(filter) => filter.sift(context.isa(), block, to),
                None => to(block),
            };
            pager.run(input, &select, unroll.scatter, context)
        };
        let (build, probe) =
            (partition(pagers[0], job.build, None)?, partition(pagers[1], job.probe, filter)?);

        let (shared_bits, used_bits) = if layout == Layout::Direct { (bits, 0) } else { (0, bits) };
        // Made on a worker's first task, which most workers of a small join never see.
        let states = job.outputs.iter_mut().map(|output| (output, None)).enumerate();
        context.for_each_with(states, tasks(&build, &probe, context), |state, task| {
            let ((worker, (output, scratch)), Task { partition, share, shares }) = (state, task);
            let (tables, buffer) = match scratch {
                Some(scratch) => scratch,
                None => scratch.insert((Tables::new(context)?, PairBuffer::new(context.memory())?)),
            };
            let site = Site { context, worker: *worker, unroll, used_bits };
            let (_, table) =
                tables.build(layout, build.pages(partition), shared_bits, range, site)?;
            site.probe(table, probe.pages(partition).skip(share).step_by(shares), buffer, output)
        })
    }
}

/// A partition with many probes is shared by several tasks, as far as that pays for building its
/// table once in each. Long tasks come first, so that the workers finish together.
fn tasks<K: Key>(build: &Paged<K>, probe: &Paged<K>, context: &Context<'_>) -> Vec<Task> {
    let partitions = 0..probe.fanout();
    let task_rows = context.task_rows(partitions.clone().map(|index| probe.rows_of(index)).sum());
    let tasks_of = |partition| {
        let share_rows = task_rows.max(8 * build.rows_of(partition));
        let shares = probe.rows_of(partition).div_ceil(share_rows).min(2 * context.threads());
        (0..shares).map(move |share| Task { partition, share, shares })
    };
    let mut tasks: Vec<_> = partitions.flat_map(tasks_of).collect();
    tasks.sort_by_cached_key(|&Task { partition, shares, .. }| {
        Reverse(build.rows_of(partition) + probe.rows_of(partition) / shares)
    });
    tasks
}
