//! The optimiser rule.

use std::sync::Arc;

use datafusion::arrow::array::new_empty_array;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{self, NullEquality, Result};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode};
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use sealstone_operators::Context;
use sealstone_operators::arrow::{JoinTable, JoinType};

use crate::join::SealstoneJoinExec;

/// Replaces each hash join that Sealstone can run. It must come after DataFusion's own rules.
#[derive(Debug)]
pub struct SealstoneJoins;

/// The same join in Sealstone's terms, where the build side is the right one.
fn kind_of(join: &HashJoinExec) -> Option<JoinType> {
    let kind = match join.join_type {
        common::JoinType::Inner => JoinType::Inner,
        common::JoinType::Left => JoinType::Right,
        // The plan may count on rows without a match keeping their places.
        common::JoinType::Right if join.right.output_ordering().is_none() => JoinType::Left,
        common::JoinType::Full => JoinType::Full,
        common::JoinType::LeftSemi => JoinType::RightSemi,
        common::JoinType::LeftAnti => JoinType::RightAnti,
        common::JoinType::RightSemi => JoinType::LeftSemi,
        common::JoinType::RightAnti => JoinType::LeftAnti,
        _ => return None,
    };
    let is_plain = join.null_equality == NullEquality::NullEqualsNothing
        && !join.null_aware
        && join.fetch().is_none()
        && join.mode != PartitionMode::Auto;
    let no_keys = join
        .on
        .iter()
        .map(|(key, _)| Some(new_empty_array(&key.data_type(&join.left.schema()).ok()?)));
    let takes_keys =
        JoinTable::new(kind, &no_keys.collect::<Option<Vec<_>>>()?, &Context::default()).is_ok();
    (is_plain && takes_keys).then_some(kind)
}

impl PhysicalOptimizerRule for SealstoneJoins {
    fn optimize(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        _: &ConfigOptions,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        plan.transform_up(|plan| match plan.downcast_ref::<HashJoinExec>() {
            Some(join) if let Some(kind) = kind_of(join) => Ok(Transformed::yes(Arc::new(
                SealstoneJoinExec::new(join.builder().build()?, kind),
            ))),
            _ => Ok(Transformed::no(plan)),
        })
        .data()
    }

    fn name(&self) -> &str {
        "sealstone_joins"
    }

    fn schema_check(&self) -> bool {
        true
    }
}
