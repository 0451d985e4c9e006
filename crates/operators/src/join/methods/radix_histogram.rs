//! The radix join with a histogram-ordered table, RHT (Kim et al., 2009).
//!
//! A build partition is partitioned once more, into buckets of one or two tuples. Its histogram
//! then serves as the hash table.

use super::Job;
use crate::join::Output;
use crate::join::index::{Lookup, Reader, Sorted};
use crate::join::pairs::{PairBuffer, Pairs};
use crate::join::radix::{self, Fragments, PartitionJoin, Site};
use crate::partition::{Partitioning, Radix, Splitter, rows_of};
use crate::prefetch::prefetching;
use crate::{Context, Isa, Key, Result, Tuple};

/// A longer bucket is sorted and searched.
const MAX_SCANNED: usize = 16;

pub(super) fn join<K: Key>(job: Job<'_, '_, K>) -> Result<()> {
    radix::join::<K, Reordering<K>>(job)
}

struct Reordering<K> {
    buckets: Splitter<K>,
    buffer: PairBuffer<K>,
}

impl<K: Key> PartitionJoin<K> for Reordering<K> {
    fn new(context: &Context<'_>) -> Result<Self> {
        Ok(Self { buckets: Splitter::new(context)?, buffer: PairBuffer::new(context.memory())? })
    }

    fn join<'t>(
        &mut self,
        site: Site<'_>,
        build: impl Fragments<'t, K>,
        probe: impl Fragments<'t, K>,
        output: &mut Output<'_, K>,
    ) -> Result<()> {
        let Site { context, worker, unroll, used_bits } = site;
        let bits = build.rows().next_power_of_two().ilog2();
        let by_bucket =
            Partitioning::new(bits).with_unroll(unroll).after(used_bits).named(["build"; 2]);
        self.buckets.split(by_bucket, build, context, worker)?;
        let phase = context.phase(worker, "build");
        for bucket in self.buckets.parts_mut().filter(|bucket| bucket.len() > MAX_SCANNED) {
            bucket.sort_unstable_by_key(|tuple| tuple.key);
        }
        drop(phase);

        let _phase = context.phase(worker, "probe");
        let lookup = &Table {
            radix: by_bucket.radix(),
            ends: self.buckets.ends(),
            tuples: self.buckets.tuples(),
        };
        let mut reader = Reader { lookup, isa: context.isa(), buffer: &mut self.buffer };
        prefetching(probe).try_for_each(|fragment| output.probe(fragment, &mut reader))
    }
}

struct Table<'a, K> {
    radix: Radix<K>,
    ends: &'a [u32],
    tuples: &'a [Tuple<K>],
}

impl<K: Key> Lookup<K> for Table<'_, K> {
    fn look_up(&self, isa: Isa, probes: &[Tuple<K>], pairs: &mut Pairs<'_, K>) -> Result<()> {
        // Finding all buckets first lets their misses overlap, which the branches below prevent.
        let mut buckets = [&self.tuples[..0]; 64];
        for probes in probes.chunks(64) {
            for (bucket, probe) in buckets.iter_mut().zip(probes) {
                *bucket = &self.tuples[rows_of(self.ends, self.radix.bin(probe.key))];
                crate::prefetch::prefetch(bucket.as_ptr());
            }
            for (bucket, probe) in buckets.iter().zip(probes) {
                if bucket.len() > MAX_SCANNED {
                    Sorted(bucket).look_up(isa, &[*probe], pairs)?;
                    continue;
                }
                for tuple in bucket.iter().filter(|tuple| tuple.key == probe.key) {
                    pairs.push(probe.payload, tuple.payload)?;
                }
            }
        }
        Ok(())
    }
}
