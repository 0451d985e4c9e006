//! Keeps a connection in bounds. SQLite asks whether to allow, to wait, to stop and to commit.

use alloc::boxed::Box;
use alloc::string::String;
use core::cell::{Cell, RefCell};
use core::ffi::{CStr, c_char, c_int, c_void};
use core::ptr;

use libsqlite3_sys::{self as ffi, sqlite3};
use sealstone_protocol::store::MAX_VALUE_BYTES;

use super::{Role, roles};

/// The instructions of SQLite's machine between two looks at whether to stop.
const STEPS_PER_LOOK: c_int = 500;

/// Matching recurses for each `%`, and must fit a stack of 2 MiB.
const MAX_PATTERN_BYTES: c_int = 10_000;

/// With the last two on, a misspelt name in double quotes would be taken for a string.
const OPTIONS: [(c_int, bool); 3] = [
    (ffi::SQLITE_DBCONFIG_DEFENSIVE, true),
    (ffi::SQLITE_DBCONFIG_DQS_DML, false),
    (ffi::SQLITE_DBCONFIG_DQS_DDL, false),
];

#[derive(Default)]
pub(super) struct Hooks {
    pub(super) role: Role,
    pub(super) is_cancelled: RefCell<Option<Box<dyn Fn() -> bool + Send>>>,
    pub(super) objection: Cell<Option<&'static str>>,
    /// The name of a pragma that is being compiled.
    pub(super) pragma: Cell<Option<String>>,
    /// Set while a statement is ended early, which SQLite would otherwise commit.
    pub(super) forbids_commit: Cell<bool>,
    /// SQLite does not ask to wait where that would be a deadlock.
    pub(super) would_wait: Cell<bool>,
}

impl Hooks {
    pub(super) fn is_cancelled(&self) -> bool {
        self.is_cancelled.borrow().as_ref().is_some_and(|ask| ask())
    }

    /// Also sets the limits, and returns a status.
    ///
    /// # Safety
    ///
    /// The connection must be open, and must be closed before these move or are dropped.
    pub(super) unsafe fn install(&self, raw: *mut sqlite3) -> c_int {
        let hooks = ptr::from_ref(self).cast_mut().cast();
        // SAFETY: the caller vouches for both.
        unsafe {
            ffi::sqlite3_set_authorizer(raw, Some(authorize), hooks);
            ffi::sqlite3_commit_hook(raw, Some(should_roll_back), hooks);
            ffi::sqlite3_busy_handler(raw, Some(note_wait), hooks);
            ffi::sqlite3_progress_handler(raw, STEPS_PER_LOOK, Some(should_stop), hooks);
            for (option, is_on) in OPTIONS {
                ffi::sqlite3_db_config(raw, option, c_int::from(is_on), ptr::null_mut::<c_int>());
            }
            ffi::sqlite3_limit(raw, ffi::SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES as c_int);
            ffi::sqlite3_limit(raw, ffi::SQLITE_LIMIT_LIKE_PATTERN_LENGTH, MAX_PATTERN_BYTES);
            // It gives and takes pointers.
            let (name, text, none) =
                (c"fts3_tokenizer".as_ptr(), ffi::SQLITE_UTF8, ptr::null_mut());
            let remove = |arguments| {
                ffi::sqlite3_create_function_v2(
                    raw, name, arguments, text, none, None, None, None, None,
                )
            };
            remove(1).max(remove(2))
        }
    }
}

/// Why `action` would get around the protected pages, or disturb other connections.
fn objection(action: c_int, [first, second]: [Option<&CStr>; 2]) -> Option<&'static str> {
    let is = |name: &str| {
        first.is_some_and(|first| first.to_bytes().eq_ignore_ascii_case(name.as_bytes()))
    };
    match action {
        // `VACUUM` attaches the first of these.
        ffi::SQLITE_ATTACH if first != Some(c"") && first != Some(c":memory:") => {
            Some("no other file can be attached or written; only '' and ':memory:' can")
        }
        ffi::SQLITE_PRAGMA if second.is_none() => None,
        ffi::SQLITE_PRAGMA if is("journal_mode") || is("locking_mode") => Some(
            "the modes of the journal and of locks are fixed; commits are always atomic and durable",
        ),
        ffi::SQLITE_PRAGMA if is("busy_timeout") => {
            Some("it is the client that waits for a lock; give it --busy-timeout")
        }
        ffi::SQLITE_PRAGMA
            if ["hard_heap_limit", "soft_heap_limit", "temp_store_directory", "threads"]
                .into_iter()
                .any(is) =>
        {
            Some("that pragma cannot be set here")
        }
        _ => None,
    }
}

// SQLite calls these with the hooks that `install` has given it.

unsafe extern "C" fn authorize(
    hooks: *mut c_void,
    action: c_int,
    first: *const c_char,
    second: *const c_char,
    schema: *const c_char,
    _trigger: *const c_char,
) -> c_int {
    // SAFETY: the hooks are alive, and each argument is null or a string.
    let (hooks, [first, second, schema]) = unsafe {
        (
            &*hooks.cast::<Hooks>(),
            [first, second, schema].map(|raw| (!raw.is_null()).then(|| CStr::from_ptr(raw))),
        )
    };
    if action == ffi::SQLITE_PRAGMA {
        hooks.pragma.set(first.map(|name| name.to_string_lossy().to_ascii_lowercase()));
    }
    let by_role = || roles::objection(hooks.role, action, [first, second], schema);
    objection(action, [first, second]).or_else(by_role).map_or(ffi::SQLITE_OK, |objection| {
        hooks.objection.set(Some(objection));
        ffi::SQLITE_DENY
    })
}

unsafe extern "C" fn note_wait(hooks: *mut c_void, _tries: c_int) -> c_int {
    // SAFETY: the hooks are alive.
    unsafe { &*hooks.cast::<Hooks>() }.would_wait.set(true);
    0
}

unsafe extern "C" fn should_stop(hooks: *mut c_void) -> c_int {
    // SAFETY: the hooks are alive.
    unsafe { &*hooks.cast::<Hooks>() }.is_cancelled().into()
}

/// A statement may have been cancelled within a slow function, or since the last look.
unsafe extern "C" fn should_roll_back(hooks: *mut c_void) -> c_int {
    // SAFETY: the hooks are alive.
    let hooks = unsafe { &*hooks.cast::<Hooks>() };
    (hooks.forbids_commit.get() || hooks.is_cancelled()).into()
}
