//! Ends the enclave after a panic, with a message for the host.

use core::fmt::{self, Write};
use core::panic::PanicInfo;

use sealstone_protocol::mailbox::{self, MAX_LAST_WORDS_BYTES};
use spin::mutex::SpinMutex;

use super::trusted_runtime::abort;
use crate::untrusted::SharedWords;

/// The mailboxes of the running job, and of the frame that is being taken beside it.
static MAILBOXES: SpinMutex<[Option<SharedWords>; 2]> = SpinMutex::new([None; 2]);
pub(super) const LEADER: usize = 0;
pub(super) const RECEIVER: usize = 1;

pub(super) fn reporting_to<T>(mailbox: SharedWords, whose: usize, work: impl FnOnce() -> T) -> T {
    MAILBOXES.lock()[whose] = Some(mailbox);
    let result = work();
    MAILBOXES.lock()[whose] = None;
    result
}

/// Reports where the panic happened but not its message, which may hold data. Then waits for the
/// host to end the process: trapping would kill a simulating host with a bare signal, and the
/// thread cannot return while others use its stack.
#[panic_handler]
fn panic(info: &PanicInfo<'_>) -> ! {
    // Held for good, so that only the first panic is reported.
    let mailboxes = MAILBOXES.lock();
    let Some(words) = mailboxes[RECEIVER].or(mailboxes[LEADER]) else { abort() };
    let mut text = Text { bytes: [0; MAX_LAST_WORDS_BYTES], len: 0 };
    _ = match info.location() {
        Some(at) => write!(text, "panic at {}:{}", at.file(), at.line()),
        None => write!(text, "panic"),
    };
    words.write(mailbox::LAST_WORDS, &text.bytes);
    words.store(mailbox::ABORTED, text.len as u64);
    loop {
        core::hint::spin_loop();
    }
}

/// Keeps as much as fits.
struct Text {
    bytes: [u8; MAX_LAST_WORDS_BYTES],
    len: usize,
}

impl Write for Text {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for (to, byte) in self.bytes.iter_mut().skip(self.len).zip(text.bytes()) {
            *to = byte;
            self.len += 1;
        }
        Ok(())
    }
}

// The precompiled `core` and `alloc` refer to these two, although nothing unwinds.

#[unsafe(no_mangle)]
extern "C" fn rust_eh_personality() -> ! {
    abort()
}

#[unsafe(export_name = "_Unwind_Resume")]
extern "C" fn unwind_resume() -> ! {
    abort()
}
