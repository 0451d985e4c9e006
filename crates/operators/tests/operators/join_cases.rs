//! Inputs on which other joins have gone wrong.

use sealstone_operators::join::RadixHash;
use sealstone_operators::{Context, Join, JoinKind, Key, Tuple};

use crate::Threads;
use crate::naive::{check, nested_loop, tree_join};

fn check_all_kinds<K: Key>(left: &[K], right: &[K], context: &Context<'_>) {
    let (left, right) = (Tuple::from_keys(left), Tuple::from_keys(right));
    for &kind in JoinKind::ALL {
        let join = Join::new(&left, &right).kind(kind).using(context);
        check(&join, &nested_loop(&left, &right, kind), &format!("{kind:?}"));
    }
}

#[test]
fn equal_keys_are_counted_without_building_the_output() {
    let keys = Tuple::from_keys(&[42_u32; 65_536]);
    assert_eq!(Join::new(&keys, &keys).count(), Ok(4_294_967_296));
    assert_eq!(Join::new(&keys, &keys).summary().unwrap().rows, 4_294_967_296);
    assert_eq!(Join::new(&keys, &keys).kind(JoinKind::Left).count(), Ok(4_294_967_296));
    assert_eq!(Join::new(&keys, &keys).kind(JoinKind::Semi).count(), Ok(65_536));
}

/// A left join builds on its right side, however large.
#[test]
fn one_key_ten_million_times_on_the_build_side() {
    let (one, many) = (Tuple::from_keys(&[5_u32]), Tuple::from_keys(&vec![5; 10_000_000]));
    assert_eq!(Join::new(&one, &many).kind(JoinKind::Left).count(), Ok(10_000_000));
    assert_eq!(Join::new(&many, &one).count(), Ok(10_000_000));
}

#[test]
fn extreme_keys_are_ordinary() {
    let context = Context::default();
    check_all_kinds(&[0, u32::MAX, 1, 0], &[u32::MAX, 0, u32::MAX - 1], &context);
    check_all_kinds(&[0, 1], &[u32::MAX], &context);
    let [min, max] = [i64::MIN as u64, i64::MAX as u64];
    check_all_kinds(&[min, max, 0, u64::MAX, 1 << 32], &[max, min, min, u64::MAX, 0], &context);
}

#[test]
fn either_side_may_be_empty() {
    for (left, right) in [(&[][..], &[][..]), (&[0_u32, 1], &[]), (&[], &[0, 1])] {
        check_all_kinds(left, right, &Context::default());
    }
}

#[test]
fn there_may_be_more_threads_than_rows() {
    check_all_kinds(&[1_u32, 2, 3], &[3, 3], &Context::default().with_workers(&Threads(100)));
}

#[test]
fn multiples_of_65536_all_match() {
    let keys = Tuple::from_keys(&(0..65_536).map(|index| index << 16).collect::<Vec<u32>>());
    check(&Join::new(&keys, &keys), &tree_join(&keys, &keys, JoinKind::Inner), "multiples");
}

#[test]
fn a_partition_may_be_larger_than_the_largest_table() {
    let one_partition = RadixHash::default().with_bits(0, 0);
    for rows in [229_376_u32, 600_000] {
        let keys = Tuple::from_keys(&(0..rows).collect::<Vec<_>>());
        let join = Join::new(&keys, &keys).algorithm(&one_partition);
        check(&join, &tree_join(&keys, &keys, JoinKind::Inner), &format!("{rows} rows"));
    }
}
