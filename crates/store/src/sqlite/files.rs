//! An open file of SQLite's, which is a segment of pages.

use alloc::ffi::CString;
use alloc::sync::Arc;
use core::ffi::{CStr, c_char, c_int, c_void};
use core::{ptr, slice};

use libsqlite3_sys::{self as ffi, sqlite3_file, sqlite3_io_methods};

use super::pragmas;
use super::vfs::{State, Vfs};
use crate::{Error, PAGE_BYTES, PaddedPage, Segment};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Main,
    Journal,
    Temporary,
}

#[repr(C)]
pub(super) struct File {
    base: sqlite3_file,
    vfs: *const Vfs,
    role: Role,
    segment: Segment,
    lock: c_int,
}

/// There is no shared memory, and so no write-ahead log.
static METHODS: sqlite3_io_methods = sqlite3_io_methods {
    iVersion: 3,
    xClose: Some(close),
    xRead: Some(read),
    xWrite: Some(write),
    xTruncate: Some(truncate),
    xSync: Some(sync),
    xFileSize: Some(size),
    xLock: Some(lock),
    xUnlock: Some(unlock),
    xCheckReservedLock: Some(is_reserved),
    xFileControl: Some(control),
    xSectorSize: Some(sector_bytes),
    xDeviceCharacteristics: Some(traits),
    xShmMap: None,
    xShmLock: None,
    xShmBarrier: None,
    xShmUnmap: None,
    xFetch: Some(fetch),
    xUnfetch: Some(unfetch),
};

impl File {
    pub(super) fn new(vfs: &Vfs, role: Role, segment: Segment) -> Self {
        Self {
            base: sqlite3_file { pMethods: &METHODS },
            vfs,
            role,
            segment,
            lock: ffi::SQLITE_LOCK_NONE,
        }
    }
}

/// Runs one method, and turns its failure into a status.
///
/// # Safety
///
/// `raw` must be an open [`File`].
unsafe fn with(
    raw: *mut sqlite3_file,
    work: impl FnOnce(&mut File, &mut State) -> crate::Result<c_int>,
) -> c_int {
    // SAFETY: the caller vouches for the file, whose connection keeps the file system alive.
    let (file, state) =
        unsafe { (&mut *raw.cast::<File>(), &mut *(*(*raw.cast::<File>()).vfs).state.lock()) };
    work(file, state).unwrap_or_else(|error| match state.cause.insert(error) {
        Error::OutOfMemory | Error::Full | Error::ScratchFull | Error::TooLarge => ffi::SQLITE_FULL,
        _ => ffi::SQLITE_IOERR,
    })
}

const OK: crate::Result<c_int> = Ok(ffi::SQLITE_OK);

// SQLite calls these on open files, with the pointers that its documentation of `sqlite3_io_methods`
// promises. Lengths and offsets are not negative.

unsafe extern "C" fn close(raw: *mut sqlite3_file) -> c_int {
    let close = |file: &mut File, state: &mut State| {
        state.locks.lower(&mut file.lock, ffi::SQLITE_LOCK_NONE);
        if file.role == Role::Temporary {
            state.pages.remove(file.segment);
        }
        OK
    };
    // SAFETY: the file is open.
    unsafe { with(raw, close) }
}

unsafe extern "C" fn read(
    raw: *mut sqlite3_file,
    to: *mut c_void,
    len: c_int,
    offset: i64,
) -> c_int {
    // SAFETY: the file is open, and there is room for `len` bytes, which are only written.
    unsafe {
        let to = slice::from_raw_parts_mut(to.cast(), len as usize);
        with(raw, |file, state| {
            let is_short = state.pages.read(file.segment, offset as u64, to)? < to.len();
            if is_short { Ok(ffi::SQLITE_IOERR_SHORT_READ) } else { OK }
        })
    }
}

unsafe extern "C" fn write(
    raw: *mut sqlite3_file,
    from: *const c_void,
    len: c_int,
    offset: i64,
) -> c_int {
    // SAFETY: the file is open, and there are `len` bytes.
    unsafe {
        let from = slice::from_raw_parts(from.cast(), len as usize);
        with(raw, |file, state| state.pages.write(file.segment, offset as u64, from).and(OK))
    }
}

unsafe extern "C" fn truncate(raw: *mut sqlite3_file, bytes: i64) -> c_int {
    // SAFETY: the file is open.
    unsafe { with(raw, |file, state| state.pages.set_len(file.segment, bytes as u64).and(OK)) }
}

/// See `control`.
unsafe extern "C" fn sync(_: *mut sqlite3_file, _flags: c_int) -> c_int {
    ffi::SQLITE_OK
}

unsafe extern "C" fn size(raw: *mut sqlite3_file, bytes: *mut i64) -> c_int {
    // SAFETY: the file is open, and the answer has a place.
    unsafe {
        with(raw, |file, state| {
            *bytes = state.pages.len(file.segment) as i64;
            OK
        })
    }
}

unsafe extern "C" fn lock(raw: *mut sqlite3_file, level: c_int) -> c_int {
    let lock = |file: &mut File, state: &mut State| {
        let is_granted = file.role != Role::Main || state.locks.raise(&mut file.lock, level);
        if is_granted { OK } else { Ok(ffi::SQLITE_BUSY) }
    };
    // SAFETY: the file is open.
    unsafe { with(raw, lock) }
}

unsafe extern "C" fn unlock(raw: *mut sqlite3_file, level: c_int) -> c_int {
    let unlock = |file: &mut File, state: &mut State| {
        state.locks.lower(&mut file.lock, level);
        OK
    };
    // SAFETY: the file is open.
    unsafe { with(raw, unlock) }
}

unsafe extern "C" fn is_reserved(raw: *mut sqlite3_file, answer: *mut c_int) -> c_int {
    // SAFETY: the file is open, and the answer has a place.
    unsafe {
        with(raw, |file, state| {
            *answer = (file.role == Role::Main && state.locks.has_writer()).into();
            OK
        })
    }
}

unsafe extern "C" fn control(
    raw: *mut sqlite3_file,
    operation: c_int,
    argument: *mut c_void,
) -> c_int {
    let control = |file: &mut File, state: &mut State| match operation {
        // It comes after a transaction's last write, and before its lock is given up, whatever
        // `PRAGMA synchronous` says. Its failure is that of the commit.
        ffi::SQLITE_FCNTL_COMMIT_PHASETWO if file.role == Role::Main && state.is_durable => {
            state.pages.commit().inspect_err(|_| state.has_failed_commit = true).and(OK)
        }
        ffi::SQLITE_FCNTL_PRAGMA => {
            // SAFETY: this operation has a place for the answer, a name, and a value or null.
            let (answer, name, value) = unsafe {
                let [answer, name, value] = &mut *argument.cast::<[*mut c_char; 3]>();
                let text = |raw: *mut c_char| CStr::from_ptr(raw).to_string_lossy();
                (answer, text(*name), (!value.is_null()).then(|| text(*value)))
            };
            let (status, text) = match pragmas::run(&name, value.as_deref(), state) {
                None => return Ok(ffi::SQLITE_NOTFOUND),
                Some(Ok(text)) => (ffi::SQLITE_OK, text),
                Some(Err(error)) => (ffi::SQLITE_ERROR, error.reason),
            };
            // SAFETY: the format takes one string. SQLite frees the copy.
            *answer = unsafe {
                ffi::sqlite3_mprintf(
                    c"%s".as_ptr(),
                    CString::new(text).unwrap_or_default().as_ptr(),
                )
            };
            Ok(status)
        }
        _ => Ok(ffi::SQLITE_NOTFOUND),
    };
    // SAFETY: the file is open.
    unsafe { with(raw, control) }
}

unsafe extern "C" fn sector_bytes(_: *mut sqlite3_file) -> c_int {
    512
}

unsafe extern "C" fn traits(_: *mut sqlite3_file) -> c_int {
    ffi::SQLITE_IOCAP_POWERSAFE_OVERWRITE
        | ffi::SQLITE_IOCAP_SAFE_APPEND
        | ffi::SQLITE_IOCAP_SEQUENTIAL
        | ffi::SQLITE_IOCAP_SUBPAGE_READ
}

/// Where it gets null, SQLite reads instead.
unsafe extern "C" fn fetch(
    raw: *mut sqlite3_file,
    offset: i64,
    len: c_int,
    loan: *mut *mut c_void,
) -> c_int {
    let is_page = len as usize == PAGE_BYTES && offset % PAGE_BYTES as i64 == 0;
    let number = u32::try_from(offset / PAGE_BYTES as i64).ok().filter(|_| is_page);
    // SAFETY: the file is open, and the answer has a place. SQLite only reads what it is lent.
    unsafe {
        *loan = ptr::null_mut();
        with(raw, |file, state| {
            if let Some(number) = number.filter(|_| file.role == Role::Main)
                && let Some(page) = state.pages.fetch(file.segment, number)?
            {
                *loan = Arc::into_raw(page).cast_mut().cast();
            }
            OK
        })
    }
}

unsafe extern "C" fn unfetch(_: *mut sqlite3_file, _offset: i64, loan: *mut c_void) -> c_int {
    if !loan.is_null() {
        // SAFETY: SQLite gives each loan back once.
        drop(unsafe { Arc::<PaddedPage>::from_raw(loan.cast()) });
    }
    ffi::SQLITE_OK
}
