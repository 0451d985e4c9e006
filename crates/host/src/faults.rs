//! For a program that must not end, such as an interpreter: turns the two faults that would end it
//! into errors.

use std::sync::Once;
use std::{panic, thread};

/// Installs a handler for `SIGBUS` and a panic hook, each in front of the one that is there.
///
/// - On Linux, a file that is cut short while it is mapped makes its statement fail.
/// - If an enclave aborts, which is a bug in Sealstone, the call that has entered it never returns. So
///   make each call on another thread, and while you wait for that, ask [`has_aborted`].
/// - A panic that becomes an error is not reported.
pub fn contain() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        sealstone_runtime::truncation::survive();
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !sealstone_files::panics::is_expected() {
                usual(info);
            }
            // The process would end once this returns.
            while has_aborted() {
                thread::park();
            }
        }));
    });
}

/// Whether any enclave of this process has aborted. Its threads then spin until the process ends.
pub fn has_aborted() -> bool {
    sealstone_runtime::has_aborted()
}
