//! `UNION ALL`, whose rows are never stored.

use alloc::vec::Vec;
use core::slice;

use sealstone_sql::expr::{ColumnId, Expr};
use sealstone_sql::plan::Plan;

use super::Execution;
use super::key_filter::KeyFilters;
use super::pipeline::{Layout, Pipeline, in_order};
use crate::Result;

impl Execution<'_> {
    pub(super) fn open_union<'e>(
        &'e self,
        plan: &'e Plan,
        columns: &[ColumnId],
        rows: &[Vec<Expr>],
        filters: &KeyFilters,
    ) -> Result<Pipeline<'e>> {
        let branches = plan.inputs.iter().zip(rows).map(|(input, row)| {
            let rename = |id| row[columns.iter().position(|&own| own == id)?].as_column();
            let branch = self.open(input, filters.renamed(rename))?;
            Ok(branch.expand(columns, slice::from_ref(row), None, self))
        });
        let (branches, layout) = (branches.collect::<Result<_>>()?, Layout::of(in_order(columns)));
        Ok(Pipeline::of_branches(branches, layout, self.meter(plan)))
    }
}
