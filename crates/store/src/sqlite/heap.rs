//! The limit of SQLite's memory. An image has no C library, and so gives it Rust's allocator.

use alloc::alloc::{Layout, alloc, dealloc, realloc};
use core::ffi::{c_int, c_void};
use core::ptr;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use libsqlite3_sys as ffi;

/// The length of a block is in the word before it.
const HEAD_BYTES: usize = size_of::<usize>();

/// Loaded and stored, not added to, since only one thread is ever in SQLite.
static FREE_BYTES: AtomicUsize = AtomicUsize::new(0);
static LIMIT_BYTES: AtomicUsize = AtomicUsize::new(usize::MAX);

pub(super) fn limit_bytes() -> usize {
    LIMIT_BYTES.load(Relaxed)
}

/// Limits all that SQLite takes from the C library, for whomever in this process it runs.
pub fn limit_process(limit_bytes: usize) {
    // SAFETY: it only takes a number.
    unsafe { ffi::sqlite3_hard_heap_limit64(limit_bytes as i64) };
    LIMIT_BYTES.store(limit_bytes, Relaxed);
}

/// Gives SQLite `limit_bytes`. Only a call before its first use has an effect.
///
/// # Safety
///
/// No two threads may be in SQLite at once, now or later.
pub unsafe fn install(limit_bytes: usize) {
    let methods = ffi::sqlite3_mem_methods {
        xMalloc: Some(allocate),
        xFree: Some(free),
        xRealloc: Some(resize),
        xSize: Some(size),
        xRoundup: Some(round_up),
        xInit: Some(start),
        xShutdown: None,
        pAppData: ptr::null_mut(),
    };
    // SAFETY: this option takes such a structure, and copies it.
    if unsafe { ffi::sqlite3_config(ffi::SQLITE_CONFIG_MALLOC, &raw const methods) }
        == ffi::SQLITE_OK
    {
        FREE_BYTES.store(limit_bytes, Relaxed);
        LIMIT_BYTES.store(limit_bytes, Relaxed);
    }
}

fn layout(bytes: c_int) -> Layout {
    Layout::from_size_align(bytes as usize + HEAD_BYTES, HEAD_BYTES).expect("it is below 4 GiB")
}

/// Has `get` put a block of `bytes` in the place of one that took `old_bytes`, if the limit allows.
fn exchange(old_bytes: usize, bytes: c_int, get: impl FnOnce(Layout) -> *mut u8) -> *mut c_void {
    let Some(left) = (FREE_BYTES.load(Relaxed) + old_bytes).checked_sub(layout(bytes).size())
    else {
        return ptr::null_mut();
    };
    let head = get(layout(bytes)).cast::<usize>();
    if head.is_null() {
        return ptr::null_mut();
    }
    FREE_BYTES.store(left, Relaxed);
    // SAFETY: the block is aligned, and longer than a word.
    unsafe {
        head.write(bytes as usize);
        head.add(1).cast()
    }
}

// SQLite asks only for positive lengths, and passes only blocks that it has got here.

unsafe extern "C" fn allocate(bytes: c_int) -> *mut c_void {
    // SAFETY: the layout is not empty.
    exchange(0, bytes, |layout| unsafe { alloc(layout) })
}

unsafe extern "C" fn free(block: *mut c_void) {
    // SAFETY: the block is ours, and has this layout.
    unsafe {
        let layout = layout(size(block));
        FREE_BYTES.store(FREE_BYTES.load(Relaxed) + layout.size(), Relaxed);
        dealloc(block.byte_sub(HEAD_BYTES).cast(), layout);
    }
}

unsafe extern "C" fn resize(block: *mut c_void, bytes: c_int) -> *mut c_void {
    // SAFETY: the block is ours, and has this layout.
    unsafe {
        let old = layout(size(block));
        exchange(old.size(), bytes, |new| {
            realloc(block.byte_sub(HEAD_BYTES).cast(), old, new.size())
        })
    }
}

unsafe extern "C" fn size(block: *mut c_void) -> c_int {
    // SAFETY: the block is ours.
    unsafe { block.cast::<usize>().sub(1).read() as c_int }
}

unsafe extern "C" fn round_up(bytes: c_int) -> c_int {
    bytes.saturating_add(7) & !7
}

unsafe extern "C" fn start(_: *mut c_void) -> c_int {
    ffi::SQLITE_OK
}
