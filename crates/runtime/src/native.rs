//! The `native` runtime: the request handler called directly, on rayon's threads.

use std::sync::Mutex;
use std::time::Duration;
use std::{ptr, thread};

use anyhow::{Result, anyhow};
use sealstone_enclave::{Platform, Role};
use sealstone_operators::{InstructionSet, Isa, Lock, Rayon};
use sealstone_protocol::{Call, Refusal};

use crate::backend::{Backend, Crossings};

#[derive(Default)]
pub(super) struct Native(Role);

fn refused(refusal: Refusal) -> anyhow::Error {
    anyhow!("the handler refused the call: {refusal:?}")
}

impl Backend for Native {
    /// The other threads go back to the pool, where the leader's jobs will find them.
    fn enter(&self, call: Call, index: usize) -> Result<()> {
        if index > 0 {
            return Ok(());
        }
        let address = ptr::from_ref(&call).expose_provenance() as u64;
        sealstone_enclave::handle(address, self, &self.0, |_| Rayon).map_err(refused)
    }

    fn attend(&self, _: Call) -> Result<()> {
        self.0.attend(self).map_err(refused)
    }

    fn receive(&self, call: Call) -> Result<()> {
        let address = ptr::from_ref(&call).expose_provenance() as u64;
        sealstone_enclave::receive(address, self, &self.0).map_err(refused)
    }

    /// There is no boundary.
    fn crossings(&self) -> Crossings {
        Crossings::default()
    }
}

// SAFETY: calls come from a `Runtime` and from a call area, which vouch for every address.
unsafe impl Platform for Native {
    fn is_host_memory(&self, _address: usize, _bytes: usize) -> bool {
        true
    }

    fn isa(&self, set: InstructionSet) -> Option<Isa> {
        Isa::new(set)
    }

    fn sleeping_lock(&self) -> Option<&dyn Lock> {
        static LOCK: Mutex<()> = Mutex::new(());
        Some(&LOCK)
    }

    fn ticks(&self) -> u64 {
        ticks()
    }

    fn relax(&self) {
        thread::sleep(Duration::from_micros(100));
    }
}

/// The counter that the image reads.
#[cfg(target_arch = "x86_64")]
pub(super) fn ticks() -> u64 {
    // SAFETY: every x86-64 processor has the instruction.
    unsafe { std::arch::x86_64::_rdtsc() }
}

#[cfg(not(target_arch = "x86_64"))]
pub(super) fn ticks() -> u64 {
    use std::sync::LazyLock;
    use std::time::Instant;
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed().as_nanos() as u64
}
