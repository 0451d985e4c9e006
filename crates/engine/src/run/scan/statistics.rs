//! What the planner is told of a scan: its table's statistics, and how a sample fares under its filters.

use alloc::vec::Vec;

use sealstone_columnar::BATCH_ROWS;
use sealstone_sql::expr::{ColumnSet, Op};
use sealstone_sql::plan::{Node, ROW_ID, Scan, Statistics};
use sealstone_sql::{Mode, Query};
use spin::mutex::SpinMutex;

use super::loader::{Loader, Morsel};
use super::{layout_of, prune};
use crate::error::set_aside;
use crate::evaluate::{Batch, Columns, Evaluator};
use crate::{Error, Result, Zone};

/// The fraction of the rows that are taken to pass if the sample fails.
const DEFAULT_SELECTIVITY: f64 = 0.4;
/// And if none of it passes.
const LEAST_SELECTIVITY: f64 = 0.3 / BATCH_ROWS as f64;
/// All of a filtered table is sampled if it is as small as a dimension usually is. Its scan reuses what is decoded.
const SMALL_TABLE_ROWS: f64 = (1 << 17) as f64;

impl Loader<'_> {
    /// Checks that each scan of `query` is allowed, and gives it statistics.
    pub(crate) fn describe(&self, query: &mut Query) -> Result<()> {
        let (is_explained, keys) = (query.mode != Mode::Run, keys_of(query));
        let (scans, failure) = (query.scans_mut(), SpinMutex::<_>::new(None));
        for (scan, _) in &scans {
            let columns = scan.columns.iter().filter(|column| column.1 != ROW_ID);
            columns.into_iter().try_for_each(|column| self.table(scan).check(column.1))?;
        }
        let wanted =
            Vec::from_iter(scans.into_iter().filter(|&(_, is_joined)| is_joined || is_explained));
        let workers = wanted
            .iter()
            .map(|(scan, _)| self.max_workers(scan))
            .fold(self.context().threads(), usize::min);
        let outcome = self.context().for_each_with(0..workers, wanted, |_, (scan, _)| {
            scan.statistics = self
                .statistics(scan, &keys)
                .map_err(|error| set_aside(error, &mut failure.lock()))?;
            Ok(())
        });
        failure.into_inner().map_or_else(|| Ok(outcome?), Err)
    }

    fn statistics(&self, scan: &Scan, keys: &ColumnSet) -> Result<Statistics> {
        let (table, groups) = (self.table(scan), prune::groups(scan, self.table(scan), &[]));
        let rows = table.groups().iter().map(|&rows| rows as f64).sum();
        let mut statistics = Statistics { rows, ..Statistics::default() };
        statistics.passing = groups.iter().map(|&group| table.groups()[group] as f64).sum();
        let mut unknown = Vec::new();
        for (index, &(id, column)) in scan
            .columns
            .iter()
            .enumerate()
            .filter(|(_, column)| keys.contains(&column.0) && column.1 != ROW_ID)
        {
            let ranges = (0..table.groups().len()).map(|group| match table.zone(group, column) {
                Zone::Range(range) => Some(range),
                _ => None,
            });
            match ranges.reduce(|a, b| Some([a?[0].min(b?[0]), a?[1].max(b?[1])])).flatten() {
                Some([min, max]) => statistics.distinct.push((id, max.abs_diff(min) as f64 + 1.0)),
                None => unknown.push(index),
            }
        }
        // Rows that all pass, or all fail, may only show that the table is in order. Then more are tried.
        let mut places = Vec::from([4, 1, 7, 3, 5].map(|eighths| groups.len() * eighths / 8));
        let is_whole = statistics.passing <= SMALL_TABLE_ROWS && !scan.filters.is_empty();
        let (mut sampled_rows, mut passed_rows) = (0.0, 0.0);
        while let Some(&place) = places.first().filter(|_| !groups.is_empty()) {
            places.retain(|&other| other != place);
            let most = if is_whole { usize::MAX } else { self.morsel_rows(scan, groups[place]) };
            let sampled = 0..table.groups()[groups[place]].min(most);
            self.for_each_morsel(scan, groups[place], sampled, &mut |morsel| {
                sampled_rows += morsel.rows() as f64;
                passed_rows += morsel.rows() as f64 * self.selectivity(scan, morsel)?;
                for index in unknown.drain(..) {
                    let Some([min, max]) = morsel.column(index)?.range() else { continue };
                    // Values that repeat within the sample are taken to be all that there are.
                    let (values, sampled) = (max.abs_diff(min) as f64 + 1.0, morsel.rows() as f64);
                    let growth = if 8.0 * values <= sampled { 1.0 } else { rows / sampled };
                    statistics.distinct.push((scan.columns[index].0, values * growth));
                }
                morsel.keep_as_sample();
                Ok(())
            })?;
            if scan.filters.is_empty()
                || !is_whole && 0.0 < passed_rows && passed_rows < sampled_rows
            {
                break;
            }
        }
        statistics.passing *= (passed_rows / f64::max(sampled_rows, 1.0)).max(LEAST_SELECTIVITY);
        Ok(statistics)
    }

    fn selectivity(&self, scan: &Scan, morsel: &Morsel<'_>) -> Result<f64> {
        let (filters, len) =
            (layout_of(scan).bind_all(&scan.filters), morsel.rows().min(BATCH_ROWS));
        let (evaluator, stride) =
            (Evaluator::new(self.context(), self.settings.seed), morsel.rows() / len);
        // An offset that varies, or periodic data would be seen at one phase only.
        let rows = (0..len).map(|index| {
            (index * morsel.rows() / len + index.wrapping_mul(0x9e37_79b9) / 256 % stride) as u32
        });
        let mut batch = Batch::of_rows(morsel, evaluator.pool.collect(rows)?);
        match evaluator.filter(&filters, &mut batch) {
            Ok(()) => Ok(batch.len() as f64 / len as f64),
            // If a row makes it fail, the statement will say so if that row is reached.
            Err(Error::Value(_)) => Ok(DEFAULT_SELECTIVITY),
            Err(error) => Err(error),
        }
    }
}

/// The columns whose distinct values matter: those that are joined or grouped by, under any name.
fn keys_of(query: &Query) -> ColumnSet {
    let mut keys = ColumnSet::new();
    for plan in query.ctes.iter().chain([&query.plan]) {
        plan.for_each(&mut |plan| match &plan.node {
            Node::Join(join) => {
                let sides = join
                    .predicates
                    .iter()
                    .filter(|test| matches!(test.op, Op::Compare(_)))
                    .flat_map(|test| &test.args);
                sides.for_each(|side| side.add_columns_to(&mut keys));
            }
            Node::Aggregate { keys: own, .. } | Node::Project(own) => {
                keys.extend(own.iter().filter_map(|(_, key)| key.as_column()))
            }
            Node::Union { rows, .. } => {
                keys.extend(rows.iter().flatten().filter_map(|value| value.as_column()))
            }
            Node::Cte { columns, .. } => keys.extend(columns.iter().map(|column| column.1)),
            _ => {}
        });
    }
    keys
}
