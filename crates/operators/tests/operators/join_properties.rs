//! Random joins, with every setting.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use sealstone_operators::generate::{Keys, Workload};
use sealstone_operators::join::RadixHash;
use sealstone_operators::partition::Partitioning;
use sealstone_operators::{Context, Factor, Input, Isa, Join, JoinKind, Key, Tuple, Unroll};

use crate::naive::{check, nested_loop, tree_join};
use crate::{Threads, seeded};

/// Two sides that draw their keys from one pool, so that they match, repeat and miss.
fn sides<K: Key + Arbitrary>() -> impl Strategy<Value = [Vec<Tuple<K>>; 2]> {
    let pool = prop_oneof![vec(any::<K>(), 1..4), vec(any::<K>(), 1..600)];
    pool.prop_flat_map(|pool| {
        let tuple =
            || (select(pool.clone()), any::<K>()).prop_map(|(key, payload)| Tuple { key, payload });
        [vec(tuple(), 0..700), vec(tuple(), 0..150)].prop_shuffle()
    })
}

fn every_unroll() -> impl Iterator<Item = Unroll> {
    let uniform = Factor::ALL.iter().map(|&factor| Unroll::uniform(factor));
    let scalar = uniform.clone().map(|mut unroll| {
        unroll.vector_histogram = None;
        unroll
    });
    uniform.chain(scalar)
}

fn matches_nested_loop<K: Key>([left, right]: [Vec<Tuple<K>>; 2], algorithm: RadixHash) {
    for &kind in JoinKind::ALL {
        let expected = nested_loop(&left, &right, kind);
        for isa in Isa::available() {
            let context = Context::default().with_isa(isa);
            let join = Join::new(&left, &right).kind(kind).algorithm(&algorithm).using(&context);
            check(&join, &expected, &format!("{kind:?}, {isa:?}"));
        }
    }
}

fn algorithms() -> impl Strategy<Value = RadixHash> {
    (select(every_unroll().collect::<Vec<_>>()), 0..5_u32, 0..3_u32).prop_map(
        |(unroll, first, second)| RadixHash::default().with_unroll(unroll).with_bits(first, second),
    )
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn narrow_keys_match_a_nested_loop(sides in sides::<u32>(), algorithm in algorithms()) {
        matches_nested_loop(sides, algorithm);
    }

    #[test]
    fn wide_keys_match_a_nested_loop(sides in sides::<u64>(), algorithm in algorithms()) {
        matches_nested_loop(sides, algorithm);
    }
}

/// The vector histogram's group has eight times its factor.
fn every_kernel_at_every_length<K: Key>() {
    let workload = Workload::new(200, 400).with_keys(Keys::Sparse);
    let tuples = Input::from(&workload.probe::<K>()).to_buffer(&Context::default()).unwrap();
    for (isa, unroll) in Isa::available().flat_map(|isa| every_unroll().map(move |u| (isa, u))) {
        let context = Context::default().with_isa(isa);
        let algorithm = RadixHash::default().with_unroll(unroll).with_bits(1, 1);
        let factor = unroll.histogram.get();
        for len in
            (0..=3 * factor).chain((1..=3).flat_map(|n| 8 * n * factor - 1..=8 * n * factor + 1))
        {
            let (left, right) = (&tuples[..len], &tuples[400 - len..]);
            let join = Join::new(left, right).algorithm(&algorithm).using(&context);
            let label = format!("{isa:?}, {unroll:?}, {len} rows");
            check(&join, &nested_loop(left, right, JoinKind::Inner), &label);
        }
    }
}

#[test]
fn every_unroll_factor_is_right_at_every_length() {
    every_kernel_at_every_length::<u32>();
    every_kernel_at_every_length::<u64>();
}

#[test]
fn every_histogram_and_scatter_gives_the_partitions_of_the_plain_loops() {
    fn run<K: Key>() {
        let tuples = Workload::new(9_000, 9_001).with_keys(Keys::Sparse).probe::<K>();
        let contents = |isa, unroll, bits| {
            let context = Context::default().with_isa(isa).with_workers(&Threads(2));
            let parts = Partitioning::new(bits).with_unroll(unroll).run(&tuples, &context).unwrap();
            let partition = |index| parts.fragments(index).flatten().copied().collect::<Vec<_>>();
            (0..parts.fanout()).map(partition).collect::<Vec<_>>()
        };
        for bits in [0, 5, Partitioning::MAX_BITS] {
            let expected = contents(Isa::PORTABLE, Unroll::NONE, bits);
            let mut payloads: Vec<u64> =
                expected.concat().iter().map(|t| t.payload.into()).collect();
            payloads.sort_unstable();
            assert!(payloads.into_iter().eq(0..9_001), "every tuple appears once");
            for unroll in every_unroll() {
                assert!(contents(Isa::best(), unroll, bits) == expected, "{unroll:?}, {bits} bits");
            }
        }
    }
    run::<u32>();
    run::<u64>();
}

/// Small caches force two passes. One key is frequent on both sides, so that its partition is
/// sorted instead of hashed and its probes are shared among tasks.
#[test]
fn threads_and_cache_size_do_not_change_the_result() {
    let key = |row: u32, hot: u32| {
        if row.is_multiple_of(hot) { 7 } else { row.wrapping_mul(row) % 50_021 }
    };
    let left = Tuple::from_keys(&(0..90_000).map(|row| key(row, 9)).collect::<Vec<_>>());
    let right = Tuple::from_keys(&(0..20_000).map(|row| key(row * 3 + 1, 500)).collect::<Vec<_>>());
    for &kind in JoinKind::ALL {
        let expected = tree_join(&left, &right, kind);
        for (threads, cache_bytes) in [(1, 1 << 20), (3, 1 << 12), (7, 1 << 16), (64, 0)] {
            let workers = Threads(threads);
            let context = Context::default().with_workers(&workers).with_cache_bytes(cache_bytes);
            let label = format!("{kind:?}, {threads} threads, {cache_bytes} bytes");
            check(&Join::new(&left, &right).kind(kind).using(&context), &expected, &label);
        }
    }
}
