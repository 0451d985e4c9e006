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
