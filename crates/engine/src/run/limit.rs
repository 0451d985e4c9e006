//! `LIMIT` and `OFFSET`.

use sealstone_sql::plan::Plan;

use super::Execution;
use super::key_filter::KeyFilters;
use super::pipeline::{Layout, Pipeline, in_order};
use super::spool::SpoolScan;
use crate::Result;

impl Execution<'_> {
    /// Its input stops once there are rows enough.
    pub(super) fn open_limit<'e>(
        &'e self,
        plan: &'e Plan,
        offset: usize,
        limit: Option<usize>,
    ) -> Result<Pipeline<'e>> {
        let (end, meter) = (offset.saturating_add(limit.unwrap_or(usize::MAX)), self.meter(plan));
        let input = self.open(&plan.inputs[0], KeyFilters::default())?;
        let spool = self.collect(input, &self.columns(&plan.needed), end, meter)?;
        Ok(Pipeline::new(
            SpoolScan::new(spool.into(), offset..end, self),
            Layout::of(in_order(&plan.needed)),
            meter,
        ))
    }
}
