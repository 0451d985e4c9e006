//! Finds the row groups in which a scan can find nothing, without reading them.

use alloc::sync::Arc;
use alloc::vec::Vec;

use sealstone_columnar::cell::NULL;
use sealstone_sql::expr::{ColumnId, Comparison, Expr, Op};
use sealstone_sql::plan::{ROW_ID, Scan};

use crate::run::key_filter::KeyFilter;
use crate::{Table, Zone};

/// The others.
pub(super) fn groups(
    scan: &Scan,
    table: &dyn Table,
    key_filters: &[(usize, Arc<KeyFilter>)],
) -> Vec<usize> {
    let may_pass = |&group: &usize| {
        let zone_at = |index: usize| zone_of(scan, table, group, index);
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

/// That of the column at `index` among those of `scan`.
pub(super) fn zone_of<'t>(
    scan: &Scan,
    table: &'t dyn Table,
    group: usize,
    index: usize,
) -> Zone<'t> {
    match scan.columns[index].1 {
        ROW_ID => Zone::Unknown,
        column => table.zone(group, column),
    }
}

fn overlaps(zone: Zone<'_>, ranges: &[[i128; 2]]) -> bool {
    let [min, max] = match zone {
        Zone::Constant(NULL) => return false,
        Zone::Constant(cell) => [cell; 2],
        Zone::Range(range) => range,
        Zone::Unknown | Zone::Text(_) | Zone::Strings(_) => return true,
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
            may_compare(*comparison, a, b)
        }
        (Op::Compare(comparison), [column, constant])
            if let (Some(Zone::Strings([min, max])), Some(text)) =
                (column.as_column().map(zone), constant.text()) =>
        {
            may_compare(*comparison, [&*min, &*max], [text; 2])
        }
        (Op::OneOf(set), [column])
            if let Some(Zone::Strings([min, max])) = column.as_column().map(zone) =>
        {
            set.strings().any(|text| (&*min..=&*max).contains(&text))
        }
        _ if test.reads(|id| !matches!(zone(id), Zone::Constant(_) | Zone::Text(_))) => true,
        _ => {
            let constant = test.clone().substitute(&|id, kind| match zone(id) {
                Zone::Constant(cell) => Some(Expr::of_cell(cell, kind)),
                Zone::Text(text) => Some(Expr::of_text(text.as_bytes())),
                _ => None,
            });
            // A test that fails is left for the rows to fail.
            constant.evaluate().ok().is_none_or(|truth| truth.constant() == Some(1))
        }
    }
}

/// Whether `comparison` can hold between values in the ranges `a` and `b`.
fn may_compare<T: Ord>(comparison: Comparison, a: [T; 2], b: [T; 2]) -> bool {
    let possible = [a[0] < b[1], a[0] <= b[1] && b[0] <= a[1], a[1] > b[0]];
    comparison.0.into_iter().zip(possible).any(|(holds, is_possible)| holds && is_possible)
}
