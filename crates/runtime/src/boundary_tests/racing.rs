//! A host that rewrites the input while the enclave reads it in place.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::thread;

use sealstone_operators::join::Method;
use sealstone_protocol::{Benchmark, JoinBench, Placement, Span, Task};

use super::{Random, Subject, ask, self_join};

#[test]
fn input_that_changes_during_a_join_corrupts_nothing() {
    for subject in Subject::all() {
        let words = Vec::from_iter((0..200_000).map(AtomicU32::new));
        let (data, done) = (Span::of(&words), AtomicBool::new(false));
        let mut runtime = subject.runtime(1);
        runtime.settings.placement = Placement::Outside;
        let (mut joins, mut noticed) = (0, 0);
        thread::scope(|scope| {
            scope.spawn(|| {
                let mut random = Random(1);
                while !done.load(Relaxed) {
                    // Few distinct keys move whole blocks from one partition to another.
                    let (base, mask) =
                        (random.next() as u32, random.pick(&[0xff, 0xfff, u32::MAX]));
                    words
                        .iter()
                        .for_each(|word| word.store(base ^ (random.next() as u32 & mask), Relaxed));
                }
            });
            let mut outcomes = Vec::new();
            while joins < 54 || (noticed < 5 && joins < 5000) {
                // Every join but the nested loop, which comes last and would take too long.
                let method = Method::ALL[joins % (Method::ALL.len() - 1)].tuned();
                let method = if joins % 2 == 0 { method } else { method.with_scratch_bytes(0) };
                let bench = Task::Bench(Benchmark::Join(JoinBench::new([data; 2], method)));
                let outcome =
                    ask(&runtime, if joins % 7 == 0 { self_join(data, true) } else { bench });
                (joins, noticed) = (joins + 1, noticed + usize::from(outcome.is_err()));
                outcomes.extend(outcome.err().map(|error| error.to_string()));
            }
            done.store(true, Relaxed);
            assert!(
                outcomes.iter().all(|error| error.contains("the input changed")),
                "{outcomes:?}"
            );
        });
        assert!(noticed >= 5, "{}: the race was won {noticed} times in {joins}", subject.kind);
        subject.assert_still_works();
    }
}
