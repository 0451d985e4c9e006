//! The parallel sort-merge join, PSM (Maliszewski et al., 2021).

use super::Job;
use crate::join::index::{Merge, probe_all};
use crate::sort::ordered;
use crate::{Key, Result};

pub(super) fn join<K: Key>(job: Job<'_, '_, K>) -> Result<()> {
    let (build, probe) = (ordered(job.build, job.context)?, ordered(job.probe, job.context)?);
    probe_all(&Merge(&build), (&*probe).into(), job.outputs, job.context, "merge")
}
