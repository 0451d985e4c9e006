//! SQLite's locks on one file, among the connections of one enclave.

use core::ffi::c_int;

use libsqlite3_sys::{
    SQLITE_LOCK_EXCLUSIVE as EXCLUSIVE, SQLITE_LOCK_NONE as NONE, SQLITE_LOCK_PENDING as PENDING,
    SQLITE_LOCK_RESERVED as RESERVED, SQLITE_LOCK_SHARED as SHARED,
};

#[derive(Default)]
pub(super) struct Locks {
    /// The connections that have any lock.
    holders: usize,
    /// The level of the one that has more than `SHARED`, or `NONE`.
    writer: c_int,
}

impl Locks {
    pub(super) fn has_writer(&self) -> bool {
        self.writer != NONE
    }

    /// Raises a connection's `level` as far towards `wanted` as it can, and tells whether that is all the way.
    pub(super) fn raise(&mut self, level: &mut c_int, wanted: c_int) -> bool {
        match (*level, wanted) {
            (held, _) if held >= wanted => {}
            (NONE, SHARED) if self.writer < PENDING => {
                (self.holders, *level) = (self.holders + 1, SHARED)
            }
            (NONE, _) => {}
            (SHARED, _) if self.has_writer() => {}
            _ => {
                *level = if wanted == RESERVED || self.holders == 1 { wanted } else { PENDING };
                self.writer = *level;
            }
        }
        debug_assert!(self.writer != EXCLUSIVE || self.holders == 1);
        *level >= wanted
    }

    /// `wanted` is `SHARED` or `NONE`.
    pub(super) fn lower(&mut self, level: &mut c_int, wanted: c_int) {
        if *level > SHARED {
            self.writer = NONE;
        }
        self.holders -= usize::from(*level > NONE && wanted == NONE);
        *level = wanted.min(*level);
    }
}
