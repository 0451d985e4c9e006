//! What the compiled joins show to someone who sees every instruction and address. Run this with
//! `--release` too: it is the optimiser that could bring in a branch.

#![cfg(all(target_arch = "x86_64", target_os = "linux"))]

mod memcheck;
mod stepper;
mod valgrind;

use std::hint::black_box;

use sealstone_operators::join::{Method, Sink, Tuned};
use sealstone_operators::{Context, Isa, Join, JoinKind, Key, Memory, Result, Serial, Tuple};
use stepper::{Stepper, Trace};

struct Ignored;

impl<K: Key> Sink<K> for Ignored {
    fn pairs(&mut self, left: &[K], right: &[K]) -> Result<()> {
        black_box((left, right));
        Ok(())
    }

    fn lone(&mut self, left: &[K]) -> Result<()> {
        self.pairs(left, left)
    }
}

fn run<K: Key>(algorithm: &Tuned, kind: JoinKind, isa: Isa, [left, right]: [&[Tuple<K>]; 2]) {
    let memory = Memory::unlimited().with_huge_pages(false);
    let context = Context::default()
        .with_isa(isa)
        .with_workers(&Serial)
        .with_memory(memory)
        .with_entropy(&|| Some([7; 32]));
    Join::new(left, right)
        .kind(kind)
        .algorithm(algorithm)
        .using(&context)
        .feed(|| Ignored)
        .unwrap();
}

type Keys = ([u32; 7], [u32; 11]);

/// Each has eight matches, and three left rows without one. The first three have a primary key.
const INPUTS: [Keys; 5] = [
    ([1, 2, 3, 4, 5, 6, 7], [1, 1, 2, 2, 3, 3, 4, 4, 8, 9, 10]),
    ([u32::MAX, 900, 0, 77, 5, 31, 8], [0, 6, 0, 8, 0, u32::MAX, 6, 0, 900, 6, 0]),
    ([9, 8, 7, 6, 5, 4, 3], [9, 9, 9, 9, 9, 3, 4, 5, 1, 1, 2]),
    ([4, 4, 4, 4, 1, 2, 2], [4, 4, 3, 3, 3, 3, 3, 3, 3, 3, 3]),
    ([5, 1, 5, 2, 0, 0, 9], [5, 5, 5, 1, 2, 7, 7, 7, 8, 8, 8]),
];

fn traces<K: Key>(method: Tuned, isa: Isa, inputs: &[Keys]) -> Vec<Trace> {
    let (mut stepper, mut sides) =
        (Stepper::new(), [7, 11].map(|len| Tuple::from_keys(&vec![K::from(0); len])));
    let trace = |(salt, (left, right)): (u32, &Keys)| {
        for (tuple, &key) in sides.iter_mut().flatten().zip(left.iter().chain(right)) {
            *tuple = Tuple { key: key.into(), payload: key.wrapping_mul(salt).into() };
        }
        stepper.trace(&mut || run(&method, JoinKind::Left, isa, [&sides[0], &sides[1]]))
    };
    (1..).zip(inputs).map(trace).collect()
}

/// All that the machine has, in release code. A step takes microseconds, and other code has many.
fn instruction_sets() -> impl Iterator<Item = Isa> {
    Isa::available().take(if cfg!(debug_assertions) { 1 } else { usize::MAX })
}

#[test]
fn inputs_of_equal_sizes_leave_the_same_trace() {
    for isa in instruction_sets() {
        for (name, traces) in [
            ("narrow", traces::<u32>(Method::Oblivious.tuned(), isa, &INPUTS[1..4])),
            ("wide", traces::<u64>(Method::Oblivious.tuned().with_padding(12), isa, &INPUTS[3..])),
            ("opaque", traces::<u32>(Method::Opaque.tuned(), isa, &INPUTS[..2])),
        ] {
            assert!(
                traces[0].steps > 5000 && traces.iter().all(|trace| *trace == traces[0]),
                "{name}, {isa:?}: {traces:?}"
            );
            println!("{name}, {isa:?}: {} traces of {} steps", traces.len(), traces[0].steps);
        }
    }
}

/// Its number of steps depends on a hash, unless the keys of the two inputs collide alike.
#[test]
fn a_small_oram_join_leaves_the_same_trace_for_any_order() {
    let (mut left, mut right) = INPUTS[4];
    left.rotate_left(3);
    right.reverse();
    for isa in instruction_sets() {
        let traces = traces::<u32>(Method::RadixOram.tuned(), isa, &[INPUTS[4], (left, right)]);
        assert_eq!(traces[0], traces[1], "{isa:?}");
    }
}

#[test]
fn rho_leaves_a_trace_of_its_keys() {
    let traces =
        traces::<u32>(Method::RadixHash.tuned(), Isa::best(), &[INPUTS[0], INPUTS[0], INPUTS[2]]);
    assert!(traces[0] == traces[1] && traces[0].addresses != traces[2].addresses, "{traces:?}");
}
