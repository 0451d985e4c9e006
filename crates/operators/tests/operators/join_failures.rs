//! Joins that must end in an error.

use std::sync::atomic::{AtomicUsize, Ordering};

use sealstone_operators::generate::Workload;
use sealstone_operators::join::{Method, Sink, Summary};
use sealstone_operators::{
    Context, Error, Join, JoinKind, Memory, Result, Scan, Serial, Source, Tuple,
};

#[test]
fn failing_each_reservation_in_turn_gives_an_error_and_frees_everything() {
    let keys: Vec<u32> = (0..7_000).map(|row| if row % 100 == 0 { 1 } else { row }).collect();
    let tuples = Tuple::from_keys(&keys);
    let in_rounds = Method::RadixHash.tuned().with_radix_bits(2, 2).with_scratch_bytes(0);
    let in_pages = Method::Auto.tuned().with_radix_bits(2, 0);
    for algorithm in Method::ALL.iter().map(|method| method.tuned()).chain([in_rounds, in_pages]) {
        let failures = (0..).take_while(|&reservations| {
            let memory = Memory::unlimited();
            memory.fail_after(reservations);
            let context = Context::default().with_workers(&Serial).with_memory(memory.clone());
            let join = Join::new(&tuples, &tuples).kind(JoinKind::Left).algorithm(&algorithm);
            let result = join.using(&context).rows().map(|rows| rows.len());
            assert_eq!(memory.used_bytes(), 0);
            match result {
                // The failure is still to come, and so was not swallowed.
                Ok(rows) => assert!(rows == 6_929 + 71 * 71 && memory.buffer::<u8>(1).is_err()),
                Err(error) => assert!(matches!(error, Error::OutOfMemory { .. })),
            }
            result.is_err()
        });
        assert!(failures.count() > 5, "{algorithm:?}");
    }
}

#[test]
fn the_same_holds_for_the_oblivious_joins() {
    let (left, right) = (Tuple::from_keys(&[1_u32, 2, 3]), Tuple::from_keys(&[2, 2, 4]));
    for method in Method::OBLIVIOUS {
        let failures = (0..).take_while(|&reservations| {
            let memory = Memory::unlimited();
            memory.fail_after(reservations);
            let context = Context::default().with_workers(&Serial).with_memory(memory.clone());
            let result = Join::new(&left, &right)
                .kind(JoinKind::Left)
                .algorithm(method)
                .using(&context)
                .summary();
            assert!(
                matches!(result, Ok(Summary { rows: 4, .. }) | Err(Error::OutOfMemory { .. }))
                    && memory.used_bytes() == 0
            );
            result.is_err()
        });
        assert!(failures.count() > 4, "{method}");
    }
}

#[test]
fn a_small_budget_is_an_error() {
    let workload = Workload::new(100_000, 400_000);
    let context = Context::default().with_memory(Memory::with_limit(1 << 15));
    let result = Join::new(&workload.build::<u32>(), &workload.probe()).using(&context).count();
    assert!(matches!(result, Err(Error::OutOfMemory { .. })));
}

/// Every read gives one key, different from that of the read before.
struct Shifting {
    rows: usize,
    reads: AtomicUsize,
}

impl Source for Shifting {
    type Item = Tuple<u32>;

    fn rows(&self) -> usize {
        self.rows
    }

    fn read(&self, _start: usize, block: &mut [Tuple<u32>]) {
        block.fill(Tuple { key: self.reads.fetch_add(1, Ordering::Relaxed) as u32, payload: 0 });
    }
}

#[test]
fn input_that_changes_between_the_passes_is_noticed() {
    let algorithm = Method::RadixHash.tuned().with_radix_bits(8, 0);
    for rows in [1, 1000, 100_000] {
        let shifting = Shifting { rows, reads: AtomicUsize::new(0) };
        let result = Join::new(&shifting, &shifting).algorithm(&algorithm).count();
        assert_eq!(result, Err(Error::InputChanged));
    }
}

#[test]
fn too_many_rows_are_refused_before_any_is_read() {
    struct Endless;

    impl Source for Endless {
        type Item = u8;

        fn rows(&self) -> usize {
            1 << 32
        }

        fn read(&self, _start: usize, _block: &mut [u8]) {
            panic!("read a row");
        }
    }

    let refusal = Error::TooManyRows { rows: 1 << 32 };
    let huge = Shifting { rows: 1 << 32, reads: AtomicUsize::new(0) };
    assert_eq!(Join::new(&huge, &[]).count(), Err(refusal));
    assert_eq!(huge.reads.into_inner(), 0);
    assert_eq!(Scan::new(&Endless).row_ids().unwrap_err(), refusal);
}

#[test]
fn a_sink_can_stop_the_join() {
    #[derive(Debug)]
    struct Impatient;

    impl Sink<u32> for Impatient {
        fn pairs(&mut self, _: &[u32], _: &[u32]) -> Result<()> {
            Err(Error::Stopped)
        }

        fn lone(&mut self, _: &[u32]) -> Result<()> {
            Ok(())
        }
    }

    // A trillion rows, were they all produced.
    let keys = Tuple::from_keys(&vec![3_u32; 1_000_000]);
    assert_eq!(Join::new(&keys, &keys).feed(|| Impatient).unwrap_err(), Error::Stopped);
}
