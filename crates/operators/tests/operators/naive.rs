//! The joins that the real ones are checked against.

use std::collections::{BTreeMap, BTreeSet};

use sealstone_operators::join::Method;
use sealstone_operators::{Error, Join, JoinKind, Key, Tuple};

pub(crate) type Row<K> = (K, Option<K>);

pub(crate) fn nested_loop<K: Key>(
    left: &[Tuple<K>],
    right: &[Tuple<K>],
    kind: JoinKind,
) -> Vec<Row<K>> {
    join_by(left, kind, |key| right.iter().filter(|r| r.key == key).map(|r| r.payload).collect())
}

/// For inputs too large for a nested loop.
pub(crate) fn tree_join<K: Key>(
    left: &[Tuple<K>],
    right: &[Tuple<K>],
    kind: JoinKind,
) -> Vec<Row<K>> {
    let mut tree = BTreeMap::<K, Vec<K>>::new();
    right.iter().for_each(|r| tree.entry(r.key).or_default().push(r.payload));
    join_by(left, kind, |key| tree.get(&key).cloned().unwrap_or_default())
}

fn join_by<K: Key>(left: &[Tuple<K>], kind: JoinKind, find: impl Fn(K) -> Vec<K>) -> Vec<Row<K>> {
    let mut rows = Vec::new();
    for l in left {
        let partners = find(l.key);
        match (kind, partners.is_empty()) {
            (JoinKind::Inner | JoinKind::Left, false) => {
                rows.extend(partners.into_iter().map(|r| (l.payload, Some(r))));
            }
            (JoinKind::Semi, false) | (JoinKind::Left | JoinKind::Anti, true) => {
                rows.push((l.payload, None));
            }
            _ => {}
        }
    }
    rows.sort_unstable();
    rows
}

/// Asserts that all three sinks of `join` agree with `expected`.
#[track_caller]
pub(crate) fn check<K: Key>(join: &Join<'_, K>, expected: &[Row<K>], label: &str) {
    let collected = join.rows().unwrap();
    let mut rows: Vec<_> = collected.iter().collect();
    rows.sort_unstable();
    assert!(rows == expected, "{label}: {} rows, expected {}", rows.len(), expected.len());
    assert_eq!(collected.len(), expected.len(), "{label}");
    assert_eq!(join.count().unwrap(), expected.len() as u64, "{label}");

    let term = |&(left, right): &Row<K>| {
        (u128::from(left.into()) + 1).wrapping_mul(right.map_or(1, |r| u128::from(r.into()) + 2))
    };
    let checksum = expected.iter().map(term).fold(0, u128::wrapping_add) as u64;
    let summary = join.summary().unwrap();
    assert_eq!((summary.rows, summary.checksum), (expected.len() as u64, checksum), "{label}");
}

pub(crate) fn every_method() -> impl Iterator<Item = &'static Method> {
    Method::ALL.iter().chain(Method::OBLIVIOUS)
}

/// As [`check`], or else asserts that `method` refuses `sides` for lack of a primary key.
#[track_caller]
pub(crate) fn check_or_refusal<K: Key>(
    join: &Join<'_, K>,
    method: Method,
    sides: [&[Tuple<K>]; 2],
    expected: &[Row<K>],
    label: &str,
) {
    let repeats = |side: &[Tuple<K>]| {
        BTreeSet::from_iter(side.iter().map(|tuple| tuple.key)).len() < side.len()
    };
    if method.needs_primary_key() && sides.into_iter().all(repeats) {
        assert_eq!(join.count(), Err(Error::NoPrimaryKey), "{label}");
    } else {
        check(join, expected, label);
    }
}
