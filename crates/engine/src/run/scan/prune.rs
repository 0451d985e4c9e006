//! Finds the row groups in which a scan can find nothing, without reading them.

use alloc::sync::Arc;
use alloc::vec::Vec;

use sealstone_columnar::cell::NULL;
use sealstone_sql::expr::{ColumnId, Expr, Op};
use sealstone_sql::plan::Scan;

use super::ROW_ID;
use crate::run::key_filter::KeyFilter;
use crate::{Table, Zone};

/// The others.
pub(super) fn groups(
    scan: &Scan,
    table: &dyn Table,
    key_filters: &[(usize, Arc<KeyFilter>)],
) -> Vec<usize> {
    let may_pass = |&group: &usize| {
        let zone_at = |index: usize| match scan.columns[index].1 {
            ROW_ID => Zone::Unknown,
            column => table.zone(group, column),
        };
        let zone = |id| {
            scan.columns.binary_search_by_key(&id, |column| column.0).map_or(Zone::Unknown, zone_at)
        };
        let may_have_key = |(index, filter): &(usize, Arc<KeyFilter>)| {
            filter.range.is_none_or(|[low, high]| {
                low <= high && overlaps(zone_at(*index), &[[low.into(), high.into()]])
            })
        };
        scan.filters.iter().all(|filter| may_hold(filter, &zone))
            && key_filters.iter().all(may_have_key)
    };
    (0..table.groups().len()).filter(may_pass).collect()
}

fn overlaps(zone: Zone<'_>, ranges: &[[i128; 2]]) -> bool {
    let [min, max] = match zone {
        Zone::Constant(NULL) => return false,
        Zone::Constant(cell) => [cell; 2],
        Zone::Range(range) => range,
        Zone::Unknown | Zone::Text(_) => return true,
    };
    ranges.iter().any(|&[low, high]| min <= high && low <= max)
}

fn may_hold<'t>(test: &Expr, zone: &dyn Fn(ColumnId) -> Zone<'t>) -> bool {
    match (&test.op, &test.args[..]) {
        (Op::And, terms) => terms.iter().all(|term| may_hold(term, zone)),
        (Op::Or, terms) => terms.iter().any(|term| may_hold(term, zone)),
        (Op::Within(ranges), &[Expr { op: Op::Column(id), .. }]) => overlaps(zone(id), ranges),
        (
            Op::Compare(comparison),
            &[Expr { op: Op::Column(a), .. }, Expr { op: Op::Column(b), .. }],
        ) if let [Zone::Range(a), Zone::Range(b)] = [a, b].map(zone) => {
            let possible = [a[0] < b[1], a[0] <= b[1] && b[0] <= a[1], a[1] > b[0]];
            comparison.0.into_iter().zip(possible).any(|(holds, is_possible)| holds && is_possible)
        }
        _ if test.reads(|id| matches!(zone(id), Zone::Unknown | Zone::Range(_))) => true,
        _ => {
            let constant = test.clone().substitute(&|id, kind| match zone(id) {
                Zone::Constant(cell) => Some(Expr::of_cell(cell, kind)),
                Zone::Text(text) => Some(Expr::of_text(text.as_bytes())),
                Zone::Unknown | Zone::Range(_) => None,
            });
            // A test that fails is left for the rows to fail.
            constant.evaluate().ok().is_none_or(|truth| truth.constant() == Some(1))
        }
    }
}
