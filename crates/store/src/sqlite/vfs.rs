//! The file system that SQLite is given: one database, its journal, and files without names.
//!
//! The journal serves only `ROLLBACK`, and is temporary. Commits are atomic because the pages' are.

use alloc::ffi::CString;
use alloc::format;
use alloc::sync::Arc;
use core::cell::UnsafeCell;
use core::ffi::{CStr, c_char, c_int};
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
use core::{mem, ptr, slice};

use libsqlite3_sys::{self as ffi, sqlite3_file, sqlite3_vfs};
use spin::mutex::SpinMutex;

use super::files::{File, Role};
use super::locks::Locks;
use super::{AnyPages, Error, Result};
use crate::{Key, Segment};

pub(super) const MAIN: &CStr = c"main";
const JOURNAL: &CStr = c"main-journal";

/// The start of 1970, as SQLite counts.
const UNIX_EPOCH_JULIAN_MS: i64 = 210_866_760_000_000;

/// A pointer to `raw` is one to the whole.
#[repr(C)]
pub(super) struct Vfs {
    raw: UnsafeCell<sqlite3_vfs>,
    pub(super) name: CString,
    pub(super) state: SpinMutex<State>,
}

// SAFETY: once registered, `raw` is changed only by SQLite, under its own mutex.
unsafe impl Sync for Vfs {}
// SAFETY: its pointers lead only to `name` and to other file systems.
unsafe impl Send for Vfs {}

pub(super) struct State {
    pub(super) pages: AnyPages,
    pub(super) is_durable: bool,
    pub(super) locks: Locks,
    pub(super) unix_ms: i64,
    /// Why the last read or write has failed.
    pub(super) cause: Option<crate::Error>,
    /// Whether that was part of a commit, which may have become durable all the same.
    pub(super) has_failed_commit: bool,
    journal: Option<Segment>,
    randomness: Key,
}

impl Vfs {
    pub(super) fn register(
        pages: AnyPages,
        randomness: Key,
        is_durable: bool,
    ) -> Result<Arc<Self>> {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let name = CString::new(format!("sealstone-{}", COUNT.fetch_add(1, Relaxed)))
            .expect("it has no NUL");
        let raw = sqlite3_vfs {
            iVersion: 2,
            szOsFile: size_of::<File>() as c_int,
            mxPathname: 64,
            zName: name.as_ptr(),
            xOpen: Some(open),
            xDelete: Some(delete),
            xAccess: Some(access),
            xFullPathname: Some(full_name),
            xRandomness: Some(fill_randomly),
            xSleep: Some(sleep),
            xCurrentTimeInt64: Some(time),
            // SAFETY: the rest are pointers, which may be null.
            ..unsafe { mem::zeroed() }
        };
        let locks = Locks::default();
        let state = State {
            pages,
            is_durable,
            locks,
            unix_ms: 0,
            cause: None,
            has_failed_commit: false,
            journal: None,
            randomness,
        };
        let vfs = Arc::new(Self { raw: raw.into(), name, state: state.into() });
        // SAFETY: it stays where it is until `drop` has unregistered it.
        match unsafe { ffi::sqlite3_vfs_register(Arc::as_ptr(&vfs).cast_mut().cast(), 0) } {
            ffi::SQLITE_OK => Ok(vfs),
            _ => Err(Error::because("SQLite cannot start")),
        }
    }

    /// # Safety
    ///
    /// `raw` must be one that `register` has given to SQLite, and a connection must keep it alive.
    unsafe fn of<'a>(raw: *mut sqlite3_vfs) -> &'a Self {
        // SAFETY: the caller vouches for that.
        unsafe { &*raw.cast() }
    }
}

impl Drop for Vfs {
    fn drop(&mut self) {
        // SAFETY: each connection has kept this alive, so none is left.
        unsafe { ffi::sqlite3_vfs_unregister(self.raw.get()) };
    }
}

// SQLite calls these with the pointers that its documentation of `sqlite3_vfs` promises.

unsafe extern "C" fn open(
    raw: *mut sqlite3_vfs,
    name: *const c_char,
    file: *mut sqlite3_file,
    flags: c_int,
    granted_flags: *mut c_int,
) -> c_int {
    // SAFETY: a name is null or a string, and `file` has room for a `File`.
    let (vfs, name) = unsafe {
        (*file).pMethods = ptr::null();
        (Vfs::of(raw), (!name.is_null()).then(|| CStr::from_ptr(name)))
    };
    let State { pages, journal, .. } = &mut *vfs.state.lock();
    let (role, segment) = match name {
        None => (Role::Temporary, pages.add_temporary()),
        Some(name) if name == MAIN => (Role::Main, Segment::DATA),
        Some(name) if name == JOURNAL => {
            (Role::Journal, *journal.get_or_insert_with(|| pages.add_temporary()))
        }
        Some(_) => return ffi::SQLITE_CANTOPEN,
    };
    // SAFETY: as above, and the flags' place is null or valid.
    unsafe {
        file.cast::<File>().write(File::new(vfs, role, segment));
        if let Some(granted) = granted_flags.as_mut() {
            *granted = flags;
        }
    }
    ffi::SQLITE_OK
}

unsafe extern "C" fn delete(raw: *mut sqlite3_vfs, name: *const c_char, _syncs: c_int) -> c_int {
    // SAFETY: the name is a string.
    let (state, name) = unsafe { (&mut *Vfs::of(raw).state.lock(), CStr::from_ptr(name)) };
    if let Some(journal) = state.journal.take_if(|_| name == JOURNAL) {
        state.pages.remove(journal);
    }
    ffi::SQLITE_OK
}

unsafe extern "C" fn access(
    raw: *mut sqlite3_vfs,
    name: *const c_char,
    _kind: c_int,
    exists: *mut c_int,
) -> c_int {
    // SAFETY: the name is a string, and the answer has a place.
    unsafe {
        let has_journal = Vfs::of(raw).state.lock().journal.is_some();
        *exists = (has_journal && CStr::from_ptr(name) == JOURNAL).into();
    }
    ffi::SQLITE_OK
}

unsafe extern "C" fn full_name(
    _: *mut sqlite3_vfs,
    name: *const c_char,
    room: c_int,
    full: *mut c_char,
) -> c_int {
    // SAFETY: the name is a string, of which no more is copied than there is room for.
    unsafe { ffi::sqlite3_snprintf(room, full, c"%s".as_ptr(), name) };
    ffi::SQLITE_OK
}

unsafe extern "C" fn fill_randomly(raw: *mut sqlite3_vfs, len: c_int, bytes: *mut c_char) -> c_int {
    // SAFETY: there are that many bytes.
    let (state, bytes) = unsafe {
        (&mut *Vfs::of(raw).state.lock(), slice::from_raw_parts_mut(bytes.cast(), len as usize))
    };
    for part in bytes.chunks_mut(32) {
        part.copy_from_slice(&state.randomness.draw().bytes()[..part.len()]);
    }
    len
}

/// One thread runs all connections, so waiting could not free a lock.
unsafe extern "C" fn sleep(_: *mut sqlite3_vfs, microseconds: c_int) -> c_int {
    microseconds
}

unsafe extern "C" fn time(raw: *mut sqlite3_vfs, julian_ms: *mut i64) -> c_int {
    // SAFETY: the answer has a place.
    unsafe { *julian_ms = Vfs::of(raw).state.lock().unix_ms.saturating_add(UNIX_EPOCH_JULIAN_MS) };
    ffi::SQLITE_OK
}
