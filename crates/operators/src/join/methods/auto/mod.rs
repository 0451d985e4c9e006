//! The adaptive join: it samples the keys, and takes the first of these plans that fits.
//!
//! 1. If both sides are sorted, a merge.
//! 2. If the build keys repeat often, the radix sort-merge join.
//! 3. If a table of the whole build side stays near the cache, that one table.
//! 4. One pass of partitioning, and a table for each partition.
//! 5. If there is no memory for that, the radix hash join, which can work in rounds.
//!
//! A Bloom filter goes before the third and fourth if few probes have a partner.

mod partitioned;
mod plan;
mod sample;
mod table;

use super::{Job, radix_hash, radix_sort_merge};
use crate::join::index::{Bloom, Filtered, Merge, Site, probe_all};
use crate::join::rounds::usable_bytes;
use crate::sort::is_sorted;
use crate::{Key, Result, Tuple};
use partitioned::Partitioned;
use plan::Plan;
pub(in crate::join) use sample::Sample;
pub(in crate::join) use table::{Layout, Tables};

/// Keys that repeat this often are best sorted: a sink then gets all rows of a key in one call.
const MIN_SORTED_MULTIPLICITY: f64 = 20.0;
/// If more of the probes pass a filter than this, it costs more than it saves.
const MAX_PASSING: f64 = 0.25;
/// No table of one worker's takes more for each byte of its tuples, with a copy of those and the
/// tables that it has tried before.
const TABLE_BYTES_PER_BYTE: usize = 16;
/// With less than this to spare, no other plan would fit either.
const LITTLE_BYTES: usize = 1 << 20;

pub(super) fn join<K: Key>(job: Job<'_, '_, K>) -> Result<()> {
    let Job { settings, build, probe, context, .. } = job;
    let (rows, memory) = ([build.len(), probe.len()], context.memory());
    let (room, build_bytes) = (usable_bytes(settings, context), rows[0] * size_of::<Tuple<K>>());
    let site = Site { context, worker: 0, unroll: settings.unroll, used_bits: 0 };
    let phase = context.phase(0, "sample");
    let samples = [Sample::of(build, rows[0], memory)?, Sample::of(probe, rows[0], memory)?];
    let mut plan = Plan::new(&samples[0], rows, context);
    if let Some((bits, _)) = settings.radix_bits {
        plan.bits = bits.min(plan::MAX_BITS);
    }
    drop(phase);

    if samples.iter().all(|sample| sample.is_sorted)
        && (build.as_slice().is_some() || build_bytes <= room.max(LITTLE_BYTES))
    {
        let build = build.to_resident(context)?;
        if is_sorted(&build, context)? {
            context.report_choice(format_args!("a merge"));
            return probe_all(&Merge(&build), probe, job.outputs, context, "merge");
        }
    }

    if samples[0].multiplicity() >= MIN_SORTED_MULTIPLICITY {
        context.report_choice(format_args!("rsm, since the keys repeat often"));
        drop(samples);
        return radix_sort_merge::join(job);
    }

    if plan.bits == 0 && build_bytes.saturating_mul(TABLE_BYTES_PER_BYTE) <= room.max(LITTLE_BYTES)
    {
        let (build, mut tables) = (build.to_resident(context)?, Tables::new(context)?);
        let (layout, table) =
            tables.build(plan.layout, [&*build].into_iter(), 0, samples[0].range(), site)?;
        let filter = filter(&job, Plan { layout, ..plan }, &samples, site)?;
        context.report_choice(format_args!("{}one {layout}", behind(&filter)));
        let filtered = filter.as_ref().map(|filter| Filtered(filter, table));
        let lookup = filtered.as_ref().map_or(table, |filtered| filtered);
        return probe_all(lookup, probe, job.outputs, context, "probe");
    }

    plan.bits = plan.bits.max(1);
    let partitioned = Partitioned::new(plan, rows, context);
    if partitioned.bytes() + Bloom::bytes_for(rows[0]) > room {
        context.report_choice(format_args!("rho, to save memory"));
        drop(samples);
        return radix_hash::join(job);
    }
    let filter = filter(&job, plan, &samples, site)?;
    let (partitions, layout) = (1 << plan.bits, plan.layout);
    context.report_choice(format_args!("{}{partitions} {layout}s", behind(&filter)));
    partitioned.join(job, samples[0].range(), filter.as_ref())
}

/// A filter for the probes, if it will save more than it costs.
fn filter<K: Key>(
    job: &Job<'_, '_, K>,
    plan: Plan,
    [build_sample, probe_sample]: &[Sample<K>; 2],
    site: Site<'_>,
) -> Result<Option<Bloom>> {
    let Job { build, probe, context, .. } = *job;
    let is_useful = if plan.bits == 0 {
        // A direct table is as quick as the filter.
        plan.layout != Layout::Direct
    } else {
        // What it turns away is not partitioned, and so could not be returned as unmatched.
        !job.outputs[0].kind().keeps_unmatched()
    };
    let is_worth_building = is_useful
        && Bloom::bytes_for(build.len()) <= plan::shared_bytes(context)
        && probe.len() >= (build.len() * context.threads()).max(1 << 16)
        && build_sample.share_matching(probe_sample) <= MAX_PASSING;
    if !is_worth_building {
        return Ok(None);
    }
    // The estimate misses frequent keys that the build sample lacks. The filter itself does not.
    let (filter, sampled, mut passed) = (Bloom::build(build, site)?, probe_sample.tuples(), 0);
    filter.sift(context.isa(), sampled, &mut |tuples| passed += tuples.len());
    Ok((passed as f64 <= MAX_PASSING * sampled.len() as f64).then_some(filter))
}

fn behind(filter: &Option<Bloom>) -> &'static str {
    if filter.is_some() { "a Bloom filter and " } else { "" }
}
