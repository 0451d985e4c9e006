//! A plan node that does the work of a `HashJoinExec`.
//!
//! DataFusion builds on its left input, and Sealstone calls that the right side. So sides are named
//! `build` and `probe` here.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use datafusion::arrow::array::{
    Array, ArrayRef, RecordBatch, RecordBatchOptions, UInt32Array, new_null_array,
};
use datafusion::arrow::compute::{concat_batches, take};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::cast::as_boolean_array;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{DataFusionError, JoinSide, Result};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::coalesce::LimitedBatchCoalescer;
use datafusion::physical_plan::joins::utils::{ColumnIndex, build_join_schema};
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties, common,
};
use futures::{TryStreamExt, stream};
use sealstone_operators::Context;
use sealstone_operators::arrow::{JoinTable, JoinType, Probe};
use tokio::sync::OnceCell;

/// Follows the keys, filter, projection and partitioning of the `original`, which never runs.
pub struct SealstoneJoinExec {
    original: HashJoinExec,
    kind: JoinType,
    /// Where each column of the result comes from.
    columns: Vec<ColumnIndex>,
    /// One for all partitions, or one for each.
    builds: Arc<[OnceCell<Result<Arc<Build>, Arc<DataFusionError>>>]>,
}

struct Build {
    rows: RecordBatch,
    table: JoinTable,
    /// The partitions that have not finished with it.
    probers: AtomicUsize,
    _reservation: MemoryReservation,
}

impl SealstoneJoinExec {
    pub fn new(original: HashJoinExec, kind: JoinType) -> Self {
        let (_, mut columns) = build_join_schema(
            &original.left.schema(),
            &original.right.schema(),
            &original.join_type,
        );
        if let Some(projection) = &original.projection {
            columns = projection.iter().map(|&index| columns[index].clone()).collect();
        }
        let builds = (0..original.left.output_partitioning().partition_count())
            .map(|_| OnceCell::new())
            .collect();
        Self { original, kind, columns, builds }
    }

    /// Another handle on the same join and tables.
    fn share(&self) -> Result<Self> {
        Ok(Self {
            original: self.original.builder().build()?,
            kind: self.kind,
            columns: self.columns.clone(),
            builds: self.builds.clone(),
        })
    }

    async fn build(&self, partition: usize, context: Arc<TaskContext>) -> Result<Arc<Build>> {
        let HashJoinExec { left, right, on, mode, .. } = &self.original;
        let batches = common::collect(left.execute(partition, context.clone())?).await?;
        let rows = concat_batches(&left.schema(), &batches)?;
        let operators = Context::default();
        let table = JoinTable::new(
            self.kind,
            &evaluate(on.iter().map(|pair| &pair.0), &rows)?,
            &operators,
        )?;
        let reservation = MemoryConsumer::new("SealstoneJoinExec").register(context.memory_pool());
        reservation.try_grow(rows.get_array_memory_size() + operators.memory().used_bytes())?;
        let probers = if *mode == PartitionMode::Partitioned {
            1
        } else {
            right.output_partitioning().partition_count()
        };
        Ok(Arc::new(Build { rows, table, probers: probers.into(), _reservation: reservation }))
    }
}

fn evaluate<'a>(
    exprs: impl Iterator<Item = &'a PhysicalExprRef>,
    batch: &RecordBatch,
) -> Result<Vec<ArrayRef>> {
    exprs.map(|expr| expr.evaluate(batch)?.into_array(batch.num_rows())).collect()
}

/// These `columns` of some rows of the probe side and of the build side.
fn gather(
    schema: SchemaRef,
    columns: &[ColumnIndex],
    sides: [&RecordBatch; 2],
    indices: &[UInt32Array; 2],
) -> Result<RecordBatch> {
    let rows = indices[0].len();
    // Where each probing row has one match, its columns need no copy.
    let is_run = |indices: &UInt32Array| {
        indices.null_count() == 0
            && indices.values().iter().zip(indices.value(0)..).all(|(&own, row)| own == row)
    };
    let are_runs = indices.each_ref().map(is_run);
    let column = |ColumnIndex { index, side }: &ColumnIndex| {
        let side = usize::from(*side == JoinSide::Left);
        let (all, indices) = (sides[side].column(*index), &indices[side]);
        Ok(match () {
            () if indices.null_count() == rows => new_null_array(all.data_type(), rows),
            () if are_runs[side] => all.slice(indices.value(0) as usize, rows),
            () => take(all, indices, None)?,
        })
    };
    let columns = columns.iter().map(column).collect::<Result<_>>()?;
    Ok(RecordBatch::try_new_with_options(
        schema,
        columns,
        &RecordBatchOptions::new().with_row_count(Some(rows)),
    )?)
}

/// One partition of the result.
struct Partition {
    join: SealstoneJoinExec,
    build: Arc<Build>,
    input: SendableRecordBatchStream,
    stage: Stage,
    output: LimitedBatchCoalescer,
    batch_rows: usize,
}

enum Stage {
    Reading,
    Probing(RecordBatch, Probe),
    Finishing(Box<dyn Iterator<Item = UInt32Array> + Send>),
    Done,
}

impl Partition {
    async fn next(&mut self) -> Result<Option<RecordBatch>> {
        let (
            SealstoneJoinExec { original, columns, .. },
            Build { rows: build, table, probers, .. },
        ) = (&self.join, &*self.build);
        loop {
            if let Some(batch) = self.output.next_completed_batch() {
                return Ok(Some(batch));
            }
            let found = match &mut self.stage {
                Stage::Reading => {
                    self.stage = match self.input.try_next().await? {
                        Some(batch) => {
                            let probe = table.probe(&evaluate(
                                original.on.iter().map(|pair| &pair.1),
                                &batch,
                            )?)?;
                            Stage::Probing(batch, probe)
                        }
                        // The last partition to end gives the build rows that come alone.
                        None if probers.fetch_sub(1, Ordering::AcqRel) == 1 => {
                            Stage::Finishing(Box::new(table.finish(self.batch_rows)))
                        }
                        None => Stage::Finishing(Box::new(std::iter::empty())),
                    };
                    continue;
                }
                Stage::Probing(batch, probe) => {
                    let indices = match &original.filter {
                        None => probe.next(self.batch_rows),
                        Some(filter) => probe.next_where(self.batch_rows, |pairs| {
                            let pairs = gather(
                                filter.schema().clone(),
                                filter.column_indices(),
                                [batch, build],
                                pairs,
                            )?;
                            let passes = filter
                                .expression()
                                .evaluate(&pairs)?
                                .into_array(pairs.num_rows())?;
                            as_boolean_array(&passes).cloned()
                        })?,
                    };
                    indices.map(|indices| (batch.clone(), indices))
                }
                Stage::Finishing(rest) => rest.next().map(|rows| {
                    (
                        RecordBatch::new_empty(original.right.schema()),
                        [UInt32Array::new_null(rows.len()), rows],
                    )
                }),
                Stage::Done => return Ok(None),
            };
            match found {
                Some((batch, indices)) => {
                    _ = self.output.push_batch(gather(
                        original.schema(),
                        columns,
                        [&batch, build],
                        &indices,
                    )?)?
                }
                None if matches!(self.stage, Stage::Probing(..)) => self.stage = Stage::Reading,
                None => {
                    self.output.finish()?;
                    self.stage = Stage::Done;
                }
            }
        }
    }
}

impl ExecutionPlan for SealstoneJoinExec {
    fn name(&self) -> &str {
        "SealstoneJoinExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.original.properties()
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        self.original.children()
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.original.apply_expressions(visit)
    }

    fn with_new_children(
        self: Arc<Self>,
        children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self::new(
            self.original.builder().with_new_children(children)?.build()?,
            self.kind,
        )))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let (join, input) =
            (self.share()?, self.original.right.execute(partition, context.clone())?);
        let batches = async move {
            let own = if join.original.mode == PartitionMode::Partitioned { partition } else { 0 };
            let build = join.builds[own]
                .get_or_init(async || join.build(own, context.clone()).await.map_err(Arc::new))
                .await;
            let (build, batch_rows) = (
                build.clone().map_err(DataFusionError::Shared)?,
                context.session_config().batch_size(),
            );
            let output = LimitedBatchCoalescer::new(join.schema(), batch_rows, None);
            let partition =
                Partition { join, build, input, stage: Stage::Reading, output, batch_rows };
            Ok::<_, DataFusionError>(stream::try_unfold(partition, |mut partition| async {
                Ok(partition.next().await?.map(|batch| (batch, partition)))
            }))
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            stream::once(batches).try_flatten(),
        )))
    }
}

impl DisplayAs for SealstoneJoinExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("SealstoneJoinExec in place of ")?;
        self.original.fmt_as(format, f)
    }
}

impl fmt::Debug for SealstoneJoinExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.fmt_as(DisplayFormatType::Default, f)
    }
}
