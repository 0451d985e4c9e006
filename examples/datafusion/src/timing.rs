//! Times the joins of a plan, whoever runs them.
//!
//! DataFusion's own metric counts the work of a join's build input too. So the time in each join's
//! stream is added here, and that in its inputs' streams is taken off.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::Instant;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::{StreamExt, stream};

/// `plan`, with its hash joins adding their nanoseconds to `total`.
pub fn time_joins(
    plan: Arc<dyn ExecutionPlan>,
    total: &Arc<AtomicI64>,
) -> Result<Arc<dyn ExecutionPlan>> {
    let timed = |input, sign| {
        Arc::new(Timed { input, sign, total: total.clone() }) as Arc<dyn ExecutionPlan>
    };
    plan.transform_up(|plan| {
        if !matches!(plan.name(), "HashJoinExec" | "SealstoneJoinExec") {
            return Ok(Transformed::no(plan));
        }
        let join = plan.map_children(|input| Ok(Transformed::yes(timed(input, -1))))?.data;
        Ok(Transformed::yes(timed(join, 1)))
    })
    .data()
}

#[derive(Debug)]
struct Timed {
    input: Arc<dyn ExecutionPlan>,
    sign: i64,
    total: Arc<AtomicI64>,
}

impl ExecutionPlan for Timed {
    fn name(&self) -> &str {
        "Timed"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.input.properties()
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(
        self: Arc<Self>,
        mut children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self { input: children.remove(0), sign: self.sign, total: self.total.clone() }))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let (mut input, sign, total) =
            (self.input.execute(partition, context)?, self.sign, self.total.clone());
        let batches = stream::poll_fn(move |waker| {
            let (start, polled) = (Instant::now(), input.poll_next_unpin(waker));
            total.fetch_add(sign * start.elapsed().as_nanos() as i64, Relaxed);
            polled
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}

impl DisplayAs for Timed {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
