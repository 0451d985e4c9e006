//! Keeps a radix join within a given amount of scratch memory.
//!
//! A round takes the tuples whose hash starts with its number. Its build side is partitioned whole,
//! and its probe side in as many instalments as it takes. Every round reads both inputs again, in
//! order, which is far cheaper than having the enclave page.

use core::ops::Range;

use super::Tuned;
use crate::partition::{Partitioning, Partitions, Radix, histogram};
use crate::source::split;
use crate::vector::{Vector, first_bits, ones, vectorise};
use crate::{Buffer, Context, Error, Input, Key, Result, Tuple};

/// Past this, reading the inputs again and again is no better than failing.
const MAX_BITS: u32 = 8;
const MIN_CAPACITY: usize = 1 << 12;

/// The scratch memory that partitions may take. The workers' tables and their sinks need the rest.
pub(super) fn usable_bytes(settings: &Tuned, context: &Context<'_>) -> usize {
    let bytes =
        context.memory().available_bytes().min(settings.scratch_bytes.unwrap_or(usize::MAX));
    let worker_bytes = context.cache_bytes().min(2 << 20) * 4 + (1 << 20);
    (bytes - bytes / 16).saturating_sub(context.threads() * worker_bytes)
}

pub(super) struct Rounds<'a, K> {
    sides: [Input<'a, Tuple<K>>; 2],
    context: &'a Context<'a>,
    /// `None` if everything fits at once.
    plan: Option<Plan>,
}

struct Plan {
    bits: u32,
    /// The tuples in each of the three buffers: the staged ones, and each side's partitions.
    capacity: usize,
    task_rows: usize,
    /// For each side, and each task of it, the tuples of each round.
    counts: [Buffer<u32>; 2],
}

impl<'a, K: Key> Rounds<'a, K> {
    pub(super) fn plan(
        build: Input<'a, Tuple<K>>,
        probe: Input<'a, Tuple<K>>,
        settings: &Tuned,
        context: &'a Context<'a>,
    ) -> Result<Self> {
        let (sides, rows) =
            ([build, probe], usable_bytes(settings, context) / size_of::<Tuple<K>>());
        let capacity = (rows / 3).max(MIN_CAPACITY);
        if build.len() + probe.len() <= rows.max(3 * MIN_CAPACITY) {
            return Ok(Self { sides, context, plan: None });
        }

        let rounds = build.len().div_ceil(capacity - capacity / 32).next_power_of_two();
        let radix = Radix::new(0, rounds.ilog2().min(MAX_BITS));
        let longest = build.len().max(probe.len());
        let task_rows = context.task_rows(capacity).min(capacity).max(longest >> 14);
        let count = |side: Input<'_, Tuple<K>>| {
            let tasks = split(0..side.len(), task_rows);
            let mut counts = context.memory().zeroed(tasks.len() * radix.fanout())?;
            let tasks = tasks.zip(counts.chunks_mut(radix.fanout()));
            context.for_each_in("select", tasks, |(rows, counts)| {
                // Neighbouring tasks' counts share cache lines.
                let mut own = [0; 1 << MAX_BITS];
                side.for_each_block(rows, |_, block| {
                    histogram(context.isa(), settings.unroll, block, radix, &mut own)
                });
                counts.copy_from_slice(&own[..counts.len()]);
                Ok(())
            })?;
            Ok(counts)
        };
        let counts = [count(build)?, count(probe)?];
        Ok(Self {
            sides,
            context,
            plan: Some(Plan { bits: radix.fanout().ilog2(), capacity, task_rows, counts }),
        })
    }

    /// The bits of the hash that choose a round.
    pub(super) fn bits(&self) -> u32 {
        self.plan.as_ref().map_or(0, |plan| plan.bits)
    }

    /// Calls `join` so that each probe tuple is passed once, beside all build tuples of its key.
    pub(super) fn run(
        &self,
        partitioning: Partitioning,
        join: &mut impl FnMut(&Partitions<K>, &Partitions<K>) -> Result<()>,
    ) -> Result<()> {
        let context = self.context;
        let Some(plan) = &self.plan else {
            let build = partitioning.run(self.sides[0], context)?;
            return join(&build, &partitioning.run(self.sides[1], context)?);
        };
        let mut stage = context.memory().buffer(plan.capacity)?;
        for round in 0..1 << plan.bits {
            let counts = |side: usize| plan.counts[side].iter().skip(round).step_by(1 << plan.bits);
            let mut partition = |side: usize, tasks: Range<usize>| {
                let counts = counts(side).skip(tasks.start).take(tasks.len()).map(|&n| n as usize);
                let rows = counts.clone().sum();
                context.memory().grow(&mut stage, rows)?;
                self.select(plan, side, round, tasks.zip(counts), &mut stage[..rows])?;
                partitioning.run(&stage[..rows], context)
            };
            let build = partition(0, 0..counts(0).len())?;
            let (mut start, mut rows) = (0, 0);
            for (task, &count) in counts(1).enumerate() {
                if rows > 0 && rows + count as usize > plan.capacity {
                    join(&build, &partition(1, start..task)?)?;
                    (start, rows) = (task, 0);
                }
                rows += count as usize;
            }
            join(&build, &partition(1, start..counts(1).len())?)?;
        }
        Ok(())
    }

    /// Fills `to` with the tuples of `round` from `tasks`, each given with their number.
    fn select(
        &self,
        plan: &Plan,
        side: usize,
        round: usize,
        tasks: impl Iterator<Item = (usize, usize)>,
        mut to: &mut [Tuple<K>],
    ) -> Result<()> {
        let (context, input, radix) = (self.context, self.sides[side], Radix::new(0, plan.bits));
        let tasks = tasks.map(|(task, count)| (task, to.split_off_mut(..count).expect("counted")));
        context.for_each_in("select", tasks, |(task, to)| {
            let (start, mut len) = (task * plan.task_rows, 0);
            input.for_each_block(start..input.len().min(start + plan.task_rows), |_, block| {
                len = vectorise!(context.isa(), |vector| append_bin(
                    vector,
                    block,
                    radix,
                    round as u32,
                    to,
                    len
                ));
            });
            if len == to.len() { Ok(()) } else { Err(Error::InputChanged) }
        })
    }
}

/// Appends the tuples of bin `wanted` to `to[..len]`, as far as they fit, and returns what its
/// length would then be.
#[inline(always)]
fn append_bin<K: Key>(
    vector: impl Vector,
    tuples: &[Tuple<K>],
    radix: Radix<K>,
    wanted: u32,
    to: &mut [Tuple<K>],
    mut len: usize,
) -> usize {
    let mut bins = [0; 64];
    for group in tuples.chunks(64) {
        for (bin, tuple) in bins.iter_mut().zip(group) {
            *bin = radix.bin(tuple.key) as u32;
        }
        for index in ones(vector.between(&bins, wanted, wanted) & first_bits(group.len())) {
            if let Some(slot) = to.get_mut(len) {
                *slot = group[index];
            }
            len += 1;
        }
    }
    len
}
