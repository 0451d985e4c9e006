//! Splits a scan among the tasks of a cluster, by nothing that could differ between their machines.

use alloc::vec::Vec;
use core::ops::Range;

use sealstone_sql::plan::Scan;

use super::loader::MAX_MORSEL_ROWS;
use super::prune;
use crate::Table;

/// The shares differ by about one of so many parts.
const UNITS_PER_SHARE: usize = 8;

/// The rows of one `partition`, each part with its group. They follow those of the partition before, so
/// that the order of the tasks is that of the table.
pub(super) fn share(
    scan: &Scan,
    table: &dyn Table,
    partition: usize,
    partitions: usize,
) -> Vec<(usize, Range<usize>)> {
    let groups = prune::groups(scan, table, &[]);
    let total = groups.iter().map(|&group| table.groups()[group]).fold(0, usize::saturating_add);
    let share = total.div_ceil(partitions);
    // A group is cut only where a morsel could end.
    let unit = (share / UNITS_PER_SHARE).clamp(1, MAX_MORSEL_ROWS).next_power_of_two();
    let (mut parts, mut first) = (Vec::new(), 0_usize);
    for group in groups {
        let rows = table.groups()[group];
        let [start, end] = [partition, partition + 1].map(|boundary| {
            let within = share.saturating_mul(boundary).saturating_sub(first).min(rows);
            within.checked_next_multiple_of(unit).map_or(rows, |cut| cut.min(rows))
        });
        parts.extend((start < end).then_some((group, start..end)));
        first = first.saturating_add(rows);
    }
    parts
}
