//! The start of most pipelines: reads a table a *morsel* at a time.
//!
//! A morsel is a row group, or as much of one as a task has room for. Tests that vectors can do make
//! a mask of its rows, straight from the packed columns. The other filters see the batches that are left.

mod dictionary;
mod loader;
mod mask;
mod prune;
mod split;
mod statistics;

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::ops::Range;

use sealstone_columnar::{BATCH_ROWS, Chunk, Lanes};
use sealstone_operators::batch::positions;
use sealstone_sql::expr::Expr;
use sealstone_sql::plan::Scan;

use super::key_filter::{Bits, KeyFilter, KeyFilters};
use super::meter::{Meter, note};
use super::pipeline::{ChunkSource, Layout, Next, Pipeline, Source};
use super::{Execution, Worker};
use crate::evaluate::{Batch, Columns, Evaluator, Place};
use crate::{Result, Zone};
pub(crate) use loader::Loader;
use loader::Morsel;
use mask::Mask;

/// A row group is split among tasks only if a worker would otherwise have fewer than this many.
const TASKS_PER_WORKER: usize = 4;
/// Each task decodes its group's dictionaries again, so such groups stay whole if there are a few.
const SMALL_GROUP_ROWS: usize = 1 << 16;

struct TableScan<'e> {
    scan: &'e Scan,
    loader: &'e Loader<'e>,
    /// Each has some rows of a group.
    tasks: Vec<(usize, Range<usize>)>,
    filters: Vec<Expr>,
    /// Each with its position among the scan's columns.
    key_filters: Vec<(usize, Arc<KeyFilter>)>,
    meter: Option<&'e Meter>,
}

fn layout_of(scan: &Scan) -> Layout {
    Layout::of(scan.columns.iter().map(|column| column.0).zip(0..))
}

impl Execution<'_> {
    pub(super) fn open_scan<'e>(
        &'e self,
        scan: &'e Scan,
        filters: KeyFilters,
        meter: Option<&'e Meter>,
    ) -> Result<Pipeline<'e>> {
        let layout = layout_of(scan);
        let own = filters
            .0
            .into_iter()
            .filter_map(|(id, filter)| Some((layout.places.get(&id)?.column, filter)));
        let mut source = TableScan::new(scan, self.loader, own.collect(), meter);
        let table = self.loader.table(scan);
        let groups = prune::groups(scan, table, &source.key_filters);
        if groups.len() < table.groups().len() {
            note(meter, format_args!("{} of {} row groups", groups.len(), table.groups().len()));
        }
        let mut parts = match scan.is_split {
            true => split::share(scan, table, self.partition, self.partitions),
            false => groups.iter().map(|&group| (group, 0..table.groups()[group])).collect(),
        };
        parts.retain(|(group, _)| groups.binary_search(group).is_ok());
        let rows = parts.iter().fold(0_usize, |all, (_, rows)| all.saturating_add(rows.len()));
        let threads = self.settings.context.threads();
        let least = if parts.len() < 2 * threads { 1 } else { SMALL_GROUP_ROWS };
        let share = rows.div_ceil(TASKS_PER_WORKER * threads).max(least);
        for (group, rows) in parts {
            let morsel_rows = self.loader.morsel_rows(scan, group);
            let step = share.checked_next_multiple_of(morsel_rows).unwrap_or(usize::MAX);
            let task = |start: usize| (group, start..rows.end.min(start.saturating_add(step)));
            source.tasks.extend(rows.clone().step_by(step).map(task));
        }
        Ok(Pipeline::new(source, layout, meter))
    }
}

impl<'e> TableScan<'e> {
    fn new(
        scan: &'e Scan,
        loader: &'e Loader<'e>,
        key_filters: Vec<(usize, Arc<KeyFilter>)>,
        meter: Option<&'e Meter>,
    ) -> Self {
        let filters = layout_of(scan).bind_all(&scan.filters);
        Self { scan, loader, tasks: Vec::new(), filters, key_filters, meter }
    }

    fn for_each_morsel(
        &self,
        task: usize,
        visit: &mut dyn FnMut(&Morsel<'_>) -> Result<()>,
    ) -> Result<()> {
        let (group, rows) = self.tasks[task].clone();
        self.loader.for_each_morsel(self.scan, group, rows, visit)
    }

    /// Passes on the rows of `morsel` that pass. However few do, all batches but
    /// the last leave the mask nearly full.
    fn select(&self, morsel: &Morsel<'_>, evaluator: &Evaluator, next: Next<'_>) -> Result<()> {
        let (mut mask, mut later) =
            (Mask::new(morsel, evaluator, self.loader.context()), Vec::new());
        for filter in &self.filters {
            if !mask.try_filter(filter, self.meter)? {
                later.push(filter);
            }
        }
        let mut key_filters =
            Vec::from_iter(self.key_filters.iter().filter(|(_, filter)| !filter.is_useless()));
        key_filters.sort_by_key(|(_, filter)| (filter.selectivity().unwrap_or(0.0) * 100.0) as u32);
        let mut later_keys = Vec::new();
        for (column, filter) in key_filters {
            if !mask.filter_keys(*column, filter, self.meter)? {
                later_keys.push((*column, filter));
            }
        }
        note(self.meter.filter(|_| !later.is_empty()), "batch filter");

        let pool = &evaluator.pool;
        let mut pass_on = |batch: &mut Batch<'_>| {
            for &(column, filter) in &later_keys {
                filter.apply(Place { input: 0, column }, batch, evaluator)?;
                let is_exact = matches!(filter.bits, Bits::Exact(_));
                note(self.meter, if is_exact { "bitmap filter" } else { "Bloom filter" });
            }
            evaluator.filter(later.iter().copied(), batch)?;
            next(batch)
        };
        let Some(words) = mask.finish() else {
            return Batch::for_each_run(morsel, 0..morsel.rows(), pool, pass_on);
        };
        let (mut rest, mut first) = (&*words, 0);
        while !rest.is_empty() {
            let (mut rows, mut len): (Lanes<'_, u32>, _) = (pool.lanes(BATCH_ROWS + 64)?, 0);
            while len <= BATCH_ROWS * 3 / 4 && !rest.is_empty() {
                // So many words fit even if all their bits are set.
                let now = rest
                    .split_off(..rest.len().min((BATCH_ROWS - len) / 64))
                    .expect("within the length");
                len += positions(evaluator.isa, now, first, &mut rows[len..]);
                first += 64 * now.len() as u32;
            }
            rows.set_len(len);
            pass_on(&mut Batch::of_rows(morsel, rows))?;
        }
        Ok(())
    }
}

impl Source for TableScan<'_> {
    fn tasks(&self) -> usize {
        self.tasks.len()
    }

    fn run(&self, task: usize, worker: &Worker<'_>, next: Next<'_>) -> Result<()> {
        self.for_each_morsel(task, &mut |morsel| self.select(morsel, &worker.evaluator, next))
    }

    fn max_workers(&self) -> usize {
        self.loader.max_workers(self.scan)
    }

    fn zone(&self, task: usize, column: usize) -> Zone<'_> {
        prune::zone_of(self.scan, self.loader.table(self.scan), self.tasks[task].0, column)
    }

    fn as_chunks(&self) -> Option<&dyn ChunkSource> {
        (self.filters.is_empty() && self.key_filters.is_empty()).then_some(self)
    }
}

impl ChunkSource for TableScan<'_> {
    fn chunks(
        &self,
        task: usize,
        columns: &[usize],
        next: &mut dyn FnMut(Chunk) -> Result<()>,
    ) -> Result<()> {
        self.for_each_morsel(task, &mut |morsel| {
            let columns = columns.iter().map(|&index| morsel.column(index).cloned());
            next(Chunk { rows: morsel.rows(), columns: columns.collect::<Result<_>>()? })
        })
    }
}
