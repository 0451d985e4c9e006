//! Enters a loaded image, the same way whoever loaded it.

use std::ffi::{c_int, c_void};
use std::ptr;

use anyhow::{Result, ensure};
use sealstone_protocol::{Call, Entry};

use super::Backend;

/// A loaded image.
pub(super) trait Enclave: Send + Sync {
    /// Calls entry point `index` and returns its status, as Intel's `sgx_ecall` does.
    ///
    /// # Safety
    ///
    /// The enclave will read and write the host memory that `argument` leads to.
    unsafe fn ecall(&self, index: c_int, argument: *mut c_void) -> u32;
}

impl<E: Enclave> Backend for E {
    fn enter(&self, call: Call, index: usize) -> Result<()> {
        let entry = if index == 0 { Entry::Lead } else { Entry::Work };
        let mut call = Call { seat: index as u64, ..call };
        // SAFETY: calls come from `Runtime::exchange`, whose caller vouches for every address.
        let status = unsafe { self.ecall(entry as c_int, ptr::from_mut(&mut call).cast()) };
        ensure!(status == 0, "the enclave refused entry with status {status:#06x}");
        Ok(())
    }
}
