//! What each role may do. Whatever is not named here is left to administrators.

use core::ffi::{CStr, c_int};

use libsqlite3_sys as ffi;

use super::Role;

/// Pragmas whose argument only says what to look at.
const HARMLESS_PRAGMAS: &[&str] = &[
    "foreign_key_check",
    "foreign_key_list",
    "index_info",
    "index_list",
    "index_xinfo",
    "integrity_check",
    "quick_check",
    "table_info",
    "table_list",
    "table_xinfo",
];

/// Pragmas that act even without an argument.
const ACTING_PRAGMAS: &[&str] = &["incremental_vacuum", "optimize", "warm_purge"];

/// Tables that SQLite keeps for itself, but lets statements change.
const BOOKKEEPING: &[&str] = &["sqlite_sequence", "sqlite_stat1", "sqlite_stat4"];

/// How the file is opened. This is what keeps a reader from changing rows: the authoriser cannot, since
/// an R-tree compiles its own `INSERT` before it is read.
pub(super) fn access(role: Role) -> c_int {
    match role {
        Role::Reader => ffi::SQLITE_OPEN_READONLY,
        Role::Writer | Role::Administrator => ffi::SQLITE_OPEN_READWRITE | ffi::SQLITE_OPEN_CREATE,
    }
}

fn is_among(text: Option<&CStr>, words: &[&str]) -> bool {
    text.is_some_and(|text| {
        words.iter().any(|word| text.to_bytes().eq_ignore_ascii_case(word.as_bytes()))
    })
}

/// Why `role` may not do `action`, which has the authoriser's arguments.
pub(super) fn objection(
    role: Role,
    action: c_int,
    [first, second]: [Option<&CStr>; 2],
    schema: Option<&CStr>,
) -> Option<&'static str> {
    let is_allowed = match action {
        _ if role == Role::Administrator => true,
        ffi::SQLITE_SELECT | ffi::SQLITE_READ | ffi::SQLITE_FUNCTION | ffi::SQLITE_RECURSIVE => {
            true
        }
        ffi::SQLITE_TRANSACTION | ffi::SQLITE_SAVEPOINT => true,
        ffi::SQLITE_INSERT | ffi::SQLITE_UPDATE | ffi::SQLITE_DELETE => {
            !is_among(first, BOOKKEEPING) || schema == Some(c"temp")
        }
        ffi::SQLITE_PRAGMA if second.is_none() => !is_among(first, ACTING_PRAGMAS),
        ffi::SQLITE_PRAGMA => {
            is_among(first, HARMLESS_PRAGMAS)
                || (is_among(first, &["foreign_keys"]) && is_among(second, &["on", "1", "true"]))
        }
        // Not a temporary trigger, whose `RAISE(IGNORE)` would keep the table's own from running.
        ffi::SQLITE_CREATE_TEMP_TABLE | ffi::SQLITE_DROP_TEMP_TABLE => true,
        ffi::SQLITE_CREATE_TEMP_INDEX | ffi::SQLITE_DROP_TEMP_INDEX => true,
        ffi::SQLITE_CREATE_TEMP_VIEW | ffi::SQLITE_DROP_TEMP_VIEW => true,
        ffi::SQLITE_REINDEX => schema == Some(c"temp"),
        _ => false,
    };
    (!is_allowed).then_some(match role {
        Role::Reader => "the database is open to you only for reading",
        _ => "only an administrator may change the schema or the settings",
    })
}
