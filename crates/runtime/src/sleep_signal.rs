//! A signal that makes a thread sleep on a futex.
//!
//! It is `SIGURG`, as in Go's runtime: hardly any program uses it, a stray one does no harm, and
//! debuggers pass it on. The handler is installed when it is first needed, and never in the place
//! of another. In a program that has its own, nobody sleeps.

pub(super) use system::{Sleeper, set_blocked, wake_all};

/// The value of the futex for as long as the threads are to sleep.
pub(super) const ASLEEP: u32 = 1;

#[cfg(has_images)]
mod system {
    use std::arch::asm;
    use std::ffi::{c_int, c_void};
    use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
    use std::{mem, ptr};

    use libc::{FUTEX_PRIVATE_FLAG, FUTEX_WAIT, FUTEX_WAKE, SIGURG, SYS_futex, siginfo_t};

    use super::ASLEEP;

    /// A thread. Whoever keeps this must forget it before the thread ends.
    #[derive(Clone, Copy, PartialEq, Eq)]
    pub(crate) struct Sleeper(libc::pthread_t);

    impl Sleeper {
        pub(crate) fn current() -> Self {
            // SAFETY: it has no preconditions.
            Self(unsafe { libc::pthread_self() })
        }

        pub(crate) fn sleep_on(self, futex: &AtomicU32) {
            if install_handler() {
                let value = libc::sigval { sival_ptr: futex.as_ptr().cast() };
                // SAFETY: the thread has not ended.
                unsafe { libc::pthread_sigqueue(self.0, SIGURG, value) };
            }
        }
    }

    pub(crate) fn wake_all(futex: &AtomicU32) {
        futex.store(0, Relaxed);
        call_futex(futex.as_ptr().cast(), FUTEX_WAKE, i32::MAX as u32);
    }

    /// For the calling thread.
    pub(crate) fn set_blocked(is_blocked: bool) {
        let how = if is_blocked { libc::SIG_BLOCK } else { libc::SIG_UNBLOCK };
        // SAFETY: zeros are an empty set.
        unsafe {
            let mut signals = mem::zeroed();
            libc::sigaddset(&mut signals, SIGURG);
            libc::pthread_sigmask(how, &signals, ptr::null_mut());
        }
    }

    /// Returns whether the signal is ours.
    fn install_handler() -> bool {
        static HANDLER: extern "C" fn(c_int, &siginfo_t, *mut c_void) = sleep;
        // SAFETY: zeros are a valid `sigaction`, and the handler makes only system calls.
        unsafe {
            let mut action: libc::sigaction = mem::zeroed();
            libc::sigaction(SIGURG, ptr::null(), &mut action);
            if action.sa_sigaction != libc::SIG_DFL {
                return action.sa_sigaction == HANDLER as usize;
            }
            action.sa_sigaction = HANDLER as usize;
            action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
            // Other signals go to threads that are awake, and in the host's own context.
            libc::sigfillset(&mut action.sa_mask);
            libc::sigaction(SIGURG, &action, ptr::null_mut()) == 0
        }
    }

    /// Only the kernel reads the futex, so an address from anyone else cannot make this fault.
    extern "C" fn sleep(_signal: c_int, info: &siginfo_t, _context: *mut c_void) {
        if info.si_code == libc::SI_QUEUE {
            // SAFETY: a queued signal has a value.
            let futex = unsafe { info.si_value() }.sival_ptr;
            while [0, -libc::EINTR].contains(&call_futex(futex, FUTEX_WAIT, ASLEEP)) {}
        }
    }

    /// Without libc, which sets `errno`: under `sim`, the thread-locals are the enclave's.
    fn call_futex(futex: *mut c_void, operation: c_int, value: u32) -> c_int {
        let result: i64;
        // SAFETY: waiting and waking write no memory, and the kernel checks the address.
        unsafe {
            asm!(
                "syscall",
                inlateout("rax") SYS_futex => result,
                in("rdi") futex,
                in("rsi") operation | FUTEX_PRIVATE_FLAG,
                in("rdx") value,
                in("r10") 0_usize,
                lateout("rcx") _,
                lateout("r11") _,
                options(nostack),
            );
        }
        result as c_int
    }
}

/// Other systems have only the `native` runtime, whose threads sleep by themselves.
#[cfg(not(has_images))]
mod system {
    use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

    #[derive(Clone, Copy, PartialEq, Eq)]
    pub(crate) struct Sleeper;

    impl Sleeper {
        pub(crate) fn current() -> Self {
            Self
        }

        pub(crate) fn sleep_on(self, _futex: &AtomicU32) {}
    }

    pub(crate) fn wake_all(futex: &AtomicU32) {
        futex.store(0, Relaxed);
    }

    pub(crate) fn set_blocked(_is_blocked: bool) {}
}
