//! Enters a loaded image, the same way whoever loaded it.

use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anyhow::{Result, bail};
use sealstone_protocol::{Call, Entry};

use crate::abort::exit_after_abort;
use crate::backend::{Backend, Crossings};
use crate::machine::NoRoom;
use crate::status::Status;

/// A loaded image.
pub(super) trait Enclave: Send + Sync {
    /// Calls entry point `index` and returns its status, as Intel's `sgx_ecall` does.
    ///
    /// # Safety
    ///
    /// The enclave will read and write the host memory that `argument` leads to.
    unsafe fn ecall(&self, index: c_int, argument: *mut c_void) -> u32;

    /// How often it has called out so far.
    fn ocalls(&self) -> u64;
}

/// The one way into an enclave.
pub(super) struct Gate<E> {
    enclave: E,
    entries: AtomicU64,
}

impl<E> Gate<E> {
    pub(super) fn new(enclave: E) -> Self {
        Self { enclave, entries: AtomicU64::new(0) }
    }
}

impl<E: Enclave> Gate<E> {
    fn pass(&self, entry: Entry, mut call: Call) -> Result<()> {
        self.entries.fetch_add(1, Relaxed);
        // SAFETY: calls come from a `Runtime` and from a call area, which vouch for every address.
        match Status(unsafe { self.enclave.ecall(entry as c_int, ptr::from_mut(&mut call).cast()) })
        {
            Status::SUCCESS => Ok(()),
            // The other threads would wait inside for ever for this one's task.
            status @ (Status::CRASHED | Status::STACK_OVERRUN) => {
                exit_after_abort(&status.to_string())
            }
            status @ Status::NO_THREAD_SLOT => {
                bail!(NoRoom(format!("cannot enter the enclave: {status}")))
            }
            status => bail!("cannot enter the enclave: {status}"),
        }
    }
}

impl<E: Enclave> Backend for Gate<E> {
    fn enter(&self, call: Call, index: usize) -> Result<()> {
        self.pass(
            if index == 0 { Entry::Lead } else { Entry::Work },
            Call { seat: index as u64, ..call },
        )
    }

    fn attend(&self, call: Call) -> Result<()> {
        self.pass(Entry::Attend, call)
    }

    fn receive(&self, call: Call) -> Result<()> {
        self.pass(Entry::Receive, call)
    }

    fn crossings(&self) -> Crossings {
        Crossings { entries: self.entries.load(Relaxed), exits: self.enclave.ocalls() }
    }
}
