//! The image's platform, on top of the trusted runtime.

use core::ptr;

use sealstone_operators::{InstructionSet, Isa, Memory};
use sealstone_protocol::HEADROOM_BYTES;
#[cfg(sealstone_image = "sgx")]
use {
    super::sgx,
    crate::CpuSvn,
    alloc::vec::Vec,
    sealstone_crypto::Key,
    sealstone_protocol::{Failure, Identity},
};

use super::trusted_runtime::{get_heap_size, sgx_is_outside_enclave};
use crate::Platform;

pub(super) struct Enclave;

// SAFETY: the trusted runtime knows the enclave's range. An access to host memory that is not
// mapped is a page fault, which the host has brought upon itself.
unsafe impl Platform for Enclave {
    fn is_host_memory(&self, address: usize, bytes: usize) -> bool {
        sgx_is_outside_enclave(ptr::without_provenance(address), bytes) == 1
    }

    fn isa(&self, set: InstructionSet) -> Option<Isa> {
        #[cfg(sealstone_image = "sgx")]
        if !sgx::has_registers_for(set) {
            return None;
        }
        // SAFETY: `cpuid` is not available, so this is the host's word. If that is false, the first
        // such instruction faults and the job ends, as the host could have it do in any case.
        Some(unsafe { Isa::new_unchecked(set) })
    }

    fn memory(&self, limit_bytes: usize) -> Memory {
        Memory::with_limit(limit_bytes.min(get_heap_size().saturating_sub(HEADROOM_BYTES)))
    }

    #[cfg(sealstone_image = "sgx")]
    fn random(&self) -> Result<u64, Failure> {
        sgx::random()
    }

    #[cfg(sealstone_image = "sgx")]
    fn identity(&self) -> Result<Option<Identity>, Failure> {
        sgx::identity().map(Some)
    }

    #[cfg(sealstone_image = "sgx")]
    fn report(&self, target: &[u8], data: [u8; 64]) -> Result<Vec<u8>, Failure> {
        sgx::report_for(target, data)
    }

    #[cfg(sealstone_image = "sgx")]
    fn cpu_svn(&self) -> Option<CpuSvn> {
        Some(sgx::cpu_svn())
    }

    #[cfg(sealstone_image = "sgx")]
    fn sealing_key(&self, name: [u8; 32], cpu_svn: CpuSvn) -> Option<Key> {
        Key::new(&*sgx::sealing_key(name, cpu_svn).ok()?).ok()
    }

    fn limit_sqlite(&self, limit_bytes: usize) {
        // SAFETY: this comes before the call area exists, and then only the thread with its lock is in SQLite.
        unsafe { sealstone_store::sqlite::heap::install(limit_bytes) };
    }

    fn heap_bytes(&self) -> Option<usize> {
        Some(super::heap::taken_bytes())
    }

    #[cfg(feature = "own-join")]
    fn own_join(&self) -> Option<&dyn crate::OwnJoin> {
        // SAFETY: `own_join!` defines it, with this type.
        unsafe extern "Rust" {
            safe static SEALSTONE_OWN_JOIN: &'static dyn crate::OwnJoin;
        }
        Some(SEALSTONE_OWN_JOIN)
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
