//! The radix join with a histogram-ordered table, RHT (Kim et al., 2009).

use super::Job;
use crate::join::Output;
use crate::join::index::{Fragments, HistogramTable, Site};
use crate::join::pairs::PairBuffer;
use crate::join::radix::{self, PartitionJoin};
use crate::{Context, Key, Result};

pub(super) fn join<K: Key>(job: Job<'_, '_, K>) -> Result<()> {
    radix::join::<K, Reordering<K>>(job)
}

struct Reordering<K>(HistogramTable<K>, PairBuffer<K>);

impl<K: Key> PartitionJoin<K> for Reordering<K> {
    fn new(context: &Context<'_>) -> Result<Self> {
        Ok(Self(HistogramTable::new(context)?, PairBuffer::new(context.memory())?))
    }

    fn join<'t>(
        &mut self,
        site: Site<'_>,
        build: impl Fragments<'t, K>,
        probe: impl Fragments<'t, K>,
        output: &mut Output<'_, K>,
    ) -> Result<()> {
        let Self(table, buffer) = self;
        table.build(build, site)?;
        site.probe(table, probe, buffer, output)
    }
}
