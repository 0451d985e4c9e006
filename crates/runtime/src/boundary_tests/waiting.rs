//! A reader that keeps the workers waiting.

use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::bail;
use sealstone_protocol::{Answer, Span};

use super::{Subject, self_join};
use crate::Runtime;

/// The files in which the kernel tells the state of each worker.
fn state_files(runtime: &Runtime) -> Vec<PathBuf> {
    runtime.pool.broadcast(|_| fs::canonicalize("/proc/thread-self/stat").unwrap())
}

/// A thread that spins is `R`, even while it waits for a core.
fn wait_until_all_are(state: &str, files: &[PathBuf]) {
    let start = Instant::now();
    let has_state = |file| fs::read_to_string(file).unwrap().contains(&format!(") {state} "));
    while !files.iter().all(has_state) {
        assert!(start.elapsed() < Duration::from_secs(60), "the workers are never {state}");
        thread::sleep(Duration::from_millis(1));
    }
}

/// Joins to a million rows, far more than the mailbox holds, and calls `on_message` for each part.
fn join(runtime: &Runtime, mut on_message: impl FnMut(usize) -> anyhow::Result<()>) -> bool {
    let keys = vec![7_u32; 1000];
    let (mut messages, mut rows) = (0, 0);
    let mut read = |ids: &[u32]| {
        rows += ids.len() / 2;
        messages += 1;
        on_message(messages)
    };
    // SAFETY: the keys outlive the call.
    let outcome = unsafe { runtime.run(self_join(Span::of(&keys), false), &mut read) };
    outcome.is_ok_and(|outcome| matches!(outcome.answer, Answer::Rows { count: 1_000_000, .. }))
        && rows == 1_000_000
}

#[test]
fn workers_sleep_while_the_reader_is_slow_and_then_go_on() {
    for subject in Subject::all() {
        let runtime = subject.runtime(3);
        let files = state_files(&runtime);
        for is_cancelled in [false, true, false] {
            let is_whole = join(&runtime, |message| {
                if message <= 3 {
                    wait_until_all_are("S", &files);
                }
                if is_cancelled { bail!("enough") } else { Ok(()) }
            });
            assert_eq!(is_whole, !is_cancelled, "{}", subject.kind);
        }
    }
}

#[test]
fn a_frame_is_taken_while_the_workers_sleep() {
    for subject in Subject::all() {
        let runtime = subject.runtime(2);
        let files = state_files(&runtime);
        assert!(join(&runtime, |message| {
            if message == 1 {
                wait_until_all_are("S", &files);
                // A worker may have been caught with the allocator's lock, which this needs.
                let error = runtime.receive(0, &[0; 64], &mut |_| Ok(())).unwrap_err();
                assert!(error.to_string().starts_with("the enclave refused"), "{error}");
                wait_until_all_are("S", &files);
            }
            Ok(())
        }));
    }
}
