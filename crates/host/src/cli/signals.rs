//! Ctrl-C, and other signals that end the process.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::{mem, ptr, thread};

use sealstone_runtime::switchless::IS_INTERRUPTED;
use sealstone_terminal::bars;
use signal_hook::consts::{SIGBUS, SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use signal_hook::low_level::{emulate_default_handler, register};

/// Whether Ctrl-C only stops the statement that a database is running.
pub(super) static INTERRUPTS_STATEMENTS: AtomicBool = AtomicBool::new(false);

/// Has a signal that ends the process first wipe the progress bars and remove unfinished files.
pub(super) fn tidy_up_on_signals() {
    const CUT_SHORT: &str =
        "sealstone: error: a file has changed while it was read, or its disk has failed\n";
    // SAFETY: both calls are safe in a signal handler.
    _ = unsafe {
        register(SIGBUS, || {
            libc::write(libc::STDERR_FILENO, CUT_SHORT.as_ptr().cast(), CUT_SHORT.len());
            libc::_exit(1)
        })
    };
    let Ok(mut signals) =
        Signals::new([SIGINT, SIGTERM, SIGHUP].iter().filter(|&&one| !is_ignored(one)))
    else {
        return;
    };
    thread::spawn(move || {
        for signal in &mut signals {
            // A second one ends the process after all.
            if signal == SIGINT
                && INTERRUPTS_STATEMENTS.load(Relaxed)
                && !IS_INTERRUPTED.swap(true, Relaxed)
            {
                continue;
            }
            bars::disable();
            sealstone_files::discard_all(|| _ = emulate_default_handler(signal));
        }
    });
}

/// As `nohup` has it, or a shell for a job in the background.
fn is_ignored(signal: libc::c_int) -> bool {
    // SAFETY: zeros are a valid `sigaction`, and without a new action the call only reads.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}
