//! Columns that can be joined on, counted, and grouped by out of sight, but never shown or tested.

use alloc::collections::BTreeMap;
use alloc::format;
use alloc::vec::Vec;

use sealstone_protocol::sql::TableInfo;

use super::{Clause, Lineage, Origin, Origins};
use crate::Result;
use crate::error::refuse;

pub(super) fn check(lineage: &Lineage, declared: Origins, tables: &[&TableInfo<()>]) -> Result<()> {
    let restricted = with_partners(lineage, declared);
    let used = lineage.uses.iter().filter_map(|(clause, origins)| {
        let place = match clause {
            Clause::Key | Clause::Count => return None,
            Clause::ComputedKey => "in a key that is computed",
            Clause::Condition => "in a condition",
            Clause::Sum | Clause::Choice => {
                "in an aggregate other than count, or a window function"
            }
            Clause::Order => "in an order",
        };
        Some((place, origins))
    });
    let shown = lineage.outputs.iter().map(|output| ("in the result", &output.shown));
    let name = |(table, column): Origin| {
        format!("{}.{}", tables[table].name, tables[table].columns[column].name)
    };
    for (place, origins) in shown.chain(used) {
        match origins.iter().find_map(|origin| restricted.get_key_value(origin)) {
            None => {}
            Some((&own, &cause)) if own == cause => {
                refuse!("{} is only for joining, and cannot be {place}", name(own))
            }
            Some((&own, &cause)) => refuse!(
                "{} cannot be {place}, since it is joined with {}, which is only for joining",
                name(own),
                name(cause)
            ),
        }
    }
    Ok(())
}

/// The `declared` columns and all that a join gives their values, each with the declared one.
fn with_partners(lineage: &Lineage, declared: Origins) -> BTreeMap<Origin, Origin> {
    let mut restricted = BTreeMap::from_iter(declared.into_iter().map(|origin| (origin, origin)));
    let joined = Vec::from_iter(lineage.joins.iter().map(|[a, b]| a | b));
    let mut known = 0;
    while known < restricted.len() {
        known = restricted.len();
        for matched in joined.iter().chain(&lineage.merged) {
            if let Some(&cause) = matched.iter().find_map(|origin| restricted.get(origin)) {
                matched.iter().for_each(|&origin| _ = restricted.entry(origin).or_insert(cause));
            }
        }
    }
    restricted
}
