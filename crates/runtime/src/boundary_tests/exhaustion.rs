//! Running out of heap, of thread slots, and of everything.

use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::{env, slice};

use sealstone_enclave::{Platform, Role};
use sealstone_operators::join::Method;
use sealstone_operators::{Error, InstructionSet, Isa, JoinKind, Memory, Serial, Tuple};
use sealstone_protocol::{
    Benchmark, Bounds, Call, ColumnData, Failure, JoinBench, Layout, Query, Request, Response,
    ScanBench, ScanOutput, Span, Task, VERSION, mailbox,
};

use super::{Subject, THREAD_SLOTS, ask, self_join};
use crate::mailbox::copy_out;
use crate::{Kind, Options, Runtime, emulated};

#[test]
fn a_full_heap_is_an_error_after_which_the_enclave_works() {
    let keys = Vec::from_iter(0..3_000_000_u32);
    for subject in Subject::all() {
        for _ in 0..3 {
            let error = ask(&subject.runtime(2), self_join(Span::of(&keys), true)).unwrap_err();
            assert!(error.to_string().starts_with("out of memory"), "{error}");
            subject.assert_still_works();
        }
    }
}

#[test]
fn too_many_threads_are_an_error_after_which_the_enclave_works() {
    for subject in Subject::all().into_iter().filter(|subject| subject.kind == Kind::Sim) {
        // Ten billion rows keep the threads that got a slot inside until the others have tried.
        let keys = vec![1_u32; 100_000];
        let error = ask(&subject.runtime(THREAD_SLOTS + 2), self_join(Span::of(&keys), false));
        assert!(error.unwrap_err().to_string().contains("all thread slots are taken"));
        subject.assert_still_works();
    }
}

/// An enclave without any heap aborts at its first small allocation.
#[test]
fn an_abort_ends_the_process_with_a_message() {
    const IN_CHILD: &str = "SEALSTONE_TEST_ABORT";
    if env::var_os(IN_CHILD).is_some() {
        let enclave = Arc::new(emulated::Image::with_heap(4096).unwrap());
        _ = ask(&Subject { kind: Kind::Emulated, enclave, inside: 0 }.runtime(2), Task::Identify);
        return;
    }
    let mut child = Command::new(env::current_exe().unwrap());
    let output = child
        .args(["an_abort_ends_the_process", "--nocapture"])
        .env(IN_CHILD, "1")
        .output()
        .unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(1), "{errors}");
    assert!(errors.contains("the enclave aborted (panic at "), "{errors}");
}

/// The plain process, with a budget that fails one reservation and a mailbox that empties itself.
struct Failing<'a> {
    reservations: &'a AtomicUsize,
    memory: Memory,
    words: &'a [AtomicU64],
}

// SAFETY: the test passes only its own live memory.
unsafe impl Platform for Failing<'_> {
    fn is_host_memory(&self, _address: usize, _bytes: usize) -> bool {
        true
    }

    fn isa(&self, set: InstructionSet) -> Option<Isa> {
        Isa::new(set)
    }

    fn memory(&self, _limit_bytes: usize) -> Memory {
        self.memory.fail_after(self.reservations.load(SeqCst));
        self.memory.clone()
    }

    fn ticks(&self) -> u64 {
        0
    }

    fn relax(&self) {
        self.words[mailbox::TAKEN].store(self.words[mailbox::POSTED].load(SeqCst), SeqCst);
    }
}

#[test]
fn failing_each_reservation_in_turn_always_gives_an_error() {
    let numbers =
        Vec::from_iter((0..5000_u64).map(|row| row.wrapping_mul(u64::MAX / 777) % (u64::MAX / 3)));
    let (offsets, validity) =
        (Vec::from_iter((0..=5000_u64).map(|row| row * 8)), vec![!0b100_u64; 79]);
    let tuples = Tuple::from_keys(&Vec::from_iter((0..5000_u32).map(|row| row % 100)));
    let wide = ColumnData {
        layout: Layout::U64,
        values: Span::of(&numbers),
        validity: Some(Span::of(&validity)),
    };
    let text = ColumnData { layout: Layout::Text { offsets: Span::of(&offsets) }, ..wide };
    let (algorithm, side) = (Method::RadixHash.tuned(), Span::of(&tuples));
    let queries = [
        Query::Scan { column: wide, bounds: Bounds::Integers(0, 1 << 60) },
        Query::Join {
            kind: JoinKind::Left,
            algorithm,
            keys: vec![[wide; 2], [text; 2], [text; 2]],
        },
    ];
    let tasks = queries.map(|query| Task::Query { query, count_only: false }).into_iter().chain([
        Task::Bench(Benchmark::Join(JoinBench { runs: 1, ..JoinBench::new([side; 2], algorithm) })),
        Task::Bench(Benchmark::Scan(ScanBench {
            column: side,
            bits: 8,
            high: 9,
            output: ScanOutput::RowIds,
            runs: 1,
        })),
    ]);

    let mut settings = *Runtime::start(&Options::new(Kind::Native)).unwrap().settings();
    settings.cache_bytes = 1 << 10;
    for task in tasks {
        let request = postcard::to_allocvec(&Request { settings, task }).unwrap();
        let reservations = AtomicUsize::new(0);
        loop {
            let words = Vec::from_iter((0..mailbox::WORDS).map(|_| AtomicU64::new(0)));
            let platform =
                Failing { reservations: &reservations, memory: Memory::unlimited(), words: &words };
            let mailbox = Span::of(&words).address;
            let call = Call { version: VERSION, request: Span::of(&request), mailbox, seat: 0 };
            sealstone_enclave::handle(
                Span::of(slice::from_ref(&call)).address,
                &platform,
                &Role::new(),
                |_| Serial,
            )
            .unwrap();
            assert_eq!(platform.memory.used_bytes(), 0);

            let last = mailbox::Header::index(words[mailbox::POSTED].load(SeqCst) - 1);
            let header = mailbox::Header::unpack(words[last].load(SeqCst));
            let message = copy_out(&words, mailbox::MESSAGE + header.start, header.bytes);
            match postcard::from_bytes::<Response>(bytemuck::cast_slice(&message)).unwrap() {
                Err(Failure::Operator(Error::OutOfMemory { .. })) => {
                    reservations.fetch_add(1, SeqCst)
                }
                response => {
                    response.unwrap();
                    // Had the job swallowed the failure, this would now succeed.
                    assert!(platform.memory.buffer::<u8>(1).is_err());
                    break;
                }
            };
        }
        assert!(reservations.into_inner() >= 5);
    }
}
