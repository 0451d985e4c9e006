//! The image's platform, on top of the trusted runtime.

use core::ffi::{c_int, c_void};
use core::ptr;

use sealstone_operators::{InstructionSet, Isa};

use super::heap;
use crate::Platform;

unsafe extern "C" {
    safe fn sgx_is_outside_enclave(address: *const c_void, bytes: usize) -> c_int;
    pub(super) safe fn get_heap_size() -> usize;
    /// Extends the heap by whole pages, or returns -1. Not for two threads at once.
    pub(super) fn sbrk(bytes: isize) -> *mut c_void;
    pub(super) safe fn abort() -> !;
}

pub(super) struct Enclave;

// SAFETY: the trusted runtime knows the enclave's range. An access to host memory that is not
// mapped is a page fault, which the host has brought upon itself.
unsafe impl Platform for Enclave {
    fn is_host_memory(&self, address: usize, bytes: usize) -> bool {
        sgx_is_outside_enclave(ptr::without_provenance(address), bytes) == 1
    }

    fn isa(&self, set: InstructionSet) -> Option<Isa> {
        // SAFETY: `cpuid` is not available, so this is the host's word. If that is false, the first
        // such instruction faults and the job ends, as the host could have it do in any case.
        Some(unsafe { Isa::new_unchecked(set) })
    }

    fn memory_bytes(&self) -> usize {
        heap::budget_bytes()
    }

    fn ticks(&self) -> u64 {
        // SAFETY: every x86-64 processor has the instruction. Enclaves may use it since SGX2, and
        // only benchmarks do.
        unsafe { core::arch::x86_64::_rdtsc() }
    }

    fn relax(&self) {
        core::hint::spin_loop();
    }
}
