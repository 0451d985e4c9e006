//! Inputs on which other joins have gone wrong.

use sealstone_operators::join::Method;
use sealstone_operators::{Context, Join, JoinKind, Key, Tuple};

use crate::Threads;
use crate::naive::{check, check_or_refusal, every_method, nested_loop, tree_join};

fn check_all_kinds<K: Key>(left: &[K], right: &[K], context: &Context<'_>) {
    let (left, right) = (Tuple::from_keys(left), Tuple::from_keys(right));
    for &kind in JoinKind::ALL {
        for method in every_method() {
            let join = Join::new(&left, &right).kind(kind).algorithm(method).using(context);
            check_or_refusal(
                &join,
                *method,
                [&left, &right],
                &nested_loop(&left, &right, kind),
                &format!("{method}, {kind:?}"),
            );
        }
    }
}

#[test]
fn equal_keys_are_counted_without_building_the_output() {
    let keys = Tuple::from_keys(&[42_u32; 65_536]);
    for method in Method::ALL {
        let join = Join::new(&keys, &keys).algorithm(method);
        assert_eq!(join.count(), Ok(4_294_967_296), "{method}");
        assert_eq!(join.summary().unwrap().rows, 4_294_967_296, "{method}");
        assert_eq!(join.clone().kind(JoinKind::Left).count(), Ok(4_294_967_296), "{method}");
        assert_eq!(join.kind(JoinKind::Semi).count(), Ok(65_536), "{method}");
    }
}

/// A left join builds on its right side, however large.
#[test]
fn one_key_ten_million_times_on_the_build_side() {
    let (one, many) = (Tuple::from_keys(&[5_u32]), Tuple::from_keys(&vec![5; 10_000_000]));
    let context = Context::default();
    for method in Method::ALL {
        let join = Join::new(&one, &many).kind(JoinKind::Left).algorithm(method).using(&context);
        assert_eq!(join.count(), Ok(10_000_000), "{method}");
    }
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
fn every_length_up_to_three_groups_is_right() {
    let (keys, context) =
        (Vec::from_iter((0..50_u32).map(|row| row * row % 23)), Context::default());
    (0..=50).for_each(|len| check_all_kinds(&keys[..len], &keys[50 - len..], &context));
}

#[test]
fn there_may_be_more_threads_than_rows() {
    check_all_kinds(&[1_u32, 2, 3], &[3, 3], &Context::default().with_workers(&Threads(100)));
}

#[test]
fn multiples_of_65536_all_match() {
    let keys = Tuple::from_keys(&(0..65_536).map(|index| index << 16).collect::<Vec<u32>>());
    let expected = tree_join(&keys, &keys, JoinKind::Inner);
    for method in Method::ALL.iter().filter(|&&method| method != Method::NestedLoop) {
        check(&Join::new(&keys, &keys).algorithm(method), &expected, method.name());
    }
}

#[test]
fn a_partition_may_be_larger_than_the_largest_table() {
    let one_partition = Method::RadixHash.tuned().with_radix_bits(0, 0);
    for rows in [229_376_u32, 1_900_000] {
        let keys = Tuple::from_keys(&(0..rows).collect::<Vec<_>>());
        let join = Join::new(&keys, &keys).algorithm(&one_partition);
        check(&join, &tree_join(&keys, &keys, JoinKind::Inner), &format!("{rows} rows"));
    }
}
