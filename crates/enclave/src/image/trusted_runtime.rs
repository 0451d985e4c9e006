//! The functions of Intel's trusted runtime, or of its stand-in, on which every image rests.

use core::ffi::{c_int, c_void};

unsafe extern "C" {
    /// 1 if the range lies wholly outside the enclave. It only compares addresses.
    pub(super) safe fn sgx_is_outside_enclave(address: *const c_void, bytes: usize) -> c_int;
    pub(super) safe fn get_heap_size() -> usize;
    /// Extends the heap by whole pages, or returns -1. Not for two threads at once.
    pub(super) fn sbrk(bytes: isize) -> *mut c_void;
    pub(super) safe fn abort() -> !;
}
