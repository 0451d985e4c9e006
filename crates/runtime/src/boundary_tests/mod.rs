//! Plays a hostile host against the real images: `emulated`, and `sim` where the SDK is installed.

mod agreements;
mod cluster;
mod entries;
mod exhaustion;
mod malformed;
mod racing;
mod relay;
#[path = "../../../../tests/support/sdk.rs"]
mod sdk;
mod sealing;
mod serving;
mod switchless;
mod waiting;

use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::Arc;

use anyhow::Result;
use sealstone_operators::JoinKind;
use sealstone_operators::join::Method;
use sealstone_protocol::{Answer, ColumnData, Layout, Query, Span, Task};

use super::enclave::{Enclave, Gate};
use crate::backend::Loaded;
use crate::{Kind, Options, Runtime, emulated, sgx};

const HEAP_MIB: usize = 64;
const THREAD_SLOTS: usize = 4;

/// An enclave that a test can enter both directly and through a runtime.
#[derive(Clone)]
struct Subject {
    kind: Kind,
    enclave: Arc<dyn Enclave>,
    /// An address within it.
    inside: u64,
}

impl Enclave for Subject {
    unsafe fn ecall(&self, index: c_int, argument: *mut c_void) -> u32 {
        // SAFETY: the caller vouches for the argument.
        unsafe { self.enclave.ecall(index, argument) }
    }

    fn ocalls(&self) -> u64 {
        self.enclave.ocalls()
    }
}

impl Subject {
    fn all() -> Vec<Self> {
        let image = emulated::Image::with_heap(HEAP_MIB << 20).unwrap();
        let inside = image.heap.as_ptr().addr() as u64 + 4096;
        let mut all = vec![Self { kind: Kind::Emulated, enclave: Arc::new(image), inside }];
        if sdk::is_installed() {
            let (urts, path) =
                (sgx::Urts::open(Kind::Sim).unwrap(), sdk::image(HEAP_MIB, THREAD_SLOTS));
            let enclave = Arc::new(sgx::Signed::create(urts, &path, true).unwrap());
            let sim = Self { kind: Kind::Sim, enclave, inside: 0 };
            let Ok(Answer::Identity(Some(identity))) = ask(&sim.runtime(1), Task::Identify) else {
                panic!("a signed enclave has an identity")
            };
            all.push(Self { inside: identity.address, ..sim });
        }
        all
    }

    /// Without the checks of threads and memory that the host would make first.
    fn runtime(&self, threads: usize) -> Runtime {
        let backend = Box::new(Gate::new(self.clone()));
        let loaded = Loaded { kind: self.kind, backend, threads, memory_bytes: usize::MAX };
        Runtime::around(|| Ok(loaded), &Options::new(self.kind)).unwrap()
    }

    fn enter(&self, index: c_int, argument: u64) -> u32 {
        // SAFETY: the tests pass their own live memory, or addresses that the enclave must refuse.
        unsafe { self.ecall(index, ptr::with_exposed_provenance_mut(argument as usize)) }
    }

    #[track_caller]
    fn assert_still_works(&self) {
        let keys: Vec<u32> = (0..50_000).map(|row| row / 2).collect();
        let answer = ask(&self.runtime(2), self_join(Span::of(&keys), true));
        assert!(matches!(answer.unwrap(), Answer::Rows { count: 100_000, .. }), "{}", self.kind);
    }
}

fn ask(runtime: &Runtime, task: Task) -> Result<Answer> {
    // SAFETY: the tests keep their data alive.
    Ok(unsafe { runtime.run(task, &mut |_| Ok(())) }?.answer)
}

fn self_join(keys: Span, count_only: bool) -> Task {
    let column = ColumnData { layout: Layout::U32, values: keys, validity: None };
    let (kind, algorithm) = (JoinKind::Inner, Method::RadixHash.tuned());
    Task::Query { query: Query::Join { kind, algorithm, keys: vec![[column; 2]] }, count_only }
}

/// Xorshift: seeded, and good enough to vary a test.
struct Random(u64);

impl Random {
    fn next(&mut self) -> u64 {
        self.0 ^= self.0 << 13;
        self.0 ^= self.0 >> 7;
        self.0 ^= self.0 << 17;
        self.0
    }

    fn below(&mut self, bound: usize) -> usize {
        (self.next() % bound as u64) as usize
    }

    fn pick<T: Copy>(&mut self, values: &[T]) -> T {
        values[self.below(values.len())]
    }
}
