//! The parallel hash table join, PHT (Blanas et al., 2011): no partitioning, one shared table.

use super::Job;
use crate::join::index::{SharedTable, probe_all};
use crate::{Key, Result};

pub(super) fn join<K: Key>(job: Job<'_, '_, K>) -> Result<()> {
    let table = SharedTable::build(job.build, job.settings.unroll.shared_build, job.context)?;
    probe_all(&table.buckets(), job.probe, job.outputs, job.context, "probe")
}
