//! `rho-oram`: the radix hash join, with every array that it indexes by a secret in an [`Oram`]
//! (TEEBench, section 6.2).
//!
//! The probe is one loop whose steps all look alike, each taking one link of one chain. Their number is
//! revealed: the matches, and the collisions of a secret hash.

use super::Job;
use crate::oblivious::{Choice, Oram, random_word, reveal};
use crate::{Context, Input, Key, Result, Tuple};

/// The buckets of a partition's table, as a power of two.
const TABLE_BITS: u32 = 10;

/// A key, a payload, and the position plus one of the next in its chain. The last word is not used.
type Entry = [u64; 4];

#[derive(Clone, Copy)]
struct Hash {
    factor: u64,
    bits: u32,
}

impl Hash {
    /// The leading bits are the partition, so that the tables lie side by side.
    fn bucket(self, key: u64) -> usize {
        (key.wrapping_mul(self.factor) >> (64 - self.bits)) as usize
    }
}

pub(in super::super) fn join<K: Key>(mut job: Job<'_, '_, K>) -> Result<()> {
    let (context, [probe_rows, build_rows]) = (job.context, [job.probe.len(), job.build.len()]);
    let hash = Hash { factor: random_word(context)? | 1, bits: (2 * build_rows).max(2).ilog2() };
    let (mut probes, mut entries) =
        (partition(job.probe, hash, context)?, partition(job.build, hash, context)?);

    // Each bucket has the position plus one of its first entry, and the length of its chain.
    let (phase, mut buckets) =
        (context.phase(0, "build"), Oram::<[u32; 2]>::new(1 << hash.bits, context)?);
    for position in 0..build_rows {
        let [key, payload, ..] = entries.get(position)?;
        let [next, _] = buckets
            .update(hash.bucket(key), |[_, len]| [position as u32 + 1, len.wrapping_add(1)])?;
        entries.set(position, [key, payload, next.into(), 0])?;
    }
    drop(phase);

    let (phase, mut steps) = (context.phase(0, "probe"), 0_u64);
    for position in 0..probe_rows {
        let len = u64::from(buckets.get(hash.bucket(probes.get(position)?[0]))?[1]);
        steps = steps.wrapping_add(len | Choice::equal(len, 0).bit());
    }
    let steps = reveal(steps).try_into().unwrap_or(usize::MAX);
    let (mut candidates, mut position, mut link, mut has_partner) =
        (job.candidates(steps)?, 0_u64, 0, Choice::NO);
    for step in 0..steps {
        let [key, own, ..] = probes.get(position as usize)?;
        let starts = Choice::equal(link, 0);
        link = starts.select(buckets.get(hash.bucket(key))?[0].into(), link);
        let has_entry = Choice::less(0, link);
        let [other, partner, next, _] =
            entries.get(has_entry.keep(link.wrapping_sub(1)) as usize)?;
        let matches = has_entry & Choice::equal(key, other);
        (link, has_partner) = (has_entry.keep(next), matches | has_partner & !starts);
        let ends = Choice::equal(link, 0);
        candidates.set_pair(step, matches, [own, partner]);
        candidates.set_lone(step, job.is_lone(has_partner) & ends, own);
        position = position.wrapping_add(ends.bit());
    }
    drop((phase, probes, entries, buckets));
    job.emit_candidates(candidates)
}

/// A histogram, its prefix sums, and a scatter.
fn partition<K: Key>(
    tuples: Input<'_, Tuple<K>>,
    hash: Hash,
    context: &Context<'_>,
) -> Result<Oram<Entry>> {
    // A copy, since the two passes must agree.
    let (tuples, fanout) = (tuples.to_buffer(context)?, 1 << hash.bits.saturating_sub(TABLE_BITS));
    let _phase = context.phase(0, "partition");
    let (mut cursors, mut entries) =
        (Oram::<u32>::new(fanout, context)?, Oram::new(tuples.len().max(1), context)?);
    let advance = |cursors: &mut Oram<u32>, tuple: &Tuple<K>| {
        cursors.update(hash.bucket(tuple.key.into()) >> TABLE_BITS, |cursor| cursor.wrapping_add(1))
    };
    tuples.iter().try_for_each(|tuple| advance(&mut cursors, tuple).map(drop))?;
    (0..fanout).try_fold(0_u32, |start, part| {
        cursors.update(part, |_| start).map(|len| start.wrapping_add(len))
    })?;
    for tuple in &*tuples {
        entries.set(
            advance(&mut cursors, tuple)? as usize,
            [tuple.key.into(), tuple.payload.into(), 0, 0],
        )?;
    }
    Ok(entries)
}
