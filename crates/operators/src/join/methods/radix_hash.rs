//! The radix hash join, RHO (Lutsch et al., EDBT 2025, sections 4 and 4.2).

use super::Job;
use crate::join::Output;
use crate::join::index::{BucketTable, Fragments, Site};
use crate::join::pairs::PairBuffer;
use crate::join::radix::{self, PartitionJoin};
use crate::{Context, Key, Result};

pub(super) fn join<K: Key>(job: Job<'_, '_, K>) -> Result<()> {
    radix::join::<K, Hashing<K>>(job)
}

pub(super) struct Hashing<K> {
    table: BucketTable<K>,
    buffer: PairBuffer<K>,
}

impl<K: Key> PartitionJoin<K> for Hashing<K> {
    fn new(context: &Context<'_>) -> Result<Self> {
        Ok(Self { table: BucketTable::new(context)?, buffer: PairBuffer::new(context.memory())? })
    }

    fn join<'t>(
        &mut self,
        site: Site<'_>,
        build: impl Fragments<'t, K>,
        probe: impl Fragments<'t, K>,
        output: &mut Output<'_, K>,
    ) -> Result<()> {
        self.table.build(build, usize::MAX, site)?;
        site.probe(&self.table, probe, &mut self.buffer, output)
    }
}
