//! A stand-in for Intel's trusted runtime, with which the image imports nothing and runs anywhere.
//!
//! The enclave is the loaded image and a heap that the host has mapped. Nothing protects either.

mod c_library;
mod strings;

use core::ffi::{c_int, c_void};
use core::ops::Range;
use core::ptr;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use sealstone_protocol::Refusal;
use spin::Once;

use super::entry::ECALLS;

static HEAP: Once<Range<usize>> = Once::new();

/// The counterpart of `sgx_create_enclave`. Only the first call has an effect.
///
/// # Safety
///
/// The memory must be the image's alone for as long as it is loaded.
#[unsafe(no_mangle)]
unsafe extern "C" fn sealstone_emulated_create(heap: *mut c_void, heap_bytes: usize) {
    HEAP.call_once(|| heap.expose_provenance()..heap.addr() + heap_bytes);
}

/// The counterpart of `sgx_ecall`.
#[unsafe(no_mangle)]
extern "C" fn sealstone_emulated_ecall(index: c_int, argument: *mut c_void) -> u32 {
    let ecall = usize::try_from(index).ok().and_then(|index| ECALLS.ecalls.get(index));
    ecall.map_or(Refusal::InvalidFunction as u32, |ecall| (ecall.function)(argument))
}

fn heap() -> Range<usize> {
    HEAP.get().cloned().unwrap_or_default()
}

#[unsafe(no_mangle)]
extern "C" fn sgx_is_outside_enclave(address: *const c_void, bytes: usize) -> c_int {
    // The linker defines these as the first byte of the image and the one after its last.
    unsafe extern "C" {
        static __ehdr_start: u8;
        static _end: u8;
    }
    let image = (&raw const __ehdr_start).addr()..(&raw const _end).addr();
    let (start, end) = (address.addr(), address.addr().saturating_add(bytes));
    [image, heap()].iter().all(|inside| end <= inside.start || inside.end <= start).into()
}

#[unsafe(no_mangle)]
extern "C" fn get_heap_size() -> usize {
    heap().len()
}

/// Only ever extends, which is all that the allocator asks.
#[unsafe(no_mangle)]
extern "C" fn sbrk(bytes: isize) -> *mut c_void {
    static USED_BYTES: AtomicUsize = AtomicUsize::new(0);
    let extend = |used: usize| used.checked_add_signed(bytes).filter(|&end| end <= heap().len());
    let start = USED_BYTES.try_update(Relaxed, Relaxed, extend).map(|used| heap().start + used);
    ptr::with_exposed_provenance_mut(start.unwrap_or(usize::MAX))
}

#[unsafe(no_mangle)]
extern "C" fn abort() -> ! {
    // SAFETY: the instruction only traps.
    unsafe { core::arch::asm!("ud2", options(noreturn, nostack)) }
}
