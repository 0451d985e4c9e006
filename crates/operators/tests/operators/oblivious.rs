//! The oblivious building blocks against the standard library's, and what is special to their joins.

use proptest::collection::vec;
use proptest::prelude::*;
use sealstone_operators::generate::{Keys, Workload};
use sealstone_operators::join::Method;
use sealstone_operators::oblivious::Records;
use sealstone_operators::{Context, Error, Isa, Join, JoinKind, Memory, Tuple};

use crate::naive::{check, tree_join};
use crate::{Threads, seeded};

fn records(rows: &[Vec<u64>], width: usize) -> Records {
    let mut records = Records::new(rows.len(), width, &Memory::unlimited()).unwrap();
    for (row, words) in rows.iter().enumerate() {
        words.iter().enumerate().for_each(|(column, &word)| records.set(row, column, word));
    }
    records
}

fn rows(records: &Records) -> Vec<Vec<u64>> {
    (0..records.rows())
        .map(|row| (0..records.width()).map(|column| records.get(row, column)).collect())
        .collect()
}

/// Wide rows make short runs, and so reach the parallel merges with few rows.
#[test]
fn rows_of_any_number_and_width_are_sorted() {
    let mut state = 1_u64;
    let mut word = || {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        [0, u64::MAX, 1 << 63, state, state >> 61][(state >> 40) as usize % 5]
    };
    let lengths = (0..70).chain([127, 128, 129, 1000, 1025]);
    let shapes = lengths.flat_map(|len| [(len, 1, 1), (len, 2, 1), (len, 4, 3), (len, 130, 2)]);
    for (len, width, key_words) in shapes.chain([(40_001, 2, 1), (16_384, 3, 2)]) {
        let mut expected: Vec<Vec<_>> =
            (0..len).map(|_| (0..width).map(|_| word()).collect()).collect();
        let unsorted =
            Isa::available().map(|isa| (isa, records(&expected, width))).collect::<Vec<_>>();
        expected.sort();
        for (isa, mut records) in unsorted {
            records.sort(key_words, &Context::default().with_isa(isa)).unwrap();
            let mut found = rows(&records);
            assert!(found.is_sorted_by_key(|row| &row[..key_words]), "{isa:?}, {len} by {width}");
            found.sort();
            assert!(found == expected, "{isa:?}, {len} by {width}");
        }
    }
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn compaction_and_expansion_keep_the_order(
        counts in prop_oneof![vec(0..2_u64, 0..150), vec(prop_oneof![9 => Just(0), 1 => 0..40_u64], 0..150)],
        spare in 0..20_usize,
    ) {
        let numbered = |count: fn(u64) -> u64| Vec::from_iter(counts.iter().zip(1..).map(|(&n, row)| vec![row, count(n)]));
        for context in Isa::available().map(|isa| Context::default().with_isa(isa)) {
            let mut expected = numbered(|count| count.min(1));
            let mut compacted = records(&expected, 2);
            expected.retain(|row| row[1] == 1);
            prop_assert_eq!(compacted.compact(1, &context), Ok(expected.len() as u64));
            let (found, len) = (rows(&compacted), expected.len());
            prop_assert!(found[..len] == expected && found[len..].iter().all(|row| *row == [0, 0]));

            let copies = counts.iter().zip(1..).flat_map(|(&count, row)| (1..=count).map(move |copy| vec![row, copy]));
            let expected = Vec::from_iter(copies.chain(vec![vec![0, 0]; spare]));
            let expanded = records(&numbered(|count| count), 2).expand(1, expected.len(), &context).unwrap();
            prop_assert_eq!(rows(&expanded), expected);
        }
    }
}

fn gives_the_answer(method: Method, workload: Workload, threads: usize) {
    let workers = Threads(threads);
    let context = Context::default().with_workers(&workers);
    let summary = Join::new(&workload.build::<u32>(), &workload.probe())
        .algorithm(&method)
        .using(&context)
        .summary();
    assert_eq!(summary, Ok(workload.expected()), "{method}, {workload:?}");
}

#[test]
fn a_million_rows_come_out_right_on_any_threads() {
    gives_the_answer(Method::Oblivious, Workload::new(50_000, 20_000).with_duplicates(50), 3);
    gives_the_answer(Method::Opaque, Workload::new(30_000, 1_000_000).with_skew(1.1), 7);
    gives_the_answer(Method::ObliDb, Workload::new(30_000, 1_000_000).with_keys(Keys::Sparse), 3);
    // Large enough for trees.
    gives_the_answer(Method::RadixOram, Workload::new(2100, 2500).with_selectivity(0.5), 1);
}

#[test]
#[ignore = "slow without --release"]
fn a_million_rows_come_out_of_the_oram() {
    gives_the_answer(Method::RadixOram, Workload::new(1000, 1000).with_duplicates(1000), 1);
}

#[test]
fn either_side_can_have_the_primary_key_and_oblidb_takes_any_private_memory() {
    let primary = Tuple::from_keys(&Vec::from_iter((0..300_u64).map(|key| key * 7 % 300)));
    let foreign = Tuple::from_keys(&Vec::from_iter((0..500_u64).map(|row| row * row % 401)));
    let oblidb = [0, 1000].map(|bytes| Method::ObliDb.tuned().with_scratch_bytes(bytes));
    for (algorithm, &kind) in oblidb
        .iter()
        .chain([&Method::Opaque.tuned()])
        .flat_map(|one| JoinKind::ALL.iter().map(move |kind| (one, kind)))
    {
        for (left, right) in [(&primary, &foreign), (&foreign, &primary)] {
            let join = Join::new(left, right).kind(kind).algorithm(algorithm);
            check(&join, &tree_join(left, right, kind), &format!("{algorithm:?}, {kind:?}"));
        }
    }
}

#[test]
fn a_result_is_padded_up_to_its_bound_and_counted_beyond_any() {
    let keys = Tuple::from_keys(&[1_u32, 2, 2]);
    for bound in [5, 1000] {
        let padded = Method::Oblivious.tuned().with_padding(bound);
        check(
            &Join::new(&keys, &keys).algorithm(&padded),
            &tree_join(&keys, &keys, JoinKind::Inner),
            "padded",
        );
    }
    let too_few = Method::Oblivious.tuned().with_padding(4);
    assert_eq!(
        Join::new(&keys, &keys).algorithm(&too_few).summary(),
        Err(Error::OverPadding { bound: 4 })
    );

    let equal = Tuple::from_keys(&[42_u32; 65_536]);
    let join = Join::new(&equal, &equal).algorithm(&Method::Oblivious);
    assert_eq!(join.count(), Ok(1 << 32));
    assert_eq!(join.summary(), Err(Error::TooManyRecords { rows: 1 << 32 }));
}

#[test]
fn randomness_is_never_made_up() {
    let (keys, context) = (Tuple::from_keys(&[1_u32]), Context::default().with_entropy(&|| None));
    assert_eq!(
        Join::new(&keys, &keys).algorithm(&Method::RadixOram).using(&context).count(),
        Err(Error::NoEntropy)
    );
}
