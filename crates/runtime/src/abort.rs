//! Ends the process after its enclave has aborted.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{panic, process};

static HAS_ABORTED: AtomicBool = AtomicBool::new(false);

/// Whether the panic that a hook is reporting is that of an enclave, after which the process ends.
pub fn has_aborted() -> bool {
    HAS_ABORTED.load(Relaxed)
}

/// The threads of an aborted enclave never come back, so nothing short of this ends them. Like any
/// other bug, it is reported through the program's own panic hook.
pub(crate) fn exit_after_abort(cause: &str) -> ! {
    HAS_ABORTED.store(true, Relaxed);
    _ = panic::catch_unwind(|| panic!("the enclave aborted ({cause}); this is a bug in Sealstone"));
    process::exit(1)
}
