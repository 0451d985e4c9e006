//! CrkJoin (Maliszewski et al., 2023), made for the small, slow memory of the first SGX.
//!
//! Both sides are partitioned in place, one bit of the hash at a time, by two pointers that move
//! towards each other, so memory is only ever read and written in order. The first bit keeps one
//! thread busy on each side, and every further bit twice as many.

use alloc::vec;
use alloc::vec::Vec;

use super::Job;
use super::radix_hash::Hashing;
use crate::join::Output;
use crate::join::index::Site;
use crate::join::radix::{PartitionJoin, bits_for};
use crate::partition::{Radix, split_in_place};
use crate::{Key, Result, Tuple};

/// Enough for four billion rows, and fewer than a hash has.
const MAX_BITS: u32 = 24;

pub(super) fn join<K: Key>(job: Job<'_, '_, K>) -> Result<()> {
    let Job { settings, build, probe, outputs, context } = job;
    let shared_bits = (8 * context.threads()).min(probe.len() >> 12).next_power_of_two().ilog2();
    let bits = settings
        .radix_bits
        .map_or_else(|| bits_for::<K>(build.len(), context), |(a, b)| a.saturating_add(b));
    let (mut build, mut probe) = (build.to_buffer(context)?, probe.to_buffer(context)?);

    // Breadth first until there is a piece for every worker. The build side's pieces come first.
    let mut pieces = vec![&mut *build, &mut *probe];
    for bit in 0..shared_bits {
        let mut cuts = vec![0; pieces.len()];
        let tasks = pieces.iter_mut().zip(&mut cuts).rev();
        context.for_each_in("crack", tasks, |(piece, cut)| {
            *cut = crack(piece, bit, context.isa());
            Ok(())
        })?;
        let halves = pieces.into_iter().zip(cuts).map(|(piece, cut)| piece.split_at_mut(cut));
        pieces = halves.flat_map(<[_; 2]>::from).collect();
    }

    let probes = pieces.split_off(pieces.len() / 2);
    let new_state = |(worker, output)| {
        let site = Site { context, worker, unroll: settings.unroll, used_bits: shared_bits };
        Ok((site, output, Hashing::new(context)?))
    };
    let states = outputs.iter_mut().take(probes.len()).enumerate().map(new_state);
    let tasks = pieces.into_iter().zip(probes);
    context.for_each_with(
        states.collect::<Result<Vec<_>>>()?,
        tasks,
        |(site, output, table), (build, probe)| {
            descend(*site, bits.min(MAX_BITS), build, probe, table, output)
        },
    )
}

/// Depth first, so that the last bits are cracked in the cache.
fn descend<K: Key>(
    site: Site<'_>,
    bits: u32,
    build: &mut [Tuple<K>],
    probe: &mut [Tuple<K>],
    table: &mut Hashing<K>,
    output: &mut Output<'_, K>,
) -> Result<()> {
    if probe.is_empty() {
        return Ok(());
    }
    if site.used_bits >= bits || build.is_empty() {
        return table.join(site, [&*build].into_iter(), [&*probe].into_iter(), output);
    }
    let phase = site.context.phase(site.worker, "crack");
    let [(build_0, build_1), (probe_0, probe_1)] = [build, probe].map(|side| {
        let cut = crack(side, site.used_bits, site.context.isa());
        side.split_at_mut(cut)
    });
    drop(phase);
    let site = Site { used_bits: site.used_bits + 1, ..site };
    descend(site, bits, build_0, probe_0, table, output)?;
    descend(site, bits, build_1, probe_1, table, output)
}

/// Moves the tuples whose hash has a 0 at `bit` to the front, and returns their number.
fn crack<K: Key>(tuples: &mut [Tuple<K>], bit: u32, isa: crate::Isa) -> usize {
    let radix = Radix::new(bit, 1);
    split_in_place(isa, tuples, move |key| K::from(radix.bin(key) as u32), K::zeroed())
}
