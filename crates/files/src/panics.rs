//! Turns a library's panic on bad input into an error.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};

use anyhow::{Result, bail};

thread_local! {
    static IS_EXPECTED: Cell<bool> = const { Cell::new(false) };
}

/// Whether a panic of this thread would become an error, so that a hook need not report it.
pub fn is_expected() -> bool {
    IS_EXPECTED.get()
}

/// Runs `work`. If it panics, the error starts with `cause`.
pub(crate) fn as_error<T>(cause: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let outer = IS_EXPECTED.replace(true);
    let result = panic::catch_unwind(AssertUnwindSafe(work));
    IS_EXPECTED.set(outer);
    result.unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        bail!("{cause} ({})", text.or(panic.downcast_ref().copied()).unwrap_or("no detail"))
    })
}
