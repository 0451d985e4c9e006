//! The generated data has the properties that it claims.

use std::collections::BTreeSet;

use sealstone_operators::generate::{Keys, Workload};
use sealstone_operators::join::Summary;
use sealstone_operators::{Context, Input, JoinKind, Source, Tuple};

use crate::naive::tree_join;

fn rows(side: impl Source<Item = Tuple<u32>>) -> Vec<Tuple<u32>> {
    Input::from(&side).to_buffer(&Context::default()).unwrap().to_vec()
}

fn keys(side: impl Source<Item = Tuple<u32>>) -> Vec<u32> {
    rows(side).iter().map(|tuple| tuple.key).collect()
}

/// Whether each sixteenth of `0..range` has within 15% of its share of `values`.
fn is_even(values: &[u32], range: u64) -> bool {
    let mut counts = [0_usize; 16];
    values.iter().for_each(|&value| counts[(u64::from(value) * 16 / range) as usize] += 1);
    counts.iter().all(|count| count.abs_diff(values.len() / 16) < values.len() / 16 * 15 / 100)
}

#[test]
fn dense_keys_are_one_to_n_shuffled() {
    for n in [1, 2, 3, 1000, 20_000] {
        let mut keys = keys(Workload::new(n, 0).build());
        let ascents = keys.windows(2).filter(|pair| pair[0] < pair[1]).count();
        assert!(n < 1000 || ascents.abs_diff(n as usize / 2) < n as usize / 20);
        keys.sort_unstable();
        assert!(keys.into_iter().eq(1..=n));
    }
}

#[test]
fn sparse_keys_are_distinct_and_spread_over_all_bits() {
    let keys = keys(Workload::new(200_000, 0).with_keys(Keys::Sparse).build());
    assert_eq!(keys.iter().collect::<BTreeSet<_>>().len(), keys.len());
    assert!(is_even(&keys, 1 << 32));
    assert!(is_even(&keys.iter().map(|key| key.reverse_bits()).collect::<Vec<_>>(), 1 << 32));
}

#[test]
fn probe_keys_are_uniform_and_follow_the_seed() {
    let probe = |seed| keys(Workload::new(1599, 20_000).with_seed(seed).probe());
    assert!(is_even(&probe(1), 1600));
    assert_eq!(probe(1), probe(1));
    assert_ne!(probe(1), probe(2));
}

#[test]
fn the_expected_answer_is_that_of_a_naive_join() {
    for (build_rows, keys) in [(0, Keys::Dense), (700, Keys::Dense), (700, Keys::Sparse)] {
        let workload = Workload::new(build_rows, 3000).with_keys(keys).with_seed(5);
        let joined = tree_join(&rows(workload.build()), &rows(workload.probe()), JoinKind::Inner);
        let summaries = joined.iter().map(|&(l, r)| Summary::of_row(l.into(), r.map(u64::from)));
        assert_eq!(workload.expected(), summaries.sum());
    }
}

#[test]
fn every_option_keeps_its_promise_and_the_answer_stays_known() {
    for options in 0..32 {
        let is_set = |bit: u32| options >> bit & 1 == 1;
        let workload = Workload::new(701, 3000)
            .with_keys(if is_set(0) { Keys::Sparse } else { Keys::Dense })
            .with_skew(if is_set(1) { 1.0 } else { 0.0 })
            .with_selectivity(if is_set(2) { 0.123 } else { 1.0 })
            .with_duplicates(if is_set(3) { 4 } else { 1 })
            .with_sorted(is_set(4));
        let (build, probe) = (rows(workload.build()), rows(workload.probe()));
        let joined = tree_join(&build, &probe, JoinKind::Inner);
        let summaries = joined.iter().map(|&(l, r)| Summary::of_row(l.into(), r.map(u64::from)));
        assert_eq!(workload.expected(), summaries.sum(), "{workload:?}");

        let distinct = build.iter().map(|tuple| tuple.key).collect::<BTreeSet<_>>().len();
        assert_eq!(distinct, if is_set(3) { 176 } else { 701 });
        assert_eq!(
            tree_join(&probe, &build, JoinKind::Semi).len(),
            if is_set(2) { 369 } else { 3000 }
        );
        assert_eq!(
            [build, probe].map(|side| side.is_sorted_by_key(|tuple| tuple.key)),
            [is_set(4); 2]
        );
    }
}

#[test]
fn skewed_keys_follow_zipfs_law() {
    for exponent in [0.5, 0.99, 1.0, 2.0] {
        let mut counts = [0_u32; 100];
        let keys = keys(Workload::new(100, 400_000).with_skew(exponent).probe());
        keys.iter().for_each(|&key| counts[key as usize - 1] += 1);
        counts.sort_unstable_by(|a, b| b.cmp(a));
        let weight = |rank: usize| (rank as f64).powf(-exponent);
        for rank in [1, 2, 3, 10] {
            let expected = 400_000.0 * weight(rank) / (1..=100).map(weight).sum::<f64>();
            let deviation = (f64::from(counts[rank - 1]) - expected).abs() / expected.sqrt();
            assert!(deviation < 4.0, "exponent {exponent}, rank {rank}: {deviation}");
        }
    }
}
