//! Entries that are unexpected, repeated or concurrent, and how many a job makes.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::{slice, thread};

use sealstone_protocol::{Answer, Call, Entry, MAX_THREADS, Refusal, Span, VERSION, mailbox};

use super::{Subject, ask, self_join};
use crate::Crossings;

fn address_of(call: &Call) -> u64 {
    Span::of(slice::from_ref(call)).address
}

fn idle_call(words: &[AtomicU64]) -> Call {
    Call {
        version: VERSION,
        request: Span::of(&[0_u8; 0]),
        mailbox: Span::of(words).address,
        seat: 1,
    }
}

fn new_mailbox() -> Vec<AtomicU64> {
    (0..mailbox::WORDS).map(|_| AtomicU64::new(0)).collect()
}

#[test]
fn unexpected_entries_are_refused() {
    for subject in Subject::all() {
        let words = new_mailbox();
        let call = idle_call(&words);
        for (index, call, refusal) in [
            (Entry::Attend as _, call, Refusal::InvalidState),
            (4, call, Refusal::InvalidFunction),
            (99, call, Refusal::InvalidFunction),
            (Entry::Lead as _, Call { version: VERSION + 1, ..call }, Refusal::InvalidVersion),
            (
                Entry::Work as _,
                Call { seat: MAX_THREADS as u64, ..call },
                Refusal::InvalidParameter,
            ),
        ] {
            assert_eq!(subject.enter(index, address_of(&call)), refusal as u32, "{}", subject.kind);
        }
        assert!(words.iter().all(|word| word.load(SeqCst) == 0));
        subject.assert_still_works();
    }
}

#[test]
fn a_second_leader_is_refused_and_the_first_is_not_disturbed() {
    for subject in Subject::all() {
        let (keys, words) = (vec![7_u32; 1000], new_mailbox());
        let (mut rows, mut statuses) = (0, Vec::new());
        let mut intrude = |ids: &[u32]| {
            // The job cannot end before more of its million rows have been taken.
            if rows == 0 {
                statuses.push(subject.enter(Entry::Lead as _, address_of(&idle_call(&words))));
            }
            rows += ids.len() / 2;
            Ok(())
        };
        // SAFETY: the keys outlive the call.
        let outcome =
            unsafe { subject.runtime(2).run(self_join(Span::of(&keys), false), &mut intrude) };
        assert!(matches!(outcome.unwrap().answer, Answer::Rows { count: 1_000_000, .. }));
        assert_eq!(rows, 1_000_000);
        assert_eq!(statuses, [Refusal::InvalidState as u32]);
    }
}

#[test]
fn of_two_workers_for_one_seat_one_is_refused() {
    for subject in Subject::all() {
        let words = new_mailbox();
        // Whoever is admitted stays until the other has been turned away.
        let enter = || {
            let status = subject.enter(Entry::Work as _, address_of(&idle_call(&words)));
            words[mailbox::DISMISSED].store(1, SeqCst);
            status
        };
        let mut statuses = thread::scope(|scope| {
            [scope.spawn(enter), scope.spawn(enter)].map(|t| t.join().unwrap())
        });
        statuses.sort_unstable();
        assert_eq!(statuses, [0, Refusal::InvalidState as u32]);
        subject.assert_still_works();
    }
}

#[test]
fn a_join_enters_once_per_thread_and_never_calls_out() {
    for subject in Subject::all() {
        for (threads, rows) in [(1, 10), (1, 300_000), (3, 10), (3, 300_000)] {
            let (runtime, keys) = (subject.runtime(threads), Vec::from_iter(0..rows));
            ask(&runtime, self_join(Span::of(&keys), true)).unwrap();
            // SAFETY: the keys outlive the call.
            let outcome =
                unsafe { runtime.run(self_join(Span::of::<u32>(&keys), false), &mut |_| Ok(())) };
            assert_eq!(outcome.unwrap().crossings, Crossings { entries: threads as u64, exits: 0 });
        }
    }
}
