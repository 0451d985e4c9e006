//! The image's allocator. Intel's `malloc` is slower, and is left only what its runtime needs.

use sealstone_protocol::HEADROOM_BYTES;
use spin::Once;
use spin::mutex::SpinMutex;
use talc::TalcLock;
use talc::source::Manual;

use super::runtime::{get_heap_size, sbrk};

/// What stays with the trusted runtime's own `malloc`.
const RUNTIME_BYTES: usize = 1 << 20;
const PAGE_BYTES: usize = 4096;

#[global_allocator]
static HEAP: TalcLock<SpinMutex<()>, Manual> = TalcLock::new(Manual);

static CLAIMED_BYTES: Once<Option<usize>> = Once::new();

/// Hands the heap to the allocator, on the first call. Returns whether there is one.
pub(super) fn claim() -> bool {
    let claim = || {
        let bytes = get_heap_size().checked_sub(RUNTIME_BYTES)? / PAGE_BYTES * PAGE_BYTES;
        // SAFETY: this runs once, before any job, so nothing else is calling `sbrk`.
        let base = unsafe { sbrk(bytes.try_into().ok()?) };
        (base.addr() != usize::MAX && bytes >= HEADROOM_BYTES / 2).then_some(())?;
        // SAFETY: `sbrk` has given these bytes to us alone, for good.
        unsafe { HEAP.lock().claim(base.cast(), bytes) }.map(|_| bytes)
    };
    CLAIMED_BYTES.call_once(claim).is_some()
}

/// The heap less its headroom, which includes the runtime's share.
pub(super) fn budget_bytes() -> usize {
    get_heap_size().saturating_sub(HEADROOM_BYTES)
}
