//! What SQLite expects of a system, when it is compiled for none.

use core::ffi::{c_int, c_void};
use core::ptr;

/// Each database brings its own file system.
#[unsafe(no_mangle)]
extern "C" fn sqlite3_os_init() -> c_int {
    0
}

#[unsafe(no_mangle)]
extern "C" fn sqlite3_os_end() -> c_int {
    0
}

/// Takes the place of `localtime_r`. An enclave has no time zone, so `'localtime'` is an error.
#[unsafe(no_mangle)]
extern "C" fn sealstone_no_local_time(_seconds: *const c_void, _parts: *mut c_void) -> *mut c_void {
    ptr::null_mut()
}
