//! Joins. One side is stored, and the other streams past its table, unless that would not fit in
//! the processor's cache or in the budget: then both are partitioned first.

mod dictionary;
mod emit;
mod keys;
mod partitioned;
mod probe;
mod sorted;
mod table;
mod whole;

use alloc::sync::Arc;
use alloc::vec::Vec;

use sealstone_columnar::{BATCH_ROWS, Type};
use sealstone_sql::expr::{ColumnId, Expr};
use sealstone_sql::plan::{Join, JoinKind, Plan, Strategy};

use super::budget::Reservation;
use super::collect::include;
use super::key_filter::{KeyFilter, KeyFilters};
use super::meter::Meter;
use super::pipeline::{Layout, Next, Operator, Pipeline, Source, in_order};
use super::spool::{Spool, SpoolScan};
use super::{Execution, Worker};
use crate::Result;
use crate::evaluate::Batch;
pub use emit::{Emit, MAX_BATCH_IDS};
use table::JoinTable;
pub(super) use table::Probers;

/// What a build row takes beside its values: its tuple, and its part of a table.
const TABLE_BYTES_PER_ROW: usize = 32;
/// A table of more than this many private caches has left the shared one too.
const MAX_CACHES: usize = 128;

/// The columns in which one side is stored.
struct Side {
    /// Those that are needed, and then any keys that are not among them.
    exprs: Vec<Expr>,
    /// The position of each key.
    keys: Vec<usize>,
}

impl Side {
    fn new(plan: &Plan, join: &Join, side: usize, execution: &Execution<'_>) -> Self {
        let mut exprs = execution.columns(&plan.needed);
        let keys = join.keys.iter().map(|pair| include(&mut exprs, &pair[side])).collect();
        Self { exprs, keys }
    }

    /// One of its columns, for batches of its stored rows.
    fn stored(&self, position: usize) -> Expr {
        Expr::column(ColumnId(position as u32), self.exprs[position].kind)
    }

    fn stored_keys(&self) -> Vec<Expr> {
        self.keys.iter().map(|&position| self.stored(position)).collect()
    }
}

/// What a join does with the batches of its probe side.
struct Spec<'e> {
    kind: JoinKind,
    /// Whether the build side is one whose rows appear even without a match.
    preserves_build: bool,
    probe_keys: Vec<Expr>,
    build_keys: Vec<Expr>,
    /// On pairs, whose last input is the build side.
    residual: Vec<Expr>,
    probe_inputs: usize,
    meter: Option<&'e Meter>,
    execution: &'e Execution<'e>,
}

impl Spec<'_> {
    /// Whether it matters which probing rows have had a match.
    fn tracks_probes(&self) -> bool {
        match self.kind {
            JoinKind::Inner => false,
            JoinKind::Left => !self.preserves_build,
            _ => true,
        }
    }
}

struct Streaming<'e> {
    spec: Spec<'e>,
    table: JoinTable,
    _reservation: Option<Reservation>,
}

impl Operator for Streaming<'_> {
    fn push(&self, batch: &mut Batch<'_>, worker: &Worker<'_>, next: Next<'_>) -> Result<()> {
        self.spec.probe(&self.table, batch, &mut [0; BATCH_ROWS / 64], true, worker, next)
    }

    fn extends_rows(&self) -> bool {
        !self.spec.preserves_build
    }

    fn rest(&self) -> Option<&dyn Source> {
        self.spec.preserves_build.then_some(self)
    }
}

/// The build rows that have found no match.
impl Source for Streaming<'_> {
    fn tasks(&self) -> usize {
        self.table.chunk.rows.div_ceil(self.task_rows())
    }

    fn run(&self, task: usize, worker: &Worker<'_>, next: Next<'_>) -> Result<()> {
        let start = task * self.task_rows();
        self.spec.push_unmatched(
            &self.table,
            start..self.table.chunk.rows.min(start + self.task_rows()),
            worker,
            next,
        )
    }
}

impl Streaming<'_> {
    fn task_rows(&self) -> usize {
        self.spec.execution.settings.context.task_rows(self.table.chunk.rows)
    }
}

impl Execution<'_> {
    pub(super) fn open_join<'e>(
        &'e self,
        plan: &'e Plan,
        join: &'e Join,
        filters: KeyFilters,
    ) -> Result<Pipeline<'e>> {
        let (mut filters, meter) = (share_out(filters, join), self.meter(plan));
        let sides = [0, 1].map(|side| Side::new(&plan.inputs[side], join, side, self));
        // Stores one side, and adds filters on its keys to those of the other.
        let store =
            |side: usize, filters: &mut [KeyFilters; 2], is_filtering: bool| -> Result<Spool> {
                let input = self.open(&plan.inputs[side], filters[side].clone())?;
                let (spool, worker) =
                    (self.collect(input, &sides[side].exprs, usize::MAX, meter)?, self.worker());
                for (pair, &column) in
                    join.keys.iter().zip(&sides[side].keys).filter(|_| is_filtering)
                {
                    if let Some(other) = pair[1 - side].as_column() {
                        let (is_text, scanned) =
                            (pair[side].kind == Type::Text, plan.inputs[1 - side].rows_read());
                        filters[1 - side].0.push((
                            other,
                            Arc::new(KeyFilter::of(&spool, column, is_text, scanned, self)?),
                        ));
                    }
                }
                worker.stopwatch.charge(meter, 0);
                Ok(spool)
            };
        let (build, probe) = if join.strategy == Strategy::BuildLeft { (0, 1) } else { (1, 0) };
        let left = (join.strategy == Strategy::ReduceRight)
            .then(|| store(0, &mut filters, true))
            .transpose()?;
        let drops_unmatched = match join.kind {
            JoinKind::Inner | JoinKind::Semi => true,
            JoinKind::Left => build == 0,
            _ => false,
        };
        let spool = store(build, &mut filters, drops_unmatched && left.is_none())?;

        let bytes = spool.bytes() + spool.rows() * TABLE_BYTES_PER_ROW;
        let is_cached =
            join.keys.is_empty() || bytes / MAX_CACHES <= self.settings.context.cache_bytes();
        let reservation =
            (is_cached && !spool.has_spilled()).then(|| self.store.try_reserve(bytes)).flatten();
        let open_probe = || match left {
            Some(spool) => {
                Ok(SpoolScan::pipeline(spool.into(), in_order(&plan.inputs[0].needed), None, self))
            }
            None => self.open(&plan.inputs[probe], filters[probe].clone()),
        };
        let spec = |layout: &Layout, probe_keys| {
            let pairs = layout.clone().with_input(in_order(&plan.inputs[build].needed));
            let spec = Spec {
                kind: join.kind,
                preserves_build: join.kind == JoinKind::Full
                    || join.kind == JoinKind::Left && build == 0,
                probe_keys,
                build_keys: sides[build].stored_keys(),
                residual: pairs.bind_all(&join.predicates),
                probe_inputs: layout.inputs,
                meter,
                execution: self,
            };
            let layout = match join.kind {
                JoinKind::Mark(mark) => layout.clone().with_input([(mark, 0)]),
                kind if kind.keeps_right() => pairs,
                _ => layout.clone(),
            };
            (spec, layout)
        };
        if reservation.is_none() && bytes > self.task_bytes {
            let (spec, layout) =
                spec(&Layout::of(in_order(&plan.inputs[probe].needed)), sides[probe].stored_keys());
            let source =
                self.partition_sides(spec, (spool, &sides[build]), (open_probe, &sides[probe]))?;
            return Ok(Pipeline::new(source, layout, meter));
        }
        let chunk =
            self.concatenate(spool.pieces, sides[build].exprs.len(), self.settings.context)?;
        let input = open_probe()?;
        let (spec, layout) =
            spec(&input.layout, input.layout.bind_all(join.keys.iter().map(|pair| &pair[probe])));
        let worker = self.worker();
        let table = JoinTable::new(chunk, &spec, self.settings.context, &worker)?;
        worker.stopwatch.charge(meter, 0);
        Ok(input.then(Streaming { spec, table, _reservation: reservation }, layout, meter))
    }
}

/// Which of the `filters` on the rows of `join` hold for its left and for its right input.
fn share_out(filters: KeyFilters, join: &Join) -> [KeyFilters; 2] {
    if join.kind == JoinKind::Full {
        return Default::default();
    }
    let is_inner = join.kind == JoinKind::Inner;
    let mut sides =
        [filters.clone(), if is_inner { filters.clone() } else { KeyFilters::default() }];
    for [left, right] in &join.keys {
        if let Some((left, right)) = left.as_column().zip(right.as_column()) {
            sides[1].extend(filters.renamed(|id| (id == left).then_some(right)));
            sides[0].extend(filters.renamed(|id| (id == right && is_inner).then_some(left)));
        }
    }
    sides
}
