//! The plans of the adaptive join, and inputs that mislead its sample.

use std::fmt;
use std::sync::Mutex;

use sealstone_operators::generate::{Keys, Workload};
use sealstone_operators::join::Method;
use sealstone_operators::{
    Context, Factor, Input, Isa, Join, JoinKind, Key, Memory, Observer, Tuple, Unroll,
};

use crate::Threads;
use crate::naive::{check, tree_join};

const LARGE_CACHE: usize = 1 << 20;
const SMALL_CACHE: usize = 4 << 10;
const DENSE: Workload = Workload::new(12_000, 70_000).with_selectivity(0.9);
const SPARSE: Workload = DENSE.with_keys(Keys::Sparse);

#[derive(Default)]
struct Choice(Mutex<String>);

impl Observer for Choice {
    fn chose(&self, plan: fmt::Arguments<'_>) {
        *self.0.lock().unwrap() = plan.to_string();
    }
}

fn sides<K: Key>(workload: Workload) -> [Vec<Tuple<K>>; 2] {
    let (build, probe) = (workload.build(), workload.probe());
    [Input::from(&build), Input::from(&probe)]
        .map(|side| side.to_buffer(&Context::default()).unwrap().to_vec())
}

/// Checks `kinds` of join, and returns the plan of the first.
fn plan_for<K: Key>(
    [build, probe]: &[Vec<Tuple<K>>; 2],
    kinds: &[JoinKind],
    context: &Context<'_>,
) -> String {
    let plans = kinds.iter().map(|&kind| {
        let (choice, expected) = (Choice::default(), tree_join(probe, build, kind));
        for isa in Isa::available() {
            let context = context.clone().with_isa(isa).with_observer(&choice);
            let join = Join::new(probe, build).kind(kind).using(&context);
            check(&join, &expected, &format!("{kind:?}, {isa:?}"));
        }
        choice.0.into_inner().unwrap()
    });
    plans.collect::<Vec<_>>().swap_remove(0)
}

fn with_cache(cache_bytes: usize) -> Context<'static> {
    let memory = Memory::unlimited().with_huge_pages(true);
    Context::default().with_workers(&Threads(3)).with_cache_bytes(cache_bytes).with_memory(memory)
}

#[test]
fn each_plan_is_chosen_for_its_input_and_is_right() {
    let plans = [
        (DENSE, LARGE_CACHE, "one direct table"),
        (SPARSE, LARGE_CACHE, "one hash table"),
        (SPARSE.with_duplicates(5), LARGE_CACHE, "one histogram table"),
        (SPARSE.with_selectivity(0.02), LARGE_CACHE, "a Bloom filter and one hash table"),
        (DENSE, SMALL_CACHE, "# direct tables"),
        (SPARSE.with_skew(1.5), SMALL_CACHE, "# hash tables"),
        (SPARSE.with_duplicates(5), SMALL_CACHE, "# histogram tables"),
        (SPARSE.with_selectivity(0.02), SMALL_CACHE, "a Bloom filter and # hash tables"),
        (SPARSE.with_sorted(true), SMALL_CACHE, "a merge"),
        (DENSE.with_sorted(true).with_duplicates(2), SMALL_CACHE, "a merge"),
        (
            SPARSE.with_duplicates(60).with_selectivity(0.05),
            LARGE_CACHE,
            "rsm, since the keys repeat often",
        ),
    ];
    for (turn, (workload, cache_bytes, expected)) in plans.into_iter().enumerate() {
        let kinds = [JoinKind::Inner, JoinKind::ALL[1 + turn % 3]];
        let context = with_cache(cache_bytes);
        let narrow = plan_for::<u32>(&sides(workload), &kinds, &context);
        for plan in [narrow, plan_for::<u64>(&sides(workload), &[JoinKind::Semi], &context)] {
            let words = plan.split(' ').map(|w| if w.parse::<u32>().is_ok() { "#" } else { w });
            assert_eq!(words.collect::<Vec<_>>().join(" "), expected);
        }
    }
}

#[test]
fn probes_that_a_filter_turns_away_are_still_unmatched_rows() {
    let sides = sides::<u32>(SPARSE.with_selectivity(0.02));
    for cache_bytes in [SMALL_CACHE, LARGE_CACHE] {
        plan_for(&sides, &[JoinKind::Left, JoinKind::Anti], &with_cache(cache_bytes));
    }
}

#[test]
fn small_pages_make_it_partition_sooner() {
    let (sides, huge) = (sides::<u32>(SPARSE), with_cache(32 << 10));
    let small = huge.clone().with_memory(Memory::unlimited().with_huge_pages(false));
    assert_eq!(plan_for(&sides, &[JoinKind::Semi], &huge), "one hash table");
    assert!(plan_for(&sides, &[JoinKind::Semi], &small).ends_with("hash tables"));
}

#[test]
fn what_the_sample_misses_does_not_change_the_answer() {
    type Change = fn(&mut [Vec<Tuple<u32>>; 2]);
    let changes: [(Workload, Change); 7] = [
        (DENSE, |[build, probe]| (build[77].key, probe[5].key) = (u32::MAX, u32::MAX)),
        // Outside the range that the sample suggests, but still dense.
        (DENSE, |[build, probe]| (build[77].key, probe[5].key) = (30_000, 30_000)),
        (DENSE, |[build, _]| build[77].key = build[9_000].key),
        (DENSE, |[_, probe]| (probe[0].key, probe[1].key) = (0, (1 << 31) + 5)),
        // Enough of one key to overflow the hash table, and too few for the sample.
        (SPARSE, |[build, probe]| build[..500].iter_mut().for_each(|t| t.key = probe[3].key)),
        (SPARSE.with_sorted(true), |[build, _]| build.swap(4_095, 4_096)),
        (SPARSE.with_sorted(true), |[_, probe]| probe.swap(100, 60_000)),
    ];
    for (workload, change) in changes {
        let mut sides = sides(workload);
        change(&mut sides);
        for cache_bytes in [SMALL_CACHE, LARGE_CACHE] {
            plan_for(&sides, &[JoinKind::Inner], &with_cache(cache_bytes));
        }
    }
}

#[test]
fn every_unroll_factor_is_right_in_every_plan() {
    fn run<K: Key>(workload: Workload) {
        let ([build, probe], expected) = (sides::<K>(workload), workload.expected());
        for &factor in Factor::ALL {
            let auto = Method::Auto.tuned().with_unroll(Unroll::uniform(factor));
            let join = Join::new(&build, &probe).algorithm(&auto).using(&with_cache(SMALL_CACHE));
            assert_eq!(join.summary(), Ok(expected), "{factor}, {workload:?}");
        }
    }
    // With the skew, whole groups go to one stage and run over its end.
    for workload in [DENSE.with_skew(3.0), SPARSE, SPARSE.with_selectivity(0.02)] {
        run::<u32>(workload);
        run::<u64>(workload);
    }
}

#[test]
fn scratch_is_little_more_than_the_input_or_else_what_the_budget_has() {
    let workload = Workload::new(400_000, 1_600_000).with_keys(Keys::Sparse).with_skew(0.99);
    let ([build, probe], input_bytes) = (sides::<u32>(workload), 2_000_000 * 8);
    for (limit, most, ending) in
        [(usize::MAX, input_bytes * 6 / 5, "hash tables"), (8 << 20, 8 << 20, "to save memory")]
    {
        let (choice, memory) = (Choice::default(), Memory::with_limit(limit));
        let context = with_cache(256 << 10).with_memory(memory.clone()).with_observer(&choice);
        assert_eq!(Join::new(&build, &probe).using(&context).summary(), Ok(workload.expected()));
        assert!(memory.peak_bytes() <= most, "{} bytes", memory.peak_bytes());
        assert!(choice.0.lock().unwrap().ends_with(ending));
    }
}
