//! Random joins, with every setting.

use std::sync::atomic::{AtomicUsize, Ordering};

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use sealstone_operators::generate::{Keys, Workload};
use sealstone_operators::join::{BTree, Method, Tuned};
use sealstone_operators::partition::Partitioning;
use sealstone_operators::{
    Context, Factor, Input, Isa, Join, JoinKind, Key, Lock, Memory, Tuple, Unroll,
};

use crate::naive::{check, check_or_refusal, every_method, nested_loop, tree_join};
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

type Settings = (Unroll, Option<(u32, u32)>);

/// Every method, kind and instruction set.
fn matches_nested_loop<K: Key>([left, right]: [Vec<Tuple<K>>; 2], (unroll, bits): Settings) {
    let context = Context::default();
    for &kind in JoinKind::ALL {
        let expected = nested_loop(&left, &right, kind);
        for (method, isa) in every_method().flat_map(|m| Isa::available().map(move |isa| (m, isa)))
        {
            // Each of its rows takes thousands of times as long.
            if *method == Method::RadixOram
                && (isa != Isa::best() || expected.len() + left.len() + right.len() > 500)
            {
                continue;
            }
            let tuned = method.tuned().with_unroll(unroll);
            let algorithm: Tuned =
                bits.map_or(tuned, |(first, second)| tuned.with_radix_bits(first, second));
            let join = Join::new(&left, &right).kind(kind).algorithm(&algorithm);
            check_or_refusal(
                &join.using(&context.clone().with_isa(isa)),
                *method,
                [&left, &right],
                &expected,
                &format!("{method}, {kind:?}, {isa:?}"),
            );
        }
    }
}

fn settings() -> impl Strategy<Value = Settings> {
    (select(every_unroll().collect::<Vec<_>>()), prop::option::of((0..5_u32, 0..3_u32)))
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn narrow_keys_match_a_nested_loop(sides in sides::<u32>(), settings in settings()) {
        matches_nested_loop(sides, settings);
    }

    #[test]
    fn wide_keys_match_a_nested_loop(sides in sides::<u64>(), settings in settings()) {
        matches_nested_loop(sides, settings);
    }
}

/// The vector histogram's group has eight times its factor.
fn every_kernel_at_every_length<K: Key>() {
    let workload = Workload::new(200, 400).with_keys(Keys::Sparse);
    let tuples = Input::from(&workload.probe::<K>()).to_buffer(&Context::default()).unwrap();
    for (isa, unroll) in Isa::available().flat_map(|isa| every_unroll().map(move |u| (isa, u))) {
        let context = Context::default().with_isa(isa);
        let algorithms = [Method::RadixHash, Method::SharedHash]
            .map(|method| method.tuned().with_unroll(unroll).with_radix_bits(1, 1));
        let factor = unroll.histogram.get();
        for len in
            (0..=3 * factor).chain((1..=3).flat_map(|n| 8 * n * factor - 1..=8 * n * factor + 1))
        {
            let (left, right) = (&tuples[..len], &tuples[400 - len..]);
            let expected = nested_loop(left, right, JoinKind::Inner);
            for algorithm in &algorithms {
                let join = Join::new(left, right).algorithm(algorithm).using(&context);
                check(&join, &expected, &format!("{isa:?}, {algorithm:?}, {len} rows"));
            }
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

/// Small caches force two passes. One key is frequent on both sides, so that its bucket spills
/// and its probes are shared among tasks.
#[test]
fn threads_and_cache_size_do_not_change_the_result() {
    let key = |row: u32, hot: u32| {
        if row.is_multiple_of(hot) { 7 } else { row.wrapping_mul(row) % 50_021 }
    };
    let left = Tuple::from_keys(&(0..90_000).map(|row| key(row, 9)).collect::<Vec<_>>());
    let right = Tuple::from_keys(&(0..20_000).map(|row| key(row * 3 + 1, 500)).collect::<Vec<_>>());
    let machines = [(1, 1 << 20), (3, 1 << 12), (7, 1 << 16), (64, 0)];
    for (turn, &kind) in JoinKind::ALL.iter().enumerate() {
        // A nested loop would take a minute over all of the right side.
        let sides = [&right[..], &right[..600]].map(|right| (right, tree_join(&left, right, kind)));
        // Each method meets each machine, and each kind.
        for (index, method) in Method::ALL.iter().enumerate() {
            let (threads, cache_bytes) = machines[(index + turn) % machines.len()];
            let workers = Threads(threads);
            let context = Context::default().with_workers(&workers).with_cache_bytes(cache_bytes);
            let (right, expected) = &sides[usize::from(*method == Method::NestedLoop)];
            let join = Join::new(&left, *right).kind(kind).algorithm(method).using(&context);
            check(&join, expected, &format!("{method}, {kind:?}, {threads} threads"));
        }
    }
}

#[test]
fn every_method_gives_the_answer_of_every_workload() {
    fn run<K: Key>(workload: Workload) {
        let (build, probe) = (workload.build::<K>(), workload.probe::<K>());
        let slice = Input::from(&probe).to_buffer(&Context::default()).unwrap();
        for method in Method::ALL.iter().filter(|&&method| method != Method::NestedLoop) {
            for probe in [Input::from(&probe), Input::from(&slice)] {
                let summary = Join::new(&build, probe).algorithm(method).summary();
                assert_eq!(summary, Ok(workload.expected()), "{method}, {workload:?}");
            }
        }
    }
    let sparse = Workload::new(30_000, 70_001).with_keys(Keys::Sparse);
    let sorted = sparse.with_sorted(true).with_selectivity(0.5);
    for workload in
        [Workload::new(70_001, 9_000), sparse.with_skew(1.2), sparse.with_duplicates(9), sorted]
    {
        run::<u32>(workload);
        run::<u64>(workload);
    }
}

#[test]
fn radix_joins_work_in_rounds_within_their_scratch_or_their_budget() {
    const LIMIT: usize = 4 << 20;
    let workload = Workload::new(300_000, 900_000)
        .with_keys(Keys::Sparse)
        .with_selectivity(0.75)
        .with_skew(0.9);
    let context = Context::default().with_workers(&Threads(2)).with_cache_bytes(64 << 10);
    let build = Input::from(&workload.build::<u32>()).to_buffer(&Context::default()).unwrap();
    let probe = Input::from(&workload.probe::<u32>()).to_buffer(&Context::default()).unwrap();
    for method in
        [Method::RadixHash, Method::RadixHistogram, Method::RadixSortMerge, Method::Multiway]
    {
        let limited = (method.tuned().with_scratch_bytes(LIMIT), Memory::unlimited());
        for (algorithm, memory) in [limited, (method.tuned(), Memory::with_limit(LIMIT))] {
            let context = context.clone().with_memory(memory.clone());
            let join = |left, right| Join::new(left, right).algorithm(&algorithm).using(&context);
            assert_eq!(join(&build, &probe).summary(), Ok(workload.expected()), "{method}");
            assert_eq!(join(&probe, &build).kind(JoinKind::Anti).count(), Ok(225_000), "{method}");
            assert!(memory.peak_bytes() <= LIMIT, "{method}: {}", memory.peak_bytes());
        }
    }
}

#[test]
fn a_tree_serves_many_joins_on_either_side_without_being_built_again() {
    let context = Context::default();
    let indexed = Tuple::from_keys(&(0..5_000_u32).map(|row| row * 7 % 3_001).collect::<Vec<_>>());
    let tree = BTree::new(&indexed, &context).unwrap();
    for len in [10, 6_000] {
        let other = Tuple::from_keys(&(0..len).collect::<Vec<u32>>());
        for &kind in JoinKind::ALL {
            let memory = Memory::unlimited();
            let context = Context::default().with_workers(&Threads(1)).with_memory(memory.clone());
            let join = Join::new(&other, tree.tuples()).kind(kind).algorithm(&tree);
            check(&join, &tree_join(&other, &indexed, kind), "on the right");
            join.using(&context).count().unwrap();
            assert!(memory.peak_bytes() <= 8192, "only a batch of pairs is needed");
            let join = Join::new(tree.tuples(), &other).kind(kind).algorithm(&tree);
            check(&join, &tree_join(&indexed, &other, kind), "on the left");
        }
    }
}

#[test]
fn a_lock_around_the_queue_is_taken_for_every_task() {
    struct Counting(AtomicUsize);

    impl Lock for Counting {
        fn hold(&self, critical: &mut dyn FnMut()) {
            self.0.fetch_add(1, Ordering::Relaxed);
            critical();
        }
    }

    let (lock, workload) = (Counting(AtomicUsize::new(0)), Workload::new(9_000, 9_000));
    let (build, probe) = (workload.build::<u32>(), workload.probe());
    let algorithm = Method::RadixHash.tuned().with_radix_bits(8, 0);
    let join = Join::new(&build, &probe)
        .algorithm(&algorithm)
        .using(&Context::default().with_queue_lock(&lock));
    assert_eq!(join.summary(), Ok(workload.expected()));
    assert!(lock.0.load(Ordering::Relaxed) > 256);
}
