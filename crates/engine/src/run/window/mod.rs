//! Window functions. Rows are sorted by partition and order, and each task then takes whole partitions.

mod frames;
mod functions;
mod percentile;

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::ops::Range;

use sealstone_columnar::cell::NULL;
use sealstone_columnar::{Array, Chunk, Column, Text, Type, Values};
use sealstone_operators::{Buffer, Context, Tuple};
use sealstone_sql::expr::window::WindowCall;
use sealstone_sql::plan::{Plan, SortKey, Window, WindowColumn};

use super::Execution;
use super::collect::include;
use super::key_filter::KeyFilters;
use super::pipeline::{Layout, Pipeline, in_order};
use super::sort::{Key, Sorting, compare_rows};
use crate::Result;

/// The functions of one step.
pub(super) struct Windows {
    /// How many of the sort's keys are those of the partition.
    pub(super) partition_keys: usize,
    calls: Vec<Call>,
}

struct Call {
    call: WindowCall,
    /// The stored column of each argument.
    args: Vec<usize>,
    kind: Type,
}

/// A row is the first of its partition, or of its peers, or neither.
const NEW_PARTITION: u8 = 2;
const NEW_PEERS: u8 = 1;

/// Whole partitions, in order.
struct Rows<'a> {
    /// What each row is the first of.
    starts: &'a [u8],
    args: &'a [Argument<'a>],
    /// The first key of the order.
    key: Option<Key>,
    context: &'a Context<'a>,
}

/// The cells of an argument in each row, which can be [`NULL`].
struct Argument<'a> {
    cells: Buffer<i128>,
    text: Option<&'a Arc<Text>>,
}

impl Rows<'_> {
    /// Cuts `rows` wherever one is the first of something at least as large as `level`.
    fn runs(&self, rows: Range<usize>, level: u8) -> impl Iterator<Item = Range<usize>> {
        let runs = self.starts[rows.clone()].chunk_by(move |_, &next| next < level);
        runs.scan(rows.start, |end, run| Some(core::mem::replace(end, *end + run.len())..*end))
    }

    fn partitions(&self) -> impl Iterator<Item = Range<usize>> {
        self.runs(0..self.starts.len(), NEW_PARTITION)
    }
}

impl Windows {
    /// A column for each function, with a value for each of `rows`, which are whole partitions of `chunk`.
    pub(super) fn compute(
        &self,
        chunk: &Chunk,
        rows: &[Tuple<u64>],
        keys: &[Key],
        execution: &Execution<'_>,
    ) -> Result<Chunk> {
        let (memory, context) = (execution.memory(), &execution.serial);
        let (partition, order) = keys.split_at(self.partition_keys);
        let mut starts = memory.zeroed(rows.len())?;
        for (start, pair) in starts.iter_mut().skip(1).zip(rows.windows(2)) {
            let [a, b] = [0, 1].map(|at| (chunk, pair[at].payload as usize));
            if compare_rows(partition, a, b).is_ne() {
                *start = NEW_PARTITION;
            } else if compare_rows(order, a, b).is_ne() {
                *start = NEW_PEERS;
            }
        }
        let argument = |&column: &usize| {
            let (column, mut cells) = (&chunk.columns[column], memory.buffer(rows.len())?);
            cells
                .iter_mut()
                .zip(rows)
                .for_each(|(cell, row)| *cell = column.cell(row.payload as usize));
            Ok(Argument { cells, text: column.text() })
        };
        let column = |Call { call, args, kind }: &Call| {
            execution.check()?;
            let args = args.iter().map(argument).collect::<Result<Vec<_>>>()?;
            let rows = Rows { starts: &starts, args: &args, key: order.first().copied(), context };
            let mut cells = memory.buffer(starts.len())?;
            let text = rows.apply(*call, *kind, &mut cells)?;
            for partition in rows.partitions().filter(|_| call.is_once) {
                cells[partition][1..].fill(NULL);
            }
            pack(&mut cells, text.filter(|_| *kind == Type::Text), context).map(Arc::new)
        };
        Ok(Chunk {
            rows: rows.len(),
            columns: self.calls.iter().map(column).collect::<Result<_>>()?,
        })
    }
}

/// The column of `cells`, which refer to `text` if there is any.
fn pack(cells: &mut [i128], text: Option<Arc<Text>>, context: &Context<'_>) -> Result<Column> {
    let memory = context.memory();
    let mut validity = memory.buffer(cells.len())?;
    for (valid, cell) in validity.iter_mut().zip(&mut *cells) {
        *valid = u8::from(*cell != NULL);
        *cell *= i128::from(*valid);
    }
    let validity = Some(&*validity).filter(|validity| validity.contains(&1));
    Ok(match text {
        _ if validity.is_none() => Column::nulls(cells.len(), memory),
        Some(text) => {
            let mut codes = memory.buffer(cells.len())?;
            codes.iter_mut().zip(cells).for_each(|(code, cell)| *code = *cell as u32);
            Column::pack(
                Array { values: Values::Text(&text), codes: Some(&codes), validity },
                context,
            )
        }
        None => Column::pack(Array { values: Values::I128(cells), codes: None, validity }, context),
    }?)
}

impl Execution<'_> {
    pub(super) fn open_window<'e>(
        &'e self,
        plan: &'e Plan,
        window: &Window,
    ) -> Result<Pipeline<'e>> {
        let (input, meter) = (self.open(&plan.inputs[0], KeyFilters::default())?, self.meter(plan));
        let computed = plan.node.defined();
        let kept = Vec::from_iter(plan.needed.iter().copied().filter(|id| !computed.contains(id)));
        let mut exprs = self.columns(&kept);
        let partition = window.partition.iter().cloned().map(SortKey::ascending);
        let keys = partition.chain(window.order.iter().cloned());
        let keys = keys.map(|key| Key::stored(&key, &mut exprs)).collect();
        let call = |column: &WindowColumn| Call {
            call: column.call,
            args: column.args.iter().map(|arg| include(&mut exprs, arg)).collect(),
            kind: self.query.columns.expr(column.id).kind,
        };
        let calls = window.columns.iter().map(call).collect();
        let windows = Some(Windows { partition_keys: window.partition.len(), calls });

        let spool = self.collect(input, &exprs, usize::MAX, meter)?;
        let layout = Layout::of(in_order(&kept)).with_input(in_order(&computed));
        Sorting { keys, width: exprs.len(), windows, execution: self }.open(spool, layout, meter)
    }
}
